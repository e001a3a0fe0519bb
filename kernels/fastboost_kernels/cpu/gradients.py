"""From scores to fixed point: the rows and cells that a tree starts from, and the summed loss.

A scale comes from a maximum and an integer sum, neither of which depends on the order of the rows.
"""

import numpy as np

from ..records import Pointer
from ..rules import GRADIENT_BITS, HESSIAN_BITS, HESSIAN_ROOM, LARGEST_DERIVATIVE, MOST_REPEATS, ROUGH_BITS
from .arithmetic import INFINITY_BITS, ROUNDER, SIZE_BITS, scale_below, to_fixed, uniform
from .compiler import helper, kernel
from .losses import row_scratch
from .meeting import NOT_FINITE, STOPPED, my_box, pooled_notes
from .memory import as_int, copy_items, fill_bytes, pointer_to
from .simd import bits_of, float_from_bits
from .state import COUNT_BITS, Node, Part, Shard, Worker

_BLOCK_ROWS = 1024
_LARGEST_BITS = int(np.float64(LARGEST_DERIVATIVE).view(np.int64))


@kernel
def draw_rows(shard: Shard, root: Node, subsample: float, key: int) -> int:
    """List the shard's rows that this round uses, and the passive ones."""
    rows, passive, training, validation = shard.rows, shard.passive, shard.training, shard.validation
    stop, n_passive, numbers = training.start, 0, shard.row_numbers
    if subsample < 1:
        for row in range(training.start, training.stop):
            is_drawn = as_int(uniform(key, numbers[row] if numbers else row) < subsample)
            shard.spare[stop - training.start] = passive[n_passive] = row
            stop += is_drawn
            n_passive += 1 - is_drawn
        copy_items(rows + training.start, shard.spare, stop - training.start)
    else:
        stop = training.stop
        for row in range(training.start, stop):
            rows[row] = row
    first, count = validation.first_row + validation.start, validation.stop - validation.start
    for i in range(count):
        passive[n_passive + i] = first + i
    root.start, root.stop, root.passive_start, root.passive_stop = training.start, stop, 0, n_passive + count
    return 0


@helper
def _rounded(derivative: float, weight: float, scale: float) -> int:
    """A small whole weight multiplies what is already rounded, and so equals repeated rows."""
    is_repeated = (weight <= MOST_REPEATS) & (weight + ROUNDER - ROUNDER == weight)
    repeated = (derivative * scale + ROUNDER - ROUNDER) * weight
    return to_fixed(repeated if is_repeated else derivative * weight * scale)


@helper
def _find_derivatives(worker: Worker, output: int, notes: Pointer[np.int64], is_weighted: bool) -> None:
    shard, root = worker.shard, worker.tree.nodes[0]
    training, derivatives = shard.training, pointer_to(shard.pairs, np.float64)
    pairs, weight, largest_gradient, largest_hessian = shard.pairs, training.weight, 0, 0
    start, next_passive = training.start, 0
    while start < training.stop:
        stop = min(start + _BLOCK_ROWS, training.stop)
        worker.derivatives(shard, output, start, stop, derivatives)
        while next_passive < root.passive_stop and shard.passive[next_passive] < stop:
            pairs[2 * shard.passive[next_passive]] = pairs[2 * shard.passive[next_passive] + 1] = 0
            next_passive += 1
        for i in range(start, stop):
            row_weight = weight[i] if is_weighted else 1.0
            largest_gradient = max(largest_gradient, bits_of(derivatives[2 * i] * row_weight) & SIZE_BITS)
            largest_hessian = max(largest_hessian, bits_of(derivatives[2 * i + 1] * row_weight) & SIZE_BITS)
        start = stop
    notes[0], notes[1] = largest_gradient, largest_hessian


@kernel
def start_tree(worker: Worker, output: int) -> int:
    """Fill the shard's cells, and set the tree's scales and the root's sums."""
    if worker.shard.training.weight:  # asked once: in a vector loop, it would be a slow masked load
        return _start_tree(worker, output, True)
    return _start_tree(worker, output, False)


