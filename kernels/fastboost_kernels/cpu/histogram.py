"""Histograms: each shard adds its rows to cells, then each worker collects its features' candidate sums."""

import numpy as np

from ..records import Pointer
from .compiler import helper, kernel
from .memory import as_int, fill_bytes, load_acquire, pointer_to, prefetch
from .simd import LANES, lane_numbers, load, splat, store
from .state import COUNT_BITS, COUNT_MASK, Histograms, Node, Panel, Shard, Tree

BYTE_STRIDE = 260  # cells for each byte column: at 256, the same bin of every column would share a cache set
AHEAD = 16  # rows to prefetch; the row list is padded by as many

Ints = Pointer[np.int64]
RowList = Pointer[np.int32]


@helper
def _add_to_cell(cells: Ints, cell: int, pair: Ints) -> None:
    """One 128-bit add updates the gradient, the hessian and the count."""
    store(cells, 2 * cell, load(cells, 2 * cell, 2) + pair)


@kernel
def add_byte_rows(panel: Panel, rows: RowList, n_rows: int, pairs: Ints, cells: Ints) -> int:
    codes, width = panel.codes, panel.width
    for i in range(n_rows):
        later = rows[i + AHEAD]
        prefetch(codes, later * width)
        prefetch(codes, later * width + width - 1)
        prefetch(pairs, 2 * later)
        pair, row_codes = load(pairs, 2 * rows[i], 2), codes + rows[i] * width
        for column in range(width):
            _add_to_cell(cells + 2 * BYTE_STRIDE * column, row_codes[column], pair)
    return 0


@kernel
def add_wide_rows(panel: Panel, rows: RowList, n_rows: int, pairs: Ints, cells: Ints) -> int:
    """Two-byte codes are kept by column only."""
    columns, width, stride = panel.index, panel.width, panel.cell_stride
    for i in range(n_rows):
        row, later = rows[i], rows[i + AHEAD]
        prefetch(pairs, 2 * later)
        pair = load(pairs, 2 * row, 2)
        for column in range(width):
            codes = pointer_to(columns[column], np.uint16)
            prefetch(codes, later)
            _add_to_cell(cells, stride * column + codes[row], pair)
    return 0


