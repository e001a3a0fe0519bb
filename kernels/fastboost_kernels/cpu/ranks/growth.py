"""Grows one tree. Random draws follow a node's path, so the order of growth leaves no trace."""

import numpy as np

from ...records import Pointer
from ..compiler import helper, kernel
from ..memory import copy_items, load_acquire
from ..simd import count_bits, load, mask_bits, store
from .gather import rank_lane_numbers
from .splitting import may_split, set_leaf
from .state import RANK_LANES, Branch, Tree, Worker

MOST_DEFERRED = 4096


@helper
def _n_rows(tree: Tree, branch: Branch) -> int:
    return tree.nodes[branch.node].stop - tree.nodes[branch.node].start


@kernel
def grow_branch(worker: Worker) -> int:
    """Depth first from the foot of the stack. The smaller child goes first, so the stack stays short."""
    task, tree, stack, top = worker.task, worker.tree, worker.stack, 0
    while top >= 0:
        branch = stack[top]
        if not may_split(task, tree, branch):
            top -= 1
        elif (
            worker.is_sharing
            and _n_rows(tree, branch) <= tree.deferred_rows
            and tree.n_deferred < MOST_DEFERRED
        ):
            most_leaves = min(_n_rows(tree, branch), 1 << min(task.max_depth - branch.depth, 31))
            branch.next_node, worker.next_node = worker.next_node, worker.next_node + 2 * most_leaves - 2
            tree.branches[tree.n_deferred] = branch
            tree.n_deferred, top = tree.n_deferred + 1, top - 1
        elif task.split_branch(worker, branch, stack + top):
            swaps = _n_rows(tree, stack[top]) < _n_rows(tree, stack[top + 1])
            stack[top + 2] = stack[top]
            stack[top] = stack[top + swaps]
            stack[top + 1] = stack[top + 1 + swaps]
            top += 1
        else:
            top -= 1
    worker.features, worker.rows = task.features, tree.rows
    return 0


@kernel
def grow_deferred(worker: Worker, leader: Worker, number: int) -> int:
    worker.stack[0] = worker.tree.branches[number]
    worker.next_node = worker.stack[0].next_node
    return worker.task.grow_branch(worker)


@helper
def _plant(worker: Worker, root: Branch, key: int) -> None:
    root.node, root.depth, root.key, root.lower, root.upper = 0, 0, key, -np.inf, np.inf
    root.parent_rows, root.excerpt = worker.tree.nodes[0].stop, 0
    worker.tree.nodes[0].weight = weight = worker.task.quantise(worker, root)
    worker.tree.total_weight = weight / root.weight_scale
    worker.next_node, worker.is_sharing = 1, worker.crew.n_seats > 1


@kernel
def grow_depth_first(worker: Worker, key: int) -> int:
    task, tree = worker.task, worker.tree
    tree.n_deferred = 0
    _plant(worker, worker.stack[0], key)
    task.grow_branch(worker)
    worker.is_sharing = 0
    if tree.n_deferred:
        task.share(worker, task.grow_deferred, worker, tree.n_deferred)
    return 0


@helper
def _goes_first(tree: Tree, one: int, other: int) -> bool:
    gain, other_gain = tree.nodes[one].gain, tree.nodes[other].gain
    return gain > other_gain or (gain == other_gain and one < other)


@kernel
def grow_best_first(worker: Worker, key: int) -> int:
    """A leaf is split on trial. The splits that are still waiting in the heap at the end are undone."""
    task, tree, branches, heap = worker.task, worker.tree, worker.tree.branches, worker.tree.heap
    _plant(worker, branches[0], key)
    first, stop, n_waiting = 0, 1, 0
    for _ in range(task.max_leaves - 1):
        for number in range(first, stop):
            branch = branches[number]
            if may_split(task, tree, branch) and task.split_branch(
                worker, branch, branches + worker.next_node
            ):
                place, n_waiting = n_waiting, n_waiting + 1
                while place and _goes_first(tree, number, heap[(place - 1) >> 1]):
                    heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
                heap[place] = number
        if not n_waiting:
            break
        first, n_waiting = tree.nodes[heap[0]].left, n_waiting - 1
        stop, number, place, child = first + 2, heap[n_waiting], 0, 1
        while child < n_waiting:
            child += child + 1 < n_waiting and _goes_first(tree, heap[child + 1], heap[child])
            if _goes_first(tree, number, heap[child]):
                break
            heap[place], place, child = heap[child], child, 2 * child + 1
        heap[place] = number
    for place in range(n_waiting):
        tree.nodes[heap[place]].left = 0
    return 0


@kernel
def list_nodes(worker: Worker) -> int:
    """List the nodes that the root reaches, in the order that one thread makes them depth first."""
    tree, stack = worker.tree, worker.ranks
    nodes, listed, n_listed, top = tree.nodes, tree.listed, 1, 0
    listed[0] = stack[0] = 0
    while top >= 0:
        left = nodes[stack[top]].left
        if left:
            listed[n_listed], listed[n_listed + 1], tree.list_place[left] = left, left + 1, n_listed
            swaps = 2 * nodes[left].stop < nodes[left].start + nodes[left + 1].stop
            stack[top], stack[top + 1], n_listed = left + swaps, left + 1 - swaps, n_listed + 2
        top += 1 if left else -1
    tree.n_listed = n_listed
    return 0


@kernel
def grow_tree(worker: Worker, key: int, columns: Pointer[np.int32]) -> int:
    """Grow, prune and list a tree on the rows that `Tree.weight` gives any weight."""
    task, tree, n_active = worker.task, worker.tree, 0
    rows, weight, passive = tree.rows, tree.weight, tree.passive
    n_rows, lanes = task.n_rows, rank_lane_numbers()
    for first in range(0, n_rows, RANK_LANES):
        everyone = bits = (1 << min(n_rows - first, RANK_LANES)) - 1
        if weight and first + RANK_LANES <= n_rows:
            bits = mask_bits(load(weight, first, RANK_LANES) > 0.0)
        elif weight:
            for row in range(first, n_rows):
                bits ^= (weight[row] == 0) << (row - first)
        if bits == (1 << RANK_LANES) - 1:
            store(rows, n_active, lanes + first)
            n_active += RANK_LANES
        else:
            for row in range(first, first + count_bits(everyone)):
                rows[n_active] = passive[row - n_active] = row
                n_active, bits = n_active + (bits & 1), bits >> 1
    tree.n_passive, tree.epoch, tree.set_size[0] = task.n_rows - n_active, tree.epoch + task.n_rows + 1, 0
    if tree.place:
        for i in range(tree.n_passive):
            tree.place[passive[i]] = -1
        for i in range(n_active):
            tree.place[rows[i]] = i
    for seat in range(worker.crew.n_seats if columns else 0):
        copy_items(worker.crew.seats[seat].worker.columns, columns, task.n_columns)
    if tree.bounds:
        tree.bounds[0], tree.bounds[1] = -np.inf, np.inf
    set_leaf(tree.nodes[0], 0, n_active, 0)
    tree.is_unsplit = 1
    task.grow(worker, key)
    if tree.set_size[0] > tree.set_room or load_acquire(task.stop, 0):
        return 0
    if task.is_best_first or worker.crew.n_seats > 1:
        task.list_nodes(worker)
    else:
        tree.n_listed, listed, list_place = worker.next_node, tree.listed, tree.list_place
        for number in range(tree.n_listed):
            listed[number] = list_place[number] = number
    if task.route:
        task.route(worker)
    for prune in task.prune_by_complexity, task.prune_out_of_bag:
        if prune:
            prune(worker)
            task.list_nodes(worker)
    return 1
