import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from random_forests import random_forest, random_rows
from reference_predict import goes_left
from test_booster_safety import FencedNumPy

from fastboost_kernels.cpu import dependence
from fastboost_kernels.forest import LEAF


def dependence_reference(forest, n_outputs, grid, n_points):
    sums = np.zeros((n_outputs, n_points))
    for root, output in zip(forest.tree_start, forest.tree_output, strict=False):
        pending = [(root, np.ones(n_points))]
        while pending:
            node, share = pending.pop()
            column, left = forest.feature[node], root + forest.left[node]
            if column == LEAF:
                sums[output : output + forest.value.shape[1]] += np.outer(forest.value[node], share)
            elif column in grid:
                side = goes_left(forest, node, grid[column])
                pending += [(left, share * side), (left + 1, share * ~side)]
            else:
                pending += [(c, share * forest.cover[c] / forest.cover[node]) for c in (left, left + 1)]
    return sums


def check(rng, forest, n_outputs, n_levels, columns, n_points):
    forest = forest._replace(cover=rng.uniform(0.9, 1, len(forest.cover)))
    X = random_rows(rng, n_points, n_levels)
    grid = {column: X[:, column] for column in columns}
    expected = dependence_reference(forest, n_outputs, grid, n_points)
    assert_allclose(dependence.partial_dependence(forest, n_outputs, grid), expected, atol=1e-11, strict=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    leaf_counts=st.lists(st.sampled_from([1, 2, 9, 80]), min_size=1, max_size=5),
    columns=st.lists(st.integers(0, 3), min_size=1, unique=True),
    n_points=st.sampled_from([1, 2, 70]),
    shape=st.sampled_from([(1, 1), (3, 1), (3, 2)]),
    chain=st.booleans(),
)
def test_it_matches_the_reference(seed, leaf_counts, columns, n_points, shape, chain):
    rng, n_levels = np.random.default_rng(seed), [0, 0, 5, 130]
    forest = random_forest(rng, leaf_counts, n_levels, *shape, chain=chain)
    check(rng, forest, shape[0], n_levels, columns, n_points)


def test_the_deepest_stack_fits_and_trees_may_take_several_calls(monkeypatch):
    monkeypatch.setattr(dependence, "np", FencedNumPy(at_end=True))
    monkeypatch.setattr(dependence, "_VISITS_A_CALL", 1)
    rng, left = np.random.default_rng(0), np.zeros(99, np.int32)
    left[:-1:2] = np.arange(1, 99, 2)
    left = np.tile(left, 3)
    forest = random_forest(rng, [50] * 3, [0, 0])
    feature = np.where(left, 1, LEAF).astype(np.int32)
    check(rng, forest._replace(left=left, feature=feature), 1, [0, 0], [0], 9)
