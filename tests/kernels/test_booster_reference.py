"""Whole fits against the slow reference, and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import COLUMNS, JOBS, LOSSES, fit, make_job, matrix_of, random_job
from reference_boosting import check_fit
from reference_predict import predict_reference
from sklearn.ensemble import HistGradientBoostingRegressor


@pytest.mark.parametrize("name", sorted(JOBS.keys() - {"most_bins", "large_nodes", "wide_bins", "bundled"}))
def test_every_choice_is_the_reference_s(name):
    job = JOBS[name]()
    check_fit(job, fit(job, [2]))


@pytest.mark.parametrize("name", ["large_nodes", "wide_bins", "bundled"])
def test_large_jobs_follow_the_reference(name):
    job = JOBS[name](max_leaves=4, **{"max_bins": 6} if name == "large_nodes" else {})
    check_fit(job, fit(job, [1]))


@pytest.mark.parametrize("name", JOBS)
def test_scores_are_the_forest_s_predictions(name):
    job = JOBS[name]()
    forest, _, scores = fit(job)
    np.testing.assert_array_equal(scores.T, predict_reference(forest, matrix_of(job), job.scores[:, 0]))


@st.composite
def small_jobs(draw):
    columns = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5))
    n_levels = np.array([COLUMNS[kind][0] for kind in columns])
    loss, n_rows = draw(st.sampled_from(list(LOSSES))), draw(st.integers(1, 200))
    n_validation, data_seed = draw(st.sampled_from([0, 1, 30])), draw(st.integers(0, 2**32))
    rng = np.random.default_rng(data_seed)
    constraints = [
        {},
        {"max_interacting": int(rng.integers(1, 3))},
        {"interaction_groups": rng.random((2, len(columns))) < 0.6},
    ]
    return random_job(
        loss,
        n_rows,
        columns,
        weighted=draw(st.booleans()),
        is_sparse=draw(st.booleans()),
        data_seed=data_seed,
        n_validation=n_validation,
        max_bins=max(draw(st.sampled_from([255, 2, 7, 65_535])), n_levels.max()),
        scores=rng.normal(size=(LOSSES[loss].n_outputs, n_rows + n_validation)) * draw(st.integers(0, 1)),
        max_leaves=draw(st.sampled_from([8, 1, 2, 20, None])),
        max_depth=draw(st.sampled_from([None, 1, 3])),
        min_samples_leaf=draw(st.sampled_from([3, 1, 20])),
        min_hessian=draw(st.sampled_from([1e-3, 1.7])),
        l2=draw(st.sampled_from([0.0, 0.1, 10.0])),
        max_features=draw(st.sampled_from([1.0, 0.5])),
        subsample=draw(st.sampled_from([1.0, 0.6])),
        monotonic=rng.integers(-1, 2, len(columns)) * (n_levels == 0) if draw(st.booleans()) else None,
        seed=draw(st.integers(0, 2**63 - 1)),
        **draw(st.sampled_from(constraints)),
    )._replace(first_round=draw(st.integers(0, 5)))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(small_jobs(), st.tuples(st.integers(1, 2), st.integers(1, 3)))
def test_any_small_job_follows_the_reference(job, grid):
    check_fit(job, fit(job, [2], grid))


def test_scikit_learn_grows_the_same_trees_when_every_value_has_a_bin():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((2000, 4)) < 0.1, np.nan, rng.integers(30, size=(2000, 4)))
    y = np.nansum(np.sin(X / 5), axis=1) + rng.normal(size=len(X))
    peer = HistGradientBoostingRegressor(max_iter=5, max_leaf_nodes=9, l2_regularization=2.0).fit(X, y)
    ours = fit(make_job(X, y, scores=y.mean(), max_leaves=9, l2=2.0), [5])
    np.testing.assert_allclose(ours.scores[0], peer.predict(X), atol=1e-6)  # its gradients are float32
