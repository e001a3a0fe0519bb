"""The best of one column's cuts. Ties go to NaN on the right, and then to the lowest cut."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...tree_plan import LAYOUTS, PACKED
from ..compiler import helper, kernel_family
from ..memory import copy_items
from ..shuffles import convert
from ..simd import LANES, bits_of, float_from_bits, lane_numbers, largest, load, smallest, splat, store, where
from .gains import Lanes, add_terms, gains_of, no_terms, plane_sums, side_weights
from .state import NO_RANK, Cuts, Ranks, Sample, Worker
from .sums import padded, sum_up_to, top_of_bucket


@helper
def no_leaders() -> tuple[Lanes, Lanes]:
    return splat(-1.0, LANES), splat(0, LANES)


@helper
def challenge(leaders: Any, gains: Lanes, codes: Lanes) -> Any:
    """Each lane keeps its greatest gain, with the lowest code that had it."""
    best, best_codes = leaders
    wins = (gains > best) | ((gains == best) & (codes < best_codes))
    return where(gains > best, gains, best), where(wins, codes, best_codes)


@helper
def winner(leaders: Any) -> tuple[float, int]:
    best, codes = leaders
    gain = float_from_bits(largest(bits_of(best)))
    return gain, smallest(where(best == gain, codes, 2**62))


@helper
def keeps_order(sample: Sample, direction: int, left: Lanes, right: Lanes) -> Lanes:
    """Whether the two sides' values, in fixed point, obey a monotonic constraint and the node's bounds."""
    branch = sample.branch
    lower = (branch.lower - branch.centre) * branch.target_scale
    upper = (branch.upper - branch.centre) * branch.target_scale
    is_within = (left >= lower) & (right >= lower) & (left <= upper) & (right <= upper)
    return is_within & ((right - left) * direction >= 0.0)


@helper
def _sum_plane(cuts: Cuts, sample: Sample, number: int, ranks: Ranks) -> None:
    plane, left, size = sample.planes[number], cuts.left, padded(cuts.count)
    length = size if cuts.missing == NO_RANK else 2 * size
    if cuts.parent_tally:
        parent, sibling = cuts.parent_tally + number * length, cuts.sibling_tally + number * length
        for first in range(0, length, LANES):
            store(left, first, load(parent, first, LANES) - load(sibling, first, LANES))
    else:
        cuts.sum_left(cuts, plane, ranks)
        missing = plane.word_sum - sum_up_to(plane, ranks, cuts.missing - 1) if length > size else 0
        for first in range(0, length - size, LANES):
            store(left, size + first, load(left, first, LANES) + missing)
    if cuts.tally:
        copy_items(cuts.tally + number * length, left, length)


@kernel_family(LAYOUTS)
def assess(layout: int) -> Callable[..., int]:
    def body(worker: Worker, sample: Sample, ranks: Ranks) -> int:
        cuts, leaders = worker.cuts, no_leaders()
        worker.task.plan_sums(worker.task, cuts, sample, ranks, 0 if cuts.tally else 1)
        left, masses, firsts = cuts.left, cuts.mass, cuts.first
        seconds, size = cuts.second, padded(cuts.count)
        stop = size if cuts.missing == NO_RANK else 2 * size
        last = 0 if layout == PACKED else sample.n_planes - 1
        for number in range(last):
            _sum_plane(cuts, sample, number, ranks)
            for at in range(0, stop, LANES):
                terms = no_terms()
                if number:
                    terms = load(masses, at, LANES), load(firsts, at, LANES), load(seconds, at, LANES)
                mass, first, second = add_terms(layout, sample, number, load(left, at, LANES), terms)
                store(masses, at, mass)
                store(firsts, at, first)
                store(seconds, at, second)
        _sum_plane(cuts, sample, last, ranks)
        for at in range(0, stop, LANES):
            terms, words = no_terms(), load(left, at, LANES)
            if last:
                terms = load(masses, at, LANES), load(firsts, at, LANES), load(seconds, at, LANES)
            terms = add_terms(layout, sample, last, words, terms)
            missing_left, place = (1 << 32, at - size) if at >= size else (0, at)
            codes = lane_numbers(LANES) + place
            gains = where(codes < cuts.count, gains_of(layout, sample, terms), -1.0)
            if cuts.is_listed:
                codes = convert(load(cuts.items, place, LANES), np.int64)
            if cuts.direction:
                sums, (left_weight, right_weight) = (
                    plane_sums(layout, sample, words),
                    side_weights(sample, terms[0]),
                )
                right = (sample.planes[last].total - sums) / right_weight
                gains = where(keeps_order(sample, cuts.direction, sums / left_weight, right), gains, -1.0)
            leaders = challenge(leaders, gains, codes + missing_left)
        cuts.gain, code = winner(leaders)
        cuts.missing_left, code = code >> 32, code & NO_RANK
        cuts.cut = code if cuts.is_listed else top_of_bucket(cuts, code)
        return 0

    return body
