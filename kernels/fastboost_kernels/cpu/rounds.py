"""A batch of boosting rounds, as each worker runs it."""

import numpy as np

from ..forest import LEAF
from ..records import Pointer
from .arithmetic import draw
from .compiler import helper, kernel
from .meeting import STOPPED
from .memory import copy_items, store_release
from .state import Output, Shard, Tree, Worker

_BLOCK_ROWS = 32_768


@kernel
def add_tree(tree: Tree, shard: Shard, output: int) -> int:
    """Add the leaves to their rows' scores, a cached block of rows at a time. Uses up the leaves' ranges."""
    scores, rows, passive = shard.scores + output * shard.n_rows, shard.rows, shard.passive
    block_stop = shard.training.start
    while block_stop < shard.training.stop:
        block_stop += max(_BLOCK_ROWS, 32 * tree.n_nodes)
        for number in range(tree.n_nodes):
            node = tree.nodes[number]
            place, stop, value = node.start, 0 if node.left else node.stop, node.value
            while place < stop and rows[place] < block_stop:
                scores[rows[place]] += value
                place += 1
            node.start = place
    for number in range(tree.n_nodes):
        node = tree.nodes[number]
        for place in range(node.passive_start, 0 if node.left else node.passive_stop):
            scores[passive[place]] += node.value
    return 0


@helper
def _write_tree(tree: Tree, out: Output, place: int) -> None:
    gain_unit, rules = tree.hessian_scale / tree.gradient_scale / tree.gradient_scale, tree.rules
    nodes, next_word = out.nodes + place * 2 * rules.max_leaves, place * rules.max_leaves * rules.n_words
    for number in range(tree.n_nodes):
        node, split, grown = tree.nodes[number], tree.splits[number], nodes[number]
        grown.column, grown.left, grown.value, grown.cover = LEAF, node.left, node.value, node.n_rows
        if node.left:
            feature = tree.features[split.feature]
            grown.column, grown.bin, grown.missing_left = feature.column, split.bin, split.missing_left
            grown.gain, grown.first_word = split.gain * gain_unit, next_word
            grown.n_words = feature.is_categorical * (feature.n_bins + 63) >> 6
            copy_items(out.words + next_word, tree.words + number * rules.n_words, grown.n_words)
            next_word += grown.n_words


@kernel
def report_losses(worker: Worker, out: Pointer[np.float64]) -> int:
    stopped = worker.sum_losses(worker, worker.scored.training, out)
    return stopped or worker.sum_losses(worker, worker.scored.validation, out + 1)


@kernel
def run_rounds(worker: Worker, first_round: int, n_rounds: int, out: Output) -> int:
    """Only a crew's first worker writes its trees. Returns 0, or why it gave up."""
    tree, shard, scored, assembly = worker.tree, worker.shard, worker.scored, worker.assembly
    for number in range(n_rounds):
        round_key, output = draw(tree.rules.seed, first_round + number), worker.crew
        while output < shard.n_outputs:
            worker.draw_rows(shard, tree.nodes[0], tree.rules.subsample, draw(round_key, 0))
            status = worker.find_delta(worker, output) if worker.find_delta else 0
            status = status or worker.start_tree(worker, output)
            status = status or worker.grow(worker, draw(round_key, 1 + output))
            status = status or (worker.refit_leaves(worker, output) if worker.refit_leaves else 0)
            if status:
                store_release(assembly.stop, 0, 1)  # the other crews would wait for this one
                return status
            worker.add_tree(tree, shard, output)
            if worker.meeting.me == 0:
                _write_tree(tree, out, number * shard.n_outputs + output)
            output += worker.n_crews
        if worker.n_crews > 1 and assembly.wait(assembly, 0, 0):
            return STOPPED
        if worker.normalise:
            worker.normalise(scored, scored.training)
            worker.normalise(scored, scored.validation)
        if worker.report_losses and worker.report_losses(worker, out.losses + 2 * number):
            return STOPPED
        if worker.n_crews > 1 and assembly.wait(assembly, 0, 0):
            return STOPPED
    return 0
