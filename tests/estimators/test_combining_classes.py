"""Members whose classes are not the ensemble's: some are missing from a fold, or they are labels."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastboost

X, NUMBERS = make_blobs(120, centers=3, cluster_std=2, random_state=0)
LABELS = np.array(["ant", "bee", "cat"])[NUMBERS]


def booster(package, **parameters):
    module = pytest.importorskip(package)
    kind = module.XGBClassifier if package == "xgboost" else module.LGBMClassifier
    return kind(n_estimators=3, n_jobs=1, verbosity=0 if package == "xgboost" else -1, **parameters)


def without(number):
    """One split, whose training rows lack the class."""
    rows = np.arange(120)
    return [(rows[(number != NUMBERS) & (rows < 90)], rows[90:])]


@pytest.mark.parametrize("absent", [0, 1, 2])
@pytest.mark.parametrize(
    ("package", "parameters"),
    [
        ("xgboost", {}),
        ("xgboost", {"objective": "multi:softprob", "num_class": 3}),
        ("lightgbm", {"objective": "multiclass", "num_class": 3}),
        ("lightgbm", {"class_weight": {"ant": 1, "bee": 1, "cat": 1}}),
    ],
)
def test_boosters_learn_the_classes_that_a_fold_has(package, parameters, absent):
    member = make_pipeline(StandardScaler(), booster(package, **parameters))
    ((train, _),) = cv = without(absent)
    folds = pickle.loads(pickle.dumps(fastboost.FoldEnsembleClassifier(member, cv=cv).fit(X, LABELS)))
    seen, numbers = np.unique(LABELS[train], return_inverse=True)
    alone = make_pipeline(StandardScaler(), booster(package)).fit(X[train], numbers)
    assert_allclose(folds.predict_proba(X), np.insert(alone.predict_proba(X), absent, 0, axis=1))
    assert_array_equal(folds.set_params(voting="hard").predict(X), seen[alone.predict(X)])
    assert folds.n_features_in_ == 2


def test_a_final_booster_may_lack_a_class():
    cv = [(test, train) for train, test in without(1)]
    stack = fastboost.StackingClassifier([("bayes", GaussianNB())], booster("xgboost"), cv=cv).fit(X, LABELS)
    assert set(stack.predict(X)) == {"ant", "cat"}
    assert_array_equal(stack.classes_[stack.predict_proba(X).argmax(axis=1)], stack.predict(X))


@pytest.mark.parametrize("is_nested", [False, True])
def test_the_weight_of_a_missing_class_goes_to_no_other(is_nested):
    def probabilities(class_weight):
        member = LogisticRegression(class_weight=class_weight)
        member = fastboost.VotingClassifier([("linear", member)], voting="soft") if is_nested else member
        return fastboost.FoldEnsembleClassifier(member, cv=without(1)).fit(X, LABELS).predict_proba(X)

    assert_allclose(probabilities({"bee": 50}), probabilities(None))


@pytest.mark.parametrize("y", [LABELS, NUMBERS + 1, NUMBERS * 2])
def test_members_that_hold_a_frozen_model_learn_labels(y):
    frozen = FrozenEstimator(GaussianNB().fit(X, y))
    vote = fastboost.VotingClassifier([("frozen", frozen), ("linear", LogisticRegression())], voting="soft")
    for member in vote, CalibratedClassifierCV(frozen):
        alone, outer = clone(member).fit(X, y), fastboost.VotingClassifier([("member", member)]).fit(X, y)
        assert_array_equal(outer.predict(X), alone.predict(X))
        assert_allclose(outer.set_params(voting="soft").predict_proba(X), alone.predict_proba(X))
    stack = fastboost.StackingClassifier([("bayes", GaussianNB())]).fit(X, y)
    final = LogisticRegression().fit(stack.transform(X), y)
    stack.refit_final(FrozenEstimator(final), X, y)
    assert_array_equal(stack.predict(X), final.predict(stack.transform(X)))


@pytest.mark.parametrize(
    ("y", "reject_label"),
    [(LABELS, None), (LABELS, -1), (NUMBERS, "none"), (NUMBERS, np.nan), (NUMBERS > 0, -1)],
)
def test_rejected_rows_count_as_wrong(y, reject_label):
    members = [("bayes", GaussianNB()), ("first", DummyClassifier(strategy="constant", constant=0))]
    vote = fastboost.VotingClassifier(members, voting="majority", reject_label=reject_label).fit(X, y)
    is_right = (GaussianNB().fit(X, y).predict(X) == y) & (y == vote.classes_[0])
    assert vote.score(X, y, NUMBERS + 1) == pytest.approx(np.average(is_right, weights=NUMBERS + 1))


def test_a_booster_of_one_class_is_sure_of_it():
    booster, bees = fastboost.HistGradientBoostingClassifier(max_iter=2), np.full(120, "bee")
    vote = fastboost.VotingClassifier([("booster", booster), ("bayes", GaussianNB())], voting="soft")
    assert_array_equal(vote.fit(X, bees).predict_proba(X), np.ones((120, 1)))
    vote = fastboost.VotingClassifier([("booster", FrozenEstimator(booster.fit(X, bees)))], voting="soft")
    assert_array_equal(vote.fit(X, LABELS).predict_proba(X), [[0, 1, 0]] * 120)
