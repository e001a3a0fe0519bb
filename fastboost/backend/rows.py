"""What is worked out row by row: a loss's derivatives, AdaBoost's weights and nearest neighbours."""

from typing import Any

import numpy as np

from fastboost_kernels.boosting import Loss, LossKind
from fastboost_kernels.stagewise import Miss, Reweighting

from ..boosting.objectives import check_targets, classification_objective, regression_objective
from ..neighbors.metrics import plan_of
from ..threads import recent_thread_count
from .checks import finite, numbers, one_of, real, require_codes, where_lies, whole

_LOSSES = (
    "squared_error",
    "absolute_error",
    "quantile",
    "huber",
    "poisson",
    "gamma",
    "log_loss",
    "exponential",
)
_MISSES = {"linear": Miss.LINEAR, "square": Miss.SQUARE, "exponential": Miss.EXPONENTIAL}


def gradients(
    loss: str, y: Any, raw: Any, *, quantile: float = 0.5, delta: float = 1.0, n_jobs: int | None = None
) -> tuple[Any, Any]:
    """A built-in loss's gradient and hessian, each in the shape of `raw`.

    Parameters
    ----------
    loss : str
        "squared_error", "absolute_error", "quantile" or "huber", whose hessians are all 1. With a log link,
        "poisson" or "gamma". For class numbers, "log_loss", or with two classes "exponential".
    y : array of shape (n_samples,)
        Targets or class numbers.
    raw : array of shape (n_samples,)
        Raw scores. "log_loss" also takes (n_samples, n_classes), for a softmax.
    quantile : float, default=0.5
        That of "quantile".
    delta : float, default=1.0
        The residual at which "huber" turns from a square to a line.
    n_jobs : int or None, default=None
    """
    one_of(loss, "loss", dict.fromkeys(_LOSSES))
    with where_lies(y) as backend:
        y = finite(y, "y", backend, (None,))
        raw = finite(raw, "raw", backend, y.shape, *[(len(y), None)] * (loss == "log_loss"))
        if raw.shape[1:] > (1,):
            chosen = Loss(LossKind.MULTINOMIAL, raw.shape[1])
        elif loss in ("log_loss", "exponential"):
            chosen = classification_objective(loss, 2).loss
        else:
            chosen = regression_objective(loss, quantile, 1).loss
        if loss in ("log_loss", "exponential"):
            require_codes(y, max(chosen.n_outputs, 2), "y")
        elif loss in ("poisson", "gamma"):
            check_targets(chosen, y)
        if len(chosen.quantiles) > 1:
            raise ValueError("quantile must be one number.")
        scores = backend.xp.ascontiguousarray(raw.reshape(len(y), -1).T)
        derivatives = backend.kernels("steps").derivatives
        pairs = derivatives(chosen, y, scores, real(delta, "delta"), recent_thread_count(n_jobs))
        return pairs[:, :, 0].T.reshape(raw.shape), pairs[:, :, 1].T.reshape(raw.shape)


def adaboost_update(
    weight: Any,
    y: Any,
    predicted: Any,
    *,
    n_classes: int | None = None,
    loss: str = "linear",
    learning_rate: float = 1.0,
) -> tuple[Any, float, float]:
    """One round of SAMME, if `n_classes` is given, or else of AdaBoost.R2.

    Parameters
    ----------
    weight : array of shape (n_samples,)
        The positive weights that the learner was fitted with.
    y, predicted : array of shape (n_samples,)
        Class numbers or targets, and the learner's predictions of them.
    n_classes : int or None, default=None
    loss : "linear", "square" or "exponential", default="linear"
        In regression.
    learning_rate : float, default=1.0

    Returns
    -------
    weight : array of shape (n_samples,)
        For the next learner. They sum to 1.
    error : float
        The learner's weighted error.
    say : float
        Its weight in the vote. Stop after a perfect learner (error 0, say 1) or a useless one (say 0).
    """
    miss, rate = one_of(loss, "loss", _MISSES), real(learning_rate, "learning_rate")
    with where_lies(weight) as backend:
        weight = finite(weight, "weight", backend, (None,))
        y, predicted = (
            finite(y, "y", backend, weight.shape),
            finite(predicted, "predicted", backend, weight.shape),
        )
        if weight.min() <= 0:
            raise ValueError("weight must be positive. Leave out the rows that have none.")
        reweighting = Reweighting(miss, rate)
        if n_classes is not None:
            reweighting = Reweighting(Miss.WRONG_CLASS, rate, whole(n_classes, "n_classes", 2, 2**53))
            require_codes(y, n_classes, "y")
            require_codes(predicted, n_classes, "predicted")
        reweighter = backend.kernels("reweighting").Reweighter(y, weight, reweighting)
        error, say = reweighter.update(predicted)
        return reweighter.weight, error, say


def nearest_neighbors(
    X: Any, queries: Any, k: int, *, metric: str = "euclidean", p: float = 2.0, n_jobs: int | None = None
) -> tuple[Any, Any]:
    """Each query's k nearest rows of X, exactly. For many calls on one X, `NearestNeighbors` keeps its index.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    queries : array of shape (n_queries, n_features)
    k : int
    metric : str, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski" or "cosine".
    p : float, default=2.0
        Minkowski's power, at least 1.
    n_jobs : int or None, default=None

    Returns
    -------
    distances, rows : array of shape (n_queries, k)
        Nearest first. Ties go to the lower row number.
    """
    plan, n_threads = plan_of(metric, p), recent_thread_count(n_jobs)
    if plan is None:
        raise ValueError(
            f"No kernel has metric={metric!r} with p={p!r}. NearestNeighbors takes more metrics."
        )
    with where_lies(X) as backend:
        X = numbers(X, "X", backend, (None, None))
        queries = numbers(queries, "queries", backend, (None, X.shape[1]))
        dtype = np.float32 if X.dtype == queries.dtype == np.float32 else np.float64
        X = finite(X, "X", backend, X.shape, dtype=dtype)
        queries = finite(queries, "queries", backend, queries.shape, dtype=dtype)
        among = np.arange(len(X), dtype=np.int32)
        index = backend.kernels("neighbors.index").make_index(X, among, plan, n_threads)
        return index.nearest(queries, whole(k, "k", 1, len(X)), n_threads)
