"""Histogram boosting's tree parameters, as the grower on fixed bins takes them."""

from typing import Any

from fastboost_kernels.boosting import MAX_ROWS, Growth, Loss, Rows

from ..inputs.constraints import read_interactions, read_monotonic
from ..inputs.schema import Schema
from . import objectives


def growth_rules(estimator: Any, schema: Schema, loss: Loss, training: Rows, seed: int) -> Growth:
    def capped(limit: int | None) -> Any:
        return limit and int(min(limit, MAX_ROWS))

    groups, max_interacting = read_interactions(estimator.interaction_cst, schema.n_columns)
    return Growth(
        learning_rate=float(estimator.learning_rate),
        max_step=objectives.longest_step(loss, float(estimator.learning_rate)),
        max_leaves=capped(estimator.max_leaf_nodes),
        max_depth=capped(estimator.max_depth),
        min_samples_leaf=capped(estimator.min_samples_leaf),
        min_hessian=objectives.least_hessian(loss, training),
        l2=float(estimator.l2_regularization),
        max_features=float(estimator.max_features),
        subsample=float(estimator.subsample),
        monotonic=read_monotonic(estimator, schema),
        interaction_groups=groups,
        max_interacting=max_interacting,
        seed=seed,
    )
