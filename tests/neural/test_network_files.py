"""Networks in model files."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch import nn

import fastboost as fb
from fastboost.model_files import UnsavableError, UntrustedTypesError
from fastboost.neural import fixed_crops, flips

X = np.random.default_rng(0).normal(size=(40, 2, 4, 4)).astype(np.float32)
Y = np.array(["no", "yes"])[(X[:, 0, 0, 0] > 0) * 1]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps, self.head = nn.LSTM(16, 3, batch_first=True), nn.Linear(3, 2)

    def forward(self, batch):
        return self.head(self.steps(batch.flatten(2))[0][:, -1])


def _layers():
    layers = nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(27, 2)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def _reopened(model, folder, **options):
    fb.save(model, folder / "model")
    return fb.load(folder / "model", **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: fb.SnapshotEnsembleClassifier(n_snapshots=2, n_epochs=2),
        lambda: fb.SnapshotEnsembleClassifier(_layers(), n_snapshots=2, n_epochs=2),
        lambda: fb.DropoutEnsemble(_layers().bfloat16(), random_state=0),
        lambda: fb.AugmentedPredictor(_layers(), flips() + fixed_crops(4, 1)),
        lambda: fb.FeatureFusionClassifier(_layers(), "2"),
    ],
)
def test_pytorchs_own_layers_need_no_trust(make, tmp_path):
    model = make().fit(X, Y)
    loaded = _reopened(model, tmp_path)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.fit(X, Y).classes_, model.classes_)


def test_a_regressor(tmp_path):
    model = fb.SnapshotEnsembleRegressor(n_snapshots=2, n_epochs=2).fit(X, X[:, 0, 0])
    assert_array_equal(_reopened(model, tmp_path).predict(X), model.predict(X))


def test_a_programs_own_module_needs_trust(tmp_path):
    model = fb.SnapshotEnsembleClassifier(Recurrent(), n_snapshots=2, n_epochs=2).fit(X, Y)
    with pytest.raises(UntrustedTypesError, match="Recurrent"):
        _reopened(model, tmp_path)
    assert_array_equal(
        _reopened(model, tmp_path, trusted=[Recurrent]).predict_proba(X), model.predict_proba(X)
    )


def test_tensors_keep_their_layout_and_tied_weights_stay_tied(tmp_path):
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.weight = first.weight
    tensors = [torch.ones(2, 3, 4).permute(1, 2, 0), torch.tensor(3), torch.zeros(0, 2), torch.ones(4)[::2]]
    first, second, found = _reopened((first, second, tensors), tmp_path)
    assert first.weight is second.weight and first.weight.requires_grad
    assert all(map(torch.equal, found, tensors)) and found[0].stride() == tensors[0].stride()


def test_a_lambda_is_refused(tmp_path):
    with pytest.raises(UnsavableError, match=r"model\.module"):
        fb.save(fb.SnapshotEnsembleClassifier(lambda: nn.Linear(2, 2)), tmp_path / "model")
