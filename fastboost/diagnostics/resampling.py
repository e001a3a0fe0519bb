"""The standard error and interval of any statistic of rows."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.utils import check_scalar, indexable

from ..fitting import draw_seed
from ..sklearn_adapter import take_rows


class BootstrapEstimate(NamedTuple):
    """Each field has the statistic's shape. `distribution` has a last axis of resamples too."""

    estimate: Any
    standard_error: Any
    low: Any
    high: Any
    distribution: np.ndarray


def bootstrap(
    statistic: Callable[..., Any],
    *data: Any,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: str = "percentile",
    random_state: Any = None,
) -> BootstrapEstimate:
    """Work a statistic out again on rows drawn with replacement, through `scipy.stats.bootstrap`.

    Parameters
    ----------
    statistic : callable
        Takes as many arguments as there are `data`, and returns a number or an array.
    *data : arrays, sparse matrices, DataFrames or Series of one length
        The same rows are drawn from each, and each keeps its type. A list becomes an array.
    n_resamples : int, default=1000
    confidence_level : float, default=0.95
    method : "percentile", "basic" or "bca", default="percentile"
        "bca" corrects for bias and skew, and calls `statistic` once more for each row.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    BootstrapEstimate
    """
    if not callable(statistic) or not data:
        raise TypeError("bootstrap takes a function and then its data, as in bootstrap(np.mean, values).")
    check_scalar(n_resamples, "n_resamples", Integral, min_val=2)
    check_scalar(
        confidence_level, "confidence_level", Real, min_val=0, max_val=1, include_boundaries="neither"
    )
    tables = indexable(*(one if hasattr(one, "shape") else np.asarray(one) for one in data))

    def of_rows(rows: np.ndarray) -> np.ndarray:
        value = np.asarray(statistic(*(take_rows(table, rows) for table in tables)), np.float64)
        if not np.isfinite(value).all():
            raise ValueError(f"statistic must be finite on the data and on each resample, but gave {value}.")
        return value

    rows = np.arange(tables[0].shape[0])
    estimate = of_rows(rows)
    result = stats.bootstrap(
        (rows,),
        of_rows,
        n_resamples=n_resamples,
        batch=max(2**20 // max(len(rows), 1), 1),  # SciPy would hold every resample's rows at once
        confidence_level=confidence_level,
        method=method,
        rng=draw_seed(random_state),
    )
    low, high = result.confidence_interval
    return BootstrapEstimate(estimate[()], result.standard_error, low, high, result.bootstrap_distribution)
