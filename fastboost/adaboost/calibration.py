"""From the votes of members that saw balanced bags to probabilities at the real class balance.

SAMME's mean vote has no natural scale, and every member has seen all the rare rows. So a few more members
are fitted, each without a fold of the rows, and their votes on those folds set the scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .undersampling import Undersampling

N_FOLDS = 4
_ENOUGH_ROWS = 500  # of the rarest class, after which no more folds are fitted
_MOST_ROWS = 1000  # of a class in a fold
_LEAST_SCALE = 1e-3  # rows keep their order even if the vote tells nothing
_MOST_STEPS, _LEAST_FALL = 100, 1e-7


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
    spread = float((scores - scores.mean(axis=0)).std()) or 1.0
    best = _minimise(scores / spread, truth, shift, (shift > 0) & (n_held > 0), 1 / counts.min())
    return best._replace(scale=best.scale / spread)


def _minimise(
    scores: np.ndarray, truth: np.ndarray, shift: np.ndarray, is_free: np.ndarray, stiffness: float
) -> Calibration:
    """Newton's method, with steps halved until they help. BLAS would leave threads spinning: hence einsum."""
    weight, true_totals, true_score = truth.sum(axis=0), truth.sum(axis=1), (truth * scores).sum()

    def assess(scale: float, moves: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the probabilities."""
        logits = scale * scores + (shift + moves)[:, None]
        logits -= (top := logits.max(axis=0))
        totals = np.exp(logits, out=logits).sum(axis=0)
        loss = (weight * (np.log(totals) + top)).sum() - scale * true_score - (true_totals * moves).sum()
        return loss + stiffness * (moves**2).sum() / 2, np.divide(logits, totals, out=logits)

    scale, moves = 1.0, np.zeros(len(shift))
    loss, shares = assess(scale, moves)
    for _ in range(_MOST_STEPS):
        mass, mean = shares * weight, np.einsum("kn,kn->n", shares, scores)
        totals, centred = mass.sum(axis=1), scores - mean
        slope, slopes = (
            (weight * mean).sum() - true_score,
            (totals - true_totals + stiffness * moves) * is_free,
        )
        coupling = np.einsum("kn,kn->k", mass, centred) * is_free
        hessian = (np.diag(totals) - np.einsum("kn,jn->kj", mass, shares)) * np.outer(is_free, is_free)
        hessian += stiffness * np.eye(len(shift))
        # The offsets' step if the scale stays, and what a unit of the scale's step adds to it.
        alone, along = np.linalg.solve(hessian, -np.column_stack([slopes, coupling])).T
        curvature = np.einsum("kn,kn,kn->", mass, centred, centred) + coupling @ along
        step = max(-(slope + coupling @ alone) / max(curvature, 1e-12), _LEAST_SCALE - scale)
        steps = alone + step * along
        while -(slope * step + slopes @ steps) > _LEAST_FALL:
            if (trial := assess(scale + step, moves + steps))[0] < loss:
                break
            step, steps = step / 2, steps / 2
        else:
            break
        (loss, shares), scale, moves = trial, scale + step, moves + steps
    return Calibration(float(scale), shift + moves)


def _by_class(scores: np.ndarray) -> np.ndarray:
    """(n_classes, n_rows), since NumPy is slow along a short last axis."""
    return np.ascontiguousarray(scores.T) if scores.shape[1] > 1 else np.array([[-0.5], [0.5]]) * scores.T
