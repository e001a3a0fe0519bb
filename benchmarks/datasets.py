"""The tables that every model family is measured on. Shapes and seeds are fixed: add sets, never edit one."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error
from sklearn.model_selection import train_test_split

REGRESSION = 0  # in place of a number of classes
_GENERATED_TEST_ROWS = 50_000


class Dataset(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_classes: int

    def loss(self, predictions: np.ndarray) -> float:
        """Squared error of predicted test values, or log loss of probabilities."""
        if self.n_classes == REGRESSION:
            return mean_squared_error(self.y_test, predictions)
        predictions = predictions.astype(np.float64)
        if predictions.ndim == 2:
            predictions /= predictions.sum(axis=1, keepdims=True)
        return log_loss(self.y_test, predictions, labels=range(self.n_classes))

    def squared_loss(self, predictions: np.ndarray) -> float:
        """Squared error, or the Brier score summed over classes: finite where a probability is zero."""
        if self.n_classes == REGRESSION:
            return self.loss(predictions)
        return brier_score_loss(self.y_test, predictions, labels=range(self.n_classes), scale_by_half=False)


REAL = {
    "german_credit": 2,
    "concrete": REGRESSION,
    "segment": 7,
    "sms_spam": 2,
    "wine_quality": REGRESSION,
    "bike_sharing": REGRESSION,
    "bank_marketing": 2,
    "protein": REGRESSION,
    "adult": 2,
    "covertype_sample": 7,
    "diabetes130": 2,
    "skin": 2,
    "beijing_pm25": REGRESSION,
    "covertype": 7,
}

# A maker returns a table, and some numeric columns that it determines, from which the target is drawn.
Maker = Callable[[np.random.Generator, int, int], tuple[Any, np.ndarray]]
_MOST_CAUSES = 24


def _dense(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[Any, np.ndarray]:
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    return X, X[:, :: -(-n_columns // _MOST_CAUSES)]


def _levels(rng: np.random.Generator, n_rows: int, n_levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes with Zipf's frequencies, and each row's level effect."""
    frequency = 1 / np.arange(1, n_levels + 1)
    codes = rng.choice(n_levels, n_rows, p=rng.permutation(frequency / frequency.sum()))
    return codes, rng.standard_normal(n_levels, np.float32)[codes]


def _one_hot(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[Any, np.ndarray]:
    codes, effects = zip(*(_levels(rng, n_rows, 10) for _ in range(n_columns // 10)), strict=True)
    return np.hstack([np.eye(10, dtype=np.float32)[column] for column in codes]), np.column_stack(effects)


def _categorical(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[Any, np.ndarray]:
    sizes = np.geomspace(3, 250, n_columns).astype(int)
    codes, effects = zip(*(_levels(rng, n_rows, size) for size in sizes), strict=True)
    X = pd.DataFrame({f"c{number}": pd.Categorical(column) for number, column in enumerate(codes)})
    return X, np.column_stack(effects)


def _sparse(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[Any, np.ndarray]:
    """About 30 values a row, in columns with Zipf's frequencies, like words in documents."""
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), 36)
    columns = _levels(rng, len(rows), n_columns)[0].astype(np.int32)
    X = sparse.csr_matrix((rng.random(len(rows), np.float32), (rows, columns)), (n_rows, n_columns))
    causes = X @ rng.standard_normal((n_columns, 8), np.float32)
    return X, (causes - causes.mean(axis=0)) / causes.std(axis=0)


def _pixels(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[Any, np.ndarray]:
    """Square images of smooth blots, in 256 shades and mostly black, like handwritten digits."""
    side, causes = math.isqrt(n_columns), rng.standard_normal((n_rows, 12), np.float32)
    blots = ndimage.gaussian_filter(rng.standard_normal((12, side, side), np.float32), (0, 2, 2))
    X = causes @ (blots / np.linalg.norm(blots, axis=0)).reshape(12, -1)
    X += 0.3 * rng.standard_normal(X.shape, np.float32)
    return (200 * (X - 0.85)).clip(0, 255).round(), causes


GENERATED: dict[str, tuple[Maker, int, int, int]] = {  # training rows, columns, classes
    "dense_1k_x8": (_dense, 1_000, 8, REGRESSION),
    "dense_10k_x20": (_dense, 10_000, 20, 2),
    "dense_100k_x100": (_dense, 100_000, 100, REGRESSION),
    "dense_1m_x28": (_dense, 1_000_000, 28, 2),
    "dense_5m_x8": (_dense, 5_000_000, 8, 2),
    "wide_2k_x500": (_dense, 2_000, 500, REGRESSION),
    "wide_20k_x1000": (_dense, 20_000, 1_000, 2),
    "one_hot_100k_x200": (_one_hot, 100_000, 200, 2),
    "categorical_200k_x20": (_categorical, 200_000, 20, 2),
    "sparse_100k_x1000": (_sparse, 100_000, 1_000, 2),
    "classes5_100k_x30": (_dense, 100_000, 30, 5),
    "classes26_20k_x16": (_dense, 20_000, 16, 26),
}
NAMES = [*REAL, *GENERATED]
GENERATED["pixels_30k_x784"] = _pixels, 30_000, 784, 10  # only for the families that name it
GENERATED["dense_5m_x28"] = _dense, 5_000_000, 28, 2


def _signal(rng: np.random.Generator, causes: np.ndarray) -> np.ndarray:
    """Slopes, waves and products of pairs, with unit variance."""
    signal = causes @ rng.standard_normal(causes.shape[1], np.float32) / causes.shape[1] ** 0.5
    for _ in range(3):
        a, b, c = (causes[:, column] for column in rng.choice(causes.shape[1], 3, replace=False))
        signal += 0.5 * (np.sin(2 * a) + b * c)
    return (signal - signal.mean()) / signal.std()


def _generate(make: Maker, n_rows: int, n_columns: int, n_classes: int) -> Dataset:
    rng = np.random.default_rng([n_rows, n_columns, n_classes])
    X, causes = make(rng, n_rows + _GENERATED_TEST_ROWS, n_columns)
    if n_classes == REGRESSION:
        y = _signal(rng, causes) + 0.5 * rng.standard_normal(len(causes))
    else:
        y = np.argmax([2 * _signal(rng, causes) + rng.gumbel(size=len(causes)) for _ in range(n_classes)], 0)
    return Dataset(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], n_classes)


def read(name: str, folder: Path) -> Dataset:
    """A real set with its columns as they are stored."""
    X, n_classes = pd.read_parquet(folder / f"{name}.parquet"), REAL[name]
    y = X.pop("target").to_numpy(np.int64 if n_classes else np.float64)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.2, random_state=0, stratify=y if n_classes else None
    )
    return Dataset(X, y, X_test, y_test, n_classes)


@functools.lru_cache(maxsize=1)
def load(name: str, folder: Path) -> Dataset:
    data = _generate(*GENERATED[name]) if name in GENERATED else read(name, folder)
    if name != "sms_spam":
        return data
    words = TfidfVectorizer()
    return data._replace(
        X=words.fit_transform(data.X.iloc[:, 0]), X_test=words.transform(data.X_test.iloc[:, 0])
    )
