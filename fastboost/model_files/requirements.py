"""The words that checks of untrusted arrays are written in. Each raises ValueError."""

import math
from typing import Any

import numpy as np

MOST_UNSTORED = 2**20  # items of a range or an empty array


def require(holds: Any, claim: str) -> None:
    if not holds:
        raise ValueError(f"{claim}.")


def require_type(value: Any, name: str, *kinds: type | None) -> None:
    """Exactly one of these: a look-alike has not been checked."""
    if type(value) not in kinds and not (value is None and None in kinds):
        wanted = " or ".join(getattr(kind, "__name__", "None") for kind in kinds)
        raise ValueError(f"{name} must be {wanted}, not {type(value).__name__}.")


def require_count(value: Any, name: str, least: int, most: int) -> None:
    is_whole = isinstance(value, int | np.integer)
    require(is_whole and least <= value <= most, f"{name} must be a whole number from {least} to {most}")


def require_array(value: Any, name: str, dtypes: Any, *shape: int | None) -> None:
    """One that a kernel can read by address. `dtypes` is one or a list; None in `shape` is any length."""
    require_type(value, name, np.ndarray)
    dtypes = dtypes if isinstance(dtypes, list) else [dtypes]
    if value.dtype not in dtypes:
        wanted = " or ".join(str(np.dtype(dtype)) for dtype in dtypes)
        raise ValueError(f"{name} must have dtype {wanted}, not {value.dtype}.")
    if value.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, value.shape, strict=True)):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'any')}, not {value.shape}.")
    require(value.flags.c_contiguous and value.flags.aligned, f"{name} must be aligned and in C order")


def require_within(values: np.ndarray, name: str, least: float, stop: float) -> None:
    """NaN is within no range."""
    if values.size and not (least <= values.min() and values.max() < stop):
        raise ValueError(f"{name} must be at least {least} and below {stop}.")


def require_starts(starts: Any, name: str, n_pieces: int, total: int, least_size: int = 0) -> None:
    """As `offsets` makes them."""
    require_array(starts, name, np.int64, n_pieces + 1)
    require_within(starts, name, 0, total + 1)
    ascends = starts[0] == 0 and starts[-1] == total and (np.diff(starts) >= least_size).all()
    require(ascends, f"{name} must ascend from 0 to {total}")


def require_shape(shape: Any, size: int) -> None:
    """An empty array's other lengths cost nothing in a file, so they are limited."""
    require_type(shape, "shape", list)
    for length in shape:
        require_count(length, "A length", 0, size or MOST_UNSTORED)
    require(math.prod(filter(None, shape[:64])) <= (size or MOST_UNSTORED), "The lengths are too great")
