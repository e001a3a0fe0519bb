"""Puts a node's weights and targets in fixed point, and sums them. No scale depends on the rows' order."""

import numpy as np

from ...packed import Criterion
from ..arithmetic import ROUNDER, order_key, scale_below, to_fixed, to_float
from ..compiler import helper, kernel
from ..memory import as_int, pointer_to
from ..shuffles import square_quarters
from ..simd import (
    LANES,
    bit_length,
    bits_of,
    float_from_bits,
    lane,
    lane_numbers,
    lane_sum,
    load,
    lowest_bit,
    mask_bits,
    running_sum,
    splat,
    store,
    where,
)
from .gains import sum_halves, sum_quarters, x_log_x
from .state import (
    ENTROPY_RUNS,
    ENTROPY_WORDS,
    GINI_QUADS,
    GINI_RUNS,
    PACKED,
    POISSON_WORDS,
    QUAD_LIMIT,
    Branch,
    Floats,
    Ints,
    Ranks,
    Sample,
    Task,
    Tree,
    Worker,
)

SUM_BITS = 49  # with rounding, sums stay exact as floats
FEWEST_PACKED_BITS = 22  # for a target's mean deviation
_POISSON = int(Criterion.POISSON)


@helper
def _count_bits(task: Task, tree: Tree, n_rows: int) -> int:
    return bit_length(n_rows) if task.min_leaf_rows > 1 and tree.weight and not task.counts_repeats else 0


@helper
def _can_pack(task: Task, tree: Tree, weight: int, n_rows: int) -> bool:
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
    units, room, is_whole = worker.units, pointer_to(worker.spare, np.float64), tree.is_whole
    total = _weigh(worker, branch, rows, n, words)
    packs, count_bits = _can_pack(task, tree, total, n), branch.count_bits
    branch.layout = PACKED if packs else task.layout
    branch.mass_bits = mass_bits = bit_length(total) + count_bits if packs else 63 - task.class_bits
    branch.centre, branch.target_scale, branch.finest, branch.is_rescaled = 0.0, 1.0, 0.0, 1
    if task.class_start:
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
        return total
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
    return total


@helper
def _target_spread(task: Task, rows: Ranks, n: int, enough: float) -> float:
    """How far a target lies from the first row's, or any distance past `enough`."""
    spread = 0.0
    for output in range(task.n_outputs):
        y = task.y + output * task.n_rows
        first = y[rows[0]]
        for i in range(1, n):
            spread = max(spread, abs(y[rows[n - i]] - first))
            if spread > enough or task.origin:  # in class order, the two ends tell
                return spread
    return spread


@helper
def _add_plane(sample: Sample, start: int, stop: int, words: Ints) -> int:
    sums, i = splat(0, LANES), start
    while i < stop:
        sums, i = sums + where(lane_numbers(LANES) < stop - i, load(words, i, LANES), 0), i + LANES
    plane, total = sample.planes[sample.n_planes], lane_sum(sums)
    plane.start, plane.stop, plane.words, plane.word_sum = start, stop, words, total
    sample.n_planes += 1
    return total


@helper
def _group_classes(sample: Sample, words: Ints, quads: Ints) -> None:
    branch, n, lanes, start, i = sample.branch, sample.n_rows, lane_numbers(LANES), 0, 0
    count, before = as_int(branch.count_bits > 0), splat(0, LANES)
    sample.layout, sample.count_bits, sample.n_planes = GINI_QUADS, branch.count_bits, 0
    sample.mass_mask = 2**48 - 1 if count else -1
    while i < n:
        x = load(words, i, LANES)
        is_new = ((x ^ load(words, i - 1, LANES)) >> branch.mass_bits > 0) & (lanes > -i) & (lanes < n - i)
        classes = running_sum(where(is_new, 1, splat(0, LANES))) + before
        fields = classes - (classes * 21846 >> 16) * 3 if count else classes & 3
        weights = (x & ((1 << branch.mass_bits) - 1)) >> branch.count_bits
        store(quads, i, (weights << (fields << 4)) + (count << 48))
        firsts = mask_bits(is_new & (fields == 0))
        while firsts:
            stop, firsts = i + lowest_bit(firsts), firsts & (firsts - 1)
            _add_plane(sample, start, stop, quads)
            start = stop
        before, i = splat(lane(classes, LANES - 1), LANES), i + LANES
    _add_plane(sample, start, n, quads)
    weight = squares = 0
    for number in range(sample.n_planes):
        totals = sample.planes[number].word_sum & sample.mass_mask
        weight += sum_quarters(totals)
        squares += sum_halves(lane(square_quarters(splat(totals, 2)), 0))
    sample.weight, sample.parent_score = weight, squares / weight


