"""Kernels trust their arguments, so everything is checked here first."""

import contextlib
import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from fastboost_kernels.boosting import MAX_ROWS

from ..devices import Backend, as_cupy, backend_of, is_on_gpu


@contextlib.contextmanager
def where_lies(array: Any) -> Iterator[Backend]:
    backend = backend_of(f"cuda:{as_cupy(array).device.id}" if is_on_gpu(array) else "cpu")
    with backend.active():
        yield backend


def numbers(array: Any, name: str, backend: Backend, *shapes: tuple[int | None, ...]) -> Any:
    """As an array of the back end's, in its own dtype. None in a shape is any length but 0."""
    if sparse.issparse(array) or np.ma.is_masked(array):
        raise TypeError(f"{name} must be a dense array with no mask. Got {type(array).__name__} instead.")
    array = as_cupy(array) if is_on_gpu(array) else np.asarray(array)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers. Its dtype is {array.dtype}.")
    for shape in shapes:
        if array.ndim == len(shape) and all(
            n == (m or n or 1) for n, m in zip(array.shape, shape, strict=True)
        ):
            break
    else:
        wanted = " or ".join(map(str, shapes)).replace("None", "n")
        raise ValueError(f"{name} must have shape {wanted}, and not be empty. Its shape is {array.shape}.")
    if array.ndim and len(array) > MAX_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows. The most is {MAX_ROWS:,}.")
    return backend.put(
        array if array.dtype.isnative and array.dtype.itemsize <= 8 else array.astype(np.float64)
    )


def finite(
    array: Any, name: str, backend: Backend, *shapes: tuple[int | None, ...], dtype: Any = np.float64
) -> Any:
    """In C order, with at least one axis."""
    array = backend.xp.ascontiguousarray(numbers(array, name, backend, *shapes), dtype)
    if not backend.xp.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def require_codes(values: Any, stop: int, name: str) -> None:
    """NaN passes."""
    if ((values < 0) | (values >= stop)).any() or (values % 1 > 0).any():
        raise ValueError(f"{name} must hold whole numbers from 0 to {stop - 1}.")


def whole(value: Any, name: str, least: int, most: int | None = None) -> int:
    return int(check_scalar(value, name, Integral, min_val=least, max_val=most))


def real(value: Any, name: str, most: float = math.inf, allows_zero: bool = False) -> float:
    """Positive and finite."""
    closed = "both" if allows_zero else "right"
    if not math.isfinite(check_scalar(value, name, Real, min_val=0, max_val=most, include_boundaries=closed)):
        raise ValueError(f"{name} must be finite. Got {value!r} instead.")
    return float(value)


def one_of(value: Any, name: str, options: dict[str, Any]) -> Any:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}. Got {value!r} instead.")
    return options[value]
