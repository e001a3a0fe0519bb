"""Puts off a dense index while passes over the rows are cheaper."""

import math

import numpy as np

from ...neighbors import Index, Metric, NotFiniteError, Plan, rounding_of
from ...once import cached
from ...records import lined_up
from .batches import team_for
from .dense import KERNELS, DenseIndex, as_matrix, as_unit_rows
from .direct import QUERIES, ROWS, Pass, pass_over
from .selection import offer
from .state import Answers, Tree

_MOST_BYTES = 2**20  # of queries, which stay in the cache while the rows pass


def serves(rows: object, plan: Plan) -> bool:
    return isinstance(rows, np.ndarray) and plan.metric in pass_over


class DeferredIndex:
    """A `neighbors.Index` of all the rows. It builds its tree once passes would cost more than that.

    Any series of calls thus takes at most about twice as long as with the better of the two ways.
    """

    def __init__(self, rows: np.ndarray, plan: Plan) -> None:
        self._rows, self._plan, self._n_threads = rows, plan, 1
        self._is_cosine = plan.metric == Metric.COSINE
        self._nanoseconds_left = 100e3 + len(rows) * (40 + 1.2 * rows.shape[1]) * (1 + 2 * self._is_cosine)

    @cached
    def _built(self) -> Index:
        every = np.arange(len(self._rows), dtype=np.int32)
        index = DenseIndex(self._rows, every, self._plan, self._n_threads)
        vars(self)["nearest"] = index.nearest  # one query takes microseconds
        return index

    def _index(self, n_threads: int) -> Index:
        self._n_threads = n_threads
        return self._built

    def nearest(self, queries: np.ndarray, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        n_rows, n_columns = self._rows.shape
        filtered, measured = (0.18, 3) if self._is_cosine else (0.25, 0.15)  # nanoseconds a value
        filtering = 2 + 0.1 * n_columns + -(-len(queries) // QUERIES) * (1 + filtered * n_columns)
        n_measured = len(queries) * k * (1 + math.log(n_rows / k))  # if the rows are in no order
        each_row = filtering + n_measured / n_rows * (40 + measured * n_columns)
        cost = 30e3 + n_rows * each_row
        if cost > self._nanoseconds_left or 8 * queries.size > _MOST_BYTES:
            return self._index(n_threads).nearest(queries, k, n_threads)
        self._nanoseconds_left -= cost
        return self.passed_over(queries, k, each_row, n_threads)

    def within(self, queries: np.ndarray, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        return self._index(n_threads).within(queries, radii, n_threads)

    def passed_over(
        self, queries: np.ndarray, k: int, nanoseconds_each: float, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._is_cosine:
            queries = as_unit_rows(queries, 1, 1)
        for step in pass_over[self._plan.metric], KERNELS[self._plan.metric][0], offer:
            step.compile()
        with team_for(len(self._rows) * nanoseconds_each, n_threads) as team:
            pieces = team.each_range(
                lambda *ends: self._among(queries, k, *ends), len(self._rows), nanoseconds_each
            )
        if len(pieces) == 1:
            return pieces[0]
        distances, rows = map(np.hstack, zip(*pieces, strict=True))
        best = np.lexsort((rows, distances))[:, :k]
        return np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)

    def _among(self, queries: np.ndarray, k: int, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """If there are fewer than k rows, the rest are infinitely far, and numbered after all others."""
        (n_queries, n_columns), metric = queries.shape, self._plan.metric
        width, room, rounding = -(-n_columns // 8) * 8, n_queries + QUERIES, rounding_of(n_columns)
        found = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        rows, unit_row = as_matrix(self._rows), np.zeros((1, n_columns))
        state = Pass(
            rows=rows,
            tree=Tree(
                rows=as_matrix(unit_row) if self._is_cosine else rows, width=width, measure=KERNELS[metric][0]
            ),
            answers=Answers(k=k, distances=found[0], rows=found[1]),
            source=as_matrix(queries),
            n_queries=n_queries,
            rounding=rounding,
            floor=rounding - 1 if self._is_cosine else 1e-300,
            points=np.empty(room * width),
            columns=lined_up(room * width, np.float64, np.empty),
            limits=np.empty(room),
            values=lined_up(ROWS * width, np.float64, np.empty),
            unit_row=unit_row,
            row=np.empty(1, np.int32),
            measured=np.empty(4 + width),
            offer=offer,
        )
        if pass_over[metric](state, start, stop):
            raise NotFiniteError
        return found
