"""The sweep's data, in shapes that no kernel was tuned to, and the containers that people hold it in."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse


class Shape(NamedTuple):
    n_columns: int = 17
    n_classes: int = 2
    n_targets: int = 1
    missing: float = 0.0
    most_rows: int = 10**6
    n_queries: int = 1_000  # the test rows of a fit, and of every way out of a neighbour search

    def suits(self, estimator: str) -> bool:
        if self.n_queries < 1_000:
            return "Neighbors" in estimator
        if self.missing:  # no distance is defined, though faiss would answer
            return "Neighbors" not in estimator
        if self.n_classes > 2:
            return estimator.endswith("Classifier")
        return self.n_targets == 1 or estimator not in ("HistGradientBoostingClassifier", "NearestNeighbors")


def _with_levels(X: np.ndarray, dtype: Any) -> pd.DataFrame:
    """The rounded columns have about 25 levels, and the first has about 200. Their names are in no order."""
    frame = pd.DataFrame(X).add_prefix("x")
    frame["x0"] = (40 * frame["x0"]).clip(-100, 100).round()
    names = ["x0", *frame.columns[2::4]]
    frame[names] = frame[names].astype(int) * 7919 % 1009
    if dtype is str:
        frame[names] = "level " + frame[names].astype(str)
    return frame.astype(dict.fromkeys(names, dtype))


SHAPES = {
    "plain": Shape(),
    "one column": Shape(n_columns=1),
    "very wide": Shape(n_columns=3_000, most_rows=10_000),
    "40 classes": Shape(n_classes=40, most_rows=100_000),
    "6 targets": Shape(n_targets=6),
    "mostly NaN": Shape(missing=0.9),
    "weights": Shape(),
    "10 queries": Shape(n_queries=10),
}
CONTAINERS = {
    "float64": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "Fortran float64": np.asfortranarray,
    "Fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "integers": lambda X: (10 * X).astype(np.int64),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
    "categories": lambda X: _with_levels(X, "category"),
    "text": lambda X: _with_levels(X, str),
    "sparse": lambda X: sparse.csr_matrix(np.where(abs(X) > 1.5, X, 0)),
}


class Data(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    options: dict[str, Any]  # for fit

    def held_in(self, container: str) -> "Data":
        X, X_test = map(CONTAINERS[container], (self.X, self.X_test))
        if container == "categories":  # XGBoost refuses a level that it has not seen
            for name in X.select_dtypes("category"):
                X_test[name] = X_test[name].cat.set_categories(X[name].cat.categories)
        return self._replace(X=X, X_test=X_test)


def make_data(shape_name: str, n_rows: int, n_test: int, is_classification: bool) -> Data:
    """Skewed, rounded and smooth columns. Regression targets are positive, which every loss takes."""
    shape, rng, n = SHAPES[shape_name], np.random.default_rng(7), n_rows + n_test
    X = rng.standard_normal((n, shape.n_columns))
    a, b, c, d = (X[:, column % shape.n_columns] for column in range(4))
    signal = (a + np.sin(2 * b) + c * d)[:, None] + 0.7 * rng.standard_normal((n, shape.n_targets))
    X[:, 1::4], X[:, 2::4] = np.sinh(X[:, 1::4]), (3 * X[:, 2::4]).round()
    if shape.missing:
        X[rng.random(X.shape) < shape.missing] = np.nan
    if is_classification:
        y = np.digitize(signal, np.quantile(signal[:n_rows], np.arange(1, shape.n_classes) / shape.n_classes))
    else:
        y = np.exp(signal / 4)
    y = y if shape.n_targets > 1 else y.ravel()
    options = {"sample_weight": rng.uniform(0.1, 3, n_rows)} if shape_name == "weights" else {}
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], options)
