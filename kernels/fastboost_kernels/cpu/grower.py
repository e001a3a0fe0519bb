"""Grows one tree, best split first, by composing the histogram, split and partition steps."""

import numpy as np

from .arithmetic import clip, draw
from .compiler import helper, kernel
from .meeting import STOPPED, my_box
from .memory import copy_items
from .state import NO_FEATURE, NO_SLOT, Histograms, Node, Tree, Worker


@helper
def _goes_before(tree: Tree, first: int, second: int) -> bool:
    first_gain, second_gain = tree.splits[first].gain, tree.splits[second].gain
    return first_gain > second_gain or (first_gain == second_gain and first < second)


@helper
def _enqueue(tree: Tree, number: int) -> None:
    queue, place = tree.queue, tree.n_queued
    tree.n_queued += 1
    while place and _goes_before(tree, number, queue[(place - 1) >> 1]):
        queue[place] = queue[(place - 1) >> 1]
        place = (place - 1) >> 1
    queue[place] = number


@helper
def _dequeue(tree: Tree) -> int:
    tree.n_queued -= 1
    queue, place = tree.queue, 0
    best, last = queue[0], queue[tree.n_queued]
    while 2 * place + 1 < tree.n_queued:
        child = 2 * place + 1
        child += _goes_before(tree, queue[child + 1], queue[child])  # the stale last entry is harmless
        if not _goes_before(tree, queue[child], last):
            break
        queue[place], place = queue[child], child
    queue[place] = last
    return best


@helper
def _release_slot(histograms: Histograms, node: Node) -> None:
    if node.slot != NO_SLOT:
        histograms.free_slots[histograms.n_free] = node.slot
        histograms.n_free += 1
        node.slot = NO_SLOT


@helper
def can_split(tree: Tree, node: Node) -> bool:
    rules = tree.rules
    has_room = (tree.n_nodes < 2 * rules.max_leaves - 1) & (node.depth < rules.max_depth)
    return has_room & (node.n_rows >= 2 * rules.min_rows) & (node.hessian >= 2 * tree.min_hessian)


@kernel
def add_children(tree: Tree, number: int) -> int:
    """Make the two nodes that node `number`'s split gives. Returns the left one's number."""
    node, split = tree.nodes[number], tree.splits[number]
    node.left = tree.n_nodes
    tree.n_nodes += 2
    for side in range(2):
        child = tree.nodes[node.left + side]
        child.parent, child.left, child.depth, child.slot = number, 0, node.depth + 1, NO_SLOT
        child.key, child.lower, child.upper = draw(node.key, side), node.lower, node.upper
        child.gradient = node.gradient - split.left_gradient if side else split.left_gradient
        child.hessian = node.hessian - split.left_hessian if side else split.left_hessian
        child.n_rows = node.n_rows - split.left_rows if side else split.left_rows
        child.value = clip(-child.gradient / (child.hessian + tree.l2), node.lower, node.upper)
    separate_children(tree, number)
    return node.left


@helper
def separate_children(tree: Tree, number: int) -> None:
    """Under a monotonic split, neither child's descendants may cross the middle of the two values."""
    sign = tree.rules.monotonic[tree.splits[number].feature] if tree.rules.monotonic else 0
    if sign:
        left = tree.nodes[number].left
        low, high = tree.nodes[left + (sign < 0)], tree.nodes[left + (sign > 0)]
        low.upper = high.lower = 0.5 * (low.value + high.value)


@kernel
def choose_splits(worker: Worker, first: int, n_nodes: int) -> int:
    """Each worker offers its best splits of one node or two; all keep the best offers and queue the nodes."""
    tree, meeting, histograms = worker.tree, worker.meeting, worker.histograms
    n_words, box = tree.rules.n_words, my_box(meeting)
    for side in range(n_nodes):
        node, place = tree.nodes[first + side], 2 * box + side
        meeting.offers[place].gain, meeting.offers[place].feature = 0.0, NO_FEATURE
        if can_split(tree, node):
            worker.find_split(worker, node, meeting.offers[place], meeting.offered_words + place * n_words)
    if meeting.wait(meeting, 0, 0):
        return STOPPED
    for side in range(n_nodes):
        best = place = 2 * (box - meeting.me) + side
        for _ in range(meeting.n_workers - 1):
            place += 2
            offer, leader = meeting.offers[place], meeting.offers[best]
            if offer.gain > leader.gain or (offer.gain == leader.gain and offer.feature < leader.feature):
                best = place
        tree.splits[first + side] = meeting.offers[best]
        copy_items(tree.words + (first + side) * n_words, meeting.offered_words + best * n_words, n_words)
        if meeting.offers[best].gain > 0:
            _enqueue(tree, first + side)
        if meeting.offers[best].gain == 0 or histograms.n_free < 2:  # two slots always serve the next split
            _release_slot(histograms, tree.nodes[first + side])
    return 0


