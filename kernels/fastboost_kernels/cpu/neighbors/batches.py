"""What dense and sparse indexes share: batches of queries on threads, and the lists of radius queries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...neighbors import ragged
from ..team import Team
from .state import TOP

_SHORTEST_SHARED = 700e3  # nanoseconds: starting threads takes a good part of this
_FIRST_CAPACITY = 2**16


def team_for(nanoseconds: float, n_threads: int) -> Team:
    return Team(n_threads if nanoseconds > _SHORTEST_SHARED else 1)


def in_batches(task: Callable[[int, int], Any], team: Team, n_queries: int, most: int) -> None:
    """`task(first, stop)` over batches of like size, as many for each thread."""
    n_batches = -(-n_queries // (most * team.n_threads)) * team.n_threads
    size = -(-n_queries // n_batches)
    team.each(lambda first: task(first, min(first + size, n_queries)), range(0, n_queries, size))


class Findings:
    """The result of one `Index.within`, which batches fill."""

    def __init__(self, n_queries: int) -> None:
        self.distances, self.rows = np.full(n_queries, None), np.full(n_queries, None)
        self._latest_count = 0

    def add(self, search: Callable[[np.ndarray, np.ndarray], int], queries: np.ndarray) -> None:
        """`search(distances, rows)` lists what these queries find. It runs again if that does not fit."""
        capacity, count = 0, _FIRST_CAPACITY + 3 * self._latest_count
        while count > capacity:
            distances, keys = np.empty(capacity := count), np.empty(count, np.int64)
            count = self._latest_count = search(distances, keys)
        order, queries = keys[:count].argsort(), np.sort(queries)
        keys = keys.take(order)
        stops = keys.searchsorted(queries + 1 << 32)
        keys &= TOP
        self.distances[queries], self.rows[queries] = (
            ragged(distances.take(order), stops),
            ragged(keys, stops),
        )
