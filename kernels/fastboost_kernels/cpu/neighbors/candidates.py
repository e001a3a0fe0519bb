"""Rows that the scores could not rule out. They wait with their bounds, and most never need measuring."""

import math

from ..compiler import helper, kernel
from ..simd import load, lowest_bit
from .distances import AHEAD, fetch
from .grid import bounds, score_limit
from .selection import above, count_at_most, key_of, offer, pad, worst
from .state import BLOCK, COSINE, TOP, Cell, Query, Search, Tree
from .vectors import PANEL, mask_bits


@helper
def _shorten(query: Query, reach: float) -> None:
    if reach < query.reach:
        query.reach, query.per_reach = reach, 1 / reach


@helper
def _shorten_to_bound(tree: Tree, query: Query, upper: float) -> None:
    """Given that k rows lie within `upper`."""
    _shorten(query, upper * tree.stretch + tree.floor)


@helper
def shorten_to_answer(search: Search, query: Query) -> None:
    tree, distance = search.tree, max(worst(search.answers, query.number), 0.0)
    length = math.sqrt(2 * distance) if tree.metric == COSINE else distance
    _shorten(query, length * tree.per_distance + tree.floor)


@kernel
def settle(search: Search, member: int) -> int:
    """Measure a query's pending rows and offer them to its answer."""
    tree, query, rows = search.tree, search.queries[member], search.pending + 3 * member * search.room
    for i in range(min(query.n_pending, AHEAD)):
        fetch(tree.rows, rows[i])
    tree.measure(tree, search.points + member * tree.width, rows, query.n_pending, search.exact)
    for i in range(query.n_pending):
        offer(search.answers, query.number, search.exact[i], rows[i])
    query.n_pending = 0
    shorten_to_answer(search, query)
    return 0


@kernel
def narrow(search: Search, member: int) -> int:
    """Renew a query's reach from its pending rows, and drop those beyond it. Ties leave many: settle them."""
    query, k, room = search.queries[member], search.answers.k, search.room
    rows, count = search.pending + 3 * member * room, query.n_pending
    lowers, uppers = rows + room, rows + 2 * room
    if 0 < k <= count:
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
    if 2 * n_kept > room - 2 * PANEL:
        search.settle(search, member)
    query.due = query.n_pending + (k >> 1) + 2 if k else TOP
    return 0


@kernel
def collect(search: Search, cell: Cell, first_row: int, member: int, slot: int) -> int:
    """Make a query's low scores pending rows. The block starts at `order[first_row]`."""
    tree, query, k, room = search.tree, search.queries[member], search.answers.k, search.room
    scores, panels, n_hits = search.scores + slot * BLOCK, search.hit_panels + slot * BLOCK, query.n_hits
    query.n_hits = 0
    for i in range(cell.stop - first_row - panels[n_hits - 1] * PANEL, PANEL):
        scores[(n_hits - 1) * PANEL + i] = TOP
    if k and count_at_most(scores, n_hits, query.limit) > k + (k >> 1) + 2:
        score = tree.kth_bound(scores, n_hits, k, search.folded)
        if score < TOP:
            _shorten_to_bound(tree, query, bounds(tree, cell, query, score)[1])
            query.limit = score_limit(tree, cell, query)
            query.due = max(query.due, k + (k >> 1) + 2)
    rows = search.pending + 3 * member * room
    for hit in range(n_hits):
        bits, count = mask_bits(load(scores, hit * PANEL, PANEL) <= query.limit), query.n_pending
        order = tree.order + (first_row + panels[hit] * PANEL)
        while bits:
            i = lowest_bit(bits)
            lower, upper = bounds(tree, cell, query, scores[hit * PANEL + i])
            rows[count], rows[room + count], rows[2 * room + count] = order[i], key_of(lower), key_of(upper)
            count += 1
            bits &= bits - 1
        query.n_pending = count
        if count > room - 2 * PANEL or (count >= query.due and hit == n_hits - 1):
            search.narrow(search, member)
            query.limit = score_limit(tree, cell, query)
    return 0
