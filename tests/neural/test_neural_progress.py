import numpy as np
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.datasets import load_iris

from fastboost import HistGradientBoostingClassifier
from fastboost.neural import AugmentedPredictor, FeatureFusionClassifier, SnapshotEnsembleClassifier

X, Y = load_iris(return_X_y=True)


class Meddler:
    """It predicts, and draws random numbers."""

    def __init__(self, stop_after=None):
        self.stop_after, self.answers = stop_after, []

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        torch.rand(3)
        self.answers.append(fitted_estimator.predict_proba(X))
        return len(self.answers) == self.stop_after

    def setup(self, estimator, context): ...

    teardown = on_fit_task_begin = setup


def test_epochs_are_tasks_and_a_stop_takes_a_last_snapshot(capsys):
    model = SnapshotEnsembleClassifier(n_snapshots=2, n_epochs=4, random_state=0)
    followed = clone(model).set_params(verbose=1).set_callbacks(meddler := Meddler()).fit(X, Y)
    assert "epoch 4/4" in capsys.readouterr().err
    assert_array_equal(followed.predict_proba(X), model.fit(X, Y).predict_proba(X))
    stopped = model.set_callbacks(Meddler(3)).fit(X, Y)
    assert len(stopped.snapshots_) == 2 and len(stopped.loss_curve_) == len(stopped.learning_rates_) == 3
    assert_array_equal(stopped.predict_proba(X), meddler.answers[2])


def test_callbacks_reach_the_estimator_within(capsys):
    inner = HistGradientBoostingClassifier(max_iter=2)
    for model in FeatureFusionClassifier(torch.nn.Linear(4, 3), "", inner), AugmentedPredictor(inner, np.abs):
        model.set_callbacks(ProgressBar()).fit(X, Y)
        assert len(capsys.readouterr().out.splitlines()) == 2
