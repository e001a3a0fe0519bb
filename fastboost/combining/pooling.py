"""The one place where members' predictions are averaged or voted on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

_HALF = 0.5 + 1e-12  # weights 0.1 and 0.2 against 0.3 are a tie


def mean_of(predictions: Iterable[Any], weights: Iterable[float] | None = None) -> np.ndarray:
    """In float64. Arrays are added in order and none is kept, so a generator needs the memory of two."""
    pairs = ((one, 1.0) for one in predictions) if weights is None else zip(predictions, weights, strict=True)
    total, total_weight = None, 0.0
    for one, weight in pairs:
        term = one if weight == 1 else np.multiply(one, weight, dtype=np.float64)
        if total is None:
            total = np.array(term, np.float64)
        elif np.shape(term) == total.shape:
            total += term
        else:
            raise ValueError(f"The members' predictions differ in shape: {total.shape}, {np.shape(term)}.")
        total_weight += float(weight)
    if total is None or total_weight == 0:
        raise ValueError("There is nothing to average: no members, or weights that sum to zero.")
    total /= total_weight
    return total


def one_hot(numbers: Any, n_classes: int) -> np.ndarray:
    """From class numbers of any shape to votes, with a last axis for the classes."""
    numbers = np.asarray(numbers, np.intp)
    votes = np.zeros((numbers.size, n_classes))
    votes[np.arange(numbers.size), numbers.ravel()] = 1.0
    return votes.reshape(*numbers.shape, n_classes)


def ballots(probabilities: np.ndarray) -> np.ndarray:
    """A whole vote for the likeliest class along the last axis; for the first, if there is a tie."""
    return one_hot(probabilities.argmax(axis=-1), probabilities.shape[-1])


def winners(shares: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The label with the largest mean probability or share of the vote."""
    return classes.take(shares.argmax(axis=-1))


def majority_winners(shares: np.ndarray, classes: np.ndarray, reject_label: Any) -> np.ndarray:
    """The label with over half of the vote, else `reject_label`. Unlike kinds are held as objects."""
    labels, is_rejected = winners(shares, classes), shares.max(axis=-1) <= _HALF
    if is_rejected.any():
        reject = np.asarray(reject_label)
        kinds = {classes.dtype.kind, reject.dtype.kind}
        are_alike = len(kinds) == 1 or kinds <= set("iuf")
        labels = labels.astype(np.result_type(classes, reject) if are_alike else object)
        labels[is_rejected] = reject_label
    return labels
