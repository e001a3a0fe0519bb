"""Leaf values for the losses whose gradient says little of the step to take: quantile and Huber."""

import numpy as np

from ..records import Pointer
from .arithmetic import clip, to_fixed
from .compiler import helper, kernel
from .grower import separate_children
from .losses import targets_and_scores
from .meeting import STOPPED, my_box, pooled_notes
from .simd import bits_of, float_from_bits
from .state import Node, Worker
from .totals import N_BUCKETS


@helper
def _node_of(worker: Worker, peer: int, number: int) -> Node:
    return worker.peer_trees[peer].nodes[number]


@helper
def _units(worker: Worker, row: int) -> int:
    weight = worker.shard.training.weight
    return max(to_fixed(weight[row] * worker.tree.rules.weight_scale), 1) if weight else 1


@helper
def _list_residuals(worker: Worker, output: int, mask: int) -> None:
    """In the row list's order, write each residual's bits under `mask`, and its weight, over the cells."""
    shard, root = worker.shard, worker.tree.nodes[0]
    y, raw = targets_and_scores(shard, shard.training, output)
    for place in range(root.start, root.stop):
        row = shard.rows[place]
        shard.pairs[2 * place], shard.pairs[2 * place + 1] = (
            bits_of(y[row] - raw[row]) & mask,
            _units(worker, row),
        )


@helper
def _quantile_of(worker: Worker, number: int, quantile: float) -> float:
    """Of a node's listed residuals over all shards."""
    spans, n_peers = worker.buckets + N_BUCKETS, worker.meeting.n_peers
    for peer in range(n_peers):
        node = _node_of(worker, peer, number)
        spans[2 * peer], spans[2 * peer + 1] = node.start, node.stop
    return float_from_bits(worker.select_quantile(worker.shard.pairs, worker.buckets, n_peers, quantile))


@kernel
def find_delta(worker: Worker, output: int) -> int:
    """Huber's delta. Where the quantile is zero, nothing is clipped: a zero delta would end all learning."""
    meeting, shard, delta = worker.meeting, worker.shard, 0.0
    _list_residuals(worker, output, 2**63 - 1)
    if meeting.wait(meeting, 0, 0):
        return STOPPED
    if meeting.me == meeting.first_peer:
        delta = _quantile_of(worker, 0, shard.quantiles[output])
    meeting.notes[8 * my_box(meeting)] = bits_of(delta)
    stopped = meeting.wait(meeting, 1, 0)
    shard.delta = float_from_bits(pooled_notes(meeting)[0]) if pooled_notes(meeting)[0] else np.inf
    return stopped


@helper
def _sum_clipped(worker: Worker, output: int, node: Node, median: float) -> tuple[int, int]:
    """Over one shard's rows: the weighted distances from the median, in deltas up to 1, and the weights."""
    shard, weighted, total = worker.shard, 0, 0
    y, raw = targets_and_scores(shard, shard.training, output)
    for place in range(node.start, node.stop):
        row = shard.rows[place]
        share = clip((y[row] - raw[row] - median) / shard.delta, -1.0, 1.0)
        units = _units(worker, row) if shard.training.weight else to_fixed(worker.tree.rules.weight_scale)
        weighted, total = weighted + to_fixed(share * units), total + units
    return weighted, total


@helper
def _huber_value(worker: Worker, output: int, number: int) -> float:
    """The median, plus the mean of the clipped distances from it."""
    median, weighted, total = _quantile_of(worker, number, 0.5), 0, 0
    for peer in range(worker.meeting.n_peers):
        sums = _sum_clipped(worker, output, _node_of(worker, peer, number), median)
        weighted, total = weighted + sums[0], total + sums[1]
    return median + worker.shard.delta * (weighted / total) if total else 0.0


@kernel
def refit_leaves(worker: Worker, output: int) -> int:
    """Peers share the leaves."""
    tree, meeting, shard = worker.tree, worker.meeting, worker.shard
    if shard.delta == np.inf:  # Huber's loss is squared error then, and the leaves are right as they are
        return 0
    _list_residuals(worker, output, -1)
    if meeting.wait(meeting, 0, 0):
        return STOPPED
    for number in range(tree.n_nodes):
        node = tree.nodes[number]
        if not node.left and number % meeting.n_peers == meeting.me - meeting.first_peer:
            if worker.find_delta:
                node.refitted = _huber_value(worker, output, number)
            else:
                node.refitted = _quantile_of(worker, number, shard.quantiles[output])
    if meeting.wait(meeting, 0, 0):
        return STOPPED
    _settle_values(worker)
    return 0


@helper
def _settle_values(worker: Worker) -> None:
    """Leaves take their refitted values, and inner nodes their leaves' mean; monotonic splits hold."""
    tree, meeting = worker.tree, worker.meeting
    for back in range(tree.n_nodes):
        number = tree.n_nodes - 1 - back
        node = tree.nodes[number]
        if node.left:
            left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
            node.value = (left.value * left.n_rows + right.value * right.n_rows) / node.n_rows
        else:
            node.value = (
                tree.rules.learning_rate * _node_of(worker, number % meeting.n_peers, number).refitted
            )
    for number in range(tree.n_nodes):
        node = tree.nodes[number]
        node.value = clip(node.value, node.lower, node.upper)  # its sibling may have narrowed its bounds
        if node.left:
            for side in range(2):
                child = tree.nodes[node.left + side]
                child.lower, child.upper = node.lower, node.upper
                child.value = clip(child.value, node.lower, node.upper)
            separate_children(tree, number)


# Where other processes hold some of the rows, Python pools what lies between these parts of `refit_leaves`.


@kernel
def list_residuals(worker: Worker, output: int, mask: int) -> None:
    _list_residuals(worker, output, mask)


@kernel
def sum_clipped(worker: Worker, output: int, node: Node, median: float, out: Pointer[np.int64]) -> None:
    out[0], out[1] = _sum_clipped(worker, output, node, median)


@kernel
def settle_values(worker: Worker) -> None:
    _settle_values(worker)
