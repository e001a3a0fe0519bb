"""The weighted median against sorting, with exact sums."""

import tracemalloc
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastboost
from fastboost_kernels.cpu.weighted_median import MedianPredictor, weighted_median
from fastboost_kernels.tables import matrix_table, sparse_table


def by_sorting(predictions, says):
    medians = []
    for values in predictions.T:
        order = np.argsort(values)
        sums = list(accumulate(map(Fraction, says[order].tolist())))
        medians.append(values[order[[2 * one >= sums[-1] for one in sums].index(True)]])
    return medians


@pytest.mark.parametrize("seed", range(24))
def test_any_values(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40), rng.integers(1, 40)
    predictions = [
        rng.normal(size=shape),
        rng.integers(-2, 3, shape) * 5e-324,
        1 + rng.integers(4, size=shape) * 2.0**-52,
        rng.uniform(-1, 1, shape) * 1.7e308,
        rng.choice([-1, 1], shape) * 2.0 ** rng.integers(-1000, 1000, shape),
        rng.integers(3, size=shape) * 1.0,
    ][seed % 6]
    says = (np.full(shape[0], 0.1) if seed % 4 else rng.random(shape[0])) * 10.0 ** rng.integers(-300, 300)
    for count in {1, rng.integers(shape[0]) + 1, shape[0]}:
        assert_array_equal(
            weighted_median(predictions, says, int(count)), by_sorting(predictions[:count], says[:count])
        )


def test_exactly_half_the_say_is_enough():
    predictions = np.array([[9.0], [1.0], [5.0]])
    assert weighted_median(predictions, np.array([3.0, 1.0, 2.0]), 3) == [5.0]
    assert weighted_median(predictions, np.array([3.01, 1.0, 2.0]), 3) == [9.0]


def random_trees(n_trees, depth):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 5)) * (rng.random((1100, 5)) < 0.7)
    forest = fastboost.RandomForestRegressor(n_trees, max_depth=depth, random_state=0)
    return X, forest.fit(X, X[:, 0] + rng.normal(size=1100)), rng.random(n_trees)


@pytest.mark.parametrize("depth", [3, None])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_trees_in_any_batch(depth, is_sparse):
    X, forest, says = random_trees(7, depth)
    each = np.array([tree.predict(X) for tree in forest.estimators_])
    expected = np.transpose([by_sorting(each[:count], says[:count]) for count in (2, 3, 4)])
    predictor = MedianPredictor(forest._fitted_trees().unpacked().forest, 5, says)
    for n_rows in 1, 15, 17, 512, 513, 1100:
        table = sparse_table(sparse.csr_array(X[:n_rows])) if is_sparse else matrix_table(X[:n_rows])
        assert_array_equal(predictor.medians(table, range(2, 5), 2), expected[:n_rows])


def test_memory_is_that_of_a_block():
    X, forest, says = random_trees(100, 2)
    predictor = MedianPredictor(forest._fitted_trees().unpacked().forest, 5, says)
    table = matrix_table(np.tile(X, (100, 1)))
    predictor.medians(table, range(100, 101), 1)
    tracemalloc.start()
    medians = predictor.medians(table, range(100, 101), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * medians.nbytes
