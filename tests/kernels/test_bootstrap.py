"""Counts of rows drawn with replacement."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fastboost_kernels.cpu.arithmetic import draw
from fastboost_kernels.cpu.ranks.bootstrap import Bootstrap
from fastboost_kernels.rules import weight_units
from fastboost_kernels.tree_plan import BAG_DRAW

WEIGHTS = {
    "none": lambda rng, n: None,
    "equal": lambda rng, n: np.full(n, 0.3),
    "balanced": lambda rng, n: rng.choice([0.55, 5.0], n, p=[0.9, 0.1]),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "one_heavy": lambda rng, n: np.where(np.arange(n) == n // 2, float(n), 1.0),
    "huge_range": lambda rng, n: 10.0 ** rng.uniform(-300, 300, n),
    "subnormal": lambda rng, n: np.full(n, 5e-324),
}


def reference_counts(n_rows, weight, n_draws, seed):
    with np.errstate(over="ignore"):
        key = draw.py_func(seed, BAG_DRAW)
        shares = np.array([draw.py_func(key, number) >> 13 for number in range(n_draws)]) * 2.0**-50
    cumulative = (np.ones(n_rows, int) if weight is None else weight_units(weight)[0]).cumsum()
    rows = cumulative.searchsorted((shares * cumulative[-1]).astype(np.int64), "right")
    return np.bincount(rows, minlength=n_rows)


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(("n_rows", "n_draws"), [(1, 1), (1, 700), (2, 7), (64, 64), (1000, 9), (999, 3001)])
def test_against_reference(kind, n_rows, n_draws):
    weight = WEIGHTS[kind](np.random.default_rng(n_rows), n_rows)
    bootstrap = Bootstrap(n_rows, weight, n_draws)
    for seed in 0, 2**63 - 1:
        np.testing.assert_array_equal(bootstrap.counts(seed), reference_counts(n_rows, weight, n_draws, seed))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=200), st.integers(1, 9000), st.integers(0, 2**62))
def test_whole_weights_draw_what_copies_would(weights, n_draws, seed):
    of_copies = Bootstrap(sum(weights), None, n_draws).counts(seed)
    np.testing.assert_array_equal(
        Bootstrap(len(weights), np.array(weights, float), n_draws).counts(seed),
        np.add.reduceat(of_copies, np.cumsum(weights) - weights),
    )


@pytest.mark.parametrize("kind", ["none", "balanced", "skewed", "one_heavy"])
def test_chances_follow_the_weights(kind):
    weight = WEIGHTS[kind](np.random.default_rng(0), 500)
    bootstrap = Bootstrap(500, weight, 500)
    counts = sum(bootstrap.counts(seed) for seed in range(4000))
    expected = None if weight is None else counts.sum() * weight / weight.sum()
    assert 0.001 < stats.chisquare(counts, expected).pvalue < 0.999


def test_bags_are_independent_and_their_counts_are_poisson():
    bootstrap = Bootstrap(100_000, None, 100_000)
    bags = np.array([bootstrap.counts(seed) for seed in range(6)])
    shares = np.bincount(bags.ravel().astype(int))[:5] / bags.size
    np.testing.assert_allclose(shares, stats.poisson.pmf(range(5), 1), atol=0.002)
    np.testing.assert_allclose(np.corrcoef([*bags, np.roll(bags[0], 1)]), np.eye(7), atol=0.015)
