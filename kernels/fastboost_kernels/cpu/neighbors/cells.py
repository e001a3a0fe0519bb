"""Cuts the rows into cells. Any cut gives the same answers; a good one gives them sooner."""

import math

import numpy as np

from ...records import Pointer
from ..compiler import helper, kernel
from ..memory import copy_items, fill_bytes, pointer_to
from ..simd import load, lowest_bit, store
from .distances import eight_of, fetch, fetch_value, larger, smaller, value_of
from .selection import above, key_of, pad
from .state import Cell, Tree
from .vectors import PANEL

_SAMPLE = 32
_DEEPEST_PLANE = 48  # below this, cells are simply halved
_FEWEST_PEELED = 32
_WIDEST_RATIO = 32.0


@helper
def append_marked(source: Pointer[np.int32], bits: int, out: Pointer[np.int32], count: int) -> int:
    """Append the items whose bits are set. Unlike a store after each test, this keeps no load waiting."""
    while bits:
        out[count] = source[lowest_bit(bits)]
        count += 1
        bits &= bits - 1
    return count


@helper
def write_centre(tree: Tree, cell: Cell, centre: Pointer[np.float64]) -> None:
    """The median of three rows, column by column: one outlier does not move it."""
    rows, quarter = tree.order + cell.start, (cell.stop - cell.start) >> 2
    for j in range(0, tree.width, 8):
        a, b = eight_of(tree.rows, rows[quarter], j), eight_of(tree.rows, rows[2 * quarter], j)
        c = eight_of(tree.rows, rows[3 * quarter], j)
        store(centre, j, larger(smaller(a, b), smaller(larger(a, b), c)))


@helper
def _choose_plane(tree: Tree, cell: Cell, means: Pointer[np.float64], spreads: Pointer[np.float64]) -> float:
    """At a sample's mean, in the column where it spreads most. Returns how many spread about as much."""
    rows, count = tree.order + cell.start, cell.stop - cell.start
    fill_bytes(means, 2 * tree.width, 0)
    for i in range(_SAMPLE):
        fetch(tree.rows, rows[i * count // _SAMPLE])
    for is_second in range(2):
        sums = spreads if is_second else means
        for i in range(_SAMPLE):
            for j in range(0, tree.width, 8):
                values = eight_of(tree.rows, rows[i * count // _SAMPLE], j)
                if is_second:
                    values = larger(values - load(means, j, 8), load(means, j, 8) - values)
                store(sums, j, load(sums, j, 8) + values * (1 / _SAMPLE))
    column, n_wide = 0, 0.0
    for j in range(tree.rows.n_columns):
        column = j if spreads[j] > spreads[column] else column
    for j in range(tree.rows.n_columns):
        n_wide += (spreads[j] / spreads[column]) ** 2
    cell.column, cell.threshold = column, means[column]
    return n_wide


@helper
def _partition(tree: Tree, cell: Cell, lengths: Pointer[np.float64], spare: Pointer[np.int32]) -> int:
    """By the cell's column or, if it has none, by `lengths`. Each side keeps its order."""
    rows, count, n_left, n_right = tree.order + cell.start, cell.stop - cell.start, 0, 0
    matrix, column, threshold = tree.rows, cell.column, cell.threshold
    for first in range(0, count, 64):
        size, bits = min(count - first, 64), 0
        for i in range(size):
            fetch_value(matrix, rows[min(first + i + 64, count - 1)], max(column, 0))
            value = value_of(matrix, rows[first + i], column) if column >= 0 else lengths[first + i]
            bits |= (value > threshold) << i
        n_right = append_marked(rows + first, bits, spare, n_right)
        n_left = append_marked(rows + first, ~bits & ~(-2 << (size - 1)), rows, n_left)
    copy_items(rows + n_left, spare, n_right)
    return n_left


@kernel
def cut_cells(
    tree: Tree, first: int, stop: int, depth: int, floats: Pointer[np.float64], spare: Pointer[np.int32]
) -> None:
    """`spare` is as long as `order`. `floats` has room for three points and twice `most_rows + PANEL`."""
    lengths = floats + tree.width
    keys = pointer_to(floats + (3 * tree.width + tree.most_rows), np.int32)
    for number in range(first, stop):
        cell = tree.cells[number]
        count, is_cut = cell.stop - cell.start, False
        if count > tree.fewest_rows:
            # Boxes rule out less as more columns matter, and then small leaves only cost.
            n_wide = _choose_plane(tree, cell, floats, lengths)
            is_cut = count > tree.most_rows or count > tree.fewest_rows * (n_wide / 2.5) ** 2
        if not is_cut:
            write_centre(tree, cell, floats)
            tree.euclidean(tree, floats, tree.order + cell.start, count, lengths)
            radius = 0.0
            for i in range(count):
                radius, keys[i] = max(radius, lengths[i]), key_of(lengths[i])
            cell.radius, cell.column = radius, -1
            if count < _FEWEST_PEELED or depth > 2 * _DEEPEST_PLANE:
                continue
            # Far rows would make the grid too coarse for the rest, so they get a cell of their own.
            n_panels = pad(keys, count)
            near = above(tree.kth_bound(keys, n_panels, count >> 3, keys + n_panels * PANEL))
            if not near * _WIDEST_RATIO < radius < math.inf:
                continue
            cell.threshold = near * (_WIDEST_RATIO / 2)
        elif depth >= _DEEPEST_PLANE:
            cell.threshold = math.inf
        n_left = _partition(tree, cell, lengths, spare + cell.start)
        if n_left == 0 or n_left == count:
            n_left, cell.column = count >> 1, -1
        cell.middle = cell.start + n_left


@kernel
def add_children(tree: Tree, first: int, stop: int) -> None:
    """Give the cells that were cut their children, and the others their panels."""
    for number in range(first, stop):
        cell = tree.cells[number]
        if cell.middle:
            cell.left = tree.n_cells
            left, right = tree.cells[cell.left], tree.cells[cell.left + 1]
            left.start, left.stop, right.start, right.stop = cell.start, cell.middle, cell.middle, cell.stop
            tree.n_cells += 2
        else:
            cell.first_panel = tree.n_panels
            tree.n_panels += (cell.stop - cell.start + PANEL - 1) // PANEL


@kernel
def join_boxes(tree: Tree) -> None:
    width = tree.width
    for number in range(tree.n_cells - 1, -1, -1):
        if tree.cells[number].left:
            box, left = tree.frames + 3 * width * number, tree.frames + 3 * width * tree.cells[number].left
            for j in range(0, width, 8):
                store(box, j, smaller(load(left, j, 8), load(left, 3 * width + j, 8)))
                store(box, width + j, larger(load(left, width + j, 8), load(left, 4 * width + j, 8)))
