"""Weights, warm starts, members, out-of-bag figures and bad input of trees and forests."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import compute_sample_weight

from fastboost import (
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
Y = 2 * X[:, 0] + X[:, 1] + RNG.normal(0, 0.5, 400)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-2, 1])]
REGRESSORS = [
    DecisionTreeRegressor(random_state=0),
    RandomForestRegressor(4, max_samples=1.0, random_state=0),
    ExtraTreesRegressor(4, random_state=0),
    BaggingRegressor(n_estimators=4, max_samples=1.0, max_features=3, random_state=0),
]
quick = settings(max_examples=15, deadline=None, derandomize=True)


def forest(n_estimators=8, **params):
    return RandomForestRegressor(n_estimators, **{"random_state": 0} | params)


def holed_table(rng):
    table = rng.integers(-3, 9, (60, 4)) * (rng.random((60, 4)) < 0.6) / 2
    table[rng.random(table.shape) < 0.1] = np.nan
    return table


@quick
@given(st.integers(0, 2**32), st.sampled_from(REGRESSORS))
def test_whole_weights_equal_repeated_rows(seed, model):
    rng = np.random.default_rng(seed)
    table, y, weight = holed_table(rng), rng.integers(0, 999, 60), rng.integers(0, 4, 60)
    weighted = clone(model).fit(table, y, weight)
    repeated = clone(model).fit(table.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(weighted.predict(table), repeated.predict(table))


@quick
@given(st.integers(0, 2**32), st.sampled_from(REGRESSORS))
def test_the_container_does_not_matter(seed, model):
    rng = np.random.default_rng(seed)
    table, y = holed_table(rng), rng.normal(size=(60, 2))
    expected = clone(model).fit(table, y).predict(table)
    for form in (sparse.csc_array, pd.DataFrame, np.float32, np.ndarray.tolist):
        assert_allclose(clone(model).fit(form(table), y).predict(form(table)), expected)


@pytest.mark.parametrize("model", REGRESSORS[1:])
def test_warm_start_equals_one_longer_fit(model):
    warm = clone(model).set_params(n_estimators=2, warm_start=True).fit(X, Y)
    warm.set_params(n_estimators=4, n_jobs=1).fit(X, Y)
    whole = clone(model).fit(X, Y)
    assert_array_equal(warm.predict(X), whole.predict(X))
    assert_array_equal(warm.estimators_samples_, whole.estimators_samples_)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm.fit(X, -Y)
    with pytest.raises(ValueError, match="must be larger or equal"):
        warm.set_params(n_estimators=3).fit(X, Y)
    assert_array_equal(warm.predict(X), whole.predict(X))


def test_warm_start_on_new_rows_keeps_the_classes_and_each_trees_bag():
    model = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, LABELS)
    first = model.estimators_samples_
    some = LABELS != "mid"
    model.set_params(n_estimators=5, max_depth=1).fit(X[some], LABELS[some])
    assert_array_equal(model.estimators_samples_[:3], first)
    assert [len(rows) for rows in model.estimators_samples_[3:]] == [some.sum()] * 2
    assert [member.max_depth for member in model] == [None, None, None, 1, 1]
    assert model.predict_proba(X)[:, 1].max() == pytest.approx(3 / 5)
    with pytest.raises(ValueError, match="not in classes_"):
        model.set_params(n_estimators=6).fit(X, np.where(some, LABELS, "new"))
    with pytest.raises(ValueError, match="differ in their criterion"):
        model.set_params(criterion="entropy").fit(X, LABELS)


def test_members_make_up_the_forest():
    model = ExtraTreesClassifier(5, bootstrap=True, max_depth=5, random_state=0).fit(X, LABELS)
    members, (paths, starts) = model.estimators_, model.decision_path(X)
    assert_allclose(np.mean([one.predict_proba(X) for one in members], axis=0), model.predict_proba(X))
    assert_allclose(
        np.mean([one.tree_.compute_feature_importances() for one in members], axis=0),
        model.feature_importances_,
    )
    for number, (member, rows) in enumerate(zip(members, model.estimators_samples_, strict=True)):
        nodes = member.tree_
        assert_array_equal(model.apply(X)[:, number], nodes.apply(X.astype(np.float32)))
        own = paths[:, starts[number] : starts[number + 1]]
        assert (own != nodes.decision_path(X.astype(np.float32))).nnz == 0
        assert_array_equal(own[rows].toarray().sum(axis=0), nodes.weighted_n_node_samples)
        assert_array_equal(member.classes_, [0, 1, 2])


def test_predictions_follow_edits_to_the_members():
    model, other = forest().fit(X, Y), forest(3).fit(X[:99], -Y[:99])
    untouched, before = copy.copy(model), model.predict(X)

    def check():
        expected = np.mean([member.predict(X) for member in model.estimators_], axis=0)
        assert_allclose(model.predict(X), expected)
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), expected)

    model.estimators_ = model.estimators_[::2]
    check()
    model.estimators_ += other.estimators_
    check()
    assert [len(rows) for rows in model.estimators_samples_] == [400] * 4 + [99] * 3
    assert model.predict_quantiles(X, [0.5]).shape == (400, 1)
    del model.estimators_[0]
    check()
    assert_array_equal(untouched.predict(X), before)
    model.estimators_[0].set_params(max_depth=2).fit(X, Y**2)
    check()
    assert not hasattr(model, "estimators_samples_")
    with pytest.raises(ValueError, match="grown by a forest"):
        model.predict_quantiles(X, 0.5)


@pytest.mark.parametrize(
    ("stranger", "message"),
    [
        (lambda: tree.DecisionTreeClassifier().fit(X, LABELS), "fastboost trees"),
        (DecisionTreeClassifier, "fitted"),
        (lambda: DecisionTreeClassifier().fit(X[:, :3], LABELS), "columns"),
        (lambda: DecisionTreeClassifier().fit(X, np.char.upper(LABELS)), "classes"),
    ],
)
def test_members_that_cannot_be_averaged_are_refused(stranger, message):
    model = RandomForestClassifier(2).fit(X, LABELS)
    model.estimators_[:] = [stranger()]
    with pytest.raises(ValueError, match=message):
        model.predict(X)


def test_out_of_bag_predictions_come_from_the_trees_that_lack_the_row():
    model = forest(80, oob_score=True).fit(X, Y, np.arange(400) % 3)
    lacks = np.array([~np.isin(np.arange(400), rows) for rows in model.estimators_samples_])
    expected = np.average([member.predict(X) for member in model], axis=0, weights=lacks)
    assert lacks[:, ::3].all()
    assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(r2_score(Y, expected))
    assert not hasattr(model.set_params(oob_score=False).fit(X, Y), "oob_score_")


def test_rows_that_every_tree_drew_are_left_out_of_the_score():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = forest(5, oob_score=True).fit(X, Y + 1000)
    has_one = model.oob_prediction_ != 0
    assert 300 < has_one.sum() < 400
    assert model.oob_score_ == r2_score(Y[has_one] + 1000, model.oob_prediction_[has_one]) > 0


def test_out_of_bag_importances_and_pruning():
    importances = forest(30, oob_importance=True).fit(X, Y, np.arange(400) % 5 > 0).oob_importances_
    assert importances[0] > 3 * importances[1] > 3 > 20 * np.abs(importances[2:]).max()
    noise = np.random.default_rng(1).normal(size=400)
    whole, pruned = (forest(oob_pruning=prunes).fit(X, noise) for prunes in (False, True))
    assert pruned.decision_path(X)[1][-1] < whole.decision_path(X)[1][-1] / 4


@pytest.mark.parametrize("earlier", ["reordered", "pruned"])
def test_trees_that_may_know_a_row_do_not_score_it(earlier):
    noise, order = np.random.default_rng(1).normal(size=400), np.arange(400)
    model = forest(40, warm_start=True, oob_pruning=earlier == "pruned").fit(X, noise)
    order = order[::-1] if earlier == "reordered" else order
    model.set_params(n_estimators=80, oob_score=True, oob_pruning=False).fit(X[order], noise[order])
    lacks = [~np.isin(np.arange(400), rows) for rows in model.estimators_samples_[40:]]
    later = [member.predict(X[order]) for member in model[40:]]
    assert_allclose(model.oob_prediction_, np.average(later, axis=0, weights=lacks))
    assert model.oob_score_ < 0


def test_a_warm_start_on_the_same_rows_scores_with_every_tree():
    whole = RandomForestClassifier(40, oob_score=True, random_state=0)
    warm = clone(whole).set_params(n_estimators=30, warm_start=True).fit(X, LABELS)
    warm.set_params(n_estimators=40).fit(X, LABELS.tolist())
    assert_array_equal(warm.oob_decision_function_, whole.fit(X, LABELS).oob_decision_function_)


def test_heavy_rows_have_their_full_say_in_out_of_bag_importances():
    is_heavy = np.arange(400) < 100
    table, y = np.column_stack([X[:, :2], is_heavy]), np.where(is_heavy, X[:, 0], X[:, 1])
    model = forest(200, oob_importance=True).fit(table, y, np.where(is_heavy, 3, 1))
    assert model.oob_importances_[0] / model.oob_importances_[1] == pytest.approx(1, abs=0.35)
    with pytest.warns(UserWarning, match="ignores rows with 50% of the weight"):
        RandomForestClassifier(40, class_weight="balanced", oob_importance=True).fit(X, np.arange(400) < 5)


def test_quantiles_cover_new_targets():
    model = forest(40, min_samples_leaf=10).fit(X[:250], Y[:250])
    high, low = model.predict_quantiles(X[250:], [0.9, 0.1]).T
    assert 0.7 < np.mean((low <= Y[250:]) & (Y[250:] <= high)) < 0.95
    assert_array_equal(model.predict_quantiles(X[250:], 0.9), high)
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict_quantiles(X, [0.5, np.nan])
    with pytest.raises(ValueError, match="one target"):
        model.fit(X, X).predict_quantiles(X, 0.5)


def test_class_weights():
    balanced = RandomForestClassifier(4, class_weight="balanced", random_state=0).fit(X, LABELS)
    weighted = clone(balanced).set_params(class_weight=None)
    weighted.fit(X, LABELS, compute_sample_weight("balanced", LABELS))
    assert_allclose(balanced.predict_proba(X), weighted.predict_proba(X))
    for model in (
        RandomForestClassifier(4, class_weight="balanced_subsample"),
        ExtraTreesClassifier(4, class_weight="balanced"),
    ):
        for member in model.fit(X, LABELS, np.arange(400) % 4):
            assert_allclose(member.tree_.value[0], [[1 / 3] * 3], rtol=1e-6)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ExtraTreesClassifier(3)])
def test_several_outputs_and_a_single_class(model):
    y = np.column_stack([LABELS, np.where(Y > 0, "a longer word", "no"), ["only"] * 400])
    assert_array_equal(model.fit(X, y).predict(X), y)
    assert [shares.shape[1] for shares in model.predict_log_proba(X)] == list(model.n_classes_) == [3, 2, 1]
    assert_array_equal(model.fit(X, y[:, 2]).predict_proba(X), np.ones((400, 1)))


def test_categories_of_unweighted_rows_are_never_learned():
    frame = pd.DataFrame({"kind": ["a", "b", None, "c"] * 25, "size": [1.0, 1.0, 1.0, np.inf] * 25})
    model = DecisionTreeRegressor().fit(frame, [1, 2, 3, 99] * 25, [1, 1, 1, 0] * 25)
    assert_array_equal(model.predict(frame[:4]), [1, 2, 3, 3])


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({}, {"X": pd.DataFrame({"a": Y, "b": np.where(Y > 4, -np.inf, Y)})}, "infinity, in column 'b'"),
        ({}, {"y": np.where(Y > 4, np.nan, Y)}, "NaN"),
        ({}, {"sample_weight": Y}, "Negative"),
        ({"criterion": "poisson"}, {}, "negative"),
        ({"device": "gpu"}, {}, "device must be"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({"monotonic_cst": [1, 0, 0, 0]}, {"y": X}, "multiple outputs"),
        ({"monotonic_cst": [1, 0]}, {}, "has shape"),
        ({"bootstrap": False, "max_samples": 9}, {}, "max_samples"),
        ({"bootstrap": False, "oob_pruning": True}, {}, "bootstrap=True"),
        ({"oob_importance": True, "oob_pruning": True}, {}, "flatter"),
        ({"max_samples": 1.0}, {"sample_weight": 1e9}, "bags of over"),
        ({"warm_start": True, "n_estimators": 9}, {"y": X}, "output"),
    ],
)
def test_a_refused_fit_names_the_cause_and_changes_nothing(params, data, message):
    model = forest().fit(X, Y).set_params(**params)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | data)
    assert vars(model) == before


@pytest.mark.parametrize(
    ("kind", "words"), [(DecisionTreeRegressor, "not positive"), (RandomForestRegressor, "not strictly")]
)
def test_counts_that_are_all_zero_are_refused_in_scikit_learns_words(kind, words):
    with pytest.raises(ValueError, match=f"Sum of y is {words} .*Poisson"):
        kind(criterion="poisson").fit(X, 0 * Y)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_labels_and_out_of_bag_accuracy_follow_the_shares(n_outputs):
    """Two trees tie often, and the first class then wins."""
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 2)), rng.integers(2, size=(300, n_outputs)).squeeze()
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(X, y)
    assert_array_equal(forest.predict(X), np.argmax(forest.predict_proba(X), axis=-1).T)
    shares = forest.oob_decision_function_
    has_any = shares.reshape(300, -1).any(axis=1)
    assert forest.oob_score_ == accuracy_score(y[has_any], shares[has_any].argmax(axis=1))
