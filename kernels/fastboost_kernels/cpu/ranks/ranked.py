"""A fit's rows as the grower takes them: ranked, and in class order if they have one label each."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from ...boosting import Rows
from ...growing import InfiniteValueError, Search, TreeRules
from ...packed import Criterion
from ...tables import matrix_table
from ...tree_plan import in_growing_order
from ..team import Team
from .empty_columns import filled_columns, rows_within, rules_within
from .ranking import rank_columns


class Ranked(NamedTuple):
    features: np.ndarray
    columns: np.ndarray | None  # the table's column behind each feature, unless all are there
    rules: TreeRules  # for these features
    y: np.ndarray
    weight: np.ndarray | None
    origin: np.ndarray | None
    is_sparse: bool
    target_features: np.ndarray | None
    targets: np.ndarray  # the first output's distinct values, if points are wanted
    memory: Any

    @property
    def most_levels(self) -> int:
        return int(self.features["n_values"][self.features["values_address"] == 0].max())

    @property
    def has_categories(self) -> bool:
        return not self.features["values_address"].all()


def rank_rows(
    rows: Rows, n_levels: np.ndarray, rules: TreeRules, team: Team, keeps_all: bool = False
) -> Ranked:
    (rows, origin), target_features = in_growing_order(rows, rules), None
    if (columns := None if keeps_all else filled_columns(rows)) is not None:
        rules = rules_within(rules, columns, len(n_levels))
        rows, n_levels = rows_within(rows, columns), n_levels[columns]
    try:
        features, memory = rank_columns(rows, n_levels, team, rules.search != Search.RANDOM)
    except InfiniteValueError as error:
        raise error if columns is None else InfiniteValueError(columns.item(error.column)) from None
    y, targets = np.ascontiguousarray(rows.y, np.float64), np.zeros(0)
    if rules.criterion == Criterion.ABSOLUTE or rules.n_points:
        target_features, more = rank_columns(
            Rows(matrix_table(y.T), None, y, None), np.zeros(len(y), np.int64), team
        )
        memory, first = (memory, more), target_features[0]
        if rules.n_points:
            targets = np.frombuffer(
                (ctypes.c_double * first["n_values"]).from_address(int(first["values_address"]))
            )
    return Ranked(
        features,
        columns,
        rules,
        y,
        rows.weight,
        origin,
        rows.table.is_sparse,
        target_features,
        targets,
        memory,
    )
