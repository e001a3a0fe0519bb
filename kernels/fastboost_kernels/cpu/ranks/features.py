"""A column as the rank grower reads it."""

import numpy as np

from ...records import Pointer, Record, record

PADDING = 64  # bytes that may be read past the end of a column's ranks or rows


@record
class Feature(Record):
    """A value's rank is its place among the training rows' distinct values, and NaN's is `n_values`.

    A category's rank is its level. Rows are numbered as they come in `Rows.index`, which need not ascend.
    """

    ranks: Pointer[np.uint8]  # for each row, or each stored value
    rank_bytes: int  # 1, 2 or 4: the fewest that will do, but always 4 if sparse
    values: Pointer[np.float64]  # ascending, then one NaN; null for a category
    n_values: int
    has_missing: int
    rows: Pointer[np.int32]  # ascending: those whose value is not zero. Null unless the table is sparse
    n_stored: int
    row_ranks: Pointer[np.uint16]  # for every row as well, if a sparse column stores many
    column: int  # if sparse
    is_unranked: int  # `ranks` holds the values themselves, as floats, and `n_values` is 2
    zero_rank: int  # if any row is zero
