"""Makes a node the sample in hand: sums its planes, and says how finely to search it."""

from ...tree_plan import ENTROPY_RUNS, ENTROPY_WORDS, GINI_QUADS, GINI_RUNS, PACKED, POISSON_WORDS
from ..arithmetic import to_float
from ..compiler import helper, kernel
from ..memory import as_int
from ..shuffles import square_quarters
from ..simd import (
    LANES,
    bit_length,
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
from .amounts import can_pack
from .gains import sum_halves, sum_quarters, x_log_x
from .state import QUAD_LIMIT, Branch, Ints, Ranks, Sample, Task, Worker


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


@kernel
def group_classes(sample: Sample, words: Ints, quads: Ints) -> int:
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
    return 0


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
            task.group_classes(sample, tree.words + start, worker.quads)
            break
        if is_stale:
            task.quantise(worker, branch)
        _sum_planes(task, sample, tree.words + start)
        now_packs = branch.layout != PACKED and can_pack(task, tree, as_int(sample.weight), n)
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
        task.find_noise(worker, sample)
    return 1