@helper
def take_slot(histograms: Histograms, node: Node) -> None:
    histograms.n_free -= 1
    node.slot = histograms.free_slots[histograms.n_free]


@helper
def hand_down_slot(tree: Tree, histograms: Histograms, number: int) -> tuple[int, int]:
    """The node's children, smaller first, or zeros if neither can split. The larger takes over its slot."""
    parent = tree.nodes[number]
    right_is_smaller = tree.nodes[parent.left + 1].n_rows < tree.nodes[parent.left].n_rows
    small, large = parent.left + right_is_smaller, parent.left + 1 - right_is_smaller
    tree.nodes[large].slot, parent.slot = parent.slot, NO_SLOT
    if not (can_split(tree, tree.nodes[small]) or can_split(tree, tree.nodes[large])):
        _release_slot(histograms, tree.nodes[large])
        return 0, 0
    return small, large


@helper
def _build_histogram(worker: Worker, number: int, sibling: Node) -> int:
    histograms, meeting, node = worker.histograms, worker.meeting, worker.tree.nodes[number]
    take_slot(histograms, node)
    if worker.n_sources > 1 and meeting.wait(meeting, 0, 0):
        return STOPPED
    for peer in range(worker.first_source, worker.first_source + worker.n_sources):
        worker.accumulate(histograms, worker.shard, worker.peer_trees[peer].nodes[number])
    if histograms.n_others and meeting.wait(meeting, 0, 0):
        return STOPPED
    return worker.collect(histograms, worker.tree, node, sibling)


@helper
def plant_root(tree: Tree, histograms: Histograms, key: int) -> None:
    root = tree.nodes[0]
    root.left, root.depth, root.key, root.slot, root.lower, root.upper = 0, 0, key, NO_SLOT, -np.inf, np.inf
    root.value = -root.gradient / (root.hessian + tree.l2) if root.hessian >= tree.min_hessian else 0.0
    tree.n_nodes, tree.n_queued, histograms.n_free = 1, 0, histograms.n_slots
    for slot in range(histograms.n_slots):
        histograms.free_slots[slot] = histograms.n_slots - 1 - slot


@kernel
def grow(worker: Worker, key: int) -> int:
    tree, histograms, meeting = worker.tree, worker.histograms, worker.meeting
    plant_root(tree, histograms, key)
    if _build_histogram(worker, 0, tree.nodes[0]) or worker.choose_splits(worker, 0, 1):
        return STOPPED
    while tree.n_queued and tree.n_nodes < 2 * tree.rules.max_leaves - 1:
        number = _dequeue(tree)
        left = worker.add_children(tree, number)
        worker.partition(worker, number)
        small, large = hand_down_slot(tree, histograms, number)
        if not small:
            continue
        smaller, larger = tree.nodes[small], tree.nodes[large]
        if larger.slot != NO_SLOT:
            stopped = _build_histogram(worker, small, larger)
        else:  # the pool was full, so there is nothing to subtract from
            stopped = _build_histogram(worker, small, smaller) or meeting.wait(meeting, 0, 0)
            stopped = stopped or _build_histogram(worker, large, larger)
        if stopped or worker.choose_splits(worker, left, 2):
            return STOPPED
    unit = min(tree.hessian_scale / tree.gradient_scale, 2.0**1023)  # with no hessian at all it may overflow
    for number in range(tree.n_nodes):
        step = tree.rules.learning_rate * (tree.nodes[number].value * unit)
        tree.nodes[number].value = clip(step, -tree.rules.max_step, tree.rules.max_step)
    return 0
