"""A node's weight, impurity and values, from its own rows at full precision."""

import numpy as np

from ...packed import Criterion
from ...tree_plan import BITS_PER_NAT, TIE_BITS, TINY
from ..arithmetic import clip, log, scale_below, to_fixed
from ..compiler import helper, kernel
from ..memory import as_int, fill_bytes, pointer_to
from ..simd import LANES, bits_of, count_true, float_from_bits, load
from .gather import span_of
from .state import NO_RANK, Floats, Node, Ranks, Tree, Worker

_GINI, _POISSON = int(Criterion.GINI), int(Criterion.POISSON)


@helper
def weight_of(tree: Tree, row: int) -> float:
    return tree.weight[row] if tree.weight else 1.0


@kernel
def weigh_targets(worker: Worker, node: Node, output: int) -> int:
    """Count a measured node's distinct targets. List their ranks in `originals` and their weights in `units`.

    Each row's weight is rounded so that every sum is exact.
    """
    task, rows, n = worker.task, worker.tree.rows + node.start, node.stop - node.start
    task.gather(worker, task.targets[output], rows, n, worker.ranks)
    low, _, top = span_of(worker.ranks, n, NO_RANK)
    count = task.densify(worker, worker.ranks, n, low, top, worker.dense_ranks)
    fill_bytes(worker.units, count, 0)
    scale = scale_below(worker.values[0], 50)
    for i in range(n):
        worker.units[worker.dense_ranks[i]] += to_fixed(weight_of(worker.tree, rows[i]) * scale) * (1 / scale)
    return count


@kernel
def find_median(worker: Worker, node: Node, output: int) -> int:
    """Returns its bits."""
    count, values = worker.task.weigh_targets(worker, node, output), worker.task.targets[output].values
    total = 0.0
    for place in range(count):
        total += worker.units[place]
    place, reached, median, slack = 0, worker.units[0], 0.0, total / (1 << TIE_BITS)
    for limit in total - slack, total + slack:
        while 2 * reached < limit and place + 1 < count:
            place, reached = place + 1, reached + worker.units[place + 1]
        median += 0.5 * values[worker.originals[place]]
    return bits_of(median)


@helper
def _add_up(worker: Worker, x: Floats, n: int) -> float:
    return float_from_bits(worker.task.add_up(x, n))


@kernel
def measure_labels(worker: Worker, node: Node, output: int, labels: Floats, n: int) -> int:
    """Write one output's values, and return the bits of its impurity."""
    first = worker.task.class_start[output]
    shares, count = worker.values + (2 + first), worker.task.class_start[output + 1] - first
    fill_bytes(shares, count, 0)
    start, total, impurity, is_scattered = 0, 0.0, 0.0, False
    while start < n:
        stop = start + 1
        while stop + LANES <= n and count_true(load(labels, stop, LANES) == labels[start]) == LANES:
            stop += LANES
        while stop < n and labels[stop] == labels[start]:
            stop += 1
        weight = (
            _add_up(worker, worker.units + start, stop - start) if worker.tree.weight else float(stop - start)
        )
        is_scattered |= shares[as_int(labels[start])] > 0
        shares[as_int(labels[start])] += weight
        start = stop
    for label in range(count if is_scattered and not worker.tree.is_whole else 0):
        n_labelled = 0  # a sum of several runs would depend on the rows' order
        for i in range(n if shares[label] else 0):
            worker.terms[n_labelled], n_labelled = worker.units[i], n_labelled + (labels[i] == label)
        shares[label] = _add_up(worker, worker.terms, n_labelled)
    for label in range(count):
        total += shares[label]
    for label in range(count):
        shares[label] = share = shares[label] / total
        if worker.task.criterion == _GINI:
            impurity += share * (1 - share)
        elif share > TINY:
            impurity -= share * log(share) * BITS_PER_NAT
    return bits_of(impurity)


@helper
def _weigh_rows(worker: Worker, rows: Ranks, n: int) -> float:
    weight, units = worker.tree.weight, worker.units
    for i in range(n if weight else 0):
        units[i] = weight[rows[i]]
    return _add_up(worker, units, n) if weight else float(n)


@helper
def _average(worker: Worker, x: Floats, n: int, total: float) -> float:
    """Weighted. No product can overflow."""
    terms, units, is_weighted = worker.terms, worker.units, bool(worker.tree.weight)
    scale = scale_below(total, -1)
    for i in range(n):
        terms[i] = x[i] * (units[i] * scale if is_weighted else scale)
    return _add_up(worker, terms, n) / (total * scale)


@kernel
def measure_targets(worker: Worker, node: Node, output: int, x: Floats, n: int) -> int:
    """As `measure_labels`, of targets that are not all alike."""
    task, total, is_absolute = worker.task, worker.values[0], bool(worker.task.find_median)
    if is_absolute:
        value = float_from_bits(task.find_median(worker, node, output))
        _weigh_rows(worker, worker.tree.rows + node.start, n)
    else:
        value = _average(worker, x, n, total)
    if task.criterion == _POISSON:
        for i in range(n):
            x[i] = x[i] * log(max(x[i] / value, TINY)) - (x[i] - value)
    else:
        for i in range(n):
            x[i] = abs(x[i] - value) if is_absolute else (x[i] - value) * (x[i] - value)
    worker.values[2 + output] = value
    return bits_of(_average(worker, x, n, total))


@kernel
def measure(worker: Worker, node: Node) -> int:
    """Fill `worker.values`. Returns 1 if the rows' targets are all alike."""
    task, out, x = worker.task, worker.values, pointer_to(worker.spare, np.float64)
    rows, n, impurity, is_pure = worker.tree.rows + node.start, node.stop - node.start, 0.0, True
    out[0] = _weigh_rows(worker, rows, n)
    for output in range(task.n_outputs):
        y = task.y + output * task.n_rows
        value, n_others = y[rows[0]], 0
        for i in range(n):
            x[i] = y[rows[i]]
        for i in range(n):
            n_others += x[i] != value
        is_pure &= n_others == 0
        if task.class_start or n_others:
            impurity += float_from_bits(task.measure_output(worker, node, output, x, n))
        else:
            out[2 + output] = value
    out[1] = max(impurity, 0.0) / task.n_outputs
    return is_pure


@helper
def measure_within_bounds(worker: Worker, number: int) -> bool:
    """Returns whether the node's values are those of each of its rows."""
    task, tree, values = worker.task, worker.tree, worker.values
    is_pure, last = task.measure(worker, tree.nodes[number]) != 0, task.n_values + 1
    if tree.bounds:
        bounded = clip(values[last], tree.bounds[2 * number], tree.bounds[2 * number + 1])
        if bounded != values[last]:
            is_pure, values[2], values[last] = False, 1 - bounded, bounded
    return is_pure
