import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import get_scorer, log_loss, mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastboost
from fastboost import AutoEnsembleClassifier, AutoEnsembleRegressor
from fastboost.auto import base, learners, portfolio
from fastboost.devices import DeviceError

_SHUFFLED = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "members draw rows at random",
)

pytestmark = pytest.mark.filterwarnings("ignore:The ensemble scores hardly better")


@pytest.fixture
def few_members(monkeypatch):
    """One of each family."""
    monkeypatch.setattr(portfolio, "_ROWS_FOR_EACH_MEMBER", 10**9)
    monkeypatch.setattr(portfolio, "_FEWEST_MEMBERS", 5)


@parametrize_with_checks(
    [AutoEnsembleClassifier(), AutoEnsembleRegressor()], expected_failed_checks=lambda _: _SHUFFLED
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(portfolio, "_ROWS_FOR_EACH_MEMBER", 10**9)
    monkeypatch.setattr(portfolio, "_FEWEST_MEMBERS", 3)
    check(estimator.set_params(cv=2))


def test_it_beats_a_default_booster_and_reports_how():
    X, y = make_friedman1(1500, 6, noise=1, random_state=0)
    model = AutoEnsembleRegressor(time_limit=None, cv=3, random_state=0).fit(X[:600], y[:600])
    booster = fastboost.HistGradientBoostingRegressor().fit(X[:600], y[:600])
    errors = [mean_squared_error(y[600:], one.predict(X[600:])) for one in (model, booster)]
    assert errors[0] < 0.8 * errors[1]
    board = pd.DataFrame(model.leaderboard_).set_index("name")
    first = board[board.layer == 1]
    assert first.score.is_monotonic_decreasing and (board.folds >= 3).all()
    assert board.groupby("layer").weight.sum().tolist() == pytest.approx([1, 1])
    assert set(model.named_estimators_) == set(first.index[first.weight > 0]) < set(first.index)
    kept = first.loc[list(model.named_estimators_)]
    assert kept.refitted.all() and kept.weight.tolist() == model.weights_.tolist()
    assert -((model.oof_predictions_ - y[:600, None]) ** 2).mean(axis=0) == pytest.approx(kept.score)
    assert repr(model.leaderboard_).splitlines()[0].split() == ["name", *board.columns]


def test_the_result_does_not_depend_on_threads_or_on_an_ample_limit(few_members):
    X, y = make_classification(700, 10, n_informative=5, n_classes=3, random_state=0)
    fits = [
        AutoEnsembleClassifier(time_limit=limit, cv=3, n_jobs=n_jobs, random_state=1).fit(X, y)
        for limit, n_jobs in ((None, 1), (10_000, 2))
    ]
    np.testing.assert_array_equal(fits[0].predict_proba(X), fits[1].predict_proba(X))
    np.testing.assert_array_equal(
        fits[0].predict_proba(X), pickle.loads(pickle.dumps(fits[1])).predict_proba(X)
    )
    assert fits[0].oof_predictions_.shape == (700, 3 * len(fits[0].weights_))


@pytest.fixture
def searches(monkeypatch):
    """Every layer that is searched, with the members that the ensemble then drops."""
    made, search = [], base.Search
    monkeypatch.setattr(base, "Search", lambda *arguments: made.append(search(*arguments)) or made[-1])
    return made


def test_no_target_reaches_its_own_fold(searches, monkeypatch):
    monkeypatch.setattr(portfolio, "_ROWS_FOR_EACH_MEMBER", 1)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(200), "b": rng.random(200), "c": rng.choice(list("pqrstuv"), 200)})
    y = X.a.to_numpy() + (X.c == "p") + rng.random(200)
    changed = np.where(np.arange(200) < 100, y, rng.random(200))
    for targets in y, changed:
        AutoEnsembleRegressor(time_limit=None, cv=KFold(2), random_state=0).fit(X, targets)
    assert len(searches[0].trials) > 15
    for before, after in zip(searches[0].trials, searches[1].trials, strict=True):
        np.testing.assert_array_equal(before.predictions[1], after.predictions[1], before.name)
        assert not np.array_equal(before.predictions[0], after.predictions[0])


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stay_whole(few_members, cv):
    rng = np.random.default_rng(0)
    groups = rng.integers(80, size=400)
    X, y = rng.random((80, 3))[groups], rng.standard_normal(80)[groups]  # only memory could predict y
    model = AutoEnsembleRegressor(time_limit=None, cv=cv, random_state=0)
    assert (
        max(row["score"] for row in model.fit(X, y, groups=groups.astype(str)).leaderboard_) < -0.7 * y.var()
    )


