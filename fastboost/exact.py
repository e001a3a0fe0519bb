"""Statistics whose bits depend on neither row order nor machine, of finite NumPy or CuPy float64 arrays."""

import decimal
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from .devices import namespace, to_host

_DIGITS = decimal.Context(prec=40, rounding=decimal.ROUND_HALF_EVEN, Emin=-9999, Emax=9999, traps=[])


def total(values: Any) -> Fraction:
    """The sum, after rounding each value to 2**-62 of the largest."""
    scale, whole = _scale(values, 62), 0
    step = 2**15 if isinstance(values, np.ndarray) else 2**24  # the host's temporaries stay in cache
    for start in range(0, len(values), step):
        fixed = _fixed(values[start : start + step], scale)
        whole += (int((fixed >> 31).sum()) << 31) + int((fixed & (2**31 - 1)).sum())
    return whole / Fraction(scale)


def mean(values: Any, weight: Any = None) -> float:
    if weight is None:
        return float(total(values) / len(values))
    weight = weight * _scale(weight, 0)  # so that no product overflows
    return float(total(values * weight) / total(weight))


def group_totals(group: Any, n_groups: int, weight: Any = None) -> list[int]:
    """The weight of each group 0, 1, 2, ..., all in one arbitrary unit."""
    xp = namespace(group)
    group = group.astype(np.intp, copy=False)
    if weight is None:
        return xp.bincount(group, minlength=n_groups).tolist()
    fixed, totals = _fixed(weight, _scale(weight, 62)), np.zeros(n_groups, object)
    for shift in (0, 21, 42):  # float64 adds 2**31 pieces of 21 bits exactly
        piece = ((fixed >> shift) & (2**21 - 1)).astype(np.float64)
        totals += to_host(xp.bincount(group, piece, n_groups)).astype(np.int64).astype(object) << shift
    return totals.tolist()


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


def _scale(values: Any, n_bits: int) -> float:
    """The largest power of two, up to 2**1023, that leaves every value times it below 2**n_bits in size."""
    exponent = math.frexp(max(float(values.max()), -float(values.min())))[1]
    return math.ldexp(1.0, min(n_bits - exponent, 1023))


def _fixed(values: Any, scale: float) -> Any:
    scaled = values * scale
    return namespace(values).rint(scaled, out=scaled).astype(np.int64)
