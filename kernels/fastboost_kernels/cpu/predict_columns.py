"""The columns that a forest uses. Each has a slot, so that no cost follows the table's width."""

import numpy as np

from ..records import Pointer, Record, Step, record
from .compiler import helper
from .reading import read_column

UNUSED = -1
SIFTED = 63  # stored values at a time


@record
class UsedColumns(Record):
    """A dense table is read column by column. A sparse one's stored columns are found in a hash table."""

    count: int
    column: Pointer[np.int32]  # of each slot, ascending
    read: Step
    bucket_mask: int
    first_slot: Pointer[np.int32]  # of each bucket, or UNUSED
    next_slot: Pointer[np.int32]  # in the same bucket


@helper
def _bucket(column: int, mask: int) -> int:
    return (column * 0x9E3779B1 >> 20) & mask


@helper
def slot_of(used: UsedColumns, column: int) -> int:
    slot = used.first_slot[_bucket(column, used.bucket_mask)]
    while slot != UNUSED and used.column[slot] != column:
        slot = used.next_slot[slot]
    return slot


@helper
def sift(used: UsedColumns, columns: Pointer[np.int32], count: int) -> int:
    """A bit for each of the first SIFTED columns that may be used. Most are not, and cost no branch."""
    found, i = 0, min(count, SIFTED)
    while i:
        i -= 1
        found += found + (used.first_slot[_bucket(columns[i], used.bucket_mask)] != UNUSED)
    return found


@helper
def row_holding(row_start: Pointer[np.int64], row: int, at: int) -> int:
    """The row of stored value `at`, which is this one or a later one."""
    row += row_start[row + 1] <= at
    while row_start[row + 1] <= at:
        row += 1
    return row


def used_columns(columns: np.ndarray, is_sparse: bool) -> UsedColumns:
    if not is_sparse:
        return UsedColumns(count=len(columns), column=columns, read=read_column)
    n_buckets = 16 << len(columns).bit_length()  # mostly empty, so that an unused column is seen at once
    buckets = _bucket.py_func(columns.astype(np.int64), n_buckets - 1)
    order = buckets.argsort()
    follows = np.append(False, np.diff(buckets[order]) == 0)[: len(order)]
    first_slot, next_slot = np.full(n_buckets, UNUSED, np.int32), np.full(len(columns), UNUSED, np.int32)
    first_slot[buckets[order[~follows]]], next_slot[order[:-1][follows[1:]]] = order[~follows], order[follows]
    return UsedColumns(
        count=len(columns),
        column=columns,
        bucket_mask=n_buckets - 1,
        first_slot=first_slot,
        next_slot=next_slot,
    )
