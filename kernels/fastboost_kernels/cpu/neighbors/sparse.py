"""The index of sparse rows: a query's products with all rows come from the lists of its own columns."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ...neighbors import NEAR_COSINE, Metric, NotFiniteError, Plan
from ...records import Pointer, Record, Step, record
from ..compiler import helper, kernel
from ..memory import fill_bytes, pointer_to
from ..packed.lanes import pick
from ..simd import float_from_bits, lane, lane_numbers, load, lowest_bit, shuffle, splat, where
from .batches import Findings, in_batches, team_for
from .copies import distinct_rows
from .distances import is_safe, make_unit
from .selection import RANKED_ROOM, above, key_of, kth_bound, offer, pad
from .state import TOP, Answers
from .vectors import PANEL, lane_sum, mask_bits

_UNDERFLOW = 1e-290  # more than a sum of products can lose to it
_LONGEST_BATCH = 30e6  # nanoseconds
_first_eight = shuffle(*range(8))


@record
class Lists(Record):
    """A compressed sparse matrix, with a spare entry at the end."""

    starts: Pointer[np.int64]
    indices: Pointer[np.int32]
    values: Pointer[np.float64]
    squares: Pointer[np.float64]  # of each row's length
    postings: Pointer[np.int32]  # for each entry, the list of the fitted rows that share its column


@record
class Postings(Record):
    rows: Lists
    columns: Lists
    numbers: Pointer[np.int32]  # of the rows, as the caller counts them
    n_rows: int
    n_columns: int
    is_cosine: int
    rounding: float
    kth_bound: Step
    squared_gaps: Step
    offer: Step


@kernel
def _prepare(rows: Lists, n_rows: int, is_cosine: int) -> None:
    for row in range(n_rows):
        values, count = rows.values + rows.starts[row], rows.starts[row + 1] - rows.starts[row]
        if is_cosine:
            make_unit(values, count)
        total = 0.0
        for j in range(count):
            total += values[j] * values[j]
        rows.squares[row] = total


@kernel
def _squared_gaps(
    index: Postings, queries: Lists, query: int, row: int, unit: float, out: Pointer[np.float64]
) -> int:
    """Write the lane sum of the squared differences over `unit`, and the largest difference."""
    rows, whole, widest, lanes = index.rows, index.n_columns & -8, 0.0, splat(0.0, 16)
    ours, theirs = pointer_to(queries.values, np.int64), pointer_to(rows.values, np.int64)
    i, i_stop = queries.starts[query], queries.starts[query + 1]
    j, j_stop = rows.starts[row], rows.starts[row + 1]
    while (i < i_stop) | (j < j_stop):  # a merge with no branch. Lanes 8 to 15 hold the last columns' terms
        a, b = pick(i < i_stop, queries.indices[i], TOP), pick(j < j_stop, rows.indices[j], TOP)
        gap = float_from_bits(pick(a <= b, ours[i], 0)) - float_from_bits(pick(b <= a, theirs[j], 0))
        column, term = min(a, b), (gap / unit) * (gap / unit)
        lanes = where(lane_numbers(16) == (column & 7) + 8 * (column >= whole), lanes + term, lanes)
        i, j, widest = i + (a <= b), j + (b <= a), max(widest, abs(gap))
    total = lane_sum(_first_eight(lanes, lanes))
    for j in range(8, 16):
        total += lane(lanes, j)
    out[0], out[1] = total, widest
    return 0


@helper
def _distance(index: Postings, queries: Lists, query: int, row: int, product: float, sums: Pointer) -> float:
    if index.is_cosine and 1 - product >= NEAR_COSINE:
        return min(1 - product, 2.0)
    total = queries.squares[query] + index.rows.squares[row]
    if product == 0 and is_safe(total):
        return math.sqrt(total)  # in text, thousands of such rows may tie
    index.squared_gaps(index, queries, query, row, 1.0, sums)
    total, unit = sums[0], sums[1]
    if index.is_cosine:
        return 0.5 * total
    if is_safe(total):
        return math.sqrt(total)
    if 0 < unit < math.inf:
        index.squared_gaps(index, queries, query, row, unit, sums)
        return math.sqrt(sums[0]) * unit
    return unit


@kernel
def _search(
    index: Postings,
    queries: Lists,
    answers: Answers,
    first: int,
    stop: int,
    products: Pointer[np.float64],
    keys: Pointer[np.int32],
) -> None:
    """Bounds are on a cosine distance, or on the square of a Euclidean one."""
    n_rows, starts, rows, values = (
        index.n_rows,
        index.columns.starts,
        index.columns.indices,
        index.columns.values,
    )
    lowers, uppers, squares = keys, keys + (n_rows + PANEL), index.rows.squares
    rounding, is_cosine, distances = index.rounding, index.is_cosine, products + n_rows
    for query in range(first, stop):
        fill_bytes(products, n_rows, 0)
        for i in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.postings[i], queries.values[i]
            at, end = starts[column], starts[column + 1]
            while at + 4 <= end:  # a column lists no row twice, so the loads can all precede the stores
                a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
                products[a], products[b], products[c], products[d] = (
                    products[a] + value * values[at],
                    products[b] + value * values[at + 1],
                    products[c] + value * values[at + 2],
                    products[d] + value * values[at + 3],
                )
                at += 4
            for j in range(at, end):
                products[rows[j]] += value * values[j]
        square = queries.squares[query]
        for row in range(n_rows):
            size = 1.0 if is_cosine else squares[row] + square
            estimate, error = size - (2 - is_cosine) * products[row], size * rounding + _UNDERFLOW
            is_sound = size < 1e300
            lowers[row] = key_of(estimate - error if is_sound & (estimate > error) else 0.0)
            uppers[row] = key_of(estimate + error if is_sound else math.inf)
        if answers.k:
            reach = above(index.kth_bound(uppers, pad(uppers, n_rows), answers.k, uppers + (n_rows + PANEL)))
        else:
            reach = answers.radii[query] ** (2 - is_cosine) * (1 + rounding) + _UNDERFLOW
        count = 0
        for panel in range(pad(lowers, n_rows)):
            bits = mask_bits(load(lowers, panel * PANEL, PANEL) <= key_of(reach))
            while bits:
                row = panel * PANEL + lowest_bit(bits)
                distances[count] = _distance(index, queries, query, row, products[row], distances + count)
                uppers[count] = index.numbers[row]
                count, bits = count + 1, bits & (bits - 1)
        index.offer(answers, query, distances, uppers, count, 1, 1)


def _lists(matrix: Any) -> Lists:
    return Lists(
        starts=matrix.indptr.astype(np.int64),
        indices=np.concatenate([matrix.indices, [0]], dtype=np.int32),
        values=np.concatenate([matrix.data, [0]], dtype=np.float64),
    )


class SparseIndex:
    """See `neighbors.Index`."""

    def __init__(self, rows: Any, among: np.ndarray, plan: Plan, n_threads: int) -> None:
        self._is_cosine = plan.metric == Metric.COSINE
        given = _lists(rows)
        entries = np.column_stack(
            [np.asarray(given.indices), np.asarray(given.values)[:, None].view(np.int32)]
        )
        numbers, self._next_copy = distinct_rows(entries, 3 * np.asarray(given.starts), among)
        distinct = rows[numbers]
        # Hashed features leave most columns empty. Those then share one list, the last.
        self._used = np.append(np.unique(distinct.indices), TOP) if rows.shape[1] > distinct.nnz else None
        lists: Any = self._prepared(distinct)
        shape = len(numbers), rows.shape[1] if self._used is None else len(self._used)
        columns = sparse.csr_array((lists.values, lists.postings, lists.starts), shape).tocsc()
        self._postings = Postings(
            rows=lists,
            columns=_lists(columns),
            numbers=numbers,
            n_rows=shape[0],
            n_columns=rows.shape[1],
            is_cosine=self._is_cosine,
            rounding=(rows.shape[1] + 32) * 2.0**-49,
            kth_bound=kth_bound,
            squared_gaps=_squared_gaps,
            offer=offer,
        )
        # For a query like the rows.
        self._nanoseconds = (
            1000 + shape[0] / 2 + np.square(np.diff(columns.indptr), dtype=float).sum() / shape[0]
        )
        _search.compile()

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        shape = queries.shape[0], k
        distances, rows = np.empty(shape), np.empty(shape, np.int64)
        answers = Answers(k=k, distances=distances, rows=rows, next_copy=self._next_copy)
        self._in_batches(lambda *batch: self._run(answers, *batch), queries, n_threads)
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        findings = Findings(queries.shape[0])

        def search(lists: Lists, first: int, stop: int) -> None:
            def fill(distances: np.ndarray, rows: np.ndarray) -> int:
                answers = Answers(distances=distances, rows=rows, radii=radii, capacity=len(rows))
                answers.next_copy = self._next_copy
                self._run(answers, lists, first, stop)
                return answers.n_found

            findings.add(fill, np.arange(first, stop))

        self._in_batches(search, queries, n_threads)
        return findings.distances, findings.rows

    def _prepared(self, matrix: Any) -> Lists:
        if not np.isfinite(matrix.data).all():
            raise NotFiniteError
        lists: Any = _lists(matrix)
        lists.set(squares=np.empty(matrix.shape[0]), postings=lists.indices)
        if self._used is not None:
            at = self._used.searchsorted(lists.indices)
            lists.postings = np.where(self._used[at] == lists.indices, at, len(self._used) - 1).astype(
                np.int32
            )
        _prepare(lists, matrix.shape[0], self._is_cosine)
        return lists

    def _in_batches(self, task: Any, queries: Any, n_threads: int) -> None:
        lists, most = self._prepared(queries), int(_LONGEST_BATCH / self._nanoseconds) + 1
        with team_for(queries.shape[0] * self._nanoseconds, n_threads) as team:
            in_batches(lambda *ends: task(lists, *ends), team, queries.shape[0], most)

    def _run(self, answers: Answers, queries: Lists, first: int, stop: int) -> None:
        room = self._postings.n_rows + PANEL + RANKED_ROOM
        _search(
            self._postings, queries, answers, first, stop, np.empty(2 * room), np.empty(3 * room, np.int32)
        )
