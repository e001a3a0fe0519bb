"""Each class within voting and stacking, cloned and pickled."""

import pickle

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from torch import nn

import fastboost
from fastboost import StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor, neural
from fastboost.combining.jobs import runs_on_our_kernels

X, Y = load_digits(n_class=3, return_X_y=True)
X, LABELS = X.reshape(-1, 1, 8, 8) / 16, Y + 1  # labels that could be taken for class numbers
EARLIER, TRAIN, TEST = slice(0, None, 3), slice(1, None, 3), slice(2, None, 3)
RUN = {"n_snapshots": 2, "n_epochs": 10, "random_state": 0}


def members(kind, y, n_outputs, output):
    module = nn.Sequential(
        nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, n_outputs)
    )
    trained = kind(module, **RUN).fit(X[EARLIER], y[EARLIER])
    network, shifts = trained.snapshots_[-1], neural.random_crops(8, 1, padding=1)
    return [
        ("snapshots", kind(**RUN)),
        ("dropout", neural.DropoutEnsemble(network, 5, output=output)),
        ("module views", neural.AugmentedPredictor(network, shifts, output=output)),
        ("estimator views", neural.AugmentedPredictor(kind(module, **RUN), shifts)),
        ("frozen views", neural.AugmentedPredictor(FrozenEstimator(trained), shifts)),
    ]


def classifiers():
    named = members(neural.SnapshotEnsembleClassifier, LABELS, 3, "logits")
    return [*named, ("fusion", neural.FeatureFusionClassifier(named[1][1].module, "1", GaussianNB()))]


@pytest.mark.parametrize("container", [np.asarray, torch.from_numpy])
def test_a_vote_is_the_mean_of_its_members_on_any_threads(container):
    named = classifiers()
    with joblib.parallel_config("threading"):
        vote = VotingClassifier(named, voting="soft", n_jobs=2).fit(container(X[TRAIN]), LABELS[TRAIN])
        shares = vote.predict_proba(container(X[TEST]))
    alone = [clone(member).fit(X[TRAIN], LABELS[TRAIN]) for _, member in named]
    assert_allclose(shares, np.mean([member.predict_proba(X[TEST]) for member in alone], axis=0))
    assert min(member.score(X[TEST], LABELS[TEST]) for member in alone) > 0.7


@pytest.mark.parametrize("container", [np.asarray, torch.from_numpy])
def test_a_stack_of_classifiers_is_cloned_and_pickled(container):
    y = np.array(["none", "zero", "one", "two"])[LABELS]
    stack = clone(StackingClassifier(classifiers(), cv=2)).fit(container(X[TRAIN]), y[TRAIN])
    assert stack.score(container(X[TEST]), y[TEST]) > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(stack)).predict_proba(X[TEST]), stack.predict_proba(X[TEST]))


def test_a_fold_may_lack_a_class():
    y = Y[TRAIN]
    stack = StackingClassifier(classifiers(), cv=[(np.flatnonzero(y != 1)[:60], np.arange(120, len(y)))])
    shares = stack.fit(X[TRAIN], y).oof_predictions_[120:].reshape(-1, 6, 3)
    is_right = shares.argmax(axis=2) == y[120:, None]
    assert is_right[y[120:] == 2].mean(axis=0).min() > 0.7


@pytest.mark.parametrize("make", [VotingRegressor, lambda named: StackingRegressor(named, Ridge(), cv=2)])
def test_regressors(make):
    model = clone(make(members(neural.SnapshotEnsembleRegressor, Y, 1, "values"))).fit(X[TRAIN], Y[TRAIN])
    assert model.score(X[TEST], Y[TEST]) > 0.6
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[TEST]), model.predict(X[TEST]))


def test_each_imports_from_the_top_level_and_is_searched_over_n_jobs():
    for _, member in classifiers():
        assert getattr(fastboost, type(member).__name__) is type(member)
        search = GridSearchCV(member, {"n_jobs": [None, 1, -1]}, cv=2, scoring="neg_log_loss", refit=False)
        scores = search.fit(X[TRAIN][:40], LABELS[TRAIN][:40]).cv_results_["mean_test_score"]
        assert np.isfinite(scores).all()
        assert_allclose(scores, scores[0], atol=1e-5)
        with pytest.raises(ValueError, match="n_jobs"):
            member.set_params(n_jobs=0).fit(X[TRAIN], LABELS[TRAIN])
    assert not hasattr(fastboost, "SnapshotEnsemble")


def test_trained_networks_join_a_weighted_vote():
    named, weight = classifiers()[1:3], 1.0 + Y[TRAIN]
    plain, weighted = (
        VotingClassifier(named, voting="soft").fit(X[TRAIN], LABELS[TRAIN], sample_weight=one)
        for one in (None, weight)
    )
    assert_array_equal(plain.predict_proba(X[TEST]), weighted.predict_proba(X[TEST]))


def test_networks_are_left_to_joblibs_processes():
    assert not runs_on_our_kernels(fastboost.SnapshotEnsembleClassifier(), None)
