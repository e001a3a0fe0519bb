"""Rows and queries on a leaf's int16 grid, and what a score there proves about a length.

`docs/neighbors.md` derives the bounds. Lengths here are in grid steps until they are divided by the scale.
"""

import math
from typing import Any

import numpy as np

from ...records import Pointer
from ..arithmetic import ROUNDER
from ..compiler import helper, kernel
from ..memory import as_int, fill_bytes, pointer_to
from ..shuffles import convert
from ..simd import bits_of, load, splat, store
from .cells import write_centre
from .distances import AHEAD, eight_of, fetch, larger, smaller
from .state import CHEBYSHEV, EUCLIDEAN, MANHATTAN, TOP, Cell, Query, Tree
from .vectors import PANEL, lane_max, lane_sum

_FINEST_SCALE = 2.0**1000
_LONGEST_QUERY = 32000.0  # it fits int16, and its product with a row fits int32
_FURTHEST_QUERY = 2.0**44
_PADDING_SCORE = 0x3FFF7FFF  # high under every norm
_SLACK = 0.01  # covers float64's own rounding of coordinates and of the bounds


@helper
def _put(codes: Pointer[np.int16], column: int, steps: Any) -> Any:
    """Store eight coordinates as the nearest whole numbers, and return those."""
    shifted = steps + ROUNDER
    store(codes, column, convert(bits_of(shifted), np.int16))
    return shifted - ROUNDER


@helper
def fractions(values: Any) -> Any:
    """Above zero where a value is not a whole number."""
    off = (values + ROUNDER) - ROUNDER - values
    return larger(off, 0.0 - off)


@kernel
def pack_leaves(tree: Tree, first: int, stop: int, codes: Pointer[np.int16]) -> None:
    """Write the leaves' frames and panels. `codes` has room for PANEL points."""
    width, n_pairs, matrix, norm = tree.width, tree.n_pairs, tree.rows, tree.norm
    pairs = pointer_to(codes, np.int32)
    for number in range(first, stop):
        cell = tree.cells[number]
        if cell.left:
            continue
        low, rows, count = tree.frames + 3 * width * number, tree.order + cell.start, cell.stop - cell.start
        high, centre = low + width, low + 2 * width
        write_centre(tree, cell, centre)
        for j in range(width):
            low[j] = high[j] = centre[j]
        scale = cell.scale = min(tree.levels / cell.radius, _FINEST_SCALE)
        panel = tree.panels + cell.first_panel * (n_pairs + 1) * PANEL
        off = splat(0.0, 8)
        for start in range(0, count, PANEL):
            size = min(count - start, PANEL)
            for i in range(size):
                fetch(matrix, rows[min(start + i + AHEAD, count - 1)])
                sums = splat(0.0, 8)
                for j in range(0, width, 8):
                    values = eight_of(matrix, rows[start + i], j)
                    off = off + fractions(values)
                    store(low, j, smaller(load(low, j, 8), values))
                    store(high, j, larger(load(high, j, 8), values))
                    steps = _put(codes + i * width, j, (values - load(centre, j, 8)) * scale)
                    sums = sums + (steps * steps if norm == EUCLIDEAN else steps)
                total = as_int(lane_sum(sums)) if scale else 0
                panel[i] = total >> 1 if norm == EUCLIDEAN else -total if norm == MANHATTAN else 0
            fill_bytes(codes + size * width, (PANEL - size) * width, 0)
            for i in range(size, PANEL):
                panel[i] = _PADDING_SCORE
            for pair in range(n_pairs):
                for i in range(PANEL):
                    panel[(pair + 1) * PANEL + i] = pairs[i * (width >> 1) + pair]
            panel = panel + (n_pairs + 1) * PANEL
        if lane_sum(off):
            tree.has_fractions = 1


@helper
def _place_euclidean(tree: Tree, scale: float, centre: Any, point: Any, codes: Any, query: Query) -> float:
    """The score is half the row's squared length less its product with the query, over 2**shift."""
    squares = whole = splat(0.0, 8)
    for j in range(0, tree.width, 8):
        steps = (load(centre, j, 8) - load(point, j, 8)) * scale
        rounded = _put(codes, j, steps)
        squares, whole = squares + steps * steps, whole + rounded * rounded
    square, half_diagonal = lane_sum(squares), 0.5 * tree.root_columns
    if square <= _LONGEST_QUERY**2:
        query.base, query.gain, query.spread = lane_sum(whole), 2.0, 2.0
        query.error = 2 * half_diagonal + _SLACK
    elif square < _FURTHEST_QUERY**2:
        query.shift = ((bits_of(square / _LONGEST_QUERY**2) >> 52) - 1021) >> 1
        coarse = 1 / (1 << query.shift)
        for j in range(0, tree.width, 8):
            _put(codes, j, (load(centre, j, 8) - load(point, j, 8)) * scale * coarse)
        query.base, query.gain, query.error = square, 2 / coarse, half_diagonal + _SLACK
        query.spread = query.gain * (half_diagonal * (tree.levels + half_diagonal) + 2)
    return square / _FURTHEST_QUERY**2


