"""Any SciPy sparse matrix as CSR that is safe for a kernel to read. The user's matrix is never changed."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from fastboost_kernels.tables import KIND_OF_DTYPE, Table, matrix_table, sparse_table

from ..devices import to_host
from .columns import readable

_CSR_TYPES = sparse.csr_array, sparse.csr_matrix
_WIDEST_DENSE_ROW = 2**14
_BAD_STARTS = "Sparse X is corrupt: its indptr does not fit its shape and stored values."


def canonical_csr(matrix: Any) -> Any:
    """With sorted indices and no duplicates. SciPy's flags for that go stale when its arrays are edited."""
    if matrix.format != "csr":
        matrix = _to_csr(matrix)
    starts, (n_rows, n_columns) = matrix.indptr, matrix.shape
    if (
        len(starts) != n_rows + 1
        or starts[0] != 0
        or starts[-1] > min(len(matrix.indices), len(matrix.data))
        or np.count_nonzero(starts[1:] < starts[:-1])
    ):
        raise ValueError(_BAD_STARTS)
    columns, values = matrix.indices[: starts[-1]], readable(matrix.data)
    if len(columns) and columns.view(f"u{columns.itemsize}").max() >= n_columns:
        raise ValueError(f"Sparse X is corrupt: its column indices must be from 0 to {n_columns - 1}.")
    rises = np.empty(len(columns) + 1, bool)
    np.greater(columns[1:], columns[:-1], out=rises[1:-1])
    rises[starts] = True  # where a row starts, the columns may fall
    if not rises.all() or values is not matrix.data:
        matrix = sparse.csr_array((values[: len(columns)], columns, starts), shape=matrix.shape, copy=True)
        matrix.sum_duplicates()
    return matrix


def only_sparse_row(X: Any) -> np.ndarray | None:
    """A plain CSR row of modest width as a dense one, which is quicker to make than to check."""
    if type(X) not in _CSR_TYPES or X.shape[:-1] != (1,) or (width := X.shape[1]) > _WIDEST_DENSE_ROW:
        return None
    if X.data.dtype not in KIND_OF_DTYPE or X.indptr.tolist() != [0, len(X.data)]:
        return None
    columns = X.indices.tolist()
    if not len(set(columns)) == len(columns) == len(X.data):
        return None
    if columns and (min(columns) < 0 or max(columns) >= width):
        return None
    row = np.zeros((1, width))
    row.put(X.indices, X.data)
    return row


def stored_like(table: Table, other: Table) -> Table:
    """The same values, sparse only if `other` is: a fit bins its two tables together."""
    if table.is_sparse == other.is_sparse:
        return table
    if table.is_sparse:
        return matrix_table(table.source.toarray())
    if hasattr(table.source, "ndim"):
        return sparse_table(sparse.csr_array(to_host(table.source)))
    columns = [values if lookup is None else lookup[values] for values, lookup in table.source]
    return sparse_table(sparse.csr_array(np.column_stack(columns)))


def _to_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, so these are checked first."""
    if matrix.format == "coo":
        matrix = sparse.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
    elif matrix.format in ("csc", "bsr"):
        matrix = copy.copy(matrix)
        matrix.check_format()
        if matrix.indptr.any() and not matrix.nnz:  # which that lets pass
            raise ValueError(_BAD_STARTS)
    return matrix.tocsr()
