"""Absolute error, which no sum can score: rows join a side in turn, and a tree of sums finds its median."""

from ...tree_plan import TIE_BITS
from ..arithmetic import to_float
from ..compiler import helper, kernel
from ..memory import fill_bytes, load_acquire
from ..simd import bit_length, count_bits, lane_numbers, load, mask_bits, store, where
from .assess import keeps_order
from .gather import span_of
from .state import NO_RANK, Floats, Ints, Ranks, Sample, Worker

# A node of that tree is two vectors: the weight before each child, and the weighted targets' sum.
_BITS = 3
_WAYS = 1 << _BITS
_NODE_WORDS = 2 * _WAYS


@kernel
def rank_targets(worker: Worker, sample: Sample) -> int:
    task, n = worker.task, sample.n_rows
    for output in range(task.n_outputs):
        task.gather(worker, task.targets[output], worker.tree.rows + sample.start, n, worker.ranks)
        low, _, top = span_of(worker.ranks, n, NO_RANK)
        task.densify(worker, worker.ranks, n, low, top, worker.target_ranks + output * n)
    sample.target_ranks = worker.target_ranks
    return 0


@helper
def _group_of(worker: Worker, rank: int) -> int:
    """Ranks below the cuts on offer are as one, and so are those above."""
    cuts = worker.cuts
    return cuts.high + 2 if rank == cuts.missing else min(max(rank, cuts.low), cuts.high + 1)


@helper
def _sort_rows(worker: Worker, ranks: Ranks, n: int) -> int:
    """Put the rows in `ordered`, and where each group ends in `cuts.mass`. Returns the number of groups."""
    groups, ids, ends = worker.ordered, worker.cuts.items, worker.cuts.mass
    for i in range(n):
        groups[i] = _group_of(worker, ranks[i])
    kept, worker.originals = worker.originals, worker.group_ranks
    n_groups = worker.task.densify(worker, groups, n, worker.cuts.low, worker.cuts.high + 2, ids)
    worker.originals = kept  # the caller's are still in use
    fill_bytes(ends, n_groups + 1, 0)
    for i in range(n):
        ends[ids[i] + 1] += 1
    for group in range(n_groups):
        ends[group + 1] += ends[group]
    for i in range(n):
        worker.ordered[ends[ids[i]]] = i
        ends[ids[i]] += 1
    return n_groups


@helper
def _level_words(size: int, shift: int) -> int:
    """Of the nodes whose children each span 2**shift targets. The tree's levels lie root first."""
    return _NODE_WORDS * (((size - 1) >> (shift + _BITS)) + 1)


@helper
def _add_target(sums: Ints, size: int, shift: int, target: int, weight: int, amount: int) -> None:
    while shift >= 0:
        node = sums + _NODE_WORDS * (target >> (shift + _BITS))
        is_after = lane_numbers(_WAYS) > (target >> shift) & (_WAYS - 1)
        weights, amounts = load(node, 0, _WAYS), load(node, _WAYS, _WAYS)
        store(node, 0, where(is_after, weights + weight, weights))
        store(node, _WAYS, where(is_after, amounts + amount, amounts))
        sums, shift = sums + _level_words(size, shift), shift - _BITS


@helper
def _below_half(sums: Ints, size: int, shift: int, limit: int) -> tuple[int, int, int]:
    """The most targets, from the lowest up, that weigh less than half of `limit`; their weight and sum."""
    at = weight = total = 0
    while shift >= 0:
        node = sums + _NODE_WORDS * at
        child = count_bits(mask_bits(load(node, 0, _WAYS) < ((limit + 1) >> 1) - weight) >> 1)
        at, weight, total = _WAYS * at + child, weight + node[child], total + node[_WAYS + child]
        sums, shift = sums + _level_words(size, shift), shift - _BITS
    return at, weight, total


