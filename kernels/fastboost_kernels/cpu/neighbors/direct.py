"""Answers a few Euclidean queries straight from the rows, until an index would have been cheaper."""

import numpy as np

from ...neighbors import Index, Metric, NotFiniteError, Plan, rounding_of
from ...once import cached
from ...records import Pointer, Record, Step, lined_up, record
from ..compiler import helper, kernel
from ..memory import pointer_to, prefetch
from ..simd import load, lowest_bit, mask_bits, splat
from . import distances
from .batches import team_for
from .dense import DenseIndex, as_matrix
from .distances import value_of
from .selection import offer
from .state import Answers, Matrix, Tree

_QUERIES, _ROWS = 8, 4  # of a tile: a lane for each query, and a sum for each row
_BYTES_AHEAD = 2048  # of the rows, that are fetched beyond the next tile
_FLOOR = 1e-300  # more than a sum of squares can lose to underflow
_MOST_BYTES = 2**20  # of queries, which stay in the cache while the rows pass


@record
class Pass(Record):
    """One thread's pass over some of the rows. Queries fill whole tiles."""

    tree: Tree  # only its rows and `measure`
    answers: Answers
    source: Matrix
    n_queries: int
    is_squared: int
    rounding: float
    points: Pointer[np.float64]
    columns: Pointer[np.float64]  # for each tile and column, the queries' values
    limits: Pointer[np.float64]  # a row with a greater sum of squares is not in the query's answer
    values: Pointer[np.float64]  # of a tile's rows, if they are float32
    row: Pointer[np.int32]  # the one that is measured
    measured: Pointer[np.float64]
    offer: Step


