"""Categorical splits: put a node's levels in order, and search those places like numbers."""

import numpy as np

from ...packed import Criterion
from ...rules import CATEGORY_SMOOTHING
from ...tree_plan import ENTROPY_RUNS, ENTROPY_WORDS, GINI_RUNS, MEDIAN_NOISE, PACKED, POISSON_WORDS
from ..arithmetic import draw, order_key, to_float
from ..compiler import helper, kernel
from ..level_order import charged, sort_keys
from ..memory import as_int, fetch_add, fill_bytes
from ..simd import LANES, bit_length, bits_of, float_from_bits, lane, load, splat, store
from .features import Feature
from .gains import plane_sums
from .search import RANDOM, assess_cuts, set_cuts
from .small import beats
from .state import NO_RANK, Node, Ranks, Sample, Worker

_ABSOLUTE = int(Criterion.ABSOLUTE)
_FEWEST_CONDENSED = 100


@kernel
def find_noise(worker: Worker, sample: Sample) -> int:
    task, planes, layout, noise = worker.task, sample.planes, sample.layout, 0.0
    if layout == GINI_RUNS:
        noise = sample.weight - sample.parent_score
    elif layout == ENTROPY_RUNS or layout == ENTROPY_WORDS:
        noise = -sample.parent_score
    elif layout == PACKED and task.class_start:
        noise = planes[0].total * (sample.weight - planes[0].total) / sample.weight
    else:
        for number in range(as_int(layout != PACKED), sample.n_planes):
            mean, masses, words = planes[number].total / sample.weight, planes[0].words, planes[number].words
            for i in range(0, sample.n_rows, LANES):
                weight = to_float((load(masses, i, LANES) & sample.mass_mask) >> sample.count_bits)
                excess = plane_sums(layout, sample, load(words, i, LANES)) - weight * mean
                store(worker.terms, i, excess * excess / weight)
            variation = float_from_bits(task.add_up(worker.terms, sample.n_rows))
            if task.criterion == _ABSOLUTE:
                variation = MEDIAN_NOISE * np.sqrt(variation * sample.weight)
            noise += variation / (2 * mean) if layout == POISSON_WORDS else variation
    sample.noise = noise / sample.size
    return 0


@kernel
def condense(worker: Worker, sample: Sample, ids: Ranks, n_ids: int) -> int:
    """Make the worker's second sample, with an item for each level in each plane. Their ids are `ordered`."""
    cuts, short, words, item = worker.cuts, worker.samples[1], worker.digest_words, 0
    set_cuts(cuts, 0, n_ids - 1, 0)
    worker.task.plan_sums(worker.task, cuts, sample, ids, 0)
    worker.samples[1] = sample
    short.planes = worker.digest_planes
    for number in range(sample.n_planes):
        if sample.layout > ENTROPY_RUNS:
            words, item = words + item, 0
        cuts.sum_left(cuts, sample.planes[number], ids)
        short.planes[number] = sample.planes[number]
        plane, before = short.planes[number], 0
        plane.start, plane.stop, plane.words = item, item + n_ids, words
        for level in range(n_ids):
            worker.ordered[item], words[item] = level, cuts.left[level] - before
            item, before = item + 1, cuts.left[level]
    short.n_items = item
    return 0


@helper
def _pull_levels(worker: Worker, sample: Sample, ids: Ranks, n_ids: int) -> float:
    """Write each level's weight, and its smoothed mean in the plane that tells the levels apart best.

    Returns a little more than any split of the levels can gain.
    """
    cuts, layout, planes, widest = worker.cuts, sample.layout, sample.planes, -1.0
    weights, pulls, trial, left = cuts.first, cuts.second, worker.units, cuts.left
    set_cuts(cuts, 0, n_ids - 1, 0)
    worker.task.plan_sums(worker.task, cuts, sample, ids, 0)
    everything = worker.digest_planes[sample.n_planes]
    everything.start, everything.stop, everything.words = 0, sample.n_items, planes[0].words
    cuts.sum_left(cuts, everything, ids)
    before = 0
    for level in range(n_ids):
        weights[level] = to_float(((left[level] - before) & sample.mass_mask) >> sample.count_bits)
        before = left[level]
    most = 0.0 if layout == PACKED and worker.task.search != RANDOM else np.inf
    smoothing = CATEGORY_SMOOTHING * sample.weight / sample.size
    for number in range(
        as_int(layout > ENTROPY_RUNS), 0 if worker.task.search == RANDOM else sample.n_planes
    ):
        if layout != PACKED:
            cuts.sum_left(cuts, planes[number], ids)
        mean, spread, before = planes[number].total / sample.weight, 0.0, 0
        for level in range(n_ids):
            excess = (
                lane(plane_sums(layout, sample, splat(left[level] - before, 2)), 0) - mean * weights[level]
            )
            trial[level], before = excess / (weights[level] + smoothing) + 0.0, left[level]
            spread, most = spread + excess * trial[level], most + excess * excess / max(weights[level], 1.0)
        if spread > widest:
            widest = spread
            for level in range(n_ids):
                pulls[level] = trial[level]
    return 1.001 * most


