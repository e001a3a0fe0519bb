"""The classifier and the regressor: each query's neighbours vote."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors

from fastboost_kernels.neighbors import Ballots, Voter

from ..devices import CPU
from ..fitting import drafted, store_parameters
from ..inputs.source import as_array
from ..inputs.targets import per_row, read_labels, read_targets, read_weights
from ..sklearn_adapter import neighbor_constraints
from ..threads import recent_thread_count
from ..trees.outputs import as_labels, as_probabilities
from .base import Neighbors
from .docstrings import documented
from .search import Search

_BATCH_VALUES = 2**22  # of class shares, where only the labels are wanted


class Electorate:
    """The rows that vote, and what for. `y` holds class numbers or targets, in the shape that was given."""

    def __init__(self, search: Search, y: np.ndarray, ballots: Ballots) -> None:
        self.search, self.y, self.ballots = search, y, ballots
        self._voter: Voter | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_voter": None}

    def voter(self) -> Voter:
        if self._voter is None:
            self._voter = CPU.kernels("neighbors.voting").Voter(self.ballots)
        return self._voter


class Voting(Neighbors):
    """Subclasses supply `_read_y`, which returns `Electorate.y`, `Ballots.values` and `Ballots.n_columns`."""

    _electorate: Electorate
    weights: Any

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Copy and index the rows. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            With `metric="precomputed"`, distances of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies a row's vote. Rows of weight zero are left out of predictions, but not of `kneighbors`.

        Returns
        -------
        self
        """
        with drafted(self) as draft:
            n_threads, search = draft._fit_search(X), draft._search
            y, values, n_columns = draft._read_y(y, search.n_rows)
            weight = read_weights(sample_weight, search.n_rows, CPU, "sample_weight")
            if weight is not None:
                weight = np.ldexp(weight, -math.frexp(weight.max())[1])  # so that no sum overflows
                search = search if weight.all() else search.among(weight.nonzero()[0])
            search.index(n_threads)
            draft._electorate = Electorate(search, y, Ballots(values, n_columns, weight))
        return self

    def _poll(self, X: Any, finish: Callable[[np.ndarray], np.ndarray] | None = None) -> np.ndarray:
        """The mean votes, or what `finish` makes of them, a batch at a time."""
        self._fitted_search(X)
        electorate, weights, n_threads = self._electorate, self.weights, recent_thread_count(self.n_jobs)
        distances, rows = electorate.search.nearest(self, X, self._count(None))
        says = distances if weights == "distance" else None
        if callable(weights):
            says = np.ascontiguousarray(np.broadcast_to(weights(distances), rows.shape), np.float64)
        vote, size = electorate.voter().vote, _BATCH_VALUES // electorate.ballots.n_columns + 1

        def count(batch: slice) -> np.ndarray:
            means = vote(rows[batch], says if says is None else says[batch], weights == "distance", n_threads)
            return finish(means) if finish else means

        try:
            if finish is None or len(rows) <= size:
                return count(slice(None))
            return np.concatenate([count(slice(at, at + size)) for at in range(0, len(rows), size)])
        except ZeroDivisionError:
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Change the function given as weights."
            ) from None


@documented
class KNeighborsClassifier(Voting, neighbors.KNeighborsClassifier):
    """A vote of the exact nearest neighbours. A swap-in for scikit-learn's class of this name."""

    _parameter_constraints: ClassVar = neighbor_constraints(neighbors.KNeighborsClassifier)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes, and the first of those that tie. X is as in `kneighbors`."""
        return self._poll(X, lambda shares: as_labels(as_probabilities(shares, self.classes_), self.classes_))

    def predict_proba(self, X: Any) -> Any:
        """Shares of the vote, (n_queries, n_classes), or a list of them for each output."""
        return as_probabilities(self._poll(X), self.classes_)

    def _read_y(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, int]:
        y = per_row(y, n_rows, "y")
        outputs = [read_labels(column, n_rows, CPU, "y") for column in y.reshape(n_rows, -1).T]
        classes = [labels for labels, _ in outputs]
        self.outputs_2d_ = y.ndim == 2
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        numbers = np.stack([numbers for _, numbers in outputs], axis=1, dtype=np.int32, casting="unsafe")
        starts = np.cumsum([0, *map(len, classes)], dtype=np.int32)
        columns = numbers + starts[:-1] if self.outputs_2d_ else numbers
        return numbers.reshape(y.shape), np.ascontiguousarray(columns), int(starts[-1])


@documented
class KNeighborsRegressor(Voting, neighbors.KNeighborsRegressor):
    """The mean target of the exact nearest neighbours. A swap-in for scikit-learn's class of this name."""

    _parameter_constraints: ClassVar = neighbor_constraints(neighbors.KNeighborsRegressor)

    def predict(self, X: Any) -> np.ndarray:
        """(n_queries,), or (n_queries, n_outputs) if y was 2-D. X is as in `kneighbors`."""
        means = self._poll(X)
        return means if self._electorate.y.ndim == 2 else means.ravel()

    def _read_y(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, int]:
        targets = read_targets(per_row(y, n_rows, "y", warns_of_column=False), n_rows, CPU, "y").T.copy()
        return targets.reshape(as_array(y).shape), targets, targets.shape[1]
