"""Categorical splits: order a node's levels by their smoothed gradient, and scan them like numbers.

Ordering by the target flatters a split, by about what a random split gains for each level
past the second. The gain pays that back.
"""

import numpy as np

from ..records import Pointer
from ..rules import CATEGORY_FLOOR, CATEGORY_SMOOTHING
from .arithmetic import order_key
from .compiler import helper, kernel
from .histogram import hessian_of, planes_of
from .memory import as_int, copy_items, fill_bytes
from .simd import LANES, bits_of, count_true, load, splat, store
from .split import take_candidate
from .state import COUNT_BITS, Node, Split, Worker

N_LEVEL_PLANES = 8
_LEVEL_MASK = 0xFFFF  # a key's low bits are its level, which breaks ties
_MOST_COUNTED = 400

Ints = Pointer[np.int64]


@helper
def _sort_keys(keys: Ints, n: int, out: Ints) -> None:
    """Distinct keys. Counting the smaller ones has no branch; long lists are cut into runs and merged."""
    n_runs = (n + _MOST_COUNTED - 1) // _MOST_COUNTED
    store(keys, n, splat(2**63 - 1, LANES))
    for run in range(n_runs):
        start = run * _MOST_COUNTED
        stop = min(start + _MOST_COUNTED, n)
        for i in range(start, stop):
            key, place, j = keys[i], start, start
            while j < stop:
                place += count_true(load(keys, j, LANES) < key)
                j += LANES
            out[place] = key
    width = _MOST_COUNTED
    while width < n:
        copy_items(keys, out, n)
        for pair in range((n + 2 * width - 1) // (2 * width)):
            i = 2 * pair * width
            j = middle = min(i + width, n)
            stop = min(j + width, n)
            for place in range(i, stop):
                takes_first = j == stop or (i < middle and keys[i] < keys[j])
                out[place] = keys[i] if takes_first else keys[j]
                i, j = i + takes_first, j + 1 - takes_first
        width *= 2


@kernel
def scan_categories(worker: Worker, node: Node, split: Split, words: Ints) -> int:
    """Improve on `split`. NaN is a level; those that the node lacks go with its larger child."""
    tree, histograms, search = worker.tree, worker.histograms, worker.search
    slot_gradients, slot_hessians, slot_counts, count_mask = planes_of(histograms, node)
    size, keys = search.level_plane_size, search.levels
    ordered, gradients, hessians, counts = keys + size, keys + 2 * size, keys + 3 * size, keys + 4 * size
    search.gradients, search.hessians, search.counts = keys + 5 * size, keys + 6 * size, keys + 7 * size
    search.count_mask = -1
    mean, smoothing = node.gradient / node.hessian, CATEGORY_SMOOTHING * (node.hessian / node.n_rows)
    for place in range(histograms.n_numeric, histograms.n_scanned):
        number = histograms.scanned[place]
        if search.allow_features and not search.allowed[number]:
            continue
        feature = tree.features[number]
        n_levels, n_present = feature.n_bins, 0
        last_gradient = last_hessian = last_count = 0
        for level in range(n_levels + 1):
            gradient, hessian, count = node.gradient, (node.hessian << COUNT_BITS) + node.n_rows, node.n_rows
            if level < n_levels:
                at = feature.first_candidate + level
                gradient, hessian, count = slot_gradients[at], slot_hessians[at], slot_counts[at] & count_mask
            gradients[level], hessians[level] = gradient - last_gradient, hessian - last_hessian
            counts[level] = count - last_count
            keys[n_present] = level
            n_present += count != last_count
            last_gradient, last_hessian, last_count = gradient, hessian, count
        for i in range(n_present):
            level = keys[i]
            weight = float(hessian_of(hessians[level], counts[level]))
            pull = (gradients[level] - mean * weight) / (weight + smoothing)
            keys[i] = (order_key(bits_of(pull + 0.0)) & ~_LEVEL_MASK) | level
        _sort_keys(keys, n_present, ordered)
        gradient = hessian = count = 0
        for i in range(n_present):
            level = ordered[i] & _LEVEL_MASK
            search.gradients[i] = gradient = gradient + gradients[level]
            search.hessians[i] = hessian = hessian + hessians[level]
            search.counts[i] = count = count + counts[level]
        search.gain = 0.0
        best = search.scan(search, tree, node, 0, n_present - 1, 0)
        search.gain = max(search.gain - tree.noise * (n_present - 2), search.gain * CATEGORY_FLOOR)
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
