"""Split search and constraints: cases worked by hand, and what must hold of any tree."""

import numpy as np
import pytest
from jobs import JOBS, LOSSES, fit, make_job, matrix_of
from reference_boosting import check_fit
from reference_predict import goes_left, predict_reference

from fastboost_kernels.forest import LEAF

NAN = np.nan


def stump(columns, y, grid=(1, 1), **options):
    options = {"learning_rate": 1.0, "max_leaves": 2, "min_samples_leaf": 1} | options
    return fit(make_job(np.array(columns, np.float64, ndmin=2).T, y, **options), [1], grid).forest


def test_gain_and_values_by_hand():
    tree = stump([1, 2, 3, 4], [1, 3, 8, 10], l2=1.0)
    assert (tree.threshold[0], tree.cover.tolist()) == (2.5, [4, 2, 2])
    assert tree.gain[0] == pytest.approx(4**2 / 3 + 18**2 / 3 - 22**2 / 5)
    assert tree.value[:, 0] == pytest.approx([22 / 5, 4 / 3, 18 / 3])


@pytest.mark.parametrize(
    ("x", "y", "threshold", "missing_left"),
    [
        ([1, 2, 3, NAN], [0, 5, 5, 0], 1.5, True),
        ([1, 2, 3, NAN], [0, 0, 5, 5], 2.5, False),
        ([1, 2, np.inf, NAN], [0, 0, 0, 5], np.inf, False),
        ([1, 2, 3], [0, 0, 5], 2.5, True),
        ([1, 2, 3], [0, 5, 5], 1.5, False),
    ],
)
def test_where_nan_goes(x, y, threshold, missing_left):
    tree = stump(x, y)
    assert (tree.threshold[0], tree.missing_left[0]) == (threshold, missing_left)


@pytest.mark.parametrize("best", range(19))
def test_the_best_candidate_is_found_in_any_lane(best):
    assert stump(range(20), np.arange(20) > best).threshold[0] == best + 0.5


@pytest.mark.parametrize("grid", [(1, 1), (3, 1), (1, 3)])
@pytest.mark.parametrize("n_levels", [[0, 0, 0], [2, 0, 0], [0, 2, 2], [2, 2, 0]])
def test_ties_go_to_the_first_column_and_threshold(n_levels, grid):
    assert stump([[0, 0, 1, 1]] * 3, [0, 0, 1, 1], grid, n_levels=n_levels).feature[0] == 0
    assert stump([0, 1, 2], [1, 0, 1], grid).threshold[0] == 0.5


def test_limits_on_a_child():
    y = [9, 0, 0, 0, 0, 0]
    assert stump(range(6), y, min_samples_leaf=2).threshold[0] == 1.5
    assert stump(range(6), y, min_hessian=3.0).threshold[0] == 2.5
    assert stump(range(6), y, min_samples_leaf=4).feature.tolist() == [LEAF]


@pytest.mark.parametrize("options", [{}, {"monotonic": np.array([1])}, {"n_levels": [99]}])
def test_a_pure_node_is_not_split(options):
    assert stump(range(99), np.full(99, 0.1), **options).feature.tolist() == [LEAF]


def test_a_monotonic_split_ignores_the_better_one_against_its_sign():
    y = [0, 4, 4, 4, 4, 4, -1]
    assert stump(range(7), y, monotonic=np.array([1])).threshold[0] == 0.5
    assert stump(range(7), y[::-1], monotonic=np.array([1])).threshold[0] == 0.5
    assert stump(range(7), y, monotonic=np.array([-1])).threshold[0] == 5.5


@pytest.mark.parametrize("n_levels", [3, 63, 64, 255, 256, 399, 400, 801, 65_535])
def test_any_set_of_levels_can_be_picked_out(n_levels):
    x = np.tile(np.append(np.arange(n_levels), NAN), 2)
    y = np.tile(np.random.default_rng(0).permutation(n_levels + 1) % 2, 2)
    tree = stump(x, y, n_levels=[n_levels], max_bins=65_535)
    np.testing.assert_array_equal(goes_left(tree, 0, x), y)


@pytest.mark.parametrize("n_rows", [300, 5000])
def test_long_lists_of_levels_are_ordered_as_the_reference_orders_them(n_rows):
    job = JOBS["squared"](n_rows=n_rows, columns=["wide_levels"], max_bins=900, max_leaves=4, weighted=True)
    check_fit(job, fit(job, [1]))


def test_many_levels_of_noise_lose_to_a_weak_signal():
    rng = np.random.default_rng(0)
    levels, flag = rng.integers(200, size=4000), rng.integers(2, size=4000)
    assert stump([levels, flag], 0.2 * flag + rng.normal(size=4000), n_levels=[200, 0]).feature[0] == 1


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "multinomial"])
def test_predictions_are_monotonic(loss):
    job = JOBS["monotonic"](loss=loss, max_leaves=60, min_samples_leaf=2, subsample=0.8)
    forest, grid = fit(job, [4]).forest, np.linspace(-3, 3, 60)
    for column in np.flatnonzero(job.growth.monotonic):
        X = matrix_of(job)[:50].repeat(len(grid), axis=0)
        X[:, column] = np.tile(grid, 50)
        raw = predict_reference(forest, X, job.scores[:, 0]).reshape(50, len(grid), -1)
        assert (job.growth.monotonic[column] * np.diff(raw, axis=1) >= 0).all()


def branches(tree, node=0):
    if tree.feature[node] == LEAF:
        return [frozenset()]
    below = branches(tree, tree.left[node]) + branches(tree, tree.left[node] + 1)
    return [branch | {int(tree.feature[node])} for branch in below]


def test_branches_keep_to_their_interactions():
    grouped, pairwise = (fit(JOBS[name](), [20]).forest for name in ("interaction_groups", "pairwise"))
    found = {branch for t in range(20) for branch in branches(grouped.trees(t, t + 1))}
    assert {frozenset({0, 1}), frozenset({1, 2})} <= found
    assert all(branch <= {0, 1} or branch <= {1, 2} or branch == {3} for branch in found)
    assert max(len(branch) for t in range(20) for branch in branches(pairwise.trees(t, t + 1))) == 2


def test_max_features_draws_exactly_its_share_evenly():
    """Of equal columns the first drawn wins: with 2 of 4, that is column 0, 1 or 2 at odds of 3 : 2 : 1."""
    X = np.tile([[0.0], [1.0]], 4)
    job = make_job(X, [0, 1], min_samples_leaf=1, max_features=0.5, learning_rate=1e-6)
    columns = fit(job, [3000]).forest.feature[::3]
    np.testing.assert_allclose(np.bincount(columns) / 3000, [3 / 6, 2 / 6, 1 / 6], atol=0.03)
