from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from random_forests import random_forest, random_rows
from reference_predict import predict_reference

from fastboost_kernels.cpu import predict_blocks, predict_stages
from fastboost_kernels.cpu.predict import Predictor
from fastboost_kernels.cpu.predict_bins import BLOCK
from fastboost_kernels.cpu.predict_blocks import PADDING, Runner
from fastboost_kernels.cpu.predict_layout import sweep_method
from fastboost_kernels.cpu.predict_walk import walk_method
from fastboost_kernels.forest import LEAF, Forest, offsets
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import KIND_OF_DTYPE, Column, column_table, matrix_table, sparse_table

MIXED = [0, 0, 0, 5, 130]


def by_each_method(forest, table, start, link=Link.RAW):
    task = start.shape[-1], table.is_sparse
    for method in sweep_method(forest, *task), walk_method(forest, table.shape[1], *task):
        yield Runner(method).run(table.view, start, link, 2)


def check(forest, X, start, tables=None):
    expected = predict_reference(forest, X, start)
    for table in tables or [matrix_table(X), sparse_table(scipy.sparse.csr_array(X))]:
        for raw in by_each_method(forest, table, start):
            assert_array_equal(raw, expected, strict=True)


def test_a_tree_worked_by_hand():
    """x0 <= 1.5 or NaN gives 10. Otherwise levels 0 and 65 of x1 give 20, and the rest 30."""
    forest = Forest(
        tree_start=offsets([5]),
        tree_output=np.zeros(1, np.int32),
        feature=np.array([0, LEAF, 1, LEAF, LEAF], np.int32),
        threshold=np.array([1.5, 0, 0, 0, 0]),
        missing_left=np.array([True, False, False, False, False]),
        left=np.array([1, 0, 3, 0, 0], np.int32),
        value=np.array([[0.0], [10], [0], [20], [30]]),
        gain=np.zeros(5),
        cover=np.ones(5),
        category_start=offsets([0, 0, 2, 0, 0]),
        category_words=np.array([1, 2], np.uint64),
    )
    X = np.array([[1.5, 0], [np.nan, 0], [np.nextafter(1.5, 2), 0], [2, 65], [2, 1], [2, np.nan], [2, 128]])
    start, expected = np.array([0.5]), np.array([[10.5, 10.5, 20.5, 20.5, 30.5, 30.5, 30.5]]).T
    for raw in predict_reference(forest, X, start), *by_each_method(forest, matrix_table(X), start):
        assert_array_equal(raw, expected)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    leaf_counts=st.lists(st.sampled_from([1, 2, 3, 8, 31, 32, 33, 64, 65, 129, 255, 256]), max_size=5),
    n_levels=st.lists(st.sampled_from([0, 0, 0, 2, 64, 128, 129, 255, 700]), min_size=1, max_size=5),
    n_rows=st.sampled_from([0, 1, 2, 15, 17, 63, 65, BLOCK - 1, BLOCK, BLOCK + 1, 1100]),
    width=st.integers(1, 3),
    extra_outputs=st.integers(0, 2),
    n_distinct=st.sampled_from([1, 6, 40, 3000]),
    chain=st.booleans(),
)
def test_both_methods_give_the_references_bits(
    seed, leaf_counts, n_levels, n_rows, width, extra_outputs, n_distinct, chain
):
    rng, n_outputs = np.random.default_rng(seed), width + extra_outputs
    forest = random_forest(rng, leaf_counts, n_levels, n_outputs, width, n_distinct, chain)
    start = rng.normal(size=(n_rows, n_outputs) if seed % 2 else n_outputs)
    check(forest, random_rows(rng, n_rows, n_levels, n_distinct), start)


@pytest.mark.parametrize("n_edges", [1, 2, 15, 16, 31, 32, 63, 64, 127, 128, 253, 254, 255, 509])
def test_every_edge_of_a_column_is_told_from_its_neighbours(n_edges):
    forest = random_forest(np.random.default_rng(n_edges), [2] * n_edges, [0])
    edges = 1 + np.arange(n_edges + 1) * 2.0**-52
    forest.threshold[::3] = edges[:-1]
    check(forest, np.append(edges, [np.nan, np.inf, -np.inf])[:, None], np.zeros(1))


