"""The preprocessing that members need. Each step learns from one fold's training rows alone."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse, special
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem

from ..boosting.hist_regressor import HistGradientBoostingRegressor
from .features import Layout

_LEARNED_ROWS = 20_000  # statistics of columns come from at most this many
_BUMPS = 400
_CLASSES_THAT_PICK_TERMS = 32
_PRIOR_ROWS, _CROSS_FITS = 10, 5
_QUANTILES, _MOST_DEVIATIONS = 64, 8
_MOST_DENSE_LEVELS, _MOST_LEVELS = 100, 5_000


class Lesson(NamedTuple):
    """What a step may learn from, besides X."""

    layout: Layout
    y: np.ndarray
    weight: np.ndarray | None
    is_classification: bool
    seed: int

    def signals(self, most: int = 4) -> np.ndarray:
        """Centred columns that stand for y: the target, or whether a row is of one of the largest classes."""
        y = self.y[:, None]
        if self.is_classification:
            largest = np.argsort(-np.bincount(self.y), kind="stable")
            y = y == largest[: max(min(len(largest) - 1, most), 1)]
        return (y - np.average(y, axis=0, weights=self.weight)) / (y.std() or 1.0)


class Step(Protocol):
    def fit_transform(self, X: Any, lesson: Lesson) -> Any: ...

    def transform(self, X: Any) -> Any: ...


class PickTerms:
    """X's columns, and the terms that go most closely with y."""

    def __init__(self, n_terms: int = 200, stays_sparse: bool = False) -> None:
        self.n_terms, self.stays_sparse = n_terms, stays_sparse

    def fit_transform(self, X: Any, lesson: Lesson) -> Any:
        if sparse.issparse(X):
            first = len(lesson.layout.n_levels)
            terms = _finite(X[:, first:])
            spread = np.sqrt(np.ravel(terms.power(2).sum(axis=0)))
            signals = lesson.signals(_CLASSES_THAT_PICK_TERMS)
            strength = np.abs(terms.T @ signals).max(axis=1) / np.where(spread, spread, 1)
            self._columns = np.r_[:first, first + np.argsort(-strength, kind="stable")[: self.n_terms]]
        return self.transform(X)

    def transform(self, X: Any) -> Any:
        if not sparse.issparse(X):
            return X
        return X[:, self._columns] if self.stays_sparse else X[:, self._columns].toarray()


class TargetMeans:
    """Replaces each category by its smoothed mean of y. A training row's comes from other rows."""

    def fit_transform(self, X: np.ndarray, lesson: Lesson) -> np.ndarray:
        self._columns, self._means = lesson.layout.categorical, []
        if not self._columns:
            return X
        weight = np.ones(len(X)) if lesson.weight is None else lesson.weight / lesson.weight.mean()
        amounts = [weight, *(lesson.signals().T * weight)]
        part, encoded = np.random.default_rng(lesson.seed).integers(_CROSS_FITS, size=len(X)), []
        for column in self._columns:
            n_slots, slots = lesson.layout.n_levels[column] + 1, _slots(X[:, column])
            cells = slots * _CROSS_FITS + part
            sums = np.array([np.bincount(cells, amount, n_slots * _CROSS_FITS) for amount in amounts])
            sums = sums.reshape(len(amounts), n_slots, _CROSS_FITS)
            totals = sums.sum(axis=2, keepdims=True)
            others = (totals - sums).reshape(len(amounts), -1)
            self._means.append(totals[1:, :, 0] / (totals[0, :, 0] + _PRIOR_ROWS))
            encoded.append((others[1:] / (others[0] + _PRIOR_ROWS))[:, cells])
        return self._joined(X, encoded)

    def transform(self, X: np.ndarray) -> np.ndarray:
        pairs = zip(self._means, self._columns, strict=True)
        return self._joined(X, [means[:, _slots(X[:, c])] for means, c in pairs]) if self._columns else X

    def _joined(self, X: np.ndarray, encoded: list[np.ndarray]) -> np.ndarray:
        return np.hstack([np.delete(X, self._columns, axis=1), np.concatenate(encoded).T])


class Standardise:
    """Mean 0 and deviation 1, with outliers clipped. NaN becomes 0, and is flagged in a further column."""

    def fit_transform(self, X: np.ndarray, lesson: Lesson) -> np.ndarray:
        sample = _sample(X)
        is_missing = np.isnan(sample)
        self._flagged = np.flatnonzero(is_missing.any(axis=0))
        ordered, counts = np.sort(sample, axis=0), np.maximum(len(sample) - is_missing.sum(axis=0), 1)
        low, high = np.nan_to_num(np.take_along_axis(ordered, _positions([0.01, 0.99], counts), axis=0))
        reach = np.where(high > low, 3 * (high - low), np.inf)  # one wild value must not set the scale
        tamed = np.where(is_missing, 0, sample.clip(low - reach, high + reach))
        self._mean = tamed.sum(axis=0) / counts
        deviation = np.sqrt((np.where(is_missing, 0, tamed - self._mean) ** 2).sum(axis=0) / counts)
        self._scale = np.where(deviation > 1e-12 * np.abs(self._mean) + 1e-150, deviation, np.inf)
        return self.transform(X)

    def transform(self, X: np.ndarray) -> np.ndarray:
        scaled = ((X - self._mean) / self._scale).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        is_missing = np.isnan(scaled)
        scaled[is_missing] = 0
        return np.hstack([scaled, is_missing[:, self._flagged]]) if len(self._flagged) else scaled


