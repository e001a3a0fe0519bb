"""Dense and sparse bin numbers, and bundles of them."""

import numpy as np
import pytest
from jobs import JOBS, make_job, matrix_of

from fastboost_kernels.cpu.binning import bin_dense
from fastboost_kernels.cpu.bundling import bundle_features
from fastboost_kernels.cpu.sparse_binning import bin_sparse
from fastboost_kernels.cpu.team import Team
from fastboost_kernels.tables import KIND_OF_DTYPE


@pytest.fixture
def team():
    with Team(3) as team:
        yield team


def reference_codes(X, bins):
    edges = np.split(bins.edges, bins.edge_start[1:-1])
    return np.array([np.searchsorted(own, x) for own, x in zip(edges, X.T, strict=True)])  # NaN sorts last


@pytest.mark.parametrize("max_bins", [2, 3, 16, 17, 255, 256, 257, 65_535])
@pytest.mark.parametrize("n_rows", [1, 2047, 2049, 70_000])
def test_dense_codes(team, n_rows, max_bins):
    columns = "normal", "holed", "extreme", "flag", "all_missing"
    job = JOBS["squared"](
        n_rows=n_rows, columns=columns, n_validation=77, max_bins=max_bins, min_samples_leaf=1
    )
    binned, X = bin_dense(job, team), matrix_of(job)
    assert binned.bins.n_bins[0] == min(max_bins, n_rows)
    assert [codes.itemsize for codes in binned.codes] == (1 + (binned.bins.n_bins > 255)).tolist()
    np.testing.assert_array_equal(binned.codes, reference_codes(X, binned.bins))
    np.testing.assert_array_equal(binned.has_missing, np.isnan(X[:n_rows]).any(axis=0))


def test_a_level_is_its_own_bin_and_a_value_on_an_edge_goes_below(team):
    X = np.array([[0, 0], [299, 2], [np.nan, 4], [7, 1], [256, 3]])
    job = make_job(X, np.zeros(5), n_validation=2, n_levels=[300, 0], max_bins=300, min_samples_leaf=1)
    np.testing.assert_array_equal(bin_dense(job, team).codes, [[0, 299, 300, 7, 256], [0, 1, 2, 0, 1]])


@pytest.mark.parametrize("dtype", KIND_OF_DTYPE, ids=str)
def test_any_dtype_and_stride(team, dtype):
    X = np.random.default_rng(0).integers(-100, 100, (400, 6)).astype(dtype, order="F")[::-2, ::2]
    binned, clean = (bin_dense(make_job(table, np.zeros(200)), team) for table in (X, X.astype(float)))
    np.testing.assert_array_equal(binned.bins.edges, clean.bins.edges)
    np.testing.assert_array_equal(binned.codes, clean.codes)


@pytest.mark.parametrize("name", ["sparse", "sparse_wide"])
def test_sparse_codes(team, name):
    job = JOBS[name]()
    job.training.table.source.data[::7] = 0  # stored zeros
    binned, X = bin_sparse(job, team), matrix_of(job)
    expected = reference_codes(X, binned.bins)
    np.testing.assert_array_equal(binned.has_missing, np.isnan(X[: job.training.n_rows]).any(axis=0))
    for column in binned.bins.usable_columns(binned.has_missing):
        codes, span = np.full(len(X), binned.zero_bin[column]), slice(*binned.start[column : column + 2])
        codes[binned.rows[span]] = binned.codes[span]
        np.testing.assert_array_equal(binned.rows[span], np.flatnonzero(X[:, column]))
        np.testing.assert_array_equal(codes, expected[column])


def test_bundles_lose_nothing_and_collapse_a_one_hot_block(team):
    rng = np.random.default_rng(0)
    one_hot = rng.integers(40, size=20_000) == np.arange(40)[:, None]
    late = [np.where(np.arange(20_000) < 5000, 0, rng.integers(20, size=20_000)) for _ in range(3)]
    original = [codes.astype(np.uint8) for codes in [*one_hot, *late, rng.integers(200, size=20_000)]]
    original.insert(0, rng.integers(700, size=20_000).astype(np.uint16))
    bundles = bundle_features([codes.copy() for codes in original], np.max(original, axis=1) + 1, team)
    assert [bundle.features for bundle in bundles] == [list(range(1, 41)), [41], [42], [43], [44], [0]]
    for bundle in bundles:
        unpacked = bundle.codes[None] if bundle.bin_of_code is None else bundle.bin_of_code[:, bundle.codes]
        assert bundle.codes.max() < bundle.n_codes
        np.testing.assert_array_equal(unpacked, [original[feature] for feature in bundle.features])
