"""Statistics whose bits depend on neither row order nor machine, of finite NumPy or CuPy float64 arrays.

With a `pool`, they are of all its members' arrays together, some of which may be empty.
"""

import decimal
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from fastboost_kernels.order_statistics import Run, first_reaching, weights_through
from fastboost_kernels.pooling import ALONE, Pool

from .devices import namespace

_DIGITS = decimal.Context(prec=40, rounding=decimal.ROUND_HALF_EVEN, Emin=-9999, Emax=9999, traps=[])


def total(values: Any, pool: Pool = ALONE) -> Fraction:
    """The sum, after rounding each value to 2**-62 of the largest."""
    scale, whole = _scale(values, 62, pool), 0
    for block in _blocks(values):
        fixed = _fixed(values[block], scale)
        whole += (int((fixed >> 31).sum()) << 31) + int((fixed & (2**31 - 1)).sum())
    return pool.total(whole) / Fraction(scale)


def mean(values: Any, weight: Any = None, pool: Pool = ALONE) -> float:
    if weight is None:
        return float(total(values, pool) / pool.total(len(values)))
    weight = weight * _scale(weight, 0, pool)  # so that no product overflows
    return float(total(values * weight, pool) / total(weight, pool))


def group_totals(group: Any, n_groups: int, weight: Any = None, pool: Pool = ALONE) -> list[int]:
    """The weight of each group below `n_groups`, as integers in one arbitrary unit."""
    xp = namespace(group)
    if weight is None:
        counts = xp.zeros(n_groups, np.int64)
        for block in _blocks(group, n_groups):
            counts += xp.bincount(group[block].astype(np.intp), minlength=n_groups)
        return pool.total(counts).tolist()
    scale, pieces = _scale(weight, 62, pool), xp.zeros((3, n_groups))
    for block in _blocks(group, n_groups):
        members, fixed = group[block].astype(np.intp), _fixed(weight[block], scale)
        for i in range(3):  # float64 adds 2**31 pieces of 21 bits exactly
            pieces[i] += xp.bincount(members, (fixed >> 21 * i & 2**21 - 1).astype(np.float64), n_groups)
    sums = pool.total(pieces).T.tolist()
    return [int(low) + (int(middle) << 21) + (int(high) << 42) for low, middle, high in sums]


def quantiles(values: Any, weight: Any, shares: Sequence[float], pool: Pool = ALONE) -> list[float]:
    """The smallest value whose cumulative weight reaches each share, averaged with the next on a tie."""
    n_bits = 62 - pool.total(len(values)).bit_length()
    units = None if weight is None else _fixed(weight, _scale(weight, n_bits, pool))
    whole, reaching = _sorted(values, units) if pool is ALONE else _counted(values, units, pool)
    found = []
    for share in shares:
        low, high = reaching([math.ceil(share * whole), math.floor(share * whole) + 1]).tolist()
        found.append(float((Fraction(low) + Fraction(high)) / 2))
    return found


def _sorted(values: Any, units: Any) -> tuple[int, Callable[[list[int]], Any]]:
    """The total weight, and what gives the first values whose cumulative weights reach some targets."""
    xp, n = namespace(values), len(values)
    if units is None:
        ordered, cumulative = xp.sort(values), xp.arange(1, n + 1)
    else:
        order = xp.argsort(values)
        ordered, cumulative = values[order], xp.cumsum(units[order])

    def reaching(targets: list[int]) -> Any:
        return ordered[xp.minimum(xp.searchsorted(cumulative, xp.asarray(targets)), n - 1)]

    return int(cumulative[-1]), reaching


def _counted(values: Any, units: Any, pool: Pool) -> tuple[int, Callable[[list[int]], Any]]:
    """As `_sorted`, of values that cannot be brought together."""
    group = [Run.of(values, units)]
    whole = weights_through([group], np.array([np.inf]), pool).item()
    return whole, lambda targets: first_reaching([group] * len(targets), np.minimum(targets, whole), pool)


def log(x: float | Fraction) -> float:
    return float(_DIGITS.ln(_DIGITS.divide(*x.as_integer_ratio())))


def _blocks(values: Any, least_size: int = 0) -> list[slice]:
    size = max(
        2**15 if isinstance(values, np.ndarray) else 2**24, least_size
    )  # on the host, within the cache
    return [slice(start, start + size) for start in range(0, len(values), size)]


def _scale(values: Any, n_bits: int, pool: Pool) -> float:
    """The largest power of two, up to 2**1023, that leaves every value times it below 2**n_bits in size."""
    exponent = math.frexp(max(pool.largest(values), -pool.smallest(values)))[1]
    return math.ldexp(1.0, min(n_bits - exponent, 1023))


def _fixed(values: Any, scale: float) -> Any:
    scaled = values * scale
    return namespace(values).rint(scaled, out=scaled).astype(np.int64)
