"""Moves the rows that go left to the front of their node, keeping each side's order."""

import numpy as np

from ..compiler import helper, kernel
from ..memory import copy_items, pointer_to
from ..simd import (
    VECTOR_BYTES,
    compress,
    count_bits,
    count_true,
    lane_sum,
    largest,
    load,
    mask_bits,
    smallest,
    splat,
    store,
    store_some,
    where,
)
from .gather import rank_lane_numbers
from .state import NO_RANK, RANK_LANES, Ints, Ranks

_HAS_COMPRESS = VECTOR_BYTES == 64


@helper
def mark_sides(ranks: Ranks, words: Ints, n: int, cut: int, also_left: int, sides: Ints) -> tuple[int, ...]:
    """Set a bit for each row on the left.

    Returns their number and their words' sum, the ranks on either side of the cut, and the highest rank.
    """
    below, above = splat(np.int32(0), RANK_LANES), splat(np.int32(NO_RANK), RANK_LANES)
    top, sums, n_left, bits, i = below, splat(0, RANK_LANES), 0, 0, 0
    while i < n:
        is_row = rank_lane_numbers() < n - i
        x = where(is_row, load(ranks, i, RANK_LANES), ranks[0])
        below, top = where((x <= cut) & (x > below), x, below), where(x > top, x, top)
        above, is_left = where((x > cut) & (x < above), x, above), ((x <= cut) | (x == also_left)) & is_row
        sums = where(is_left, sums + load(words, i, RANK_LANES), sums)
        sides[i >> 6] = bits = (bits if i & 63 else 0) | mask_bits(is_left) << (i & 63)
        n_left, i = n_left + count_true(is_left), i + RANK_LANES
    return n_left, lane_sum(sums), largest(below), smallest(above), largest(top)


if _HAS_COMPRESS:

    @helper
    def _divide(items: Ints, n: int, sides: Ints, spare: Ints) -> None:
        left = right = i = 0
        while i < n:
            x, bits = load(items, i, 8), sides[i >> 6] >> (i & 63) & 255
            count = count_bits(bits)
            store_some(items, left, compress(x, bits), (1 << count) - 1)
            store(spare, right, compress(x, ~bits))
            left, right, i = left + count, right + 8 - count, i + 8
        right = 0
        while left < n:
            store_some(items, left, load(spare, right, 8), (1 << min(n - left, 8)) - 1)
            left, right = left + 8, right + 8

else:

    @helper
    def _divide(items: Ints, n: int, sides: Ints, spare: Ints) -> None:
        left = 0
        for first in range(0, n, 64):
            bits = sides[first >> 6]
            for i in range(first, min(first + 64, n)):
                items[left] = spare[i - left] = items[i]
                left, bits = left + (bits & 1), bits >> 1
        copy_items(items + left, spare, n - left)


@kernel
def divide(rows: Ranks, words: Ints, n_words: int, stride: int, n: int, sides: Ints, spare: Ints) -> int:
    _divide(rows, n, sides, pointer_to(spare, np.int32))
    for word in range(n_words):
        _divide(words + word * stride, n, sides, spare)
    return 0
