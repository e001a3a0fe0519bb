"""What dense and sparse indexes share: batches of queries on threads, and the lists of radius queries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..team import Team

_SHORTEST_SHARED = 700e3  # nanoseconds: starting threads takes a good part of this
_FIRST_CAPACITY = 2**14

Found = tuple[np.ndarray, np.ndarray]  # distances, and rows under their queries' numbers


def team_for(nanoseconds: float, n_threads: int) -> Team:
    return Team(n_threads if nanoseconds > _SHORTEST_SHARED else 1)


def in_batches(task: Callable[[int, int], Any], team: Team, n_queries: int, most: int) -> list[Any]:
    """`task(first, stop)` over batches of like size, as many for each thread."""
    n_batches = -(-n_queries // (most * team.n_threads)) * team.n_threads
    size = -(-n_queries // n_batches)
    return team.each(lambda first: task(first, min(first + size, n_queries)), range(0, n_queries, size))


def listed(search: Callable[[np.ndarray, np.ndarray], int], sizes: list[int]) -> Found:
    """`search(distances, rows)` returns how many it found, and runs again if they did not fit.

    `sizes` gathers the counts of one call's batches.
    """
    capacity = _FIRST_CAPACITY + 2 * max(sizes[-8:], default=0)
    while True:
        distances, rows = np.empty(capacity), np.empty(capacity, np.int64)
        if (count := search(distances, rows)) <= capacity:
            sizes.append(count)
            order = np.argsort(rows[:count])
            return distances[order], rows[order]
        capacity = count


def joined(parts: list[Found], n_queries: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The result of `Index.within`."""
    distances, rows = map(np.concatenate, zip(*parts, strict=True))
    queries = rows >> 32
    if (queries[1:] < queries[:-1]).any():
        order = np.argsort(queries, kind="stable")
        distances, rows = distances[order], rows[order]
    return np.bincount(queries, minlength=n_queries), distances, rows & 0xFFFFFFFF
