"""Folds, the out-of-fold engine, how it shares the cores, and pooling."""

import threading
import time
import warnings
import weakref

import joblib
import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_iris
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeRegressor

import fastboost
from fastboost import threads
from fastboost.combining.engine import Member, cross_fit
from fastboost.combining.folds import hold_out, split_rows
from fastboost.combining.jobs import run_jobs, runs_on_our_kernels
from fastboost.combining.pooling import ballots, majority_winners, mean_of
from fastboost_kernels.cpu.team import Team

X, y = load_iris(return_X_y=True)
CLASSES = np.arange(3)
seeded = settings(max_examples=30, derandomize=True, deadline=None)


class Failing(RegressorMixin, BaseEstimator):
    def __init__(self, error=None):
        self.error = error

    def fit(self, X, y):
        raise self.error


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    threads._count_during.cache_clear()
    yield
    threads._count_during.cache_clear()


def cores_seen(_):
    return threads.count_threads(None), threads.count_threads(-1)


@pytest.mark.parametrize(
    ("n_jobs", "n_folds", "most_at_once", "expected"),
    [
        (None, 1, 99, [(8, 8)]),
        (None, 3, 99, [(2, 2)] * 3),
        (None, 10, 99, [(1, 1)] * 8 + [(4, 4)] * 2),
        (None, 3, 1, [(8, 8)] * 3),
        (2, 3, 99, [(1, 4), (1, 4), (2, 8)]),
        (1, 2, 99, [(1, 8)] * 2),
    ],
)
def test_folds_side_by_side_split_the_cores(eight_cores, n_jobs, n_folds, most_at_once, expected):
    assert run_jobs(cores_seen, [range(n_folds)], [True], n_jobs, most_at_once) == [expected]
    assert threads.count_threads(None) == 8


def test_threads_get_the_callers_settings_and_leave_them_alone(eight_cores):
    filters = list(warnings.filters)

    def settings_seen(_):
        return sklearn.get_config()["working_memory"], list(warnings.filters)

    with sklearn.config_context(working_memory=7):
        assert run_jobs(settings_seen, [range(64)], [True], None, 99) == [[(7, filters)] * 64]
    run_jobs(lambda _: warnings.simplefilter("error"), [range(4)], [True], None, 99)
    assert warnings.filters == filters


def test_other_libraries_get_one_job_on_the_calling_thread():
    seen = run_jobs(lambda _: threading.get_ident(), [range(3), range(2)], [False, False], None, 99)
    assert seen == [[threading.get_ident()] * 3, [threading.get_ident()] * 2]


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (fastboost.KNeighborsClassifier(), True),
        (make_pipeline(StandardScaler(), fastboost.KNeighborsClassifier()), True),
        (fastboost.KNeighborsClassifier(device="cuda"), False),
        (fastboost.BaggingClassifier(SVC()), False),
        (make_pipeline(StandardScaler(), SVC()), False),
    ],
)
def test_only_our_cpu_kernels_run_on_threads(estimator, expected):
    assert runs_on_our_kernels(estimator, X) == expected


def test_a_configured_back_end_gets_every_fit():
    class Counting(joblib.parallel.ThreadingBackend):
        uses_threads, n_fits = False, 0

        def submit(self, batch, callback=None):
            self.n_fits += len(batch)
            return super().submit(batch, callback)

    members = [Member("ours", fastboost.KNeighborsRegressor()), Member("theirs", Ridge())]
    folds, backend = split_rows(3, X, y), Counting()
    with joblib.parallel_config(backend, n_jobs=2):
        fits = cross_fit(members, X, y, folds, refit=True)
    assert backend.n_fits == 8
    for member, fit in zip(members, fits, strict=True):
        assert_allclose(fit.predictions, cross_val_predict(member.estimator, X, y, cv=folds))