@helper
def _start_tree(worker: Worker, output: int, is_weighted: bool) -> int:
    tree, shard, meeting = worker.tree, worker.shard, worker.meeting
    start, stop, pooled = shard.training.start, shard.training.stop, pooled_notes(meeting)
    pairs, derivatives, root = shard.pairs, pointer_to(shard.pairs, np.float64), tree.nodes[0]

    _find_derivatives(worker, output, meeting.notes + 8 * my_box(meeting), is_weighted)
    if meeting.wait(meeting, 2, 0):
        return STOPPED
    if max(pooled[0], pooled[1]) > _LARGEST_BITS:
        return NOT_FINITE

    rough_gradient = scale_below(float_from_bits(pooled[0]), ROUGH_BITS)
    rough_hessian = scale_below(float_from_bits(pooled[1]), ROUGH_BITS)
    weight, sizes, squares, hessians = shard.training.weight, 0, 0, 0
    for i in range(start, stop):
        row_weight = weight[i] if is_weighted else 1.0
        size = abs(derivatives[2 * i] * row_weight) * rough_gradient
        sizes += to_fixed(size)
        squares += to_fixed(size * size * 2.0**-ROUGH_BITS)
        hessians += to_fixed(derivatives[2 * i + 1] * row_weight * rough_hessian)
    notes = meeting.notes + 8 * my_box(meeting)
    notes[0], notes[1], notes[2], notes[3] = sizes, hessians, squares, stop - start
    if meeting.wait(meeting, 0, 4):
        return STOPPED

    slack = pooled[3]  # each row may have been rounded down
    gradient_scale = scale_below((pooled[0] + slack) / rough_gradient, GRADIENT_BITS)
    hessian_scale = scale_below((pooled[1] + slack) / rough_hessian * HESSIAN_ROOM, HESSIAN_BITS)
    ratio = gradient_scale / rough_gradient
    sum_of_squares = pooled[2] * 2.0**ROUGH_BITS * ratio * ratio
    gradients = hessians = 0
    for i in range(start, stop):
        if is_weighted:
            gradient = _rounded(derivatives[2 * i], weight[i], gradient_scale)
            hessian = _rounded(derivatives[2 * i + 1], weight[i], hessian_scale)
        else:
            gradient = to_fixed(derivatives[2 * i] * gradient_scale)
            hessian = to_fixed(derivatives[2 * i + 1] * hessian_scale)
        pairs[2 * i], pairs[2 * i + 1] = gradient, (hessian << COUNT_BITS) + 1
        gradients += gradient
        hessians += hessian
    notes = meeting.notes + 8 * my_box(meeting)
    notes[0], notes[1], notes[2] = gradients, hessians, root.stop - root.start
    if meeting.wait(meeting, 0, 3):
        return STOPPED

    root.gradient, root.hessian, root.n_rows = pooled[0], pooled[1], pooled[2]
    tree.gradient_scale, tree.hessian_scale = gradient_scale, hessian_scale
    min_hessian = tree.rules.min_hessian * hessian_scale
    tree.l2, tree.min_hessian = tree.rules.l2 * hessian_scale, min_hessian if min_hessian > 1 else 1.0
    tree.noise = sum_of_squares / (root.hessian + 1)
    return 0


@kernel
def sum_losses(worker: Worker, part: Part, out: Pointer[np.float64]) -> int:
    """Write the weighted loss of a part, summed over rows and outputs."""
    shard, meeting, weight = worker.scored, worker.assembly, part.weight
    losses, largest, start = row_scratch(shard, part) + -part.start, 0, part.start
    while start < part.stop:
        stop = min(start + _BLOCK_ROWS, part.stop)
        fill_bytes(losses + start, stop - start, 0)
        for output in range(shard.n_outputs):
            worker.row_losses(shard, part, output, start, stop, losses)
        for i in range(start, stop):
            if weight:
                losses[i] *= weight[i]
            largest = max(largest, bits_of(losses[i]) & SIZE_BITS)
        start = stop
    meeting.notes[8 * my_box(meeting)] = largest
    if meeting.wait(meeting, 1, 0):
        return STOPPED
    largest, total = pooled_notes(meeting)[0], 0
    scale = scale_below(float_from_bits(largest), worker.tree.rules.sum_bits)
    for i in range(part.start, part.stop):
        total += to_fixed(losses[i] * scale)
    meeting.notes[8 * my_box(meeting)] = total
    if meeting.wait(meeting, 0, 1):
        return STOPPED
    out[0] = pooled_notes(meeting)[0] / scale if largest < INFINITY_BITS else np.inf
    return 0
