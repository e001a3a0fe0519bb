"""A DataFrame's columns, as views wherever it holds plain numbers or category codes.

narwhals tells which library a frame is from, and turns any other into Arrow. The columns are then read
natively, because a wrapper for each costs more than a whole small prediction.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies

from .columns import SHORT, Coded, compact, listed, readable, unsupported, with_missing


class Frame(NamedTuple):
    names: list[Any]
    n_rows: int
    columns: Iterable[Any]  # in the library's own form
    read: Callable[[Any], Any]  # makes an array, `Coded` or a list of one


def open_frame(X: Any) -> Frame | None:
    """None if X is not a DataFrame."""
    if dependencies.is_pandas_dataframe(X):
        # The public ways to a column build a Series, which takes fifteen times as long.
        return Frame(X.columns.tolist(), len(X), X._iter_column_arrays(), _read_pandas)
    if dependencies.is_polars_dataframe(X):
        return Frame(X.columns, X.height, X.get_columns(), _read_polars)
    if dependencies.is_polars_lazyframe(X):
        raise ValueError("X is a LazyFrame. Pass X.collect().")
    if dependencies.is_into_dataframe(X):
        table = X if dependencies.is_pyarrow_table(X) else nw.from_native(X, eager_only=True).to_arrow()
        return Frame(table.schema.names, table.num_rows, table.columns, _read_arrow)
    return None


def only_row(X: Any) -> tuple[list[Any], Sequence[Any]] | None:
    """The names and cells of a frame of one row. A cell is a value or a column of one."""
    if dependencies.is_pandas_dataframe(X):
        if len(X) == 1:
            arrays = X._iter_column_arrays()
            return X.columns.tolist(), [
                a.item() if type(a) is np.ndarray else _pandas_cell(a) for a in arrays
            ]
    elif dependencies.is_polars_dataframe(X):
        if X.height == 1:
            return X.columns, X.row(0)
    elif dependencies.is_pyarrow_table(X) and X.num_rows == 1:
        return X.schema.names, [column[0].as_py() for column in X.columns]
    return None


def _pandas_cell(array: Any) -> Any:
    column = _read_pandas(array)
    return column[0] if type(column) is list else column


def _read_pandas(array: Any) -> Any:
    pd, dtype = sys.modules["pandas"], array.dtype
    if type(dtype) is pd.CategoricalDtype:
        return Coded(array.codes, dtype.categories)
    if isinstance(array, np.ndarray):
        if dtype.kind != "O" or pd.api.types.infer_dtype(array) not in ("string", "empty"):
            return readable(array)
        return array.tolist() if len(array) <= SHORT else _factorize_pandas(array)
    if isinstance(array, pd.arrays.ArrowStringArray) and len(array) <= SHORT:
        return array.__arrow_array__().to_pylist()
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _read_arrow(array.__arrow_array__())
    if isinstance(dtype, pd.StringDtype):
        return array.tolist() if len(array) <= SHORT else _factorize_pandas(array)
    if isinstance(dtype, pd.SparseDtype):
        return _read_pandas(array.to_numpy())
    if dtype.kind not in "biuf":
        raise unsupported(dtype)
    missing = array.isna()
    if missing.any():
        return with_missing(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), missing)
    return array.to_numpy(dtype.numpy_dtype)


def _factorize_pandas(array: Any) -> Coded:
    codes, values = sys.modules["pandas"].factorize(array)
    return compact(codes, values.tolist())


def _read_polars(series: Any) -> Any:
    pl, dtype = sys.modules["polars"], series.dtype
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Null):
        return series.to_list() if len(series) <= SHORT else _factorize_polars(series)
    if isinstance(dtype, pl.Decimal | pl.Int128):
        return series.cast(pl.Float64).to_numpy()
    if isinstance(dtype, pl.Boolean):
        series = series.cast(pl.UInt8)
    elif not dtype.is_numeric():
        raise unsupported(dtype)
    if dtype.is_float() or not series.null_count():
        return readable(series.to_numpy())
    return with_missing(series.fill_null(0).to_numpy(), series.is_null().to_numpy())


def _factorize_polars(series: Any) -> Coded:
    pl = sys.modules["polars"]
    if series.null_count() == len(series):
        return Coded(np.broadcast_to(np.int8(-1), len(series)), [])
    if isinstance(series.dtype, pl.String):
        series = series.cast(pl.Enum(series.unique().drop_nulls()))
    physical = series.to_physical()
    codes = (physical.cast(pl.Int32).fill_null(-1) if physical.null_count() else physical).to_numpy()
    row_with = np.full(int(codes.max()) + 2, -1)  # codes may be shared with other columns, and so have gaps
    row_with[codes] = np.arange(len(codes))
    used = np.flatnonzero(row_with[:-1] >= 0)
    values = np.full(len(row_with) - 1, None)
    values[used] = series.gather(row_with[used]).to_list()
    return compact(codes, values.tolist()) if physical.null_count() else Coded(codes, values.tolist())


def _read_arrow(array: Any) -> Any:
    """Of a ChunkedArray."""
    pa, dtype = sys.modules["pyarrow"], array.type
    types = pa.types
    if types.is_dictionary(dtype):
        if len(array) > SHORT:
            return _factorize_arrow(array)
        if types.is_string_view(dtype.value_type):  # Arrow cannot decode these
            return array.to_pylist()
        return listed([value for chunk in array.chunks for value in chunk.dictionary_decode().to_pylist()])
    if (
        types.is_large_string(dtype)
        or types.is_string(dtype)
        or types.is_string_view(dtype)
        or types.is_null(dtype)
    ):
        return array.to_pylist() if len(array) <= SHORT else _factorize_arrow(array)
    if types.is_decimal(dtype):
        return array.cast(pa.float64()).to_numpy()
    if types.is_boolean(dtype):
        array = array.cast(pa.uint8())
    elif not (types.is_floating(dtype) or types.is_integer(dtype)):
        raise unsupported(dtype)
    if types.is_floating(dtype) or not array.null_count:
        return readable(array.to_numpy())
    return with_missing(array.fill_null(0).to_numpy(), array.is_null().to_numpy())


def _factorize_arrow(array: Any) -> Coded:
    coded = array.dictionary_encode().unify_dictionaries().combine_chunks()
    codes = coded.indices.cast("int32").fill_null(-1) if coded.indices.null_count else coded.indices
    return compact(codes.to_numpy(), coded.dictionary.to_pylist())
