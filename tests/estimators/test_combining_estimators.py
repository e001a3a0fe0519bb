"""Voting, stacking, blending, fold ensembles and greedy ensembles."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import ensemble
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import fastboost

X, NUMBERS = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
LABELS, TARGETS = np.array(["ant", "bee", "cat"])[NUMBERS], X[:, 0] + np.sin(3 * X[:, 1])
CLASSIFIERS = [("linear", LogisticRegression()), ("bayes", GaussianNB())]
REGRESSORS = [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3, random_state=0))]
FAMILIES = ["Voting", "Stacking", "Blending", "FoldEnsemble", "GreedyEnsemble"]


def make(name, members, **parameters):
    if name.startswith("Blending"):
        parameters.setdefault("random_state", 0)
    return getattr(fastboost, name)(members[0][1] if name.startswith("Fold") else members, **parameters)


class Memory(RegressorMixin, BaseEstimator):
    """X's first column numbers the rows. It tells whether it saw a row, and the last row that it saw."""

    fits = Counter()  # noqa: RUF012

    def __init__(self, tells="seen"):
        self.tells = tells

    def fit(self, X, y, sample_weight=None, tags=None):
        self.X_, self.weight_, self.tags_ = X, sample_weight, tags
        Memory.fits[self.tells] += 1
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.X_[:, 0]) if self.tells == "seen" else np.full(len(X), self.X_.max())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
@pytest.mark.parametrize("family", FAMILIES)
def test_check_estimator(family, kind):
    tree = getattr(fastboost, "DecisionTree" + kind)(random_state=0)
    folds = {"cv": 3} if family in ("FoldEnsemble", "GreedyEnsemble") else {}
    check_estimator(make(family + kind, [("tree", tree)], **folds))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("VotingClassifier", {}),
        ("VotingClassifier", {"voting": "soft", "weights": [1, 3, 9]}),
        ("VotingRegressor", {"weights": [2, 1, 9]}),
        ("StackingClassifier", {"passthrough": True}),
        ("StackingClassifier", {"stack_method": "predict", "cv": 3}),
        ("StackingRegressor", {"cv": KFold(4, shuffle=True, random_state=0)}),
    ],
)
def test_swap_ins_agree_with_scikit_learn(name, parameters):
    members, y = (CLASSIFIERS, LABELS) if "Class" in name else (REGRESSORS, TARGETS)
    frame, weight = pd.DataFrame(X, columns=list("abcdef")), np.arange(150) % 3 + 1
    ours, theirs = (
        getattr(module, name)([*members, ("gone", "drop")], **parameters).fit(frame, y, sample_weight=weight)
        for module in (fastboost, ensemble)
    )
    assert isinstance(ours, type(theirs))
    assert {key for key in vars(theirs) if not key.startswith("_")} <= set(dir(ours))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    for method in ("predict", "predict_proba", "decision_function", "transform"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(ours, method):
            got, expected = getattr(ours, method)(frame), getattr(theirs, method)(frame)
            (assert_array_equal if got.dtype.kind == "U" else assert_allclose)(got, expected)


@pytest.mark.parametrize(
    "cv", [3, RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), ShuffleSplit(3, random_state=0)]
)
@pytest.mark.parametrize("name", ["StackingRegressor", "GreedyEnsembleRegressor", "FoldEnsembleRegressor"])
def test_no_row_is_predicted_by_a_model_that_saw_it(name, cv):
    rows = np.arange(150.0)[:, None]
    assert np.nanmax(make(name, [("memory", Memory())], cv=cv).fit(rows, TARGETS).oof_predictions_) == 0


def test_no_future_row_reaches_a_past_one():
    rows, members = np.arange(150.0)[:, None], [("memory", Memory("last"))]
    stack = fastboost.StackingRegressor(members, Memory(), cv=TimeSeriesSplit(4), passthrough=True)
    stack.fit(rows, TARGETS, sample_weight=rows[:, 0])
    latest, row = stack.final_estimator_.X_.T
    assert (latest < row).all()
    assert_array_equal(row, np.arange(30, 150))
    assert_array_equal(stack.final_estimator_.weight_, row)
    assert np.isnan(stack.oof_predictions_[:30]).all()


