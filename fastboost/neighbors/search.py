"""The fitted rows and their index: turns any X into queries, and answers them."""

import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastboost_kernels.neighbors import Index, NotFiniteError, Plan
from fastboost_kernels.once import cached
from fastboost_kernels.tables import Table, sparse_table

from ..devices import CPU, Backend, DeviceError, Placement, to_host
from ..inputs.schema import Schema, record_columns
from ..inputs.source import Source, open_source
from ..sklearn_adapter import checked_distances
from ..threads import recent_thread_count
from .balls import BallIndex
from .metrics import ball_leaf_size, effective_metric, is_indexed_in_fit, kernel_plan
from .pairwise import PairwiseIndex
from .rows import HeldRows, check_finite, own_rows

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Search:
    """A back end's index is a cache: it is built when first needed, and never saved.

    A method that takes a back end is called while that is active.
    """

    def __init__(self, estimator: Any, X: Any, backend: Backend, n_threads: int) -> None:
        source = open_source(X, backend)
        record_columns(estimator, source, X)
        is_sparse = self._is_sparse = sparse.issparse(source.matrix)
        self.metric, self.parameters = effective_metric(estimator, is_sparse)
        self._plan: Plan | None = kernel_plan(estimator, self.metric, self.parameters, is_sparse)
        self._require_kernels(backend, source.matrix)
        self._names, self._n_columns = source.names, source.shape[1]
        self._ball_leaf_size = (
            None if is_sparse else ball_leaf_size(estimator, self.metric, self.parameters, self._n_columns)
        )
        self._plain_shape = (source.shape[1],) if self._plan and not is_sparse and not source.names else None
        if self.metric == "precomputed":
            self._held = HeldRows(checked_distances(to_host(X)).copy())
            if source.shape[0] != source.shape[1]:
                raise ValueError(
                    "Precomputed matrix must be square. Input is a {}x{} matrix.".format(*source.shape)
                )
        else:
            self._held = HeldRows(own_rows(self._table(source), estimator, backend, n_threads))
        self.n_rows = source.shape[0]
        self._among: np.ndarray | None = None
        self._indexes: dict[Backend, Index] = {}
        self._placement = Placement()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_schema"} | {"_indexes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (rows := state.pop("rows", None)) is not None:  # as 0.2.0 pickled it
            del state["_index"]
            state |= {"_held": HeldRows(rows), "_is_sparse": sparse.issparse(rows), "_indexes": {}}
            state["_placement"] = Placement(is_loaded=True)
        vars(self).update(state)

    @property
    def rows(self) -> Any:
        return self._held[CPU]

    def backend(self, estimator: Any, X: Any) -> Backend:
        """Where these queries are answered."""
        backend = self._placement.backend(estimator, self._held.first if X is None else X)
        if backend is not CPU:
            self._require_kernels(backend, self._held.first)
        return backend

    def _require_kernels(self, backend: Backend, rows: Any) -> None:
        if backend is not CPU and self._is_sparse:
            backend.put_table(sparse_table(rows))  # which refuses it
        if backend is not CPU and not self._plan:
            which = " with weights or with p < 1" if self.metric in ("minkowski", "p") else ""
            raise DeviceError(f"metric={self.metric!r}{which} has no CUDA kernels. Use device='cpu'.")

    @cached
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

    def prepare(self, estimator: Any, backend: Backend, n_threads: int) -> None:
        """As much of the index as a fit makes."""
        self.index(backend, n_threads, may_wait=not is_indexed_in_fit(estimator, self._n_columns))

    def index(self, backend: Backend, n_threads: int, may_wait: bool = True) -> Index:
        if backend not in self._indexes:
            self._indexes[backend] = self._new_index(backend, n_threads, may_wait)
        return self._indexes[backend]

    def _new_index(self, backend: Backend, n_threads: int, may_wait: bool) -> Index:
        rows = self._held[backend]
        if may_wait and backend is CPU and self._among is None and self._plan:
            deferred = backend.kernels("neighbors.deferred")
            if deferred.serves(rows, self._plan):
                return deferred.DeferredIndex(rows, self._plan)
        among = np.arange(self.n_rows, dtype=np.int32) if self._among is None else self._among
        if self._plan:
            return backend.kernels("neighbors.index").make_index(rows, among, self._plan, n_threads)
        if self._ball_leaf_size:
            return BallIndex(rows, among, self.metric, self.parameters, self._ball_leaf_size)
        return PairwiseIndex(rows, among, self.metric, self.parameters)

    def nearest(self, estimator: Any, X: Any, k: int, backend: Backend) -> tuple[Any, Any]:
        """With X None, each fitted row's neighbours apart from itself, on the host.

        There are fewer than k if `among` has few.
        """
        n_threads = recent_thread_count(estimator.n_jobs)
        queries = self._queries(estimator, X, backend, n_threads)
        n_wanted = k + (X is None)
        if n_wanted > self.n_rows:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_rows}, n_samples = {queries.shape[0]}"
            )
        if self._among is not None:
            n_wanted = min(n_wanted, len(self._among))
        index = self._indexes.get(backend) or self.index(backend, n_threads)
        try:
            found = index.nearest(queries, n_wanted, n_threads)
        except NotFiniteError:
            check_finite(queries, estimator)  # says what the value is
            raise
        if X is not None:
            return found
        distances, rows = map(to_host, found)
        is_other = rows != np.arange(self.n_rows)[:, None]
        is_other[:, -1] &= ~is_other.all(axis=1)
        shape = self.n_rows, n_wanted - 1
        return distances[is_other].reshape(shape), rows[is_other].reshape(shape)

    def within(self, estimator: Any, X: Any, radius: Any, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
        """As `Index.within`. With X None, a fitted row does not find itself."""
        n_threads = recent_thread_count(estimator.n_jobs)
        queries = self._queries(estimator, X, backend, n_threads, checks=True)
        radii, n_queries = np.asarray(to_host(radius), np.float64), queries.shape[0]
        if radii.size not in (1, n_queries) or not (radii >= 0).all():
            raise ValueError(
                f"radius must be a number from 0 up, or one for each query. Got {radius!r} instead."
            )
        radii = np.broadcast_to(radii.ravel(), n_queries).copy()
        distances, rows = self.index(backend, n_threads).within(queries, radii, n_threads)
        for query in range(n_queries) if X is None else ():
            is_other = rows[query] != query
            distances[query], rows[query] = distances[query][is_other], rows[query][is_other]
        return distances, rows

    def _queries(self, estimator: Any, X: Any, backend: Backend, n_threads: int, checks: bool = False) -> Any:
        """Stored as the rows are. Without `checks`, an array may be left for the kernels to find NaN in."""
        is_plain = type(X) is np.ndarray and X.shape[1:] == self._plain_shape and X.dtype in _FLOATS
        if is_plain and len(X) and not checks:
            return np.ascontiguousarray(X)
        if X is None:
            return self._held[backend]
        if self.metric == "precomputed":
            distances = checked_distances(to_host(X))
            self._schema.check(open_source(X, CPU), X, estimator)
            return distances
        if sparse.issparse(X):
            source = open_source(X, CPU)
            if self._names or source.shape[1] != self._n_columns:
                self._schema.check(source, X, estimator)
            table = self._table(source)
        else:
            table = self._schema.table(X, estimator, backend)
        queries = own_rows(table, estimator, backend, n_threads, copies=False)
        if table.is_sparse == self._is_sparse:
            return queries
        return queries.toarray() if table.is_sparse else sparse.csr_array(queries)
