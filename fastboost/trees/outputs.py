"""What trees, forests and bags make of their mean values: labels, probabilities or targets.

Values may be NumPy, CuPy or PyTorch arrays, and results are of the same kind.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ..devices import beside, in_kind, returned_like, to_host

_FEW_ROWS = 200


def describe_outputs(
    estimator: Any, classes: list[np.ndarray], n_outputs: int, container: Callable[[Any], Any]
) -> None:
    """`container` holds `n_classes_`: scikit-learn's trees have an array, and its forests a list."""
    estimator.n_outputs_ = n_outputs
    if classes:
        n_classes = container([len(labels) for labels in classes])
        estimator.classes_ = classes[0] if n_outputs == 1 else list(classes)
        estimator.n_classes_ = n_classes[0] if n_outputs == 1 else n_classes


def as_probabilities(values: Any, classes: Any) -> Any:
    """`classes` is a `classes_`. If it is a list, so is the result: an array for each output."""
    if not isinstance(classes, list):
        return values
    ends = list(pairwise(accumulate(map(len, classes), initial=0)))
    return in_kind(lambda array: [array[:, first:stop] for first, stop in ends], values)


def as_labels(probabilities: Any, classes: Any) -> Any:
    if type(probabilities) is np.ndarray:
        if len(probabilities) > _FEW_ROWS and len(classes) == 2:  # `argmax` makes a call for each row
            return classes.take(probabilities[:, 1] > probabilities[:, 0])
        return classes.take(probabilities.argmax(axis=1))
    if not isinstance(classes, list):
        return in_kind(lambda array: labels_at(array.argmax(axis=1), classes), probabilities)
    columns = [to_host(as_labels(*output)) for output in zip(probabilities, classes, strict=True)]
    return returned_like(np.column_stack(columns), probabilities[0])


def labels_at(numbers: Any, classes: np.ndarray) -> Any:
    """Of a NumPy or CuPy array of class numbers. Labels that are not numbers are on the host."""
    if type(numbers) is np.ndarray or classes.dtype.kind not in "biuf":
        return classes.take(to_host(numbers))
    return beside(classes, numbers).take(numbers)


def as_logarithms(probabilities: Any) -> Any:
    """On the host, since a GPU's logarithm rounds differently."""
    if isinstance(probabilities, list):
        return list(map(as_logarithms, probabilities))
    with np.errstate(divide="ignore"):
        return returned_like(np.log(to_host(probabilities)), probabilities)


def squeezed(values: Any) -> Any:
    return values.ravel() if values.shape[1] == 1 else values
