"""Nearest neighbours without a target."""

from typing import Any, ClassVar, Self

from sklearn import neighbors

from ..fitting import drafted, store_parameters
from ..sklearn_adapter import neighbor_constraints
from .base import Neighbors
from .docstrings import documented


@documented
class NearestNeighbors(Neighbors, neighbors.NearestNeighbors):
    """Exact nearest-neighbour and radius searches. A swap-in for scikit-learn's class of this name."""

    _parameter_constraints: ClassVar = neighbor_constraints(neighbors.NearestNeighbors)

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
        """Copy and index X, an array, sparse matrix or DataFrame. `y` is ignored."""
        with drafted(self) as draft:
            n_threads = draft._fit_search(X)
            draft._search.index(n_threads)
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
        search = self._fitted_search(X)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows = search.within(self, X, self.radius if radius is None else radius)
        for query in range(len(rows)) if sort_results else ():
            order = distances[query].argsort(kind="stable")
            distances[query], rows[query] = distances[query][order], rows[query][order]
        return (distances, rows) if return_distance else rows