@helper
def _sweep(
    worker: Worker, sample: Sample, output: int, group: int, step: int, n_groups: int, out: Floats
) -> None:
    """Add groups from this one on, round the end. After each, `out` gets the loss, median, weight, count."""
    n, ends, masses = sample.n_rows, worker.cuts.mass, sample.planes[0].words
    amounts = sample.planes[1 + output].words
    targets, bits = sample.target_ranks + output * n, sample.count_bits
    size = span_of(targets, n, NO_RANK)[2] + 1
    top, n_words = max(bit_length(size - 1) - 1, 0) // _BITS * _BITS, 0
    for shift in range(0, top + 1, _BITS):
        n_words += _level_words(size, shift)
    sums, own, mass, total = worker.partial_sums, worker.partial_sums + n_words, 0, 0
    fill_bytes(sums, n_words + 2 * size, 0)
    for done in range(n_groups):
        if load_acquire(worker.task.stop, 0):
            return
        for place in range(ends[group - 1] if group else 0, ends[group]):
            i = worker.ordered[place]
            at, weight, amount = targets[i], masses[i] >> bits, amounts[i]
            own[2 * at] += weight
            own[2 * at + 1] += amount
            mass, total = mass + masses[i], total + amount
            _add_target(sums, size, top, at, weight, amount)
        weight = mass >> bits
        at, weight_below, total_below = _below_half(sums, size, top, weight)
        median = own[2 * at + 1] / own[2 * at]
        out[4 * done] += (total - 2 * total_below) - median * (weight - 2 * weight_below)
        if worker.cuts.direction:  # any median has that loss, but a constraint holds of the one in the node
            median, slack = 0.0, weight >> TIE_BITS
            for limit in weight - slack, weight + slack + 1:
                at = _below_half(sums, size, top, limit)[0]
                median += 0.5 * own[2 * at + 1] / own[2 * at]
        out[4 * done + 1], out[4 * done + 2] = median, to_float(weight)
        out[4 * done + 3] = to_float(mass & ((1 << bits) - 1))
        group = group + step if 0 <= group + step < n_groups else (0 if step > 0 else n_groups - 1)


@kernel
def assess_medians(worker: Worker, sample: Sample, ranks: Ranks) -> int:
    """Where most targets tie, no cut gains. The most even then wins, or rows would come off one at a time."""
    cuts, n_groups = worker.cuts, _sort_rows(worker, ranks, sample.n_rows)
    group_ranks, rounding = worker.group_ranks, 0 if worker.tree.is_whole else sample.n_rows
    cuts.gain, best_lighter = -1.0, 0.0
    for missing_left in range(1 if cuts.missing == NO_RANK else 2):
        fill_bytes(cuts.first, 4 * n_groups, 0)
        fill_bytes(cuts.second, 4 * n_groups, 0)
        for sweep in range(2 * sample.n_outputs):
            if sweep & 1:
                first, step, out = n_groups - 1 - missing_left, -1, cuts.second
            else:
                first, step, out = missing_left * (n_groups - 1), 1, cuts.first
            _sweep(worker, sample, sweep >> 1, first, step, n_groups, out)
        if load_acquire(worker.task.stop, 0):
            return 0
        for n_left in range(1 + missing_left, n_groups):
            left, right = cuts.first + 4 * (n_left - 1), cuts.second + 4 * (n_groups - n_left - 1)
            gain = cuts.first[4 * n_groups - 4] - (left[0] + right[0])
            gain, cut = gain if gain > rounding else 0.0, group_ranks[n_left - 1 - missing_left]
            lighter = min(left[2], right[2])
            suffices = lighter >= sample.min_weight and min(left[3], right[3]) >= sample.min_count
            is_ordered = cuts.direction == 0 or keeps_order(sample, cuts.direction, left[1], right[1])
            is_better = gain > cuts.gain or (cuts.gain == 0 and lighter > best_lighter)
            if is_better and cut <= cuts.high and suffices and is_ordered:
                cuts.gain, cuts.cut, cuts.missing_left, best_lighter = gain, cut, missing_left, lighter
    return 0
