"""What is refused before any of the time is spent."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from ..combining.scoring import as_targets, scorer_of
from ..devices import CPU
from ..inputs.targets import check_class_count, read_labels, read_targets, require_one_output

_WIDEST_TARGETS = 1e100


def check_settings(auto: Any) -> None:
    if not (auto.time_limit is None or (isinstance(auto.time_limit, Real) and float(auto.time_limit) > 0)):
        raise ValueError(f"time_limit must be a positive number or None. Got {auto.time_limit!r} instead.")
    if not (auto.scoring is None or isinstance(auto.scoring, str) or callable(auto.scoring)):
        raise ValueError(f"scoring must be one name, a callable or None. Got {auto.scoring!r} instead.")
    check_scoring(auto, auto.scoring)  # tells a metric from a scorer


def read_y(auto: Any, y: Any, n_rows: int) -> np.ndarray:
    """Class numbers or targets. Sets a classifier's `classes_`."""
    if is_classifier(auto):
        auto.classes_, numbers = read_labels(y, n_rows, CPU, "y")
        check_class_count(auto.classes_)
        return numbers.astype(np.intp)
    targets = read_targets(y, n_rows, CPU, "y")
    require_one_output(targets)
    if (spread := float(np.ptp(targets))) and not 1 / _WIDEST_TARGETS <= spread <= _WIDEST_TARGETS:
        raise ValueError(
            f"y spans {spread:.3g}, but its errors can be squared only from {1 / _WIDEST_TARGETS:g} to "
            f"{_WIDEST_TARGETS:g}. Rescale it."
        )
    return targets[0]


def try_scoring(scoring: Any, y: np.ndarray, rows: np.ndarray, classes: Any, weight: Any) -> None:
    """A metric that cannot score good predictions of `rows` is refused before any time is spent."""
    good = as_targets(y[rows], classes)
    if classes is None:  # a deviance refuses to score a prediction of zero, even where it is right
        good = (good + np.average(y, weights=weight)) / 2
    scorer_of(scoring, y[rows], classes, None if weight is None else np.ones(len(rows)))(good)
