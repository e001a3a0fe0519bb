"""Ranks of dense and sparse columns, against `np.unique`."""

import ctypes
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fastboost_kernels.boosting import Rows
from fastboost_kernels.cpu.ranks import dictionary
from fastboost_kernels.cpu.ranks.ranking import rank_columns
from fastboost_kernels.cpu.team import Team
from fastboost_kernels.growing import InfiniteValueError
from fastboost_kernels.tables import KIND_OF_DTYPE, Column, column_table, matrix_table, sparse_table

NANS = np.array([0x7FF8 << 48, -(1 << 51), -1, (0x7FF8 << 48) + 5]).view(float)
LARGEST = np.finfo(float).max


def neighbours(rng, n, centre, span):
    return (np.float64(centre).view(np.int64) + rng.integers(span, size=n)).view(float)


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "holed": lambda rng, n: np.where(rng.random(n) < 0.2, rng.choice(NANS, n), rng.normal(size=n)),
    "flag": lambda rng, n: rng.random(n) < 0.3,
    "constant": lambda rng, n: np.full(n, -3.0),
    "zero": lambda rng, n: np.zeros(n),
    "all_missing": lambda rng, n: rng.choice(NANS, n),
    "extreme": lambda rng, n: rng.choice([-LARGEST, -5e-324, -0.0, 0.0, 5e-324, LARGEST, *NANS], n),
    "tiny": lambda rng, n: rng.integers(-999, 999, n) * 5e-324 * rng.choice([-1, 1], n),
    "adjacent": lambda rng, n: neighbours(rng, n, 1.0, n) * rng.choice([-1, 1], n),
    "clusters": lambda rng, n: neighbours(rng, n, 1.0, 5) * 2.0 ** rng.integers(-99, 99, n),
    "close": lambda rng, n: neighbours(rng, n, -7.0, 2**24),
    "ties": lambda rng, n: np.where(rng.random(n) < 0.7, 0.25, rng.normal(size=n)),
    "late_variety": lambda rng, n: np.where(np.arange(n) < n - 300, 1.0, rng.normal(size=n)),
    "ascending": lambda rng, n: np.arange(n) - 9,
}


def table_of(n_rows, kinds=COLUMNS, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)


def ranks_of(table, index=None, n_levels=None, n_threads=3):
    rows = Rows(table, index, np.empty((1, table.shape[0] if index is None else len(index))), None)
    with Team(n_threads) as team:
        return rank_columns(rows, np.zeros(table.shape[1], int) if n_levels is None else n_levels, team)


def read(address, dtype, count):
    assert address
    return np.frombuffer(ctypes.string_at(int(address), int(count) * np.dtype(dtype).itemsize), dtype)


def check(table, X, index=None, n_levels=None, **options):
    ranks = ranks_of(table, index, n_levels, **options)
    X = np.asarray(X if index is None else X[index], float)
    for column, (feature, x) in enumerate(zip(ranks.features, X.T, strict=True)):
        levels = 0 if n_levels is None else n_levels[column]
        values = np.append(np.arange(levels) if levels else np.unique(x[x == x]) + 0.0, np.nan)
        has_missing = np.isnan(x).any()
        assert (feature["n_values"], feature["has_missing"]) == (len(values) - 1, has_missing)
        assert feature["zero_rank"] == (values < 0).sum()
        if levels:
            assert not feature["values_address"]
        else:
            assert read(feature["values_address"], float, len(values)).tobytes() == values.tobytes()
        dtype = np.min_scalar_type(len(values) - 2 + has_missing)
        if table.is_sparse:
            stored, dtype = np.flatnonzero(x), np.dtype(np.int32)
            assert np.array_equal(read(feature["rows_address"], np.int32, len(stored)), stored)
            x = x[stored]
        else:
            assert not feature["rows_address"]
        assert (feature["rank_bytes"], feature["n_stored"]) == (dtype.itemsize, len(x))
        assert np.array_equal(read(feature["ranks_address"], dtype, len(x)), values.searchsorted(x))


def with_stored_zeros(X, rng):
    where = np.nonzero((X != 0) | (rng.random(X.shape) < 0.1))
    return sparse.csr_array((X[where], where), X.shape)


@pytest.mark.parametrize("n_rows", [1, 2, 9, 256, 257, 2047, 2048, 70_000])
@pytest.mark.parametrize("order", "CF")
def test_dense(n_rows, order):
    X = np.asarray(table_of(n_rows), order=order)
    check(matrix_table(X), X)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=20),
    st.integers(1, 60) | st.integers(2000, 5000),
    st.sampled_from([None, 0.01, 0.5, 1.0]),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_table_and_rows(kinds, n_rows, density, has_index, seed):
    X, rng = table_of(n_rows, kinds, seed), np.random.default_rng(seed)
    index = rng.integers(n_rows, size=rng.integers(1, 2 * n_rows), dtype=np.int32) if has_index else None
    if density is not None:
        X[rng.random(X.shape) > density] = 0
    table = matrix_table(X) if density is None else sparse_table(with_stored_zeros(X, rng))
    check(table, X, index, n_threads=1 + seed % 3)


@pytest.mark.parametrize("n_distinct", [255, 256, 257, 65_535, 65_536, 65_537])
def test_ranks_take_the_fewest_bytes(n_distinct):
    x = np.random.default_rng(0).permutation(np.arange(n_distinct + 3000) % n_distinct).astype(float)
    X = np.column_stack([x, x, x, x, x])
    spare = np.flatnonzero(x == 0)[0]
    X[spare, 1], X[spare, 3], X[spare, 4] = np.nan, np.nan, -0.0
    check(matrix_table(X), X, n_levels=np.array([0, 0, n_distinct, n_distinct, 0]))


