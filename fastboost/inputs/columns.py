"""One column, as numbers or as categories.

Before it is read, it is a 1-D array of any dtype, `Coded`, or a list: at most `SHORT` rows of text.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastboost_kernels.tables import KIND_OF_DTYPE, Column

from ..devices import namespace

SHORT = 256  # up to this many rows, listing a column's values is quicker than finding the distinct ones
_POSITIONS = np.arange(SHORT, dtype=np.int16)
_LARGEST_DIRECT_CODE = 2**15 - 1


class Coded(NamedTuple):
    """Row i holds `values[codes[i]]`, or nothing if its code is -1. Values may repeat or be missing."""

    codes: Any
    values: Any  # a list, a range or a pandas Index


def as_list(values: Any) -> list[Any] | range:
    return values if isinstance(values, list | range) else values.tolist()


def listed(values: list[Any]) -> Coded:
    """At most `SHORT` rows."""
    return Coded(_POSITIONS[: len(values)], values)


def compact(codes: Any, values: Any) -> Coded:
    """With the narrowest codes that will do, since they last as long as the fit."""
    return Coded(codes.astype(np.min_scalar_type(-len(values) - 1), copy=False), values)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def readable(array: Any) -> Any:
    """Numbers in the nearest form that kernels can read, without a copy if possible. Text passes through."""
    dtype = array.dtype
    if dtype in KIND_OF_DTYPE:
        return array.copy() if isinstance(array, np.ndarray) and not array.flags.aligned else array
    if dtype.kind in "iuf":
        native = dtype.newbyteorder("=")
        return array.astype(native if native in KIND_OF_DTYPE else "f4" if dtype.itemsize < 4 else "f8")
    if dtype.kind in "OUST":
        return array
    raise unsupported(dtype)


def unsupported(dtype: Any) -> ValueError:
    if "complex" in str(dtype):
        return ValueError("Complex data not supported.")
    return ValueError(
        f"dtype {dtype} is neither numbers, text nor categories. "
        "Convert it first; a date or a duration to a number in a unit of your choice."
    )


def with_missing(values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """A copy with NaN in the missing rows, in a dtype that keeps the other values apart."""
    kind = values.dtype.kind
    exact = kind in "bf" or (kind in "iu" and values.min() >= -(2**53) and values.max() <= 2**53)
    values = values.astype(np.result_type(values.dtype, np.float32) if exact else object)
    values[missing] = np.nan
    return values


def holds_categories(column: Any) -> bool:
    """Whether its dtype says so or, in an array of text or objects, it has words and nothing else."""
    if isinstance(column, Coded | list):
        return True
    if column.dtype.kind not in "OUST" or not all(map(_is_word_or_missing, column[:SHORT])):
        return False
    return all(map(_is_word_or_missing, set(column.tolist())))


def as_number(value: Any) -> float:
    try:
        return math.nan if is_missing(value) else float(value)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"it is read as numbers, but {error}. Encode it as numbers or, in a tree model, "
            "list it in categorical_features."
        ) from error


def as_numbers(column: Any) -> Column:
    if isinstance(column, Coded | list):
        codes, values = as_coded(column)
        return Column(codes, np.array([*map(as_number, as_list(values)), math.nan]))
    if column.dtype.kind in "biuf":
        return Column(column)
    try:
        return Column(column.astype(np.float64))
    except (ValueError, TypeError, OverflowError):  # pandas' NA, or a value to be named in an error
        return Column(np.array(list(map(as_number, column.tolist()))))


def as_coded(column: Any) -> Coded:
    if isinstance(column, Coded):
        return column
    if isinstance(column, list):
        return listed(column)
    if len(column) <= SHORT and isinstance(column, np.ndarray):
        return listed(column.tolist())
    xp, kind = namespace(column), column.dtype.kind
    if kind in "OT":
        values = column.tolist()
        code_of = {value: code for code, value in enumerate(dict.fromkeys(values))}
        return compact(np.fromiter(map(code_of.__getitem__, values), np.int32, len(values)), list(code_of))
    if kind in "biu" and int(column.min()) >= 0 and (top := int(column.max())) <= _LARGEST_DIRECT_CODE:
        return Coded(column.view(np.uint8) if kind == "b" else column, range(top + 1))
    column = xp.ascontiguousarray(column)
    if (
        kind == "f"
        and not ((column < 0) | (column > _LARGEST_DIRECT_CODE) | (xp.floor(column) < column)).any()
    ):
        codes = xp.fmax(column, -1)
        return compact(codes, range(int(codes.max()) + 1))
    distinct = xp.unique(column)
    return compact(xp.searchsorted(distinct, column), distinct.tolist())


def _is_word_or_missing(value: Any) -> bool:
    if not isinstance(value, str | bytes):
        return is_missing(value)
    try:
        return math.isnan(float(value))
    except ValueError:
        return True
