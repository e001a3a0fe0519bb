"""Nearest neighbours without a target."""

from typing import Any, Self

import numpy as np
from sklearn import neighbors

from fastboost_kernels.neighbors import ragged

from ..devices import Backend, is_on_gpu, returned_like
from ..fitting import store_parameters
from ..parameters import common_parameters
from .base import Neighbors, for_host
from .docstrings import documented


def _lists_like(found: list[np.ndarray], X: Any) -> list[np.ndarray]:
    """Object arrays whose items are X's kind of array: pieces of one, which is copied at once."""
    if not is_on_gpu(X):
        return found
    stops = np.cumsum(list(map(len, found[0])))
    return [ragged(returned_like(np.concatenate(lists), X), stops) for lists in found]


@documented
@common_parameters
class NearestNeighbors(Neighbors, neighbors.NearestNeighbors):
    """Exact nearest-neighbour and radius searches. A swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Copy X, an array, sparse matrix or DataFrame. `y` is ignored."""
        with self._fitting(X) as (draft, backend, n_threads):
            draft._search.prepare(self, backend, n_threads)
        return self

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the fitted rows that are at most `radius` from each query, in the order of the rows.

        Parameters
        ----------
        X : as in `kneighbors`
        radius : float or array of shape (n_queries,), default=None
            In place of the estimator's own.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Order them by distance instead, and those that tie by row.

        Returns
        -------
        distances : object array of shape (n_queries,), if `return_distance`
        indices : object array of shape (n_queries,)
            Each item is an array.
        """

        def find(queries: Any, backend: Backend) -> list[np.ndarray]:
            if sort_results and not return_distance:
                raise ValueError("return_distance must be True if sort_results is True.")
            distances, rows = self._search.within(
                self, queries, self.radius if radius is None else radius, backend
            )
            for query in range(len(rows)) if sort_results else ():
                order = distances[query].argsort(kind="stable")
                distances[query], rows[query] = distances[query][order], rows[query][order]
            return [distances, rows] if return_distance else [rows]

        found = self._answer(X, find, _lists_like)
        return tuple(found) if return_distance else found[0]

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """What `radius_neighbors` finds, in the form of `kneighbors_graph`."""
        return super().radius_neighbors_graph(for_host(X), radius, mode, sort_results)
