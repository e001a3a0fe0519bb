"""Each row's prediction by the members that were not fitted on it."""

import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from ..devices import CPU, to_host
from .members import Origin
from .outputs import as_probabilities, squeezed

OUT_OF_BAG_ATTRIBUTES = "oob_score_", "oob_prediction_", "oob_decision_function_", "oob_importances_"
_NANOSECONDS_A_ROW = 4
_MOST_WEIGHT_UNJUDGED = 0.1
_ADVICE = (
    "Use more members or, since heavy rows are nearly always drawn, a smaller max_samples. A forest's "
    'class_weight="balanced_subsample" draws all rows alike.'
)


def checksum(y: Any) -> int:
    """Tells a later fit whether its rows are the same ones, in the same order."""
    return zlib.crc32(np.ascontiguousarray(to_host(y), np.float64).data)


def absent_rows(
    origins: Sequence[Origin], n_rows: int, n_threads: int, y_checksum: int | None = None
) -> np.ndarray:
    """As a `PackedPredictor` takes them. A tree that may have learned from any of these rows lacks none."""
    absent = np.zeros((len(origins), -(-n_rows // 8)), np.uint8)

    def mark(first: int, stop: int) -> None:
        for number, (recipe, seed, _) in enumerate(origins[first:stop], first):
            if recipe.sampling and recipe.sampling.n_rows == n_rows and recipe.y_checksum == y_checksum:
                absent[number] = np.packbits(recipe.sampling.all_counts(seed) == 0, bitorder="little")

    with CPU.kernels("team").Team(n_threads) as team:
        team.each_range(mark, len(origins), n_rows * _NANOSECONDS_A_ROW * (n_rows > 10_000))
    return absent


def weight_for_each_absence(weight: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """Heavy rows are seldom left out, so each row's weight is shared among the trees that lack it."""
    counts = np.zeros(len(weight), np.int32)
    for bits in absent:
        counts += np.unpackbits(bits, count=len(weight), bitorder="little")
    if (share := np.average(counts == 0, weights=weight)) > _MOST_WEIGHT_UNJUDGED:
        message = f"oob_importances_ ignores rows with {share:.0%} of the weight, which every tree drew. "
        warnings.warn(message + _ADVICE, UserWarning, stacklevel=2)
    return weight / np.maximum(counts, 1)


def _accuracy(y: np.ndarray, predicted: np.ndarray) -> float:
    """As scikit-learn's, whose checks take longer than a small forest's fit."""
    return float((y == predicted).reshape(len(y), -1).all(axis=1).mean())


def score_out_of_bag(
    estimator: Any, y: Any, sums: Any, counts: Any, metric: Callable[..., Any] | None
) -> None:
    """`y` is as in `Examples`. A row that every member saw is predicted as zeros, and left out of the score.

    A user's own metric gets every row, as in scikit-learn: it may hold something for each.
    """
    y, sums, counts = map(to_host, (y, sums, counts))
    if not counts.all():
        message = (
            "Some inputs do not have OOB scores. This probably means too few estimators were used to compute "
            f"any reliable oob estimates. {_ADVICE}"
        )
        warnings.warn(message, UserWarning, stacklevel=2)
    values = sums / np.maximum(counts, 1)[:, None]
    scored = slice(None) if metric else counts > 0

    def score(default: Callable[..., Any], truth: np.ndarray, predicted: np.ndarray) -> Any:
        return (metric or default)(truth[scored], predicted[scored]) if metric or counts.any() else np.nan

    if not hasattr(estimator, "classes_"):
        estimator.oob_prediction_ = squeezed(values)
        estimator.oob_score_ = score(r2_score, squeezed(y.T), estimator.oob_prediction_)
        return
    shares = as_probabilities(values, estimator.classes_)
    if len(y) > 1:
        width = max(estimator.n_classes_)
        shares = np.dstack([np.pad(one, ((0, 0), (0, width - one.shape[1]))) for one in shares])
    estimator.oob_decision_function_ = shares
    estimator.oob_score_ = score(_accuracy, squeezed(y.T).astype(np.intp), shares.argmax(axis=1))