@helper
def _clamped(steps: Any, bound: float) -> Any:
    return smaller(larger(steps, splat(-bound, 8)), splat(bound, 8))


@helper
def _place_nearer(tree: Tree, scale: float, centre: Any, point: Any, codes: Any, query: Query) -> float:
    """A far query moves in, in a way that shortens its Manhattan or Chebyshev length to every row alike."""
    sums = moves = widest = splat(0.0, 8)
    for j in range(0, tree.width if tree.norm == CHEBYSHEV else 0, 8):
        steps = (load(point, j, 8) - load(centre, j, 8)) * scale
        widest = larger(larger(steps, 0.0 - steps), widest)
    excess = max(lane_max(widest) - 3 * tree.levels, 0.0)
    for j in range(0, tree.width, 8):
        steps = (load(point, j, 8) - load(centre, j, 8)) * scale
        inside = _clamped(steps, tree.levels) if tree.norm == MANHATTAN else steps - _clamped(steps, excess)
        sums, moves = sums + _put(codes, j, inside), moves + larger(steps - inside, inside - steps)
    if tree.norm == MANHATTAN:
        query.base, query.error = lane_sum(moves) - lane_sum(sums), tree.rows.n_columns * (1 + _SLACK)
    else:
        query.base, query.error = excess, 1 + _SLACK
    return lane_sum(moves) / _FURTHEST_QUERY


@helper
def place(tree: Tree, number: int, point: Any, codes: Any, query: Query) -> None:
    """Put a query on a leaf's grid."""
    scale, centre = tree.cells[number].scale, tree.frames + (3 * number + 2) * tree.width
    query.unit, query.shift, query.gain, query.spread = 1 / scale, 0, 1.0, 0.0
    if tree.norm == EUCLIDEAN:
        remoteness = _place_euclidean(tree, scale, centre, point, codes, query)
    else:
        remoteness = _place_nearer(tree, scale, centre, point, codes, query)
    if not (remoteness < 1 and scale):  # the scores will prove nothing
        fill_bytes(codes, tree.width, 0)
        query.base, query.spread, query.error = 0.0, 0.0, math.inf


@helper
def bounds(tree: Tree, query: Query, score: int) -> tuple[float, float]:
    """Between these lies the length from a query to a row with this score."""
    if query.error == math.inf:
        return 0.0, math.inf
    low = high = query.base + query.gain * score
    if tree.norm == EUCLIDEAN:
        low, high = math.sqrt(max(low - query.spread, 0.0)), math.sqrt(high + query.spread)
    return max(low - query.error, 0.0) * query.unit, (high + query.error) * query.unit


@helper
def score_limit(tree: Tree, cell: Cell, query: Query, reach: float) -> int:
    """A row with a higher score is out of this reach."""
    steps = reach * cell.scale + query.error
    if tree.norm == EUCLIDEAN:
        steps = steps * steps + query.spread
    limit = (steps - query.base) / query.gain + 1
    return as_int(max(limit, -TOP)) if limit < TOP - 1 else TOP - 1


@helper
def may_reach(tree: Tree, box: Pointer[np.float64], point: Pointer[np.float64], query: Query) -> bool:
    """Whether a cell's box is within reach. Gaps are in reaches, so their squares keep in range."""
    sums, width, norm = splat(0.0, 8), tree.width, tree.norm
    for j in range(0, width, 8):
        values = load(point, j, 8)
        gaps = (values - smaller(larger(values, load(box, j, 8)), load(box, width + j, 8))) * query.per_reach
        if norm == MANHATTAN:
            sums = sums + larger(gaps, 0.0 - gaps)
        else:
            sums = larger(gaps * gaps, sums) if norm == CHEBYSHEV else sums + gaps * gaps
    return not (lane_max(sums) if norm == CHEBYSHEV else lane_sum(sums)) > 1
