"""The private names of scikit-learn's neighbours: those we use and those others read from us."""

from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.neighbors._base import NeighborsBase, _check_precomputed


def checked_distances(X: Any) -> Any:
    """A precomputed matrix or graph."""
    return _check_precomputed(X)


def searched_rows(X: Any) -> Any:
    """The rows of a fitted search or tree, which scikit-learn takes in place of X. Else X itself."""
    if isinstance(X, neighbors.KDTree | neighbors.BallTree):
        return np.asarray(X.data)
    return X._fit_X if isinstance(X, NeighborsBase) else X


def check_algorithm_and_metric(estimator: Any) -> None:
    estimator._check_algorithm_metric()


def neighbor_constraints(replaced: Any) -> dict[str, Any]:
    return replaced._parameter_constraints | {"device": [str]}


class NeighborPrivates:
    """What scikit-learn's other estimators and model converters read from a fitted search."""

    _search: Any
    _electorate: Any
    _tree: ClassVar = None
    fit: Any

    def _fit(self, X: Any, y: Any = None) -> Any:
        return self.fit(X, y)

    @property
    def _fit_X(self) -> Any:
        return self._search.rows

    @property
    def _fit_method(self) -> str:
        return self._search and "brute"

    @property
    def _y(self) -> np.ndarray:
        return self._electorate.y
