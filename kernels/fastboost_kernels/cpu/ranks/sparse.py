"""A sparse column within a node, at the cost of its stored values alone."""

import numpy as np

from ...tree_plan import ENTROPY_RUNS, GINI_QUADS, GINI_RUNS, PACKED
from ..arithmetic import to_float
from ..compiler import helper, kernel
from ..memory import as_int, pointer_to
from ..shuffles import square_quarters
from ..simd import lane, splat
from .features import Feature
from .gains import sum_halves, sum_quarters
from .gather import count_below, rank_at
from .state import Ranks, Sample, Worker

HOPELESS = -1
SEARCH_COST = 16  # of looking for one row, in stored values passed


@helper
def _find_stored(worker: Worker, feature: Feature, rows: Ranks, n: int, places: Ranks, out: Ranks) -> int:
    """List the places among ascending `rows` that have a stored value, and those values' ranks."""
    tree, stored, ranks, n_found = worker.tree, feature.rows, pointer_to(feature.ranks, np.int32), 0
    start, spans = tree.place[rows[0]], worker.found_spans + 2 * feature.column
    if worker.task.collect_stored and spans[1]:
        found, n_found = worker.found + 2 * spans[0], spans[1] - spans[0]
        for i in range(n_found):
            places[i], out[i] = found[2 * i], found[2 * i + 1]
    elif feature.row_ranks and n < feature.n_stored:
        row_ranks, zero = (
            feature.row_ranks,
            feature.zero_rank if feature.n_stored < worker.task.n_rows else -1,
        )
        for place in range(n):
            places[n_found], out[n_found] = place, row_ranks[rows[place]]
            n_found += row_ranks[rows[place]] != zero
    elif start >= 0 and feature.n_stored < SEARCH_COST * n:
        for i in range(feature.n_stored):
            place = tree.place[stored[i]] - start
            places[n_found], out[n_found] = place, ranks[i]
            n_found += as_int(np.uint64(place) < np.uint64(n))
    else:
        for place in range(n):
            i = count_below(stored, feature.n_stored, rows[place])
            if i < feature.n_stored and stored[i] == rows[place]:
                places[n_found], out[n_found], n_found = place, ranks[i], n_found + 1
    return n_found


@kernel
def gather_sparse(worker: Worker, feature: Feature, rows: Ranks, n: int, out: Ranks) -> int:
    if not feature.rows:  # a target
        for i in range(n):
            out[i] = rank_at(feature.ranks, feature.rank_bytes, rows[i])
        return 0
    places, ranks, zero = worker.ordered, worker.dense_ranks, feature.zero_rank
    for i in range(n):
        out[i] = zero
    for i in range(_find_stored(worker, feature, rows, n, places, ranks)):
        out[places[i]] = ranks[i]
    return 0


@helper
def _packed_gain(sample: Sample, word: int, mean: float) -> float:
    weight = to_float((word & sample.mass_mask) >> sample.count_bits)
    excess = to_float(word >> sample.mass_bits) - mean * weight
    return excess * excess / max(weight, 1.0)


@helper
def _most_gain(sample: Sample, places: Ranks, n_stored: int) -> float:
    """A little more than a leaf for each stored value, and one for the zeros, would gain."""
    planes, i, gain, zeros, squares = sample.planes, 0, 0.0, 0.0, 0.0
    mean = planes[0].total / sample.weight
    for number in range(sample.n_planes):
        rest = planes[number].word_sum
        while i < n_stored and places[i] < planes[number].stop:
            word, i = planes[number].words[places[i]], i + 1
            rest, gain = (
                rest - word,
                gain + (_packed_gain(sample, word, mean) if sample.layout == PACKED else 0.0),
            )
        if sample.layout == PACKED:
            return 1.001 * (gain + _packed_gain(sample, rest, mean))
        rest &= sample.mass_mask
        if sample.layout == GINI_QUADS:
            zeros += sum_quarters(rest)
            squares += sum_halves(lane(square_quarters(splat(rest, 2)), 0))
        else:
            weight = to_float(rest >> sample.count_bits)
            zeros, squares = zeros + weight, squares + weight * weight
    return (1 + 1e-12) * sample.weight - zeros + squares / max(zeros, 1.0) - sample.parent_score


@kernel
def digest(worker: Worker, feature: Feature, sample: Sample, out: Ranks) -> int:
    """Make the worker's second sample: the stored values, and an item in each plane for all the zeros.

    Returns how many are stored, or HOPELESS if the column cannot beat the worker's best split.
    """
    places, ranks, rows = worker.ordered, worker.dense_ranks, worker.tree.rows + sample.start
    n_stored = _find_stored(worker, feature, rows, sample.n_rows, places, ranks)
    if n_stored == 0:
        return 0
    if sample.layout <= GINI_RUNS and _most_gain(sample, places, n_stored) < worker.best[0].gain:
        return HOPELESS
    worker.samples[1] = sample
    short, words, item, i = worker.samples[1], worker.digest_words, 0, 0
    short.planes = worker.digest_planes
    for number in range(sample.n_planes):
        if sample.layout > ENTROPY_RUNS:
            words, item, i = words + item, 0, 0
        short.planes[number] = whole = sample.planes[number]
        plane, rest = short.planes[number], whole.word_sum
        plane.start, plane.words = item, words
        while i < n_stored and places[i] < whole.stop:
            out[item], words[item] = ranks[i], whole.words[places[i]]
            rest, item, i = rest - whole.words[places[i]], item + 1, i + 1
        if n_stored < sample.n_rows:
            out[item], words[item], item = feature.zero_rank, rest, item + 1
        plane.stop = item
    short.n_items = item
    return n_stored