@pytest.mark.parametrize(
    "estimator",
    [
        fastboost.ExtraTreesRegressor(3),
        fastboost.ExtraTreesRegressor(3, random_state=np.random.RandomState(0)),
        ExtraTreeRegressor(),
        fastboost.StackingRegressor([("ridge", Ridge())], cv=KFold(2, shuffle=True)),
    ],
)
def test_results_follow_numpys_seed_whatever_the_order_of_the_fits(estimator, monkeypatch):
    def backwards(work, groups, are_threaded, n_jobs, most_at_once, data, *_):
        return [[work(job, *data) for job in jobs[::-1]][::-1] for jobs in groups]

    def predictions():
        np.random.seed(0)
        (fit,) = cross_fit([Member("one", estimator)], X, X[:, 0] * y, split_rows(4, X, y), refit=True)
        assert repr(fit.model).count("random_state") == repr(estimator).count("random_state")
        return fit.predictions

    expected = predictions()
    monkeypatch.setattr(fastboost.combining.engine, "run_jobs", backwards)
    assert_array_equal(predictions(), expected)


def test_members_that_need_no_seed_get_none():
    booster = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=3, colsample_bytree=0.5, verbose=-1)
    members = [Member("light", booster), Member("frozen", FrozenEstimator(ExtraTreeRegressor().fit(X, y)))]
    np.random.seed(0)
    fit, _ = cross_fit(members, X, y, split_rows(3, X, y))
    assert np.random.rand() == np.random.RandomState(0).rand()
    assert_array_equal(fit.predictions, cross_val_predict(booster, X, y, cv=3))


@pytest.mark.parametrize(("failing", "n_threads"), [(0, 1), (0, 2), (1, 1)])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_or_ctrl_c_stops_the_folds_beside_it(eight_cores, error, failing, n_threads):
    started, stopped = threading.Event(), threading.Event()

    def work(job):
        if job == failing:
            started.wait()
            raise error
        started.set()
        try:
            with Team(n_threads) as team:
                team.each(time.sleep, [0.01] * 3000)
        except KeyboardInterrupt:
            stopped.set()

    with pytest.raises(error):
        run_jobs(work, [range(2)], [True], None, 99)
    assert stopped.wait(30)
    assert Team(1).each(abs, [-1]) == [1]


def test_ctrl_c_does_not_wait_for_a_job_that_takes_no_notice(eight_cores, monkeypatch):
    """Such as an imputer in a member's pipeline."""
    monkeypatch.setattr("fastboost.progress.parallel._SECONDS_TO_END", 0.01)
    started, released, ended = (threading.Event() for _ in range(3))

    def work(job):
        if not job:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        released.wait(30)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        run_jobs(work, [range(2)], [True], None, 99)
    assert not ended.is_set()
    released.set()


def test_no_thread_outlives_the_jobs(eight_cores):
    (used,) = run_jobs(lambda _: threading.current_thread(), [range(16)], [True], None, 99)
    assert not any(thread.is_alive() for thread in used)


def test_repeated_splits_are_averaged():
    folds = split_rows(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), X, y)
    (fit,) = cross_fit([Member("ridge", Ridge())], X, y, folds, keep_folds=True)
    repeats = [cross_val_predict(Ridge(), X, y, cv=part) for part in (folds[:3], folds[3:])]
    assert_allclose(fit.predictions, np.mean(repeats, axis=0))
    assert (len(fit.fold_models), fit.model) == (6, None)


