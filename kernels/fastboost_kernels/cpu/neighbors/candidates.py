"""Rows that the scores could not rule out. They wait with their bounds, and most never need measuring."""

import math

import numpy as np

from ...records import Pointer
from ..compiler import helper, kernel
from ..memory import as_int, copy_items
from ..shuffles import convert
from ..simd import count_bits, lane_numbers, load, lowest_bit, mask_bits, store, where
from .grid import bounds, score_limit
from .selection import above, key_of, pad
from .state import BLOCK, COSINE, EUCLIDEAN, MINKOWSKI, SQUARED, TOP, Cell, Query, Search, Tree
from .vectors import PANEL

_LARGEST_WHOLE = 1024.0  # up to this distance, the next one down is far outside any rounding


@helper
def _shorten(tree: Tree, query: Query, reach: float) -> None:
    if reach < min(query.reach, tree.ceiling):
        query.reach, query.per_reach = reach, 1 / reach


@helper
def _shorten_to_bound(tree: Tree, query: Query, upper: float) -> None:
    """Given that k rows lie within `upper`."""
    _shorten(tree, query, upper * tree.stretch + tree.floor)


@helper
def shorten_to_distance(tree: Tree, query: Query, distance: float) -> None:
    length = distance
    if tree.metric in (COSINE, SQUARED):
        length = math.sqrt(2 * distance if tree.metric == COSINE else distance)
    _shorten(tree, query, length * tree.per_distance + tree.floor)


@helper
def _spurn_ties(tree: Tree, query: Query, distance: float, row: int) -> None:
    """Given the k-th neighbour so far. Between whole numbers, the next distance down is well short of it."""
    if query.is_whole and distance <= _LARGEST_WHOLE and tree.metric != MINKOWSKI and tree.metric != COSINE:
        below = max((distance * distance if tree.metric == EUCLIDEAN else distance) - 0.5, 0.0)
        query.last_row, query.tie_reach = row, math.sqrt(below) if tree.norm == EUCLIDEAN else below


@kernel
def settle(search: Search, member: int, is_last: int) -> int:
    """Measure a query's pending rows and offer them to its answer."""
    tree, query, answers = search.tree, search.queries[member], search.answers
    rows, distances, count = search.listed_rows, search.listed_distances, query.n_pending
    copy_items(rows, search.pending + 3 * member * search.room, count)
    tree.measure(tree, search.points + member * tree.width, rows, count, distances)
    number = query.number if answers.k else member
    search.offer(answers, number, distances, rows, count, as_int(query.n_settled == 0), is_last)
    query.n_pending, query.n_settled = 0, query.n_settled + 1
    if answers.k and not is_last:
        worst = query.number * answers.k
        shorten_to_distance(tree, query, answers.distances[worst])
        _spurn_ties(tree, query, answers.distances[worst], answers.rows[worst])
    return 0


@kernel
def narrow(search: Search, member: int) -> int:
    """Renew a query's reach from its pending rows, and drop those beyond it. Ties leave many: settle them."""
    query, k, room = search.queries[member], search.answers.k, search.room
    rows, count = search.pending + 3 * member * room, query.n_pending
    lowers, uppers = rows + room, rows + 2 * room
    if k <= count:
        key = search.tree.kth_bound(uppers, pad(uppers, count), k, search.folded)
        _shorten_to_bound(search.tree, query, above(key))
    n_kept, reach = 0, key_of(query.reach)
    for panel in range(pad(lowers, count)):
        at = panel * PANEL
        bits = mask_bits(load(lowers, at, PANEL) <= reach)
        while bits:
            i = at + lowest_bit(bits)
            rows[n_kept], lowers[n_kept], uppers[n_kept] = rows[i], lowers[i], uppers[i]
            n_kept += 1
            bits &= bits - 1
    query.n_pending = n_kept
    if 2 * n_kept > room - PANEL:
        search.settle(search, member, 0)
    query.due = query.n_pending + (k >> 1) + 2
    return 0


@helper
def _mark(scores: Pointer[np.int32], n_panels: int, limit: int, bits: Pointer[np.int64]) -> tuple[int, int]:
    """Write each panel's bits of low scores. Returns the bits of the panels that have any, and their sum."""
    marked = count = 0
    for panel in range(n_panels):
        word = bits[panel] = mask_bits(load(scores, panel * PANEL, PANEL) <= limit)
        marked, count = marked | (word != 0) << panel, count + count_bits(word)
    return marked, count


@kernel
def collect(search: Search, cell: Cell, first_row: int, member: int, slot: int) -> int:
    """Make a query's low scores pending rows. The block starts at `order[first_row]`."""
    tree, query, k, room = search.tree, search.queries[member], search.answers.k, search.room
    scores, panels, n_hits = search.scores + slot * BLOCK, search.hit_panels + slot * 64, query.n_hits
    query.n_hits, bits = 0, search.hit_bits
    n_real = cell.stop - first_row - panels[n_hits - 1] * PANEL
    if n_real < PANEL:
        last, lanes = scores + (n_hits - 1) * PANEL, convert(lane_numbers(PANEL), np.int32)
        store(last, 0, where(lanes < n_real, load(last, 0, PANEL), TOP))
    if query.last_row < TOP:
        limit = score_limit(tree, cell, query, query.tie_reach)
        for hit in range(n_hits):
            some = load(scores, hit * PANEL, PANEL)
            numbers = load(tree.order, first_row + panels[hit] * PANEL, PANEL)
            store(
                scores, hit * PANEL, where(numbers <= query.last_row, some, where(some <= limit, some, TOP))
            )
    marked, n_low = _mark(scores, n_hits, query.limit, bits)
    if k and n_low > k + (k >> 1) + 2:
        score = tree.kth_bound(scores, n_hits, k, search.folded)
        if score < TOP:
            _shorten_to_bound(tree, query, bounds(tree, query, score)[1])
            query.limit = score_limit(tree, cell, query, query.reach)
            query.due = max(query.due, k + (k >> 1) + 2)
            marked, n_low = _mark(scores, n_hits, query.limit, bits)
    rows = search.pending + 3 * member * room
    while n_low:
        first = query.n_pending
        stop = min(first + n_low, room - PANEL)
        for i in range(first, stop):  # one flat loop, whose only branch is its end
            hit = lowest_bit(marked)
            word, position = bits[hit], lowest_bit(bits[hit])
            bits[hit] = word = word & (word - 1)
            marked ^= (word == 0) << hit
            rows[i] = tree.order[first_row + panels[hit] * PANEL + position]
            if k:
                lower, upper = bounds(tree, query, scores[hit * PANEL + position])
                rows[room + i], rows[2 * room + i] = key_of(lower), key_of(upper)
        query.n_pending, n_low = stop, n_low - (stop - first)
        if not k and stop == room - PANEL:  # a radius never shrinks, so nothing more can be ruled out
            search.settle(search, member, 0)
        elif k and stop >= min(query.due, room - PANEL):
            search.narrow(search, member)
            query.limit = score_limit(tree, cell, query, query.reach)
    return 0
