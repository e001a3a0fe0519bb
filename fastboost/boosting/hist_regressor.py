"""Histogram gradient boosting for numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble, metrics

from ..devices import Backend, beside
from ..fitting import store_parameters
from ..inputs.targets import read_targets
from ..parameters import hist_parameters
from ..sklearn_adapter import HistPrivates
from ..trees.docstrings import documented
from ..trees.outputs import squeezed
from .docstrings import HIST, HIST_ATTRIBUTES
from .hist import HistBoosting
from .objectives import Objective, regression_objective

_PARAMETERS = {
    "loss": (
        "str or callable",
        '"squared_error", "absolute_error", "huber", "quantile", or with a log link "poisson" (y >= 0) or '
        '"gamma" (y > 0). A callable is `(y, raw) -> (gradient, hessian)`, all in the shape of `y`.',
    ),
    "quantile": (
        "float, list of float or None",
        'For "quantile", the one to predict; a list gives a column for each, and they never cross. For '
        '"huber", the share of residuals that count as inliers, 0.9 if None.',
    ),
}


@documented(HIST | _PARAMETERS, HIST_ATTRIBUTES)
@hist_parameters
class HistGradientBoostingRegressor(HistBoosting, HistPrivates, ensemble.HistGradientBoostingRegressor):
    """Gradient-boosted trees on binned features: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: Any = None,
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
        subsample: float = 1.0,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> Any:
        """The predictions: (n_samples,), or with a column for each target or listed quantile."""
        return self._predict(X, None, self._shaped)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Yield what `predict` would give after each round."""
        return self._staged(X, None, self._shaped)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for a list of quantiles the mean of their `sklearn.metrics.d2_pinball_score`."""
        if not getattr(self, "_listed_quantiles", ()):
            return super().score(X, y, sample_weight)
        scores = [
            metrics.d2_pinball_score(y, column, sample_weight=sample_weight, alpha=share)
            for column, share in zip(self.predict(X).T, self._listed_quantiles, strict=True)
        ]
        return float(np.mean(scores))

    def _shaped(self, predicted: Any) -> Any:
        if not self._listed_quantiles:
            return squeezed(predicted)
        predicted.sort(axis=1)
        return predicted.take(beside(self._quantile_ranks, predicted), axis=1)

    def _read_y(self, y: Any, n_rows: int, backend: Backend, name: str, reset: bool) -> Any:
        return read_targets(y, n_rows, backend, name)

    def _restore_y(self, y: np.ndarray) -> np.ndarray:
        return y[0] if len(y) == 1 else y.T

    def _weigh(self, y: Any, weight: Any, backend: Backend) -> Any:
        return weight

    def _objective(self, n_targets: int) -> Objective:
        objective = regression_objective(self.loss, self.quantile, n_targets)
        self._listed_quantiles = objective.loss.quantiles if objective.column_for_each_quantile else ()
        self._quantile_ranks = np.searchsorted(sorted(self._listed_quantiles), self._listed_quantiles)
        return objective