def test_any_value_in_a_categorical_column_is_safe():
    rng = np.random.default_rng(0)
    levels = [*rng.integers(65_535, size=200), 65_534, 65_536, -1, -0.5, 0.5, 2.0**32, 1e300, np.inf, -np.inf]
    check(random_forest(rng, [8] * 3, [65_535]), np.array(levels)[:, None], np.zeros(1))


@pytest.mark.parametrize(("n_leaves", "chain"), [(257, False), (3000, False), (600, True)])
def test_large_and_deep_trees(n_leaves, chain):
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [4, n_leaves], MIXED, 3, 3, chain=chain), random_rows(rng, 2500, MIXED)
    raw = Predictor(forest, 5, 3).predict(matrix_table(X), np.ones(3), Link.RAW, 2)
    assert_array_equal(raw, predict_reference(forest, X, np.ones(3)))


@pytest.mark.parametrize("dtype", KIND_OF_DTYPE, ids=str)
def test_every_dtype_and_layout(dtype):
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [20] * 4, [0, 0, 9]), rng.integers(-4, 9, (150, 3)).astype(dtype)
    backwards = np.repeat(X, 2, axis=1)[::-1].copy()[::-1, ::2]
    tables = [matrix_table(matrix) for matrix in (X, np.asfortranarray(X), backwards)]
    tables += [sparse_table(scipy.sparse.csr_array(X)), column_table([Column(x.copy()) for x in X.T])]
    check(forest, X.astype(np.float64), np.zeros(1), tables)


def test_columns_with_lookups():
    rng = np.random.default_rng(0)
    codes, lookup = rng.integers(-1, 4, 99).astype(np.int8), np.array([3, np.nan, 0, 1])
    numbers = rng.normal(size=99)
    X = np.column_stack([np.where(codes < 0, np.nan, lookup[codes]), numbers])
    table = column_table([Column(codes, lookup), Column(numbers)])
    check(random_forest(rng, [20] * 4, [4, 0]), X, np.zeros(1), [table])


def test_a_sparse_table_may_have_two_billion_columns():
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [31] * 9, [0] * 300), random_rows(rng, 70, [0] * 600)
    narrow, column_of = (
        scipy.sparse.csr_array(np.where(rng.random(X.shape) < 0.3, X, 0)),
        np.arange(600) * 3_500_000,
    )
    wide = scipy.sparse.csr_array((narrow.data, column_of[narrow.indices], narrow.indptr), (70, 2**31 - 1))
    feature = np.where(forest.feature == LEAF, LEAF, column_of[forest.feature]).astype(np.int32)
    for raw in by_each_method(forest._replace(feature=feature), sparse_table(wide), np.zeros(1)):
        assert_array_equal(raw, predict_reference(forest, narrow.toarray(), np.zeros(1)))


@pytest.mark.parametrize(
    ("link", "n_outputs", "expected"),
    [
        (Link.EXP, 2, np.exp),
        (Link.LOGISTIC, 1, lambda raw: scipy.special.expit(np.hstack([-raw, raw]))),
        (Link.SOFTMAX, 26, lambda raw: scipy.special.softmax(raw, axis=1)),
    ],
)
def test_links_keep_small_values_and_ignore_the_batch(link, n_outputs, expected):
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [9] * 30, MIXED, n_outputs), random_rows(rng, 601, MIXED)
    start, predictor = rng.normal(0, 50, (601, n_outputs)), Predictor(forest, 5, n_outputs)
    batch = predictor.predict(matrix_table(X), start, link, 1)
    assert_allclose(batch, expected(predict_reference(forest, X, start)), rtol=1e-14)
    for row in 0, 600:
        assert_array_equal(predictor.predict(matrix_table(X[[row]]), start[row], link, 1), batch[[row]])


def test_infinite_scores_give_certain_classes():
    forest = random_forest(np.random.default_rng(0), [], [0])
    table, start = matrix_table(np.zeros((2, 1))), np.array([[np.inf], [-np.inf]])
    assert_allclose(
        Predictor(forest, 1, 1).predict(table, start, Link.LOGISTIC, 1), [[0, 1], [1, 0]], atol=1e-300
    )


