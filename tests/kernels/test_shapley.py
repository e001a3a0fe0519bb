"""The TreeSHAP kernel, against the definition."""

import hashlib
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_forests import random_forest, random_rows
from reference_predict import predict_reference
from reference_shapley import shapley_reference
from test_booster_safety import FencedNumPy

from fastboost_kernels.cpu import explainer
from fastboost_kernels.forest import LEAF
from fastboost_kernels.tables import matrix_table


def covered(rng, forest, spread=2.0):
    """With covers that add up, and leaves that lack some of their values, as a classifier's do."""
    cover = np.exp(rng.normal(0, spread, len(forest.left)))
    roots = forest.tree_start[:-1].repeat(np.diff(forest.tree_start))
    for node in np.flatnonzero(forest.feature != LEAF)[::-1]:
        cover[node] = cover[roots[node] + forest.left[node] :][:2].sum()
    return forest._replace(cover=cover, value=forest.value * (rng.random(forest.value.shape) < 0.7))


def explained(forest, X, n_outputs=1, n_threads=1, new=np):
    out = new.zeros((*X.shape, n_outputs))
    explainer.Explainer(forest, X.shape[1], n_outputs).add(matrix_table(X), out, n_threads)
    return out


def large_case(seed=0, n_rows=333):
    rng, n_levels = np.random.default_rng(seed), [0] * 30 + [5, 200]
    forest = random_forest(rng, [1, 2, 300, 70, 31], n_levels, 4, 3)
    return covered(rng, forest), random_rows(rng, n_rows, n_levels), 4


def digests():
    return [hashlib.sha256(explained(*large_case())).hexdigest()]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.lists(st.integers(1, 16), min_size=1, max_size=3),
    st.lists(st.sampled_from([0, 0, 0, 3, 130]), min_size=1, max_size=5),
    st.sampled_from([(1, 1), (3, 1), (3, 3), (4, 2)]),
    st.sampled_from([1, 7, 9, 64, 65]),
    st.booleans(),
)
def test_values_are_shapleys(seed, leaf_counts, n_levels, outputs, n_rows, chain):
    rng = np.random.default_rng(seed)
    forest = covered(rng, random_forest(rng, leaf_counts, n_levels, *outputs, chain=chain))
    X = random_rows(rng, n_rows, n_levels)
    expected = shapley_reference(forest, X, outputs[0])
    np.testing.assert_allclose(explained(forest, X, outputs[0]), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("n_columns", [2, 85, 86, 400])
def test_a_long_path_is_exact_to_rounding(n_columns):
    """A row passes n splits that each keep 99% of the rows, and only the last leaf has a value."""
    rng = np.random.default_rng(0)
    forest = random_forest(rng, [n_columns + 1], [0])
    node = np.arange(2 * n_columns + 1)
    is_split, depth = (node % 2 == 0) & (node < node[-1]), (node + 1) // 2
    forest = forest._replace(
        feature=np.where(is_split, depth, LEAF).astype(np.int32),
        left=np.where(is_split, node + 1, 0).astype(np.int32),
        threshold=np.zeros(len(node)),
        cover=np.where(node % 2, 0.01 / 0.99, 1.0) * 0.99**depth,
        value=(node == node[-1])[:, None] * 1.0,
    )
    X = np.ones((2, n_columns))
    X[1, 0] = -1
    follows, strays = explained(forest, X)[:, :, 0]
    np.testing.assert_allclose(follows, (1 - 0.99**n_columns) / n_columns, rtol=1e-11)
    assert math.isclose(strays[0], -sum(Fraction(99, 100) ** (k + 1) for k in range(n_columns)) / n_columns)


@pytest.mark.parametrize("spread", [2.0, 20.0])
def test_deep_trees_with_lopsided_covers_still_add_up(spread):
    rng, n_levels = np.random.default_rng(1), [0] * 300
    forest = covered(rng, random_forest(rng, [2000], n_levels, chain=True), spread)
    X, leaves = random_rows(rng, 20, n_levels), forest.feature == LEAF
    mean = np.average(forest.value[leaves], 0, forest.cover[leaves])
    np.testing.assert_allclose(explained(forest, X).sum(1), predict_reference(forest, X, -mean), atol=1e-10)


def test_neither_batch_nor_threads_change_a_bit():
    forest, X, n_outputs = large_case(n_rows=2000)
    whole = explained(forest, X, n_outputs)
    np.testing.assert_array_equal(explained(forest, X, n_outputs, n_threads=3), whole)
    for rows in slice(77, 78), slice(5, 7), slice(0, 3):
        np.testing.assert_array_equal(explained(forest, X[rows], n_outputs), whole[rows])


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("n_rows", [1, 67])
def test_the_kernel_stays_within_its_arrays(monkeypatch, at_end, n_rows):
    """A fault here is a crash."""
    (forest, X, n_outputs), fenced = large_case(n_rows=n_rows), FencedNumPy(at_end)
    expected = explained(forest, X, n_outputs)
    monkeypatch.setattr(explainer, "np", fenced)
    monkeypatch.setattr(explainer, "lined_up", lambda size, dtype, _: fenced.empty(size, dtype))
    forest = type(forest)(*map(fenced.array, forest))
    np.testing.assert_array_equal(explained(forest, fenced.array(X), n_outputs, new=fenced), expected)
