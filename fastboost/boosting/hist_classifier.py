"""Histogram gradient boosting for classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble

from fastboost_kernels.prediction import Link

from ..devices import Backend
from ..fitting import store_parameters
from ..inputs.targets import check_class_count, read_labels, weigh_classes
from ..parameters import hist_parameters
from ..sklearn_adapter import HistPrivates
from ..trees.docstrings import documented
from ..trees.outputs import labels_at, squeezed
from .docstrings import HIST, HIST_ATTRIBUTES
from .hist import HistBoosting
from .objectives import Objective, classification_objective

_PARAMETERS = {
    "loss": (
        '"log_loss" or callable',
        "A callable is `(y, raw) -> (gradient, hessian)`. `y` holds positions in `classes_`. The others "
        "have shape (n_samples,) for two classes, else (n_samples, n_classes).",
    ),
    "class_weight": (
        'dict by label, "balanced" or None',
        'Multiplies the weights of a class\'s rows. "balanced" is inverse to their number.',
    ),
}
_CLASSES = """\
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
"""


@documented(HIST | _PARAMETERS, _CLASSES + HIST_ATTRIBUTES)
@hist_parameters
class HistGradientBoostingClassifier(HistBoosting, HistPrivates, ensemble.HistGradientBoostingClassifier):
    """Gradient-boosted trees on binned features: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        subsample: float = 1.0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row, (n_samples,)."""
        return self._predict(X, Link.RAW, self._labels)

    def predict_proba(self, X: Any) -> Any:
        """The probabilities, (n_samples, n_classes), in the order of `classes_`."""
        return self._predict(X, None, squeezed)

    def decision_function(self, X: Any) -> Any:
        """The raw scores: the log-odds, (n_samples,), for two classes, else (n_samples, n_classes)."""
        return self._predict(X, Link.RAW, squeezed)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield what `predict` would give after each round."""
        return self._staged(X, Link.RAW, self._labels)

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """Yield what `predict_proba` would give after each round."""
        return self._staged(X, None, squeezed)

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """Yield what `decision_function` would give after each round."""
        return self._staged(X, Link.RAW, squeezed)

    def _labels(self, raw: Any) -> Any:
        classes = self.classes_
        numbers = raw.argmax(axis=1) if raw.shape[1] > 1 else (raw.ravel() > 0.0).view(np.uint8)
        if len(classes) == 1:
            numbers[:] = 0
        return labels_at(numbers, classes)

    def _read_y(self, y: Any, n_rows: int, backend: Backend, name: str, reset: bool) -> Any:
        self.classes_: np.ndarray
        self.classes_, numbers = read_labels(y, n_rows, backend, name, None if reset else self.classes_)
        check_class_count(self.classes_)
        return numbers[None]

    def _restore_y(self, y: np.ndarray) -> np.ndarray:
        return self.classes_[y[0].astype(np.intp)]

    def _weigh(self, y: Any, weight: Any, backend: Backend) -> Any:
        if self.class_weight is None:
            return weight
        return weigh_classes(self.class_weight, self.classes_, y[0], weight, backend)

    def _objective(self, n_targets: int) -> Objective:
        if self.monotonic_cst is not None and len(self.classes_) > 2:
            raise ValueError("monotonic constraints are not supported for multiclass classification.")
        return classification_objective(self.loss, len(self.classes_))
