"""What a prediction costs over its bare forward passes, on the same batches.

The bare passes start from a ready tensor, include the transforms, and throw their outputs away.
"""

import time

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

pytest.importorskip("torch")
import torch
from torch import nn

from fastboost import neural

BATCH, N_CLASSES, ROUNDS = 256, 10, 9


def perceptron(n_inputs, width):
    hidden = nn.Linear(n_inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Dropout(0.2), nn.Linear(width, N_CLASSES))


def convolutional():
    blocks = [
        nn.Sequential(nn.Conv2d(n_in, n_out, 3, padding=1), nn.BatchNorm2d(n_out), nn.ReLU(), nn.MaxPool2d(2))
        for n_in, n_out in [(1, 16), (16, 32)]
    ]
    return nn.Sequential(
        *blocks,
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(128, N_CLASSES),
    )


CASES = {  # a network whose layer "4" is its last hidden one, and the shape of X
    "convolutional, 512 images": (convolutional, (512, 1, 28, 28)),
    "convolutional, one image": (convolutional, (1, 1, 28, 28)),
    "784-512-512 perceptron, 2,048 rows": (lambda: perceptron(784, 512), (2048, 1, 28, 28)),
    "64-128-128 perceptron, 8,192 rows": (lambda: perceptron(64, 128), (8192, 1, 8, 8)),
}


def snapshots(module, X, y):
    model = neural.SnapshotEnsembleClassifier(module, n_epochs=5, random_state=0).fit(X, y)
    return model.predict_proba, lambda batch: [snapshot(batch) for snapshot in model.snapshots_]


def dropout(module, X, y):
    module[-2].train()
    return neural.DropoutEnsemble(module, 10).predict_proba, lambda batch: [module(batch) for _ in range(10)]


def augmentation(module, X, y):
    views = neural.flips(vertical=True)
    return neural.AugmentedPredictor(module, views).predict_proba, lambda batch: [
        module(batch),
        *(module(view(batch)) for view in views),
    ]


def fusion(module, X, y):
    return neural.FeatureFusionClassifier(module, "4", random_state=0).fit(X, y).predict_proba, module


def fused_features(module, X, y):
    return neural.FeatureFusionClassifier(module, "4", DummyClassifier()).fit(X, y).features, module


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@pytest.mark.parametrize("case", CASES)
def test_prediction_overhead(report, case):
    build, shape = CASES[case]
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    X, X_train = rng.random(shape, np.float32), rng.random((200, *shape[1:]), np.float32)
    batches, row = torch.from_numpy(X).split(BATCH), {"case": case}
    for method in snapshots, dropout, augmentation, fused_features, fusion:
        predict, passes = method(build().eval(), X_train, np.arange(200) % N_CLASSES)

        @torch.no_grad()
        def bare(passes=passes):
            for batch in batches:
                passes(batch)

        def ours(predict=predict):
            assert len(predict(X)) == len(X)

        # In turns, so that a change in the machine's pace falls on both.
        theirs, mine = np.min([(seconds(bare), seconds(ours)) for _ in range(ROUNDS)], axis=0)
        row[method.__name__.replace("_", " ")] = f"{mine / theirs - 1:+.0%} of {1e3 * theirs:.3g} ms"
    report.add_row("Neural ensembles: prediction's cost over the bare passes", row)
