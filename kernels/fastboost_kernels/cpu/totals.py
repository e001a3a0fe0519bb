"""Sums and quantiles whose bits do not depend on the order of the items."""

import numpy as np

from ..records import Pointer
from .arithmetic import INFINITY_BITS, SIZE_BITS, scale_below, to_fixed
from .compiler import kernel
from .memory import as_int, fill_bytes, pointer_to
from .simd import bit_length, bits_of, float_from_bits

N_BUCKETS = 1024


@kernel
def add_up(x: Pointer[np.float64], n: int) -> int:
    """The bits of the sum, since a step returns an integer. Infinite if any item is not finite."""
    largest = total = 0
    for i in range(n):
        largest = max(largest, bits_of(x[i]) & SIZE_BITS)
    scale = scale_below(float_from_bits(largest), min(50, 62 - bit_length(n)))
    for i in range(n):
        total += to_fixed(x[i] * scale)
    return bits_of(total / scale) if largest < INFINITY_BITS else INFINITY_BITS


@kernel
def select_quantile(
    pairs: Pointer[np.int64], scratch: Pointer[np.int64], n_spans: int, quantile: float
) -> int:
    """The bits of a weighted quantile, by counting. Scrambles the pairs: a float and a whole weight each.

    `scratch` has room for N_BUCKETS, and then lists the start and stop of each span of pairs.
    """
    units, values, buckets, spans = pairs + 1, pointer_to(pairs, np.float64), scratch, scratch + N_BUCKETS
    low, high, total, n_left, any_nan = np.inf, -np.inf, 0, 0, False
    for span in range(n_spans):
        n_left += spans[2 * span + 1] - spans[2 * span]
        for i in range(spans[2 * span], spans[2 * span + 1]):
            x = values[2 * i]
            low, high, total = x if x < low else low, x if x > high else high, total + units[2 * i]
            any_nan |= x != x
    target, below, within, following = quantile * total, 0, total, np.inf
    while low < high and high - low < np.inf and not any_nan:  # else a bucket number would be wild
        n_buckets, origin, width = min(N_BUCKETS, 2 * n_left), low, high - low
        fill_bytes(buckets, n_buckets, 0)
        for span in range(n_spans):
            for i in range(spans[2 * span], spans[2 * span + 1]):
                buckets[as_int((values[2 * i] - origin) / width * (n_buckets - 1))] += units[2 * i]
        chosen = 0
        while below + buckets[chosen] < target:
            below, chosen = below + buckets[chosen], chosen + 1
        low, high, within, n_left = np.inf, -np.inf, buckets[chosen], 0
        for span in range(n_spans):
            kept = spans[2 * span]
            for i in range(kept, spans[2 * span + 1]):
                x = values[2 * i]
                bucket = as_int((x - origin) / width * (n_buckets - 1))
                later = x if bucket > chosen else np.inf
                following = later if later < following else following
                if bucket == chosen:
                    values[2 * kept], units[2 * kept] = x, units[2 * i]
                    low, high = x if x < low else low, x if x > high else high
                    kept, n_left = kept + 1, n_left + 1
            spans[2 * span + 1] = kept
    is_tie = below + within == target and following < np.inf
    return bits_of(0.0 if total == 0 else (0.5 * low + 0.5 * following if is_tie else low) + 0.0)
