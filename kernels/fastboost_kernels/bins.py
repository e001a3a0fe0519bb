"""Bins, and trees in terms of them. Both back ends grow these and hand back a `Forest`."""

from typing import NamedTuple

import numpy as np

from .records import Record, record


class Bins(NamedTuple):
    """A value's bin is the number of its column's edges below it; NaN takes the bin after the last.

    A column's last edge is infinity, so it has as many edges as bins. A category's bin is its level.
    """

    edges: np.ndarray
    edge_start: np.ndarray  # (n_columns + 1,)
    is_categorical: np.ndarray

    @property
    def n_bins(self) -> np.ndarray:
        return np.diff(self.edge_start)

    def usable_columns(self, has_missing: np.ndarray) -> np.ndarray:
        """The columns that can be split, given which have NaN in a training row. These are the features."""
        return np.flatnonzero(self.n_bins + has_missing > 1)


@record
class GrownNode(Record):
    column: int  # or LEAF
    bin: int  # the last that goes left
    missing_left: int
    left: int
    first_word: int  # of its category set
    n_words: int
    value: float
    gain: float
    cover: float
