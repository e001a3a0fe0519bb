"""Ensemble selection's round under log loss: what every member would make of the bag, in one pass."""

from collections.abc import Callable

import numpy as np

from ..records import Pointer, Record, lined_up, record
from .arithmetic import log
from .compiler import kernel
from .memory import prefetch
from .simd import lane, load, splat, widen
from .team import Team

_LANES = 8  # on every CPU, so that all add in the same order
_FACTORS = 16  # share one logarithm. None is below 2**-52, so their product is a normal float
_RUN = _LANES * _FACTORS
_TILE = 16 * _RUN  # rows whose totals stay in the first cache while the members go by


@record
class Candidates(Record):
    n_members: int
    n_rows: int  # a multiple of _RUN
    probabilities: Pointer[np.float32]  # (n_members, n_rows). Reading them is all that a round costs
    totals: Pointer[np.float64]  # of the bag
    weight: Pointer[np.float64]
    sums: Pointer[np.float64]  # (n_tiles, n_members), written


@kernel
def sum_logarithms(candidates: Candidates, first_tile: int, stop_tile: int) -> None:
    totals, weight = candidates.totals, candidates.weight
    for tile in range(first_tile, stop_tile):
        start, stop = tile * _TILE, min((tile + 1) * _TILE, candidates.n_rows)
        for member in range(candidates.n_members):
            own, sums = candidates.probabilities + member * candidates.n_rows, splat(0.0, _LANES)
            for run in range(start, stop, _RUN):
                for line in range(_RUN // 16):  # the next member's: no hardware foresees that jump
                    prefetch(own, candidates.n_rows + run + 16 * line)
                if weight:
                    for row in range(run, run + _RUN, _LANES):
                        joined = load(totals, row, _LANES) + widen(load(own, row, _LANES))
                        sums = sums + load(weight, row, _LANES) * log(joined)
                else:
                    product = splat(1.0, _LANES)
                    for factor in range(_FACTORS):
                        row = run + factor * _LANES
                        product = product * (load(totals, row, _LANES) + widen(load(own, row, _LANES)))
                    sums = sums + log(product)
            total = 0.0
            for position in range(_LANES):
                total += lane(sums, position)
            candidates.sums[tile * candidates.n_members + member] = total


class LogLossBag:
    """`read(member, out)` writes each row's probability of its true class, from 2**-52 to 1."""

    def __init__(
        self,
        read: Callable[[int, np.ndarray], None],
        n_members: int,
        n_rows: int,
        weight: np.ndarray | None,
        team: Team,
    ) -> None:
        n_padded = -(-n_rows // _RUN) * _RUN
        padded = lined_up(n_members * n_padded, np.float32, np.empty).reshape(n_members, n_padded)
        padded[:, n_rows:] = 1.0  # whose logarithm adds nothing
        totals, self._sums = lined_up(n_padded, np.float64), np.empty((-(-n_padded // _TILE), n_members))
        self._probabilities, self._totals, self._team = padded[:, :n_rows], totals[:n_rows], team
        team.each(lambda member: read(member, padded[member, :n_rows]), range(n_members), n_rows > 10_000)
        if weight is not None:
            weight = np.pad(weight / weight.max(), (0, n_padded - n_rows))
        self._total_weight = n_rows if weight is None else weight.sum()
        self._candidates = Candidates(
            n_members=n_members,
            n_rows=n_padded,
            probabilities=padded,
            totals=totals,
            weight=weight,
            sums=self._sums,
        )
        sum_logarithms.compile()

    def losses(self, size: int) -> np.ndarray:
        n_tiles, n_members = self._sums.shape
        self._team.each_range(
            lambda first, stop: sum_logarithms(self._candidates, first, stop),
            n_tiles,
            0.2 * _TILE * n_members,
        )
        return np.log(size) - self._sums.sum(axis=0) / self._total_weight

    def add(self, member: int) -> None:
        self._totals += self._probabilities[member]
