"""Keeps the best k: a quick bound on the k-th of some integers, and each query's exact answer."""

import math

import numpy as np

from ...records import Pointer
from ..arithmetic import draw
from ..compiler import helper, kernel
from ..memory import pointer_to
from ..packed.lanes import pick
from ..shuffles import convert
from ..simd import (
    LANES,
    bits_of,
    count_true,
    float_from_bits,
    lane,
    largest,
    load,
    smallest,
    splat,
    store,
    where,
)
from .distances import larger, smaller
from .state import TOP, Answers
from .vectors import PANEL

RANKED_ROOM = 1024  # spare rows after a list: for copies, and the last `_STACK` for `_sort`
_STACK = 128
_RANKED, _LONGEST_RANKED = 2 * LANES, 16 * LANES
_INFINITY_KEY = 0x7FF00000


@helper
def key_of(length: float) -> int:
    """The high half of a float that is not negative. Keys order as their floats do."""
    return bits_of(length) >> 32


@helper
def above(key: int) -> float:
    """No float with this key is larger."""
    return float_from_bits(min(key + 1, _INFINITY_KEY) << 32)


@helper
def pad(values: Pointer[np.int32], count: int) -> int:
    """Fill the last panel with TOP, and return the number of panels."""
    store(values, count, splat(np.int32(TOP), PANEL))
    return (count + PANEL - 1) // PANEL


@helper
def count_at_most(values: Pointer[np.int32], n_panels: int, limit: int) -> int:
    count = 0
    for panel in range(n_panels):
        count += count_true(load(values, panel * PANEL, PANEL) <= limit)
    return count


