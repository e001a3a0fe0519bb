"""Snapshot ensembles: the schedule, the copies, the losses and the heads."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_iris, make_friedman1
from sklearn.utils import estimator_checks
from torch import nn

from fastboost.neural import SnapshotEnsembleClassifier, SnapshotEnsembleRegressor
from fastboost.neural.training import plan_run

X, Y = load_iris(return_X_y=True)
X = (X - X.mean(axis=0)).astype(np.float32)
Classifier = partial(SnapshotEnsembleClassifier, n_snapshots=2, n_epochs=4, random_state=0)
Regressor = partial(SnapshotEnsembleRegressor, n_snapshots=2, n_epochs=4, random_state=0)


class Heads(nn.Linear):
    def __init__(self, *widths):
        super().__init__(4, sum(widths))
        self.widths = widths

    def forward(self, rows):
        return super().forward(rows).split(self.widths, dim=1)


@estimator_checks.parametrize_with_checks([Classifier(), Regressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("schedule", "rates", "n_steps"),
    [
        ("cyclic", [1, 0.853553, 0.5, 0.146447] * 2, [4, 8]),
        ("cosine", [1, 0.96194, 0.853553, 0.691342, 0.5, 0.308658, 0.146447, 0.03806], [6, 8]),
        ("constant", [1] * 8, [6, 8]),
    ],
)
def test_each_step_takes_its_rate(schedule, rates, n_steps):
    line = nn.Linear(4, 1)
    nn.init.zeros_(line.bias)
    model = Regressor(
        line,
        schedule=schedule,
        learning_rate=2,
        loss=lambda head, target: -head.mean(),  # so the bias grows by the rate
        optimizer=torch.optim.SGD,
        batch_size=75,
    ).fit(X, Y)
    assert_allclose(model.learning_rates_.ravel() / 2, rates, atol=1e-6)
    assert_allclose(
        [one.bias.item() / 2 for one in model.snapshots_], [sum(rates[:n]) for n in n_steps], 1e-5
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.integers(0, 20), st.integers(1, 4))
def test_the_rate_restarts_just_after_each_snapshot(n_snapshots, n_more, n_batches):
    rates, kept = plan_run("cyclic", 0.1, n_snapshots + n_more, n_snapshots, n_batches)
    assert len(kept) == n_snapshots and kept[-1] == len(rates) == n_snapshots + n_more
    assert np.flatnonzero(rates == 0.1).tolist() == [epoch * n_batches for epoch in [0, *kept[:-1]]]


def test_snapshots_are_independent_and_averaged():
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
    before, generator = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    model = Classifier(module, predict_batch_size=7).fit(X[:129], Y[:129])
    logits = [one(torch.from_numpy(X)).detach().numpy() for one in model.snapshots_]
    assert_allclose(model.predict_proba(X), special.softmax(logits, axis=2).mean(axis=0), atol=1e-6)
    assert not np.allclose(*logits)
    places = [value.data_ptr() for one in (module, *model.snapshots_) for value in one.state_dict().values()]
    assert len(set(places)) == len(places)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_seed_repeats_building_shuffling_and_augmenting():
    def shares(**parameters):
        return Classifier(partial(nn.Linear, 4, 3), **parameters).fit(X, Y).predict_proba(X)

    def jitter(batch):
        return batch + torch.randn_like(batch)

    assert_array_equal(shares(augment=jitter), shares(augment=jitter))
    assert not np.allclose(shares(), shares(augment=jitter))
    assert not np.allclose(shares(), shares(random_state=1))


@pytest.mark.parametrize("container", [pd.DataFrame, sparse.csc_array, torch.tensor, np.asfortranarray])
def test_containers_give_the_same_model(container):
    whole = (10 * X).astype(np.int8)
    expected = Classifier().fit(whole.astype(float), Y).predict_proba(whole)
    assert_allclose(
        Classifier().fit(container(whole), torch.tensor(Y)).predict_proba(container(whole)), expected
    )


def test_the_default_network_does_not_mind_units():
    rows, y = make_friedman1(600, 5, random_state=0)
    rows, y = rows * [1e6, 1, 1e-6, 1, 1] + [0, 1e9, 0, 0, 0], 1e-7 * y + 5
    assert Regressor(n_epochs=30).fit(rows[:500], y[:500]).score(rows[500:], y[500:]) > 0.9


def test_a_class_number_that_y_lacks_keeps_its_column():
    model = Classifier(nn.Linear(4, 3), learning_rate=0.3).fit(X[Y != 1], Y[Y != 1])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X[Y != 1], Y[Y != 1]) == 1


def test_each_head_learns_its_column():
    y = np.column_stack([np.array(list("abc"))[Y], np.where(Y > 0, "yes", "no")])
    model = Classifier(Heads(3, 1), learning_rate=0.3).fit(X, y)
    assert [shares.shape for shares in model.predict_proba(X)] == [(150, 3), (150, 2)]
    assert (np.column_stack(model.predict(X)) == y).mean(axis=0).min() > 0.85
    pair, single = Regressor(Heads(2, 1), n_epochs=100, learning_rate=0.2).fit(X, X[:, :3]).predict(X)
    assert_allclose(np.column_stack([pair, single]), X[:, :3], atol=0.25)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Classifier(n_snapshots=5), "needs as many epochs"),
        (Classifier(schedule="linear"), "schedule must be one of"),
        (Classifier(nn.Linear(4, 2)), "scores 2 classes"),
        (Classifier("resnet"), "torch.nn.Module"),
        (Regressor(Heads(2, 2)), "1 columns, but"),
        (Regressor(learning_rate=1e30), "Lower learning_rate"),
    ],
)
def test_a_refused_fit_leaves_nothing(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, Y)
    assert not hasattr(model, "n_features_in_")