@pytest.mark.parametrize("method", ["predict_proba", "votes", "decision_function"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_missing_from_a_fold_comes_last(method, n_classes):
    rows, labels = X[: 50 * n_classes], y[: 50 * n_classes]
    member = Member("linear", LogisticRegression(max_iter=500), method, CLASSES[:n_classes])
    (fit,) = cross_fit([member], rows, labels, split_rows(KFold(n_classes), rows, labels))
    scores = fit.predictions if fit.predictions.ndim == 2 else np.outer(fit.predictions, [-1, 1])
    own = scores[np.arange(len(labels)), labels]
    assert_array_equal(own, scores.min(axis=1))
    assert (own < scores.max(axis=1)).all()
    assert np.abs(scores).max() < 100


def test_precomputed_kernels_lose_the_columns_of_test_rows():
    folds, kernel = split_rows(3, X, y, has_classes=True), X @ X.T
    member = Member("svm", SVC(kernel="precomputed"), "decision_function", CLASSES)
    (fit,) = cross_fit([member], kernel, y, folds, keep_folds=True)
    expected = cross_val_predict(SVC(kernel="linear"), X, y, cv=folds, method="decision_function")
    assert_allclose(fit.predictions, expected, atol=1e-3)
    assert fit.fold_models[0].score(kernel, y) > 0.95


@pytest.mark.parametrize(
    "error", [ZeroDivisionError("no good"), KeyError(3), OSError(2, "no good"), ImportError("gone")]
)
def test_a_failing_member_is_named_and_the_error_keeps_its_type(error):
    members = [Member("fine", Ridge()), Member("broken", Failing(error))]
    with pytest.raises(type(error), match="Member 'broken' failed on fold 1"):
        cross_fit(members, X, y, split_rows(3, X, y))


def test_no_fit_starts_after_the_time_limit():
    with pytest.raises(TimeoutError, match="'mean'"):
        cross_fit([Member("mean", DummyRegressor())], X, y, split_rows(3, X, y), time_limit=-1)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([([0, 1], [1, 2])], "leak"),
        ([([0, 1], [-150])], "leak"),
        ([([], [1])], "needs both"),
        ([], "no splits"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        split_rows(cv, X, y)


@pytest.mark.parametrize("has_classes", [False, True])
def test_numbers_of_folds_and_shares_keep_groups_whole(has_classes):
    groups = np.arange(150) % 10
    folds = split_rows(3, X, y, groups, has_classes) + hold_out(0.3, X, y, groups, has_classes, 0)
    assert [set(groups[train]) & set(groups[test]) for train, test in folds] == [set()] * 4


@seeded
@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.floats(0.05, 0.5), st.integers(0, 99))
def test_a_holdout_keeps_each_class_in_proportion(counts, share, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    ((train, test),) = hold_out(share, labels, labels, None, True, seed)
    assert sorted([*train, *test]) == list(range(len(labels)))
    expected = np.multiply(counts, len(test) / len(labels))
    assert np.abs(np.bincount(labels[test], minlength=len(counts)) - expected).max() <= 1
    assert abs(len(test) - share * len(labels)) <= 1


@seeded
@given(st.lists(st.floats(0.1, 9) | st.just(1.0), min_size=1, max_size=6))
def test_the_mean_is_numpys_and_changes_no_input(weights):
    arrays = np.random.default_rng(0).normal(size=(len(weights), 4, 3))
    expected, before = np.average(arrays, axis=0, weights=weights), arrays.copy()
    assert_allclose(mean_of(iter(arrays), weights), expected, atol=1e-12)
    assert_array_equal(arrays, before)


def test_the_mean_keeps_no_array():
    earlier = []

    def arrays():
        for _ in range(9):
            assert sum(one() is not None for one in earlier) <= 1
            earlier.append(weakref.ref(array := np.ones(3)))
            yield array

    assert_array_equal(mean_of(arrays()), np.ones(3))


@pytest.mark.parametrize(
    ("classes", "reject"), [([0, 1], -1), (["a", "b"], "neither"), (["a", "b"], -1), ([False, True], None)]
)
def test_exactly_half_is_no_majority(classes, reject):
    votes = ballots(np.array([[[0.9, 0.1], [0.1, 0.9]], [[0.6, 0.4], [0.7, 0.3]], [[0.2, 0.8], [0.4, 0.6]]]))
    shares = mean_of(votes, [0.1, 0.2, 0.3])
    assert majority_winners(shares, np.array(classes), reject).tolist() == [reject, classes[1]]
