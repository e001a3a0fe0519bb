"""Bagging of trees on the forest engine, and of anything else through joblib."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from fastboost import BaggingClassifier, BaggingRegressor, DecisionTreeClassifier, DecisionTreeRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 5))
Y = 2 * X[:, 0] + X[:, 3] + RNG.normal(0, 0.3, 200)
FRAME = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 3] > 0, "up", "down"), "noise": X[:, 1]})


def each_prediction(model, table):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([member.predict(table[:, columns]) for member, columns in pairs])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("member", [None, tree.ExtraTreeRegressor(), Ridge(), KNeighborsRegressor()])
def test_members_features_and_samples_make_up_the_model(member, form):
    model = BaggingRegressor(
        member, 25, max_features=3, bootstrap_features=True, oob_score=True, random_state=0
    )
    model.fit(form(X), Y)
    each = each_prediction(model, form(X))
    lacks = [~np.isin(np.arange(200), rows) for rows in model.estimators_samples_]
    assert_allclose(model.predict(form(X)), each.mean(axis=0))
    assert_allclose(model.oob_prediction_, np.average(each, axis=0, weights=lacks))
    assert any(len(set(columns)) < 3 for columns in model.estimators_features_)


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("member", [tree.DecisionTreeRegressor(max_depth=1), Ridge(), KNeighborsRegressor()])
def test_a_member_is_a_fit_to_its_bag(member, bootstrap):
    model = BaggingRegressor(member, 3, max_samples=0.5, max_features=2, bootstrap=bootstrap, random_state=0)
    table = X.round(1)
    model.fit(table, Y)
    for fitted, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        bag = table[rows][:, columns]
        assert len(rows) == 100 and (len(set(rows)) < 100) == bootstrap
        assert_allclose(fitted.predict(bag), clone(member).fit(bag, Y[rows]).predict(bag))


def test_scikit_learns_trees_become_ours_but_their_subclasses_do_not():
    class Stump(tree.DecisionTreeRegressor):
        pass

    model = BaggingRegressor(
        tree.DecisionTreeRegressor(max_depth=2, monotonic_cst=[1, 0, 0, 0, 0]), max_features=4
    )
    for member, columns in zip(model.fit(X, Y), model.estimators_features_, strict=True):
        assert type(member) is DecisionTreeRegressor and member.get_depth() == 2
        assert_array_equal(member.monotonic_cst, columns == 0)
    assert type(BaggingRegressor(Stump(), 2).fit(X, Y)[0]) is Stump


@pytest.mark.parametrize("class_weight", [{"yes": 3.0}, {1: 3.0}])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, LogisticRegression])
def test_a_members_class_weight_takes_labels_or_numbers(kind, class_weight):
    model = BaggingClassifier(kind(class_weight=class_weight), 2, bootstrap=False)
    shares = model.fit(np.zeros((4, 1)), ["no", "yes"] * 2).predict_proba([[0]])
    assert_allclose(shares, [[0.25, 0.75]], atol=1e-3)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, LogisticRegression])
def test_keys_that_are_both_labels_and_other_classes_numbers_warn(kind):
    def shares(class_weight):
        model = BaggingClassifier(kind(class_weight=class_weight), 2, bootstrap=False)
        return model.fit(np.zeros((4, 1)), [1, 2] * 2).predict_proba([[0]])

    with pytest.warns(UserWarning, match="weighs the labels {2: 3}"):
        assert_allclose(shares({1: 3}), [[0.25, 0.75]], atol=1e-3)
    assert_allclose(shares({1: 3, 2: 1}), [[0.75, 0.25]], atol=1e-3)


@pytest.mark.parametrize(
    "member",
    [
        BernoulliNB(class_prior=[0.3, 0.3, 0.4]),
        DummyClassifier(strategy="constant", constant=1),
    ],
)
def test_a_member_that_needs_every_class_gets_the_rows_not_drawn(member):
    y = np.where(Y > 0, 2, 0)
    y[0] = 1
    model = BaggingClassifier(member, 6, random_state=0).fit(X, y)
    assert not all(0 in rows for rows in model.estimators_samples_)
    alone = [
        clone(member).fit(X, y, sample_weight=np.bincount(rows, minlength=200)).predict_proba(X)
        for rows in model.estimators_samples_
    ]
    assert_allclose(model.predict_proba(X), np.mean(alone, axis=0), atol=1e-6)


@pytest.mark.parametrize(
    "member", [None, GaussianNB(var_smoothing=0.01), SVC(), LogisticRegression(), KNeighborsClassifier(1)]
)
def test_a_class_that_is_missing_from_a_bag(member):
    y = np.repeat(["a", "b", "c"], [24, 2, 12])
    table = np.repeat([[0.0, 0], [9, 9], [20, 0]], [24, 2, 12], axis=0) + RNG.normal(0, 0.1, (38, 2))
    model = BaggingClassifier(member, 40, max_samples=6, random_state=0).fit(table, y)
    seen = np.array([np.isin(model.classes_, y[rows]) for rows in model.estimators_samples_])
    shares = model.predict_proba(table)
    assert set(seen.sum(axis=1)) == {1, 2, 3}
    assert_allclose(shares.sum(axis=1), 1)
    assert (shares <= seen.mean(axis=0) + 1e-9).all()
    assert_allclose(np.exp(model.predict_log_proba(table)), shares, atol=1e-12)
    assert_array_equal(model.predict(table[[0, -1]]), ["a", "c"])
    if hasattr(member, "decision_function"):
        assert_array_equal(model.decision_function(table[[0, -1]]).argmax(axis=1), [0, 2])


def test_decisions_are_the_members_mean():
    model = BaggingClassifier(RidgeClassifier(), 4, random_state=0).fit(X, Y > 0)
    assert_allclose(model.decision_function(X), np.mean([one.decision_function(X) for one in model], axis=0))
    assert not hasattr(BaggingClassifier(), "decision_function")


def test_data_frames_reach_the_members():
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["size"]))
    for member in (make_pipeline(columns, Ridge()), None):
        model = BaggingRegressor(member, random_state=0).fit(FRAME, Y)
        assert model.score(FRAME, Y) > 0.85
        with pytest.raises(ValueError, match="same order"):
            model.predict(FRAME[["kind", "size", "noise"]])
    assert model.feature_importances_.argsort().tolist() == [2, 1, 0]
    with pytest.raises(ValueError, match="for bagged trees"):
        BaggingRegressor(Ridge(), categorical_features=[0]).fit(X, Y)


@pytest.mark.parametrize("member", [None, Ridge()])
def test_predictions_follow_edits_to_the_members(member):
    model = BaggingRegressor(member, 6, max_features=3, random_state=0).fit(X, Y)
    each, bags = each_prediction(model, X), model.estimators_samples_
    model.estimators_ = model.estimators_[3:]
    with pytest.raises(ValueError, match="must match"):
        model.predict(X)
    del model.estimators_features_[:3]
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(one.predict(X), each[3:].mean(axis=0))
        assert_array_equal(one.estimators_samples_, bags[3:])
    model.set_params(warm_start=True, n_estimators=5).fit(X, Y)
    assert_allclose(model.predict(X), each_prediction(model, X).mean(axis=0))
    assert len(model) == 5


def test_jobs_change_no_bit():
    with joblib.parallel_config("threading"):
        one, two = (BaggingRegressor(Ridge(), n_jobs=n, random_state=0).fit(X, Y).predict(X) for n in (1, 2))
    assert_array_equal(one, two)


class Echo(RegressorMixin, BaseEstimator):
    def fit(self, X, y, tag=None):
        self.matches_ = np.array_equal(tag, y)
        return self

    def predict(self, X, offset=0.0):
        return np.zeros(len(X)) + offset


def test_metadata_follows_the_rows():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Echo()).fit(X, Y, tag=Y)
    with sklearn.config_context(enable_metadata_routing=True):
        member = Echo().set_fit_request(tag=True).set_predict_request(offset=True)
        model = BaggingRegressor(member, 3).fit(X, Y, tag=Y)
        assert all(one.matches_ for one in model)
        assert_allclose(model.predict(X, offset=Y), Y)


@pytest.mark.parametrize(
    ("member", "precomputed", "matrix"),
    [
        (SVC(kernel="linear"), {"kernel": "precomputed"}, X @ X.T),
        (KNeighborsClassifier(), {"metric": "precomputed"}, pairwise_distances(X)),
    ],
)
def test_a_precomputed_matrix_gives_the_same_model_as_its_rows(member, precomputed, matrix):
    plain, y = BaggingClassifier(member, 25, oob_score=True, random_state=0), Y > 0
    model = clone(plain).set_params(estimator=clone(member).set_params(**precomputed))
    assert_allclose(model.fit(matrix, y).oob_decision_function_, plain.fit(X, y).oob_decision_function_)
    assert_array_equal(cross_val_predict(model, matrix, y, cv=2), cross_val_predict(plain, X, y, cv=2))
    with pytest.raises(ValueError, match="must be square"):
        model.fit(matrix[:, :50], y)
    with pytest.raises(ValueError, match="follow the rows drawn"):
        model.set_params(max_features=0.5).fit(matrix, y)


def test_naive_bayes_knows_a_category_that_its_bag_lacks():
    codes, y = np.append(np.arange(199) % 2, 2)[:, None], np.arange(200) % 2
    model = BaggingClassifier(CategoricalNB(), max_samples=40, random_state=0).fit(codes, y)
    assert_array_equal(model.predict(codes)[:-1], y[:-1])
    assert [member.class_count_.sum() for member in model] == [40] * 10


def test_the_weight_of_a_class_that_a_bag_lacks_is_left_out():
    y = np.where(Y > 0, 2, 0)
    y[0] = 1
    plain, weighted = (
        BaggingClassifier(SVC(class_weight=weights), 6, random_state=0).fit(X, y)
        for weights in (None, {1: 9})
    )
    lacking = [at for at, rows in enumerate(plain.estimators_samples_) if 0 not in rows]
    assert lacking
    for at in lacking:
        assert_array_equal(weighted[at].decision_function(X), plain[at].decision_function(X))


def test_xgboost_takes_a_bag_with_a_gap_among_its_classes():
    member = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, n_jobs=1)
    y = np.where(Y > 0, 2, 0)
    y[0] = 1
    model = BaggingClassifier(member, 6, random_state=0).fit(X, y)
    assert not all(0 in rows for rows in model.estimators_samples_)
    assert model.score(X, y) > 0.9
    assert model.feature_importances_.argmax() == 0
