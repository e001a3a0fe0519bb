"""Ensemble selection's round under log loss: what every member would make of the bag, in one pass."""

from collections.abc import Callable

import numpy as np

from ..records import Pointer, Record, lined_up, record
from .arithmetic import log
from .compiler import kernel
from .memory import prefetch
from .simd import lane, load, splat, where, widen
from .team import Team

_MARGIN = 1e-9  # far above the rounding of a mean of logarithms
_LANES = 8  # on every CPU, so that all add in the same order
_FACTORS = 16  # share one logarithm. None is below 2**-52, so their product is a normal float
_RUN = _LANES * _FACTORS
_TILE = 16 * _RUN  # rows whose totals stay in the first cache while the members go by


@record
class Candidates(Record):
    n_members: int
    n_tried: int
    tried: Pointer[np.int64]  # members
    n_rows: int  # a multiple of _RUN
    probabilities: Pointer[np.float32]  # (n_members, n_rows). Reading them is all that a round costs
    totals: Pointer[np.float64]  # of the bag
    weight: Pointer[np.float64]
    scales: Pointer[np.float64]  # if given, sum upper bounds of log(1 + scale * probability - offset)
    offset: float
    sums: Pointer[np.float64]  # (n_tiles, n_members), written


@kernel
def sum_logarithms(candidates: Candidates, first_tile: int, stop_tile: int) -> None:
    totals, weight, scales = candidates.totals, candidates.weight, candidates.scales
    offset = candidates.offset
    for tile in range(first_tile, stop_tile):
        start, stop = tile * _TILE, min((tile + 1) * _TILE, candidates.n_rows)
        for place in range(candidates.n_tried):
            member = candidates.tried[place]
            own, sums = candidates.probabilities + member * candidates.n_rows, splat(0.0, _LANES)
            for run in range(start, stop, _RUN):
                for line in range(_RUN // 16):  # the next member's: no hardware foresees that jump
                    prefetch(own, candidates.n_rows + run + 16 * line)
                if scales:  # a cubic that is never below log(1 + u), nor above u
                    for row in range(run, run + _RUN, _LANES):
                        u = widen(load(own, row, _LANES)) * load(scales, row, _LANES) - offset
                        cubic = u + u * u * (u * (1 / 3) - 0.5)
                        sums = sums + load(weight, row, _LANES) * where(cubic < u, cubic, u)
                elif weight:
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
        totals, self._sums = lined_up(n_padded, np.float64), np.zeros((-(-n_padded // _TILE), n_members))
        self._probabilities, self._totals, self._team = padded[:, :n_rows], totals[:n_rows], team
        team.each(lambda member: read(member, padded[member, :n_rows]), range(n_members), n_rows > 10_000)
        if weight is not None:
            weight = np.pad(weight / weight.max(), (0, n_padded - n_rows))
        self._weight, self._total_weight = weight, n_rows if weight is None else weight.sum()
        self._bounded_from = 4  # in a smaller bag, one member moves the mean too far for a close bound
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
        """For a member that cannot have the least, it may be a lower bound that is above the least."""
        everyone = np.arange(self._sums.shape[1])
        if self._weight is None or size < self._bounded_from:
            return np.log(size) - self._means(everyone)
        # Weighted rows cannot share a logarithm, so only members that a bound cannot rule out get theirs.
        weight, mean = self._weight[: len(self._totals)], self._totals / (size - 1)
        scales = np.pad(1 / (size * mean), (0, len(self._weight) - len(mean)))
        self._candidates.offset = 1 / size
        losses = -self._means(everyone, scales) - np.sum(weight * np.log(mean)) / self._total_weight
        least = np.log(size) - self._means(losses.argmin(keepdims=True))
        contenders = np.flatnonzero(losses <= least + _MARGIN)
        losses[contenders] = np.log(size) - self._means(contenders)
        if 3 * len(contenders) > 2 * len(everyone):  # the bounds cost more than they saved
            self._bounded_from = 3 * size // 2
        return losses

    def _means(self, members: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        self._candidates.set(tried=members, n_tried=len(members), scales=scales)
        self._team.each_range(
            lambda first, stop: sum_logarithms(self._candidates, first, stop),
            len(self._sums),
            0.2 * _TILE * len(members),
        )
        return self._sums.sum(axis=0)[members] / self._total_weight

    def add(self, member: int) -> None:
        self._totals += self._probabilities[member]
