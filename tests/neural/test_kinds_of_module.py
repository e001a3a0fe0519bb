"""Modules as people write them: sequence layers, their own statistics, 16-bit floats, auxiliary heads."""

from functools import partial

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn
from torch.nn import functional

from fastboost import neural
from fastboost.neural import AugmentedPredictor, DropoutEnsemble

STEPS = np.random.default_rng(0).normal(size=(12, 5, 4)).astype(np.float32)
ROWS, Y = STEPS[:, 0], np.arange(12) % 2
PIXELS = np.random.default_rng(0).integers(256, size=(12, 1, 4, 4), dtype=np.uint8)
Snapshots = partial(neural.SnapshotEnsembleClassifier, n_snapshots=2, n_epochs=4, random_state=0)
Fusion = partial(neural.FeatureFusionClassifier, layers="", estimator=LogisticRegression())
EACH_KIND = pytest.mark.parametrize(
    "make", [Snapshots, DropoutEnsemble, partial(AugmentedPredictor, transforms=torch.neg), Fusion]
)


class Network(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            (self.register_buffer if isinstance(part, torch.Tensor) else self.add_module)(name, part)

    def forward(self, rows):
        return self.function(self, rows)


@pytest.mark.parametrize(
    "module",
    [
        nn.Dropout1d(),
        nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        Network(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(4, 4, 2, batch_first=True, dropout=0.5)),
        Network(lambda self, x: self.a(x, x, x)[0], a=nn.MultiheadAttention(4, 2, 0.5, batch_first=True)),
        Network(lambda self, x: functional.dropout(x + self.shift, 0.5, self.training), shift=torch.ones(4)),
    ],
)
def test_every_kind_of_dropout_is_on(module):
    assert DropoutEnsemble(module.eval(), output="values").predict_spread(STEPS)[1].min() > 0


@pytest.mark.parametrize("fails", [False, True])
def test_a_layers_own_statistics_are_used_and_kept(fails):
    def centred(self, rows):
        if self.training:
            self.centre.add_(1)
            self.count = self.count + 1
        if fails:
            raise KeyError
        return self.dropout(rows) * 0 + self.centre

    module = Network(centred, centre=torch.ones(1), count=torch.tensor(0), dropout=nn.Dropout()).eval()
    with pytest.raises(KeyError) if fails else pytest.warns(UserWarning, match="same output"):
        assert (DropoutEnsemble(module, output="values").predict(ROWS) == 1).all()
    assert (module.centre, module.count) == (1, 0)
    assert not any(layer.training for layer in module.modules())


def test_a_wrapper_may_share_its_mode_with_the_network():
    class Wrapper(nn.Sequential):  # as torch.compile's does
        training = property(lambda self: self[0].training, lambda self, on: setattr(self[0], "training", on))

    module = nn.Sequential(nn.Dropout()).eval()
    module.__class__ = Wrapper
    assert DropoutEnsemble(module, output="values").predict_spread(ROWS)[1].min() > 0
    assert_array_equal(AugmentedPredictor(module.train(), [], output="values").predict(ROWS), ROWS)


@EACH_KIND
def test_a_module_that_always_draws_repeats_and_leaves_the_generator(make):
    module = Network(lambda self, rows: self.line(functional.dropout(rows)), line=nn.Linear(4, 2))
    generator, model = torch.get_rng_state(), make(module).fit(ROWS, Y)
    assert_array_equal(model.predict_proba(ROWS), model.predict_proba(ROWS))
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(weight.grad is None for weight in module.parameters()) and torch.is_grad_enabled()


@EACH_KIND
def test_n_jobs_sets_the_threads_of_a_prediction(make):
    def counting(self, rows):
        counts.append(torch.get_num_threads())
        return self.layers(rows)

    counts, module = [], Network(counting, layers=nn.Sequential(nn.Linear(4, 2), nn.Dropout()))
    model = make(module, n_jobs=2).fit(ROWS, Y)
    model.predict(ROWS)
    assert (counts[-1], torch.get_num_threads()) == (min(2, joblib.cpu_count()), 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("make", [Snapshots, partial(AugmentedPredictor, transforms=neural.scales()), Fusion])
def test_other_floats_give_about_the_same(make, dtype):
    module = nn.Sequential(
        nn.Conv2d(1, 8, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2)
    )
    expected = make(module).fit(PIXELS / 255, Y).predict_proba(PIXELS / 255)
    model = make(module.to(dtype)).fit(PIXELS / 255, Y)
    assert_allclose(model.predict_proba(PIXELS / 255), expected, atol=0.01)
    assert all(one[0].weight.dtype == dtype for one in getattr(model, "snapshots_", []))


@pytest.mark.parametrize("dtype", ["u1", ">u2", "u4", "i8", "g"])
def test_an_estimators_images_may_be_of_any_dtype(dtype):
    line = make_pipeline(FunctionTransformer(lambda images: images[:, 0, 0, :2]), LinearRegression())
    model = AugmentedPredictor(line, neural.scales() + neural.flips()).fit(PIXELS / 1, Y)
    assert_allclose(model.predict(PIXELS.astype(dtype)), model.predict(PIXELS / 1), atol=1e-5)


def test_pixels_are_floats_beside_an_embedding_and_views_may_be_a_list():
    module = Network(lambda self, images: images.mean((1, 2, 3)), places=nn.Embedding(1, 1))
    model = AugmentedPredictor(module, lambda images: [2 * images, 3 * images], output="values")
    assert_allclose(model.predict(PIXELS), 2 * PIXELS.mean((1, 2, 3)))


def test_a_lone_row_may_be_squeezed():
    module = Network(lambda self, rows: rows[:, :1].squeeze())
    assert_array_equal(
        AugmentedPredictor(module, [], output="values", batch_size=11).predict(ROWS), ROWS[:, 0]
    )


@pytest.mark.parametrize("make", [Snapshots, Fusion])
def test_a_module_may_hold_tensors_from_its_last_pass(make):
    module = nn.utils.spectral_norm(nn.Linear(4, 2))
    module(torch.from_numpy(ROWS))
    assert make(module).fit(ROWS, Y).predict_proba(ROWS).shape == (12, 2)


def test_a_head_that_only_training_has_is_trained():
    def with_auxiliary(self, rows):
        return (self.main(rows), self.auxiliary(rows)) if self.training else self.main(rows)

    module = Network(with_auxiliary, main=nn.Linear(4, 2), auxiliary=nn.Linear(4, 2))
    model = Snapshots(module).fit(ROWS, Y)
    assert model.predict(ROWS).shape == (12,)
    assert not torch.equal(model.snapshots_[0].auxiliary.weight, module.auxiliary.weight)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_training_takes_a_closure_optimiser_whatever_the_callers_mode(context):
    with context():
        model = Snapshots(optimizer=torch.optim.LBFGS, learning_rate=0.1).fit(ROWS, Y)
    assert model.score(ROWS, Y) == 1


@pytest.mark.parametrize(
    ("layer", "steps_of"),
    [
        (nn.Linear(4, 3), lambda layer, x: layer(x)),
        (nn.LSTM(4, 3, batch_first=True), lambda layer, x: layer(x)[0]),
        (nn.GRU(4, 3), lambda layer, x: layer(x.transpose(0, 1))[0].transpose(0, 1)),
        (
            nn.MultiheadAttention(4, 2, batch_first=True),
            lambda layer, x: layer(x, x, x, need_weights=False)[0],
        ),
        (nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), lambda layer, x: layer(x)),
    ],
)
def test_sequences_are_pooled_over_their_steps(layer, steps_of):
    module = Network(lambda self, x: steps_of(self.layer, x), layer=layer).eval()
    features = Fusion(module, layers="layer", batch_size=5).fit(STEPS, Y).features(STEPS)
    assert_allclose(features, module(torch.from_numpy(STEPS)).detach().mean(1), atol=1e-5)


def test_fusion_stops_after_the_last_run_of_its_layers():
    ends, twice = [], nn.Softplus()
    module = nn.Sequential(twice, twice, Network(lambda self, rows: ends.append(len(rows))))
    features = Fusion(module, layers="0", batch_size=5).fit(ROWS, Y).features(ROWS)
    assert_allclose(features, np.log(np.hstack([1 + np.exp(ROWS), 2 + np.exp(ROWS)])), 1e-5)
    assert ends == [5]
    with pytest.raises(ValueError, match=r"no layer 2.*\['', '0', '1', '2'\]"):
        Fusion(module, layers=2).fit(ROWS, Y)
