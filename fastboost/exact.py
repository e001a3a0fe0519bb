"""Statistics whose bits depend on neither row order nor machine, of finite NumPy or CuPy float64 arrays."""

import decimal
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from .devices import namespace

_DIGITS = decimal.Context(prec=40, rounding=decimal.ROUND_HALF_EVEN, Emin=-9999, Emax=9999, traps=[])


def total(values: Any) -> Fraction:
    """The sum, after rounding each value to 2**-62 of the largest."""
    scale, whole = _scale(values, 62), 0
    for block in _blocks(values):
        fixed = _fixed(values[block], scale)
        whole += (int((fixed >> 31).sum()) << 31) + int((fixed & (2**31 - 1)).sum())
    return whole / Fraction(scale)


def mean(values: Any, weight: Any = None) -> float:
    if weight is None:
        return float(total(values) / len(values))
    weight = weight * _scale(weight, 0)  # so that no product overflows
    return float(total(values * weight) / total(weight))


def group_totals(group: Any, n_groups: int, weight: Any = None) -> list[int]:
    """The weight of each group below `n_groups`, as integers in one arbitrary unit."""
    xp = namespace(group)
    if weight is None:
        counts = xp.zeros(n_groups, np.int64)
        for block in _blocks(group, n_groups):
            counts += xp.bincount(group[block].astype(np.intp), minlength=n_groups)
        return counts.tolist()
    scale, pieces = _scale(weight, 62), xp.zeros((3, n_groups))
    for block in _blocks(group, n_groups):
        members, fixed = group[block].astype(np.intp), _fixed(weight[block], scale)
        for i in range(3):  # float64 adds 2**31 pieces of 21 bits exactly
            pieces[i] += xp.bincount(members, (fixed >> 21 * i & 2**21 - 1).astype(np.float64), n_groups)
    return [int(low) + (int(middle) << 21) + (int(high) << 42) for low, middle, high in pieces.T.tolist()]


def quantiles(values: Any, weight: Any, shares: Sequence[float]) -> list[float]:
    """The smallest value whose cumulative weight reaches each share, averaged with the next on a tie."""
    xp, n = namespace(values), len(values)
    if weight is None:
        ordered, cumulative = xp.sort(values), xp.arange(1, n + 1)
    else:
        order = xp.argsort(values)
        ordered = values[order]
        cumulative = xp.cumsum(_fixed(weight, _scale(weight, 62 - n.bit_length()))[order])
    found = []
    for share in shares:
        target = share * int(cumulative[-1])
        ranks = xp.searchsorted(cumulative, xp.asarray([math.ceil(target), math.floor(target) + 1]))
        low, high = ordered[xp.minimum(ranks, n - 1)].tolist()
        found.append(float((Fraction(low) + Fraction(high)) / 2))
    return found


def log(x: float | Fraction) -> float:
    return float(_DIGITS.ln(_DIGITS.divide(*x.as_integer_ratio())))


def _blocks(values: Any, least_size: int = 0) -> list[slice]:
    size = max(
        2**15 if isinstance(values, np.ndarray) else 2**24, least_size
    )  # on the host, within the cache
    return [slice(start, start + size) for start in range(0, len(values), size)]


def _scale(values: Any, n_bits: int) -> float:
    """The largest power of two, up to 2**1023, that leaves every value times it below 2**n_bits in size."""
    exponent = math.frexp(max(float(values.max()), -float(values.min())))[1]
    return math.ldexp(1.0, min(n_bits - exponent, 1023))


def _fixed(values: Any, scale: float) -> Any:
    scaled = values * scale
    return namespace(values).rint(scaled, out=scaled).astype(np.int64)