@pytest.mark.parametrize("n_rows", [5, 3000])
@pytest.mark.parametrize("make", [matrix_table, lambda X: sparse_table(sparse.csr_array(X))])
def test_levels_are_kept_though_some_are_absent(make, n_rows):
    X = np.random.default_rng(0).choice([0, 2, 6, np.nan], (n_rows, 4)) * [1, 100, 20_000, -1]
    check(make(X), X, n_levels=np.array([9, 601, 200_000, 0]))


@pytest.mark.parametrize("n_rows", [100, 3000])
@pytest.mark.parametrize("dtype", KIND_OF_DTYPE, ids=str)
def test_any_dtype_and_stride(dtype, n_rows):
    X = (np.random.default_rng(0).integers(-500, 500, (2 * n_rows, 6)) // [1, 1, 9, 9, 400, 400]).astype(
        dtype
    )
    check(matrix_table(X[::-2, ::2]), X[::-2, ::2])
    check(sparse_table(sparse.csr_array(X)), X)


def test_separate_columns_with_lookups():
    rng = np.random.default_rng(0)
    codes, lookup = rng.integers(-1, 4, 3000, np.int8), np.array([2.0, np.nan, 0, 1])
    x, decoded = rng.random(3000, np.float32), np.where(codes < 0, np.nan, lookup[codes])
    table = column_table([Column(codes, lookup), Column(x), Column(codes, lookup)])
    index = rng.permutation(3000).astype(np.int32)
    check(table, np.column_stack([decoded, x, decoded]), index, np.array([3, 0, 0]))


@pytest.mark.parametrize("shape", [(30, 400), (2100, 12)])
def test_many_columns(shape, monkeypatch):
    monkeypatch.setattr(dictionary, "_CODED_AT_ONCE", 30_000)
    X = table_of(shape[0], list(COLUMNS) * shape[1])
    check(matrix_table(X), X)
    X[np.random.default_rng(0).random(X.shape) < np.linspace(0, 1, X.shape[1])] = 0
    check(sparse_table(sparse.csr_array(X)), X)


def test_a_long_column_whose_keys_all_tie():
    X = neighbours(np.random.default_rng(0), 2**19, 1.0, 2**19)[:, None]
    check(matrix_table(X), X)


def test_sparse_columns_longer_than_a_sort():
    X = table_of(40_000, ["zero", "flag", "adjacent", "zero", "holed", "zero"])
    matrix = with_stored_zeros(X, np.random.default_rng(0))
    n_stored = matrix.nnz
    check(sparse_table(matrix), X)
    assert matrix.nnz == n_stored


def test_sparse_memory_follows_the_stored_values():
    matrix = sparse.csr_array(([2.0, -1.0], ([5, 99_999], [7, 999_999])), (100_000, 1_000_000))
    ranks_of(sparse_table(matrix[:9, :9]))
    tracemalloc.start()
    features = ranks_of(sparse_table(matrix)).features
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * matrix.shape[1]
    assert features["rows_address"].all()
    assert np.flatnonzero(features["n_values"] != 1).tolist() == [7, 999_999]


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
@pytest.mark.parametrize("n_rows", [10, 30_000])
@pytest.mark.parametrize("kinds", [("flag", "holed"), ("holed", "flag")])
@pytest.mark.parametrize("make", [matrix_table, lambda X: sparse_table(sparse.csr_array(X))])
def test_the_first_infinite_column_is_named(make, kinds, n_rows, infinity):
    X = table_of(n_rows, kinds * 4)
    X[-1, 3:] = infinity
    with pytest.raises(InfiniteValueError) as caught:
        ranks_of(make(X))
    assert caught.value.column == 3
    check(make(X), X, np.arange(n_rows - 1, dtype=np.int32))


@pytest.mark.parametrize("n_rows", [1024, 4096])
def test_columns_are_not_whole_pages_apart(n_rows):
    ranks = ranks_of(matrix_table(table_of(n_rows, ["normal", "flag"] * 8)))
    assert len(set(ranks.features["ranks_address"][::2] % 4096)) == 8
    assert len(set(ranks.features["ranks_address"][1::2] % 4096)) == 8


@pytest.mark.parametrize(
    ("n_rows", "n_stored", "is_filled"),
    [(4000, 499, 0), (4000, 500, 1), (70_000, 65_535, 1), (70_000, 65_536, 0)],
)
def test_only_well_filled_sparse_columns_get_a_rank_for_every_row(n_rows, n_stored, is_filled):
    """One of the stored values is NaN, whose rank must fit in two bytes as well."""
    x = np.zeros(n_rows)
    x[:n_stored] = np.nan, *np.arange(1, n_stored) - 99.5
    x = np.random.default_rng(0).permutation(x)
    ranks = ranks_of(sparse_table(sparse.csr_array(x[:, None])))
    address = ranks.features["row_ranks_address"][0]
    assert bool(address) == is_filled
    if is_filled:
        np.testing.assert_array_equal(read(address, np.uint16, n_rows), np.unique(x, return_inverse=True)[1])


@pytest.mark.parametrize(("shape", "is_filled"), [((9, 70), True), ((9, 80), False), ((256, 2100), True)])
def test_well_filled_sparse_columns_are_filled_in_unless_many_and_short(shape, is_filled):
    features = ranks_of(sparse_table(sparse.csr_array(np.ones(shape)))).features
    assert set(features["row_ranks_address"] != 0) == {is_filled}
