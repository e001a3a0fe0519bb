"""Fetches the ranks of some rows in one column."""

import numpy as np

from ..compiler import helper, kernel
from ..memory import pointer_to
from ..shuffles import convert
from ..simd import (
    LANES,
    count_bits,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    mask_bits,
    smallest,
    splat,
    store,
    where,
)
from .features import Feature
from .state import NO_RANK, RANK_LANES, Ranks, Worker


@helper
def rank_lane_numbers() -> Ranks:
    return convert(lane_numbers(RANK_LANES), np.int32)


@helper
def rank_at(column: Ranks, width: int, row: int) -> int:
    """For any `Feature.rank_bytes`, with no branch."""
    return pointer_to(column + row * width, np.uint32)[0] & ((1 << 8 * width) - 1)


@helper
def _take(column: Ranks, rows: Ranks, n: int, is_run: bool, out: Ranks) -> None:
    i = 0
    if is_run:
        column = column + rows[0]
        while i < n:
            store(out, i, convert(load(column, i, RANK_LANES), np.int32))
            i += RANK_LANES
    while i < n:
        a, b, c, d = column[rows[i]], column[rows[i + 1]], column[rows[i + 2]], column[rows[i + 3]]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
        i += 4


@kernel
def gather_dense(worker: Worker, feature: Feature, rows: Ranks, n: int, out: Ranks) -> int:
    is_run = n == worker.task.n_rows and worker.tree.is_unsplit != 0
    if feature.rank_bytes == 1:
        _take(feature.ranks, rows, n, is_run, out)
    elif feature.rank_bytes == 2:
        _take(pointer_to(feature.ranks, np.uint16), rows, n, is_run, out)
    else:
        _take(pointer_to(feature.ranks, np.int32), rows, n, is_run, out)
    return 0


@helper
def count_below(ascending: Ranks, n: int, limit: float) -> int:
    place = 0
    while n > 1:
        place += (n >> 1) * (ascending[place + (n >> 1) - 1] < limit)
        n -= n >> 1
    return place + (n > 0 and ascending[place] < limit)


@helper
def span_of(ranks: Ranks, n: int, limit: int) -> tuple[int, int, int]:
    """The lowest rank, the highest below `limit` (or -1), and the highest."""
    low, high = splat(np.int32(NO_RANK), RANK_LANES), splat(np.int32(-1), RANK_LANES)
    top, i = high, 0
    while i < n:
        x = load(ranks, i, RANK_LANES)
        if n - i < RANK_LANES:
            x = where(rank_lane_numbers() < n - i, x, ranks[0])
        low, top = where(x < low, x, low), where(x > top, x, top)
        high, i = where(x < limit, where(x > high, x, high), high), i + RANK_LANES
    return smallest(low), largest(high), largest(top)


@kernel
def densify(worker: Worker, ranks: Ranks, n: int, low: int, top: int, out: Ranks) -> int:
    """Number the distinct ranks in order, and list them in `originals`. Returns how many there are."""
    present, words, before, count = worker.present, worker.present_words, worker.present_before, 0
    originals, i = worker.originals, 0
    while i < n:
        for rank in ranks[i], ranks[min(i + 1, n - 1)], ranks[min(i + 2, n - 1)], ranks[min(i + 3, n - 1)]:
            present[rank >> 6] |= 1 << (rank & 63)
            words[rank >> 12] |= 1 << (rank >> 6 & 63)
        i += 4
    for first in range(low >> 12, (top >> 12) + 1, LANES):
        groups = mask_bits(load(words, first, LANES) == 0) ^ ((1 << LANES) - 1)
        while groups:
            group, groups = first + lowest_bit(groups), groups & (groups - 1)
            bits = words[group]
            while bits:
                word, bits = 64 * group + lowest_bit(bits), bits & (bits - 1)
                before[word], count = count, count + count_bits(present[word])
        store(words, first, splat(0, LANES))
    for i in range(n):
        out[i] = before[ranks[i] >> 6] + count_bits(present[ranks[i] >> 6] & ((1 << (ranks[i] & 63)) - 1))
    for i in range(0, n, 2):
        j = min(i + 1, n - 1)
        for rank, dense in (ranks[i], out[i]), (ranks[j], out[j]):
            originals[dense], present[rank >> 6] = rank, 0
    return count
