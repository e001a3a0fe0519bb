"""An index over distances that come from elsewhere: scikit-learn's pairwise metrics, or the user."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from fastboost_kernels.cpu.team import Team
from fastboost_kernels.neighbors import ragged

_BATCH_DISTANCES = 2**21

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, distances and rows


class PairwiseIndex:
    """See `fastboost_kernels.neighbors.Index`. A distance that is NaN ranks last."""

    def __init__(self, rows: Any, among: np.ndarray, metric: Any, parameters: dict[str, Any]) -> None:
        if metric == "pyfunc":
            parameters = dict(parameters)
            metric = parameters.pop("func")
        self._among, self._metric, self._parameters = among.astype(np.int64), metric, parameters
        self._dtype = bool if metric in PAIRWISE_BOOLEAN_FUNCTIONS else np.float64
        self._rows = None if metric == "precomputed" else rows[among].astype(self._dtype, copy=False)

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        def shortlist(distances: np.ndarray, _: slice) -> np.ndarray:
            return ~(distances > np.partition(distances, k - 1, axis=1)[:, k - 1, None])

        def first_k(entries: Entries, batch: slice) -> tuple[np.ndarray, ...]:
            members, distances, rows = entries
            counts = np.bincount(members, minlength=batch.stop - batch.start)
            if counts.min() < k:
                raise ValueError(
                    f"{k} neighbors per samples are required, but some samples have only {counts.min()} "
                    "neighbors in precomputed graph matrix. Ask for fewer, or give a graph with more."
                )
            chosen = np.lexsort((rows, distances, members))[
                (counts.cumsum() - counts)[:, None] + np.arange(k)
            ]
            return distances[chosen], rows[chosen]

        distances, rows = self._reduce(queries, shortlist, first_k, n_threads)
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        def by_row(entries: Entries, batch: slice) -> tuple[np.ndarray, ...]:
            members, distances, rows = (part[entries[1] <= radii[batch][entries[0]]] for part in entries)
            order = np.argsort(members << 32 | rows, kind="stable")
            stops = np.bincount(members, minlength=batch.stop - batch.start).cumsum()
            return ragged(distances[order], stops), ragged(rows[order], stops)

        distances, rows = self._reduce(
            queries, lambda distances, batch: distances <= radii[batch, None], by_row, n_threads
        )
        return distances, rows

    def _reduce(
        self, queries: Any, shortlist: Callable[..., Any], reduce: Callable[..., Any], n_threads: int
    ) -> list[np.ndarray]:
        """Each batch's distances are cut to a shortlist, which a graph is already, and that is reduced."""
        n_queries = queries.shape[0]
        is_graph = self._rows is None and sparse.issparse(queries)
        size = _BATCH_DISTANCES // (queries.nnz // n_queries + 1 if is_graph else len(self._among)) + 1

        def run(first: int) -> Any:
            batch = slice(first, min(first + size, n_queries))
            distances = self._distances(queries[batch])
            if is_graph:
                (members, columns), values = distances.tocoo().coords, distances.data
            else:
                members, columns = shortlist(distances, batch).nonzero()
                values = distances[members, columns]
            return reduce((members.astype(np.int64), values.astype(np.float64), self._among[columns]), batch)

        with Team(n_threads) as team:  # a user's function need not be safe on threads
            parts = team.each(run, range(0, n_queries, size), isinstance(self._metric, str))
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def _distances(self, queries: Any) -> Any:
        if self._rows is None:
            return queries if len(self._among) == queries.shape[1] else queries[:, self._among]
        if isinstance(self._metric, DistanceMetric):
            return self._metric.pairwise(queries.astype(np.float64), self._rows)
        return pairwise_distances(queries.astype(self._dtype), self._rows, self._metric, **self._parameters)