def test_threads_share_one_predictor():
    rng = np.random.default_rng(0)
    forest, X = random_forest(rng, [31] * 40, MIXED, 2), random_rows(rng, 30_000, MIXED)
    predictor, sizes = Predictor(forest, 5, 2), [1, 100, 30_000, 3] * 6
    expected = predict_reference(forest, X, np.zeros(2))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: predictor.predict(matrix_table(X[:n]), np.zeros(2), Link.RAW, 3), sizes)
    for n_rows, raw in zip(sizes, results, strict=True):
        assert_array_equal(raw, expected[:n_rows])


@pytest.mark.parametrize(
    ("n_columns", "start_shape", "message"), [(4, 2, "4 columns"), (5, 1, "shape"), (5, (2, 2), "shape")]
)
def test_wrong_shapes_are_refused(n_columns, start_shape, message):
    predictor = Predictor(random_forest(np.random.default_rng(0), [4], MIXED, 2), 5, 2)
    with pytest.raises(ValueError, match=message):
        predictor.predict(matrix_table(np.zeros((3, n_columns))), np.zeros(start_shape), Link.RAW, 1)


@pytest.mark.parametrize("n_rows", [1, PADDING + 1, BLOCK + 33])
def test_a_call_stays_inside_its_output_and_scratch(monkeypatch, n_rows):
    rng, margins = np.random.default_rng(0), []

    def with_margins(shape):
        size = np.prod(shape)
        memory = np.full(size + 2 * 4096, -7.0)
        memory[4096:-4096] = np.frombuffer(rng.bytes(8 * size))  # nothing may rely on what was there
        margins.extend([memory[:4096], memory[-4096:]])
        return memory[4096:-4096].reshape(shape)

    predict_blocks._predict_rows.compile()
    monkeypatch.setattr(predict_blocks, "np", SimpleNamespace(empty=with_margins))
    check(random_forest(rng, [31, 256, 1], MIXED, 3, 2), random_rows(rng, n_rows, MIXED), np.zeros(3))
    assert margins
    assert_array_equal(margins, -7.0)


def test_sparse_columns_may_share_buckets_and_rows_may_be_empty():
    rng = np.random.default_rng(0)
    columns = np.sort(rng.choice(10**8, 900, replace=False)).astype(np.int32)
    forest, X = random_forest(rng, [30] * 40, [0] * 900), random_rows(rng, 600, [0] * 900)
    X[rng.random(X.shape) > rng.choice([0, 0, 0.002, 0.5], (600, 1))] = 0
    rows, start = scipy.sparse.csr_array(X), np.zeros(1)
    table = sparse_table(
        scipy.sparse.csr_array((rows.data, columns[rows.indices], rows.indptr), (600, 10**8))
    )
    wide = forest._replace(feature=np.where(forest.feature < 0, forest.feature, columns[forest.feature]))
    for found in by_each_method(wide, table, start):
        assert_array_equal(found, predict_reference(forest, X, start))


@pytest.mark.parametrize("n_rows", [1, 70, 9000])
@pytest.mark.parametrize(("link", "n_outputs"), [(Link.RAW, 3), (Link.LOGISTIC, 1), (Link.SOFTMAX, 3)])
def test_each_stage_has_the_bits_of_its_trees(monkeypatch, link, n_outputs, n_rows):
    monkeypatch.setattr(predict_stages, "_LEAVES_AT_ONCE", 3 * n_outputs * n_rows)
    rng, n_levels = np.random.default_rng(0), [0, 0, 5, 130]
    forest = random_forest(rng, rng.integers(1, 40, 7 * n_outputs), n_levels, n_outputs)
    table, start = matrix_table(random_rows(rng, n_rows, n_levels)), rng.normal(size=(n_rows, n_outputs))
    stages = predict_stages.staged(forest, 4, table, start, link, 2)
    for number, stage in zip(range(1, 8), stages, strict=True):
        predictor = Predictor(forest.trees(0, number * n_outputs), 4, n_outputs)
        assert_array_equal(stage, predictor.predict(table, start, link, 1), strict=True)
        stage[:] = np.nan  # as the caller may
