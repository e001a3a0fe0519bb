"""Grows a batch of trees and writes them out packed."""

import numpy as np

from ...packed import CATEGORICAL
from ...records import Pointer, Record, record
from ..arithmetic import draw, uniform
from ..compiler import helper, kernel
from ..memory import as_int, copy_items, pointer_to
from ..simd import lowest_bit
from .measure import measure_within_bounds
from .splitting import threshold_of
from .state import Floats, Ints, Node, Ranks, Worker


@record
class Batch(Record):
    """Room for the arrays of a `PackedForest`, and how much of each is filled."""

    n_values: int
    detail_width: int
    nodes: Floats
    weight: Floats
    details: Floats
    sets: Ranks
    inner: Floats  # null if it is not kept
    point_counts: Pointer[np.uint16]
    points: Ranks
    starts: Ints  # for each tree and the end: the nodes, details and sets before it
    n_trees: int
    n_nodes: int
    n_leaves: int
    n_inner: int
    n_details: int
    n_sets: int
    n_points: int


@kernel
def write_points(worker: Worker, node: Node, batch: Batch, key: int) -> int:
    task, total = worker.task, worker.values[0]
    last, count, offset = task.weigh_targets(worker, node, 0) - 1, task.n_points, uniform(key, node.start)
    if worker.tree.is_whole and total <= count:
        count, offset = as_int(total), 0.5
    points, place, reached = batch.points + batch.n_points, 0, worker.units[0]
    for point in range(count):
        while reached <= (point + offset) * (total / count) and place < last:
            place, reached = place + 1, reached + worker.units[place + 1]
        points[point] = worker.originals[place]
    batch.point_counts[batch.n_details], batch.n_points = count, batch.n_points + count
    return 0


@helper
def _write_node(batch: Batch, place: int, number: float, column: int, link: int) -> None:
    out = batch.nodes + 2 * (batch.n_nodes + place)
    out[0], pointer_to(out, np.int32)[2], pointer_to(out, np.int32)[3] = number, column, link


@helper
def _write_split(worker: Worker, place: int, batch: Batch, first_set: int) -> None:
    task, tree, node = worker.task, worker.tree, worker.tree.nodes[worker.tree.listed[place]]
    number = threshold_of(task, node)
    if node.column & CATEGORICAL:
        entries = tree.sets + as_int(number)
        copy_items(batch.sets + batch.n_sets, entries, 1 + abs(entries[0]))
        number, batch.n_sets = float(batch.n_sets - first_set), batch.n_sets + 1 + abs(entries[0])
    if batch.inner:
        measure_within_bounds(worker, tree.listed[place])
        copy_items(batch.inner + batch.n_inner * (task.n_values + 1), worker.values + 1, task.n_values + 1)
        batch.n_inner += 1
    _write_node(batch, place, number, node.column, tree.list_place[node.left])


@helper
def _write_leaf(worker: Worker, place: int, batch: Batch, first_detail: int, key: int) -> None:
    task, tree, values = worker.task, worker.tree, worker.values
    node = worker.tree.nodes[worker.tree.listed[place]]
    is_simple, weight = task.n_outputs == 1, float(node.weight)
    if not (node.is_pure & tree.is_whole and is_simple) or tree.bounds:
        is_simple &= measure_within_bounds(worker, tree.listed[place])
        weight = values[0]
    batch.weight[batch.n_leaves], batch.n_leaves = weight, batch.n_leaves + 1
    y = task.y[tree.rows[node.start]]
    number, link = (1.0 * (y == task.n_values - 1), ~as_int(y)) if task.class_start else (y, -1)
    if not is_simple:
        copy_items(batch.details + batch.n_details * batch.detail_width, values + 1, batch.detail_width)
        if task.write_points:
            task.write_points(worker, node, batch, key)
        number, link, batch.n_details = (
            values[task.n_values + 1],
            batch.n_details - first_detail,
            batch.n_details + 1,
        )
    _write_node(batch, place, number, node.start - node.stop, link)


@kernel
def write_tree(worker: Worker, batch: Batch, key: int) -> int:
    """Splits and leaves have loops of their own, because no branch could guess which comes next."""
    tree, first_detail, first_set = worker.tree, batch.n_details, batch.n_sets
    for first in range(0, tree.n_listed, 63):
        count, splits = min(tree.n_listed - first, 63), 0
        for i in range(count):
            splits |= (tree.nodes[tree.listed[first + i]].left != 0) << i
        leaves = splits ^ ((1 << count) - 1)
        while splits:
            _write_split(worker, first + lowest_bit(splits), batch, first_set)
            splits &= splits - 1
        while leaves:
            _write_leaf(worker, first + lowest_bit(leaves), batch, first_detail, key)
            leaves &= leaves - 1
    batch.n_nodes, batch.n_trees = batch.n_nodes + tree.n_listed, batch.n_trees + 1
    starts = batch.starts + 3 * batch.n_trees
    starts[0], starts[1], starts[2] = batch.n_nodes, batch.n_details, batch.n_sets
    return 0


@kernel
def grow_batch(
    worker: Worker, seeds: Ints, columns: Ranks, weight: Floats, n_trees: int, batch: Batch
) -> int:
    """`weight` is for every tree, if there is no urn. Returns 0 if stopped, or if the sets need room."""
    task, tree = worker.task, worker.tree
    for number in range(batch.n_trees, n_trees):
        if task.count_draws:
            task.count_draws(task.urn, seeds[number], tree.counts)
            weight = tree.counts
        tree.weight = weight
        if task.origin and weight:
            tree.weight = ordered = tree.ordered_counts
            for row in range(task.n_rows):
                ordered[row] = weight[task.origin[row]]
        if not task.grow_tree(
            worker, draw(seeds[number], 0), columns + number * task.n_columns if columns else columns
        ):
            return 0
        task.write_tree(worker, batch, draw(seeds[number], 1))
    return 1
