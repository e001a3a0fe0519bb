"""A search's own copy of some rows, on the back end that reads them."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite

from fastboost_kernels.cpu.team import Team
from fastboost_kernels.tables import Table

from ..devices import CPU, Backend, is_on_gpu, to_host

_FEWEST_STAGED = 1008  # rows. With a power of two, all columns would compete for the same cache lines
_CHUNK_VALUES = 2**16  # are copied, then checked while still in the cache


def check_finite(rows: Any, estimator: Any) -> None:
    allows_nan, name = estimator.metric == "nan_euclidean", type(estimator).__name__
    # The kernels rely on the check. It begins with a sum, which huge values of both signs make NaN.
    with config_context(assume_finite=False), np.errstate(invalid="ignore"):
        assert_all_finite(to_host(rows), allow_nan=allows_nan, estimator_name=name, input_name="X")


def _host_copy(table: Table, estimator: Any, n_threads: int) -> Any:
    source, (n_rows, n_columns) = table.source, table.shape
    if table.is_sparse:
        rows = sparse.csr_array(source).astype(np.float64)
        check_finite(rows, estimator)
        return rows
    parts = [source] if isinstance(source, np.ndarray) else [v if by is None else by[v] for v, by in source]
    rows = np.empty(table.shape, np.result_type(np.float32, *{part.dtype for part in parts}))
    step = (
        _CHUNK_VALUES // n_columns + 1 if len(parts) == 1 else max(_CHUNK_VALUES // n_columns, _FEWEST_STAGED)
    )

    def fill(start: int, stop: int) -> bool:
        is_finite = True
        for first in range(start, stop, step):
            chunk = slice(first, min(first + step, stop))
            if parts[0].ndim == 2:
                rows[chunk] = source[chunk]
            else:  # the transpose of a block is quicker than a strided write for each column
                rows[chunk] = np.array([part[chunk] for part in parts], rows.dtype).T
            is_finite &= bool(np.isfinite(rows[chunk]).all())
        return is_finite

    with Team(n_threads) as team:
        if not all(team.each_range(fill, n_rows, n_columns / 12)):
            check_finite(rows, estimator)
    return rows


def own_rows(table: Table, estimator: Any, backend: Backend, n_threads: int, copies: bool = True) -> Any:
    """A finite copy: CSR, or a matrix in C order, of float32 if that loses nothing.

    Without `copies`, a GPU array that is such a matrix already is left where it lies.
    """
    source = table.source
    if backend is CPU or table.is_sparse:
        return _host_copy(table, estimator, n_threads)
    if isinstance(source, list):
        return backend.put(_host_copy(table, estimator, n_threads))
    dtype = np.result_type(np.float32, source.dtype)
    rows = backend.put(source).astype(dtype, order="C", copy=copies and is_on_gpu(source))
    if not backend.kernels("neighbors.codes").is_finite(rows):
        check_finite(rows, estimator)
    return rows


class HeldRows(dict[Backend, Any]):
    """The fitted rows on each back end that has asked for them. They are saved as a host array."""

    def __init__(self, rows: Any) -> None:
        self.first = rows

    def __missing__(self, backend: Backend) -> Any:
        rows = backend.put(self.first)
        if backend is not CPU:
            backend.xp.cuda.get_current_stream().synchronize()  # the next caller may be on another stream
        self[backend] = rows
        return rows

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return HeldRows, (to_host(self.first),)
