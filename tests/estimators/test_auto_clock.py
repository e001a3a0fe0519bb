"""The time limit, on a clock that moves only when the test says so."""

import math
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression

import fastboost
from fastboost import AutoEnsembleRegressor
from fastboost.auto import clock, learners, search
from fastboost.auto.features import Layout
from fastboost.combining import engine, selection


@pytest.fixture
def now(monkeypatch):
    fake = SimpleNamespace(seconds=0.0)
    fake.time = fake.monotonic = lambda: fake.seconds
    for module in clock, learners, search, engine, selection:
        monkeypatch.setattr(module, "time", fake)
    return fake


@pytest.mark.parametrize("cost", [1e-4, 0.01, 0.3])
def test_instalments_fill_the_time_and_no_more(now, cost):
    done = 0
    for size in clock.instalments(2, 5000, 10):
        now.seconds, done = now.seconds + cost * (1 + size - done), size
    assert now.seconds <= 10 and done >= min(5000, 6 / cost)


def test_without_a_deadline_there_is_one_instalment():
    assert list(clock.instalments(2, 5000, math.inf)) == [5000]


@pytest.mark.parametrize("limit", [3, 30, 150])
def test_slow_members_end_within_the_limit(now, monkeypatch, limit):
    """Here a round or a tree takes 10 microseconds a row."""

    def charge(kind, count):
        fit = kind.fit

        def charged(model, X, *arguments, **keywords):
            before = count(model) if model.__sklearn_is_fitted__() else 0
            fit(model, X, *arguments, **keywords)
            now.seconds += 1e-5 * len(X) * (count(model) - before)
            return model

        monkeypatch.setattr(kind, "fit", charged)

    charge(fastboost.HistGradientBoostingRegressor, lambda model: model.n_iter_)
    charge(fastboost.RandomForestRegressor, len)
    charge(fastboost.ExtraTreesRegressor, len)
    X, y = make_friedman1(4000, 5, noise=1, random_state=0)
    model = AutoEnsembleRegressor(time_limit=limit, n_jobs=1, random_state=0).fit(X, y)
    assert 0.4 * limit < now.seconds < limit
    assert (model.n_samples_used_ < 4000) == (limit == 3)
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("limit", [3, 10, 25])
def test_a_slow_scorer_is_allowed_for(now, limit):
    def slow(model, X, y):
        now.seconds += len(y) / 600
        return -np.mean((model.predict(X) - y) ** 2)

    X, y = make_friedman1(600, 5, random_state=0)
    model = AutoEnsembleRegressor(time_limit=limit, scoring=slow, cv=3, n_jobs=1, random_state=0).fit(X, y)
    assert now.seconds <= limit and model.score(X, y) > 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("deadline", [-1, 1])
def test_a_solver_stops_at_the_deadline(now, deadline):
    X, y = make_classification(random_state=0)
    task = learners.Task(Layout((0,) * 20, 0, False), 2, 0)
    learner = learners.SampledLearner(learners.Recipe(LogisticRegression()), task, deadline=deadline).fit(
        X, y
    )
    assert (learner.model_.n_iter_[0] > 1) == learner.is_complete_ == (deadline > 0)


def test_compiling_is_abandoned_near_the_limit_and_can_be_taken_up_again(now):
    timer, double, results = clock.Clock(10), numba.njit(lambda x: 2 * x), []
    now.seconds = 9
    with timer.attempt():
        results.append(double(1))
    assert timer.cut_compiling_short and not results
    assert double(1) == 2
    with timer.attempt():
        results.append(double(2))
    assert results == [4]


def test_without_its_kernels_it_warns_and_answers_with_the_other_members(monkeypatch):
    def still_compiling(*arguments, **keywords):
        raise clock.StillCompiling

    for kind in "HistGradientBoosting", "RandomForest", "ExtraTrees", "KNeighbors":
        monkeypatch.setattr(getattr(fastboost, f"{kind}Regressor"), "fit", still_compiling)
    X = np.random.default_rng(0).random((400, 2))
    with pytest.warns(UserWarning, match="being compiled"):
        model = AutoEnsembleRegressor(time_limit=10_000, cv=2).fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.99
