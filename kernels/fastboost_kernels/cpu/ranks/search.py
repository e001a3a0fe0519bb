"""Draws a node's columns and finds the best split among them."""

import numpy as np

from ...growing import Search
from ...tree_plan import FIRST_COLUMN_DRAW, GINI_QUADS, SMALLEST_REFINED
from ..arithmetic import draw
from ..compiler import helper, kernel
from ..memory import load_acquire, pointer_to
from ..simd import LANES, bit_length, lane, lowest_bit, splat
from .features import Feature
from .gather import count_below, span_of
from .small import BATCH, SMALL_ROWS, beats, random_threshold
from .sparse import HOPELESS
from .state import NO_RANK, Cuts, Ranks, Sample, Worker
from .sums import DENSIFYING_COST, prefers_pairs
from .unranked import extremes_of, gather_numbers, rank_about

RANDOM = int(Search.RANDOM)
_FEWEST_SHARED = 6000  # rows times columns
_SIFTED_SHARE = 64  # in a smaller node, most sparse columns are known to be constant


@helper
def assess_cuts(worker: Worker, sample: Sample, ranks: Ranks) -> None:
    (worker.task.assess_narrow if sample.layout <= GINI_QUADS else worker.task.assess)(worker, sample, ranks)


@helper
def set_cuts(cuts: Cuts, low: int, high: int, n_buckets: int) -> None:
    shift = max(bit_length(high - low) - bit_length(n_buckets - 1), 0)
    cuts.low, cuts.high, cuts.shift = low, high, shift if n_buckets else 0


@helper
def cut_at(feature: Feature, low: int, high: int, threshold: float) -> int:
    """The highest rank whose value is at most `threshold`, which is at least that of `low`."""
    above = low + count_below(feature.values + low, high - low, threshold)
    return above - (feature.values[above] > threshold)


@helper
def begin_cuts(worker: Worker, column: int, missing: int) -> None:
    worker.cuts.missing = missing
    worker.cuts.direction = worker.task.monotonic[column] if worker.task.monotonic else 0


@helper
def offer(worker: Worker, order: int, ranks: Ranks) -> None:
    """Let the cut that was just found challenge the best split. `ranks` are the worker's own, or null."""
    cuts, best = worker.cuts, worker.best[0]
    if cuts.gain >= 0 and beats(cuts.gain, order, worker):
        best.gain, best.order, best.cut, best.missing_left = cuts.gain, order, cuts.cut, cuts.missing_left
        best.shift, best.low, best.high, best.threshold = cuts.shift, cuts.low, cuts.high, cuts.threshold
        best.ranks, worker.ranks, worker.kept_ranks = ranks, worker.kept_ranks, worker.ranks


@helper
def note_constant(worker: Worker, sample: Sample, column: int) -> None:
    worker.constant[2 * column] = start = worker.tree.epoch + sample.start
    worker.constant[2 * column + 1] = start + sample.n_rows


@helper
def _is_known_constant(worker: Worker, sample: Sample, column: int) -> bool:
    start = worker.tree.epoch + sample.start
    return (worker.constant[2 * column] <= start) & (start + sample.n_rows <= worker.constant[2 * column + 1])


@helper
def _try_every_cut(worker: Worker, sample: Sample, ranks: Ranks, low: int, high: int, top: int) -> None:
    task, cuts, n = worker.task, worker.cuts, sample.n_items
    is_scattered = sample.n_planes * (high - low - n) > DENSIFYING_COST * n
    is_dense = sample.n_buckets == 0 and is_scattered and not prefers_pairs(sample, high - low)
    if is_dense:
        count = task.densify(worker, ranks, n, low, top, worker.dense_ranks)
        ranks, low, high = worker.dense_ranks, 0, count - 1 - (top > high)
        cuts.missing = NO_RANK if cuts.missing == NO_RANK else count - 1
    set_cuts(cuts, low, high - (cuts.missing == NO_RANK), sample.n_buckets)
    assess_cuts(worker, sample, ranks)
    if is_dense and cuts.gain >= 0:
        cuts.cut = worker.originals[cuts.cut]


@helper
def _threshold_between(least: float, most: float, luck: int) -> float:
    threshold = lane(random_threshold(splat(least, LANES), splat(most, LANES), float(luck)), 0)
    return threshold if least < most else np.inf


@kernel
def draw_threshold(worker: Worker, feature: Feature, sample: Sample, order: int) -> int:
    """Rank an unranked column's rows about a random threshold."""
    x, n = worker.units, sample.n_rows
    gather_numbers(feature, worker.rows + sample.start, n, x, 1)
    least, most = extremes_of(x, n)
    worker.cuts.threshold = _threshold_between(least, most, sample.luck[order])
    rank_about(x, n, worker.cuts.threshold, worker.ranks)
    return 0