@pytest.mark.parametrize(("n_splits", "n_layers"), [(3, 2), (1, 1)])
def test_the_stack_keeps_apart_what_a_list_of_splits_does(few_members, monkeypatch, n_splits, n_layers):
    monkeypatch.setattr(portfolio, "_FEWEST_ROWS_FOR_BOOSTED_STACK", 0)
    monkeypatch.setattr(portfolio, "_MOST_ROUNDS", 100)
    rng = np.random.default_rng(0)
    groups = rng.integers(60, size=1500)
    X, y = rng.random((60, 3))[groups], rng.standard_normal(60)[groups]
    cv = list(GroupKFold(3).split(X, y, groups))[:n_splits]
    board = pd.DataFrame(AutoEnsembleRegressor(time_limit=None, cv=cv, random_state=0).fit(X, y).leaderboard_)
    best = board.groupby("layer").score.max()
    assert len(best) == n_layers and best.max() < 0.7 * best[1]


def test_a_row_without_a_group_is_refused():
    with pytest.raises(ValueError, match=r"groups.*missing"):
        AutoEnsembleRegressor().fit(*make_friedman1(30, random_state=0), groups=["a", "b", None] * 10)


def test_rows_before_the_first_time_split_are_not_predicted(few_members):
    X, y = make_friedman1(480, 5, random_state=0)
    model = AutoEnsembleRegressor(time_limit=None, cv=TimeSeriesSplit(3), random_state=0).fit(X, y)
    assert np.isnan(model.oof_predictions_).all(axis=1).tolist() == [True] * 120 + [False] * 360
    assert model.score(X, y) > 0.85


def test_repeated_splits_are_averaged(few_members, searches):
    X, y = make_friedman1(60, 5, random_state=0)
    cv = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    model = AutoEnsembleRegressor(time_limit=None, cv=cv, random_state=0).fit(X, y)
    rows = np.concatenate([test for _, test in cv.split(X)])
    expected = np.bincount(rows, np.concatenate(searches[0].chosen[0].predictions)) / 2
    assert model.oof_predictions_[:, 0] == pytest.approx(expected)


def test_weights_decide_between_conflicting_rows_and_zero_leaves_them_out(few_members):
    X = np.tile(np.linspace(0, 1, 100), 2)[:, None]
    y = np.r_[X[:100, 0], 1 - X[:100, 0]]
    model = AutoEnsembleRegressor(time_limit=None, cv=3, random_state=0)
    assert model.fit(X, y, np.repeat([1e-3, 1e-6], 100)).predict(X[:100]) == pytest.approx(y[:100], abs=0.1)
    without = model.fit(X[:100], y[:100], np.ones(100)).predict(X)
    np.testing.assert_array_equal(model.fit(X, y, np.repeat([1, 0], 100)).predict(X), without)
    assert np.isnan(model.oof_predictions_[100:]).all()


@pytest.mark.parametrize("scoring", ["roc_auc", "accuracy", get_scorer("neg_brier_score")])
def test_scoring_ranks_the_members(few_members, scoring):
    X, y = make_classification(120, 5, random_state=0)
    model = AutoEnsembleClassifier(time_limit=None, cv=2, scoring=scoring, random_state=0).fit(X, y)
    scores = {row["name"]: row["score"] for row in model.leaderboard_}
    shares = model.oof_predictions_[:, 0]
    metric = get_scorer(scoring)
    expected = metric._sign * metric._score_func(y, shares > 0.5 if scoring == "accuracy" else shares)
    assert scores[next(iter(model.named_estimators_))] == pytest.approx(expected)


def test_a_member_outside_the_metrics_range_is_passed_over(few_members):
    X = np.linspace(-3, 3, 100)[:, None]
    model = AutoEnsembleRegressor(time_limit=None, cv=2, scoring="neg_mean_poisson_deviance", random_state=0)
    linear = next(row for row in model.fit(X, np.exp(X[:, 0])).leaderboard_ if row["name"] == "linear")
    assert np.isnan(linear["score"]) and not linear["weight"]


