"""The second layer. Its matrix holds the first's weighted mean, each member, and the table's columns."""

from typing import Any, Self

import numpy as np
from scipy import optimize, sparse, special
from sklearn.base import BaseEstimator

from ..combining.pooling import mean_of
from .features import Layout

_LEAST_PROBABILITY = 1e-5
_PULL = 10  # towards the weighted mean, in rows' worth of evidence


def stack_matrix(predictions: list[np.ndarray], weights: Any, X: Any, layout: Layout) -> np.ndarray:
    columns = X[:, : len(layout.n_levels)].toarray() if sparse.issparse(X) else X
    return np.column_stack([mean_of(predictions, weights), *predictions, columns])


def stack_layout(n_members: int, n_classes: int, layout: Layout) -> Layout:
    return Layout((0,) * (1 + n_members) * max(n_classes, 1) + layout.n_levels, 0, False)


class Mean(BaseEstimator):
    """The first layer's answer, unchanged."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X[:, : self.n_classes]


class LinearStack(BaseEstimator):
    """One coefficient of any sign for each member, on its predictions or its log-probabilities."""

    def __init__(self, n_members: int, n_classes: int) -> None:
        self.n_members, self.n_classes = n_members, n_classes

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        weight = np.ones(len(y)) if sample_weight is None else sample_weight
        (self._fit_classes if self.n_classes else self._fit_targets)(X, y, weight)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0] + self._departures(X) @ self.coef_

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return special.softmax(np.tensordot(self.coef_, self._logarithms(X), 1), axis=0).T

    def _fit_targets(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        self._centre = np.average(X[:, 0], weights=weight)
        departures = self._departures(X)
        products = departures.T * weight @ departures
        pull = np.diag(_PULL * products.diagonal() / len(y))
        self.coef_ = np.linalg.lstsq(products + pull, departures.T * weight @ (y - X[:, 0]))[0]

    def _departures(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([X[:, 0] - self._centre, X[:, 1 : 1 + self.n_members] - X[:, :1]])

    def _fit_classes(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        logarithms, start = self._logarithms(X), np.eye(1 + self.n_members)[0]
        truths = logarithms[:, y, np.arange(len(y))] @ weight

        def loss(coef: np.ndarray) -> tuple[float, np.ndarray]:
            scores = np.tensordot(coef, logarithms, 1)
            top = scores.max(axis=0)
            shares = np.exp(scores - top)
            totals = shares.sum(axis=0)
            value = (np.log(totals) + top) @ weight - coef @ truths + _PULL * np.sum((coef - start) ** 2) / 2
            expected = np.tensordot(logarithms, shares * (weight / totals))
            return value, expected - truths + _PULL * (coef - start)

        self.coef_ = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 30}).x

    def _logarithms(self, X: np.ndarray) -> np.ndarray:
        """(1 + n_members, n_classes, n_rows)."""
        shares = np.add(X[:, : (1 + self.n_members) * self.n_classes].T, _LEAST_PROBABILITY, order="C")
        return np.log(shares, out=shares).reshape(-1, self.n_classes, len(X))
