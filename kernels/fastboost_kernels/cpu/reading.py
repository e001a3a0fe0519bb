"""Reads any table as float64. The dtype is a run-time value, so that one compiled kernel serves all."""

import numpy as np

from ..records import Pointer
from ..tables import FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT16, UINT32, UINT64, TableView
from .compiler import helper, kernel
from .memory import pointer_to


@helper
def read_value(address: int, kind: int) -> float:
    if kind == FLOAT64:
        return pointer_to(address, np.float64)[0]
    if kind == FLOAT32:
        return pointer_to(address, np.float32)[0]
    if kind == UINT64:
        return np.float64(np.uint64(pointer_to(address, np.int64)[0]))
    if kind == INT64:
        whole = pointer_to(address, np.int64)[0]
    elif kind == INT32:
        whole = pointer_to(address, np.int32)[0]
    elif kind == INT16:
        whole = pointer_to(address, np.int16)[0]
    elif kind == INT8:
        whole = pointer_to(address, np.int8)[0]
    elif kind == UINT32:
        whole = pointer_to(address, np.uint32)[0]
    elif kind == UINT16:
        whole = pointer_to(address, np.uint16)[0]
    else:
        whole = pointer_to(address, np.uint8)[0]
    return np.float64(whole)


@kernel
def read_column(
    table: TableView, column: int, index: Pointer[np.int32], first: int, count: int, out: Pointer[np.float64]
) -> int:
    """Write `count` values of a dense table's column: rows `index[first:]`, or `first:` if `index` is null."""
    start, stride, kind = table.start + column * table.column_stride, table.row_stride, table.kind
    lookup = pointer_to(0, np.float64)
    if table.columns:
        view = table.columns[column]
        start, stride, kind, lookup = view.start, view.stride, view.kind, view.lookup
    if kind == FLOAT64 and not index:
        for i in range(count):
            out[i] = pointer_to(start + (first + i) * stride, np.float64)[0]
    elif kind == FLOAT32 and not index:
        for i in range(count):
            out[i] = pointer_to(start + (first + i) * stride, np.float32)[0]
    else:
        for i in range(count):
            out[i] = read_value(start + (index[first + i] if index else first + i) * stride, kind)
    if lookup:
        for i in range(count):
            out[i] = lookup[np.int64(out[i])] if out[i] >= 0 else np.nan
    return 0
