"""Weighted order statistics of values that lie in several processes, by counting. No value travels."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .pooling import Pool

_DIGIT_BITS = 8  # of the answer that one round of counting finds
_SIGN = np.uint64(2**63)
_INFINITY = np.float64(np.inf).view(np.uint64)


class Run(NamedTuple):
    """Ascending values, and the whole weight that lies before each place: None if each weighs 1."""

    values: np.ndarray
    before: np.ndarray | None

    @classmethod
    def of(cls, values: np.ndarray, units: np.ndarray | None) -> Self:
        if units is None:
            return cls(np.sort(values), None)
        order = values.argsort()
        return cls(values[order], np.concatenate([[0], units[order].cumsum()]))

    def through(self, limits: np.ndarray | float) -> np.ndarray:
        places = self.values.searchsorted(limits, "right")
        return places if self.before is None else self.before[places]

    def after(self, limit: float) -> float:
        return self.values[self.values.searchsorted(limit, "right") :][:1].min(initial=np.inf)


Group = Sequence[Run]  # this process's values of one statistic


def weights_through(groups: Sequence[Group], limits: np.ndarray, pool: Pool) -> np.ndarray:
    """The weight in all processes, up to and with each of its own limits, of each group."""
    pairs = zip(groups, limits, strict=True)
    return pool.add(np.array([sum(run.through(own) for run in group) for group, own in pairs], np.int64))


def first_reaching(groups: Sequence[Group], targets: np.ndarray, pool: Pool) -> np.ndarray:
    """Each group's smallest value whose cumulative weight reaches its target, which is positive."""
    keys, digits = np.zeros(len(groups), np.uint64), np.arange(2**_DIGIT_BITS, dtype=np.uint64)
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        limits = _floats_of(keys[:, None] | digits << shift | (1 << shift) - 1)
        keys |= digits[(weights_through(groups, limits, pool) >= targets[:, None]).argmax(axis=1)] << shift
    return _floats_of(keys) + 0.0


def quantiles_of(groups: Sequence[Group], quantile: float, pool: Pool) -> np.ndarray:
    """For each group, the bits that the kernel `select_quantile` finds where it has all the values."""
    totals = weights_through(groups, np.full(len(groups), np.inf), pool)
    low = first_reaching(groups, targets := quantile * totals, pool)
    is_tie = weights_through(groups, low, pool) == targets
    own = [min(run.after(value) for run in group) for group, value in zip(groups, low, strict=True)]
    following = np.min(pool.each(own), axis=0)
    with np.errstate(invalid="ignore"):  # of groups that are empty
        middle = np.where(is_tie & (following < np.inf), 0.5 * low + 0.5 * following, low)
    return np.where(totals == 0, 0.0, middle) + 0.0


def _floats_of(keys: np.ndarray) -> np.ndarray:
    """Keys order as the floats do. Those that would be NaN stand for infinity."""
    is_positive = keys >= _SIGN
    sizes = np.minimum(np.where(is_positive, keys, ~keys) & ~_SIGN, _INFINITY).view(np.float64)
    return np.where(is_positive, sizes, -sizes)
