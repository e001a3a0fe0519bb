"""Three ways to a plane's sum on the left of each cut. They give the same integers."""

import numpy as np

from ...tree_plan import ENTROPY_RUNS
from ..compiler import helper, kernel
from ..shuffles import convert
from ..simd import LANES, lane, lane_numbers, lane_sum, load, running_sum, splat, store, where
from .gather import rank_lane_numbers
from .state import RANK_LANES, Cuts, Ints, Plane, Ranks, Sample, Task

MOST_PAIRED = 160
MOST_COPIED_CUTS = 1024
DENSIFYING_COST = 14  # for each row, in cells
_MOST_MASKED_CUTS = 4
_PAIRED_CUTS = 2 * RANK_LANES


@helper
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@helper
def top_of_bucket(cuts: Cuts, bucket: int) -> int:
    return min(cuts.low + ((bucket + 1) << cuts.shift) - 1, cuts.high)


@helper
def sum_up_to(plane: Plane, ranks: Ranks, cut: int) -> int:
    words, i, stop, sums = plane.words, plane.start, plane.stop, splat(0, RANK_LANES)
    while i + RANK_LANES < stop:
        sums = where(load(ranks, i, RANK_LANES) <= cut, sums + load(words, i, RANK_LANES), sums)
        i += RANK_LANES
    is_left = (load(ranks, i, RANK_LANES) <= cut) & (rank_lane_numbers() < stop - i)
    return lane_sum(where(is_left, sums + load(words, i, RANK_LANES), sums))


@kernel
def sum_by_mask(cuts: Cuts, plane: Plane, ranks: Ranks) -> int:
    """A pass over the rows for each of very few cuts."""
    sums = splat(0, LANES)
    for number in range(cuts.count):
        sums = where(
            lane_numbers(LANES) == number, sum_up_to(plane, ranks, top_of_bucket(cuts, number)), sums
        )
    store(cuts.left, 0, sums)
    return 0


@kernel
def sum_by_pairs(cuts: Cuts, plane: Plane, ranks: Ranks) -> int:
    """Each of few rows is compared with a vector of cuts, so nothing is sorted."""
    words, start, stop, first = plane.words, plane.start, plane.stop, 0
    while first < cuts.count:
        listed, sums = load(cuts.items, first, _PAIRED_CUTS), splat(0, _PAIRED_CUTS)
        for i in range(start, stop):
            sums = where(listed >= ranks[i], sums + words[i], sums)
        store(cuts.left, first, sums)
        first += _PAIRED_CUTS
    return 0


@helper
def _add_to_cells(cells: Ints, buckets: Ranks, words: Ints, i: int, stop: int) -> None:
    while i + 8 <= stop:  # a load that follows one of these stores waits for its address
        at = buckets + i
        a, b, c, d, e, f, g, h = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
        cells[a] += words[i]
        cells[b] += words[i + 1]
        cells[c] += words[i + 2]
        cells[d] += words[i + 3]
        cells[e] += words[i + 4]
        cells[f] += words[i + 5]
        cells[g] += words[i + 6]
        cells[h] += words[i + 7]
        i += 8
    while i < stop:
        cells[buckets[i]] += words[i]
        i += 1


@kernel
def sum_by_buckets(cuts: Cuts, plane: Plane, ranks: Ranks) -> int:
    cells, left, size, has_copies = cuts.cells, cuts.left, padded(cuts.count + 1), cuts.n_copies > 1
    _add_to_cells(cells, cuts.items, plane.words, plane.start, plane.stop)
    before, zero, first = splat(0, LANES), splat(0, LANES), 0
    while first < size:
        sums = load(cells, first, LANES)
        store(cells, first, zero)
        if has_copies:
            for copy in range(1, cuts.n_copies):
                sums = sums + load(cells, copy * size + first, LANES)
                store(cells, copy * size + first, zero)
        sums = running_sum(sums)
        store(left, first, sums + before)
        before, first = before + lane(sums, LANES - 1), first + LANES
    return 0


@helper
def prefers_pairs(sample: Sample, n_cuts: int) -> bool:
    """Empty cells cost each plane, unless the ranks are made dense. Classes' runs share one pass."""
    n, n_passes = sample.n_items, 1 if sample.layout <= ENTROPY_RUNS else sample.n_planes
    empty_cells = min(sample.n_planes * (n_cuts - n), DENSIFYING_COST * n)
    return n <= MOST_PAIRED and n_passes * n * (n - 24) < 12 * empty_cells


@kernel
def plan_sums(task: Task, cuts: Cuts, sample: Sample, ranks: Ranks, may_list: int) -> int:
    """Choose the quickest way, and write the `items` that it needs."""
    low, high, shift, items, n, i = cuts.low, cuts.high, cuts.shift, cuts.items, sample.n_items, 0
    cuts.count = count = ((high - low) >> shift) + 1
    cuts.is_listed = 0
    if count <= min(_MOST_MASKED_CUTS, LANES) or cuts.parent_tally:
        cuts.sum_left = task.sum_by_mask
    elif may_list and prefers_pairs(sample, count):
        cuts.sum_left, cuts.is_listed, cuts.count = task.sum_by_pairs, 1, n
        while i < n:
            x = load(ranks, i, RANK_LANES)
            x = (where(x > low, x, low) - low) | ((1 << shift) - 1)
            store(items, i, where(x < high - low, x, high - low) + low)
            i += RANK_LANES
    else:
        has_copies = count <= MOST_COPIED_CUTS and n > 2 * count * sample.n_planes + 64
        cuts.sum_left, cuts.n_copies = (
            task.sum_by_buckets,
            1 if not has_copies else 8 if 32 * count * sample.n_planes < n and count <= 256 else 4,
        )
        copies = convert((lane_numbers(RANK_LANES) & (cuts.n_copies - 1)) * padded(count + 1), np.int32)
        while i < n:
            x = load(ranks, i, RANK_LANES)
            store(items, i, where(x <= high, (where(x > low, x, low) - low) >> shift, count) + copies)
            i += RANK_LANES
    return 0
