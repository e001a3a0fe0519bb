"""An index over distances that come from elsewhere: scikit-learn's pairwise metrics, or the user."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from fastboost_kernels.cpu.team import Team
from fastboost_kernels.neighbors import ragged

_BATCH_DISTANCES = 2**21
_BATCH_VALUES = 2**28  # that a batch reads: Ctrl-C waits for it
_FEWEST_SHARED = 64  # queries

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # queries, distances and rows


def first_k(entries: Entries, n_queries: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `Index.nearest`, from a shortlist."""
    members, distances, rows = entries
    counts = np.bincount(members, minlength=n_queries)
    if counts.min() < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()} "
            "neighbors in precomputed graph matrix. Ask for fewer, or give a graph with more."
        )
    chosen = np.lexsort((rows, distances, members))[(counts.cumsum() - counts)[:, None] + np.arange(k)]
    return distances[chosen], rows[chosen]


def by_row(entries: Entries, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `Index.within`, from a shortlist."""
    is_within = entries[1] <= radii[entries[0]]
    members, distances, rows = (part[is_within] for part in entries)
    order = np.argsort(members << 32 | rows)
    stops = np.bincount(members, minlength=len(radii)).cumsum()
    return ragged(distances[order], stops), ragged(rows[order], stops)


def in_batches(
    task: Callable[[slice], Any], n_queries: int, most: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and rows that `task` gives for each batch, joined."""
    size = min(most, max(-(-n_queries // n_threads), _FEWEST_SHARED))
    with Team(n_threads) as team:
        parts = team.each(lambda at: task(slice(at, min(at + size, n_queries))), range(0, n_queries, size))
    distances, rows = map(np.concatenate, zip(*parts, strict=True))
    return distances, rows


class PairwiseIndex:
    """See `fastboost_kernels.neighbors.Index`. A distance that is NaN ranks last."""

    def __init__(self, rows: Any, among: np.ndarray, metric: Any, parameters: dict[str, Any]) -> None:
        if metric == "pyfunc":
            parameters = dict(parameters)
            metric = parameters.pop("func")
        elif metric in ("p", "sokalmichener") or (metric == "mahalanobis" and "V" in parameters):
            metric = DistanceMetric.get_metric(metric, **parameters)  # spellings that only it knows
        self._among, self._metric, self._parameters = among.astype(np.int64), metric, parameters
        self._dtype = bool if metric in PAIRWISE_BOOLEAN_FUNCTIONS else np.float64
        self._rows = None if metric == "precomputed" else rows[among].astype(self._dtype, copy=False)

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        def shortlist(distances: np.ndarray, _: slice) -> np.ndarray:
            return ~(distances > np.partition(distances, k - 1, axis=1)[:, k - 1, None])

        return self._reduce(
            queries,
            shortlist,
            lambda entries, batch: first_k(entries, batch.stop - batch.start, k),
            n_threads,
        )

    def within(self, queries: Any, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        return self._reduce(
            queries,
            lambda distances, batch: distances <= radii[batch, None],
            lambda entries, batch: by_row(entries, radii[batch]),
            n_threads,
        )

    def _reduce(
        self, queries: Any, shortlist: Callable[..., Any], reduce: Callable[..., Any], n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's distances are cut to a shortlist, which a graph is already, and that is reduced."""
        n_queries = queries.shape[0]
        is_graph = self._rows is None and sparse.issparse(queries)
        size = _BATCH_DISTANCES // (queries.nnz // n_queries + 1 if is_graph else len(self._among)) + 1
        if isinstance(self._rows, np.ndarray):
            size = min(size, _BATCH_VALUES // self._rows.size + 1)

        def run(batch: slice) -> Any:
            distances = self._distances(queries[batch])
            if is_graph:
                (members, columns), values = distances.tocoo().coords, distances.data
            else:
                members, columns = np.divmod(np.flatnonzero(shortlist(distances, batch)), len(self._among))
                values = distances[members, columns]
            return reduce((members.astype(np.int64), values.astype(np.float64), self._among[columns]), batch)

        # A user's function need not be safe on threads.
        return in_batches(run, n_queries, size, n_threads if isinstance(self._metric, str) else 1)

    def _distances(self, queries: Any) -> Any:
        if self._rows is None:
            return queries if len(self._among) == queries.shape[1] else queries[:, self._among]
        if isinstance(self._metric, DistanceMetric):  # callers cannot share Mahalanobis's scratch row
            return copy.deepcopy(self._metric).pairwise(queries.astype(np.float64), self._rows)
        return pairwise_distances(queries.astype(self._dtype), self._rows, self._metric, **self._parameters)
