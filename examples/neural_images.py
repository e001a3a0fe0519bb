"""A small convolutional network beside each way to make an ensemble of it, all trained for equally long."""

import argparse
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from torch import nn

from fastboost import neural


def fashion_mnist(folder):
    def read(name, header):
        path = folder / name
        data = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    images = [read(f"{part}-images-idx3-ubyte", 16).reshape(-1, 1, 28, 28) for part in ("train", "t10k")]
    labels = [read(f"{part}-labels-idx1-ubyte", 8) for part in ("train", "t10k")]
    return *(one / np.float32(255) for one in images), *labels


def digits(seed):
    X, y = load_digits(return_X_y=True)
    return train_test_split(X.reshape(-1, 1, 8, 8) / 16, y, test_size=0.5, stratify=y, random_state=seed)


def network():
    def block(n_in, n_out):
        return nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, padding=1), nn.BatchNorm2d(n_out), nn.ReLU(), nn.MaxPool2d(2)
        )

    return nn.Sequential(
        block(1, 16),
        block(16, 32),
        nn.Flatten(),
        nn.LazyLinear(64),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(64, 10),
    )


def trial(X, X_test, y, y_test, n_epochs, seed):
    side = X.shape[-1]
    (shift,) = neural.random_crops(side, 1, padding=1)

    def trained(**run):
        model = neural.SnapshotEnsembleClassifier(
            network, n_epochs=n_epochs, augment=shift, random_state=seed, **run
        )
        return model.fit(X, y)

    ordinary = trained(schedule="cosine", n_snapshots=3)
    single = ordinary.snapshots_[-1]
    models = {
        "one network": neural.AugmentedPredictor(single, []),
        "last 3 epochs": ordinary,
        "3 cyclic snapshots": trained(n_snapshots=3),
        "30 dropout passes": neural.DropoutEnsemble(single, random_state=seed),
        "5 shifted crops": neural.AugmentedPredictor(
            single, neural.fixed_crops(side, padding=1), original=False
        ),
        "fused layers, boosted": neural.FeatureFusionClassifier(single, ["1", "4"], random_state=seed).fit(
            X, y
        ),
    }
    for name, model in models.items():
        shares = model.predict_proba(X_test)
        yield name, 100 * np.mean(shares.argmax(axis=1) != y_test), log_loss(y_test, shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="Fashion-MNIST's IDX files; by default, digits")
    parser.add_argument("--epochs", type=int, default=45)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments, rows = parser.parse_args(), []
    for seed in arguments.seeds:
        data = fashion_mnist(arguments.folder) if arguments.folder else digits(seed)
        rows += trial(*data, arguments.epochs, seed)
    results = pd.DataFrame(rows, columns=["method", "error %", "log loss"])
    print(results.groupby("method", sort=False).agg(["mean", "std"]).round(3))


if __name__ == "__main__":
    main()
