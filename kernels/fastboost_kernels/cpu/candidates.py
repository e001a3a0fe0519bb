"""From the shards' cells to a node's slot: the left sums of each candidate split of a worker's features."""

from typing import Any

import numpy as np

from ..records import Pointer
from .compiler import helper, kernel
from .histogram import add_to_cell
from .memory import as_int, fill_bytes, pointer_to
from .simd import lane, lane_numbers, load, shuffle, splat, store, where
from .state import CELL_BLOCK, COUNT_BITS, COUNT_MASK, Histograms, Node, Tree

_WIDTH = 2 * CELL_BLOCK  # a block of cells as one vector

Ints = Pointer[np.int64]

# Lanes 8 to 15 are those of a second vector.
_one_cell_up, _two_cells_up = shuffle(8, 9, 0, 1, 2, 3, 4, 5), shuffle(8, 9, 10, 11, 0, 1, 2, 3)
_swap_halves, _swap_neighbours = shuffle(4, 5, 6, 7, 0, 1, 2, 3), shuffle(2, 3, 0, 1, 6, 7, 4, 5)
_repeat_first, _repeat_last = shuffle(0, 1, 0, 1, 0, 1, 0, 1), shuffle(6, 7, 6, 7, 6, 7, 6, 7)
_firsts, _seconds = shuffle(0, 2, 4, 6), shuffle(1, 3, 5, 7)


@helper
def hessian_of(packed: int, count: int) -> int:
    """The shift is unsigned: a root's hessian may reach the top bit."""
    return as_int(np.uint64(packed - count) >> np.uint64(COUNT_BITS))


@helper
def planes_of(histograms: Histograms, node: Node) -> tuple[Ints, Ints, Ints, int]:
    """Gradients, hessians with counts, and where under what mask the counts can be read."""
    gradients = histograms.slots + histograms.slot_size * node.slot
    hessians = gradients + histograms.plane_size
    if node.n_rows > COUNT_MASK:
        return gradients, hessians, hessians + histograms.plane_size, -1
    return gradients, hessians, hessians, COUNT_MASK


@helper
def stray_rows_of(histograms: Histograms, node: Node) -> Pointer[np.int32]:
    return histograms.stray_rows + histograms.n_scanned * node.slot


@helper
def _gather(histograms: Histograms, offset: int) -> None:
    """Move this worker's runs of the other shards' cells into its own, then unpack the bundles."""
    own, runs, folds = histograms.cells + offset, histograms.runs, histograms.folds
    for other in range(histograms.n_others):
        cells = pointer_to(histograms.other_cells[other], np.int64) + offset
        for run in range(histograms.n_runs):
            i, stop = 2 * runs[2 * run], 2 * (runs[2 * run] + runs[2 * run + 1])
            while i < stop:
                store(own, i, load(own, i, _WIDTH) + load(cells, i, _WIDTH))
                store(cells, i, splat(0, _WIDTH))
                i += _WIDTH
    for fold in range(histograms.n_folds):
        add_to_cell(own, folds[2 * fold + 1], load(own, 2 * folds[2 * fold], 2))
    for run in range(histograms.n_bundled_runs):
        fill_bytes(own + 2 * runs[2 * run], 2 * runs[2 * run + 1], 0)


@helper
def _take_from(plane: Ints, at: int, sums: Any) -> None:
    store(plane, at, load(plane, at, CELL_BLOCK) - sums)


@helper
def _cumulate(histograms: Histograms, tree: Tree, node: Node, sibling: Node, is_counting: int) -> None:
    """Sum up through each bin with NaN on the right, then with it on the left. Leaves the cells at zero."""
    gradients, hessians, counts, _ = planes_of(histograms, node)
    other_gradients, other_hessians, other_counts, _ = planes_of(histograms, sibling)
    strays, other_strays = stray_rows_of(histograms, node), stray_rows_of(histograms, sibling)
    has_sibling, min_rows = sibling.slot != node.slot, tree.rules.min_rows
    has_counts = is_counting or node.n_rows <= COUNT_MASK
    takes_counts = has_counts and sibling.n_rows > COUNT_MASK
    count_mask, second_plane = (-1, counts) if is_counting else (COUNT_MASK, hessians)
    zeros, numbers = splat(0, _WIDTH), lane_numbers(_WIDTH)
    second_total = node.n_rows + (0 if is_counting else node.hessian << COUNT_BITS)
    total = where((numbers & 1) == 0, splat(node.gradient, _WIDTH), second_total)
    all_cells = histograms.cells + is_counting * 2 * histograms.n_cells
    for place in range(histograms.n_scanned):
        feature = tree.features[histograms.scanned[place]]
        cells, stop, implied = (
            all_cells + 2 * feature.first_cell,
            2 * feature.n_cells,
            2 * feature.implied_bin,
        )
        found, i = zeros, 0
        while i < stop:
            found, i = found + load(cells, i, _WIDTH), i + _WIDTH
        found = found + _swap_halves(found, found)
        found = found + _swap_neighbours(found, found)
        if has_counts:
            strays[place] = (lane(found, 1) - cells[implied + 1]) & count_mask
            if has_sibling:
                other_strays[place] -= strays[place]
        fills, subtracts = strays[place] >= min_rows, has_sibling and other_strays[place] >= min_rows
        if not (fills or subtracts):
            fill_bytes(cells, stop, 0)
            continue
        first, n_bins, n_cells = feature.first_candidate, feature.n_bins, feature.n_cells
        start = load(cells, 2 * n_bins, 2)
        start, lacking = _repeat_first(start, start), total - found
        n_passes = 1 + (feature.n_candidates > n_cells)
        while n_passes:
            n_passes -= 1  # the pass with NaN on the left goes first, and keeps the cells
            so_far, at, i = start if n_passes else zeros, first + n_passes * n_cells, 0
            while i < stop:
                block = load(cells, i, _WIDTH)
                block = block + _one_cell_up(block, zeros)
                block = block + _two_cells_up(block, zeros)
                sums = so_far + block + where(numbers >= implied - i, lacking, zeros)
                so_far = so_far + _repeat_last(block, block)
                if n_passes:
                    sums = where(numbers < 2 * n_bins - i, sums, zeros)
                else:
                    store(cells, i, zeros)
                firsts, seconds = _firsts(sums, sums), _seconds(sums, sums)
                if fills:
                    store(gradients, at, firsts)
                    store(second_plane, at, seconds)
                if subtracts and takes_counts:
                    _take_from(other_counts, at, seconds & count_mask)
                if subtracts and not is_counting:
                    _take_from(other_gradients, at, firsts)
                    _take_from(other_hessians, at, seconds)
                at, i = at + CELL_BLOCK, i + _WIDTH


@kernel
def collect(histograms: Histograms, tree: Tree, node: Node, sibling: Node) -> int:
    """Fill the node's slot from all shards' cells. Another node as `sibling` has it taken from its slot."""
    is_counting = as_int(node.n_rows > COUNT_MASK)
    while is_counting >= 0:  # a large node's counts go first, since they leave rubbish in the gradients
        _gather(histograms, is_counting * 2 * histograms.n_cells)
        _cumulate(histograms, tree, node, sibling, is_counting)
        is_counting -= 1
    return 0