@kernel
def add_sparse_rows(panel: Panel, rows: RowList, n_rows: int, pairs: Ints, cells: Ints) -> int:
    stored_cells, row_start = pointer_to(panel.codes, np.uint32), panel.index
    for i in range(n_rows):
        row = rows[i]
        prefetch(row_start, rows[i + AHEAD])
        prefetch(pairs, 2 * rows[i + AHEAD])
        prefetch(stored_cells, row_start[rows[i + AHEAD // 2]])
        pair = load(pairs, 2 * row, 2)
        for stored in range(row_start[row], row_start[row + 1]):
            _add_to_cell(cells, stored_cells[stored], pair)
    return 0


@kernel
def accumulate(histograms: Histograms, shard: Shard, node: Node) -> int:
    """Add the shard's rows of a node to this worker's cells."""
    cells, start = histograms.cells, node.start
    counts, count_lanes = cells + 2 * histograms.n_cells, (lane_numbers(LANES) & 1) * COUNT_MASK
    while start < node.stop and not load_acquire(histograms.stop, 0):
        n_rows = min(COUNT_MASK, node.stop - start)
        for number in range(histograms.n_panels):
            panel = histograms.panels[number]
            panel.add(panel, shard.rows + start, n_rows, shard.pairs, cells + 2 * panel.first_cell)
        if node.n_rows > COUNT_MASK:  # catch up with the cells' low bits before they can wrap
            for vector in range(2 * histograms.n_cells // LANES):
                so_far = load(counts, vector * LANES, LANES)
                added = (load(cells, vector * LANES, LANES) - so_far) & count_lanes
                store(counts, vector * LANES, so_far + added)
        start += n_rows
    return 0


@helper
def hessian_of(packed: int, count: int) -> int:
    """The shift is unsigned: a root's hessian may reach the top bit."""
    return as_int(np.uint64(packed - count) >> np.uint64(COUNT_BITS))


@helper
def planes_of(histograms: Histograms, node: Node) -> tuple[Ints, Ints, Ints, int]:
    """Gradients, hessians with counts, and where under what mask the counts can be read."""
    gradients = histograms.slots + 3 * histograms.plane_size * node.slot
    hessians = gradients + histograms.plane_size
    if node.n_rows > COUNT_MASK:
        return gradients, hessians, hessians + histograms.plane_size, -1
    return gradients, hessians, hessians, COUNT_MASK


@helper
def _drain_shards(histograms: Histograms, offset: int) -> None:
    """Sum and clear this worker's runs of every shard's cells, then unpack the bundles."""
    collected, zeros, end = histograms.collected, splat(0, LANES), 0
    for run in range(histograms.n_runs):
        first, length = offset + 2 * histograms.runs[2 * run], 2 * histograms.runs[2 * run + 1]
        for shard in range(histograms.n_shards):
            cells, i = pointer_to(histograms.shard_cells[shard], np.int64) + first, 0
            while i < length:
                so_far = load(collected, end + i, LANES) if shard else zeros
                store(collected, end + i, so_far + load(cells, i, LANES))
                store(cells, i, zeros)
                i += LANES
        end += length
    fill_bytes(collected + end, 2 * histograms.n_unbundled, 0)
    folds = histograms.folds
    for fold in range(histograms.n_folds):
        _add_to_cell(collected, folds[2 * fold + 1], load(collected, 2 * folds[2 * fold], 2))


@helper
def _cumulate(
    histograms: Histograms, tree: Tree, first_total: int, second_total: int, firsts: Ints, seconds: Ints
) -> None:
    """Each candidate's left sums: through each bin with NaN on the right, then again with it on the left."""
    for number in range(histograms.n_scanned):
        feature = tree.features[histograms.scanned[number]]
        cells, n_bins = histograms.collected + 2 * feature.first_cell, feature.n_bins
        first_out, second_out = firsts + feature.first_candidate, seconds + feature.first_candidate
        first = second = 0
        for b in range(feature.implied_bin):
            first_out[b] = first = first + cells[2 * b]
            second_out[b] = second = second + cells[2 * b + 1]
        first_missing, second_missing = cells[2 * n_bins], cells[2 * n_bins + 1]
        first, second, b = first_total - first_missing, second_total - second_missing, n_bins - 1
        while b >= feature.implied_bin:
            first_out[b], second_out[b] = first, second
            first, second, b = first - cells[2 * b], second - cells[2 * b + 1], b - 1
        for b in range(feature.n_candidates - n_bins):
            first_out[n_bins + b] = first_out[b] + first_missing
            second_out[n_bins + b] = second_out[b] + second_missing


@kernel
def collect(histograms: Histograms, tree: Tree, node: Node, sibling: Node) -> int:
    """Fill the node's slot from all shards' cells. Another node as `sibling` has it taken from its slot."""
    gradients, hessians, counts, count_mask = planes_of(histograms, node)
    plane = 1 if node.n_rows > COUNT_MASK else 0
    while plane >= 0:  # the counts go first, since they leave rubbish in the gradients
        _drain_shards(histograms, plane * 2 * histograms.n_cells)
        second_total = node.n_rows + (0 if plane else node.hessian << COUNT_BITS)
        _cumulate(histograms, tree, node.gradient, second_total, gradients, counts if plane else hessians)
        plane -= 1
    if sibling.slot != node.slot:
        other_gradients, other_hessians, other_counts, _ = planes_of(histograms, sibling)
        is_large, i = sibling.n_rows > COUNT_MASK, 0
        while i < histograms.plane_size:
            store(other_gradients, i, load(other_gradients, i, LANES) - load(gradients, i, LANES))
            store(other_hessians, i, load(other_hessians, i, LANES) - load(hessians, i, LANES))
            if is_large:
                store(other_counts, i, load(other_counts, i, LANES) - (load(counts, i, LANES) & count_mask))
            i += LANES
    return 0
