"""Reads any table as float64. The dtype is a run-time value, so that one compiled kernel serves all."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types

from ..records import Pointer
from ..tables import FLOAT32, FLOAT64, KIND_OF_DTYPE, TableView
from .compiler import kernel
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
    if kind == FLOAT64 and not index:
        for i in range(done, count):
            out[i] = pointer_to(start + (first + i) * stride, np.float64)[0]
    elif kind == FLOAT32 and not index:
        for i in range(done, count):
            out[i] = pointer_to(start + (first + i) * stride, np.float32)[0]
    else:
        for i in range(done, count):
            out[i] = read_value(start + (index[first + i] if index else first + i) * stride, kind)
    if lookup:
        for i in range(count):
            out[i] = lookup[np.int64(out[i])] if out[i] >= 0 else np.nan
    return 0
