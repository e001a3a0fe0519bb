"""What the three neighbour estimators share: fitting a search, and `kneighbors`."""

from numbers import Integral
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..devices import require_cpu
from ..sklearn_adapter import NeighborPrivates, check_algorithm_and_metric, check_parameters, searched_rows
from ..threads import recent_thread_count
from .search import Search


class Neighbors(NeighborPrivates):
    """scikit-learn's graph methods stay: they only arrange what these methods return."""

    _search: Search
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
        found = self._fitted_search(X).nearest(self, X, self._count(n_neighbors))
        return found if return_distance else found[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_search")

    def _fit_search(self, X: Any) -> int:
        """Returns the number of threads. The index is not built yet."""
        check_parameters(self)
        check_algorithm_and_metric(self)
        require_cpu(self, X)
        n_threads = recent_thread_count(self.n_jobs)
        search = self._search = Search(self, searched_rows(X), n_threads)
        self.effective_metric_, self.effective_metric_params_ = search.metric, search.parameters
        self.n_samples_fit_ = search.n_rows
        return n_threads

    def _fitted_search(self, X: Any) -> Search:
        require_cpu(self, X)
        try:
            return self._search
        except AttributeError:
            check_is_fitted(self)
            raise

    def _count(self, n_neighbors: Any) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if type(k) is not int and not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        return int(k)