def test_a_deviance_scores_counts_with_zeros(few_members):
    rng = np.random.default_rng(0)
    X = rng.random((200, 1))
    model = AutoEnsembleRegressor(time_limit=None, cv=2, scoring="neg_mean_poisson_deviance", random_state=0)
    assert model.fit(X, rng.poisson(30 * X[:, 0] ** 2)).score(X, 30 * X[:, 0] ** 2) > 0.8


@pytest.mark.parametrize(
    ("signal", "parameters", "words"),
    [
        (0, {}, ["hardly better than a constant"]),
        (9, {"time_limit": 1e-9}, ["with 0 other members tried"]),
        (9, {"scoring": lambda *_: np.nan}, ["not defined for any member"]),
        (9, {}, []),
    ],
)
def test_a_poor_outcome_comes_with_a_warning(few_members, signal, parameters, words):
    X, noise = np.hsplit(np.random.default_rng(0).random((280, 3)), [2])
    model = AutoEnsembleRegressor(time_limit=None, cv=2, random_state=0).set_params(**parameters)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, signal * X[:, 0] + noise[:, 0])
    text = " ".join(str(warning.message) for warning in caught)
    assert all(word in text for word in words) and bool(text) == bool(words)


@pytest.mark.parametrize(
    ("error", "words"), [(KeyboardInterrupt, None), (MemoryError, "Member 'slanted extra trees' failed")]
)
def test_a_refit_that_fails_leaves_the_model_whole(few_members, monkeypatch, error, words):
    def fail(*arguments):
        raise error

    X, y = make_classification(80, 5, random_state=0)
    model = AutoEnsembleClassifier(time_limit=None, cv=2, random_state=0).fit(X, y)
    before = model.predict_proba(X)
    monkeypatch.setattr(learners.ForestLearner, "_fit", fail)
    with pytest.raises(error, match=words):
        model.fit(X[:, :2], np.arange(80) % 3)
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("counts", [(1, 1), (5,), (60, 1), (200, 150, 1, 2)])
def test_rare_classes(few_members, counts):
    y = np.repeat(list("abcd")[: len(counts)], counts)
    X = np.random.default_rng(0).random((len(y), 2)) + (y == "a")[:, None]
    model = AutoEnsembleClassifier(time_limit=None, random_state=0).fit(X, y)
    shares = model.predict_proba(X)
    assert shares.shape == (len(y), len(counts)) and shares.min() > 0
    assert shares.sum(axis=1) == pytest.approx(1)
    assert len(y) < 100 or log_loss(y, shares) < 0.1


@pytest.mark.parametrize(
    ("parameters", "error", "words"),
    [
        ({"time_limit": 0}, ValueError, "time_limit"),
        ({"time_limit": float("nan")}, ValueError, "time_limit"),
        ({"scoring": "acuracy"}, ValueError, "acuracy"),
        ({"scoring": "accuracy"}, ValueError, "continuous"),
        ({"scoring": ["r2"]}, ValueError, "scoring"),
        ({"scoring": mean_squared_error}, ValueError, "make_scorer"),
        ({"cv": 1}, ValueError, "n_splits"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
        ({"device": "cuda:99"}, DeviceError, "cuda"),
    ],
)
def test_bad_parameters_leave_it_unfitted(parameters, error, words):
    model = AutoEnsembleRegressor(**parameters)
    with pytest.raises(error, match=words):
        model.fit(*make_friedman1(30, random_state=0))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("scale", [1e-200, 1e-95, 1e95, 1e200])
def test_targets_of_any_scale_are_learnt_or_refused(scale):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y, model = X[:, 0] ** 2 + X[:, 1], AutoEnsembleRegressor(time_limit=None, random_state=0)
    if 1e-100 < scale < 1e100:
        assert np.std(model.fit(X[:320], scale * y[:320]).predict(X[320:]) / scale - y[320:]) < 0.3 * y.std()
    else:
        with pytest.raises(ValueError, match="Rescale"):
            model.fit(X, scale * y)


def test_groups_of_mixed_kinds_are_refused():
    with pytest.raises(ValueError, match="groups mixes"):
        AutoEnsembleRegressor().fit(np.eye(10), np.arange(10), groups=np.array([1, "a"] * 5, object))
