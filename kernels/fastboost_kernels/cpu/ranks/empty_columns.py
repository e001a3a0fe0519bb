"""Hashed features leave most columns empty. Trees grow without those, since a node pays for each draw."""

import numpy as np

from ...boosting import Rows
from ...growing import TreeRules
from ...packed import COLUMN_SHIFT
from ...tables import sparse_table

# Up to here every column is drawn, so that a sparse table gives the very trees of its dense copy.
MOST_DRAWN_BLINDLY = 2**16


def filled_columns(rows: Rows) -> np.ndarray | None:
    """Ascending: the columns with a value that is not zero. None if the others are not worth leaving out."""
    table = rows.table
    if not table.is_sparse or table.shape[1] <= MOST_DRAWN_BLINDLY:
        return None
    stored = table.source if rows.index is None else table.source[rows.index]
    is_filled = np.zeros(table.shape[1], bool)
    is_filled[stored.indices[: stored.nnz][stored.data[: stored.nnz] != 0]] = True
    is_filled[0] |= not is_filled.any()
    return np.flatnonzero(is_filled) if 2 * np.count_nonzero(is_filled) <= len(is_filled) else None


def rows_within(rows: Rows, columns: np.ndarray) -> Rows:
    return rows._replace(table=sparse_table(rows.table.source[:, columns]))


def rules_within(rules: TreeRules, columns: np.ndarray, n_columns: int) -> TreeRules:
    """A node draws the same share of the filled columns as it would of all."""
    return rules._replace(
        max_features=rules.max_features and -(-rules.max_features * len(columns) // n_columns),
        monotonic=None if rules.monotonic is None else rules.monotonic[columns],
    )


def restore_columns(nodes: np.ndarray, columns: np.ndarray) -> None:
    """Make packed splits on places in `columns` name the table's own."""
    splits = nodes["column"] >= 0
    places = nodes["column"][splits] >> COLUMN_SHIFT
    nodes["column"][splits] += (columns[places] - places) << COLUMN_SHIFT