class Normalise:
    """Bends each column of many values to the shape of a normal distribution."""

    def fit_transform(self, X: np.ndarray, lesson: Lesson) -> np.ndarray:
        shares, self._curves = (np.arange(_QUANTILES) + 0.5) / _QUANTILES, {}
        ordered = np.sort(_sample(X), axis=0)
        counts = np.maximum((~np.isnan(ordered)).sum(axis=0), 1)
        for number, quantiles in enumerate(np.take_along_axis(ordered, _positions(shares, counts), axis=0).T):
            values, knot = np.unique(quantiles, return_inverse=True)
            if len(values) > 2:
                self._curves[number] = values, np.bincount(knot, special.ndtri(shares)) / np.bincount(knot)
        return self.transform(X)

    def transform(self, X: np.ndarray) -> np.ndarray:
        X = X.copy()
        for number, curve in self._curves.items():
            X[:, number] = np.interp(X[:, number], *curve)
        return X


class OneHot:
    """For a linear model: standardised numbers, a column for each category, and weighted terms."""

    def fit_transform(self, X: Any, lesson: Lesson) -> Any:
        layout = self._layout = lesson.layout
        self._numbers = Standardise()
        self._numbers.fit_transform(np.delete(self._dense(X), layout.categorical, axis=1), lesson)
        if layout.n_terms:
            terms = _finite(X[:, len(layout.n_levels) :])
            self._tf_idf = TfidfTransformer(sublinear_tf=True).fit(terms) if layout.counts_terms else None
            largest = np.ravel(abs(terms).max(axis=0).toarray())
            self._scale = 1 / np.maximum(largest, 1)
        return self.transform(X)

    def transform(self, X: Any) -> Any:
        layout, dense = self._layout, self._dense(X)
        numbers = self._numbers.transform(np.delete(dense, layout.categorical, axis=1))
        widths = np.minimum([n for n in layout.n_levels if n], _MOST_LEVELS).astype(np.intp) + 1
        hot = np.minimum(_slots(dense[:, layout.categorical]), widths - 1) + (widths.cumsum() - widths)
        starts = np.arange(len(hot) + 1) * len(widths)
        levels = sparse.csr_array((np.ones(hot.size), hot.ravel(), starts), (len(hot), widths.sum()))
        if not layout.n_terms and widths.sum() <= _MOST_DENSE_LEVELS:
            return np.hstack([numbers, levels.toarray()])
        parts = [sparse.csr_array(numbers), levels]
        if layout.n_terms:
            terms = _finite(X[:, len(layout.n_levels) :])
            # Rows of length 1 would be penalised far more than the other columns.
            parts.append(5 * self._tf_idf.transform(terms) if self._tf_idf else terms.multiply(self._scale))
        return sparse.hstack(parts, "csr")

    def _dense(self, X: Any) -> np.ndarray:
        return X[:, : len(self._layout.n_levels)].toarray() if sparse.issparse(X) else X


class Emphasise:
    """For distances: keeps the columns that a small booster uses most, each stretched by that use."""

    def __init__(self, power: float, n_columns: int = 32) -> None:
        self.power, self.n_columns = power, n_columns

    def fit_transform(self, X: np.ndarray, lesson: Lesson) -> np.ndarray:
        booster = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_iter=25,
            min_samples_leaf=min(20, 1 + len(X) // 20),
            max_features=0.5,
            early_stopping=False,
            random_state=lesson.seed,
            device="cpu",
        )
        signals = _sample(lesson.signals())
        booster.fit(_sample(X), signals if signals.shape[1] > 1 else signals.ravel())
        use = booster.feature_importances_ + 1e-9
        self._columns = np.argsort(-use, kind="stable")[: self.n_columns]
        stretch = use[self._columns] ** self.power
        self._stretch = stretch / np.linalg.norm(stretch)
        return self.transform(X)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X[:, self._columns] * self._stretch


class Bumps:
    """Columns on which a linear model approximates one with a Gaussian kernel."""

    def __init__(self, gamma: float) -> None:
        self.gamma = gamma

    def fit_transform(self, X: np.ndarray, lesson: Lesson) -> np.ndarray:
        self._map = Nystroem(gamma=self.gamma, n_components=min(_BUMPS, len(X)), random_state=lesson.seed)
        return self._map.fit_transform(X)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self._map.transform(X)


class AddSlants:
    """For trees, which cut across one column at a time: adds the numeric columns' principal components."""

    def __init__(self, n_columns: int = 16) -> None:
        self.n_columns = n_columns

    def fit_transform(self, X: np.ndarray, lesson: Lesson) -> np.ndarray:
        ordered = np.sort(_sample(X), axis=0)
        is_graded = (ordered[1:] > ordered[:-1]).sum(axis=0) > 2
        is_graded[lesson.layout.categorical] = False
        self._columns, self._scaler = np.flatnonzero(is_graded)[:500], Standardise()
        scaled = self._scaler.fit_transform(_sample(X)[:, self._columns], lesson)
        self._axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -self.n_columns :]
        return self.transform(X)

    def transform(self, X: np.ndarray) -> np.ndarray:
        # Rounding hides the last bits, in which a product depends on the size of the batch.
        return np.hstack([X, (self._scaler.transform(X[:, self._columns]) @ self._axes).round(6)])


def _sample(X: np.ndarray) -> np.ndarray:
    return X[:: -(-len(X) // _LEARNED_ROWS)]


def _positions(shares: Any, counts: np.ndarray) -> np.ndarray:
    return (np.asarray(shares)[:, None] * counts).astype(np.intp)


def _slots(codes: np.ndarray) -> np.ndarray:
    """0 for a missing category."""
    return np.fmax(codes + 1, 0).astype(np.intp)


def _finite(terms: Any) -> Any:
    """In place: a slice of a sparse matrix is a copy."""
    np.nan_to_num(terms.data, copy=False)
    return terms
