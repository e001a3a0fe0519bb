from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_rows
from reference_packed import (
    leaves_of_tree,
    quantiles_reference,
    random_packed,
    squared_errors,
    values_of_tree,
    with_points,
)

from fastboost_kernels.cpu.arithmetic import draw
from fastboost_kernels.cpu.packed.predict import PackedPredictor
from fastboost_kernels.packed import COLUMN_SHIFT
from fastboost_kernels.tables import KIND_OF_DTYPE, Column, column_table, matrix_table, sparse_table

MIXED = [0, 0, 0, 5, 130]
TASKS = [((), 1), ((), 3), ((1,), 1), ((2,), 1), ((3,), 1), ((26,), 1), ((2, 3), 1), ((1, 1), 1)]


def tables_of(X):
    columns = column_table([Column(x.copy()) for x in X.T])
    return [
        matrix_table(X),
        matrix_table(np.asfortranarray(X)),
        sparse_table(scipy.sparse.csr_array(X)),
        columns,
    ]


def random_absent(rng, n_trees, n_rows):
    absent = rng.random((n_trees, n_rows)) < 0.4
    return absent, np.packbits(absent, axis=1, bitorder="little")


def check(packed, X, tables=None):
    trees = range(packed.n_trees)
    leaves = np.column_stack([leaves_of_tree(packed, tree, X) for tree in trees])
    values = np.array([values_of_tree(packed, tree, X) for tree in trees])
    absent, bits = random_absent(np.random.default_rng(0), packed.n_trees, len(X))
    for table in tables or tables_of(X):
        predictor = PackedPredictor(packed, table.shape[1])
        assert_array_equal(predictor.leaves(table, 2), leaves, strict=True)
        assert_allclose(predictor.predict(table, 2), values.mean(0), atol=1e-14, strict=True)
        sums, counts = predictor.out_of_bag(table, bits, 2)
        assert_allclose(sums, (values * absent[:, :, None]).sum(0), atol=1e-13, strict=True)
        assert_array_equal(counts, absent.sum(0))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    leaf_counts=st.lists(st.sampled_from([1, 2, 3, 8, 33, 200]), min_size=1, max_size=5),
    n_levels=st.lists(st.sampled_from([0, 0, 0, 0, 2, 64, 129, 700]), min_size=1, max_size=12),
    n_rows=st.sampled_from([0, 1, 2, 3, 15, 16, 17, 63, 255, 257, 511, 512, 513, 1100, 5000]),
    task=st.sampled_from(TASKS),
    chain=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_predictions_match_the_reference(seed, leaf_counts, n_levels, n_rows, task, chain, dtype):
    rng = np.random.default_rng(seed)
    X = random_rows(rng, n_rows, n_levels)
    check(random_packed(rng, leaf_counts, n_levels, *task, chain), X, tables_of(X.astype(dtype)))


@pytest.mark.parametrize("n_rows", [1, 3, 40])
def test_more_trees_than_walk_at_once(n_rows):
    rng = np.random.default_rng(0)
    check(random_packed(rng, [1, 3] * 300, MIXED, (3,)), random_rows(rng, n_rows, MIXED))