def test_every_layer_keeps_groups_whole():
    groups = np.arange(150) % 6
    rows, members = groups[:, None].astype(float), [("memory", Memory())]
    inner = fastboost.StackingRegressor(members, cv=3)
    second = fastboost.StackingRegressor([("mean", DummyRegressor())], cv=GroupKFold(6))
    stack = fastboost.StackingRegressor([("inner", inner)], second, cv=2).fit(rows, groups, groups=groups)
    assert stack.estimators_[0].oof_predictions_.max() == 0
    assert_allclose(stack.final_estimator_.oof_predictions_[:, 0], (15 - groups) / 5)


def test_groups_reach_an_automatic_ensemble():
    groups = np.arange(60) % 6
    rows, auto = groups[:, None] * 1.0, fastboost.AutoEnsembleRegressor(time_limit=None, cv=2, random_state=0)
    vote = fastboost.VotingRegressor([("auto", auto)]).fit(rows, TARGETS[groups], groups=groups)
    auto.fit(rows, TARGETS[groups], groups=groups)
    assert_array_equal(vote.estimators_[0].oof_predictions_, auto.oof_predictions_)


def test_groups_reach_ensembles_in_pipelines_and_searches():
    groups = np.arange(150) % 6
    members = [("inner", make_pipeline("passthrough", fastboost.FoldEnsembleRegressor(Memory(), cv=2)))]
    search = GridSearchCV(DummyRegressor(), {}, cv=GroupKFold(6), scoring="neg_mean_absolute_error")
    stack = fastboost.StackingRegressor(members, search, cv=2).fit(groups[:, None], groups, groups=groups)
    assert stack.estimators_[0][-1].oof_predictions_.max() == 0
    assert stack.final_estimator_.best_score_ == pytest.approx(-1.8)


def test_validation_weights_need_a_tested_row_with_weight():
    vote = fastboost.VotingRegressor(REGRESSORS, weights="validation", cv=TimeSeriesSplit(2))
    with pytest.raises(ValueError, match="tested rows"):
        vote.fit(X, TARGETS, sample_weight=np.arange(150) < 50)


@pytest.mark.parametrize("name", ["StackingRegressor", "GreedyEnsembleRegressor"])
def test_routed_metadata_follows_the_rows(name):
    rows = np.arange(150.0)[:, None]
    with sklearn.config_context(enable_metadata_routing=True):
        model = make(name, [("memory", Memory().set_fit_request(tags="ids"))], cv=GroupKFold(2), refit=False)
        metadata = {"ids": rows[:, 0], "groups": np.arange(150) % 2}
        outer = cross_validate(model, rows, TARGETS, cv=2, params=metadata, return_estimator=True)
    for fold_model in outer["estimator"][0].estimators_[0]:
        assert_array_equal(fold_model.tags_, fold_model.X_[:, 0])
        assert np.ptp(fold_model.tags_ % 2) == 0


@pytest.mark.parametrize(("refit", "n_fits"), [(True, 4), (False, 3)])
def test_another_final_estimator_refits_no_member(refit, n_fits):
    Memory.fits.clear()
    stack = fastboost.StackingRegressor([*REGRESSORS, ("memory", Memory())], cv=3, refit=refit).fit(
        X, TARGETS
    )
    stack.refit_final(KNeighborsRegressor(), X, TARGETS)
    assert Memory.fits["seen"] == n_fits
    assert_array_equal(stack.predict(X), clone(stack).fit(X, TARGETS).predict(X))
    with pytest.raises(ValueError, match="y is not the same"):
        stack.refit_final(Ridge(), X[::-1], TARGETS[::-1])


def test_without_refit_the_fold_models_are_averaged():
    stack = fastboost.StackingRegressor(REGRESSORS, cv=3, refit=False).fit(X, TARGETS)
    expected = np.mean([Ridge().fit(X[rows], TARGETS[rows]).predict(X) for rows, _ in KFold(3).split(X)], 0)
    assert_allclose(stack.transform(X)[:, 0], expected)
    assert_allclose(fastboost.FoldEnsembleRegressor(Ridge(), cv=3).fit(X, TARGETS).predict(X), expected)


