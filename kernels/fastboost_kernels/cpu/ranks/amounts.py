"""Puts a node's weights and targets in fixed point. No scale depends on the rows' order."""

import numpy as np

from ...packed import Criterion
from ...tree_plan import FEWEST_PACKED_BITS, PACKED, POISSON_WORDS, SUM_BITS
from ..arithmetic import ROUNDER, order_key, scale_below, to_fixed, to_float
from ..compiler import helper, kernel
from ..memory import pointer_to
from ..simd import (
    bit_length,
    bits_of,
    float_from_bits,
)
from .state import Branch, Floats, Ints, Ranks, Task, Tree, Worker

_POISSON = int(Criterion.POISSON)


@helper
def _count_bits(task: Task, tree: Tree, n_rows: int) -> int:
    return bit_length(n_rows) if task.min_leaf_rows > 1 and tree.weight and not task.counts_repeats else 0


@helper
def can_pack(task: Task, tree: Tree, weight: int, n_rows: int) -> bool:
    spare = 62 - 2 * bit_length(weight) - _count_bits(task, tree, n_rows)
    return (task.may_pack & tree.is_whole) != 0 and spare >= (0 if task.class_start else FEWEST_PACKED_BITS)


@helper
def take_values(values: Floats, rows: Ranks, n: int, room: Floats) -> Floats:
    """`rows` ascend."""
    if rows[n - 1] - rows[0] == n - 1:
        return values + rows[0]
    for i in range(n):
        room[i] = values[rows[i]]
    return room


@helper
def _amount(units: float, target: float, is_whole: int) -> int:
    """Rounding before a whole weight multiplies makes a row the exact sum of its copies."""
    return to_fixed(units * ((target + ROUNDER) - ROUNDER if is_whole else target))


@helper
def _weigh(worker: Worker, branch: Branch, rows: Ranks, n: int, masses: Ints) -> int:
    """Write the rows' weights in units, as floats and as masses. Returns their sum."""
    task, tree, units = worker.task, worker.tree, worker.units
    count_bits, scale, total = _count_bits(task, tree, n), 1.0, 0
    weight = take_values(tree.weight, rows, n, units) if tree.weight else tree.weight
    if not tree.is_whole:
        heaviest, rough_total = 0, n
        for i in range(n):
            heaviest = max(heaviest, bits_of(weight[i]))
        rough = scale_below(float_from_bits(heaviest), 31)
        for i in range(n):
            rough_total += to_fixed(weight[i] * rough)
        scale = scale_below(rough_total / rough, min(SUM_BITS, 61 - task.class_bits - count_bits))
    for i in range(n):
        mass = max(to_fixed(weight[i] * scale), 1) if weight else 1
        units[i], masses[i] = to_float(mass), (mass << count_bits) + (count_bits > 0)
        total += mass
    branch.weight_scale, branch.count_bits = scale, count_bits
    branch.lightest = 0.0 if tree.is_whole else total * 2.0**-12
    return total


@helper
def _spread(worker: Worker, y: Floats, n: int, total: int) -> tuple[float, float]:
    """Roughly the weighted mean, and a little over half of the mean distance from it."""
    units, is_whole, low, high = worker.units, worker.tree.is_whole, 2**63 - 1, -(2**63) + 1
    for i in range(n):
        low, high = min(low, order_key(bits_of(y[i]))), max(high, order_key(bits_of(y[i])))
    least, most = 0.5 * float_from_bits(order_key(low)), 0.5 * float_from_bits(order_key(high))
    scale, centre, sizes = scale_below(most - least, 50 - bit_length(total)), 0.0, 0
    if worker.task.layout == POISSON_WORDS:
        scale = scale_below(most, 50 - bit_length(total))
    elif least == most:
        return 2 * least, 0.0
    else:
        for i in range(n):
            sizes += _amount(units[i], (0.5 * y[i] - least) * scale, is_whole)
        centre, sizes = min(least + sizes / total / scale, most), 0
    for i in range(n):
        sizes += abs(_amount(units[i], (0.5 * y[i] - centre) * scale, is_whole))
    return 2 * centre, (sizes + (total if is_whole else n)) / total / scale


@kernel
def quantise(worker: Worker, branch: Branch) -> int:
    """Write the words of a branch's rows, at the finest scales that their sums allow. Returns its weight."""
    task, tree, node = worker.task, worker.tree, worker.tree.nodes[branch.node]
    rows, words, n = tree.rows + node.start, tree.words + node.start, node.stop - node.start
    total = _weigh(worker, branch, rows, n, words)
    packs, count_bits = can_pack(task, tree, total, n), branch.count_bits
    branch.layout = PACKED if packs else task.layout
    branch.mass_bits = bit_length(total) + count_bits if packs else 63 - task.class_bits
    branch.centre, branch.target_scale, branch.finest, branch.is_rescaled = 0.0, 1.0, 0.0, 1
    task.quantise_y(worker, branch, rows, n, words, total)
    return total


@kernel
def quantise_labels(worker: Worker, branch: Branch, rows: Ranks, n: int, words: Ints, total: int) -> int:
    task, units, room = worker.task, worker.units, pointer_to(worker.spare, np.float64)
    packs, mass_bits = branch.layout == PACKED, branch.mass_bits
    for output in range(task.n_outputs):
        y = take_values(task.y + output * task.n_rows, rows, n, room)
        if task.n_outputs == 1:
            for i in range(n):
                words[i] += to_fixed(y[i] * units[i] if packs else y[i]) << mass_bits
            break
        for label in range(task.class_start[output + 1] - task.class_start[output]):
            shares = words + (1 + task.class_start[output] + label) * task.stride
            for i in range(n):
                shares[i] = to_fixed(units[i]) if y[i] == label else 0
    return 0


@kernel
def quantise_targets(worker: Worker, branch: Branch, rows: Ranks, n: int, words: Ints, total: int) -> int:
    task, units, room = worker.task, worker.units, pointer_to(worker.spare, np.float64)
    packs, mass_bits, is_whole = branch.layout == PACKED, branch.mass_bits, worker.tree.is_whole
    widest, centres = 0.0, worker.values
    for output in range(task.n_outputs):
        centres[output], width = _spread(
            worker, take_values(task.y + output * task.n_rows, rows, n, room), n, total
        )
        widest = max(widest, width)
    sum_bits = min(SUM_BITS, 62 - mass_bits) if packs else SUM_BITS
    scale, is_positive = scale_below(widest, sum_bits - bit_length(total)), task.criterion == _POISSON
    for output in range(task.n_outputs):
        y, centre = take_values(task.y + output * task.n_rows, rows, n, room), 0.5 * centres[output]
        sums = words + (0 if packs else 1 + output) * task.stride
        for i in range(n):
            amount = _amount(units[i], (0.5 * y[i] - centre) * scale, is_whole)
            if is_positive and y[i] > 0:
                amount = max(amount, to_fixed(units[i]) if is_whole else 1)
            sums[i] = sums[i] + (amount << mass_bits) if packs else amount
    spare_bits = sum_bits - bit_length(total if is_whole else n) - 20
    branch.centre, branch.target_scale = centres[0], 0.5 * scale
    branch.finest = widest / (1 << max(min(spare_bits, 12), 1))
    return 0
