"""What `loss` stands for: the back end's loss, a link, and the scores that boosting starts from."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from fastboost_kernels.boosting import Loss, LossKind, Rows
from fastboost_kernels.prediction import Link

from .. import exact
from ..devices import to_host
from ..sklearn_adapter import LossObject, as_loss_object

_REGRESSION_KINDS = {
    "squared_error": LossKind.SQUARED,
    "absolute_error": LossKind.QUANTILE,
    "quantile": LossKind.QUANTILE,
    "huber": LossKind.HUBER,
    "poisson": LossKind.POISSON,
    "gamma": LossKind.GAMMA,
}
_LONGEST_STEP = 2.0
_LEAST_SHARE = Fraction(1, 2**52)  # of a class that has no weight, so that its score is finite


class Objective(NamedTuple):
    loss: Loss
    link: Link
    derivatives: Callable[[Any, Any], Any] | None = None  # for LossKind.GIVEN
    loss_object: LossObject | None = None
    column_for_each_quantile: bool = False


def classification_objective(loss: Any, n_classes: int) -> Objective:
    if loss == "exponential":  # its raw scores are half the log-odds, which no link undoes
        if n_classes > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem, you have "
                f"n_classes={n_classes}. Please use loss='log_loss' instead."
            )
        return Objective(Loss(LossKind.EXPONENTIAL), Link.RAW)
    kind, link = (LossKind.MULTINOMIAL, Link.SOFTMAX) if n_classes > 2 else (LossKind.BINOMIAL, Link.LOGISTIC)
    n_outputs = n_classes if n_classes > 2 else 1
    if loss_object := as_loss_object(loss):
        if loss_object.link != link:
            raise ValueError(f"loss={type(loss).__name__} is not supported for {n_classes} classes.")
        loss = loss_object.name or loss
    return Objective(Loss(kind, n_outputs), link) if isinstance(loss, str) else _given(loss, n_outputs, link)


def regression_objective(loss: Any, quantile: Any, n_targets: int) -> Objective:
    link = Link.RAW
    if loss_object := as_loss_object(loss):
        if loss_object.link not in (Link.RAW, Link.EXP) or (n_targets > 1 and not loss_object.name):
            raise ValueError(
                f"loss={type(loss).__name__} is not supported for regression on {n_targets} target(s)."
            )
        loss, quantile, link = loss_object.name or loss, loss_object.quantile, Link(loss_object.link)
    if not isinstance(loss, str):
        return _given(loss, n_targets, link)
    kind = _REGRESSION_KINDS[loss]
    if kind in (LossKind.POISSON, LossKind.GAMMA):
        return Objective(Loss(kind, n_targets), Link.EXP)
    if kind == LossKind.SQUARED:
        return Objective(Loss(kind, n_targets), link)
    if loss == "absolute_error":
        return Objective(Loss(kind, n_targets, (0.5,) * n_targets, slope=2.0), link)
    shares = np.asarray(0.9 if quantile is None and loss == "huber" else quantile)
    if (
        shares.dtype.kind != "f"
        or shares.ndim > 1
        or not shares.size
        or not ((shares > 0) & (shares < 1)).all()
    ):
        raise ValueError(
            f"loss={loss!r} needs a quantile strictly between 0 and 1. Got {quantile!r} instead."
        )
    if shares.ndim == 0:
        return Objective(Loss(kind, n_targets, (float(shares),) * n_targets), link)
    if loss == "huber" or n_targets > 1:
        raise ValueError("quantile can be a list only with loss='quantile' and a one-dimensional y.")
    return Objective(Loss(kind, len(shares), tuple(shares.tolist())), link, column_for_each_quantile=True)


def check_targets(loss: Loss, y: Any) -> None:
    if loss.kind == LossKind.GAMMA and y.min() <= 0:
        raise ValueError("loss='gamma' requires strictly positive y.")
    if loss.kind == LossKind.POISSON and y.min() < 0:
        raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")


def baseline(objective: Objective, rows: Rows) -> np.ndarray:
    """The best constant raw scores, (n_outputs,). For Huber the median, and for a callable zero."""
    loss, y, weight, pool = objective.loss, rows.y, rows.weight, rows.pool
    match loss.kind:
        case LossKind.SQUARED:
            return np.array([exact.mean(target, weight, pool) for target in y])
        case LossKind.POISSON | LossKind.GAMMA:
            means = [exact.mean(target, weight, pool) for target in y]
            if min(means) <= 0:
                raise ValueError(
                    "loss='poisson' requires non-negative y and sum(y) > 0 in the training rows."
                )
            return np.array([exact.log(mean) for mean in means])
        case LossKind.QUANTILE | LossKind.HUBER:
            shares = loss.quantiles[:: len(y)] if loss.kind == LossKind.QUANTILE else (0.5,)
            return np.concatenate([exact.quantiles(target, weight, shares, pool) for target in y])
        case LossKind.EXPONENTIAL:
            return baseline(classification_objective("log_loss", 2), rows) / 2
        case LossKind.BINOMIAL | LossKind.MULTINOMIAL:
            totals = exact.group_totals(y[0], max(loss.n_outputs, 2), weight, pool)
            whole = sum(totals)
            shares_of_all = [max(Fraction(total, whole), _LEAST_SHARE) for total in totals]
            if loss.kind == LossKind.BINOMIAL:
                return np.array([exact.log(shares_of_all[1] / shares_of_all[0])])
            logs = np.array([exact.log(share) for share in shares_of_all])
            return logs - exact.mean(logs)
    if objective.loss_object:
        return objective.loss_object.baseline(to_host(y[0]), None if weight is None else to_host(weight))
    return np.zeros(loss.n_outputs)


def with_reported_deltas(loss: Loss, rows: Rows, start: np.ndarray) -> Loss:
    """Huber's loss is reported at the baseline's delta or, if that is zero, at its mean absolute residual."""
    if loss.kind != LossKind.HUBER:
        return loss
    sizes = (abs(target - median) for target, median in zip(rows.y, start, strict=True))
    deltas = [
        exact.quantiles(size, rows.weight, [share], rows.pool)[0] or exact.mean(size, rows.weight, rows.pool)
        for size, share in zip(sizes, loss.quantiles, strict=True)
    ]
    return loss._replace(reported_deltas=tuple(deltas))


def least_hessian(loss: Loss, rows: Rows) -> float:
    """scikit-learn's 1e-3, lowered where small weights or counts make every hessian small."""
    least = 1e-3 if rows.weight is None else 1e-3 * min(1.0, exact.mean(rows.weight, pool=rows.pool))
    if loss.kind == LossKind.POISSON:
        least *= min(1.0, *(exact.mean(target, rows.weight, rows.pool) or 1.0 for target in rows.y))
    return least


def longest_step(loss: Loss, learning_rate: float) -> float:
    """On a log scale, a leaf of rare events has next to no curvature, and its Newton step can diverge."""
    is_on_log_scale = loss.kind in (LossKind.POISSON, LossKind.GAMMA, LossKind.BINOMIAL, LossKind.MULTINOMIAL)
    return max(_LONGEST_STEP, 10 * learning_rate) if is_on_log_scale else np.inf


def _given(loss: Any, n_outputs: int, link: Link) -> Objective:
    loss_object = as_loss_object(loss)
    return Objective(
        Loss(LossKind.GIVEN, n_outputs), link, loss_object.derivatives if loss_object else loss, loss_object
    )
