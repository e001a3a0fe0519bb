"""Monotonic and interaction constraints, as the growers take them."""

from typing import Any

import numpy as np

from ..sklearn_adapter import monotonic_directions
from .schema import Schema


def read_monotonic(estimator: Any, schema: Schema) -> np.ndarray | None:
    if estimator.monotonic_cst is None:
        return None
    directions = monotonic_directions(estimator)
    if directions.ndim != 1:
        raise ValueError(
            f"monotonic_cst must have one entry for each feature. Its shape is {directions.shape}."
        )
    for column in np.flatnonzero(directions).tolist():
        if schema.levels[column]:
            name = schema.names[column] if schema.names else column
            raise ValueError(f"Categorical features cannot have monotonic constraints, but {name!r} has one.")
    return directions if directions.any() else None


def read_interactions(interaction_cst: Any, n_columns: int) -> tuple[np.ndarray | None, int | None]:
    """`Growth.interaction_groups` and `Growth.max_interacting`. Columns in no group form one of their own."""
    if interaction_cst is None:
        return None, None
    if isinstance(interaction_cst, str):
        return None, {"no_interactions": 1, "pairwise": 2}[interaction_cst]
    groups = np.zeros((len(interaction_cst) + 1, n_columns), bool)
    for members, group in zip(groups, interaction_cst, strict=False):
        if not np.iterable(group):
            raise ValueError(
                "Interaction constraints must be a sequence of tuples or lists, "
                f"but interaction_cst holds {group!r}."
            )
        if not all(isinstance(x, int | np.integer) and 0 <= x < n_columns for x in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_columns - 1}], specifying the position of features, "
                f"but interaction_cst holds {group!r}."
            )
        members[list(map(int, group))] = True
    groups[-1] = ~groups.any(axis=0)
    return groups[groups.any(axis=1)], None
