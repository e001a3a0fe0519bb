"""Arithmetic whose bits are the same on every CPU and GPU: no libm, no fused multiply-add."""

import numpy as np

from .compiler import helper
from .memory import as_int
from .simd import bits_of, float_from_bits

# Adding this to a float below 2**51 in size rounds it to a whole number, left in the sum's low bits.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
SIZE_BITS = 2**63 - 1  # all but the sign. Sizes order as these bits do, with NaN above infinity
INFINITY_BITS = 0x7FF << 52
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@helper
def clip(x: float, lower: float, upper: float) -> float:
    return lower if x < lower else upper if x > upper else x


@helper
def to_fixed(x: float) -> int:
    """The nearest whole number, ties to even, of a float below 2**51 in size."""
    return bits_of(x + ROUNDER) - ROUNDER_BITS


@helper
def to_float(whole: int) -> float:
    """Exact below 2**51 in size, for a scalar or a vector. AVX2 has no such instruction."""
    return float_from_bits(whole + ROUNDER_BITS) - ROUNDER


@helper
def scale_below(size: float, n_bits: int) -> float:
    """The largest power of two, up to 2**1000, that leaves `size` times it below 2**n_bits."""
    exponent = (bits_of(size) >> 52) - 1022
    return float_from_bits((1023 + min(n_bits - exponent, 1000)) << 52)


@helper
def exp(x: float) -> float:
    """Within 2 ulp. The argument is clipped to +-708, so the result is finite and positive."""
    x = -708.0 if x < -708.0 else x
    x = 708.0 if x > 708.0 else x
    shifted = x * 1.4426950408889634 + ROUNDER
    k = shifted - ROUNDER
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    r2 = r * r
    even = 1 / 2 + r2 * (
        1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 * (1 / 3628800 + r2 * (1 / 479001600))))
    )
    odd = 1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880 + r2 * (1 / 39916800))))
    return (1.0 + (r + r2 * (even + r * odd))) * float_from_bits((bits_of(shifted) + 1023) << 52)


@helper
def log(x: float) -> float:
    """Of a positive, normal float, by the series of atanh on a mantissa between sqrt(1/2) and sqrt(2)."""
    k = ((bits_of(x) + ((1023 << 52) - SQRT_HALF_BITS)) >> 52) - 1023  # a vector shifts in zeros
    mantissa = float_from_bits(bits_of(x) - (k << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return to_float(k) * 0.6931471805599453 + 2.0 * (s + s * series)


@helper
def order_key(bits: int) -> int:
    """Maps a float's bits to an integer that orders as the float does, and back again."""
    return bits ^ ((bits >> 63) & SIZE_BITS)


@helper
def draw(key: int, counter: int) -> int:
    """A new 63-bit key from a key and a counter (SplitMix64's mixer). All random choices come from these."""
    z = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return as_int((z ^ (z >> np.uint64(31))) >> np.uint64(1))


@helper
def uniform(key: int, counter: int) -> float:
    """In [0, 1)."""
    return to_float(draw(key, counter) >> 13) * 2.0**-50
