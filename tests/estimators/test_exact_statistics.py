"""Baselines' statistics against exact arithmetic, and the choice of validation rows."""

import math
from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fastboost import exact
from fastboost.devices import CPU
from fastboost.inputs.sampling import choose_rows

seeded = settings(derandomize=True, deadline=None, max_examples=60)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@seeded
@given(
    st.lists(st.tuples(FLOATS, st.floats(1e-3, 1e3)), min_size=1, max_size=20),
    st.sampled_from([1e-200, 1e200]),
)
def test_mean_is_accurate_in_any_order_and_unit(pairs, unit):
    values, weight = np.transpose(pairs)
    weight *= unit
    expected = sum(Fraction(v) * Fraction(w) for v, w in zip(values, weight, strict=True)) / sum(
        map(Fraction, weight)
    )
    found = exact.mean(values, weight)
    assert abs(found - expected) <= max(abs(values).max() * 2**-51, 1e-320)
    assert exact.mean(values[::-1], weight[::-1]) == found


def test_total_spans_blocks():
    values = np.random.default_rng(0).integers(-(2**50), 2**52, 100_000)
    assert exact.total(values.astype(float)) == sum(values.tolist())


def test_group_totals_are_exact():
    totals = exact.group_totals(np.array([0, 2, 0]), 4, np.array([2.0**60, 3.0, 1.0]))
    assert [Fraction(3 * total, totals[2]) for total in totals] == [2**60 + 1, 0, 3, 0]


@seeded
@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 4)), min_size=1), st.sampled_from([0.125, 0.5, 0.9])
)
def test_weighted_quantile_equals_that_of_repeated_rows(pairs, share):
    values, weight = np.transpose(pairs)
    repeated = np.repeat(values, weight).astype(float)
    expected = [np.quantile(repeated, share, method="averaged_inverted_cdf")]
    assert exact.quantiles(values.astype(float), weight.astype(float), [share]) == expected
    assert exact.quantiles(repeated, None, [share]) == expected


@seeded
@given(st.floats(1e-300, 1e300))
def test_log(x):
    assert math.isclose(exact.log(x), math.log(x), rel_tol=1e-15)


@seeded
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=5).filter(any), st.integers(1, 150), st.integers(0, 99)
)
def test_chosen_rows_are_stratified_and_leave_every_class(counts, n_chosen, seed):
    classes = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    mask = choose_rows(len(classes), n_chosen, classes, seed, CPU)
    assert mask.sum() == min(n_chosen, len(classes) - np.count_nonzero(counts))
    assert set(classes[~mask]) == set(classes)
    spare = np.maximum(np.array(counts) - 1, 0)
    fair = spare * mask.sum() / max(spare.sum(), 1)
    assert (abs(np.bincount(classes[mask], minlength=len(counts)) - fair) < 1).all()


def test_every_row_has_its_chance():
    for n_chosen in (10, 80):
        chances = np.mean([choose_rows(100, n_chosen, None, seed, CPU) for seed in range(300)], axis=0)
        assert abs(chances - n_chosen / 100).max() < 0.1
