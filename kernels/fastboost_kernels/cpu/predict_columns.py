"""The columns that a forest uses. Each has a slot, so that no cost follows the table's width."""

import numpy as np

from ..forest import offsets
from ..records import Pointer, Record, Step, record
from .compiler import helper
from .reading import read_column

UNUSED = -1


@record
class UsedColumns(Record):
    """A dense table is read column by column. A sparse one's stored columns are found in a hash table."""

    count: int
    column: Pointer[np.int32]  # of each slot, ascending
    read: Step
    bucket_mask: int
    bucket_start: Pointer[np.int64]
    bucket_slot: Pointer[np.int64]


@helper
def _bucket(column: int, mask: int) -> int:
    return (column * 0x9E3779B1 >> 20) & mask


@helper
def slot_of(used: UsedColumns, column: int) -> int:
    bucket = _bucket(column, used.bucket_mask)
    at, stop = used.bucket_start[bucket], used.bucket_start[bucket + 1]
    while at < stop:
        if used.column[used.bucket_slot[at]] == column:
            return used.bucket_slot[at]
        at += 1
    return UNUSED


def used_columns(columns: np.ndarray, is_sparse: bool) -> UsedColumns:
    if not is_sparse:
        return UsedColumns(count=len(columns), column=columns, read=read_column)
    n_buckets = 8 << len(columns).bit_length()  # mostly empty, so that an unused column is seen at once
    buckets = _bucket.py_func(columns.astype(np.int64), n_buckets - 1)
    return UsedColumns(
        count=len(columns),
        column=columns,
        bucket_mask=n_buckets - 1,
        bucket_start=offsets(np.bincount(buckets, minlength=n_buckets)),
        bucket_slot=np.argsort(buckets),
    )
