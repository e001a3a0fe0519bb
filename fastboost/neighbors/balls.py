"""An index on scikit-learn's ball tree, for true metrics that our kernels do not serve."""

import contextlib
import os
import threading
from typing import Any

import numpy as np
from sklearn.neighbors import BallTree

from .pairwise import Entries, by_row, first_k, in_batches

_BATCH_QUERIES = 2048
_BATCH_VALUES = 2**27  # that a batch reads if the tree skips nothing: Ctrl-C waits for it
_BATCH_ENTRIES = 2**20
_ROUNDING = 1e-12  # of the tree's bounds, as a share of the lengths that they come from


class BallIndex:
    """See `fastboost_kernels.neighbors.Index`. The tree makes shortlists, and we settle the ties."""

    def __init__(
        self, rows: np.ndarray, among: np.ndarray, metric: Any, parameters: dict[str, Any], leaf_size: int
    ) -> None:
        self._among, self._is_on_sphere = among.astype(np.int64), metric == "haversine"
        self._tree = BallTree(rows[among], leaf_size, metric, **parameters)
        self._span = self._tree.get_arrays()[2]["radius"][0]
        few_columns = rows.shape[1] <= 3
        self._batch = _BATCH_QUERIES if few_columns else min(_BATCH_VALUES // rows.size + 1, _BATCH_QUERIES)
        # A Mahalanobis tree has one scratch row for all callers, and a user's function may be no safer.
        self._takes_turns = callable(metric) or metric in ("mahalanobis", "pyfunc")
        self._locks: dict[int, Any] = {}  # one for each process: a fork may find its parent's taken

    def nearest(self, queries: np.ndarray, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        def search(batch: slice) -> tuple[np.ndarray, np.ndarray]:
            points = queries[batch]
            with self._turn:
                near, places = self._tree.query(points, min(k + 1, len(self._among)))
            order = np.lexsort((places, near))[:, :k]
            distances = np.take_along_axis(near, order, 1)
            rows = self._among[np.take_along_axis(places, order, 1)]
            reach = self._widened(distances[:, -1])
            # Where one more row is as near as the k-th, there may be any number of them.
            tied = np.flatnonzero(near[:, -1] <= reach)
            if len(tied):
                with self._turn:
                    counts = self._tree.query_radius(points[tied], reach[tied], count_only=True)
                for some in np.split(tied, np.flatnonzero(np.diff(counts.cumsum() // _BATCH_ENTRIES)) + 1):
                    distances[some], rows[some] = first_k(
                        self._around(points[some], reach[some]), len(some), k
                    )
            return distances, rows

        return in_batches(search, len(queries), min(self._batch, _BATCH_ENTRIES // k + 1), n_threads)

    def within(self, queries: np.ndarray, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        def search(batch: slice) -> tuple[np.ndarray, np.ndarray]:
            return by_row(self._around(queries[batch], self._widened(radii[batch])), radii[batch])

        return in_batches(search, len(queries), self._batch, n_threads)

    @property
    def _turn(self) -> Any:
        if self._takes_turns:
            return self._locks.setdefault(os.getpid(), threading.Lock())
        return contextlib.nullcontext()

    def _widened(self, radii: np.ndarray) -> np.ndarray:
        return radii + (radii + self._span) * _ROUNDING

    def _around(self, points: np.ndarray, radii: np.ndarray) -> Entries:
        if self._is_on_sphere:  # the tree compares sines, which fall again past the far pole
            radii = radii.clip(max=np.pi)
        with self._turn:
            places, distances = self._tree.query_radius(points, radii, return_distance=True)
        members = np.arange(len(points)).repeat(list(map(len, places)))
        return members, np.concatenate(distances), self._among[np.concatenate(places)]
