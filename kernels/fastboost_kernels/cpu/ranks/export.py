"""Grows a batch of trees and writes them out packed."""

import numpy as np

from ...packed import CATEGORICAL
from ...records import Pointer, Record, record
from ..arithmetic import clip, draw, uniform
from ..compiler import helper, kernel
from ..memory import as_int, copy_items, pointer_to
from .measure import weight_of
from .state import Floats, Ints, Node, Ranks, Worker


@record
class Batch(Record):
    """Room for the arrays of a `PackedForest`, and how much of each is filled."""

    detail_width: int
    nodes: Floats
    weight: Floats
    details: Floats
    sets: Ranks
    inner: Floats  # null if it is not kept
    point_counts: Pointer[np.uint16]
    points: Ranks
    starts: Ints  # for each tree and the end: the nodes, details and sets before it
    n_nodes: int
    n_leaves: int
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
def _measure_within_bounds(worker: Worker, number: int) -> bool:
    """Returns whether the node's values are those of each of its rows."""
    task, tree, values = worker.task, worker.tree, worker.values
    is_pure, last = task.measure(worker, tree.nodes[number]) != 0, task.n_values + 1
    if tree.bounds:
        bounded = clip(values[last], tree.bounds[2 * number], tree.bounds[2 * number + 1])
        if bounded != values[last]:
            is_pure, values[2], values[last] = False, 1 - bounded, bounded
    return is_pure


@helper
def _write_leaf(worker: Worker, number: int, batch: Batch, first_detail: int, key: int) -> tuple[float, int]:
    task, tree, values, node = worker.task, worker.tree, worker.values, worker.tree.nodes[number]
    is_simple = task.n_outputs == 1
    if node.is_pure and is_simple and not tree.bounds:
        weight = 0.0
        for place in range(node.start, node.stop):
            weight += weight_of(tree, tree.rows[place])
    else:
        is_simple &= _measure_within_bounds(worker, number)
        weight = values[0]
    batch.weight[batch.n_leaves], batch.n_leaves = weight, batch.n_leaves + 1
    if is_simple:
        y = task.y[tree.rows[node.start]]
        return (1.0 * (y == task.n_values - 1), ~as_int(y)) if task.class_start else (y, -1)
    copy_items(batch.details + batch.n_details * batch.detail_width, values + 1, batch.detail_width)
    if task.write_points:
        task.write_points(worker, node, batch, key)
    batch.n_details += 1
    return values[task.n_values + 1], batch.n_details - 1 - first_detail


@helper
def _write_tree(worker: Worker, batch: Batch, key: int) -> None:
    task, tree, out = worker.task, worker.tree, batch.nodes + 2 * batch.n_nodes
    halves, first_detail, first_set, n_inner = pointer_to(out, np.int32), batch.n_details, batch.n_sets, 0
    for place in range(1, tree.n_listed, 2):
        tree.costs[tree.listed[place]] = place
    inner = batch.inner + (batch.n_nodes - batch.n_leaves) * (task.n_values + 1)
    for place in range(tree.n_listed):
        number = tree.listed[place]
        node = tree.nodes[number]
        if node.left:
            value, column, link = node.threshold, node.column, as_int(tree.costs[node.left])
            if column & CATEGORICAL:
                entries = tree.sets + as_int(value)
                copy_items(batch.sets + batch.n_sets, entries, 1 + abs(entries[0]))
                value, batch.n_sets = float(batch.n_sets - first_set), batch.n_sets + 1 + abs(entries[0])
            if batch.inner:
                _measure_within_bounds(worker, number)
                copy_items(inner + n_inner * (task.n_values + 1), worker.values + 1, task.n_values + 1)
                n_inner += 1
        else:
            value, link = _write_leaf(worker, number, batch, first_detail, key)
            column = node.start - node.stop
        out[2 * place], halves[4 * place + 2], halves[4 * place + 3] = value, column, link
    batch.n_nodes += tree.n_listed


@kernel
def grow_batch(
    worker: Worker, seeds: Ints, columns: Ranks, weight: Floats, n_trees: int, batch: Batch
) -> int:
    """`weight` is for every tree, if there is no urn. Returns 0 if it was stopped, or the sets need more room."""
    task, tree = worker.task, worker.tree
    batch.n_nodes = batch.n_leaves = batch.n_details = batch.n_sets = batch.n_points = 0
    for number in range(n_trees):
        if task.count_draws:
            task.count_draws(task.urn, seeds[number], tree.counts)
            weight = tree.counts
        tree.weight = weight
        if task.origin and weight:
            tree.weight = ordered = tree.ordered_counts
            for row in range(task.n_rows):
                ordered[row] = weight[task.origin[row]]
        if not task.grow_tree(
            worker, draw(seeds[number], 0), columns + number * tree.n_columns if columns else columns
        ):
            return 0
        _write_tree(worker, batch, draw(seeds[number], 1))
        starts = batch.starts + 3 * (number + 1)
        starts[0], starts[1], starts[2] = batch.n_nodes, batch.n_details, batch.n_sets
    return 1