@pytest.mark.parametrize("dtype", KIND_OF_DTYPE, ids=str)
@pytest.mark.parametrize("n_columns", [3, 90])
def test_every_dtype_and_layout(dtype, n_columns):
    rng = np.random.default_rng(0)
    packed = random_packed(rng, [20] * 4, [0, 0, 9] * (n_columns // 3))
    X = rng.integers(-4, 9, (150, n_columns)).astype(dtype)
    backwards = np.repeat(X, 2, axis=1)[::-1, ::-1].copy()[::-1, ::-2]
    unaligned = np.zeros(len(X), [("gap", "u1"), ("x", dtype, n_columns)])["x"]
    unaligned[:] = X
    check(packed, X.astype(np.float64), [*tables_of(X), matrix_table(backwards), matrix_table(unaligned)])


@pytest.mark.parametrize("n_pairs", [1, 50])
def test_columns_with_lookups(n_pairs):
    rng = np.random.default_rng(0)
    codes, lookup = rng.integers(-1, 4, 99).astype(np.int8), np.array([3, np.nan, 0, 1])
    numbers = rng.normal(size=99)
    X = np.column_stack([np.where(codes < 0, np.nan, lookup[codes]), numbers] * n_pairs)
    table = column_table([Column(codes, lookup), Column(numbers)] * n_pairs)
    check(random_packed(rng, [20] * 4, [4, 0] * n_pairs), X, [table])


def test_any_value_in_a_categorical_column_is_safe():
    rng = np.random.default_rng(0)
    levels = [
        *rng.integers(65_535, size=200),
        65_536,
        -1,
        -0.5,
        0.5,
        2.0**31,
        2.0**32,
        1e300,
        np.inf,
        -np.inf,
    ]
    check(random_packed(rng, [8] * 3, [65_535]), np.array(levels)[:, None])


@pytest.mark.parametrize("shift", [8, 23])
def test_wide_sparse_rows_even_if_all_columns_share_a_filter_bit(shift):
    rng = np.random.default_rng(0)
    packed, X = random_packed(rng, [60] * 3, [0] * 64), random_rows(rng, 600, [0] * 64)
    narrow = scipy.sparse.csr_array(np.where(rng.random(X.shape) < rng.random((600, 1)) ** 2, X, 0))
    wide = scipy.sparse.csr_array((narrow.data, narrow.indices << shift, narrow.indptr), (600, 64 << shift))
    expected = np.column_stack([leaves_of_tree(packed, tree, narrow.toarray()) for tree in range(3)])
    field = packed.nodes["column"]
    field += np.where(field >= 0, (field >> COLUMN_SHIFT << COLUMN_SHIFT) * (2**shift - 1), 0)
    assert_array_equal(PackedPredictor(packed, 64 << shift).leaves(sparse_table(wide), 1), expected)


def test_huge_targets_do_not_overflow():
    packed = random_packed(np.random.default_rng(0), [1] * 100, [0])
    packed.nodes["number"] = 1.75 * 2.0**1023
    assert PackedPredictor(packed, 1).predict(matrix_table(np.zeros((1, 1))), 1) == 1.75 * 2.0**1023


@pytest.mark.parametrize("task", [((), 1), ((2,), 1), ((26,), 1)])
def test_bits_ignore_the_batch_and_threads_share_one_predictor(task):
    rng = np.random.default_rng(0)
    packed, X = random_packed(rng, [60] * 41, MIXED, *task), random_rows(rng, 40_000, MIXED)
    predictor, sizes = PackedPredictor(packed, 5), [1, 100, 40_000, 3] * 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: predictor.predict(matrix_table(X[:n]), 3), sizes))
    expected = predictor.predict(matrix_table(X), 1)
    for n_rows, result in zip(sizes, results, strict=True):
        assert_array_equal(result, expected[:n_rows])
    assert not task[0] or ((expected >= 0) & (expected <= 1)).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    n_trees=st.sampled_from([1, 2, 3, 10, 30]),
    n_targets=st.sampled_from([1, 5, 300, 70_000]),
    most_points=st.sampled_from([1, 3, 10]),
)
def test_quantiles_are_exact_at_ties(seed, n_trees, n_targets, most_points):
    rng, levels = np.random.default_rng(seed), [Fraction(k, 30) for k in (30, *range(30))]
    packed = with_points(rng, random_packed(rng, [12] * n_trees, MIXED), n_targets, most_points)
    X = random_rows(rng, 12, MIXED)
    found = PackedPredictor(packed, 5).quantiles(matrix_table(X), [float(level) for level in levels], 2)
    assert_array_equal(found, quantiles_reference(packed, X, levels), strict=True)


@pytest.mark.parametrize("task", TASKS, ids=str)
@pytest.mark.parametrize(("is_weighted", "n_rows"), [(False, 61), (True, 61), (True, 11_000)])
def test_permutation_losses_equal_those_of_shuffling_whole_columns(task, is_weighted, n_rows):
    rng = np.random.default_rng(0)
    packed, X = random_packed(rng, [25, 1, 9, 4], MIXED, *task), random_rows(rng, n_rows, [*MIXED, 0])
    y = np.array([rng.integers(n, size=n_rows) for n in task[0] or [9] * task[1]], np.float64)
    weight, (absent, bits) = rng.random(n_rows) if is_weighted else None, random_absent(rng, 4, n_rows)
    bits[3], expected = 0, np.zeros(6)
    for tree in range(3):
        random = np.random.default_rng([7, tree])
        rows, key = random.permutation(np.flatnonzero(absent[tree])), int(random.integers(2**63))
        for column in range(6):
            shuffled = X[rows]
            with np.errstate(over="ignore"):
                offset = 1 + ((int(draw.py_func(key, column)) >> 32) * (len(rows) - 1) >> 31)
            shuffled[:, column] = np.roll(shuffled[:, column], -offset)
            after, before = (squared_errors(packed, tree, x, y[:, rows]) for x in (shuffled, X[rows]))
            expected[column] += np.average(after - before, weights=weight[rows] if is_weighted else None) / 3
    for table in tables_of(X):
        found = PackedPredictor(packed, 6).permutation_losses(table, y, weight, bits, 7, 2)
        assert_allclose(found, expected, atol=1e-13)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p, table: p.predict(matrix_table(np.zeros((9, 4))), 1), "4 columns"),
        (lambda p, table: p.out_of_bag(table, np.zeros((1, 1), np.uint8), 1), "Absent rows"),
        (lambda p, table: p.quantiles(table, [0.5], 1), "without the targets"),
        (lambda p, table: p.quantiles(table, [np.nan], 1), "from 0 to 1"),
        (
            lambda p, table: p.permutation_losses(table, np.zeros((1, 8)), None, np.zeros((1, 2)), 0, 1),
            "9 rows",
        ),
    ],
)
def test_bad_requests_are_refused(ask, message):
    predictor = PackedPredictor(random_packed(np.random.default_rng(0), [20], MIXED), 5)
    with pytest.raises(ValueError, match=message):
        ask(predictor, matrix_table(np.zeros((9, 5))))
