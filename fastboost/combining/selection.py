"""Forward selection with replacement (Caruana et al., 2004), over predictions that are already made."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from sklearn.utils import check_scalar

from fastboost_kernels.cpu.team import Team

from ..devices import CPU
from ..inputs.targets import at_usable_scale, read_labels, read_targets, read_weights
from ..threads import recent_thread_count
from .scoring import LEAST_PROBABILITY, LOG_LOSS, SQUARED_ERROR, as_targets, scorer_of

_SQUARED_ERRORS = None, SQUARED_ERROR, "neg_root_mean_squared_error", "r2"  # they rank ensembles alike
_BLOCK_CELLS = 2**20
_ROUNDING = 1e-12


class Bag(Protocol):
    """The members picked so far."""

    def losses(self, size: int) -> np.ndarray:
        """For each member, the loss if it joined and the bag held `size`. Only the least need be exact."""

    def add(self, member: int) -> None: ...


def select_members(
    predictions: Any,
    y: Any,
    *,
    scoring: str | Callable[..., float] | None = None,
    n_rounds: int = 50,
    sample_weight: Any = None,
    classes: Any = None,
    n_jobs: int | None = None,
    time_limit: float = math.inf,
) -> np.ndarray:
    """Weights for averaging members, chosen on their out-of-fold predictions.

    Each round adds the member, new or already picked, that most improves the mean. The best round is kept.

    Parameters
    ----------
    predictions : sequence, dict or DataFrame, with an array for each member
        Targets, (n_samples,); or probabilities, (n_samples, n_classes). Rows that are NaN for every member
        are left out.
    y : array-like of shape (n_samples,)
        The true targets or labels.
    scoring : str, callable or None, default=None
        A scikit-learn scorer. None is log loss for probabilities and squared error for targets.
    n_rounds : int, default=50
        The most picks.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the score.
    classes : array-like, default=None
        The label of each column of probabilities; by default those of y, sorted. Given two, a member may
        hold just the probability of the second, (n_samples,).
    n_jobs : int or None, default=None
        Threads; None is every core that may be used.
    time_limit : float, default=inf
        No round but the first starts after this many seconds.

    Returns
    -------
    ndarray of shape (n_members,)
        Each member's share of the picks. They sum to 1.
    """
    deadline = time.monotonic() + time_limit
    check_scalar(n_rounds, "n_rounds", Integral, min_val=1)
    members, y, classes, weight = _read(predictions, y, classes, sample_weight)
    with Team(recent_thread_count(n_jobs)) as team:
        bag, picks, n_best, best = _bag_for(scoring, members, y, classes, weight, team), [], 0, math.inf
        for size in range(1, n_rounds + 1):
            losses = bag.losses(size)
            if np.isnan(losses).any() or not np.isfinite(loss := losses.min()):
                culprit = np.isfinite(losses).argmin()
                raise ValueError(f"The score of member {culprit} is not finite. Are its predictions?")
            picks.append(int(np.argmax(losses <= loss + _ROUNDING * abs(loss))))
            if loss + _ROUNDING * abs(loss) < best:
                n_best, best = size, loss
            if time.monotonic() > deadline:
                break
            bag.add(picks[-1])
    return np.bincount(picks[:n_best], minlength=len(members)) / n_best


def _read(predictions: Any, y: Any, classes: Any, weight: Any) -> tuple[list[np.ndarray], Any, Any, Any]:
    if hasattr(predictions, "columns"):  # a DataFrame has a column for each member
        predictions = np.asarray(predictions).T
    members = list(map(np.asarray, predictions.values() if isinstance(predictions, Mapping) else predictions))
    members = [one[:, 0] if one.shape[1:] == (1,) and classes is None else one for one in members]
    members = [one if one.dtype.kind == "f" else one.astype(np.float64) for one in members]
    shapes, n_rows = {one.shape for one in members}, len(y)
    if len(shapes) != 1 or members[0].ndim not in (1, 2) or len(members[0]) != n_rows or not n_rows:
        raise ValueError(
            f"predictions must hold an array for each member, all of one shape, with a row for each of the "
            f"{n_rows} in y. It holds {len(members)}, of shapes {sorted(shapes)}."
        )
    if classes is None and members[0].ndim == 1:
        y = read_targets(y, n_rows, CPU, "y").reshape(n_rows)
    else:
        classes, y = read_labels(y, n_rows, CPU, "y", None if classes is None else np.asarray(classes))
        if (n_columns := members[0].shape[1] if members[0].ndim == 2 else 2) != len(classes):
            raise ValueError(
                f"The predictions are for {n_columns} classes, but there are {len(classes)}. Pass each "
                "column's label as classes."
            )
    weight = at_usable_scale(read_weights(weight, n_rows, CPU, "sample_weight"))
    is_left_out = np.isnan(members[0].reshape(n_rows, -1)[:, 0])
    if is_left_out.any() and all(np.isnan(one[is_left_out]).all() for one in members):
        if not len(rows := np.flatnonzero(~is_left_out)):
            raise ValueError("Every row of the predictions is NaN.")
        members, y = [one.take(rows, axis=0) for one in members], y[rows]
        weight = None if weight is None else read_weights(weight[rows], len(rows), CPU, "sample_weight")
    return members, y, classes, weight


def _bag_for(
    scoring: Any, members: list[np.ndarray], y: np.ndarray, classes: Any, weight: Any, team: Team
) -> Bag:
    if classes is not None and scoring in (None, LOG_LOSS):
        read = _truth_reader(members, y)
        return CPU.kernels("selection").LogLossBag(read, len(members), len(y), weight, team)
    if classes is None and scoring in _SQUARED_ERRORS:
        return _SquaredErrorBag(members, y, weight)
    if classes is None and scoring in (LOG_LOSS, "neg_brier_score", "roc_auc", "average_precision"):
        raise ValueError(f"scoring={scoring!r} needs probabilities: a column for each class, or classes.")
    if classes is not None and members[0].ndim == 1:
        members = [np.column_stack([1 - one, one]) for one in members]
    if classes is not None and scoring == "neg_brier_score":
        return _SquaredErrorBag(members, as_targets(y, classes), weight)
    return _ScoredBag(members, scorer_of(scoring, y, classes, weight))


def _truth_reader(members: list[np.ndarray], y: np.ndarray) -> Callable[[int, np.ndarray], None]:
    """Log loss sees only the probability that a member gives to each row's true class."""
    is_first, cells = (y == 0).astype(np.float64), np.arange(len(y)) * (members[0].size // len(y)) + y

    def read(number: int, out: np.ndarray) -> None:
        member = members[number]
        truth = member.ravel().take(cells) if member.ndim == 2 else (member - is_first) * (1 - 2 * is_first)
        if not (truth.min() >= -1e-6 and truth.max() <= 1 + 1e-6):
            raise ValueError(f"Member {number} has probabilities that are NaN or not between 0 and 1.")
        np.maximum(truth, LEAST_PROBABILITY, out=out)

    return read


class _SquaredErrorBag:
    """The products of the members' residuals hold the error of every mean, so no round reads a row."""

    def __init__(self, members: Sequence[np.ndarray], targets: np.ndarray, weight: Any) -> None:
        self._products = np.zeros((len(members), len(members)))
        n_rows = max(_BLOCK_CELLS // (len(members) * targets[0].size), 256)
        buffer = np.empty((len(members), *targets[:n_rows].shape))
        for start in range(0, len(targets), n_rows):
            rows = slice(start, start + n_rows)
            block = buffer[:, : len(targets[rows])]
            for member, residuals in zip(members, block, strict=True):
                np.subtract(member[rows], targets[rows], out=residuals)
            if weight is not None:
                block *= np.sqrt(weight[rows]).reshape(-1, *[1] * (targets.ndim - 1))
            flat = block.reshape(len(members), -1)
            with np.errstate(invalid="ignore", over="ignore"):  # the rounds name the member
                self._products += flat @ flat.T
        self._with_bag, self._within_bag = np.zeros(len(members)), 0.0

    def losses(self, size: int) -> np.ndarray:
        return (self._within_bag + 2 * self._with_bag + self._products.diagonal()) / size**2

    def add(self, member: int) -> None:
        self._within_bag += 2 * self._with_bag[member] + self._products[member, member]
        self._with_bag += self._products[member]


class _ScoredBag:
    def __init__(self, members: Sequence[np.ndarray], score: Callable[[np.ndarray], float]) -> None:
        for number, member in enumerate(members):
            if not np.isfinite(member).all():
                raise ValueError(f"The predictions of member {number} are not finite.")
        self._members, self._score, self._total = members, score, np.zeros(members[0].shape)

    def losses(self, size: int) -> np.ndarray:
        return -np.array([self._score((self._total + member) / size) for member in self._members])

    def add(self, member: int) -> None:
        self._total += self._members[member]
