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
from ..simd import (
    float_from_bits,
    load,
    lowest_bit,
    mask_bits,
    splat,
    store,
)
from .batches import Findings, in_batches, team_for
from .copies import distinct_rows
from .distances import is_safe, make_unit
from .selection import RANKED_ROOM, above, key_of, kth_bound, offer, pad
from .state import TOP, Answers
from .vectors import PANEL

_UNDERFLOW = 1e-290  # more than a sum of products can lose to it
_LONGEST_BATCH = 30e6  # nanoseconds


@record
class Lists(Record):
    """A compressed sparse matrix, with two spare entries at the end if it holds rows."""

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


@helper
def _merge(index: Postings, queries: Lists, query: int, row: int, unit: float, lanes: Pointer) -> float:
    """Add the squared differences over `unit` to their lanes, and return the largest difference.

    Lanes 8 to 15 hold the terms of the last columns.
    """
    ours, theirs = pointer_to(queries.values, np.int64), pointer_to(index.rows.values, np.int64)
    our_columns, their_columns, whole, widest = queries.indices, index.rows.indices, index.n_columns & -8, 0.0
    i, i_stop = queries.starts[query], queries.starts[query + 1]
    j, j_stop = index.rows.starts[row], index.rows.starts[row + 1]
    a, b = pick(i < i_stop, our_columns[i], TOP), pick(j < j_stop, their_columns[j], TOP)
    while min(a, b) < TOP:  # with no branch, and the next columns read ahead of the comparison
        next_a = pick(i + 1 < i_stop, our_columns[i + 1], TOP)
        next_b = pick(j + 1 < j_stop, their_columns[j + 1], TOP)
        gap = float_from_bits(pick(a <= b, ours[i], 0)) - float_from_bits(pick(b <= a, theirs[j], 0))
        column = min(a, b)
        lanes[(column & 7) + 8 * (column >= whole)] += (gap / unit) * (gap / unit)
        i, j, widest = i + (a <= b), j + (b <= a), max(widest, abs(gap))
        a, b = pick(a <= b, next_a, a), pick(b <= a, next_b, b)
    return widest


@helper
def _squared_gaps(
    index: Postings, queries: Lists, query: int, row: int, unit: float, lanes: Pointer
) -> float:
    store(lanes, 0, splat(0.0, 16))
    _merge(index, queries, query, row, unit, lanes)
    total = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]))
    for j in range(8, 8 + (index.n_columns & 7)):
        total += lanes[j]
    return total


@helper
def _distance(index: Postings, queries: Lists, query: int, row: int, product: float, lanes: Pointer) -> float:
    if index.is_cosine and 1 - product >= NEAR_COSINE:
        return min(1 - product, 2.0)
    total = queries.squares[query] + index.rows.squares[row]
    if product == 0 and is_safe(total):
        return math.sqrt(total)  # in text, thousands of such rows may tie
    total = _squared_gaps(index, queries, query, row, 1.0, lanes)
    if index.is_cosine:
        return 0.5 * total
    if is_safe(total):
        return math.sqrt(total)
    unit = _merge(index, queries, query, row, 1.0, lanes)
    if 0 < unit < math.inf:
        return math.sqrt(_squared_gaps(index, queries, query, row, unit, lanes)) * unit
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
            reach = answers.radii[query - first] ** (2 - is_cosine) * (1 + rounding) + _UNDERFLOW
        count = 0
        for panel in range(pad(lowers, n_rows)):
            bits = mask_bits(load(lowers, panel * PANEL, PANEL) <= key_of(reach))
            while bits:
                row = panel * PANEL + lowest_bit(bits)
                distances[count] = _distance(index, queries, query, row, products[row], distances + count)
                uppers[count] = index.numbers[row]
                count, bits = count + 1, bits & (bits - 1)
        index.offer(answers, query if answers.k else query - first, distances, uppers, count, 1, 1)


def _lists(matrix: Any) -> Lists:
    return Lists(
        starts=matrix.indptr.astype(np.int64),
        indices=np.concatenate([matrix.indices, [0, 0]], dtype=np.int32),
        values=np.concatenate([matrix.data, [0, 0]], dtype=np.float64),
    )


class SparseIndex:
    """See `neighbors.Index`."""

    def __init__(self, rows: Any, among: np.ndarray, plan: Plan, n_threads: int) -> None:
        self._is_cosine, self._n_rows = plan.metric == Metric.COSINE, rows.shape[0]
        entries = np.empty(rows.nnz, [("column", np.int32), ("value", np.float64)])
        entries["column"], entries["value"] = rows.indices[: rows.nnz], rows.data[: rows.nnz]
        numbers, self._next_copy = distinct_rows(entries, 3 * rows.indptr.astype(np.int64), among)
        del entries
        distinct = rows if len(numbers) == self._n_rows else rows[numbers]
        # Hashed features leave most columns empty. Those then share one list, the last.
        self._used = np.append(np.unique(distinct.indices), TOP) if rows.shape[1] > distinct.nnz else None
        lists: Any = self._prepared(distinct)
        shape = len(numbers), rows.shape[1] if self._used is None else len(self._used)
        starts = lists.starts.astype(np.int32) if distinct.nnz < TOP else lists.starts  # or SciPy widens all
        columns = sparse.csr_array((lists.values, lists.postings, starts), shape).tocsc()
        self._postings = Postings(
            rows=lists,
            columns=Lists(
                starts=columns.indptr.astype(np.int64),
                indices=columns.indices.astype(np.int32, copy=False),
                values=columns.data,
            ),
            numbers=numbers,
            n_rows=shape[0],
            n_columns=rows.shape[1],
            is_cosine=self._is_cosine,
            rounding=(rows.shape[1] + 32) * 2.0**-49,
            kth_bound=kth_bound,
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
        answers = Answers(k=k, distances=distances, rows=rows)
        self._in_batches(lambda *batch: self._run(answers, *batch), queries, n_threads)
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        findings = Findings(radii, self._n_rows)

        def search(lists: Lists, first: int, stop: int) -> None:
            findings.add(lambda answers: self._run(answers, lists, first, stop), np.arange(first, stop))

        self._in_batches(search, queries, n_threads, findings.largest_batch)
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

    def _in_batches(self, task: Any, queries: Any, n_threads: int, most: int = TOP) -> None:
        lists, most = self._prepared(queries), min(most, int(_LONGEST_BATCH / self._nanoseconds) + 1)
        with team_for(nanoseconds := queries.shape[0] * self._nanoseconds, n_threads) as team:
            in_batches(lambda *ends: task(lists, *ends), team, queries.shape[0], most, nanoseconds)

    def _run(self, answers: Answers, queries: Lists, first: int, stop: int) -> None:
        answers.next_copy = self._next_copy
        room = self._postings.n_rows + PANEL + RANKED_ROOM
        _search(
            self._postings, queries, answers, first, stop, np.empty(2 * room), np.empty(3 * room, np.int32)
        )
