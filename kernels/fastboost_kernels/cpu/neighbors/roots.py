"""Minkowski's root, with the same bits on every CPU and GPU, which libm's `pow` does not have."""

from ..arithmetic import LN2_HIGH, LN2_LOW, SQRT_HALF_BITS, to_fixed, to_float
from ..compiler import helper
from ..simd import bits_of, float_from_bits

_GRID = 2.0**20


@helper
def root_of(total: float, p: float) -> float:
    """Of a sum between `SMALLEST_SUM` and its inverse. A whole number's whole power gives that number back.

    The total is 2**k (1 + f), where log(1 + f) = f + small. The root is 2**exponent exp(high + low), where
    `high` has few bits, so that the large terms are all exact.
    """
    k = ((bits_of(total) + ((1023 << 52) - SQRT_HALF_BITS)) >> 52) - 1023
    f = float_from_bits(bits_of(total) - (k << 52)) - 1.0
    s, series = f / (f + 2.0), 0.0
    for n in range(21, 1, -2):
        series = s * s * (2.0 / n + series)
    small, per_p = s * (series - f), 1.0 / p
    exponent = to_fixed((to_float(k) + (f + small) * 1.4426950408889634) * per_p)
    left = to_float(k) - to_float(exponent) * p
    high = to_float(to_fixed((left * LN2_HIGH + (f + small)) * per_p * _GRID)) / _GRID
    low = (((left * LN2_HIGH - high * p) + f) + (small + left * LN2_LOW)) * per_p
    r, tail = high + low, 1.0
    for n in range(14, 2, -1):
        tail = 1.0 + tail * (r * (1.0 / n))
    return ((1.0 + high) + (low + 0.5 * r * r * tail)) * float_from_bits((1023 + exponent) << 52)
