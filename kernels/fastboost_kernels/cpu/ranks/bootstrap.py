"""Draws rows with replacement, as a count for each row."""

import numpy as np

from ...records import Pointer, Record, record
from ...rules import weight_units
from ..arithmetic import draw, uniform
from ..compiler import kernel
from ..memory import as_int, fill_bytes

BAG_DRAW = 2  # a tree's draws 0 and 1 are its root's key and its points'


@record
class Urn(Record):
    n_rows: int
    n_draws: int
    cumulative: Pointer[np.int64]  # null if the rows are equally likely


@kernel
def count_draws(urn: Urn, seed: int, counts: Pointer[np.float64]) -> int:
    key = draw(seed, BAG_DRAW)
    fill_bytes(counts, urn.n_rows, 0)
    for number in range(urn.n_draws):
        row, size = 0, urn.n_rows
        if urn.cumulative:
            place = as_int(uniform(key, number) * urn.cumulative[size - 1])
            while size > 1:
                row += (size >> 1) * (urn.cumulative[row + (size >> 1) - 1] <= place)
                size -= size >> 1
        else:
            row = as_int(uniform(key, number) * size)
        counts[row] += 1
    return 0


class Bootstrap:
    """A row's chance follows its weight. A whole weight draws just what that many adjacent copies would."""

    def __init__(self, n_rows: int, weight: np.ndarray | None, n_draws: int) -> None:
        cumulative = None if weight is None else weight_units(weight)[0].cumsum()
        self.urn = Urn(n_rows=n_rows, n_draws=n_draws, cumulative=cumulative)

    def counts(self, seed: int) -> np.ndarray:
        counts = np.empty(self.urn.n_rows)
        count_draws(self.urn, seed, counts)
        return counts
