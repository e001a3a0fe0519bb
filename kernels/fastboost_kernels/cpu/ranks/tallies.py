"""Keeps a large node's left sums in columns of few values: its second child's are then a difference."""

import numpy as np

from ..compiler import helper, kernel
from ..memory import pointer_to
from .gather import span_of
from .search import assess_cuts, begin_cuts, note_constant, offer, set_cuts
from .state import NO_RANK, Sample, Tree, Worker

TALLIED_DEPTH = 10
N_SLOTS = 2 * TALLIED_DEPTH  # for each column: a left and a right child at each depth
MOST_TALLIED_VALUES = 1024


@helper
def stamp_of(tree: Tree, node: int, is_rescaled: int) -> int:
    """Says whose sums a slot holds, and whether they are in its parent's fixed point."""
    return 2 * (2 * tree.epoch + node) + is_rescaled


@kernel
def search_tallied(worker: Worker, sample: Sample, order: int) -> int:
    """As `search_column`, with the same result. Returns 0 if it leaves the column to that."""
    task, tree, cuts = worker.task, worker.tree, worker.cuts
    branch, column = sample.branch, sample.drawn[order]
    feature, start = worker.features[column], task.tally_start[column]
    n_values, size = feature.n_values, task.tally_start[column + 1] - start
    is_exact = sample.n_buckets == 0 or n_values <= sample.n_buckets
    if not size or not is_exact or branch.depth >= TALLIED_DEPTH or branch.parent_rows < 4 * n_values + 128:
        return 0
    tallies, stamps = sample.tallies + N_SLOTS * start, sample.stamps + N_SLOTS * column
    slot = 2 * branch.depth + (branch.node & 1)
    parent_slot = 2 * branch.depth - 2 + (branch.parent_stamp >> 1 & 1)
    sibling = branch.node + 1 if branch.node & 1 else branch.node - 1
    has_parent = not branch.is_rescaled and stamps[parent_slot] == branch.parent_stamp
    ranks = pointer_to(0, np.int32)
    if has_parent and stamps[slot ^ 1] == stamp_of(tree, sibling, 0):
        cuts.parent_tally, cuts.sibling_tally = tallies + parent_slot * size, tallies + (slot ^ 1) * size
    else:
        ranks = worker.ranks
        task.gather(worker, feature, worker.rows + sample.start, sample.n_rows, ranks)
        if branch.depth and task.max_depth - branch.depth > 2:
            low, _, top = span_of(ranks, sample.n_rows, n_values)
            if low == top:
                note_constant(worker, sample, column)
    begin_cuts(worker, column, n_values if feature.has_missing else NO_RANK)
    set_cuts(cuts, 0, n_values - 2 + feature.has_missing, 0)
    cuts.tally, stamps[slot] = tallies + slot * size, stamp_of(tree, branch.node, branch.is_rescaled)
    assess_cuts(worker, sample, ranks)
    cuts.tally = cuts.parent_tally = pointer_to(0, np.int64)
    offer(worker, order, ranks)
    return 1
