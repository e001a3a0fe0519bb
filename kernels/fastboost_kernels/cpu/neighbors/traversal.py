"""Takes a batch of queries through the tree together. With large leaves, that is a brute-force search."""

import math

import numpy as np

from ...records import Pointer, Record, record
from ..compiler import helper, kernel
from ..memory import load_acquire
from ..simd import splat, store
from .candidates import shorten_to_answer
from .cells import pick
from .distances import eight_of, value_of
from .grid import may_reach, place, score_limit
from .selection import begin, finish
from .state import TILE, TOP, Cell, Matrix, Search, Tree
from .vectors import PANEL, lane_sum


@record
class Call(Record):
    search: Search
    queries: int  # a `Matrix`, but for its width
    is_float32: int
    order: Pointer[np.int64]  # the numbers of the queries, or null for all
    first: int
    stop: int
    distances: Pointer[np.float64]
    rows: Pointer[np.int64]


@helper
def _home(tree: Tree, source: Matrix, row: int, k: int) -> Cell:
    """The smallest cell on the query's side of each plane that has some rows to spare."""
    cell = tree.cells[0]
    while cell.left and cell.column >= 0:
        child = tree.cells[cell.left + (value_of(source, row, cell.column) > cell.threshold)]
        if child.stop - child.start < 2 * k:
            break
        cell = child
    return cell


@kernel
def find_homes(tree: Tree, source: Matrix, first: int, stop: int, out: Pointer[np.int64]) -> None:
    """Keys that sort queries by leaf, with their numbers in the low half."""
    for row in range(first, stop):
        out[row] = _home(tree, source, row, 0).start << 32 | row


@kernel
def visit(search: Search, number: int, active: Pointer[np.int32], count: int) -> int:
    """Search a leaf, in blocks that stay in the cache while all the queries pass."""
    tree, queries = search.tree, search.queries
    cell, width = tree.cells[number], tree.width
    for i in range(count):
        query = queries[active[i]]
        place(tree, number, search.points + active[i] * width, search.codes + active[i] * width, query)
        query.limit = score_limit(tree, cell, query)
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
def _admit(search: Search, number: int, is_home: bool, parents: Pointer, count: int, out: Pointer) -> int:
    """The queries that go on into a cell: those at home there, or else those that reach it from outside."""
    tree, n_admitted = search.tree, 0
    start, stop, box = (
        tree.cells[number].start,
        tree.cells[number].stop,
        tree.frames + 3 * number * tree.width,
    )
    for first in range(0, count, 64):
        bits = 0
        for i in range(min(count - first, 64)):
            member = parents[first + i]
            query = search.queries[member]
            if is_home:
                bits |= ((query.home_start < stop) & (start < query.home_stop)) << i
            else:
                is_done = (query.home_start <= start) & (stop <= query.home_stop)
                bits |= (may_reach(tree, box, search.points + member * tree.width, query) > is_done) << i
        n_admitted = pick(parents + first, bits, out, n_admitted)
    return n_admitted


@helper
def _walk(search: Search, count: int, is_home: bool) -> None:
    """A stack entry is a cell, its depth, and how many queries went into its parent."""
    tree, stack, top = search.tree, search.stack, 3
    stack[0], stack[1], stack[2] = 0, 0, count
    while top and not load_acquire(search.stop, 0):
        top -= 3
        number, depth = stack[top], stack[top + 1]
        cell, parents = tree.cells[number], search.active + depth * search.capacity
        active = parents + search.capacity
        count = _admit(search, number, is_home, parents, stack[top + 2], active)
        if count and cell.left:
            point = search.points + active[count >> 1] * tree.width
            side = cell.column >= 0 and point[cell.column] > cell.threshold
            stack[top], stack[top + 1], stack[top + 2] = cell.left + 1 - side, depth + 1, count
            stack[top + 3], stack[top + 4], stack[top + 5] = cell.left + side, depth + 1, count
            top += 6
        elif count:
            search.visit(search, number, active, count)


@kernel
def answer(call: Call) -> int:
    """Search for a batch of queries. Returns 1 if one of them is not finite."""
    search, count = call.search, call.stop - call.first
    tree, source, answers, k = search.tree, search.source, search.answers, search.answers.k
    source.start, source.is_float32 = call.queries, call.is_float32
    answers.distances, answers.rows = call.distances, call.rows
    zeros = splat(0.0, 8)
    for member in range(count):
        query = search.queries[member]
        query.number = call.order[call.first + member] if call.order else call.first + member
        for j in range(0, tree.width, 8):
            values = eight_of(source, query.number, j)
            store(search.points + member * tree.width, j, values)
            zeros = zeros + values * 0.0
        home = _home(tree, source, query.number, k)
        query.home_start, query.home_stop = home.start, home.stop if k else home.start
        query.reach, query.per_reach, query.n_pending, query.due = math.inf, 0.0, 0, k if k else TOP
        begin(answers, query.number)
        shorten_to_answer(search, query)
        search.active[member] = member
    if lane_sum(zeros) != 0:
        return 1
    for is_home in range(k > 0, -1, -1):
        _walk(search, count, is_home > 0)
    for member in range(count):
        if search.queries[member].n_pending > k + 1:
            search.narrow(search, member)
        search.settle(search, member)
        finish(answers, search.queries[member].number)
    return 0
