"""Grows one tree. Random draws follow a node's path, so the order of growth leaves no trace."""

import numpy as np

from ...packed import CATEGORICAL, COLUMN_SHIFT, MISSING_LEFT, Criterion
from ...records import Pointer
from ..arithmetic import clip, draw
from ..compiler import helper, kernel
from ..memory import as_int, copy_items, load_acquire
from ..simd import count_bits, load, mask_bits, store
from .gather import rank_lane_numbers
from .partition import mark_sides
from .search import RANDOM
from .state import ENTROPY_RUNS, ENTROPY_WORDS, NO_RANK, PACKED, RANK_LANES, Branch, Node, Task, Tree, Worker
from .tallies import stamp_of

_SQUARED, _GINI = int(Criterion.SQUARED), int(Criterion.GINI)
_GAIN_SLACK = 1 - 2.0**-40  # a gain that equals its limit but for rounding passes
MOST_DEFERRED = 4096
_LN2 = 0.6931471805599453


@helper
def _set_leaf(node: Node, start: int, stop: int, weight: int) -> None:
    node.start, node.stop, node.weight, node.left, node.is_pure = start, stop, weight, 0, stop - start == 1


@helper
def _may_split(task: Task, tree: Tree, branch: Branch) -> bool:
    node = tree.nodes[branch.node]
    n_rows = node.weight if task.counts_repeats else node.stop - node.start
    return n_rows >= task.min_split_rows and branch.depth < task.max_depth


@helper
def _impurity_fall(task: Task, tree: Tree, branch: Branch, gain: float) -> float:
    gain = gain / (tree.total_weight * branch.weight_scale * task.n_outputs) / branch.target_scale
    if task.criterion == _SQUARED:
        return gain / branch.target_scale
    if branch.layout == ENTROPY_RUNS or branch.layout == ENTROPY_WORDS:
        return gain / _LN2
    return 2 * gain if task.criterion == _GINI and branch.layout == PACKED else gain


@helper
def _bound_children(worker: Worker, direction: int, children: Pointer[Branch]) -> None:
    tree, middle, last = worker.tree, 0.0, worker.task.n_values + 1
    if direction:
        for side in range(2):
            worker.task.measure(worker, tree.nodes[children[side].node])
            middle += 0.5 * worker.values[last]
        middle = clip(middle, children[0].lower, children[0].upper)
        children[direction < 0].upper = children[direction > 0].lower = middle
    for side in range(2):
        child = children[side]
        tree.bounds[2 * child.node], tree.bounds[2 * child.node + 1] = child.lower, child.upper


@kernel
def split_branch(worker: Worker, branch: Branch, children: Pointer[Branch]) -> int:
    """Returns 1 if the branch was split. Its children may overwrite it."""
    task, tree, sample, best = worker.task, worker.tree, worker.samples[0], worker.best[0]
    if load_acquire(task.stop, 0) or not task.prepare(worker, branch):
        return 0
    column = task.find_split(worker) if sample.weight >= 2 * sample.min_weight else -1
    node, start, n = tree.nodes[branch.node], sample.start, sample.n_rows
    gain = best.gain if column < 0 or task.features[column].values else best.uncharged_gain
    node.gain = _impurity_fall(task, tree, branch, gain)
    if column < 0 or node.gain < task.min_gain * _GAIN_SLACK:
        return 0
    feature, node.threshold = task.features[column], best.threshold
    missing, flags = feature.n_values, best.missing_left * MISSING_LEFT
    if not feature.values:
        task.mark_members(worker, node, feature)
        missing, flags = NO_RANK, flags | CATEGORICAL
    also_left = missing if best.missing_left else NO_RANK
    n_left, mass, below, above, top = mark_sides(
        best.ranks, tree.words + start, n, best.cut, also_left, worker.sides
    )
    weight, left_weight = as_int(sample.weight), (mass & ((1 << branch.mass_bits) - 1)) >> branch.count_bits
    depth = branch.depth + 1
    if depth == 1:
        tree.is_unsplit = 0
    n_words = 0 if depth == task.max_depth else 1 if sample.layout <= ENTROPY_RUNS else 1 + task.n_values
    task.divide(tree.rows + start, tree.words + start, n_words, task.stride, n, worker.sides, worker.spare)
    for i in range(start, start + n if tree.place else start):
        tree.place[tree.rows[i]] = i
    node.neighbours = 0 if task.search == RANDOM or not feature.values else above << 32 | below
    if feature.values and top != missing:
        flags = (2 * left_weight > weight) * MISSING_LEFT
    left, key = worker.next_node, branch.key
    node.left, node.column, worker.next_node = left, column << COLUMN_SHIFT | flags, left + 2
    _set_leaf(tree.nodes[left], start, start + n_left, left_weight)
    _set_leaf(tree.nodes[left + 1], start + n_left, start + n, weight - left_weight)
    branch.parent_rows, branch.parent_stamp, branch.is_rescaled = (
        n,
        stamp_of(tree, branch.node, branch.is_rescaled),
        0,
    )
    for side in 1, 0:
        children[side] = branch
        children[side].node, children[side].depth, children[side].key = left + side, depth, draw(key, side)
    if task.monotonic:
        _bound_children(worker, task.monotonic[column], children)
    return 1


@helper
def _n_rows(tree: Tree, branch: Branch) -> int:
    return tree.nodes[branch.node].stop - tree.nodes[branch.node].start


@kernel
def grow_branch(worker: Worker) -> int:
    """Depth first from the foot of the stack. The smaller child goes first, so the stack stays short."""
    task, tree, stack, top = worker.task, worker.tree, worker.stack, 0
    while top >= 0:
        branch = stack[top]
        if not _may_split(task, tree, branch):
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
    return 0


@kernel
def grow_deferred(worker: Worker, leader: Worker, number: int) -> int:
    worker.stack[0] = worker.tree.branches[number]
    worker.next_node = worker.stack[0].next_node
    return worker.task.grow_branch(worker)


@helper
def _plant(worker: Worker, root: Branch, key: int) -> None:
    root.node, root.depth, root.key, root.lower, root.upper = 0, 0, key, -np.inf, np.inf
    root.parent_rows = worker.tree.nodes[0].stop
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
            if _may_split(task, tree, branch) and task.split_branch(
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


@helper
def threshold_of(task: Task, node: Node) -> float:
    """Looked up once the tree is grown, when the cache misses can overlap."""
    if not node.neighbours:
        return node.threshold
    values = task.features[node.column >> COLUMN_SHIFT].values
    low, high = values[node.neighbours & NO_RANK], values[node.neighbours >> 32]
    middle = 0.5 * low + 0.5 * high
    return np.inf if high != high else middle if low <= middle < high else low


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
    _set_leaf(tree.nodes[0], 0, n_active, 0)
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
