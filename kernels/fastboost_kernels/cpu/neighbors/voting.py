"""Class shares and mean targets of each query's neighbours."""

import ctypes

import numpy as np

from ...neighbors import Ballots
from ...records import Pointer, Record, packer, record, start_of
from ..compiler import kernel
from ..memory import fill_bytes, pointer_to, prefetch
from ..team import Team

_MOST_VOTES_ALONE = 100_000


@record
class Count(Record):
    values: int
    are_classes: int
    n_outputs: int
    n_columns: int
    weight: Pointer[np.float64]
    rows: Pointer[np.int64]
    says: Pointer[np.float64]
    by_distance: int
    k: int
    out: Pointer[np.float64]
    first: int
    stop: int


@kernel
def _vote(count: Count) -> int:
    """Returns the number of queries whose neighbours have no weight."""
    k, n_outputs, n_columns, says, n_void = count.k, count.n_outputs, count.n_columns, count.says, 0
    classes, targets = pointer_to(count.values, np.int32), pointer_to(count.values, np.float64)
    row_bytes, last = n_outputs << (3 - count.are_classes), count.stop * k - 1
    for query in range(count.first, count.stop):
        sums, total = count.out + query * n_columns, 0.0
        fill_bytes(sums, n_columns, 0)
        for at in range(query * k, (query + 1) * k):
            prefetch(pointer_to(count.values, np.uint8), count.rows[min(at + 16, last)] * row_bytes)
            row, say = count.rows[at], says[at] if says else 1.0
            if count.by_distance:
                say = 1.0 if say == says[query * k] else says[query * k] / say
            if count.weight:
                say *= count.weight[row]
            total += say
            for output in range(n_outputs):
                if count.are_classes:
                    sums[classes[row * n_outputs + output]] += say
                else:
                    sums[output] += say * targets[row * n_outputs + output]
        for column in range(n_columns):
            sums[column] /= total
        n_void += total == 0
    return n_void


_pack_count = packer(Count)


class Voter:
    """See `neighbors.Voter`."""

    def __init__(self, ballots: Ballots) -> None:
        values, self._n_columns, weight = self._ballots = ballots
        weight = 0 if weight is None else start_of(weight)
        self._fields = start_of(values), values.itemsize == 4, values.shape[1], self._n_columns, weight
        self._vote = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(_vote.address)

    def vote(
        self, rows: np.ndarray, says: np.ndarray | None, by_distance: bool, n_threads: int
    ) -> np.ndarray:
        n_queries, k = rows.shape
        out = np.empty((n_queries, self._n_columns))
        call = (
            *self._fields,
            start_of(rows),
            0 if says is None else start_of(says),
            by_distance,
            k,
            start_of(out),
        )
        if rows.size <= _MOST_VOTES_ALONE:
            n_void = self._vote(_pack_count(*call, 0, n_queries))
        else:
            with Team(n_threads) as team:
                n_void = sum(
                    team.each_range(lambda *ends: self._vote(_pack_count(*call, *ends)), n_queries, 2 * k)
                )
        if n_void:
            raise ZeroDivisionError
        return out
