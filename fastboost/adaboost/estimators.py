"""The AdaBoost classifier and regressor."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from sklearn import ensemble

from fastboost_kernels.prediction import Link
from fastboost_kernels.stagewise import Miss

from ..fitting import store_parameters
from ..parameters import common_parameters
from ..trees.decision_trees import DecisionTreeClassifier, DecisionTreeRegressor
from ..trees.docstrings import LABELS, documented
from ..trees.outputs import as_logarithms, labels_at
from .base import AdaBoost

_PARAMETERS = {
    "estimator": ("estimator or None", "The learner. None is a tree: of depth 1 for classes, else 3."),
    "n_estimators": ("int", "The most rounds. A perfect or useless learner ends the fit sooner."),
    "learning_rate": ("float", "Multiplies each learner's say, and with it the change in the rows' weights."),
    "loss": ('"linear", "square" or "exponential"', "What is made of a row's error over the largest error."),
}
_ATTRIBUTES = """\
estimator_ : estimator
    What each learner is a copy of.
estimators_ : list
    The fitted learners. Predictions follow any change to it.
estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
    Each learner's say and weighted error; 0 and 1 after the last.
"""


@documented(_PARAMETERS, LABELS + _ATTRIBUTES)
@common_parameters
class AdaBoostClassifier(AdaBoost, ensemble.AdaBoostClassifier):
    """SAMME (Zhu, Zou, Rosset and Hastie, 2009): a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> np.ndarray:
        """The label with the most say, (n_samples,)."""
        together = self._together()
        return self._answer(X, lambda *read: self._labels(together.scores(*read, Link.RAW)))

    def decision_function(self, X: Any) -> np.ndarray:
        """The weighted mean vote: class 1's from -2 to 2, (n_samples,); or (n_samples, n_classes)."""
        return self._decisions(self._vote(X, Link.RAW))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the vote, (n_samples, n_classes). It ranks rows well, but stays close to even."""
        return self._vote(X, self._link())

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        return as_logarithms(self.predict_proba(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        link, classes = self._link(), self.classes_
        is_number = classes.dtype.kind in "if" and classes.itemsize == 8  # which the kernel can copy
        labels = classes.view(np.int64).copy() if is_number else np.arange(len(classes))

        def finish(bits: Any) -> Any:
            bits = bits[..., 0]
            return bits.view(classes.dtype) if is_number else labels_at(bits.view(np.int64), classes)

        yield from self._staged(X, finish, link, 1.0, labels)

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        finish = (lambda scores: scores[..., 0]) if self._link() == Link.LOGISTIC else iter
        yield from self._staged(X, finish, Link.RAW, self.n_classes_ - 1.0)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        yield from self._staged(X, iter, self._link())

    def _vote(self, X: Any, link: Link) -> Any:
        together = self._together()
        return self._answer(X, lambda *read: together.scores(*read, link))

    def _staged(self, X: Any, finish: Callable[[Any], Any], *options: Any) -> Iterator[Any]:
        """`finish` turns each batch of the vote's `stages` into its answers."""
        stages = self._together().stages
        return self._answer_in_stages(
            X, lambda *read: chain.from_iterable(map(finish, stages(*read, *options)))
        )

    def _labels(self, scores: Any) -> Any:
        numbers = (scores[:, 0] > 0).view(np.uint8) if self.n_classes_ == 2 else scores.argmax(axis=1)
        return labels_at(numbers, self.classes_)

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if self.n_classes_ == 2 else scores * (self.n_classes_ - 1)

    def _link(self) -> Link:
        self._fitted_learners()
        return Link.LOGISTIC if self.n_classes_ == 2 else Link.SOFTMAX

    def _default_learner(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _miss(self) -> Miss:
        return Miss.WRONG_CLASS


@documented(_PARAMETERS, _ATTRIBUTES)
@common_parameters
class AdaBoostRegressor(AdaBoost, ensemble.AdaBoostRegressor):
    """AdaBoost.R2 (Drucker, 1997): a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> np.ndarray:
        """The weighted median of the learners, (n_samples,)."""
        return self._answer(X, self._together().predict)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        yield from self._answer_in_stages(X, self._together().stages)

    def _default_learner(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _miss(self) -> Miss:
        return Miss[self.loss.upper()]
