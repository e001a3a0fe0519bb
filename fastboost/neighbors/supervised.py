"""The classifier and the regressor: each query's neighbours vote."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import neighbors

from fastboost_kernels.neighbors import Ballots
from fastboost_kernels.once import cached

from ..answering import Scored
from ..devices import CPU, Backend, Twins, to_host
from ..fitting import store_parameters
from ..inputs.source import as_array
from ..inputs.targets import per_row, read_labels, read_targets, read_weights
from ..parameters import common_parameters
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

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Electorate, (self.search, self.y, self.ballots)

    @cached
    def voters(self) -> Twins:
        return Twins("neighbors.voting.Voter", self.ballots)


class Voting(Scored, Neighbors):
    """Subclasses supply `_read_y`, which returns `Electorate.y`, `Ballots.values` and `Ballots.n_columns`."""

    _electorate: Electorate
    _read_y: Callable[[Any, int], tuple[np.ndarray, np.ndarray, int]]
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
        """Copy the rows. If this fails or is interrupted, the estimator is left as it was.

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
        with self._fitting(X) as (draft, backend, n_threads):
            search = draft._search
            y, values, n_columns = draft._read_y(to_host(y), search.n_rows)
            weight = read_weights(to_host(sample_weight), search.n_rows, CPU, "sample_weight")
            if weight is not None:
                weight = np.ldexp(weight, -math.frexp(weight.max())[1])  # so that no sum overflows
                search = search if weight.all() else search.among(weight.nonzero()[0])
            search.prepare(self, backend, n_threads)
            draft._electorate = Electorate(search, y, Ballots(values, n_columns, weight))
        return self

    def _poll(self, X: Any, backend: Backend, finish: Callable[[Any], Any] | None = None) -> Any:
        """The mean votes, or what `finish` makes of them, a batch at a time."""
        electorate, weights, n_threads = self._electorate, self.weights, recent_thread_count(self.n_jobs)
        distances, rows = electorate.search.nearest(self, X, self._count(None), backend)
        says = distances if weights == "distance" else None
        if callable(weights):
            says = np.ascontiguousarray(np.broadcast_to(weights(to_host(distances)), rows.shape), np.float64)
        vote, size = electorate.voters[backend].vote, _BATCH_VALUES // electorate.ballots.n_columns + 1

        def count(batch: slice) -> Any:
            means = vote(rows[batch], says if says is None else says[batch], weights == "distance", n_threads)
            return finish(means) if finish else means

        try:
            if finish is None or len(rows) <= size:
                return count(slice(None))
            return np.concatenate([count(slice(at, at + size)) for at in range(0, len(rows), size)])
        except ZeroDivisionError:
            raise ValueError(
                "All neighbors of some sample is getting zero weights. "
                "Please modify 'weights' to avoid this case if you are using a user-defined function."
            ) from None


@documented
@common_parameters
class KNeighborsClassifier(Voting, neighbors.KNeighborsClassifier):
    """A vote of the exact nearest neighbours. A swap-in for scikit-learn's class of this name."""

    def predict(self, X: Any) -> Any:
        """The class with the most votes, and the first of those that tie. X is as in `kneighbors`."""
        return self._answer(X, lambda queries, backend: self._poll(queries, backend, self._labels))

    def predict_proba(self, X: Any) -> Any:
        """Shares of the vote, (n_queries, n_classes), or a list of them for each output."""
        return self._answer(X, lambda *asked: as_probabilities(self._poll(*asked), self.classes_))

    def _labels(self, shares: Any) -> Any:
        return as_labels(as_probabilities(shares, self.classes_), self.classes_)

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
@common_parameters
class KNeighborsRegressor(Voting, neighbors.KNeighborsRegressor):
    """The mean target of the exact nearest neighbours. A swap-in for scikit-learn's class of this name."""

    def predict(self, X: Any) -> Any:
        """(n_queries,), or (n_queries, n_outputs) if y was 2-D. X is as in `kneighbors`."""
        means = self._answer(X, self._poll)
        return means if self._electorate.y.ndim == 2 else means.ravel()

    def _read_y(self, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, int]:
        targets = read_targets(per_row(y, n_rows, "y", warns_of_column=False), n_rows, CPU, "y").T.copy()
        return targets.reshape(as_array(y).shape), targets, targets.shape[1]