@helper
def _sum_planes(task: Task, sample: Sample, words: Ints) -> None:
    branch, n, planes = sample.branch, sample.n_rows, sample.planes
    layout, count_bits, mass_bits = branch.layout, branch.count_bits, branch.mass_bits
    mask, score, weight = (1 << mass_bits) - 1, 0.0, 0.0
    sample.layout, sample.count_bits, sample.mass_bits, sample.mass_mask = layout, count_bits, mass_bits, mask
    sample.n_planes = 0
    if layout == GINI_RUNS or layout == ENTROPY_RUNS:
        start = first = 0
        while start < n:
            ends = 0
            for i in range(first, min(first + 32, n), LANES):
                differs = (load(words, i, LANES) ^ load(words, i + 1, LANES)) >> mass_bits > 0
                ends |= mask_bits(differs) << (i - first)
            if n - first <= 32:
                ends = ends & ((1 << (n - first)) - 1) | 1 << (n - first - 1)
            while ends:
                stop, ends = first + lowest_bit(ends) + 1, ends & (ends - 1)
                total = to_float((_add_plane(sample, start, stop, words) & mask) >> count_bits)
                planes[sample.n_planes - 1].total, weight, start = total, weight + total, stop
                score += total * total
            first += 32
        score /= weight
    else:
        word_sum = _add_plane(sample, 0, n, words)
        weight, planes[0].total = to_float((word_sum & mask) >> count_bits), to_float(word_sum >> mass_bits)
        for number in range(0 if layout == PACKED else task.n_values):
            total = to_float(_add_plane(sample, 0, n, words + (1 + number) * task.stride))
            planes[sample.n_planes - 1].total = total
            sample.n_planes -= total == 0 and (bool(task.class_start) or layout == POISSON_WORDS)
    if layout == ENTROPY_RUNS or layout == ENTROPY_WORDS:
        score = -task.n_outputs * x_log_x(weight)
        for number in range(as_int(layout == ENTROPY_WORDS), sample.n_planes):
            score += x_log_x(planes[number].total)
    sample.weight, sample.parent_score = weight, score


@kernel
def prepare(worker: Worker, branch: Branch) -> int:
    """Make a branch the worker's sample. Returns 0 if its rows are all alike."""
    task, tree, sample, node = worker.task, worker.tree, worker.samples[0], worker.tree.nodes[branch.node]
    start, n = node.start, node.stop - node.start
    spread = _target_spread(task, tree.rows + start, n, branch.finest)
    if spread == 0:
        node.is_pure = 1
        return 0
    sample.branch, sample.start, sample.n_rows, sample.n_items = branch, start, n, n
    is_stale = spread <= branch.finest
    while True:
        if task.may_group & tree.is_whole and node.weight < QUAD_LIMIT:
            _group_classes(sample, tree.words + start, worker.quads)
            break
        if is_stale:
            task.quantise(worker, branch)
        _sum_planes(task, sample, tree.words + start)
        now_packs = branch.layout != PACKED and _can_pack(task, tree, as_int(sample.weight), n)
        if is_stale or not (now_packs or sample.weight < branch.lightest):
            break
        is_stale = True
    sample.size = size = as_int(sample.weight) if tree.is_whole else n
    sample.min_count = task.min_leaf_rows if branch.count_bits else 0
    fewest_units = 1.0 if branch.count_bits else float(task.min_leaf_rows)
    sample.min_weight = max(task.min_leaf_share * tree.total_weight * branch.weight_scale, fewest_units)
    n_buckets = min(max(1 << bit_length(size - 1), task.fewest_buckets), task.most_buckets)
    sample.n_buckets = n_buckets if size > task.exact_size else 0
    if task.rank_targets:
        task.rank_targets(worker, sample)
    if task.find_noise:
        task.find_noise(task, sample)
    return 1
