"""X in one of three forms (a matrix, CSR rows or separate columns), before its columns have a meaning."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from narwhals import dependencies
from scipy import sparse

from fastboost_kernels.boosting import MAX_ROWS

from ..devices import Backend, as_cupy, is_on_gpu
from .columns import readable, with_missing
from .frames import open_frame
from .sparse import canonical_csr


class CellTypeError(ValueError, TypeError):
    """Bad input is a ValueError, but scikit-learn promises a TypeError for a cell such as a dict."""


class Source(NamedTuple):
    shape: tuple[int, int]
    names: list[Any] | None  # a DataFrame's column labels, of any type
    matrix: Any = None  # dense or CSR
    frame_columns: Sequence[Any] = ()

    def columns(self) -> Iterable[Any]:
        if sparse.issparse(self.matrix):
            raise ValueError("Sparse X cannot have categorical_features. Pass it dense, or one-hot encoded.")
        return self.frame_columns or self.matrix.T

    @property
    def is_numeric_matrix(self) -> bool:
        return self.matrix is not None and self.matrix.dtype.kind in "biuf"


def open_source(X: Any, backend: Backend) -> Source:
    frame = None if type(X) is np.ndarray or sparse.issparse(X) else open_frame(X)
    if frame is not None:
        shape = _checked_shape((frame.n_rows, len(frame.names)))
        columns = list(frame.columns)
        if dependencies.is_pandas_dataframe(X) and all(map(_is_sparse_about_zero, columns)):
            return Source(shape, frame.names, canonical_csr(X.sparse.to_coo()))
        return Source(shape, frame.names, None, map_columns(frame.read, frame.names, columns))
    if sparse.issparse(X):
        return Source(_checked_shape(X.shape), None, canonical_csr(X))
    matrix = as_array(X)
    shape = _checked_shape(matrix.shape)
    return Source(shape, None, readable(matrix if isinstance(matrix, np.ndarray) else backend.put(matrix)))


def as_array(data: Any) -> Any:
    """A NumPy or CuPy array, sharing memory if it can. Masked values become NaN."""
    if is_on_gpu(data):
        return as_cupy(data)
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        return with_missing(np.asarray(data), np.asarray(data.mask))
    array = np.asarray(data)
    if array.dtype.kind in "US" and array.ndim == 2 and isinstance(data, list | tuple):
        return np.asarray(data, object)  # NumPy would spell the rows' numbers and NaN as text
    return array


def map_columns(
    function: Callable[..., Any], names: list[Any] | None, *arguments: Iterable[Any]
) -> list[Any]:
    """`map`, with errors that name the column."""
    results: list[Any] = []
    try:
        results.extend(map(function, *arguments))
    except (ValueError, TypeError) as error:
        name = names[len(results)] if names else len(results)
        raise (ValueError if isinstance(error, ValueError) else CellTypeError)(
            f"Column {name!r} of X: {error}"
        ) from error
    return results


def _is_sparse_about_zero(array: Any) -> bool:
    dtype = array.dtype
    return (
        isinstance(dtype, sys.modules["pandas"].SparseDtype)
        and dtype.kind in "biuf"
        and dtype.fill_value == 0
    )


def _checked_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) > 2:
        raise ValueError(f"Found array with dim {len(shape)}. Expected 2D array for X, got shape {shape}.")
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array for X, got {len(shape)}D with shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) if it is one feature, X.reshape(1, -1) if it is one sample."
        )
    if 0 in shape:
        what = "feature" if shape[0] else "sample"
        raise ValueError(f"Found array with 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if max(shape) > MAX_ROWS:
        raise ValueError(f"X has shape {shape}, but at most {MAX_ROWS:,} rows or columns are supported.")
    return shape[0], shape[1]
