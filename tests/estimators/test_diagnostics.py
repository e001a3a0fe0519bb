"""The bootstrap, bias and variance, and member correlation, against values worked out by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import ensemble
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier

import fastboost
from fastboost.diagnostics import bias_variance, bootstrap, member_correlation
from fastboost.sklearn_adapter import seed_everything

VALUES = np.random.default_rng(0).exponential(size=200)
X, Y = load_iris(return_X_y=True)
LABELS = np.array([3, 1, 2])[Y]


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_bootstrap_is_scipys(method):
    ours = bootstrap(np.mean, VALUES, confidence_level=0.9, method=method, random_state=0)
    theirs = stats.bootstrap([VALUES], np.mean, n_resamples=1000, confidence_level=0.9, method=method, rng=0)
    assert_allclose([ours.low, ours.high], theirs.confidence_interval)
    assert ours.estimate == VALUES.mean()
    assert bootstrap(np.mean, range(5), n_resamples=9, random_state=0).estimate == 2
    assert_allclose(ours.standard_error, VALUES.std() / 200**0.5, rtol=0.1)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_bootstrap_keeps_rows_together_and_containers_as_they_are(container):
    table = container(VALUES[:, None])

    def statistic(rows, labels):
        assert type(rows) is type(table)
        column = np.asarray(rows.toarray() if sparse.issparse(rows) else rows)[:, 0]
        return np.mean((column > 1) == (labels == "big")), column.mean()

    labels = np.where(VALUES > 1, "big", "small").tolist()
    result = bootstrap(statistic, table, labels, n_resamples=20, random_state=0)
    assert result.distribution.shape == (2, 20)
    assert result.low[0] == 1 and result.standard_error[1] > 0


def test_squared_error_of_the_sample_mean():
    rows, y_test = VALUES[:, None], np.array([0.0, 3.0])
    found = bias_variance(DummyRegressor(), rows, VALUES, rows[:2], y_test, n_rounds=300, random_state=0)
    assert_allclose(found.variance, VALUES.var() / 200, rtol=0.2)
    assert_allclose(found.bias, np.square(VALUES.mean() - y_test).mean(), rtol=0.01)
    assert_allclose([found.loss, found.net_variance], [found.bias + found.variance, found.variance])


def test_rounds_on_all_rows_do_not_vary():
    targets = X[:, 2:]
    found = bias_variance(
        LinearRegression(), X[:, :2], targets, X[:, :2], targets, n_rounds=3, train_size=1.0
    )
    error = np.square(LinearRegression().fit(X[:, :2], targets).predict(X[:, :2]) - targets).mean()
    assert_allclose(found, [error, error, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("truth", "expected"),
    [("a", [0.2, 0, 0.2, 0.2]), ("b", [0.8, 1, 0.2, -0.2]), ("az", [0.6, 0.5, 0.2, 0.1])],
)
def test_zero_one_loss_of_a_guess_that_is_a_four_times_in_five(truth, expected):
    guess, y, y_test = DummyClassifier(strategy="stratified"), list("aaaab"), list(truth) * 200
    found = bias_variance(guess, X[:5], y, np.ones((len(y_test), 4)), y_test, train_size=5, random_state=0)
    assert_allclose(found, expected, atol=0.015)


def test_class_weights_and_fitted_models_speak_in_labels():
    biased = LogisticRegression(C=1e-9, class_weight={1: 1e3})
    for model in biased, FrozenEstimator(DummyClassifier(strategy="constant", constant=1).fit(X, LABELS)):
        assert bias_variance(model, X, LABELS, X[LABELS == 1], LABELS[LABELS == 1], n_rounds=2).loss == 0


def test_bagging_lowers_a_trees_variance_on_any_threads():
    split = X[::2, :2], LABELS[::2], X[1::2, :2], LABELS[1::2]
    tree, same, forest = (
        bias_variance(model, *split, n_rounds=20, n_jobs=n_jobs, random_state=0)
        for model, n_jobs in [
            (fastboost.ExtraTreeClassifier(), 1),
            (fastboost.ExtraTreeClassifier(), 2),
            (fastboost.ExtraTreesClassifier(), 2),
        ]
    )
    assert tree == same
    assert forest.variance < 0.8 * tree.variance


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 6), st.integers(3, 30), st.integers(0, 99))
def test_the_reduction_is_that_of_the_mean(n_members, n_rows, seed):
    rng = np.random.default_rng(seed)
    y, errors = rng.normal(size=n_rows), rng.normal(size=(n_members, 6)) @ rng.normal(1, size=(6, n_rows))
    found = member_correlation(list(y + errors), None, y)
    assert_allclose(found.matrix, np.corrcoef(errors))
    assert_allclose(found.variance_reduction, 1 - errors.mean(axis=0).var() / errors.var(axis=1).mean())
    assert_allclose(found.most_reduction, found.variance_reduction * n_members / (n_members - 1))


def test_twins_gain_nothing_and_opposites_everything():
    assert_allclose(member_correlation([VALUES, VALUES], None, 0 * VALUES)[1:], [1, 0, 0], atol=1e-12)
    for opposites in [VALUES, -VALUES], pl.DataFrame({"up": VALUES, "down": -VALUES}):
        assert_allclose(member_correlation(opposites, None, 0 * VALUES)[1:3], [-1, 1])


def test_models_are_lined_up_by_label():
    partial, voter = LogisticRegression().fit(X[:100], LABELS[:100]), RidgeClassifier().fit(X, LABELS)
    shares = np.insert(partial.predict_proba(X), 1, 0, axis=1), np.eye(4)[voter.predict(X), 1:]
    assert_allclose(
        member_correlation([partial, voter], X, LABELS).matrix,
        member_correlation(shares, None, LABELS).matrix,
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        fastboost.RandomForestClassifier(5),
        fastboost.RandomForestRegressor(5),
        fastboost.BaggingClassifier(max_features=2),
        fastboost.BaggingRegressor(LinearRegression(), max_features=2),
        fastboost.GASENClassifier(n_estimators=8, n_generations=1),
        fastboost.StackingClassifier([("tree", ensemble.ExtraTreesClassifier(2))], cv=2, refit=False),
        ensemble.RandomForestClassifier(5),
        ensemble.BaggingClassifier(max_features=2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("has_categories", [False, True])
def test_an_ensemble_stands_for_its_members(model, has_categories):
    frame = pd.DataFrame(X, columns=list("abcd"))
    if has_categories:
        takes_text = hasattr(model, "categorical_features") and not isinstance(
            model.estimator, LinearRegression
        )
        frame["c"] = frame.c.round().map("level {}".format if takes_text else int).astype("category")
    seed_everything(model, 0)
    model.fit(frame[::2], LABELS[::2])
    frame, y = frame[1::2], LABELS[1::2]
    found = member_correlation(model, frame, y)
    assert len(found.matrix) == max(len(model.estimators_), 2)
    assert 0 < found.variance_reduction < found.most_reduction < 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bootstrap(VALUES, np.mean), "a function and then"),
        (lambda: bootstrap(np.dot, VALUES, VALUES[1:]), "inconsistent"),
        (lambda: bootstrap(np.mean, [1, np.nan, 2]), "must be finite"),
        (lambda: bootstrap(np.mean, VALUES, confidence_level=95), "confidence_level"),
        (lambda: bias_variance(DummyRegressor(), X, Y, X, Y, n_rounds=1), "n_rounds"),
        (lambda: bias_variance(DummyRegressor(), X, Y, X, Y, train_size=151), "151 of 150"),
        (lambda: bias_variance(DummyRegressor(), X, Y, X, Y[1:]), "inconsistent"),
        (lambda: bias_variance(DummyClassifier(), X, Y, X, Y.astype(str)), "share no label"),
        (lambda: member_correlation([["a", "b"], ["b", "b"]], None, ["a", "b"]), "values or probabilities"),
        (
            lambda: member_correlation(OneVsRestClassifier(RidgeClassifier()).fit(X, Y), X, Y),
            "does not average",
        ),
        (lambda: member_correlation([VALUES], None, VALUES), "two or more"),
        (lambda: member_correlation([VALUES, VALUES], None, VALUES), "varies"),
        (lambda: member_correlation([VALUES, VALUES * np.nan], None, VALUES), "Member 1"),
        (lambda: member_correlation([VALUES, VALUES], None, VALUES[1:]), "shape"),
        (
            lambda: member_correlation(ensemble.GradientBoostingRegressor().fit(X, Y), X, Y),
            "does not average",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
