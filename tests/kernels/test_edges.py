"""Where bin edges fall."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import make_job
from scipy import sparse

from fastboost_kernels.cpu.binning import find_bins
from fastboost_kernels.cpu.edges import SAMPLE_ROWS, sample_positions
from fastboost_kernels.cpu.sparse_binning import bin_sparse
from fastboost_kernels.cpu.team import Team


def job_of(X, min_samples_leaf=1, **options):
    return make_job(X, np.zeros(X.shape[0]), min_samples_leaf=min_samples_leaf, **options)


def edges_of(x, **options):
    return find_bins(job_of(np.array(x, np.float64)[:, None], **options), Team(1)).edges


def test_few_values_are_cut_midway():
    assert edges_of([4, 1, np.nan, 2, 2, -0.0, 0.0]).tolist() == [0.5, 1.5, 3, np.inf]
    assert edges_of([np.nan, np.nan]).tolist() == edges_of([7, 7]).tolist() == [np.inf]


def test_any_two_floats_are_told_apart():
    most = np.finfo(float).max
    x = [-np.inf, -most, -5e-324, 0, 5e-324, 1, np.nextafter(1, 2), np.nextafter(most, 0), most, np.inf]
    assert np.searchsorted(edges_of(x), x).tolist() == list(range(len(x)))
    assert edges_of([-np.inf, np.inf]).tolist() == [-np.inf, np.inf]


def test_only_edges_that_no_leaf_could_use_are_dropped():
    assert edges_of(range(7), min_samples_leaf=3).tolist() == [2.5, 3.5, np.inf]
    assert edges_of([0, 1, 2, 3, np.nan], min_samples_leaf=2).tolist() == [0.5, 1.5, 2.5, np.inf]


@pytest.mark.parametrize("max_bins", [2, 16, 255, 1000])
def test_distinct_values_fill_every_bin_evenly(max_bins):
    x = np.random.default_rng(0).lognormal(sigma=5, size=20_000)
    counts = np.bincount(np.searchsorted(edges_of(x, max_bins=max_bins), x))
    assert len(counts) == max_bins
    assert np.ptp(counts) <= 1


def test_heavy_values_get_their_own_bins_and_the_rest_share_the_others():
    light = np.random.default_rng(0).normal(size=5000)
    edges = edges_of([*light, *[0.0] * 90_000, *[1.0] * 5000], max_bins=52)
    counts = np.bincount(np.searchsorted(edges, light), minlength=52)
    heavy = np.searchsorted(edges, [0.0, 1.0])
    assert len(edges) == 52
    assert not counts[heavy].any()
    assert np.delete(counts, heavy).max() <= 150


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", ["zipf", "rounded", "alternating"])
def test_no_bin_of_several_values_is_crowded(shape, sign):
    rng = np.random.default_rng(0)
    x = (
        sign
        * {
            "zipf": rng.zipf(1.5, 100_000),
            "rounded": np.where(rng.random(100_000) < 0.8, 10, 1) * rng.integers(1, 400, 100_000),
            "alternating": np.repeat(np.arange(1000), np.where(np.arange(1000) < 400, [400, 1] * 500, 20)),
        }[shape]
    )
    values, counts = np.unique(x, return_counts=True)
    edges = edges_of(x)
    bins = np.searchsorted(edges, values)
    is_shared = np.bincount(bins) > 1
    assert 240 <= len(edges) <= 255
    assert np.bincount(bins, counts)[is_shared].max() <= 2.5 * len(x) / 255


def test_weights_count_as_repeated_rows():
    rng = np.random.default_rng(0)
    x, repeats = rng.normal(size=3000), rng.integers(1, 9, 3000)
    np.testing.assert_array_equal(edges_of(x, weight=repeats.astype(float)), edges_of(x.repeat(repeats)))


def test_one_huge_weight_leaves_the_other_rows_their_bins():
    x = np.arange(10_000.0)
    counts = np.bincount(np.searchsorted(edges_of(x, weight=np.where(x == 777, 1e30, 1.0)), x))
    assert len(counts) == 255
    assert counts.max() <= 60


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats() | st.integers(-4, 4), min_size=1, max_size=60), st.integers(2, 12), st.booleans())
def test_edges_ascend_within_max_bins_and_sparse_ones_are_the_same(x, max_bins, weighted):
    x = np.array(x, np.float64)
    weight = np.random.default_rng(len(x)).lognormal(sigma=4, size=len(x)) if weighted else None
    edges, values = edges_of(x, max_bins=max_bins, weight=weight), np.unique(x[~np.isnan(x)])
    assert (edges[1:] > edges[:-1]).all() and edges[-1] == np.inf
    assert len(edges) <= max_bins
    assert len(np.unique(np.searchsorted(edges, values))) == (
        len(edges) if len(values) > max_bins else len(values)
    )
    assert len(edges) > 1 or len(values) <= 1
    job = job_of(sparse.csr_array(x[:, None]), max_bins=max_bins, weight=weight)
    np.testing.assert_array_equal(bin_sparse(job, Team(1)).bins.edges, edges)


def test_a_sample_spans_the_rows_and_follows_no_period():
    n_rows = 2 * SAMPLE_ROWS
    assert sample_positions(SAMPLE_ROWS) is None
    assert (np.diff(sample_positions(2**31 - 1)) > 0).all()
    assert edges_of(np.arange(n_rows) % 2).tolist() == [0.5, np.inf]
    np.testing.assert_allclose(
        edges_of(np.arange(n_rows), max_bins=4)[:-1] / n_rows, [0.25, 0.5, 0.75], atol=1e-4
    )
