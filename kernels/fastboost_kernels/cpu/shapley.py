"""Exact TreeSHAP, for a block of rows at a time, in one walk down and up each tree.

On the path to a leaf, a column has a `share` z of the training rows that its splits let through, and a row
either follows all of them (o = 1) or does not (o = 0). With f(t) = z (1 - t) + o t, the leaf owes column i

    value (o_i - z_i) times the integral over [0, 1] of the product of the other columns' f.

That is a polynomial, so a Gauss-Legendre rule gives its integral. On the way down, `products` holds the
product of all f at the rule's points. On the way up, `sums` holds value times product, over a subtree's
leaves, and each edge is paid for the change that it made to its column's (o - z) / f.

A vector's lanes hold rows or, in a block of a lone row, the rule's points. The bits are the same.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..forest import LEAF
from ..records import Pointer, Record, Step, record
from ..tables import TableView
from .compiler import helper, kernel, kernel_family
from .memory import as_int, fetch_add, fill_bytes, load_acquire, pointer_to
from .reading import read_value
from .simd import LANES, lane, lane_numbers, load, mask_bits, splat, store, where

MOST_ROWS = 64  # in a block: a bit for each
_DONE = 2
Floats = Pointer[np.float64]


@record
class Trees(Record):
    n_trees: int
    tree_start: Pointer[np.int64]
    tree_output: Pointer[np.int32]
    slot: Pointer[np.int32]  # of each node: its column's place in `columns`, or LEAF
    threshold: Pointer[np.float64]
    missing_left: Pointer[np.uint8]
    left: Pointer[np.int32]
    value: Pointer[np.float64]
    cover: Pointer[np.float64]
    category_start: Pointer[np.int64]
    category_words: Pointer[np.uint64]
    width: int
    n_outputs: int
    n_slots: int
    columns: Pointer[np.int64]  # those that are split on
    slot_of: Pointer[np.int32]  # of each column, or -1
    n_points: Pointer[np.int64]  # of each tree's rule
    rule_start: Pointer[np.int64]  # by number of points
    points: Pointer[np.float64]
    weights: Pointer[np.float64]
    most_points: int  # rounded up to whole vectors


@record
class Fork(Record):
    """A node on the path. Sets of rows are bits."""

    node: int
    side: int  # the child that is being visited, or _DONE
    share: float  # and followers: of the node's column, above the node
    followers: int
    goes_left: int


@record
class Walk(Record):
    """One thread's state. Arrays by row are `stride` wide; those by depth start with that."""

    trees: Trees
    table: TableView
    read_column: Step
    next_row: Pointer[np.int64]
    stop: Pointer[np.int64]
    out: Pointer[np.float64]
    stride: int
    cells: Pointer[np.float64]  # (slot, row)
    owed: Pointer[np.float64]  # (slot, output, row)
    share: Pointer[np.float64]  # by slot
    followers: Pointer[np.int64]
    path: Pointer[Fork]
    edges: Pointer[np.float64]  # (depth, 4, point): factors, then fees, for rows that follow and that leave
    products: Pointer[np.float64]  # (depth, point, row)
    sums: Pointer[np.float64]  # (depth, value, point, row)
    has_sum: Pointer[np.uint8]  # (depth, value): most subtrees lack most classes


@kernel
def measure(
    trees: Trees, uses: Pointer[np.int64], pending: Pointer[np.int64], most_columns: Pointer[np.int64]
) -> int:
    """Write the most distinct columns on any path of each tree, and return the greatest depth."""
    deepest = 0
    for tree in range(trees.n_trees):
        root, top, depth, n_columns = trees.tree_start[tree], 0, 0, 0
        pending[0] = root
        while top >= 0:
            node, top = pending[top], top - 1
            if node < 0:
                uses[~node] -= 1
                depth, n_columns = depth - 1, n_columns - (uses[~node] == 0)
            elif trees.slot[node] != LEAF:
                slot = trees.slot[node]
                depth, n_columns = depth + 1, n_columns + (uses[slot] == 0)
                deepest, most_columns[tree] = max(deepest, depth), max(most_columns[tree], n_columns)
                uses[slot] += 1
                left = root + trees.left[node]
                pending[top + 1], pending[top + 2], pending[top + 3], top = ~slot, left, left + 1, top + 3
    return deepest


