"""Targets, class labels and weights, checked and moved to where the back end computes."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from fastboost_kernels.boosting import MAX_ROWS
from fastboost_kernels.pooling import ALONE, Pool

from .. import exact
from ..devices import Backend, namespace
from ..sklearn_adapter import count_rows
from .columns import as_coded, as_list, as_numbers, is_missing, readable
from .source import as_array

MAX_CLASSES = 65_535


class SparseTargetError(ValueError, TypeError):
    """scikit-learn's forests raise the first, and its other estimators the second."""


def read_targets(y: Any, n_rows: int, backend: Backend, name: str) -> Any:
    """Finite float64, (n_targets, n_rows)."""
    y = per_row(y, n_rows, name)
    return backend.xp.ascontiguousarray(_finite_floats(y, backend, name).reshape(n_rows, -1).T)


def read_labels(
    y: Any, n_rows: int, backend: Backend, name: str, classes: Any = None
) -> tuple[np.ndarray, Any]:
    """The sorted classes, unless they are given, and each row's class number."""
    y = per_row(y, n_rows, name)
    if y.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, got an array of shape {y.shape} instead.")
    coded = as_coded(y if y.dtype.kind in "mM" else backend.put(readable(y)))
    values = as_list(coded.values)
    if coded.codes.min() < 0 or any(map(is_missing, values)):
        raise ValueError(f"Input {name} contains NaN or another missing value.")
    counts = exact.group_totals(coded.codes, len(values))
    seen = {value for value, count in zip(values, counts, strict=True) if count}
    if classes is None:
        seen_by_each, dtypes, sizes = zip(*backend.pool.each((seen, y.dtype, n_rows)), strict=True)
        classes = _sorted_classes(set().union(*seen_by_each), np.result_type(*dtypes), sum(sizes))
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := seen - number_of.keys():
        raise ValueError(f"{name} has labels that are not in classes_: {sorted(unknown, key=str)[:5]}.")
    numbers = np.array([number_of.get(value, 0) for value in values], np.min_scalar_type(len(classes)))
    return classes, backend.put(numbers).take(backend.put(coded.codes))


def require_one_output(y: np.ndarray) -> None:
    if len(y) > 1:
        raise ValueError(f"y should be a 1d array, got an array of shape {y.T.shape} instead.")


def check_class_count(classes: np.ndarray) -> None:
    """For trees, whose time and memory grow with rows times classes."""
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, but trees take at most {MAX_CLASSES:,}. "
            "If it holds amounts, use a regressor."
        )


def at_usable_scale(weight: Any, pool: Pool = ALONE) -> Any:
    """Weights whose products would vanish or overflow are all multiplied by one power of two."""
    power = 0 if weight is None else math.frexp(pool.largest(weight))[1]
    shift = min(max(power, -500), 900) - power
    return weight * 2.0**shift if shift else weight


def read_weights(weight: Any, n_rows: int, backend: Backend, name: str) -> Any:
    """Finite float64, (n_rows,), none negative and some positive; or None."""
    if weight is None:
        return None
    if isinstance(weight, np.ndarray) and not weight.ndim:
        count_rows(weight.astype(np.float64))  # refuses it, as scikit-learn does; a plain number is taken
    weight = as_array(weight)
    if weight.shape not in ((), (n_rows,)):
        raise ValueError(f"{name}.shape == {weight.shape}, expected {(n_rows,)}: one weight for each row.")
    weight = _finite_floats(namespace(weight).broadcast_to(weight, (n_rows,)), backend, name)
    if weight.min() < 0:
        raise ValueError(f"Negative values in data passed to `{name}`: the least is {float(weight.min())}.")
    if backend.pool.largest(weight) == 0:
        raise ValueError(f"Every weight in {name} is zero. At least one must be positive.")
    return backend.xp.ascontiguousarray(weight)


def balancing_factors(totals: list[Any]) -> list[float]:
    """What gives each class that has any weight the same total, and keeps their sum."""
    share = sum(totals) / sum(total > 0 for total in totals)
    return [share / (total or 1) for total in totals]


def weigh_classes(class_weight: Any, classes: np.ndarray, numbers: Any, weight: Any, backend: Backend) -> Any:
    """The rows' weights times their classes'. "balanced" counts the rows that have any weight."""
    labels = classes.tolist()
    if isinstance(class_weight, str):
        counted = numbers if weight is None else numbers[weight > 0]
        factors = balancing_factors(exact.group_totals(counted, len(labels), pool=backend.pool))
    else:
        # A fold may lack a class, so extra keys are a mistake only if some class has none.
        if set(class_weight) - set(labels) and (lacking := set(labels) - set(class_weight)):
            raise ValueError(
                f"The classes {sorted(lacking)} are not in class_weight, whose keys must be labels."
            )
        factors = [class_weight.get(label, 1.0) for label in labels]
    by_row = read_weights(factors, len(labels), backend, "class_weight").take(numbers)
    return read_weights(by_row if weight is None else by_row * weight, len(numbers), backend, "class_weight")


def per_row(y: Any, n_rows: int, name: str, warns_of_column: bool = True) -> Any:
    """An array of shape (n_rows,), or with two or more columns."""
    if y is None:
        raise ValueError(f"fit requires {name} to be passed, but the target {name} is None.")
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but at most {MAX_ROWS:,} rows are supported.")
    if sparse.issparse(y):
        raise SparseTargetError(
            f"{name} must be dense: a sparse multilabel-indicator for y is not supported."
        )
    given, y = y, as_array(y)
    if (
        y.dtype.kind == "U"
        and isinstance(given, list | tuple)
        and y.ndim == 1
        and any(map(is_missing, given))
    ):
        y = np.asarray(given, object)  # NumPy has spelled NaN as text
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise ValueError(
            f"{name} should have a value or a row of values for each sample; its shape is {y.shape}."
        )
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} rows, {len(y)} in {name}."
        )
    if y.shape[1:] == (1,):
        message = (
            "A column-vector y was passed when a 1d array was expected. "
            f"Please change the shape of {name} to (n_samples, ), for example using ravel()."
        )
        if warns_of_column:
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        return y[:, 0]
    return y


def _finite_floats(array: Any, backend: Backend, name: str) -> Any:
    try:
        array = readable(array)
        if array.dtype.kind not in "biuf":
            array = as_numbers(array.ravel()).values.reshape(array.shape)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must hold real numbers: {error.__cause__ or error}") from None
    array = backend.put(array).astype(np.float64, copy=False)
    if not backend.xp.isfinite(array).all():
        raise ValueError(f"Input {name} contains {'NaN' if backend.xp.isnan(array).any() else 'infinity'}.")
    return array


def _sorted_classes(seen: set[Any], dtype: np.dtype, n_rows: int) -> np.ndarray:
    for label in seen:
        if isinstance(label, float | np.floating) and not label.is_integer():
            if math.isinf(label):
                raise ValueError("Input y contains infinity.")
            raise ValueError(
                f"Unknown label type: continuous. A classifier needs classes, but y holds {label}."
            )
    try:
        labels = sorted(seen)
    except TypeError:
        raise ValueError(f"Unknown label type: y mixes {sorted({type(v).__name__ for v in seen})}.") from None
    if n_rows > 20 and len(labels) > round(n_rows / 2):
        message = (
            "The number of unique classes is greater than 50% of the number of samples. Is this regression?"
        )
        warnings.warn(message, UserWarning, stacklevel=2)
    numbers_as_objects = dtype.kind == "O" and not isinstance(labels[0], str)
    return np.array(labels, None if numbers_as_objects else dtype)
