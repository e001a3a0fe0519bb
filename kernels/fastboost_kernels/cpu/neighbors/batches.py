"""What dense and sparse indexes share: batches of queries on threads, and the lists of radius queries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...neighbors import ragged
from ..team import Team, heed_alarms
from .state import TOP, Answers

_SHORTEST_SHARED = 700e3  # nanoseconds: starting threads takes a good part of this
_LONG = 5e6


def team_for(nanoseconds: float, n_threads: int) -> Team:
    return Team(n_threads if nanoseconds > _SHORTEST_SHARED else 1)


def in_batches(
    task: Callable[[int, int], Any], team: Team, n_queries: int, most: int, nanoseconds: float
) -> None:
    """`task(first, stop)` over batches of like size, as many for each thread.

    Long work leaves this thread free to take a Ctrl-C: a batch can take far longer than was estimated.
    """
    n_batches = -(-n_queries // (most * team.n_threads)) * team.n_threads
    size = -(-n_queries // n_batches)
    firsts = iter(range(0, n_queries, size))

    def drain(_: int) -> None:
        for first in firsts:
            if team.stop[0]:
                return
            task(first, min(first + size, n_queries))

    if team.n_threads > 1 or nanoseconds > _LONG:
        team.together(drain, min(team.n_threads, n_queries))
    else:
        heed_alarms()
        drain(0)


class Findings:
    """The result of one `Index.within`, which batches of at most `largest_batch` queries fill."""

    def __init__(self, radii: np.ndarray, n_rows: int) -> None:
        self.distances, self.rows = np.full(len(radii), None), np.full(len(radii), None)
        self._radii, self._row_bits, self._room_each = radii, (n_rows - 1).bit_length(), min(n_rows, 4096)
        self.largest_batch = min(2**31 >> self._row_bits, 384)

    def add(self, search: Callable[[Answers], Any], queries: np.ndarray) -> None:
        """`search` lists what these queries find. It runs again if that does not fit."""
        answers = Answers(radii=self._radii[queries], row_bits=self._row_bits)
        capacity, count = 0, self._room_each * len(queries)
        while count > capacity:
            distances, keys = np.empty(capacity := count), np.empty(count, np.int64)
            answers.set(distances=distances, rows=keys, capacity=capacity, n_found=0)
            search(answers)
            count = answers.n_found
        self._room_each = max(self._room_each, 2 * count // len(queries))
        keys = keys[:count]
        keys.sort()  # several times as fast as an argsort
        stops = keys.searchsorted((np.arange(1, len(queries) + 1) << self._row_bits + 32) - 1, "right")
        rows = keys >> 32
        rows &= (1 << self._row_bits) - 1
        keys &= TOP
        self.distances[queries], self.rows[queries] = ragged(distances.take(keys), stops), ragged(rows, stops)
