"""Dropout, augmentation and fusion, against values worked out by hand."""

import copy
import operator

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import estimator_checks
from torch import nn

from fastboost import neural
from fastboost.neural import AugmentedPredictor, DropoutEnsemble, FeatureFusionClassifier
from fastboost.neural.running import heads_of

IMAGES = np.random.default_rng(0).normal(size=(40, 2, 4, 4)).astype(np.float32)
ROWS, Y = IMAGES.reshape(40, -1), np.where(IMAGES[:, 0].mean(axis=(1, 2)) > 0, "up", "down")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows):
        return self.function(self, rows)


# A function's address would be in the tests' names, which all of the suite's processes must agree on.
UNCHANGED = operator.itemgetter(slice(None))


@estimator_checks.parametrize_with_checks(
    [
        AugmentedPredictor(KNeighborsClassifier(1), UNCHANGED),
        AugmentedPredictor(LinearRegression(), UNCHANGED),
        FeatureFusionClassifier(nn.Identity(), "", RidgeClassifier()),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "module",
    [
        nn.Dropout(0.2, inplace=True),
        Function(lambda self, rows: nn.functional.dropout(rows, 0.2, self.training)),
    ],
)
def test_dropout_has_the_mean_and_spread_of_its_coin(module):
    rows = torch.tensor([[1.0, -4.0]])
    mean, spread = DropoutEnsemble(module.eval(), 2000, output="values").predict_spread(rows)
    assert_allclose(mean, [[1, -4]], rtol=0.04)
    assert_allclose(spread, [[0.5, 2]], rtol=0.07)  # x * sqrt(p / (1 - p))


def test_each_head_is_combined_on_its_own():
    logits = iter(torch.tensor([[[1.0, 1.0]], [[1.0, 3.0]]]).log())
    module = Function(lambda self, rows: (next(logits), torch.zeros(1, 1)))
    means, spreads = DropoutEnsemble(module, 2).predict_spread(ROWS[:1])
    assert_allclose(means, [[[0.375, 0.625]], [[0.5, 0.5]]], 1e-6)
    assert_allclose(spreads, [[[0.125, 0.125]], [[0, 0]]], 1e-6)


@pytest.mark.parametrize(
    "make",
    [
        DropoutEnsemble,
        lambda module: AugmentedPredictor(module, neural.random_crops(4, padding=1)),
        lambda module: FeatureFusionClassifier(module, "2", LogisticRegression()),
    ],
)
def test_the_module_and_the_generator_are_left_as_found(make):
    last = nn.utils.parametrizations.spectral_norm(nn.Linear(32, 2))
    module = nn.Sequential(nn.BatchNorm2d(2), nn.Dropout().eval(), nn.Flatten(), last)
    state, modes = copy.deepcopy(module.state_dict()), [layer.training for layer in module.modules()]
    generator, model = torch.get_rng_state(), make(module).fit(IMAGES, Y)
    assert_array_equal(model.predict_proba(IMAGES), model.predict_proba(torch.from_numpy(IMAGES).double()))
    with pytest.raises(ValueError):
        model.predict(IMAGES[..., None])
    assert [layer.training for layer in module.modules()] == modes
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)


def test_dropout_follows_its_seed_and_warns_if_there_is_none():
    first, second = (DropoutEnsemble(nn.Dropout(), random_state=seed).predict_proba(ROWS) for seed in (0, 1))
    assert not np.allclose(first, second)
    with pytest.warns(UserWarning, match="any dropout"):
        DropoutEnsemble(nn.Identity()).predict(ROWS)


def test_whole_numbers_reach_an_embedding_as_they_are():
    bag = nn.EmbeddingBag.from_pretrained(torch.tensor([[1.0], [10.0], [100.0]]), mode="sum")
    model = AugmentedPredictor(bag, lambda words: words[:, :1], output="values")
    assert model.predict(np.array([[0, 2], [1, 1]], np.uint8)).tolist() == [51, 15]


@pytest.mark.parametrize(
    ("transforms", "expected"),
    [
        (neural.flips(), [[2, 1, 0], [5, 4, 3], [8, 7, 6]]),
        (neural.flips(False, True), [[6, 7, 8], [3, 4, 5], [0, 1, 2]]),
        (neural.flips(True, True), np.array([[16, 15, 14], [13, 12, 11], [10, 9, 8]]) / 3),
        (neural.fixed_crops(1), [[(0 + 2 + 6 + 8 + 4) / 5]]),
        (neural.fixed_crops((1, 3)), [[3, 4, 5]]),
        (neural.fixed_crops(1, padding=1), [[4 / 5]]),
        (neural.scales([1 / 3]), [[4]]),
        (lambda batch: (batch.add_(1), 3 * batch), 2 * np.arange(1, 10).reshape(3, 3)),
    ],
)
def test_views(transforms, expected):
    image = np.arange(9, dtype=np.float32).reshape(1, 3, 3)
    model = AugmentedPredictor(nn.Identity(), transforms, original=False, output="values")
    assert_allclose(model.predict(image).ravel(), np.ravel(expected), 1e-6)
    assert image[0, 0, 0] == 0


