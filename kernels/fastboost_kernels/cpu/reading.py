"""Reads any table as float64. The dtype is a run-time value, so that one compiled kernel serves all."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types

from ..records import Pointer
from ..tables import FLOAT32, FLOAT64, INT32, INT64, KIND_OF_DTYPE, UINT8, TableView
from .compiler import helper, kernel
from .memory import I64, intrinsic, pointer_to
from .simd import LANES, Vector, store

_DTYPES = {kind: dtype for dtype, kind in KIND_OF_DTYPE.items() if dtype.kind != "b"}
_ITEM_SIZES = tuple(_DTYPES[kind].itemsize for kind in sorted(_DTYPES))
_RUN = 4 * LANES


def _reader(result: Any) -> Any:
    @intrinsic
    def read(typingctx: Any, address: Any, kind: Any) -> Any:
        def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            floats, done = context.get_value_type(result), builder.append_basic_block()
            cases = {kind: builder.append_basic_block() for kind in _DTYPES}
            switch = builder.switch(args[1], cases[FLOAT64])
            builder.position_at_end(done)
            value = builder.phi(floats)
            for kind, dtype in _DTYPES.items():
                switch.add_case(I64(kind), cases[kind])
                with builder.goto_block(cases[kind]):
                    stored = context.get_value_type(from_dtype(dtype))
                    stored = ir.VectorType(stored, result.lanes) if isinstance(result, Vector) else stored
                    widen = {"f": builder.fpext, "i": builder.sitofp, "u": builder.uitofp}[dtype.kind]
                    items = builder.load(builder.inttoptr(args[0], stored.as_pointer()), align=1)
                    value.add_incoming(widen(items, floats), cases[kind])
                    builder.branch(done)
            return value

        return result(types.int64, types.int64), codegen

    return read


# Of (address, kind): the value there, or a run of values that lie side by side.
read_value, _read_run = _reader(types.float64), _reader(Vector(types.float64, _RUN))


@helper
def _read_each(start: int, stride: int, kind: int, count: int, out: Pointer[np.float64]) -> None:
    for i in range(count):
        out[i] = read_value(start + i * stride, kind)


@helper
def _read_spaced(start: int, stride: int, kind: int, count: int, out: Pointer[np.float64]) -> None:
    """A constant kind takes the choice out of the loop."""
    if kind == FLOAT64:
        _read_each(start, stride, FLOAT64, count, out)
    elif kind == FLOAT32:
        _read_each(start, stride, FLOAT32, count, out)
    elif kind == INT64:
        _read_each(start, stride, INT64, count, out)
    elif kind == INT32:
        _read_each(start, stride, INT32, count, out)
    elif kind == UINT8:
        _read_each(start, stride, UINT8, count, out)
    else:
        _read_each(start, stride, kind, count, out)


@kernel
def read_column(
    table: TableView, column: int, index: Pointer[np.int32], first: int, count: int, out: Pointer[np.float64]
) -> int:
    """Write `count` values of a dense table's column: rows `index[first:]`, or `first:` if that is null."""
    start, stride, kind = table.start + column * table.column_stride, table.row_stride, table.kind
    lookup = pointer_to(0, np.float64)
    if table.columns:
        view = table.columns[column]
        start, stride, kind, lookup = view.start, view.stride, view.kind, view.lookup
    done = 0
    while not index and done + _RUN <= count and stride == _ITEM_SIZES[kind]:
        store(out, done, _read_run(start + (first + done) * stride, kind))
        done += _RUN
    if index:
        for i in range(count):
            out[i] = read_value(start + index[first + i] * stride, kind)
    else:
        _read_spaced(start + (first + done) * stride, stride, kind, count - done, out + done)
    if lookup:
        for i in range(count):
            out[i] = lookup[np.int64(out[i])] if out[i] >= 0 else np.nan
    return 0
