"""A node's weight, impurity and values, in floating point from its own rows."""

import numpy as np

from ...packed import Criterion
from ..arithmetic import log
from ..compiler import helper, kernel
from ..memory import as_int, fill_bytes
from .gather import span_of
from .state import NO_RANK, Floats, Node, Ranks, Tree, Worker

_GINI, _POISSON = int(Criterion.GINI), int(Criterion.POISSON)
_TINY = float(np.finfo(float).tiny)


@helper
def weight_of(tree: Tree, row: int) -> float:
    return tree.weight[row] if tree.weight else 1.0


@kernel
def weigh_targets(worker: Worker, node: Node, output: int) -> int:
    """Count a node's distinct targets. List their ranks in `originals` and their weights in `units`."""
    task, rows, n = worker.task, worker.tree.rows + node.start, node.stop - node.start
    task.gather(worker, task.targets[output], rows, n, worker.ranks)
    low, _, top = span_of(worker.ranks, n, NO_RANK)
    count = task.densify(worker, worker.ranks, n, low, top, worker.dense_ranks)
    fill_bytes(worker.units, count, 0)
    for i in range(n):
        worker.units[worker.dense_ranks[i]] += weight_of(worker.tree, rows[i])
    return count


@helper
def _median(worker: Worker, node: Node, output: int, total: float) -> float:
    count, values = worker.task.weigh_targets(worker, node, output), worker.task.targets[output].values
    place, reached = 0, worker.units[0]
    while 2 * reached < total and place + 1 < count:
        place, reached = place + 1, reached + worker.units[place + 1]
    following = place + (2 * reached == total and place + 1 < count)
    return 0.5 * values[worker.originals[place]] + 0.5 * values[worker.originals[following]]


@helper
def _class_shares(
    tree: Tree, y: Floats, rows: Ranks, n: int, total: float, shares: Floats, count: int, is_gini: bool
) -> float:
    fill_bytes(shares, count, 0)
    for i in range(n):
        shares[as_int(y[rows[i]])] += weight_of(tree, rows[i])
    impurity = 0.0
    for label in range(count):
        shares[label] = share = shares[label] / total
        impurity += share * (1 - share) if is_gini else share * log(max(share, _TINY)) * -1.4426950408889634
    return impurity


@kernel
def measure(worker: Worker, node: Node) -> int:
    """Fill `worker.values`. Returns 1 if the rows' targets are all alike."""
    task, tree, out = worker.task, worker.tree, worker.values
    rows, n, total, impurity, is_pure = tree.rows + node.start, node.stop - node.start, 0.0, 0.0, True
    for i in range(n):
        total += weight_of(tree, rows[i])
    for output in range(task.n_outputs):
        y = task.y + output * task.n_rows
        first, value, is_alike = y[rows[0]], 0.0, True
        for i in range(n):
            is_alike &= y[rows[i]] == first
        is_pure &= is_alike
        if task.class_start:
            start, stop = task.class_start[output], task.class_start[output + 1]
            impurity += _class_shares(
                tree, y, rows, n, total, out + (2 + start), stop - start, task.criterion == _GINI
            )
            continue
        if is_alike:
            value = first
        elif task.rank_targets:
            value = _median(worker, node, output, total)
        else:
            centre = 0.0 if task.criterion == _POISSON else first
            for _ in range(2):  # the second pass mends the rounding of the first. Halves cannot overflow
                value = 0.0
                for i in range(n):
                    value += weight_of(tree, rows[i]) / total * (0.5 * y[rows[i]] - 0.5 * centre)
                centre = 2 * (0.5 * centre + value)
            value = centre
        for i in range(0 if is_alike else n):
            x = y[rows[i]]
            loss = abs(x - value) if task.rank_targets else (x - value) * (x - value)
            if task.criterion == _POISSON:
                loss = x * log(max(x / value, _TINY)) - (x - value)
            impurity += weight_of(tree, rows[i]) / total * loss
        out[2 + output] = value
    out[0], out[1] = total, max(impurity, 0.0) / task.n_outputs
    return is_pure
