"""Ranks a table's columns, once for a whole fit."""

from typing import Any, NamedTuple

import numpy as np

from ...boosting import Rows
from ...growing import InfiniteValueError
from ...records import start_of
from ..reading import read_column
from ..team import Team
from .features import PADDING, Feature


class Ranks(NamedTuple):
    features: np.ndarray  # a `Feature` for each column
    memory: Any  # what they point into


def rank_columns(rows: Rows, n_levels: np.ndarray, team: Team) -> Ranks:
    table, n_rows = rows.table, rows.n_rows
    if table.is_sparse:
        stored = (table.source if rows.index is None else table.source[rows.index]).tocsc()
        stored.eliminate_zeros()

    def rank(column: int) -> tuple[Any, ...]:
        where, x = None, np.empty(n_rows)
        if table.is_sparse:
            span = slice(*stored.indptr[column : column + 2])
            where, x = np.pad(stored.indices[span].astype(np.int32), (0, PADDING)), stored.data[span] + 0.0
        else:
            read_column(table.view, column, rows.index, 0, n_rows, x)
        if np.isinf(x).any():
            raise InfiniteValueError(column)
        known = np.append(x[x == x], [0.0] * (len(x) < n_rows)) + 0.0
        values = np.append(np.arange(n_levels[column]) if n_levels[column] else np.unique(known), np.nan)
        ranks = np.pad(values.searchsorted(x), (0, PADDING))
        ranks = ranks.astype(np.int32 if table.is_sparse else np.min_scalar_type(ranks.max()))
        fields = (
            *(start_of(ranks), ranks.itemsize, 0 if n_levels[column] else start_of(values), len(values) - 1),
            *(np.isnan(x).any(), 0 if where is None else start_of(where), len(x), values.searchsorted(0)),
        )
        return fields, ranks, values, where

    columns = team.each(rank, range(table.shape[1]))
    return Ranks(np.array([column[0] for column in columns], Feature), columns)