@helper
def _take_queries(state: Pass) -> bool:
    """Whether they are finite."""
    width, zero = state.tree.width, 0.0
    for query in range(-(-state.n_queries // _QUERIES) * _QUERIES):
        is_real, lane = query < state.n_queries, query % _QUERIES
        for j in range(width):
            value = value_of(state.source, query, j) if is_real and j < state.source.n_columns else 0.0
            state.points[query * width + j] = value
            state.columns[(query - lane) * width + j * _QUERIES + lane] = value
            zero += value * 0.0
        state.limits[query] = np.inf if is_real else -1.0
    return zero == 0


@helper
def _offer_marked(state: Pass, first_query: int, first_row: int, bits: int) -> None:
    """`bits` has a byte for each row of the tile."""
    tree, answers = state.tree, state.answers
    while bits:
        query = first_query + lowest_bit(bits) % _QUERIES
        state.row[0] = first_row + lowest_bit(bits) // _QUERIES
        tree.measure(tree, state.points + query * tree.width, state.row, 1, state.measured)
        state.offer(answers, query, state.measured, state.row, 1, 0, 0)
        worst = answers.distances[query * answers.k]
        state.limits[query] = (worst if state.is_squared else worst * worst) * state.rounding + _FLOOR
        bits &= bits - 1


@helper
def _as_float64(state: Pass, first: int, count: int) -> Pointer[np.float64]:
    matrix = state.tree.rows
    if not matrix.is_float32:
        return pointer_to(matrix.start, np.float64) + first * matrix.n_columns
    source, out = pointer_to(matrix.start, np.float32) + first * matrix.n_columns, state.values
    for at in range(count * matrix.n_columns):
        out[at] = source[at]
    return out


@kernel
def _pass_over(state: Pass, start: int, stop: int) -> int:
    """Returns 1 if a query is not finite. Sums here only filter: what may be near is measured as ever."""
    matrix, n_columns = state.tree.rows, state.tree.rows.n_columns
    item_bytes = 8 >> matrix.is_float32
    if not _take_queries(state):
        return 1
    for query in range(state.n_queries):
        state.offer(state.answers, query, state.measured, state.row, 0, 1, 0)
    for first in range(start, stop, _ROWS):
        last = min(stop - first, _ROWS) - 1
        r0 = _as_float64(state, first, last + 1)
        r1, r2, r3 = r0 + min(1, last) * n_columns, r0 + min(2, last) * n_columns, r0 + last * n_columns
        ahead = pointer_to(matrix.start + (first + _ROWS) * n_columns * item_bytes + _BYTES_AHEAD, np.uint8)
        for query in range(0, state.n_queries, _QUERIES):
            columns = state.columns + query * state.tree.width
            s0 = s1 = s2 = s3 = splat(0.0, _QUERIES)
            for j in range(n_columns):
                prefetch(ahead, j * _ROWS * item_bytes)
                column = load(columns, j * _QUERIES, _QUERIES)
                g0, g1, g2, g3 = column - r0[j], column - r1[j], column - r2[j], column - r3[j]
                s0, s1, s2, s3 = s0 + g0 * g0, s1 + g1 * g1, s2 + g2 * g2, s3 + g3 * g3
            limits = load(state.limits, query, _QUERIES)
            bits = mask_bits(s0 <= limits) | mask_bits(s1 <= limits) << 8
            bits |= mask_bits(s2 <= limits) << 16 | mask_bits(s3 <= limits) << 24
            _offer_marked(state, query, first, bits & ~(-256 << 8 * last))
    for query in range(state.n_queries):
        state.offer(state.answers, query, state.measured, state.row, 0, 0, 1)
    return 0


def serves(rows: object, plan: Plan) -> bool:
    return isinstance(rows, np.ndarray) and plan.metric in (Metric.EUCLIDEAN, Metric.SQUARED)


class DeferredIndex:
    """A `neighbors.Index` of all the rows. It builds its tree once passes would cost more than that.

    Any series of calls thus takes at most about twice as long as with the better of the two ways.
    """

    def __init__(self, rows: np.ndarray, plan: Plan) -> None:
        self._rows, self._plan, self._n_threads = rows, plan, 1
        self._nanoseconds_left = 100e3 + len(rows) * (40 + 1.2 * rows.shape[1])

    @cached
    def _built(self) -> Index:
        index = DenseIndex(
            self._rows, np.arange(len(self._rows), dtype=np.int32), self._plan, self._n_threads
        )
        vars(self)["nearest"] = index.nearest  # one query takes microseconds
        return index

    def _index(self, n_threads: int) -> Index:
        self._n_threads = n_threads
        return self._built

    def nearest(self, queries: np.ndarray, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_columns = self._rows.shape
        n_tiles = -(-len(queries) // _QUERIES)
        n_offers = len(queries) * k * (1 + np.log(n_rows / k))
        each_row = (
            2 + 0.1 * n_columns + n_tiles * (1 + 0.25 * n_columns) + n_offers / n_rows * (40 + n_columns / 8)
        )
        cost = 30e3 + n_rows * each_row
        if cost > self._nanoseconds_left or 16 * queries.size > _MOST_BYTES:
            return self._index(n_threads).nearest(queries, k, n_threads)
        self._nanoseconds_left -= cost
        return self.passed_over(queries, k, each_row, n_threads)

    def within(self, queries: np.ndarray, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        return self._index(n_threads).within(queries, radii, n_threads)

    def passed_over(
        self, queries: np.ndarray, k: int, nanoseconds_each: float, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        is_squared, n_columns = self._plan.metric == Metric.SQUARED, self._rows.shape[1]
        width, room = -(-n_columns // 8) * 8, len(queries) + _QUERIES
        measure = distances.squared if is_squared else distances.euclidean
        shared = {
            "tree": Tree(rows=as_matrix(self._rows), width=width, measure=measure),
            "source": as_matrix(queries),
            "n_queries": len(queries),
            "is_squared": is_squared,
            "rounding": rounding_of(n_columns),
            "offer": offer.address,
        }

        def search(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            found = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
            state = Pass(
                answers=Answers(k=k, distances=found[0], rows=found[1]),
                points=np.empty(room * width),
                columns=lined_up(room * width, np.float64, np.empty),
                limits=np.empty(room),
                values=lined_up(_ROWS * width, np.float64, np.empty),
                row=np.empty(1, np.int32),
                measured=np.empty(1 + width),
                **shared,
            )
            if _pass_over(state, start, stop):
                raise NotFiniteError
            return found

        _pass_over.compile()
        with team_for(len(self._rows) * nanoseconds_each, n_threads) as team:
            pieces = team.each_range(search, len(self._rows), nanoseconds_each)
        if len(pieces) == 1:
            return pieces[0]
        lengths, rows = map(np.hstack, zip(*pieces, strict=True))
        best = np.lexsort((rows, lengths))[:, :k]
        return np.take_along_axis(lengths, best, 1), np.take_along_axis(rows, best, 1)
