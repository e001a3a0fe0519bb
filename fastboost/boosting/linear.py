"""L2Boost with componentwise linear learners: each round fits a line on the one column that helps most.

Residuals are never formed. Their products with the columns fall by a column of the Gram matrix each round,
so X is read again only when a new column enters the model.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LinearRegression

from fastboost_kernels.boosting import Rows
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table

from ..devices import CPU, DeviceError, check_device_name, device_for, returned_like
from ..inputs.schema import Schema
from .model import Finish
from .stages import member_table

_COLUMNS_A_PASS = 32  # a pass is bound by memory, so the likeliest next columns come nearly free
_MOST_CACHED = 2**24  # values of the Gram matrix, unless X has more
_Line = tuple[int, float, float, float]  # a column, its mean, its slope, and that per standard deviation


class _DenseColumns:
    """Centred, and scaled by `scale`. `shares` are the rows' weights, and sum to 1."""

    def __init__(self, X: np.ndarray, shares: np.ndarray) -> None:
        low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
        _check_finite([low, high])
        self.scale, self._roots = _power_of_two(high - low), np.sqrt(shares)
        self.n_at_once = _COLUMNS_A_PASS
        self._X = X - low  # a constant column becomes exactly zero
        self._X *= self.scale
        mean = shares @ self._X
        self._X -= mean
        self._X *= self._roots[:, None]
        self.mean, self.variance = low + mean / self.scale, np.einsum("ij,ij->j", self._X, self._X)

    def covariances(self, centred: np.ndarray) -> np.ndarray:
        return (centred * self._roots) @ self._X

    def gram(self, columns: np.ndarray) -> np.ndarray:
        return self._X.T @ self._X if len(columns) == len(self.mean) else self._X[:, columns].T @ self._X


class _SparseColumns:
    """The same, with the means taken off the products. A column with a zero has no large offset to cancel."""

    n_at_once = 1

    def __init__(self, X: Any, shares: np.ndarray) -> None:
        X = sparse.csc_array(X, dtype=np.float64)
        _check_finite(X.data)
        counts, (n_rows, n_columns) = np.diff(X.indptr), X.shape
        column = np.arange(n_columns).repeat(counts)
        shift, size, is_full = np.zeros(n_columns), np.zeros(n_columns), counts == n_rows
        shift[is_full] = X.data[X.indptr[:-1][is_full]]
        X.data -= shift[column]
        np.maximum.at(size, column, abs(X.data))
        self.scale = _power_of_two(size)
        X.data *= self.scale[column]
        self._by_column, self._by_row, self._shares = X, X.tocsr(), shares
        self._mean, stored_shares = shares @ X, shares[X.indices]
        share_of_zeros = np.where(is_full, 0, 1 - np.bincount(column, stored_shares, n_columns)).clip(0)
        squares = np.bincount(column, stored_shares * (X.data - self._mean[column]) ** 2, n_columns)
        self.mean, self.variance = shift + self._mean / self.scale, squares + share_of_zeros * self._mean**2

    def covariances(self, centred: np.ndarray) -> np.ndarray:
        return (centred * self._shares) @ self._by_column - self._mean * (centred @ self._shares)

    def gram(self, columns: np.ndarray) -> np.ndarray:
        X, column = self._by_column, columns[0]
        stored = slice(X.indptr[column], X.indptr[column + 1])
        rows = X.indices[stored]
        products = (X.data[stored] * self._shares[rows]) @ self._by_row[rows]
        return (products - self._mean * self._mean[column])[None]


