"""Tables as kernels read them: in place, whatever their dtypes and strides, and always as float64."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .records import Pointer, Record, packer, record, start_of

FLOAT64, FLOAT32, INT64, INT32, INT16, INT8, UINT64, UINT32, UINT16, UINT8 = range(10)
KIND_OF_DTYPE = {np.dtype(code): kind for kind, code in enumerate("dfqihbQIHB")} | {np.dtype(bool): UINT8}


class Column(NamedTuple):
    """`values` is 1-D with a dtype in `KIND_OF_DTYPE`.

    With a float64 `lookup`, the values are codes: code c reads as `lookup[c]`, and a negative one as NaN.
    """

    values: Any
    lookup: Any = None


@record
class ColumnView(Record):
    start: int
    stride: int  # in bytes
    kind: int
    lookup: Pointer[np.float64]


@record
class TableView(Record):
    """A matrix (`columns` and `row_start` are null), separate columns, or CSR rows (`row_start` is set)."""

    n_rows: int
    n_columns: int
    start: int  # of the matrix, or of the stored values
    row_stride: int  # in bytes; between stored values, if sparse
    column_stride: int
    kind: int
    columns: Pointer[ColumnView]
    row_start: Pointer[np.int64]
    stored_column: Pointer[np.int32]


_pack_view = packer(TableView)


class Table(NamedTuple):
    """`source` is the matrix, the list of `Column`s or the CSR matrix that `view` points into."""

    view: TableView
    source: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.view.n_rows, self.view.n_columns

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.source, "indptr")


def matrix_table(matrix: Any) -> Table:
    """A 2-D NumPy or CuPy array with a dtype in `KIND_OF_DTYPE`."""
    kind = KIND_OF_DTYPE[matrix.dtype]
    fields = _pack_view(*matrix.shape, start_of(matrix), *matrix.strides, kind, 0, 0, 0)
    return Table(TableView.from_buffer_copy(fields), matrix)


def column_table(columns: Sequence[Column]) -> Table:
    """Columns of one length, all on the host or all on one GPU."""
    fields = [
        (
            start_of(values),
            values.strides[0],
            KIND_OF_DTYPE[values.dtype],
            0 if lookup is None else start_of(lookup),
        )
        for values, lookup in columns
    ]
    views = np.array(fields, dtype=ColumnView)
    return Table(TableView(n_rows=len(columns[0].values), n_columns=len(columns), columns=views), columns)


def sparse_table(matrix: Any) -> Table:
    """A SciPy CSR matrix with valid, sorted indices and no duplicates. What is not stored is zero."""
    view = TableView(
        n_rows=matrix.shape[0],
        n_columns=matrix.shape[1],
        start=start_of(matrix.data),
        row_stride=matrix.data.strides[0],
        kind=KIND_OF_DTYPE[matrix.data.dtype],
        row_start=np.ascontiguousarray(matrix.indptr, np.int64),
        stored_column=np.ascontiguousarray(matrix.indices, np.int32),
    )
    return Table(view, matrix)
