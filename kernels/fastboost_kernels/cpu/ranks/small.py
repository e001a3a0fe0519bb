"""Searches several columns at once in a node of few rows, as most nodes are, with no branch on the data.

`wanted` has a bit for each of the draws from `first` on. Those of columns with NaN in the node come back.
"""

from collections.abc import Callable

import numpy as np

from ...tree_plan import LAYOUTS, PACKED
from ..compiler import helper, kernel_family
from ..memory import pointer_to
from ..shuffles import convert
from ..simd import LANES, lane, lane_numbers, load, lowest_bit, mask_bits, splat, store, where
from .assess import challenge, no_leaders, winner
from .gains import Lanes, add_terms, gains_of, no_terms
from .gather import rank_at
from .state import NO_RANK, Sample, Worker
from .unranked import gather_numbers

SMALL_ROWS = 32
BATCH = 32  # of columns


@helper
def beats(gain: float, order: int, worker: Worker) -> bool:
    best = worker.best[0]
    return gain > best.gain or (gain == best.gain and order < best.order)


@helper
def random_threshold(low: Lanes, high: Lanes, luck: Lanes) -> Lanes:
    """At least `low`, and below `high` if that is greater. `luck` is a whole float below 2**32."""
    share = luck * 2.0**-32
    threshold = low * (1.0 - share) + high * share
    return where((threshold >= low) & (threshold < high), threshold, low)


@kernel_family(LAYOUTS)
def search_every_cut(layout: int) -> Callable[..., int]:
    """Lanes hold the rows' ranks as cuts. One past the last row holds some other cut, which does no harm."""

    def body(worker: Worker, sample: Sample, first: int, wanted: int) -> int:
        features, drawn = worker.features, sample.drawn + first
        rows, n = worker.rows + sample.start, sample.n_rows
        table, bits, refused, leaders = pointer_to(worker.small, np.int32), wanted, 0, no_leaders()
        while bits:
            slot, bits = lowest_bit(bits), bits & (bits - 1)
            feature, ranks, i = features[drawn[slot]], table + slot * SMALL_ROWS, 0
            column, width = feature.ranks, feature.rank_bytes
            while i < n:
                a, b = rank_at(column, width, rows[i]), rank_at(column, width, rows[i + 1])
                c, d = rank_at(column, width, rows[i + 2]), rank_at(column, width, rows[i + 3])
                ranks[i], ranks[i + 1], ranks[i + 2], ranks[i + 3] = a, b, c, d
                i += 4
            if feature.has_missing:
                is_missing = mask_bits(load(ranks, 0, SMALL_ROWS) == feature.n_values)
                refused |= (is_missing & ((1 << n) - 1) != 0) << slot
        bits = wanted ^ refused
        while bits:
            slot, bits = lowest_bit(bits), bits & (bits - 1)
            ranks, at = table + slot * SMALL_ROWS, 0
            while at < n:
                cuts, terms = load(ranks, at, LANES), no_terms()
                for number in range(1 if layout == PACKED else sample.n_planes):
                    plane, sums = sample.planes[number], splat(0, LANES)
                    words, i = plane.words, plane.start
                    while i < plane.stop:
                        sums, i = where(cuts >= ranks[i], sums + words[i], sums), i + 1
                    terms = add_terms(layout, sample, number, sums, terms)
                codes = convert(cuts, np.int64) + (slot << 32)
                leaders, at = challenge(leaders, gains_of(layout, sample, terms), codes), at + LANES
        gain, code = winner(leaders)
        if gain >= 0 and beats(gain, first + (code >> 32), worker):
            best = worker.best[0]
            best.gain, best.order, best.cut = gain, first + (code >> 32), code & NO_RANK
            best.shift, best.missing_left, best.ranks = 0, 0, worker.kept_ranks
            store(best.ranks, 0, load(table, (code >> 32) * SMALL_ROWS, SMALL_ROWS))
        return refused

    return body


@kernel_family(LAYOUTS)
def search_random_cuts(layout: int) -> Callable[..., int]:
    """Lanes hold columns. The winner's rows are ranked 0 and 1 about its threshold."""

    def body(worker: Worker, sample: Sample, first: int, wanted: int) -> int:
        features, drawn = worker.features, sample.drawn + first
        rows, n = worker.rows + sample.start, sample.n_rows
        table, refused = pointer_to(worker.small, np.float64), 0
        while wanted:
            slots, lucks, n_lanes = splat(0, LANES), splat(0.0, LANES), 0
            while wanted and n_lanes < LANES:
                slot, wanted = lowest_bit(wanted), wanted & (wanted - 1)
                feature, is_mine = features[drawn[slot]], lane_numbers(LANES) == n_lanes
                column, width, values, i = feature.ranks, feature.rank_bytes, feature.values, 0
                if feature.is_unranked:
                    gather_numbers(feature, rows, n, table + n_lanes, LANES)
                    i = n
                while i < n:
                    a = values[rank_at(column, width, rows[i])]
                    b = values[rank_at(column, width, rows[min(i + 1, n - 1)])]
                    table[i * LANES + n_lanes], table[(i + 1) * LANES + n_lanes], i = a, b, i + 2
                slots = where(is_mine, slot, slots)
                lucks, n_lanes = where(is_mine, float(sample.luck[first + slot]), lucks), n_lanes + 1
            low = high = load(table, 0, LANES)
            is_known = is_used = lane_numbers(LANES) < n_lanes
            for i in range(n):
                x = load(table, i * LANES, LANES)
                low, high, is_known = where(x < low, x, low), where(x > high, x, high), is_known & (x == x)
            thresholds, terms = random_threshold(low, high, lucks), no_terms()
            for number in range(1 if layout == PACKED else sample.n_planes):
                plane, sums = sample.planes[number], splat(0, LANES)
                words, i = plane.words, plane.start
                while i < plane.stop:
                    sums, i = where(load(table, i * LANES, LANES) <= thresholds, sums + words[i], sums), i + 1
                terms = add_terms(layout, sample, number, sums, terms)
            gain, code = winner((where(is_known, gains_of(layout, sample, terms), -1.0), lane_numbers(LANES)))
            if gain >= 0 and beats(gain, first + lane(slots, code), worker):
                best = worker.best[0]
                best.gain, best.order, best.threshold = (
                    gain,
                    first + lane(slots, code),
                    lane(thresholds, code),
                )
                best.cut, best.shift, best.missing_left, best.ranks = 0, 0, 0, worker.kept_ranks
                ranks, threshold = best.ranks, best.threshold
                for i in range(n):
                    ranks[i] = table[i * LANES + code] > threshold
            unknown = mask_bits(is_known ^ is_used)
            while unknown:
                refused, unknown = refused | 1 << lane(slots, lowest_bit(unknown)), unknown & (unknown - 1)
        return refused

    return body