@kernel
def search_levels(worker: Worker, sample: Sample, feature: Feature, order: int, low: int, top: int) -> int:
    """NaN is a level. If this split is the best so far, list its members: those of its lighter side."""
    task, cuts, ids, n, originals = worker.task, worker.cuts, worker.ranks, sample.n_rows, worker.originals
    n_ids, is_random, has_missing = top + 1, task.search == RANDOM, cuts.missing != NO_RANK
    is_dense = n_ids > 2 * n + 16
    if is_dense:
        n_ids, ids = task.densify(worker, ids, n, low, top, worker.dense_ranks), worker.dense_ranks
    if task.condense and n > 2 * n_ids * sample.n_planes + _FEWEST_CONDENSED:
        task.condense(worker, sample, ids, n_ids)
        sample, ids, n = worker.samples[1], worker.ordered, worker.samples[1].n_items
    most = _pull_levels(worker, sample, ids, n_ids)
    keys, places, present, n_present = worker.level_keys, worker.level_places, worker.level_places + n_ids, 0
    ordered, weights = worker.spare, worker.units
    for level in range(n_ids):
        weights[n_present], present[n_present] = cuts.first[level], level
        n_present, places[level] = n_present + (cuts.first[level] > 0), 0
    if charged(most, n_present, sample.noise) < worker.best[0].gain:
        cuts.gain = -1.0
        return 0
    mask = (1 << bit_length(n_present)) - 1  # a key's low bits break ties
    for i in range(n_present):
        key = draw(sample.luck[order], i) if is_random else order_key(bits_of(cuts.second[present[i]]))
        keys[i] = key & ~mask | i
    sort_keys(keys, n_present, ordered)
    for place in range(n_present):
        places[present[ordered[place] & mask]] = place
    for i in range(n):
        worker.dense_ranks[i] = places[ids[i]]
    drawn = sample.luck[order] * (n_present - 1) >> 32
    set_cuts(cuts, drawn if is_random else 0, drawn if is_random else n_present - 2, 0)
    cuts.missing = NO_RANK
    assess_cuts(worker, sample, worker.dense_ranks)
    gain = cuts.gain
    if gain > 0 and not is_random:
        cuts.gain = charged(gain, n_present, sample.noise)
    if cuts.gain >= 0 and beats(cuts.gain, order, worker):
        best, first_weight, n_members = worker.best[0], 0.0, 0
        for place in range(cuts.cut + 1):
            first_weight += weights[ordered[place] & mask]
        for i in range(n_present):
            is_member = (places[present[i]] <= cuts.cut) == (2 * first_weight <= sample.weight)
            worker.members[n_members] = originals[present[i]] if is_dense else present[i]
            n_members += is_member
        cuts.missing_left = has_missing and worker.members[n_members - 1] == feature.n_values
        best.members, best.n_members = worker.members, n_members - cuts.missing_left
        best.uncharged_gain = gain
    return 0


@kernel
def mark_members(worker: Worker, node: Node, feature: Feature) -> int:
    """Store the best split's set, and turn its ranks into 0 for left and 1 for right."""
    tree, best, is_member = worker.tree, worker.best[0], worker.is_member
    members, count, ranks = best.members, best.n_members, best.ranks
    n_words = (members[count - 1] >> 5) + 1 if count else 1
    is_list = n_words > 2 * count + 4
    size = 1 + (count if is_list else n_words)
    start = fetch_add(tree.set_size, 0, size)
    if start + size <= tree.set_room:
        entries, node.threshold = tree.sets + (start + 1), start
        fill_bytes(entries, size - 1, 0)
        tree.sets[start] = -count if is_list else n_words
        for i in range(count):
            if is_list:
                entries[i] = members[i]
            else:
                entries[members[i] >> 5] |= 1 << (members[i] & 31)
    for i in range(count):
        is_member[members[i]] = 1
    is_member[feature.n_values] = best.missing_left
    for i in range(node.stop - node.start):
        ranks[i] = 1 - is_member[ranks[i]]
    for i in range(count):
        is_member[members[i]] = 0
    is_member[feature.n_values] = best.cut = 0
    return 0
