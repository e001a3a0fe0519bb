"""GASEN: what it evolves against, what it keeps, and how it predicts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_iris, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from fastboost import DecisionTreeClassifier, GASENClassifier, GASENRegressor, VotingRegressor
from fastboost.combining.gasen import evolve_weights, out_of_bag_error

X, Y = load_iris(return_X_y=True)
QUICK = {"n_estimators": 3, "n_generations": 2}


@estimator_checks.parametrize_with_checks([GASENClassifier(**QUICK), GASENRegressor(Ridge(), **QUICK)])
def test_estimator_checks(estimator, check):
    check(estimator)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.integers(1, 9), st.integers(1, 3), st.integers(0, 99))
def test_a_row_is_judged_by_the_members_that_lack_it(n_members, n_rows, n_outputs, seed):
    rng = np.random.default_rng(seed)
    is_absent = rng.random((n_members, n_rows)) < 0.4
    is_absent[0] = True
    residuals, weights = rng.normal(size=(n_outputs, n_members, n_rows)), rng.random(n_members)
    by_row = [
        np.square(np.average(residuals[:, absent, row], axis=1, weights=weights[absent])).sum()
        for row, absent in enumerate(is_absent.T)
    ]
    assert_allclose(out_of_bag_error(weights[None], residuals * is_absent, 1.0 * is_absent), np.mean(by_row))


def test_evolution_finds_the_inverse_variance_weights():
    residuals = np.diag([1.0, 2.0, 4.0])[None]
    weights = evolve_weights(residuals, np.ones((3, 3)), 100, np.random.default_rng(0))
    assert_allclose(weights, np.array([16, 4, 1]) / 21, atol=0.01)


class Memoriser(RegressorMixin, BaseEstimator):
    """Right on its own rows. On others, those with an odd seed are far off."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        is_seen = np.isin(X[:, 0], self.seen_)
        return X[:, 0] + (100 * ~is_seen if self.random_state % 2 else 1000 * is_seen)


def test_training_rows_do_not_judge_a_member():
    rows = np.arange(300.0)
    model = GASENRegressor(Memoriser(), n_estimators=10, random_state=0).fit(rows[:, None], rows)
    assert len(model.estimators_) > 1
    assert not any(member.random_state % 2 for member in model.estimators_)


def test_members_above_the_mean_weight_count_equally():
    labels = np.array(["c", "a", "b"])[Y]
    model = GASENClassifier(n_estimators=6, random_state=0).fit(X, labels)
    assert_array_equal(model.support_, model.weights_ > 1 / 6)
    assert 0 < len(model.estimators_) == model.support_.sum() < 6
    assert_allclose(model.weights_.sum(), 1)
    assert_allclose(model.predict_proba(X), np.mean([one.predict_proba(X) for one in model.estimators_], 0))
    assert model.score(X, labels) > 0.95


def test_default_networks_do_not_mind_units_or_containers(recwarn):
    rows, y = make_friedman1(300, 5, random_state=0)
    rows, y = (rows * [1e4, 1, 1e-4, 1, 1]).astype(np.float32), 1e9 + 1e5 * y
    model = GASENRegressor(**QUICK, random_state=0)
    expected = model.fit(rows[:200].astype(float), y[:200]).predict(rows[200:])
    assert model.score(rows[200:], y[200:]) > 0.9
    frame = pd.DataFrame(rows, columns=list("abcde"))
    assert_array_equal(model.fit(frame[:200], y[:200]).predict(frame[200:]), expected)
    assert not recwarn


def test_threads_do_not_change_trees_on_categories():
    frame = pd.DataFrame(
        {"width": np.where(X[:, 1] > 3.5, np.nan, X[:, 3]), "kind": X[:, 2].round().astype(str)}
    )
    one, two = (
        GASENClassifier(DecisionTreeClassifier(), n_jobs=n, random_state=0).fit(frame, Y) for n in (1, 2)
    )
    assert_array_equal(one.predict_proba(frame), two.predict_proba(frame))
    assert one.score(frame, Y) > 0.9


@pytest.mark.parametrize("member", [KNeighborsClassifier(), RidgeClassifier()])
def test_a_class_may_be_missing_from_a_sample(member):
    y = np.r_[0, np.where(Y[1:] == 0, 1, 2)]
    shares = GASENClassifier(member, n_generations=2, random_state=0).fit(X, y).predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(shares.argmax(axis=1)[1:], y[1:])


def test_rows_without_weight_are_as_if_absent():
    model, is_kept = GASENRegressor(Ridge(), n_generations=5, random_state=0), np.arange(150) % 3 > 0
    expected = model.fit(X[is_kept], Y[is_kept]).predict(X)
    assert_array_equal(
        model.fit(X, np.where(is_kept, Y, 99), sample_weight=7.0 * is_kept).predict(X), expected
    )


@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_draw_the_rows_and_weigh_their_errors(is_routed):
    y, model = np.arange(4000) % 2, GASENRegressor(DummyRegressor(), n_generations=20, random_state=0)
    with config_context(enable_metadata_routing=is_routed):
        model = model.set_fit_request(sample_weight=True) if is_routed else model
        vote = VotingRegressor([("gasen", model)]).fit(y[:, None], y, sample_weight=1 + y / 2)
    assert_allclose(vote.predict([[0]]), 0.6, atol=0.02)


def test_heavy_rows_choose_the_members():
    class Constant(Memoriser):
        def predict(self, X):
            return np.full(len(X), self.random_state % 2)

    y = np.arange(2000) % 10 == 0
    model = GASENRegressor(Constant(), random_state=0)
    kept = [model.fit(y[:, None], y, sample_weight=1 + more * y).predict([[0]])[0] for more in (0, 80)]
    assert kept == [0, 1]


def test_class_weights_are_keyed_by_label():
    member = RidgeClassifier(class_weight={1: 1e6})
    assert set(GASENClassifier(member, **QUICK, random_state=0).fit(X[:, :1], Y + 1).predict(X[:50, :1])) == {
        1
    }


def test_members_may_take_text():
    texts, y = ["good day", "bad day"] * 10, ["yes", "no"] * 10
    model = GASENClassifier(make_pipeline(CountVectorizer(), RidgeClassifier()), **QUICK, random_state=0)
    assert model.fit(texts, y).predict(["bad", "good"]).tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_estimators": 0}, "n_estimators"),
        ({"n_generations": 0}, "n_generations"),
        ({"estimator": Ridge()}, "must be a classifier"),
        ({"estimator": LogisticRegression(C=-1)}, "Member 'bag 0' failed"),
    ],
)
def test_a_refused_fit_leaves_nothing(parameters, message):
    model = GASENClassifier(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
    assert not hasattr(model, "classes_")
