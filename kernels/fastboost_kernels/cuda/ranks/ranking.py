"""Ranks a table's columns on the device, once for a whole fit."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from ...boosting import Rows
from ...growing import InfiniteValueError, TreeRules
from ...packed import Criterion
from ...tables import matrix_table
from ...tree_plan import in_growing_order
from ..launch import current_gpu
from ..transfer import DeviceColumns, DeviceRecords, download, upload_rows
from .state import MOST_POSITIONS, RankedColumn

_SORTED_AT_ONCE = 2**20  # values, unless one column is longer


class Ranks(NamedTuple):
    features: DeviceRecords
    distinct: list[Any]  # for each group of columns, their distinct keys
    ranks: Any


class Ranked(NamedTuple):
    """A fit's rows, in class order if they have one label each."""

    rows: Rows
    origin: Any  # each row's number before that, or None
    n_levels: np.ndarray
    columns: Ranks
    targets: Ranks | None  # for medians and points

    def target_values(self) -> np.ndarray:
        """The distinct values of the one output."""
        assert self.targets
        keys = download(self.targets.distinct[0], 1)
        return np.where(keys < 0, keys ^ np.iinfo(np.int64).max, keys).view(np.float64)


def _rank_columns(rows: Rows, n_levels: np.ndarray, n_threads: int) -> Ranks:
    gpu, n_rows, n_columns = current_gpu(), rows.n_rows, len(n_levels)
    source, described = (
        DeviceColumns(rows.table, np.arange(n_columns), n_threads),
        np.zeros(n_columns, RankedColumn),
    )
    described["n_values"] = n_levels
    table, first_infinite = source.rows(rows.index, n_rows), cupy.full(1, n_columns, np.int64)
    ranked = Ranks(
        DeviceRecords(RankedColumn, n_columns).set(described), [], cupy.empty((n_columns, n_rows), np.int32)
    )
    width = max(_SORTED_AT_ONCE // n_rows, 1)
    for first in range(0, n_columns, width):
        count, features = min(width, n_columns - first), ranked.features.rows[first:]
        keys = cupy.empty((count, n_rows), np.int64)
        gpu.over_rows("ranks/ranking.read_keys", keys.size, table, first, count, keys, first_infinite)
        ordered = cupy.sort(keys if count > 1 else keys[0]).reshape(keys.shape)  # one row gets a radix sort
        is_new = cupy.ones(keys.shape, bool)
        is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        places = cupy.flatnonzero(is_new)
        ranked.distinct.append(distinct := ordered.take(places))
        found = distinct, places, len(places), ranked.ranks[first:]
        gpu.over_rows("ranks/ranking.describe_columns", count, features, count, n_rows, *found)
        gpu.over_rows("ranks/ranking.write_ranks", keys.size, features, count, n_rows, keys)
    if (column := int(first_infinite[0])) < n_columns:
        raise InfiniteValueError(column)
    return ranked


def rank_rows(rows: Rows, n_levels: np.ndarray, rules: TreeRules, n_threads: int) -> Ranked:
    if rows.n_rows > MOST_POSITIONS:
        raise ValueError(
            f"X has {rows.n_rows:,} rows, but on a GPU these trees take at most {MOST_POSITIONS:,}."
        )
    rows, origin = in_growing_order(upload_rows(rows, n_threads), rules)
    rows, targets = rows._replace(y=cupy.ascontiguousarray(rows.y, np.float64)), None
    if rules.criterion == Criterion.ABSOLUTE or rules.n_points:
        of_targets = Rows(matrix_table(rows.y.T), None, rows.y, None)
        targets = _rank_columns(of_targets, np.zeros(len(rows.y), np.int64), n_threads)
    return Ranked(rows, origin, n_levels, _rank_columns(rows, n_levels, n_threads), targets)
