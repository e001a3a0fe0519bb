"""What the loop does between rounds: decide whether to stop, and supply a custom loss's gradients."""

from collections.abc import Callable
from typing import Any

from fastboost_kernels.boosting import Booster, Rows
from fastboost_kernels.forest import Forest

from ..devices import Backend, is_on_gpu
from .custom_loss import CustomLoss
from .loop import EarlyStopping, Judge
from .objectives import Objective


def supervise(
    estimator: Any,
    objective: Objective,
    parts: list[tuple[Any, Rows]],
    backend: Backend,
    new_judge: Callable[..., Judge],
) -> tuple[EarlyStopping | None, Callable[[Booster], None] | None]:
    """`parts` are the training and any validation rows, each with the X that they are rows of."""
    custom = [
        CustomLoss(objective, rows, first, backend, is_on_gpu(X))
        for (X, rows), first in zip(parts, (0, parts[0][1].n_rows), strict=False)
        if objective.derivatives
    ]
    give_gradients = custom[0].give_gradients if custom else None
    if not estimator.do_early_stopping_:
        return None, give_gradients
    histories = estimator.train_score_.tolist(), estimator.validation_score_.tolist()

    def judge_custom(booster: Booster, _: list[Forest]) -> list[float]:
        pairs = zip(custom, histories, strict=False)
        return [-loss.mean_loss(booster, -scores[-1] if scores else 0.0) for loss, scores in pairs]

    judge: Judge | None = judge_custom if custom else None
    if estimator.scoring != "loss":
        judge = new_judge(estimator, parts, backend)
    patience, validates = int(estimator.n_iter_no_change), len(parts) > 1
    return EarlyStopping(patience, estimator.tol, validates, *histories, judge), give_gradients
