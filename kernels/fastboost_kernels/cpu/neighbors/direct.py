"""Answers a few queries straight from dense rows, with no index.

Plain float64 sums only filter. A row that may be in an answer is measured as the index would measure it.
"""

import math
from typing import Any

import numpy as np

from ...records import Pointer, Record, Step, record
from ..compiler import helper, kernel_family
from ..memory import pointer_to, prefetch
from ..simd import load, lowest_bit, mask_bits, splat
from .distances import is_safe, larger, make_unit, value_of
from .state import CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN, SQUARED, Answers, Matrix, Tree
from .vectors import lane_sum, load_floats

QUERIES, ROWS = 8, 4  # of a tile: a lane for each query, and a sum for each row
_BYTES_AHEAD = 2048  # of the rows, that are fetched beyond the next tile


@record
class Pass(Record):
    """One thread's pass over some of the rows. Queries fill whole tiles."""

    rows: Matrix
    tree: Tree  # only `measure`, `width` and the rows: under cosine, one row at `unit_row`
    answers: Answers
    source: Matrix
    n_queries: int
    rounding: float
    floor: float  # more than a sum can err by, beyond `rounding` of itself
    points: Pointer[np.float64]
    columns: Pointer[np.float64]  # for each tile and column, the queries' values
    limits: Pointer[np.float64]  # a row with a greater sum is not in the query's answer
    values: Pointer[np.float64]  # of a tile's rows, if they are float32
    unit_row: Pointer[np.float64]
    row: Pointer[np.int32]  # the one that is measured
    measured: Pointer[np.float64]
    offer: Step


@helper
def _take_queries(state: Pass) -> bool:
    """Whether they are finite."""
    width, zero = state.tree.width, 0.0
    for query in range(-(-state.n_queries // QUERIES) * QUERIES):
        is_real, lane = query < state.n_queries, query % QUERIES
        for j in range(width):
            value = value_of(state.source, query, j) if is_real and j < state.source.n_columns else 0.0
            state.points[query * width + j] = value
            state.columns[(query - lane) * width + j * QUERIES + lane] = value
            zero += value * 0.0
        state.limits[query] = math.inf
    return zero == 0


@helper
def _as_float64(state: Pass, first: int, count: int) -> Pointer[np.float64]:
    matrix = state.rows
    if not matrix.is_float32:
        return pointer_to(matrix.start, np.float64) + first * matrix.n_columns
    source, out = pointer_to(matrix.start, np.float32) + first * matrix.n_columns, state.values
    for at in range(count * matrix.n_columns):
        out[at] = source[at]
    return out


@helper
def _add(metric: int, sums: Any, column: Any, value: float) -> Any:
    if metric == COSINE:
        return sums + column * value
    gaps = column - value
    if metric == MANHATTAN:
        return sums + larger(gaps, 0.0 - gaps)
    return larger(larger(gaps, 0.0 - gaps), sums) if metric == CHEBYSHEV else sums + gaps * gaps


@helper
def _per_length(metric: int, row: Pointer[np.float64], n_columns: int) -> float:
    """NaN where the squares leave float64's range, so that the row is measured."""
    squares = splat(0.0, 8)
    for j in range(0, n_columns if metric == COSINE else 0, 8):
        values = load_floats(row, j, n_columns - j)
        squares = squares + values * values
    total = lane_sum(squares)
    return 1 / math.sqrt(total) if is_safe(total) else math.nan


@helper
def _too_far(metric: int, sums: Any, per_length: float, limits: Any) -> int:
    return mask_bits((1.0 - sums * per_length if metric == COSINE else sums) > limits)


@helper
def _offer(metric: int, state: Pass, query: int, row: int) -> None:
    tree, answers, n_columns = state.tree, state.answers, state.rows.n_columns
    state.row[0] = 0 if metric == COSINE else row
    if metric == COSINE:  # as `distances.unit_rows` makes it
        for j in range(n_columns):
            state.unit_row[j] = value_of(state.rows, row, j)
        state.unit_row[n_columns] = 0.0 if make_unit(state.unit_row, n_columns) else 1.0
    tree.measure(tree, state.points + query * tree.width, state.row, 1, state.measured)
    state.row[0] = row
    state.offer(answers, query, state.measured, state.row, 1, 0, 0)
    worst = answers.distances[query * answers.k]
    state.limits[query] = (worst * worst if metric == EUCLIDEAN else worst) * state.rounding + state.floor


@kernel_family((EUCLIDEAN, SQUARED, MANHATTAN, CHEBYSHEV, COSINE))
def pass_over(metric: int) -> Any:
    def run(state: Pass, start: int, stop: int) -> int:
        """Returns 1 if a query is not finite."""
        matrix, n_columns = state.rows, state.rows.n_columns
        item_bytes = 8 >> matrix.is_float32
        if not _take_queries(state):
            return 1
        for query in range(state.n_queries):
            state.offer(state.answers, query, state.measured, state.row, 0, 1, 0)
        for first in range(start, stop, ROWS):
            last = min(stop - first, ROWS) - 1
            r0 = _as_float64(state, first, last + 1)
            r1, r2, r3 = r0 + min(1, last) * n_columns, r0 + min(2, last) * n_columns, r0 + last * n_columns
            p0, p1 = _per_length(metric, r0, n_columns), _per_length(metric, r1, n_columns)
            p2, p3 = _per_length(metric, r2, n_columns), _per_length(metric, r3, n_columns)
            ahead = pointer_to(
                matrix.start + (first + ROWS) * n_columns * item_bytes + _BYTES_AHEAD, np.uint8
            )
            for query in range(0, state.n_queries, QUERIES):
                columns = state.columns + query * state.tree.width
                s0 = s1 = s2 = s3 = splat(0.0, QUERIES)
                for j in range(n_columns):
                    prefetch(ahead, j * ROWS * item_bytes)
                    column = load(columns, j * QUERIES, QUERIES)
                    s0, s1 = _add(metric, s0, column, r0[j]), _add(metric, s1, column, r1[j])
                    s2, s3 = _add(metric, s2, column, r2[j]), _add(metric, s3, column, r3[j])
                limits = load(state.limits, query, QUERIES)
                far = _too_far(metric, s0, p0, limits) | _too_far(metric, s1, p1, limits) << 8
                far |= _too_far(metric, s2, p2, limits) << 16 | _too_far(metric, s3, p3, limits) << 24
                real = ((1 << min(state.n_queries - query, QUERIES)) - 1) * (0x01010101 >> 8 * (3 - last))
                bits = real & ~far  # a byte for each row
                while bits:
                    _offer(metric, state, query + (lowest_bit(bits) & 7), first + (lowest_bit(bits) >> 3))
                    bits &= bits - 1
        for query in range(state.n_queries):
            state.offer(state.answers, query, state.measured, state.row, 0, 0, 1)
        return 0

    return run