@helper
def _among(rows: int, first: int) -> Any:
    return (splat(rows >> first, LANES) >> lane_numbers(LANES) & 1) > 0


@helper
def _size(trees: Trees, n_points: int, stride: int) -> int:
    """Of one depth's products, or of one value's sums."""
    return trees.most_points if stride == 1 else n_points * stride


@helper
def _arrive(walk: Walk, depth: int, node: int, stride: int) -> None:
    trees, fork = walk.trees, walk.path[depth]
    slot = trees.slot[node]
    fork.node, fork.side = node, _DONE if slot == LEAF else 0
    if slot == LEAF:
        return
    fork.share, fork.followers = walk.share[slot], walk.followers[slot]
    walk.has_sum[depth * trees.width] = 0
    if trees.width > 1:
        fill_bytes(walk.has_sum + depth * trees.width, trees.width, 0)
    cells, goes_left, missing_left = walk.cells + slot * stride, 0, trees.missing_left[node]
    n_levels = 64 * (trees.category_start[node + 1] - trees.category_start[node])
    if n_levels:
        words = trees.category_words + trees.category_start[node]
        for i in range(stride):
            x = cells[i]
            is_left = words[as_int(x) >> 6] >> (as_int(x) & 63) & 1 if 0 <= x < n_levels else missing_left
            goes_left |= is_left << i
    else:
        threshold = trees.threshold[node]
        for i in range(0, stride, LANES):
            run = load(cells, i, LANES)
            is_left = ~mask_bits(run > threshold) if missing_left else mask_bits(run <= threshold)
            goes_left |= (is_left & (1 << LANES) - 1) << i
    fork.goes_left = goes_left


@helper
def _descend(walk: Walk, depth: int, left: int, n_points: int, stride: int) -> None:
    """Take the edge from the fork at this depth."""
    trees, fork = walk.trees, walk.path[depth]
    slot, cover, apart = trees.slot[fork.node], trees.cover, trees.most_points
    part = cover[left + fork.side] / (cover[left] + cover[left + 1])
    before, share, followed = fork.share, fork.share * part, fork.followers
    walk.share[slot] = share
    walk.followers[slot] = followers = followed & (fork.goes_left ^ -fork.side)
    edge, rule = walk.edges + 4 * depth * apart, trees.rule_start[n_points]
    size = _size(trees, n_points, stride)
    products, p = walk.products + depth * size, 0
    while p < n_points:
        t, weight = load(trees.points, rule + p, LANES), load(trees.weights, rule + p, LANES)
        rest = 1.0 - t
        undoing, factor = 1.0 / (rest * before + t), rest * share + t
        if_follows, if_leaves = undoing * factor, undoing * rest * share
        fee, parting_fee = undoing * weight * (before - share) / factor, undoing * weight / (t - 1.0)
        if stride == 1:
            did, does = splat(followed & 1, LANES) > 0, splat(followers & 1, LANES) > 0
            factors = where(does, if_follows, where(did, if_leaves, part))
            store(products, size + p, load(products, p, LANES) * factors)
            store(edge, 2 * apart + p, where(does, fee, parting_fee))
        else:
            store(edge, p, if_follows)
            store(edge, apart + p, if_leaves)
            store(edge, 2 * apart + p, fee)
            store(edge, 3 * apart + p, parting_fee)
        p += LANES
    for i in range(0, 0 if stride == 1 else stride, LANES):
        did, does = _among(followed, i), _among(followers, i)
        for p in range(n_points):
            factors = where(does, edge[p], where(did, splat(edge[apart + p], LANES), part))
            store(products, size + p * stride + i, load(products, p * stride + i, LANES) * factors)


@helper
def _lone_due(below: Floats, scale: float, fees: Floats, n_points: int, sums: Floats, adds: int) -> float:
    """Add to a lone row's sums, and return what its edge is paid."""
    due, p = 0.0, 0
    while p < n_points:
        amounts = load(below, p, LANES) * scale
        dues = where(lane_numbers(LANES) < n_points - p, amounts * load(fees, p, LANES), 0.0)
        for place in range(LANES):
            due += lane(dues, place)
        store(sums, p, where(splat(adds, LANES) > 0, load(sums, p, LANES) + amounts, amounts))
        p += LANES
    return due


