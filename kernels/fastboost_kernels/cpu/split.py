"""The best split of a node among a worker's features. Ties go to the first feature and candidate."""

from typing import Any

import numpy as np

from ..records import Pointer
from .arithmetic import to_float
from .candidates import hessian_of, planes_of, stray_rows_of
from .compiler import helper, kernel
from .simd import LANES, bits_of, count_true, float_from_bits, lane_numbers, largest, load, splat, where
from .state import COUNT_BITS, NO_FEATURE, Node, Search, Split, Tree, Worker


@helper
def _bounded_value(gradient: Any, curvature: Any, node: Node) -> Any:
    value = (0.0 - gradient) / curvature
    return where(value < node.lower, node.lower, where(value > node.upper, node.upper, value))


@kernel
def scan_candidates(search: Search, tree: Tree, node: Node, n_spans: int) -> int:
    """The first candidate in `search.spans` with the most gain, if that beats `search.gain`; else -1.

    A gain is twice the drop in the loss's quadratic model. Without bounds it comes from a cross product,
    which is exactly zero in a pure node and loses nothing to a large common gradient.
    """
    gradients, hessians, counts = search.gradients, search.hessians, search.counts
    gradient, hessian, l2, min_hessian = float(node.gradient), float(node.hessian), tree.l2, tree.min_hessian
    min_rows, max_rows, count_mask = tree.rules.min_rows, node.n_rows - tree.rules.min_rows, search.count_mask
    is_bounded = bool(tree.rules.monotonic)
    factor = 1.0 / (hessian + 2.0 * l2)
    unsplit = gradient * gradient * (l2 / (hessian + l2)) * factor
    if is_bounded:
        unsplit = -node.value * (2.0 * gradient + (hessian + l2) * node.value)
    best_gain, best, numbers = splat(search.gain, LANES), splat(-1, LANES), lane_numbers(LANES)
    bar = 0.0  # a little under the best gain so far, in terms that need no division
    for span in range(n_spans):
        start, stop, sign = search.spans[3 * span], search.spans[3 * span + 1], search.spans[3 * span + 2]
        start -= LANES
        while (start := start + LANES) < stop:
            n_left = load(counts, start, LANES) & count_mask
            left_gradient = to_float(load(gradients, start, LANES))
            left_hessian = to_float((load(hessians, start, LANES) - n_left) >> COUNT_BITS)
            right_gradient, right_hessian = gradient - left_gradient, hessian - left_hessian
            left_curvature, right_curvature = left_hessian + l2, right_hessian + l2
            cross = left_gradient * right_curvature - right_gradient * left_curvature
            curvatures = left_curvature * right_curvature
            if (
                count_true((cross * cross < bar * curvatures) | (n_left < min_rows) | (n_left > max_rows))
                == LANES
            ):
                continue
            is_valid = (n_left >= min_rows) & (n_left <= max_rows) & (numbers < stop - start)
            is_valid = is_valid & (left_hessian >= min_hessian) & (right_hessian >= min_hessian)
            if is_bounded:
                left = _bounded_value(left_gradient, left_curvature, node)
                right = _bounded_value(right_gradient, right_curvature, node)
                is_valid = is_valid & (
                    ((left < right) & (numbers * 0 <= sign)) | ((left > right) & (numbers * 0 >= sign))
                )
                left_loss = left * (2.0 * left_gradient + left_curvature * left)
                gain = 0.0 - (left_loss + right * (2.0 * right_gradient + right_curvature * right)) - unsplit
                gain = where(is_valid, gain, 0.0)
            else:
                gain = where(is_valid, cross * cross / curvatures * factor - unsplit, 0.0)
            is_better = gain > best_gain
            best_gain, best = where(is_better, gain, best_gain), where(is_better, numbers + start, best)
            if not is_bounded:
                bar = (float_from_bits(largest(bits_of(best_gain))) + unsplit) * (
                    0.999999 * (hessian + 2.0 * l2)
                )
    top = largest(bits_of(best_gain))  # positive floats order as their bits do
    search.gain = float_from_bits(top)
    return -largest(where(bits_of(best_gain) == top, 0 - best, -(2**62)))


@helper
def take_candidate(search: Search, candidate: int, feature: int, split: Split) -> None:
    split.gain, split.feature, split.left_gradient = search.gain, feature, search.gradients[candidate]
    split.left_rows = search.counts[candidate] & search.count_mask
    split.left_hessian = hessian_of(search.hessians[candidate], split.left_rows)


@helper
def may_split(worker: Worker, node: Node, place: int) -> bool:
    histograms, allowed = worker.histograms, worker.search.allowed
    has_rows = stray_rows_of(histograms, node)[place] >= worker.tree.rules.min_rows
    return has_rows and (allowed[histograms.scanned[place]] != 0 if allowed else True)


@helper
def _list_spans(worker: Worker, node: Node) -> int:
    """The candidates of the numeric features that may split the node, with neighbours joined."""
    tree, histograms, spans = worker.tree, worker.histograms, worker.search.spans
    monotonic, last, stop, last_sign = tree.rules.monotonic, -1, -1, 0
    for place in range(histograms.n_numeric):
        if may_split(worker, node, place):
            feature = tree.features[histograms.scanned[place]]
            sign = monotonic[histograms.scanned[place]] if monotonic else 0
            if feature.first_candidate != stop or sign != last_sign:
                last += 1
                spans[3 * last], spans[3 * last + 2] = feature.first_candidate, sign
            spans[3 * last + 1] = stop = feature.first_candidate + feature.n_candidates
            last_sign = sign
    return last + 1


@kernel
def find_split(worker: Worker, node: Node, split: Split, words: Pointer[np.int64]) -> int:
    """Write to `split`, and to `words` if it is categorical, the best split of a node that has its slot."""
    tree, histograms, search = worker.tree, worker.histograms, worker.search
    search.gradients, search.hessians, search.counts, search.count_mask = planes_of(histograms, node)
    search.gain, split.gain, split.feature = 0.0, 0.0, NO_FEATURE
    if search.allow_features:
        search.allow_features(tree, node, search.allowed)
    scanned, best = histograms.scanned, search.scan(search, tree, node, _list_spans(worker, node))
    if best >= 0:
        place, span = 0, histograms.n_numeric
        while span > 1:
            place += (span >> 1) * (tree.features[scanned[place + (span >> 1)]].first_candidate <= best)
            span -= span >> 1
        feature = tree.features[scanned[place]]
        take_candidate(search, best, scanned[place], split)
        split.missing_left = best - feature.first_candidate >= feature.n_cells
        split.bin = best - feature.first_candidate - split.missing_left * feature.n_cells
        if search.counts[feature.first_candidate + feature.n_bins - 1] & search.count_mask == node.n_rows:
            split.missing_left = 2 * split.left_rows > node.n_rows
    if search.scan_categories:
        search.scan_categories(worker, node, split, words)
    return 0
