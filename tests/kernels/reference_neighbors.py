"""The distances of `fastboost_kernels.neighbors` in plain NumPy, and tables that are hard to search."""

import numba
import numpy as np

from fastboost_kernels.cpu.neighbors.roots import root_of
from fastboost_kernels.neighbors import NEAR_COSINE, SMALLEST_SUM, Metric


@numba.vectorize
def minkowski_root(total, p):
    """The kernels' own, which is tested against exact decimals: NumPy's last bit would make other ties."""
    return root_of(total, p) if total == total else total


def ordered_sum(terms):
    return terms.cumsum(axis=-1)[..., -1]


def lane_sum(terms):
    whole, lanes = terms.shape[-1] & -8, np.zeros((*terms.shape[:-1], 8))
    for first in range(0, whole, 8):
        lanes += terms[..., first : first + 8]
    for _ in range(3):
        lanes = lanes[..., ::2] + lanes[..., 1::2]
    return ordered_sum(np.concatenate([lanes, terms[..., whole:]], axis=-1))


def unit_rows(rows):
    rows = rows / np.abs(rows).max(axis=1, keepdims=True)
    return np.nan_to_num(rows / np.sqrt(ordered_sum(rows * rows))[:, None])


@np.errstate(all="ignore")
def all_distances(queries, rows, metric, p=2.0, is_sparse=False):
    queries, rows = queries.astype(float), rows.astype(float)
    if metric == Metric.COSINE:
        queries, rows = unit_rows(queries), unit_rows(rows)
        far = np.minimum(1 - ordered_sum(queries[:, None] * rows), 2)
        return np.where(far < NEAR_COSINE, lane_sum((queries[:, None] - rows) ** 2) / 2, far)
    gaps = np.abs(queries[:, None] - rows)
    widest = gaps.max(axis=2)
    if metric == Metric.SQUARED:
        return lane_sum(gaps * gaps)
    if metric in (Metric.MANHATTAN, Metric.CHEBYSHEV):
        return lane_sum(gaps) if metric == Metric.MANHATTAN else widest

    def is_safe(total):
        return (total >= SMALLEST_SUM) & (total <= 1 / SMALLEST_SUM)

    p = 2 if metric == Metric.EUCLIDEAN else p
    total = lane_sum(gaps**p)
    if is_sparse:
        apart = ordered_sum(queries**2)[:, None] + ordered_sum(rows**2)
        total = np.where((ordered_sum(queries[:, None] * rows) == 0) & is_safe(apart), apart, total)
    root = np.sqrt if metric == Metric.EUCLIDEAN else lambda sums: minkowski_root(sums, float(p))
    rescued = root(lane_sum((gaps / widest[..., None]) ** p)) * widest
    return np.where(is_safe(total), root(total), np.where(np.isnan(rescued), widest, rescued))


def _some(rng, X, share):
    return rng.random(X.shape) < share


def _clusters(rng, X, count):
    return rng.normal(size=(count, X.shape[1]))[rng.integers(count, size=len(X))]


# Each takes a generator and standard normal values.
TABLES = {
    "normal": lambda rng, X: X,
    "offset": lambda rng, X: X + 1e12,
    "two clouds": lambda rng, X: X + 1e9 * _clusters(rng, X, 2),
    "clouds": lambda rng, X: X + 10 ** rng.uniform(2, 12) * _clusters(rng, X, rng.integers(2, 30)),
    "scales": lambda rng, X: X * 10 ** rng.uniform(-8, 8, X.shape[1]),
    "sentinels": lambda rng, X: np.where(_some(rng, X, 0.01), -(10 ** rng.uniform(3, 308)), X),
    "heavy tails": lambda rng, X: X * np.exp(5 * rng.normal(size=(len(X), 1))),
    "huge": lambda rng, X: X.clip(-3, 3) * 10 ** rng.choice([150.0, 200, 307.7]),
    "tiny": lambda rng, X: X * 10 ** -rng.choice([150.0, 200, 305, 320]),
    "grid": lambda rng, X: X.round(),
    "decimals": lambda rng, X: X.round() / 10,
    "mostly zero": lambda rng, X: X * _some(rng, X, 0.1),
    "flags": lambda rng, X: _some(rng, X, 0.1) * 1.0,
    "copies": lambda rng, X: _clusters(rng, X, rng.integers(1, 40)),
    "near copies": lambda rng, X: _clusters(rng, X, 12) + X * 10 ** -rng.uniform(2, 16),
    # From the centre, all rows are as far as the grid can tell.
    "sphere": lambda rng, X: unit_rows(X) * (1 + 1e-5 * X[:, :1]) * (np.arange(len(X)) > 3)[:, None],
    # Every coordinate is rounded the same way.
    "diagonal": lambda rng, X: np.repeat(rng.random((len(X), 1)) ** 4, X.shape[1], axis=1),
}
