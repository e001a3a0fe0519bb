"""Categorical splits: order a node's levels by their smoothed gradient, and scan them like numbers.

Ordering by the target flatters a split, by about what a random split gains for each level
past the second. The gain pays that back.
"""

import numpy as np

from ..records import Pointer
from ..rules import CATEGORY_SMOOTHING
from .arithmetic import order_key, to_float
from .candidates import planes_of
from .compiler import helper, kernel
from .level_order import charged, sort_keys
from .memory import as_int, fill_bytes
from .simd import LANES, bits_of, count_true, lane, lane_numbers, load, splat, store, where
from .split import may_split, take_candidate
from .state import COUNT_BITS, Feature, Node, Split, Worker

N_LEVEL_PLANES = 8
_LEVEL_MASK = 0xFFFF  # a key's low bits are its level, which breaks ties
_TINY = 1e-20  # of a fixed-point unit, or as a share of a gain: more than rounding can add
_LARGEST_L2 = 2.0**450  # in fixed-point units: past it, a gain's cross product can overflow when squared

Ints = Pointer[np.int64]


@helper
def _weigh_levels(worker: Worker, node: Node, feature: Feature) -> tuple[int, float]:
    """Write each level's pull and sums to the scratch planes.

    Returns how many levels the node has, and a little more than giving each its own leaf would gain.
    """
    slot_gradients, slot_hessians, slot_counts, count_mask = planes_of(worker.histograms, node)
    levels, size, l2 = worker.search.levels, worker.search.level_plane_size, worker.tree.l2
    mean, smoothing = node.gradient / node.hessian, CATEGORY_SMOOTHING * (node.hessian / node.n_rows)
    n_present, spread, first, numbers = 0, splat(0.0, LANES), 0, lane_numbers(LANES)
    while first <= feature.n_bins:
        at, follows = feature.first_candidate + first, numbers > -first
        gradient = load(slot_gradients, at, LANES) - where(follows, load(slot_gradients, at - 1, LANES), 0)
        hessian = load(slot_hessians, at, LANES) - where(follows, load(slot_hessians, at - 1, LANES), 0)
        count = load(slot_counts, at, LANES) - where(follows, load(slot_counts, at - 1, LANES), 0)
        count = where(numbers <= feature.n_bins - first, count & count_mask, 0)
        weight = to_float((hessian - count) >> COUNT_BITS)
        excess = to_float(gradient) - mean * weight
        store(levels, first, bits_of(excess / (weight + smoothing) + 0.0))
        store(levels + 2 * size, first, gradient)
        store(levels + 3 * size, first, hessian)
        store(levels + 4 * size, first, count)
        spread = spread + where(count > 0, excess * excess / (weight + _TINY), 0.0)
        n_present, first = n_present + count_true(count > 0), first + LANES
    most = mean * node.gradient * (l2 / (node.hessian + l2) + _TINY)
    for i in range(LANES):
        most += lane(spread, i)
    return n_present, 1.001 * most


@kernel
def scan_categories(worker: Worker, node: Node, split: Split, words: Ints) -> int:
    """Improve on `split`. NaN is a level; those that the node lacks go with its larger child."""
    tree, histograms, search = worker.tree, worker.histograms, worker.search
    size, keys = search.level_plane_size, search.levels
    ordered, gradients, hessians, counts = keys + size, keys + 2 * size, keys + 3 * size, keys + 4 * size
    search.gradients, search.hessians, search.counts = keys + 5 * size, keys + 6 * size, keys + 7 * size
    search.count_mask = -1
    can_skip = tree.l2 < _LARGEST_L2 and not bool(tree.rules.monotonic)  # a monotonic bound can add to a gain
    for place in range(histograms.n_numeric, histograms.n_scanned):
        number = histograms.scanned[place]
        if not may_split(worker, node, place):
            continue
        n_present, most = _weigh_levels(worker, node, tree.features[number])
        if can_skip and charged(most, n_present, tree.noise) < split.gain:
            continue  # spares the sort
        n_levels, n_keys = tree.features[number].n_bins, 0
        for level in range(n_levels + 1):
            keys[n_keys] = (order_key(keys[level]) & ~_LEVEL_MASK) | level
            n_keys += counts[level] != 0
        sort_keys(keys, n_present, ordered)
        gradient = hessian = count = 0
        for i in range(n_present):
            level = ordered[i] & _LEVEL_MASK
            search.gradients[i] = gradient = gradient + gradients[level]
            search.hessians[i] = hessian = hessian + hessians[level]
            search.counts[i] = count = count + counts[level]
        search.gain, search.spans[0], search.spans[1], search.spans[2] = 0.0, 0, n_present - 1, 0
        best = search.scan(search, tree, node, 1)
        search.gain = charged(search.gain, n_present, tree.noise)
        if best >= 0 and (search.gain > split.gain or (search.gain == split.gain and number < split.feature)):
            take_candidate(search, best, number, split)
            split.bin, split.missing_left = 0, 2 * split.left_rows > node.n_rows
            fill_bytes(words, (n_levels + 63) >> 6, 255 * split.missing_left)
            absent_left = split.missing_left
            for i in range(n_present):
                level, goes_left = ordered[i] & _LEVEL_MASK, as_int(i <= best)
                if level == n_levels:
                    split.missing_left = goes_left
                else:
                    words[level >> 6] ^= (goes_left ^ absent_left) << (level & 63)
    return 0
