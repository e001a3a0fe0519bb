"""The criteria that sums can score, for a vector of cuts at once. `layout` is always a constant."""

from typing import Any

import numpy as np

from ...tree_plan import ENTROPY_RUNS, ENTROPY_WORDS, GINI_QUADS, GINI_RUNS, PACKED, POISSON_WORDS
from ..arithmetic import log, to_float
from ..compiler import helper
from ..shuffles import square_quarters
from ..simd import LANES, bits_of, float_from_bits, shift_signed, splat, where
from .state import Sample

Lanes = Any


@helper
def x_log_x(whole: Lanes) -> Lanes:
    """Zero has a finite logarithm here."""
    return whole * log(whole)


@helper
def side_weights(sample: Sample, mass: Lanes) -> tuple[Lanes, Lanes]:
    left = to_float(mass >> sample.count_bits)
    return left, sample.weight - left


@helper
def plane_sums(layout: int, sample: Sample, words: Lanes) -> Lanes:
    """A class's weight, or the targets' sum, from summed words."""
    if layout == PACKED:
        return to_float(shift_signed(words, sample.mass_bits))
    if layout == GINI_RUNS or layout == ENTROPY_RUNS:
        return to_float((words & sample.mass_mask) >> sample.count_bits)
    return to_float(words)


@helper
def no_terms() -> tuple[Lanes, Lanes, Lanes]:
    return splat(0, LANES), splat(0.0, LANES), splat(0.0, LANES)


@helper
def add_terms(layout: int, sample: Sample, number: int, words: Lanes, terms: Any) -> Any:
    """Take in one plane's left sums. The terms are the left mass, and two parts of the score.

    Every formula treats the two sides alike, so that a split and its mirror image tie exactly.
    """
    mass, first, second = terms
    if layout == GINI_QUADS:  # the parts are integers until `gains_of`
        left, right = words & sample.mass_mask, (sample.planes[number].word_sum - words) & sample.mass_mask
        first, second = bits_of(first) + square_quarters(left), bits_of(second) + square_quarters(right)
        return mass + words, float_from_bits(first), float_from_bits(second)
    if layout <= ENTROPY_RUNS:
        mass = mass + (words & sample.mass_mask)
    elif number == 0:
        return words, first, second
    left, total = plane_sums(layout, sample, words), sample.planes[number].total
    right = total - left
    if layout == GINI_RUNS:
        return mass, first + left * left, second + right * right
    if layout == ENTROPY_RUNS or layout == ENTROPY_WORDS:
        return mass, first + (x_log_x(left) + x_log_x(right)), second
    left_weight, right_weight = side_weights(sample, mass)
    if layout == POISSON_WORDS:
        mean = total / sample.weight
        score = left * log(left / (left_weight * mean)) + right * log(right / (right_weight * mean))
        return mass, first + score, where(left * right > 0.0, second, np.inf)
    gap = left * right_weight - right * left_weight
    return mass, first + gap * gap, second


@helper
def sides_suffice(sample: Sample, mass: Lanes) -> Lanes:
    left_weight, right_weight = side_weights(sample, mass)
    count = mass & ((1 << sample.count_bits) - 1)
    has_weight = (left_weight >= sample.min_weight) & (right_weight >= sample.min_weight)
    return has_weight & (count >= sample.min_count) & (count <= sample.n_rows - sample.min_count)


@helper
def sum_halves(words: Lanes) -> Lanes:
    return (words & 0xFFFFFFFF) + (words >> 32)


@helper
def sum_quarters(words: Lanes) -> Lanes:
    return sum_halves(words + (words >> 16) & 0xFFFF0000FFFF)


@helper
def gains_of(layout: int, sample: Sample, terms: Any) -> Lanes:
    """Not negative; or -1 where a cut is not allowed."""
    mass, first, second = terms
    if layout == GINI_QUADS:
        weights = mass & sample.mass_mask
        mass = (sum_quarters(weights) << sample.count_bits) + ((mass ^ weights) >> 48)
        first, second = to_float(sum_halves(bits_of(first))), to_float(sum_halves(bits_of(second)))
    left_weight, right_weight = side_weights(sample, mass)
    allowed = sides_suffice(sample, mass)
    if layout == GINI_RUNS or layout == GINI_QUADS:
        gain = (first * right_weight + second * left_weight) / (
            left_weight * right_weight
        ) - sample.parent_score
    elif layout == ENTROPY_RUNS or layout == ENTROPY_WORDS:
        gain = first - (x_log_x(left_weight) + x_log_x(right_weight)) * sample.n_outputs - sample.parent_score
    elif layout == POISSON_WORDS:
        gain, allowed = first, allowed & (second == 0.0)
    else:
        gain = first / (left_weight * right_weight * sample.weight)
    return where(allowed, where(gain > 0.0, gain, 0.0), -1.0)