@helper
def _ascend(walk: Walk, depth: int, first_output: int, n_points: int, stride: int) -> None:
    """Come back up the edge to the fork at this depth."""
    trees, fork, child = walk.trees, walk.path[depth], walk.path[depth + 1].node
    slot, width, apart = trees.slot[fork.node], trees.width, trees.most_points
    size, fees = _size(trees, n_points, stride), walk.edges + (4 * depth + 2) * apart
    has_sum = walk.has_sum + depth * width
    followed, followers, is_leaf = fork.followers, walk.followers[slot], trees.slot[child] == LEAF
    for k in range(width):
        sums = walk.sums + (depth * width + k) * size
        scale, below = float(has_sum[width + k]), sums + width * size
        if is_leaf:
            scale, below = trees.value[child * width + k], walk.products + (depth + 1) * size
        if scale == 0.0:
            continue
        owed, adds = walk.owed + (slot * trees.n_outputs + first_output + k) * stride, has_sum[k]
        if stride == 1:
            paid = _lone_due(below, scale, fees, n_points, sums, adds)
            owed[0] += paid if followed & 1 else 0.0
        for i in range(0, 0 if stride == 1 else stride, LANES):
            does, due = _among(followers, i), splat(0.0, LANES)
            for p in range(n_points):
                amounts = load(below, p * stride + i, LANES) * scale
                due = due + amounts * where(does, splat(fees[p], LANES), fees[apart + p])
                store(sums, p * stride + i, load(sums, p * stride + i, LANES) + amounts if adds else amounts)
            store(owed, i, load(owed, i, LANES) + where(_among(followed, i), due, 0.0))
        has_sum[k] = 1
    walk.share[slot], walk.followers[slot] = fork.share, followed
    fork.side += 1


@helper
def _read_rows(walk: Walk, first: int, n_rows: int) -> None:
    trees, table, stride = walk.trees, walk.table, walk.stride
    fill_bytes(walk.cells, trees.n_slots * stride, 0)
    if table.row_start:
        for i in range(n_rows):
            for at in range(table.row_start[first + i], table.row_start[first + i + 1]):
                slot = trees.slot_of[table.stored_column[at]]
                if slot >= 0:
                    walk.cells[slot * stride + i] = read_value(
                        table.start + at * table.row_stride, table.kind
                    )
    else:
        for slot in range(trees.n_slots):
            cells = walk.cells + slot * stride
            walk.read_column(table, trees.columns[slot], pointer_to(0, np.int32), first, n_rows, cells)


@kernel_family((0, 1))
def explain(is_lone: int) -> Callable[..., None]:
    """Take blocks of rows until none is left."""

    def body(walk: Walk) -> None:
        trees, table, n_outputs = walk.trees, walk.table, walk.trees.n_outputs
        stride = 1 if is_lone else walk.stride
        while True:
            first = fetch_add(walk.next_row, 0, stride)
            if first >= table.n_rows:
                return
            n_rows = min(stride, table.n_rows - first)
            _read_rows(walk, first, n_rows)
            fill_bytes(walk.owed, trees.n_slots * n_outputs * stride, 0)
            for tree in range(trees.n_trees):
                if load_acquire(walk.stop, 0):
                    return
                node, depth, n_points = trees.tree_start[tree], 0, trees.n_points[tree]
                for at in range(_size(trees, n_points, stride)):
                    walk.products[at] = 1.0
                while True:
                    _arrive(walk, depth, node, stride)
                    while depth and walk.path[depth].side == _DONE:
                        depth -= 1
                        _ascend(walk, depth, trees.tree_output[tree], n_points, stride)
                    fork = walk.path[depth]
                    if fork.side == _DONE:
                        break
                    left = trees.tree_start[tree] + trees.left[fork.node]
                    _descend(walk, depth, left, n_points, stride)
                    node, depth = left + fork.side, depth + 1
            for i in range(n_rows):
                for slot in range(trees.n_slots):
                    out = walk.out + ((first + i) * table.n_columns + trees.columns[slot]) * n_outputs
                    for k in range(n_outputs):
                        out[k] += walk.owed[(slot * n_outputs + k) * stride + i]

    return body
