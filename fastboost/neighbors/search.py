"""The fitted rows and their index: turns any X into queries, and answers them."""

import copy
import functools
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite

from fastboost_kernels.cpu.team import Team
from fastboost_kernels.neighbors import Index, NotFiniteError, Plan
from fastboost_kernels.tables import Table, sparse_table

from ..devices import CPU
from ..inputs.schema import Schema, record_columns
from ..inputs.source import Source, open_source
from ..sklearn_adapter import checked_distances
from ..threads import recent_thread_count
from .balls import BallIndex
from .metrics import ball_leaf_size, effective_metric, kernel_plan
from .pairwise import PairwiseIndex

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_FEWEST_STAGED = 1008  # rows. With a power of two, all columns would compete for the same cache lines
_CHUNK_VALUES = 2**16  # are copied, then checked while still in the cache


def _check_finite(rows: Any, estimator: Any) -> None:
    allows_nan, name = estimator.metric == "nan_euclidean", type(estimator).__name__
    with config_context(assume_finite=False):  # the kernels rely on it
        assert_all_finite(rows, allow_nan=allows_nan, estimator_name=name, input_name="X")


def _own_rows(table: Table, estimator: Any, n_threads: int) -> Any:
    """A finite copy: CSR, or a matrix in C order, of float32 if that loses nothing."""
    source, (n_rows, n_columns) = table.source, table.shape
    if table.is_sparse:
        rows = sparse.csr_array(source).astype(np.float64)
        _check_finite(rows, estimator)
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
            _check_finite(rows, estimator)
    return rows


class Search:
    """The index is a cache: it is built when first needed, and never saved."""

    def __init__(self, estimator: Any, X: Any, n_threads: int) -> None:
        source = open_source(X, CPU)
        record_columns(estimator, source, X)
        is_sparse = sparse.issparse(source.matrix)
        self.metric, self.parameters = effective_metric(estimator, is_sparse)
        self._plan: Plan | None = kernel_plan(estimator, self.metric, self.parameters, is_sparse)
        self._names, self._n_columns = source.names, source.shape[1]
        self._ball_leaf_size = (
            None if is_sparse else ball_leaf_size(estimator, self.metric, self.parameters, self._n_columns)
        )
        self._plain_shape = (source.shape[1],) if self._plan and not is_sparse and not source.names else None
        if self.metric == "precomputed":
            self.rows = checked_distances(X).copy()
            if source.shape[0] != source.shape[1]:
                raise ValueError(
                    "Precomputed matrix must be square. Input is a {}x{} matrix.".format(*source.shape)
                )
        else:
            self.rows = _own_rows(self._table(source), estimator, n_threads)
        self.n_rows = source.shape[0]
        self._among: np.ndarray | None = None
        self._index: Index | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_schema"} | {"_index": None}

    @functools.cached_property
    def _schema(self) -> Schema:
        """It has an entry for each column, so sparse X, which may have many millions, does without."""
        return Schema(self._names, [None] * self._n_columns)

    def _table(self, source: Source) -> Table:
        return sparse_table(source.matrix) if sparse.issparse(source.matrix) else self._schema.encode(source)

    def among(self, rows: np.ndarray) -> Self:
        """A search that finds only these rows."""
        other = copy.copy(self)
        other._among = rows.astype(np.int32)
        return other

    def index(self, n_threads: int) -> Index:
        if self._index is None:
            among = np.arange(self.n_rows, dtype=np.int32) if self._among is None else self._among
            if self._plan:
                self._index = CPU.kernels("neighbors.index").make_index(
                    self.rows, among, self._plan, n_threads
                )
            elif self._ball_leaf_size:
                self._index = BallIndex(self.rows, among, self.metric, self.parameters, self._ball_leaf_size)
            else:
                self._index = PairwiseIndex(self.rows, among, self.metric, self.parameters)
        return self._index

    def nearest(self, estimator: Any, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """With X None, each fitted row's neighbours apart from itself. Fewer than k if `among` has few."""
        n_threads = recent_thread_count(estimator.n_jobs)
        queries = self.rows if X is None else self._queries(estimator, X, n_threads)
        n_wanted = k + (X is None)
        if n_wanted > self.n_rows:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_rows}, n_samples = {queries.shape[0]}"
            )
        if self._among is not None:
            n_wanted = min(n_wanted, len(self._among))
        try:
            found = (self._index or self.index(n_threads)).nearest(queries, n_wanted, n_threads)
        except NotFiniteError:
            _check_finite(queries, estimator)  # says what the value is
            raise
        if X is not None:
            return found
        is_other = found[1] != np.arange(self.n_rows)[:, None]
        is_other[:, -1] &= ~is_other.all(axis=1)
        shape = self.n_rows, n_wanted - 1
        return found[0][is_other].reshape(shape), found[1][is_other].reshape(shape)

    def within(self, estimator: Any, X: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
        """As `Index.within`. With X None, a fitted row does not find itself."""
        n_threads = recent_thread_count(estimator.n_jobs)
        queries = self.rows if X is None else self._queries(estimator, X, n_threads, checks=True)
        radii, n_queries = np.asarray(radius, np.float64), queries.shape[0]
        if radii.size not in (1, n_queries) or not (radii >= 0).all():
            raise ValueError(
                f"radius must be a number from 0 up, or one for each query. Got {radius!r} instead."
            )
        radii = np.broadcast_to(radii.ravel(), n_queries).copy()
        distances, rows = self.index(n_threads).within(queries, radii, n_threads)
        for query in range(n_queries) if X is None else ():
            is_other = rows[query] != query
            distances[query], rows[query] = distances[query][is_other], rows[query][is_other]
        return distances, rows

    def _queries(self, estimator: Any, X: Any, n_threads: int, checks: bool = False) -> Any:
        """Stored as the rows are. Without `checks`, an array may be left for the kernels to find NaN in."""
        is_plain = type(X) is np.ndarray and X.shape[1:] == self._plain_shape and X.dtype in _FLOATS
        if is_plain and len(X) and not checks:
            return np.ascontiguousarray(X)
        if self.metric == "precomputed":
            distances = checked_distances(X)
            self._schema.check(open_source(X, CPU), X, estimator)
            return distances
        if sparse.issparse(X):
            source = open_source(X, CPU)
            if self._names or source.shape[1] != self._n_columns:
                self._schema.check(source, X, estimator)
            queries = _own_rows(self._table(source), estimator, n_threads)
        else:
            queries = _own_rows(self._schema.table(X, estimator, CPU), estimator, n_threads)
        if sparse.issparse(queries) == sparse.issparse(self.rows):
            return queries
        return queries.toarray() if sparse.issparse(queries) else sparse.csr_array(queries)