class LinearPath:
    """Round r adds `rate * slopes[r] * (x[columns[r]] - means[r])` to the baseline."""

    def __init__(self, schema: Schema, baseline: float, rate: float) -> None:
        if not schema.all_numeric:
            raise ValueError("estimator='linear' takes no categorical columns. One-hot encode them.")
        if rate >= 2:
            raise ValueError(f"estimator='linear' diverges unless learning_rate is below 2. Got {rate}.")
        self._schema, self._baseline, self._rate = schema, baseline, rate

    def rounds(self, rows: Rows) -> Iterator[_Line]:
        X = _matrix(rows.table) if rows.index is None else _matrix(rows.table)[rows.index]
        weight = np.ones(rows.n_rows) if rows.weight is None else rows.weight / rows.weight.max()
        design = (_SparseColumns if rows.table.is_sparse else _DenseColumns)(X, weight / weight.sum())
        residuals = rows.y[0] - self._baseline
        unit = _power_of_two(abs(residuals).max())
        for column, correlation, norm in _pursue(
            design, residuals * unit, self._rate, max(X.size, _MOST_CACHED)
        ):
            yield column, design.mean[column], correlation * norm * (design.scale[column] / unit), correlation

    def with_rounds(self, lines: list[_Line]) -> "LinearPath":
        path = copy.copy(self)
        path._take(lines)
        return path

    def _take(self, lines: list[_Line]) -> None:
        self._columns, self._means, self._slopes, correlations = map(np.array, zip(*lines, strict=True))
        self.n_rounds, self._gains = len(lines), correlations**2
        self.coef = np.bincount(self._columns, self._rate * self._slopes, self._schema.n_columns)
        self.intercept = float(self._baseline - self._rate * self._slopes @ self._means)
        if not np.isfinite(self.intercept):
            raise ValueError("Boosting overflowed. Bring X and y to closer scales.")

    def predict(self, estimator: Any, X: Any, link: Link, finish: Finish) -> np.ndarray:
        return returned_like(self._read(estimator, X) @ self.coef + self.intercept, X)

    def staged(self, estimator: Any, X: Any, link: Link, finish: Finish) -> Iterator[np.ndarray]:
        used, places = np.unique(self._columns, return_inverse=True)
        matrix, raw = self._read(estimator, X)[:, used], self._baseline
        matrix = sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix
        for place, slope, mean in zip(places, self._slopes, self._means, strict=True):
            values = matrix[:, [place]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, place]
            raw = raw + self._rate * slope * (values - mean)
            yield returned_like(raw.copy(), X)

    def members(self) -> np.ndarray:
        lines = [LinearRegression() for _ in range(self.n_rounds)]
        for line, column, slope, mean in zip(lines, self._columns, self._slopes, self._means, strict=True):
            line.coef_, line.n_features_in_ = np.zeros(len(self.coef)), len(self.coef)
            line.coef_[column], line.intercept_ = slope, -slope * mean
        return member_table(lines, 1)

    def importances(self) -> np.ndarray:
        gains = np.bincount(self._columns, self._gains, len(self.coef))
        return gains / (gains.sum() or 1.0)

    def _read(self, estimator: Any, X: Any) -> Any:
        require_cpu(estimator, X)
        X = _matrix(self._schema.table(X, estimator, CPU))
        _check_finite(X.data if sparse.issparse(X) else X)
        return X


def require_cpu(estimator: Any, X: Any) -> None:
    if (device := device_for(estimator.device, X)) != "cpu":
        check_device_name(device)
        raise DeviceError(f"estimator='linear' runs only on the CPU, not on {device!r}. Pass device='cpu'.")


def _pursue(
    design: Any, residuals: np.ndarray, rate: float, most_cached: int
) -> Iterator[tuple[int, float, float]]:
    """Each round's column, its slope per standard deviation, and what standardises it."""
    varies = design.variance > 0
    norm = np.divide(1, np.sqrt(design.variance), out=np.zeros(len(varies)), where=varies)
    slopes = design.covariances(residuals) * norm
    gram: dict[int, np.ndarray] = {}
    while True:
        sizes = abs(slopes)
        best = int(sizes.argmax())
        if best not in gram:
            if len(gram) * len(norm) > most_cached:
                gram.clear()
            sizes[list(gram)] = -1
            n_new = min(design.n_at_once, len(norm) - len(gram))
            new = np.sort((-sizes).argsort(kind="stable")[:n_new]) if n_new > 1 else np.array([best])
            gram.update(zip(new.tolist(), design.gram(new) * norm * norm[new, None], strict=True))
        yield best, slopes[best], norm[best]
        slopes -= rate * slopes[best] * gram[best]


def _matrix(table: Table) -> Any:
    if hasattr(table.source, "ndim"):
        return table.source
    return np.array(
        [values if lookup is None else lookup[values] for values, lookup in table.source], float
    ).T


def _power_of_two(size: Any) -> Any:
    """What brings a size near 1, so that its square neither overflows nor vanishes."""
    return np.ldexp(1.0, -np.frexp(size)[1].clip(-1000, 1000))


def _check_finite(values: Any) -> None:
    if not np.isfinite(values).all():
        raise ValueError("Input X contains NaN or infinity, which estimator='linear' does not take.")
