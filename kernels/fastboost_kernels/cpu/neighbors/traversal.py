"""Takes a batch of queries through the tree together. With large leaves, that is a brute-force search."""

import math

import numpy as np

from ...records import Pointer, Record, record
from ..compiler import helper, kernel
from ..memory import load_acquire, prefetch
from ..simd import lowest_bit, splat, store
from .candidates import shorten_to_distance
from .cells import append_marked
from .distances import AHEAD, eight_of, fetch, value_of
from .grid import fractions, may_reach, place, score_limit
from .state import TILE, TOP, Cell, Matrix, Search, Tree
from .vectors import PANEL, lane_sum

_AHEAD = 2  # queries between the prefetch of their rows and the use


@record
class Call(Record):
    search: Search
    queries: int  # a `Matrix`, but for its width
    is_float32: int
    keys: Pointer[np.int64]  # from `find_homes`
    count: int
    distances: Pointer[np.float64]
    rows: Pointer[np.int64]


@helper
def _home(tree: Tree, source: Matrix, row: int, k: int) -> int:
    """The smallest cell on the query's side of each plane that has some rows to spare."""
    number, cell = 0, tree.cells[0]
    while cell.left and cell.column >= 0:
        child = cell.left + (value_of(source, row, cell.column) > cell.threshold)
        cell = tree.cells[child]
        if cell.stop - cell.start < 2 * k:
            break
        number = child
    return number


@kernel
def find_homes(tree: Tree, source: Matrix, k: int, first: int, stop: int, out: Pointer[np.int64]) -> None:
    """Keys that sort queries by home, with their numbers in the low half."""
    for row in range(first, stop):
        out[row] = tree.cells[_home(tree, source, row, k)].start << 32 | row


@kernel
def visit(search: Search, number: int, active: Pointer[np.int32], count: int) -> int:
    """Search a leaf, in blocks that stay in the cache while all the queries pass."""
    tree, queries = search.tree, search.queries
    cell, width = tree.cells[number], tree.width
    for i in range(count):
        query = queries[active[i]]
        place(tree, number, search.points + active[i] * width, search.codes + active[i] * width, query)
        query.limit = score_limit(tree, cell, query, query.reach)
    done, n_panels = 0, (cell.stop - cell.start + PANEL - 1) // PANEL
    while done < n_panels:
        panels = tree.panels + (cell.first_panel + done) * (tree.n_pairs + 1) * PANEL
        for first in range(0, count, TILE):
            size = min(count - first, TILE)
            search.scan(search, panels, min(n_panels - done, tree.block_panels), active + first, size)
            for slot in range(size):
                if queries[active[first + slot]].n_hits:
                    search.collect(search, cell, cell.start + done * PANEL, active[first + slot], slot)
        done += tree.block_panels
    return 0


@helper
def _admit(search: Search, number: int, parent: Cell, members: Pointer, count: int, out: Pointer) -> int:
    """Of the queries in a cell's parent, those that can reach it and have not searched it yet."""
    tree, queries, width, n_admitted = search.tree, search.queries, search.tree.width, 0
    start, stop, box = tree.cells[number].start, tree.cells[number].stop, tree.frames + 3 * number * width
    column, threshold = max(parent.column, 0), parent.threshold
    side = 0.0 if parent.column < 0 or stop - start == parent.stop - parent.start else 1.0
    side = side if start == parent.start else -side
    for first in range(0, count, 64):
        bits = unsure = 0
        for i in range(min(count - first, 64)):  # the parent's plane settles most, at less cost than the box
            query, value = queries[members[first + i]], search.points[members[first + i] * width + column]
            is_done = (query.home_start <= start) & (stop <= query.home_stop)
            holds_home = (start < query.home_stop) & (query.home_start < stop)
            bits |= (holds_home > is_done) << i
            unsure |= (not (holds_home | ((value - threshold) * side > query.reach))) << i
        while unsure:
            i = lowest_bit(unsure)
            member = members[first + i]
            bits |= may_reach(tree, box, search.points + member * width, queries[member]) << i
            unsure &= unsure - 1
        n_admitted = append_marked(members + first, bits, out, n_admitted)
    return n_admitted


@kernel
def walk(search: Search, root: int, first: int, stop: int) -> int:
    """Search a cell for some of the batch. The stack holds cells, parents, depths and the parents' counts."""
    tree, stack, top = search.tree, search.stack, 4
    stack[0], stack[1], stack[2], stack[3] = root, root, 0, stop - first
    for member in range(first, stop):
        search.active[member - first] = member
    while top and not load_acquire(search.stop, 0):
        top -= 4
        number, depth = stack[top], stack[top + 2]
        cell, members = tree.cells[number], search.active + depth * search.capacity
        active = members + search.capacity
        count = _admit(search, number, tree.cells[stack[top + 1]], members, stack[top + 3], active)
        if count and cell.left:
            point = search.points + active[count >> 1] * tree.width
            is_right = cell.column >= 0 and point[cell.column] > cell.threshold
            for child in cell.left + 1 - is_right, cell.left + is_right:
                stack[top], stack[top + 1], stack[top + 2], stack[top + 3] = child, number, depth + 1, count
                top += 4
        elif count:
            search.visit(search, number, active, count)
    return 0


@kernel
def answer(call: Call) -> int:
    """Search for a batch of queries. Returns 1 if one of them is not finite."""
    search, count = call.search, call.count
    tree, source, answers, k = search.tree, search.source, search.answers, search.answers.k
    source.start, source.is_float32 = call.queries, call.is_float32
    answers.distances, answers.rows = call.distances, call.rows
    zeros = splat(0.0, 8)
    for member in range(count):
        number = search.queries[member].number = call.keys[member] & TOP
        fetch(source, number)
        prefetch(call.distances, number * k)
        prefetch(call.rows, number * k)
    for member in range(count):
        query, off = search.queries[member], splat(0.0, 8)
        for j in range(0, tree.width, 8):
            values = eight_of(source, query.number, j)
            store(search.points + member * tree.width, j, values)
            zeros, off = zeros + values * 0.0, off + fractions(values)
        query.is_whole = not tree.has_fractions and lane_sum(off) == 0
        if member and call.keys[member] >> 32 == call.keys[member - 1] >> 32:
            query.home = search.queries[member - 1].home
        else:
            query.home = _home(tree, source, query.number, k)
        query.home_start = query.home_stop = query.n_pending = query.n_settled = 0
        query.last_row = TOP
        query.reach, query.per_reach, query.due = math.inf, 0.0, k
        if not k:
            shorten_to_distance(tree, query, answers.radii[member])
    if lane_sum(zeros) != 0:
        return 1
    first = 0
    for stop in range(1, count + 1 if k else 0):
        home = search.queries[first].home
        if stop == count or search.queries[stop].home != home:
            search.walk(search, home, first, stop)
            for member in range(first, stop):
                query = search.queries[member]
                query.home_start, query.home_stop = tree.cells[home].start, tree.cells[home].stop
            first = stop
    search.walk(search, 0, 0, count)
    if load_acquire(search.stop, 0):
        return 0
    for member in range(-_AHEAD, count):
        if member + _AHEAD < count:
            query, rows = (
                search.queries[member + _AHEAD],
                search.pending + 3 * (member + _AHEAD) * search.room,
            )
            if k and query.n_pending > k + 2:
                search.narrow(search, member + _AHEAD)
            for i in range(min(query.n_pending, AHEAD)):
                fetch(tree.rows, rows[i])
        if member >= 0:
            search.settle(search, member, 1)
    return 0
