"""What trees, forests and bags make of their mean values: labels, probabilities or targets."""

from collections.abc import Callable
from typing import Any

import numpy as np


def describe_outputs(
    estimator: Any, classes: list[np.ndarray], n_outputs: int, container: Callable[[Any], Any]
) -> None:
    """`container` holds `n_classes_`: scikit-learn's trees have an array, and its forests a list."""
    estimator.n_outputs_ = n_outputs
    if classes:
        n_classes = container([len(labels) for labels in classes])
        estimator.classes_ = classes[0] if n_outputs == 1 else list(classes)
        estimator.n_classes_ = n_classes[0] if n_outputs == 1 else n_classes


def as_probabilities(values: np.ndarray, classes: Any) -> Any:
    """`classes` is a `classes_`. If it is a list, so is the result: an array for each output."""
    if not isinstance(classes, list):
        return values
    stops = np.cumsum([len(labels) for labels in classes])
    return list(map(np.ascontiguousarray, np.split(values, stops[:-1], axis=1)))


def as_labels(probabilities: Any, classes: Any) -> np.ndarray:
    if isinstance(classes, list):
        return np.column_stack(list(map(as_labels, probabilities, classes)))
    return classes.take(probabilities.argmax(axis=1))


def as_logarithms(probabilities: Any) -> Any:
    if isinstance(probabilities, list):
        return list(map(as_logarithms, probabilities))
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def squeezed(values: np.ndarray) -> np.ndarray:
    return values.ravel() if values.shape[1] == 1 else values
