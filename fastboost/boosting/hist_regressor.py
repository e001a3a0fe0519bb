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
from ..trees.outputs import squeezed
from .hist import HistBoosting
from .objectives import Objective, regression_objective


@hist_parameters
class HistGradientBoostingRegressor(HistBoosting, HistPrivates, ensemble.HistGradientBoostingRegressor):
    """Gradient-boosted trees on binned features: a swap-in for scikit-learn's class of this name.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", or with a log link "poisson" (y >= 0) or
        "gamma" (y > 0). A callable is `(y, raw) -> (gradient, hessian)`, all in the shape of `y`.
    quantile : float, list of float or None, default=None
        For "quantile", the one to predict; a list gives a column for each, and they never cross.
        For "huber", the share of residuals that count as inliers, 0.9 if None.
    learning_rate : float, default=0.1
        Multiplies every leaf's value.
    max_iter : int, default=100
        The most rounds. A round adds one tree for each output.
    max_leaf_nodes : int or None, default=31
        The most leaves in a tree.
    max_depth : int or None, default=None
        The most splits between a tree's root and a leaf.
    min_samples_leaf : int, default=20
        The fewest training rows in a leaf.
    l2_regularization : float, default=0.0
        Added to a leaf's sum of hessians.
    max_features : float, default=1.0
        The share of the allowed features that is drawn for each split.
    max_bins : int, default=255
        The most bins of a feature, up to 65,535, besides the one for missing values.
        The rarest categories beyond it share a bin.
    categorical_features : "from_dtype", array-like of bool, int or str, or None, default="from_dtype"
        A mask, numbers or names of the categorical features; "from_dtype" takes category and string
        columns. Categories are matched by value, and an unseen one is missing.
    monotonic_cst : array-like of -1, 0 and 1, dict by feature name, or None, default=None
        Whether the prediction must fall, is free, or must rise with each numeric feature.
    interaction_cst : "pairwise", "no_interactions", sequence of sets of int, or None, default=None
        The features that may share a branch. Those in no set form one more set.
    warm_start : bool, default=False
        Add rounds to the fitted model, up to `max_iter` in all.
    early_stopping : "auto" or bool, default="auto"
        Stop when the score no longer improves. "auto" does so above 10,000 rows.
    scoring : "loss", str, callable or None, default="loss"
        What early stopping watches: the loss, a scikit-learn scorer, or with None the `score` method.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping. None watches the training rows.
    n_iter_no_change : int, default=10
        The rounds without improvement that end the fit.
    tol : float, default=1e-7
        A smaller gain in score is no improvement.
    verbose : int, default=0
        1 shows a bar with the time left and prints a summary, 2 also a line for each round.
    random_state : int, RandomState or None, default=None
        Seeds the validation split, `subsample` and `max_features`.
    subsample : float, default=1.0
        The chance that a row is used for a round's trees.
    n_jobs : int or None, default=None
        Threads; None is every core that this process may use. It never changes the result.
    device : "auto", "cpu", "cuda" or like "cuda:1", default="auto"
        "auto" follows `fastboost.set_config`, and else runs where X lies.

    Attributes
    ----------
    n_iter_ : int
        The rounds in the model.
    n_trees_per_iteration_ : int
        The number of outputs.
    do_early_stopping_ : bool
        Whether early stopping was on.
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        The scores before the first round and after each. Empty if they were not watched.
    is_categorical_ : ndarray of shape (n_features,) or None
        Which features are categorical; None if none is.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the total gain.
    n_features_in_ : int
        The width of X in fit.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names in fit, if they were all strings.
    """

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
