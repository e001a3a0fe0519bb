"""Draws rows with replacement, as a count for each row."""

import numpy as np

from ...records import Pointer, Record, record
from ...rules import weight_units
from ...tree_plan import BAG_DRAW
from ..arithmetic import draw, uniform
from ..compiler import kernel
from ..memory import as_int, fill_bytes, prefetch
from ..simd import lane, lane_numbers, splat, where

_GROUP = 8  # rows found before any is counted: a load waits for the addresses of earlier stores


@record
class Urn(Record):
    """A draw is a place below the total weight, and picks the first row whose `cumulative` is above it."""

    n_rows: int
    n_draws: int
    cumulative: Pointer[np.int64]  # null if the rows are equally likely
    guide: Pointer[np.int32]  # the row that place `i << shift` picks
    shift: int


@kernel
def fill_guide(urn: Urn, n_entries: int) -> int:
    """Turns `cumulative` from weights into their running sum. The guide comes filled with zeros."""
    cumulative, guide, shift, total, row = urn.cumulative, urn.guide, urn.shift, 0, 0
    for i in range(urn.n_rows):
        total += cumulative[i]
        cumulative[i], guide[((total - 1) >> shift) + 1] = total, i + 1
    for i in range(n_entries):
        guide[i] = row = max(row, guide[i])
    return 0


@kernel
def count_draws(urn: Urn, seed: int, counts: Pointer[np.float64]) -> int:
    key, n_rows, n_draws = draw(seed, BAG_DRAW), urn.n_rows, urn.n_draws
    cumulative, guide, shift = urn.cumulative, urn.guide, urn.shift
    fill_bytes(counts, n_rows, 0)
    if not cumulative:
        for number in range(n_draws):
            counts[as_int(uniform(key, number) * n_rows)] += 1
        return 0
    # Three groups are under way at once, so that what each needs is in the cache by its turn.
    total, lanes = cumulative[n_rows - 1], lane_numbers(_GROUP)
    places = next_places = new_places = rows = splat(0, _GROUP)
    for first in range(-2 * _GROUP, n_draws, _GROUP):
        for i in range(_GROUP):
            place = as_int(uniform(key, first + 2 * _GROUP + i) * total)
            new_places = where(lanes == i, place, new_places)
            prefetch(guide, place >> shift)
            row = guide[lane(next_places, i) >> shift]
            prefetch(cumulative, row)
            prefetch(counts, row)
        for i in range(_GROUP):
            place = lane(places, i)
            row = guide[place >> shift]
            row += cumulative[row] <= place
            row += cumulative[row] <= place  # two steps with no branch nearly always get there
            while cumulative[row] <= place:
                row += 1
            rows = where(lanes == i, row, rows)
        for i in range(_GROUP):
            counts[lane(rows, i)] += 0 <= first + i < n_draws
        places, next_places = next_places, new_places
    return 0


class Bootstrap:
    """A row's chance follows its weight. A whole weight draws just what that many adjacent copies would."""

    def __init__(self, n_rows: int, weight: np.ndarray | None, n_draws: int) -> None:
        self.urn = Urn(n_rows=n_rows, n_draws=n_draws)
        if weight is not None:
            units = weight_units(weight)[0]
            total = int(units.sum())
            # With more entries than rows, a draw expects less than one step, whatever the weights.
            shift = max((total // n_rows).bit_length() - 1, 0)
            guide = np.zeros((total >> shift) + 2, np.int32)
            self.urn.set(cumulative=units, guide=guide, shift=shift)
            fill_guide(self.urn, len(guide))

    def counts(self, seed: int) -> np.ndarray:
        counts = np.empty(self.urn.n_rows)
        count_draws(self.urn, seed, counts)
        return counts