@kernel
def search_column(worker: Worker, whole: Sample, order: int) -> int:
    """Let the column drawn in this place challenge the worker's best split."""
    task, cuts, ranks, column, sample = worker.task, worker.cuts, worker.ranks, whole.drawn[order], whole
    if load_acquire(task.stop, 0) or (task.search_tallied and task.search_tallied(worker, whole, order)):
        return 0
    feature, low, high, top = worker.features[column], 0, 0, 0
    n_stored = 1
    if task.digest:
        n_stored, sample = task.digest(worker, feature, whole, ranks), worker.samples[1]
    elif feature.is_unranked:
        task.draw_threshold(worker, feature, sample, order)
    else:
        task.gather(worker, feature, worker.rows + sample.start, sample.n_rows, ranks)
    if n_stored == HOPELESS:
        return 0
    if n_stored:
        low, high, top = span_of(ranks, sample.n_items, feature.n_values)
    if low == top:
        note_constant(worker, whole, column)
        return 0
    begin_cuts(worker, column, top if top > high else NO_RANK)
    if not feature.values:
        task.search_levels(worker, sample, feature, order, low, top)
    elif task.search == RANDOM:
        cut = 0
        if not feature.is_unranked:
            cuts.threshold = _threshold_between(feature.values[low], feature.values[high], sample.luck[order])
            cut = cut_at(feature, low, high, cuts.threshold)
        set_cuts(cuts, cut, cut, 0)
        assess_cuts(worker, sample, ranks)
    else:
        _try_every_cut(worker, sample, ranks, low, high, top)
    offer(worker, order, pointer_to(0, np.int32) if task.digest else ranks)
    return 0


@kernel
def search_shared(worker: Worker, leader: Worker, piece: int) -> int:
    sample, count, n_pieces = leader.samples[0], leader.n_shared, leader.crew.n_items
    for order in range(count * piece // n_pieces, count * (piece + 1) // n_pieces):
        if not _is_known_constant(worker, sample, sample.drawn[order]):
            worker.task.search_column(worker, sample, order)
    return 0


@helper
def _search_with_crew(worker: Worker, count: int) -> None:
    crew = worker.crew
    for seat in range(1, crew.n_seats):
        crew.seats[seat].worker.best[0].gain = -1.0
    worker.n_shared = count
    worker.task.share(worker, worker.task.search_shared, worker, min(count, 12 * crew.n_seats))
    for seat in range(1, crew.n_seats):
        other = crew.seats[seat].worker.best[0]
        if other.gain >= 0 and beats(other.gain, other.order, worker):
            worker.best[0] = other


@helper
def _search_alone(worker: Worker, sample: Sample, first: int, count: int) -> None:
    task, wanted, plain = worker.task, 0, 0
    for slot in range(count):
        column = sample.drawn[first + slot]
        wanted |= (not _is_known_constant(worker, sample, column)) << slot
        plain |= task.is_plain[column] << slot
    if wanted & plain and sample.n_rows <= SMALL_ROWS and sample.n_buckets == 0:
        search = task.search_small_narrow if sample.layout <= GINI_QUADS else task.search_small
        wanted = wanted & ~plain | search(worker, sample, first, wanted & plain)
    while wanted:
        task.search_column(worker, sample, first + lowest_bit(wanted))
        wanted &= wanted - 1


@helper
def _refine(worker: Worker, sample: Sample, column: int) -> None:
    """Look ever more finely at the two buckets that meet at the best cut."""
    cuts, best, missing = worker.cuts, worker.best[0], worker.task.features[column].n_values
    has_missing = (
        worker.task.features[column].has_missing and span_of(best.ranks, sample.n_rows, missing)[2] == missing
    )
    begin_cuts(worker, column, missing if has_missing else NO_RANK)
    while best.shift:
        width = 1 << best.shift
        bucket_start = best.low + ((best.cut - best.low) & -width)
        set_cuts(cuts, bucket_start, min(best.cut + width, best.high), sample.n_buckets)
        assess_cuts(worker, sample, best.ranks)
        best.gain, best.cut, best.missing_left = cuts.gain, cuts.cut, cuts.missing_left
        best.shift, best.low = cuts.shift, cuts.low


@kernel
def find_split(worker: Worker) -> int:
    """Leave the sample's best split, with its rows' ranks, in `best`. Returns its column, or -1."""
    task, sample, best = worker.task, worker.samples[0], worker.best[0]
    columns, drawn = worker.columns, worker.drawn
    n_columns, key, n = task.n_columns, sample.branch.key, sample.n_rows
    best.gain, best.order, n_drawn = -1.0, 0, 0
    stop = 1 if n == 2 else min(task.max_features, n_columns)  # all splits of two rows tie
    while best.gain < 0 and n_drawn < n_columns:
        for order in range(n_drawn, stop):
            bits = draw(key, FIRST_COLUMN_DRAW + order)
            pick = order + ((bits >> 32) * (n_columns - order) >> 31)
            drawn[order], columns[pick] = columns[pick], columns[order]
            worker.picks[order], worker.luck[order] = pick, bits & 0xFFFFFFFF
        if task.search_sifted and n_drawn == 0 and n > 2 and n * _SIFTED_SHARE > task.n_rows:
            task.search_sifted(worker, sample, stop)
        elif worker.is_sharing and stop - n_drawn > 1 and stop * n >= _FEWEST_SHARED and n > SMALL_ROWS:
            _search_with_crew(worker, stop)
        else:
            if n_drawn == 0 and task.collect_stored:
                task.collect_stored(worker, sample, stop)
            for first in range(n_drawn, stop, BATCH):
                _search_alone(worker, sample, first, min(stop - first, BATCH))
        n_drawn, stop = stop, stop + 1
    for back in range(n_drawn):
        columns[worker.picks[n_drawn - 1 - back]] = drawn[n_drawn - 1 - back]
    column = drawn[best.order] if best.gain >= 0 else -1
    if column >= 0 and not best.ranks:
        best.ranks = worker.ranks
        task.gather(worker, worker.features[column], worker.rows + sample.start, n, best.ranks)
    for order in range(n_drawn if task.collect_stored else 0):
        worker.found_spans[2 * drawn[order] + 1] = 0
    if column >= 0 and best.shift and sample.size > SMALLEST_REFINED:
        _refine(worker, sample, column)
    return column
