"""Splits one node: finds its best split, divides its rows and makes its children."""

import numpy as np

from ...packed import CATEGORICAL, COLUMN_SHIFT, MISSING_LEFT, Criterion
from ...records import Pointer
from ...tree_plan import BITS_PER_NAT, ENTROPY_RUNS, ENTROPY_WORDS, GAIN_SLACK, PACKED
from ..arithmetic import clip, draw
from ..compiler import helper, kernel
from ..memory import as_int, load_acquire
from .partition import mark_sides
from .search import RANDOM
from .state import NO_RANK, Branch, Node, Task, Tree, Worker
from .tallies import stamp_of

_SQUARED, _GINI = int(Criterion.SQUARED), int(Criterion.GINI)


@helper
def set_leaf(node: Node, start: int, stop: int, weight: int) -> None:
    node.start, node.stop, node.weight, node.left, node.is_pure = start, stop, weight, 0, stop - start == 1


@helper
def may_split(task: Task, tree: Tree, branch: Branch) -> bool:
    node = tree.nodes[branch.node]
    n_rows = node.weight if task.counts_repeats else node.stop - node.start
    return n_rows >= task.min_split_rows and branch.depth < task.max_depth


@helper
def _impurity_fall(task: Task, tree: Tree, branch: Branch, gain: float) -> float:
    gain = gain / (tree.total_weight * branch.weight_scale * task.n_outputs) / branch.target_scale
    if task.criterion == _SQUARED:
        return gain / branch.target_scale
    if branch.layout == ENTROPY_RUNS or branch.layout == ENTROPY_WORDS:
        return gain * BITS_PER_NAT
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
    if task.enter_excerpt and not worker.is_sharing:
        task.enter_excerpt(worker, branch)
    column = task.find_split(worker) if sample.weight >= 2 * sample.min_weight else -1
    node, start, n = tree.nodes[branch.node], sample.start, sample.n_rows
    gain = best.gain if column < 0 or task.features[column].values else best.uncharged_gain
    node.gain = _impurity_fall(task, tree, branch, gain)
    if column < 0 or node.gain < task.min_gain * GAIN_SLACK:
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
    if branch.excerpt:
        task.divide(worker.rows + start, tree.words, 0, 0, n, worker.sides, worker.spare)
    for i in range(start, start + n if tree.place else start):
        tree.place[tree.rows[i]] = i
    node.neighbours = 0 if task.search == RANDOM or not feature.values else above << 32 | below
    if feature.values and top != missing:
        flags = (2 * left_weight > weight) * MISSING_LEFT
    left, key = worker.next_node, branch.key
    node.left, node.column, worker.next_node = left, column << COLUMN_SHIFT | flags, left + 2
    set_leaf(tree.nodes[left], start, start + n_left, left_weight)
    set_leaf(tree.nodes[left + 1], start + n_left, start + n, weight - left_weight)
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
def threshold_of(task: Task, node: Node) -> float:
    """Looked up once the tree is grown, when the cache misses can overlap."""
    if not node.neighbours:
        return node.threshold
    values = task.features[node.column >> COLUMN_SHIFT].values
    low, high = values[node.neighbours & NO_RANK], values[node.neighbours >> 32]
    middle = 0.5 * low + 0.5 * high
    return np.inf if high != high else middle if low <= middle < high else low