@kernel
def kth_bound(values: Pointer[np.int32], n_panels: int, k: int, folded: Pointer[np.int32]) -> int:
    """A number that at least k of the values, and few more, do not exceed; or TOP.

    It folds the values into about 4k minima of disjoint groups, then bisects on those.
    """
    n_folded = min(n_panels, (4 * k + PANEL - 1) // PANEL)
    lows, highs = splat(np.int32(TOP), PANEL), splat(np.int32(-TOP), PANEL)
    for first in range(n_folded):
        minima, panel = load(values, first * PANEL, PANEL), first + n_folded
        while panel < n_panels:
            minima = smaller(minima, load(values, panel * PANEL, PANEL))
            panel += n_folded
        store(folded, first * PANEL, minima)
        lows, highs = smaller(lows, minima), larger(highs, where(minima == TOP, highs, minima))
    low, high = smallest(lows), largest(highs)
    if k == 1:
        return low
    excess, n_steps = count_at_most(folded, n_folded, high) - k, 0
    if excess < 0:
        return TOP
    # Ties can keep the count from ever being k, so it may be further off with each step past the first few.
    while low < high and excess > max(k >> 3, n_steps - 6):
        middle, n_steps = (low + high) >> 1, n_steps + 1
        spare = count_at_most(folded, n_folded, middle) - k
        low, high, excess = (
            pick(spare < 0, middle + 1, low),
            pick(spare < 0, high, middle),
            pick(spare < 0, excess, spare),
        )
    return high


@helper
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@helper
def _replace_worst(distances: Pointer, rows: Pointer, size: int, distance: float, row: int) -> None:
    hole, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _precedes(distances[child], rows[child], distances[other], rows[other])
        if not _precedes(distance, row, distances[child], rows[child]):
            break
        distances[hole], rows[hole] = distances[child], rows[child]
        hole, child = child, 2 * child + 1
    distances[hole], rows[hole] = distance, row


@helper
def _offer(answers: Answers, query: int, distance: float, row: int) -> None:
    """Add a row and its copies to an answer, as far as they belong there."""
    k = answers.k
    distances, rows = answers.distances + query * k, answers.rows + query * k
    while row >= 0:
        if k:
            if not _precedes(distance, row, distances[0], rows[0]):
                break
            _replace_worst(distances, rows, k, distance, row)
        elif distance <= answers.radii[query]:
            at = answers.n_found
            if at < answers.capacity:
                distances[at], rows[at] = distance, (query << answers.row_bits | row) << 32 | at
            answers.n_found = at + 1
        else:
            break
        row = answers.next_copy[row] if answers.next_copy else -1


@helper
def _add_copies(answers: Answers, distances: Pointer, rows: Pointer, count: int, most: int) -> int:
    """Extend a list by its rows' copies. Returns its length, or more than `most` if they do not fit."""
    total = count
    for i in range(count if answers.next_copy else 0):
        row, stop = answers.next_copy[rows[i]], total + answers.k - 1
        while row >= 0 and total < stop:
            if total >= most:
                return most + 1
            distances[total], rows[total] = distances[i], row
            total, row = total + 1, answers.next_copy[row]
    return total


@helper
def _rank(answers: Answers, query: int, distances: Pointer, rows: Pointer, start: int, stop: int) -> None:
    """Sort a piece of a list into an answer by counting what precedes each row, with no branch."""
    k, bits = answers.k, pointer_to(distances, np.int64)
    for first in range(start, stop, _RANKED):
        own_bits, own_rows = load(bits, first, _RANKED), convert(load(rows, first, _RANKED), np.int64)
        ranks = splat(start, _RANKED)
        for j in range(start, stop):
            ranks = where(own_bits + ((rows[j] - own_rows) >> 63) > bits[j], ranks + 1, ranks)
        for i in range(first, min(first + _RANKED, stop)):
            rank = lane(ranks, i - first)
            if rank < k:
                answers.distances[query * k + rank], answers.rows[query * k + rank] = distances[i], rows[i]


@helper
def _partition(distances: Pointer, rows: Pointer, start: int, stop: int, turn: int) -> int:
    """Move what precedes a random row to the front, and return where the others start."""
    at = start + (draw(stop, turn) & TOP) % (stop - start)
    pivot, pivot_row, middle = distances[at], rows[at], start
    for i in range(start, stop):
        distance, row = distances[i], rows[i]
        distances[i], rows[i] = distances[middle], rows[middle]
        distances[middle], rows[middle] = distance, row
        middle += _precedes(distance, row, pivot, pivot_row)
    return middle


@helper
def _sort(answers: Answers, query: int, distances: Pointer, rows: Pointer, count: int) -> None:
    """A quicksort of the first k. The shorter piece goes first, so that the stack stays small."""
    stack, top, turn = rows + count, 2, 0
    stack[0], stack[1] = 0, count
    while top:
        top -= 2
        start, stop = stack[top], stack[top + 1]
        if start < answers.k and stop - start <= _LONGEST_RANKED:
            _rank(answers, query, distances, rows, start, stop)
        elif start < answers.k:
            middle, turn = _partition(distances, rows, start, stop, turn), turn + 1
            left = top + 2 * (middle - start < stop - middle)
            right = 2 * top + 2 - left
            stack[left], stack[left + 1], stack[right], stack[right + 1] = start, middle, middle, stop
            top += 4


@kernel
def offer(
    answers: Answers,
    query: int,
    distances: Pointer[np.float64],
    rows: Pointer[np.int32],
    count: int,
    is_first: int,
    is_last: int,
) -> int:
    """Add a list of rows to a query's answer. The list has room for RANKED_ROOM more."""
    k = answers.k
    if k and is_first and is_last:
        most = min(8 * k + 32, count + RANKED_ROOM - _STACK)
        total = _add_copies(answers, distances, rows, count, most)
        if total <= most:
            _sort(answers, query, distances, rows, total)
            return 0
    heap_distances, heap_rows = answers.distances + query * k, answers.rows + query * k
    for i in range(k if is_first else 0):
        heap_distances[i], heap_rows[i] = math.inf, TOP
    for i in range(count):
        _offer(answers, query, distances[i], rows[i])
    for size in range(k - 1 if is_last else 0, 0, -1):
        distance, row = heap_distances[size], heap_rows[size]
        heap_distances[size], heap_rows[size] = heap_distances[0], heap_rows[0]
        _replace_worst(heap_distances, heap_rows, size, distance, row)
    return 0
