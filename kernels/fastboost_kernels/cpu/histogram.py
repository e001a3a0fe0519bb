"""Histograms: each shard adds its rows of a node to cells."""

import numpy as np

from ..records import Pointer
from .compiler import helper, kernel
from .memory import load_acquire, pointer_to, prefetch
from .simd import LANES, lane_numbers, load, splat, store
from .state import COUNT_MASK, Histograms, Node, Panel, Shard

BYTE_STRIDE = 260  # cells for each byte column: at 256, the same bin of every column would share a cache set
AHEAD = 48  # rows to prefetch; the row list is padded by as many

Ints = Pointer[np.int64]
RowList = Pointer[np.int32]


@helper
def add_to_cell(cells: Ints, cell: int, pair: Ints) -> None:
    """One 128-bit add updates the gradient, the hessian and the count."""
    store(cells, 2 * cell, load(cells, 2 * cell, 2) + pair)


@helper
def _prefetch_row(codes: Pointer[np.uint8], width: int, pairs: Ints, row: int) -> None:
    prefetch(codes, row * width)
    prefetch(codes, row * width + width - 1)
    prefetch(pairs, 2 * row)


@kernel
def add_byte_rows(panel: Panel, rows: RowList, n_rows: int, pairs: Ints, cells: Ints) -> int:
    """Two rows share each pass over the columns. An odd one out is joined by a row that adds nothing."""
    codes, width, i = panel.codes, panel.width, 0
    while i < n_rows:
        _prefetch_row(codes, width, pairs, rows[i + AHEAD - 1])
        _prefetch_row(codes, width, pairs, rows[i + AHEAD])
        pair, row_codes = load(pairs, 2 * rows[i], 2), codes + rows[i] * width
        next_pair, next_codes = splat(0, 2), row_codes
        if i + 1 < n_rows:
            next_pair, next_codes = load(pairs, 2 * rows[i + 1], 2), codes + rows[i + 1] * width
        for column in range(width):
            add_to_cell(cells + 2 * BYTE_STRIDE * column, row_codes[column], pair)
            add_to_cell(cells + 2 * BYTE_STRIDE * column, next_codes[column], next_pair)
        i += 2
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
            add_to_cell(cells, stride * column + codes[row], pair)
    return 0


@kernel
def add_sparse_rows(panel: Panel, rows: RowList, n_rows: int, pairs: Ints, cells: Ints) -> int:
    stored_cells, row_start = pointer_to(panel.codes, np.uint32), panel.index
    for i in range(n_rows):
        row = rows[i]
        prefetch(row_start, rows[i + AHEAD])
        prefetch(pairs, 2 * rows[i + AHEAD])
        soon = rows[i + AHEAD // 4]
        prefetch(stored_cells, row_start[soon])
        prefetch(stored_cells, row_start[soon + 1] - 1)
        pair = load(pairs, 2 * row, 2)
        for stored in range(row_start[row], row_start[row + 1]):
            add_to_cell(cells, stored_cells[stored], pair)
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
