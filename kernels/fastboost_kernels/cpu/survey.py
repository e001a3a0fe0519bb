"""Grows a tree from histograms that are summed over processes a batch of nodes at a time.

`grow` needs one node's histogram before it can choose the next node. So a *scout* splits nodes ahead of it,
in a tree of its own, and `grow` is replayed on what the scout knows, with steps that only look things up.
A replay lists the splits that it would have liked to know about, and those are the scout's next batch.
The first replay that lists none has grown the very tree that `grow` grows from rows.
"""

import numpy as np

from ..records import Pointer
from .compiler import helper, kernel
from .grower import hand_down_slot, plant_root, take_slot
from .meeting import STOPPED
from .memory import copy_items, fill_bytes
from .state import COUNT_MASK, NO_FEATURE, NO_SLOT, Histograms, Node, Split, Survey, Tree, Worker

UNKNOWN = -1
_LEAST_PROMISE = 0.4  # of the first wanted split's gain. Most splits that gain less end up outside the tree


@kernel
def recall_nothing(histograms: Histograms, tree: Tree, node: Node, sibling: Node) -> int:
    return 0


@kernel
def recall_split(worker: Worker, node: Node, split: Split, words: Pointer[np.int64]) -> int:
    tree, known, number = worker.tree, worker.survey.tree, 0
    if node.depth:
        number = tree.nodes[node.parent].left
        number += tree.nodes[number].key != node.key
    twin = worker.survey.twins[number]
    split.gain, split.feature = 0.0, NO_FEATURE
    if twin != UNKNOWN:
        best = known.splits[twin]
        split.gain, split.feature, split.bin = best.gain, best.feature, best.bin
        split.missing_left, split.left_rows = best.missing_left, best.left_rows
        split.left_gradient, split.left_hessian = best.left_gradient, best.left_hessian
        copy_items(words, known.words + twin * tree.rules.n_words, tree.rules.n_words)
    return 0


@kernel
def recall_partition(worker: Worker, number: int) -> int:
    tree, survey = worker.tree, worker.survey
    left, known_left = tree.nodes[number].left, survey.tree.nodes[survey.twins[number]].left
    for side in range(2):
        survey.twins[left + side] = known_left + side if known_left else UNKNOWN
        child, twin = tree.nodes[left + side], survey.tree.nodes[known_left + side]
        child.start, child.stop = twin.start, twin.stop
        child.passive_start, child.passive_stop = twin.passive_start, twin.passive_stop
    if not known_left:
        if tree.n_nodes < 2 * tree.rules.max_leaves - 1:
            survey.wanted[survey.n_wanted] = survey.twins[number]
            survey.n_wanted += 1
        elif not survey.n_wanted:  # the last split of the last replay: no more is asked of its children
            survey.partition(worker, number)
    return 0


@helper
def _n_words(survey: Survey, node: Node) -> int:
    """In a message. Of the cells that count a large node's rows apart, only the second words matter."""
    return survey.n_used * (3 if node.n_rows > COUNT_MASK else 2)


@kernel
def pack(scout: Worker, number: int, sibling: int, first_ready: int, n_ready: int) -> int:
    """Add this shard's histogram of a node to its message. With it, `n_ready` nodes can be searched."""
    survey, histograms, node = scout.survey, scout.histograms, scout.tree.nodes[number]
    scout.accumulate(histograms, scout.shard, node)
    cells, out, n_used = histograms.cells, survey.message + survey.n_words, survey.n_used
    for i in range(n_used):
        out[2 * i], out[2 * i + 1] = cells[2 * survey.used[i]], cells[2 * survey.used[i] + 1]
    if node.n_rows > COUNT_MASK:
        for i in range(n_used):
            out[2 * n_used + i] = cells[2 * (histograms.n_cells + survey.used[i]) + 1]
    fill_bytes(cells, 4 * histograms.n_cells, 0)
    entry = survey.packed + 4 * survey.n_packed
    entry[0], entry[1], entry[2], entry[3] = number, sibling, first_ready, n_ready
    survey.n_packed, survey.n_words = survey.n_packed + 1, survey.n_words + _n_words(survey, node)
    return 0


@kernel
def pack_root(scout: Worker, tree: Tree, key: int) -> int:
    """`tree` has been started."""
    own, survey = scout.tree, scout.survey
    own.nodes[0] = tree.nodes[0]
    own.l2, own.min_hessian, own.noise = tree.l2, tree.min_hessian, tree.noise
    plant_root(own, scout.histograms, key)
    survey.n_packed = survey.n_words = 0
    return survey.pack(scout, 0, 0, 0, 1)


@kernel
def pack_children(scout: Worker, n_splits: int) -> int:
    """Split the promising among as many wanted nodes, and no more than leave the message room."""
    tree, survey = scout.tree, scout.survey
    survey.n_packed = survey.n_words = 0
    for i in range(n_splits):
        if survey.n_words + 6 * survey.n_used > survey.most_words:
            break
        number = survey.wanted[i]
        if i and tree.splits[number].gain < _LEAST_PROMISE * tree.splits[survey.wanted[0]].gain:
            continue
        left = scout.add_children(tree, number)
        scout.partition(scout, number)
        small, large = hand_down_slot(tree, scout.histograms, number)
        if not small:
            continue
        if tree.nodes[large].slot != NO_SLOT:
            survey.pack(scout, small, large, left, 2)
        else:
            survey.pack(scout, small, small, left, 0)
            survey.pack(scout, large, large, left, 2)
    return 0


@kernel
def search_batch(scout: Worker, sums: Pointer[np.int64]) -> int:
    """Find the best splits of the nodes that were packed, given the sum of all shards' messages."""
    tree, survey, histograms = scout.tree, scout.survey, scout.histograms
    cells, n_used = histograms.cells, survey.n_used
    for place in range(survey.n_packed):
        entry = survey.packed + 4 * place
        node = tree.nodes[entry[0]]
        for i in range(n_used):
            cells[2 * survey.used[i]], cells[2 * survey.used[i] + 1] = sums[2 * i], sums[2 * i + 1]
        if node.n_rows > COUNT_MASK:
            for i in range(n_used):
                cells[2 * (histograms.n_cells + survey.used[i]) + 1] = sums[2 * n_used + i]
        sums = sums + _n_words(survey, node)
        take_slot(histograms, node)
        scout.collect(histograms, tree, node, tree.nodes[entry[1]])
        fill_bytes(cells, 4 * histograms.n_cells, 0)  # those that the other threads scan
        tree.n_queued = 0
        if entry[3] and scout.choose_splits(scout, entry[2], entry[3]):
            return STOPPED
    return 0
