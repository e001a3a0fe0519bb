"""Keeps the best k: a quick bound on the k-th of some integers, and each query's exact answer."""

import math

import numpy as np

from ...records import Pointer
from ..compiler import helper, kernel
from ..simd import bits_of, count_true, float_from_bits, load, splat, store, where
from .distances import larger, smaller
from .state import TOP, Answers
from .vectors import PANEL, extremes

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
        least, panel = load(values, first * PANEL, PANEL), first + n_folded
        while panel < n_panels:
            least = smaller(least, load(values, panel * PANEL, PANEL))
            panel += n_folded
        store(folded, first * PANEL, least)
        lows, highs = smaller(lows, least), larger(highs, where(least == TOP, highs, least))
    low, high = extremes(lows, highs)
    if k == 1:
        return low
    if count_at_most(folded, n_folded, high) < k:
        return TOP
    while low < high:
        middle = (low + high) >> 1
        count = count_at_most(folded, n_folded, middle)
        if k <= count <= k + (k >> 3):
            return middle
        low, high = (middle + 1, high) if count < k else (low, middle)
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
def begin(answers: Answers, query: int) -> None:
    for at in range(query * answers.k, (query + 1) * answers.k):
        answers.distances[at], answers.rows[at] = math.inf, TOP


@helper
def worst(answers: Answers, query: int) -> float:
    """No row at a greater distance can be in the answer."""
    return answers.distances[query * answers.k] if answers.k else answers.radii[query]


@helper
def offer(answers: Answers, query: int, distance: float, row: int) -> None:
    """Add a row and its copies to an answer, as far as they belong there."""
    k = answers.k
    distances, rows = answers.distances + query * k, answers.rows + query * k
    while row >= 0:
        if k:
            if not _precedes(distance, row, distances[0], rows[0]):
                break
            _replace_worst(distances, rows, k, distance, row)
        elif distance <= answers.radii[query]:
            if answers.n_found < answers.capacity:
                distances[answers.n_found], rows[answers.n_found] = distance, query << 32 | row
            answers.n_found += 1
        else:
            break
        row = answers.next_copy[row] if answers.next_copy else -1


@helper
def finish(answers: Answers, query: int) -> None:
    """Sort a heap."""
    distances, rows = answers.distances + query * answers.k, answers.rows + query * answers.k
    for size in range(answers.k - 1, 0, -1):
        distance, row = distances[size], rows[size]
        distances[size], rows[size] = distances[0], rows[0]
        _replace_worst(distances, rows, size, distance, row)
