"""What the estimators that add up learners round by round share: all that follows from their raw scores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from fastboost_kernels.prediction import Link

from ..answering import Scored
from ..devices import to_host
from ..explaining import Explained, TreeSum
from ..fitting import raise_not_fitted
from ..progress.tasks import Reporting
from ..trees.outputs import as_logarithms, labels_at, squeezed
from .linear import LinearPath
from .model import Finish, Model
from .objectives import Objective


class Additive(Explained, Scored, Reporting):
    """A fit sets `_objective`, and `_sum` to a `BoostedTrees`, a `LinearPath` or `Learners`."""

    _objective: Objective

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        return self._fitted_sum().n_rounds

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the learners' gain. It sums to 1, or is all zeros if there is none."""
        return self._fitted_sum().importances()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_sum")

    def _fitted_sum(self) -> Any:
        return vars(self).get("_sum") or raise_not_fitted(self)

    def _whole_model(self, refusal: type[Exception], lead: str) -> Model:
        """As a constant plus trees."""
        if isinstance(fitted := self._fitted_sum(), LinearPath):
            raise refusal(f'{lead}: estimator="linear" has no trees. It is X @ coef_ + intercept_.')
        try:
            return fitted.whole_model
        except ValueError as error:
            raise refusal(f"{lead}: {error}") from None

    def _tree_sum(self) -> TreeSum:
        return self._whole_model(AttributeError, "This model has no shap_values or expected_value_").tree_sum

    def _predict(self, X: Any, link: Link | None, finish: Finish) -> Any:
        """`link` is None for the loss's own."""
        return self._fitted_sum().predict(self, X, self._objective.link if link is None else link, finish)

    def _staged(self, X: Any, link: Link | None, finish: Finish) -> Iterator[Any]:
        yield from self._fitted_sum().staged(self, X, self._objective.link if link is None else link, finish)


class AdditiveRegressor(Additive):
    def predict(self, X: Any) -> np.ndarray:
        """The predicted targets, (n_samples,)."""
        return self._predict(X, Link.RAW, squeezed)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would give after each round."""
        return self._staged(X, Link.RAW, squeezed)


class AdditiveClassifier(Additive):
    def decision_function(self, X: Any) -> np.ndarray:
        """The raw scores: (n_samples,) for two classes, else (n_samples, n_classes)."""
        return self._predict(X, Link.RAW, squeezed)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row, (n_samples,)."""
        return self._predict(X, Link.RAW, self._labels)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, (n_samples, n_classes), in the order of `classes_`."""
        return self._predict(X, None, _probabilities)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        return as_logarithms(self.predict_proba(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would give after each round."""
        return self._staged(X, Link.RAW, squeezed)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict` would give after each round."""
        return self._staged(X, Link.RAW, self._labels)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would give after each round."""
        return self._staged(X, None, _probabilities)

    def _labels(self, raw: Any) -> Any:
        numbers = raw.argmax(axis=1) if raw.shape[1] > 1 else (raw.ravel() >= 0).view(np.uint8)
        return labels_at(numbers, self.classes_)

    def _take_classes(self, classes: np.ndarray, numbers: np.ndarray) -> None:
        """`numbers` are those of the rows that have any weight."""
        if numbers.min() == numbers.max():
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while a minimum "
                "of 2 classes are required."
            )
        self.classes_, self.n_classes_ = classes, len(classes)


def _probabilities(linked: Any) -> Any:
    """One column is the exponential loss's: half the log-odds."""
    return linked if linked.shape[1] > 1 else special.expit(to_host(linked) * [-2.0, 2.0])
