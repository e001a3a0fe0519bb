"""The GPU reads packed trees, takes medians and predicts in stages with the CPU's bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_forests import random_forest, random_rows
from reference_packed import random_packed, with_points

from fastboost_kernels.cpu.packed.predict import PackedPredictor
from fastboost_kernels.cpu.predict_stages import staged
from fastboost_kernels.cpu.weighted_median import MedianPredictor
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import matrix_table

MIXED = [0, 0, 0, 5, 130]
TASKS = [((), 1), ((), 3), ((1,), 1), ((2,), 1), ((3,), 1), ((26,), 1), ((2, 3), 1), ((1, 1), 1)]


def assert_same(cuda, actual, expected):
    assert_array_equal(cuda.xp.asnumpy(actual), expected, strict=True)


def random_absent(rng, n_trees, n_rows):
    return np.packbits(rng.random((n_trees, n_rows)) < 0.4, axis=1, bitorder="little")


def check(cuda, packed, X):
    table, absent = matrix_table(X), random_absent(np.random.default_rng(0), packed.n_trees, len(X))
    gpu, cpu = cuda.packed.predict.PackedPredictor(packed, X.shape[1]), PackedPredictor(packed, X.shape[1])
    assert_same(cuda, gpu.predict(table, 1), cpu.predict(table, 1))
    assert_same(cuda, gpu.leaves(table, 1), cpu.leaves(table, 1))
    for pair in zip(gpu.out_of_bag(table, absent, 1), cpu.out_of_bag(table, absent, 1), strict=True):
        assert_same(cuda, *pair)


@pytest.fixture
def small_batches(cuda, monkeypatch):
    monkeypatch.setattr(cuda.descent, "VALUES_AT_ONCE", 600)
    monkeypatch.setattr(cuda.packed.predict, "CACHED_BYTES", 1)
    monkeypatch.setattr(cuda.packed.predict, "THREADS_A_PROCESSOR", 0)


@pytest.mark.parametrize("seed", range(16))
def test_random_forests(cuda, request, seed):
    rng = np.random.default_rng(seed)
    if seed >= len(TASKS):
        request.getfixturevalue("small_batches")
    n_levels = rng.choice([0, 0, 0, 2, 64, 700], rng.integers(1, 6))
    packed = random_packed(
        rng, rng.choice([1, 2, 31, 300], seed + 1), n_levels, *TASKS[seed % 8], seed % 3 == 0
    )
    X = random_rows(rng, rng.choice([1, 33, 700]), n_levels)
    check(cuda, packed, X.astype(np.float32) if seed % 2 else X)


@pytest.mark.parametrize("first", [1.0, 1e-42, -1e-310, 1e300])
def test_values_that_float32_cannot_tell_apart(cuda, first):
    packed, values = (
        random_packed(np.random.default_rng(0), [2] * 20, [0]),
        first + np.arange(21) * np.spacing(first),
    )
    packed.nodes["number"][::3] = values[:-1]
    check(cuda, packed, values[:, None])


def test_any_value_in_a_categorical_column(cuda):
    rng = np.random.default_rng(0)
    levels = [
        *rng.integers(65_535, size=200),
        65_536,
        -1,
        -0.5,
        0.5,
        1 - 1e-12,
        2.0**31,
        1e300,
        np.inf,
        -np.inf,
    ]
    check(cuda, random_packed(rng, [8] * 5, [65_535]), np.array(levels)[:, None])


def test_more_columns_than_shared_memory_holds(cuda):
    rng = np.random.default_rng(0)
    check(cuda, random_packed(rng, [200] * 5, [0] * 400), random_rows(rng, 300, [0] * 400))


def test_children_further_away_than_a_step_can_say(cuda, monkeypatch):
    start = cuda.descent.Steps.__init__

    def with_few_bits_for_distances(steps, *arguments):
        start(steps, *arguments)
        steps.column_bits = 29

    monkeypatch.setattr(cuda.descent.Steps, "__init__", with_few_bits_for_distances)
    rng = np.random.default_rng(0)
    X, forest = random_rows(rng, 300, MIXED), random_forest(rng, [60] * 3, MIXED)
    check(cuda, random_packed(rng, [60] * 3, MIXED), X)
    arguments = forest, 5, matrix_table(X), np.zeros(1), Link.RAW, 1
    for pair in zip(cuda.predict_stages.staged(*arguments), staged(*arguments), strict=True):
        assert_same(cuda, *pair)


def test_huge_targets_do_not_overflow(cuda):
    packed = random_packed(np.random.default_rng(0), [1] * 100, [0])
    packed.nodes["number"] = 1.75 * 2.0**1023
    check(cuda, packed, np.zeros((1, 1)))


@pytest.mark.parametrize("n_trees", [1, 7, 40])
def test_quantiles(cuda, small_batches, n_trees):
    rng = np.random.default_rng(n_trees)
    packed = with_points(rng, random_packed(rng, [20] * n_trees, MIXED), 50, 5)
    arguments = matrix_table(random_rows(rng, 40, MIXED)), np.array([0.5, 0, 1, 0.1, 1 / 3]), 1
    actual = cuda.packed.predict.PackedPredictor(packed, 5).quantiles(*arguments)
    assert_same(cuda, actual, PackedPredictor(packed, 5).quantiles(*arguments))


@pytest.mark.parametrize(("n_classes", "n_targets"), TASKS)
def test_permutation_losses(cuda, small_batches, n_classes, n_targets):
    rng, n_levels = np.random.default_rng(len(n_classes) + n_targets), [0, 0, 5, 130, *[0] * 8]
    packed, X = random_packed(rng, [1, 4, 4], n_levels, n_classes, n_targets), random_rows(rng, 400, n_levels)
    deep = random_packed(rng, [40] * 2, n_levels[:4], n_classes, n_targets)
    y = np.array([rng.integers(n, size=400) for n in n_classes] or rng.normal(size=(n_targets, 400)), float)
    for trees, weight in (packed, None), (deep, rng.random(400)):
        arguments = matrix_table(X), y, weight, random_absent(rng, trees.n_trees, 400), 7, 1
        actual = cuda.packed.predict.PackedPredictor(trees, 12).permutation_losses(*arguments)
        assert_same(cuda, actual, PackedPredictor(trees, 12).permutation_losses(*arguments))


@pytest.mark.parametrize("counts", [range(1, 4), range(5, 10), range(9, 10)])
def test_weighted_medians(cuda, small_batches, counts):
    rng = np.random.default_rng(0)
    forest, table = random_forest(rng, [6] * 9, MIXED), matrix_table(random_rows(rng, 300, MIXED))
    model = forest._replace(value=forest.value.round(1)), 5, rng.integers(3, size=9) / 2
    actual = cuda.weighted_median.MedianPredictor(*model).medians(table, counts, 1)
    assert_same(cuda, actual, MedianPredictor(*model).medians(table, counts, 1))


@pytest.mark.parametrize(("link", "n_outputs"), [(Link.EXP, 2), (Link.LOGISTIC, 1), (Link.SOFTMAX, 3)])
def test_stages(cuda, small_batches, link, n_outputs):
    rng = np.random.default_rng(0)
    forest, table = random_forest(rng, [5] * 18, MIXED, n_outputs), matrix_table(random_rows(rng, 45, MIXED))
    arguments = forest, 5, table, rng.normal(size=(45, n_outputs) if n_outputs > 1 else 1), link, 1
    for pair in zip(list(cuda.predict_stages.staged(*arguments)), staged(*arguments), strict=True):
        assert_same(cuda, *pair)
