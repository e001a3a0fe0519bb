"""What the three neighbour estimators share: fitting a search, and `kneighbors`."""

import contextlib
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..devices import CPU, Backend, device_for, is_on_gpu, returned_like, running
from ..fitting import drafted
from ..sklearn_adapter import NeighborPrivates, check_algorithm_and_metric, check_parameters, searched_rows
from ..threads import recent_thread_count
from .search import Search


class _ForHost(NamedTuple):
    X: Any


def for_host(X: Any) -> Any:
    """Queries for a method of scikit-learn's, which passes them on to ours and needs NumPy's arrays back."""
    return _ForHost(X) if is_on_gpu(X) else X


def _each_like(found: tuple[Any, ...], X: Any) -> tuple[Any, ...]:
    return tuple(returned_like(array, X) for array in found)


class Neighbors(NeighborPrivates):
    """scikit-learn's graph methods stay: they only arrange what these methods return."""

    _search: Search
    device: str
    metric: Any
    n_jobs: int | None
    n_neighbors: Any

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find each query's nearest fitted rows, nearest first. Of rows that tie, the earlier comes first.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_queries, n_features), default=None
            With `metric="precomputed"`, distances of shape (n_queries, n_samples_fit). None asks for the
            neighbours of each fitted row, apart from itself.
        n_neighbors : int, default=None
            In place of the estimator's own.
        return_distance : bool, default=True

        Returns
        -------
        distances : float64 array of shape (n_queries, n_neighbors), if `return_distance`
        indices : int64 array of shape (n_queries, n_neighbors)
        """
        found = self._answer(
            X,
            lambda queries, backend: self._search.nearest(self, queries, self._count(n_neighbors), backend),
            _each_like,
        )
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """What `kneighbors` finds, as SciPy's CSR (n_queries, n_samples_fit).

        It holds distances if `mode` is "distance", and ones if it is "connectivity".
        """
        return super().kneighbors_graph(for_host(X), n_neighbors, mode)  # type: ignore[misc]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_search")

    @contextlib.contextmanager
    def _fitting(self, X: Any) -> Iterator[tuple[Self, Backend, int]]:
        """A draft that has its search but no index yet, its active back end, and the number of threads."""
        check_parameters(self)
        check_algorithm_and_metric(self)
        with drafted(self) as draft, running(self, X) as backend:
            n_threads = recent_thread_count(self.n_jobs)
            search = draft._search = Search(draft, searched_rows(X), backend, n_threads)
            draft.effective_metric_, draft.effective_metric_params_ = search.metric, search.parameters
            draft.n_samples_fit_ = search.n_rows
            yield draft, backend, n_threads

    def _answer(self, X: Any, ask: Callable[[Any, Backend], Any], returned: Any = returned_like) -> Any:
        """What `ask(X, backend)` gives, as X's kind of array."""
        if not hasattr(self, "_search"):
            check_is_fitted(self)
        if type(X) is np.ndarray and device_for(self.device, X) == "cpu":  # one row takes microseconds
            return ask(X, CPU)
        queries = X.X if type(X) is _ForHost else X
        backend = self._search.backend(self, queries)
        if backend is CPU and not is_on_gpu(X):
            return ask(queries, CPU)
        with backend.active():
            return returned(ask(queries, backend), X)

    def _count(self, n_neighbors: Any) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        return int(k)
