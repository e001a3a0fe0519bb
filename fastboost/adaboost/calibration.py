"""From the votes of members that saw balanced bags to probabilities at the real class balance.

SAMME's mean vote has no natural scale, and every member has seen all the rare rows. So a few more members
are fitted, each without a fold of the rows, and their votes on those folds set the scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .undersampling import Undersampling

N_FOLDS = 4
_ENOUGH_ROWS = 500  # of the rarest class, after which no more folds are fitted
_MOST_ROWS = 1000  # of a class in a fold
_LEAST_SCALE = 1e-3  # rows keep their order even if the vote tells nothing


class Calibration(NamedTuple):
    """Log probabilities are `scale` times the scores, plus `offsets`, less what makes them sum to 1."""

    scale: float
    offsets: np.ndarray

    def log_shares(self, scores: np.ndarray) -> np.ndarray:
        """`scores` is (n_rows, n_classes), or (n_rows, 1): those of class 1 of two."""
        return special.log_softmax(self.scale * _by_class(scores) + self.offsets[:, None], axis=0).T


def prior_shift(undersampling: Undersampling) -> Calibration:
    """Bayes' rule, for scores that are log probabilities at the bags' balance."""
    return Calibration(1.0, np.log(undersampling.counts / undersampling.bag_counts))


def folds(undersampling: Undersampling, seed: int) -> Iterator[tuple[Undersampling, np.ndarray]]:
    """How to draw a bag without a fold, and the fold's rows. A class's only row is in no fold."""
    rng, counts = np.random.default_rng([seed, 1]), undersampling.counts
    if np.count_nonzero(counts > 1) < 2:
        return
    held = [rng.choice(n, min(n, N_FOLDS * _MOST_ROWS) * (n > 1), replace=False) for n in counts.tolist()]
    sizes = -(-undersampling.bag_counts * (N_FOLDS - 1) // N_FOLDS)
    for fold in range(min(N_FOLDS, -(-_ENOUGH_ROWS * N_FOLDS // int(counts.min())))):
        pairs = [(rows, own[fold::N_FOLDS]) for rows, own in zip(undersampling.class_rows, held, strict=True)]
        rest = [np.delete(rows, places) for rows, places in pairs]
        drawn = {number: min(int(sizes[number]), len(rest[number])) for number in undersampling.sizes}
        whole = {number: int(size) for number, size in enumerate(sizes) if size < len(rest[number])}
        if len(rows := np.concatenate([rows[places] for rows, places in pairs])):
            yield Undersampling(rest, whole | drawn, undersampling.replace), rows


def calibrate(scores: np.ndarray, y: np.ndarray, undersampling: Undersampling) -> Calibration:
    """Minimises the log loss of held-out rows, weighted to the real balance.

    Only undersampled classes get an offset of their own, and it is drawn towards the prior shift.
    """
    counts, shift, scores = undersampling.counts, prior_shift(undersampling).offsets, _by_class(scores)
    n_held = np.bincount(y, minlength=len(counts))
    weight = (counts / np.maximum(n_held, 1))[y]
    truth = np.where(np.arange(len(counts))[:, None] == y, weight, 0.0)
    # As in Platt's scaling, one imagined row of each class, spread over all rows, keeps the scale finite.
    truth += weight / weight.sum()
    truth /= counts.min()
    weight, is_free = truth.sum(axis=0), (shift > 0) & (n_held > 0)
    spread = float((scores - scores.mean(axis=0)).std()) or 1.0
    scores, stiffness = scores / spread, 1 / counts.min()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        moves = point[1:] * is_free
        logits = point[0] * scores + (shift + moves)[:, None]
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        excess = odds * (weight / totals) - truth
        value = (weight * np.log(totals)).sum() - (truth * logits).sum() + stiffness * (moves**2).sum() / 2
        return value, np.append((excess * scores).sum(), (excess.sum(axis=1) + stiffness * moves) * is_free)

    bounds = [(_LEAST_SCALE, None)] + [(None, None)] * len(counts)
    start = np.append(1.0, np.zeros(len(counts)))
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    return Calibration(float(best[0]) / spread, shift + best[1:])


def _by_class(scores: np.ndarray) -> np.ndarray:
    """(n_classes, n_rows), since NumPy is slow along a short last axis."""
    return np.ascontiguousarray(scores.T) if scores.shape[1] > 1 else np.array([[-0.5], [0.5]]) * scores.T