def test_random_crops_reach_every_place_whatever_the_batches():
    model = AugmentedPredictor(nn.Flatten(), neural.random_crops(1, 400), original=False, output="values")
    pixels = np.eye(4).reshape(4, 2, 2)
    assert_allclose(shares := model.predict(pixels), 0.25, atol=0.07)
    assert_array_equal(model.set_params(batch_size=3).predict(pixels), shares)


@pytest.mark.parametrize(("voting", "share", "label"), [("soft", 1.7 / 3, "up"), ("hard", 1 / 3, "down")])
def test_soft_and_hard_votes(voting, share, label):
    views = [lambda batch: batch - 0.5] * 2
    model = AugmentedPredictor(nn.Identity(), views, voting=voting, output="probabilities")
    model.fit([[0.9], [0.9]], ["up", "down"])
    assert_allclose(model.predict_proba([[0.9]]), [[1 - share, share]], 1e-6)
    assert model.predict([[0.9]]) == [label]


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_an_estimator_sees_flat_rows_of_mirror_images(estimator):
    model = AugmentedPredictor(estimator, image_shape=(2, 4, 4), batch_size=16).fit(pd.DataFrame(ROWS), Y)
    scores = np.array(
        [model.model_.decision_function(rows) for rows in (ROWS, IMAGES[..., ::-1].reshape(40, -1))]
    )
    expected = special.expit(scores) if hasattr(estimator, "predict_proba") else scores > 0
    assert_allclose(model.predict_proba(ROWS)[:, 1], expected.mean(axis=0), 1e-5)
    trained = AugmentedPredictor(model.model_, image_shape=(2, 4, 4))
    assert_array_equal(trained.predict(ROWS), model.predict(ROWS))


def test_a_function_gets_a_frame_and_a_torch_layer_a_tensor():
    frame = pd.DataFrame({"a": [0.0, 1, 2], "b": [1.0, 0, 4]}, index=[9.5, 7, 8])
    line = FrozenEstimator(LinearRegression().fit(frame, frame.a))
    model = AugmentedPredictor(line, lambda rows: rows.assign(a=rows.b), batch_size=2).fit(frame, frame.a)
    assert_allclose(model.predict(frame), [0.5, 0.5, 3])
    model = AugmentedPredictor(LinearRegression(), nn.ReLU()).fit([[0], [1]], [0, 1])
    assert_allclose(model.predict([[-2.0], [2.0]]), [-1, 2])


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("mean", lambda images: images.mean(axis=(2, 3))),
        ("max", lambda images: images.max(axis=(2, 3))),
        ("flatten", lambda images: images.reshape(40, -1)),
        (lambda output: [head[:, 0, 1] for head in heads_of(output)], lambda images: images[:, 0, 1]),
    ],
)
def test_fused_features(pooling, pool):
    first = nn.Sequential(nn.Identity(), nn.ReLU(inplace=True))
    second = Function(lambda self, rows: (2 * rows, -rows))
    model = FeatureFusionClassifier(
        [first, second], [["1", "0"], ""], RidgeClassifier(), pooling=pooling, batch_size=16
    )
    expected = np.hstack([pool(one) for one in (IMAGES.clip(0), IMAGES, 2 * IMAGES, -IMAGES)])
    assert_allclose(model.fit(IMAGES, Y).features(IMAGES), expected, atol=1e-6)
    scores = RidgeClassifier().fit(expected, Y).decision_function(expected)
    assert_allclose(model.set_params(batch_size=1).decision_function(IMAGES), scores, atol=1e-3)


def test_fusion_boosts_by_default_and_outlives_changes_to_the_network():
    module = nn.Conv2d(2, 3, 1)
    model = FeatureFusionClassifier(module, "").fit(IMAGES, Y)
    features = model.features(IMAGES)
    nn.init.zeros_(module.weight)
    assert_array_equal(model.features(IMAGES), features)
    assert type(model.estimator_).__module__.startswith("fastboost.boosting")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FeatureFusionClassifier(nn.Sequential(nn.ReLU()), "relu"), r"no layer 'relu'.*\['', '0'\]"),
        (FeatureFusionClassifier([nn.ReLU()] * 3, [[""], [""]]), "each of the 3 networks"),
        (FeatureFusionClassifier(nn.Flatten(0), ""), "rows on its first axis"),
        (FeatureFusionClassifier(nn.ReLU(), "", pooling="sum"), "pooling must be"),
        (DropoutEnsemble(nn.Dropout()), "scores 32 classes"),
        (DropoutEnsemble(nn.Dropout(), 0), "n_passes"),
        (DropoutEnsemble(nn.Dropout(), output="probabilities"), "not probabilities"),
        (DropoutEnsemble(RidgeClassifier()), "torch.nn.Module"),
        (AugmentedPredictor(nn.Identity()), "pass image_shape"),
        (AugmentedPredictor(nn.Identity(), ["flip"]), "functions"),
        (AugmentedPredictor(nn.Identity(), neural.fixed_crops(5), image_shape=(2, 4, 4)), "does not fit"),
        (AugmentedPredictor(nn.Identity(), neural.scales(), image_shape=(2, 4, 4)), "differ in shape"),
    ],
)
def test_refusals(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(ROWS, Y)
    assert not hasattr(model, "n_features_in_")
