"""Asking a fitted member, with its classes lined up against the ensemble's."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ..devices import to_host
from .classes import class_numbers
from .pooling import one_hot


@contextlib.contextmanager
def blamed(name: str, occasion: str) -> Iterator[None]:
    """Names the member in any error, which keeps its type and traceback."""
    try:
        yield
    except Exception as error:
        blame = f"Member {name!r} failed {occasion}"
        if len(error.args) <= 1 and all(isinstance(text, str) for text in error.args):
            error.args = (": ".join([blame, *error.args]),)
        if blame not in str(error):
            error.add_note(blame)
        raise


def is_frozen(member: Any) -> bool:
    """Whether `fit` leaves it as it is."""
    return is_frozen(member[-1]) if isinstance(member, Pipeline) else isinstance(member, FrozenEstimator)


def answer(member: Any, X: Any, method: str, classes: np.ndarray | None = None) -> np.ndarray:
    """What a member says of X, in float64. Given the ensemble's `classes`, it has a column for each.

    `method` is one of the member's, or "votes" for its labels one-hot, or "shares" for its probabilities if
    it has any and its votes otherwise. A decision between two classes is one column, as a 1-D array.
    """
    if classes is None:
        return _unaligned(member, X, method)
    if method == "votes" or (method == "shares" and not hasattr(member, "predict_proba")):
        return one_hot(class_numbers(member, np.ravel(to_host(member.predict(X))), classes), len(classes))
    seen = class_numbers(member, np.asarray(getattr(member, "classes_", range(len(classes)))), classes)
    if method != "decision_function":
        shares = _unaligned(member, X, "predict_proba")
        # Histogram boosting gives two columns even for one class, as scikit-learn's does.
        return spread(np.ones((len(shares), 1)) if len(seen) == 1 else shares, seen, len(classes), 0.0)
    if len(seen) == 1:  # a stand-in for a member that saw one class
        scores = 2 * answer(member, X, "votes", classes) - 1
        return scores[:, 1] if len(classes) == 2 else scores
    scores = _unaligned(member, X, method)
    if len(seen) == len(classes):
        return scores
    scores = both_sides(scores)
    return spread(scores, seen, len(classes), scores.min(axis=1, keepdims=True) - 1)


def spread(scores: Any, seen: Any, n_classes: int, absent: Any) -> np.ndarray:
    """From a column for each class number in `seen` to one for each of the ensemble's classes."""
    if len(seen) == n_classes and list(seen) == list(range(n_classes)):
        return np.asarray(scores, np.float64)
    lined_up = np.full((len(scores), n_classes), absent, np.float64)
    lined_up[:, np.asarray(seen, np.intp)] = scores
    return lined_up


def both_sides(decisions: np.ndarray) -> np.ndarray:
    return np.column_stack([-decisions, decisions]) if decisions.ndim == 1 else decisions


def _unaligned(member: Any, X: Any, method: str) -> np.ndarray:
    values = getattr(member, method)(X)
    if method == "predict_proba" and isinstance(values, list) and np.ndim(values[0]) == 2:
        pairs = zip(values, member.classes_, strict=True)  # one for each label of a multilabel y
        return np.column_stack([spread(shares, seen, 2, 0.0)[:, 1] for shares, seen in pairs])
    return np.asarray(to_host(values), np.float64)