def test_log_odds_are_finite_and_members_without_probabilities_decide():
    y = NUMBERS == 0
    members = [CLASSIFIERS[0], ("sure", KNeighborsClassifier(1)), ("ridge", RidgeClassifier())]
    stack = fastboost.StackingClassifier(members, stack_method="logit").fit(X, y)
    expected = special.logit(cross_val_predict(LogisticRegression(), X, y, method="predict_proba")[:, 1])
    assert_allclose(stack.oof_predictions_[:, 0], expected)
    assert np.isfinite(stack.transform(X)).all()
    assert stack.stack_method_ == ["logit", "logit", "decision_function"]


def test_blending_keeps_the_holdout_from_its_members():
    rows = np.arange(150.0)[:, None]
    blend = fastboost.BlendingRegressor([("memory", Memory())], Memory(), passthrough=True).fit(rows, TARGETS)
    (member,), held_out = blend.estimators_[0], blend.final_estimator_.X_[:, 1]
    assert len(held_out) == 30
    assert sorted([*member.X_[:, 0], *held_out]) == list(range(150))


def test_a_class_that_the_final_estimator_never_saw_keeps_its_column():
    y = np.where(np.arange(150) < 5, "aardvark", LABELS)
    stack = fastboost.StackingClassifier(CLASSIFIERS, cv=TimeSeriesSplit(3)).fit(X, y)
    assert stack.predict_proba(X)[:, 0].max() == 0
    for scores in stack.predict_proba(X), stack.decision_function(X):
        assert_array_equal(stack.classes_[scores.argmax(axis=1)], stack.predict(X))


def test_multilabel_probabilities_are_those_of_presence():
    rows, y = make_multilabel_classification(n_classes=3, random_state=0)
    stack = fastboost.StackingClassifier([("near", KNeighborsClassifier())], KNeighborsClassifier()).fit(
        rows, y
    )
    assert_array_equal(stack.predict_proba(rows) > 0.5, stack.predict(rows))


def constant(label):
    return DummyClassifier(strategy="constant", constant=label)


@pytest.mark.parametrize(("weights", "expected"), [(None, "none"), ([2, 1, 1], "none"), ([1, 3, 1], "bee")])
def test_a_majority_needs_over_half_the_weight(weights, expected):
    members = [(str(number), constant(number)) for number in range(3)]
    vote = fastboost.VotingClassifier(members, voting="majority", weights=weights, reject_label="none")
    assert set(vote.fit(X, LABELS).predict(X)) == {expected}


@pytest.mark.parametrize("voting", ["hard", "majority"])
def test_fold_models_vote(voting):
    tree = DecisionTreeClassifier(max_features=1, max_depth=2, random_state=0)
    folds = fastboost.FoldEnsembleClassifier(tree, cv=4, voting=voting, reject_label=-1).fit(X, NUMBERS)
    counts = sum(np.eye(3)[model.predict(X)] for model in folds.estimators_)
    is_rejected = (counts.max(axis=1) <= 2) & (voting == "majority")
    assert is_rejected.any() == (voting == "majority")
    assert_array_equal(folds.predict(X), np.where(is_rejected, -1, counts.argmax(axis=1)))


@pytest.mark.parametrize("voting", ["hard", "soft", None])
def test_validation_weights_see_through_a_member_that_memorises(voting):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 12))
    y = rows.sum(axis=1) + rng.normal(size=400)
    if voting:
        members = [("good", LogisticRegression()), ("deep", DecisionTreeClassifier(random_state=0))]
        vote = fastboost.VotingClassifier(members, voting=voting, weights="validation").fit(rows, y > 0)
    else:
        members = [("good", LinearRegression()), ("deep", DecisionTreeRegressor(random_state=0))]
        vote = fastboost.VotingRegressor(members, weights="validation").fit(rows, y)
        assert_allclose(vote.predict(rows), vote.transform(rows) @ vote.weights_)
    assert vote.weights_[0] > 4 * vote.weights_[1]
    assert vote.weights_.sum() == pytest.approx(1)
    assert vote.oof_predictions_.shape == (400, 2)


@pytest.mark.parametrize("labels", [LABELS, NUMBERS + 1])
@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_fitted_members_vote_in_their_own_labels(labels, voting, is_frozen):
    fitted = GaussianNB().fit(X[NUMBERS < 2], labels[NUMBERS < 2])
    members = [("bayes", FrozenEstimator(fitted) if is_frozen else fitted)]
    vote = fastboost.VotingClassifier(members, voting=voting, cv=None if is_frozen else "prefit")
    assert_array_equal(vote.fit(X[NUMBERS > 0], labels[NUMBERS > 0]).predict(X), fitted.predict(X))


@pytest.mark.parametrize("name", ["VotingClassifier", "StackingClassifier", "GreedyEnsembleClassifier"])
def test_prefit_members_must_be_fitted(name):
    with pytest.raises(NotFittedError, match="'linear'"):
        make(name, CLASSIFIERS, cv="prefit").fit(X, LABELS)


@pytest.mark.parametrize("refit", [True, False])
def test_greedy_drops_and_never_refits_unused_members(refit):
    Memory.fits.clear()
    members = [("useless", Memory("last")), *REGRESSORS]
    greedy = fastboost.GreedyEnsembleRegressor(members, cv=3, refit=refit, n_rounds=8).fit(X, TARGETS - 99)
    assert greedy.weights_[0] == 0
    assert (len(greedy.estimators_), greedy.named_estimators_.useless) == (2, "drop")
    assert Memory.fits["last"] == 3
    each = [np.mean([one.predict(X) for one in np.atleast_1d(entry)], axis=0) for entry in greedy.estimators_]
    assert_allclose(greedy.predict(X), greedy.weights_[1:] @ each)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("form", ["pandas", "polars", "sparse", "text"])
def test_members_get_X_as_it_was_given(family, form):
    columns = {"word": list(LABELS), "noise": X[:, 5]}
    tree = fastboost.DecisionTreeClassifier(random_state=0)
    table, member = {
        "pandas": (pd.DataFrame(columns, index=np.arange(150)[::-1]).astype({"word": "category"}), tree),
        "polars": (pl.DataFrame(columns), tree),
        "sparse": (sparse.coo_array(np.eye(3)[NUMBERS]), tree),
        "text": ([f"an {word}" for word in LABELS], make_pipeline(CountVectorizer(), MultinomialNB())),
    }[form]
    model = make(family + "Classifier", [("member", member)]).fit(table, pd.Series(LABELS))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), LABELS)
    assert list(getattr(model, "feature_names_in_", [])) == list(getattr(table, "columns", []))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_passthrough_keeps_categories(frame):
    table, final = frame({"word": list(LABELS), "noise": X[:, 5]}), fastboost.DecisionTreeClassifier()
    stack = fastboost.StackingClassifier(
        [("blind", DummyClassifier())],
        final,
        passthrough=True,
        cv=ShuffleSplit(2, test_size=0.5, random_state=0),
    )
    assert_array_equal(stack.fit(table, LABELS).predict(table), LABELS)
    assert list(stack.transform(table).columns) == list(stack.get_feature_names_out())


def test_a_failed_fit_leaves_the_model_as_it_was():
    stack = fastboost.StackingClassifier(CLASSIFIERS).fit(X, LABELS)
    before = stack.predict(X)
    with pytest.raises(ValueError, match="Member 'linear' failed in fit: Input X contains NaN"):
        stack.fit(X * np.nan, NUMBERS)
    assert_array_equal(stack.predict(X), before)


def test_a_member_that_takes_no_weights_is_named():
    with pytest.raises(TypeError, match=r"does not support sample weights.*'near'"):
        make("VotingRegressor", [("near", KNeighborsRegressor())]).fit(X, TARGETS, sample_weight=np.ones(150))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("labels", [LABELS, NUMBERS + 1])
def test_class_weights_are_keyed_by_label(family, labels):
    def predictions(y, key):
        members = [("linear", make_pipeline(LogisticRegression(class_weight={key: 50})))]
        return make(family + "Classifier", members).fit(X, y).predict(X)

    classes = np.unique(labels)
    assert_array_equal(predictions(labels, classes[1]), classes[predictions(NUMBERS, 1)])
