"""What each column of X meant in fit, and so how any later X becomes a table for the kernels."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from fastboost_kernels.tables import KIND_OF_DTYPE, Column, Table, column_table, matrix_table, sparse_table

from ..devices import Backend, Placement, is_on_gpu
from ..sklearn_adapter import listed_categorical
from .categories import Levels
from .columns import SHORT, Coded, as_coded, as_number, as_numbers, holds_categories
from .frames import only_row
from .source import Source, map_columns, open_source
from .sparse import only_sparse_row


def record_columns(estimator: Any, source: Source, X: Any) -> None:
    """Set `n_features_in_` and `feature_names_in_`. Only unusual names need scikit-learn's slow checks."""
    names = source.names
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    elif set(map(type, names)) == {str} and len(set(names)) == len(names):
        estimator.feature_names_in_ = np.array(names, object)
    else:
        validate_data(estimator, X, skip_check_array=True)
    estimator.n_features_in_ = source.shape[1]


def open_for_fit(X: Any, estimator: Any, earlier: "Schema | None", backend: Backend) -> Source:
    """Records X's columns on the estimator or, in a warm start, holds them to the `earlier` ones."""
    source = open_source(X, backend)
    if earlier:
        earlier.check(source, X, estimator)
    else:
        record_columns(estimator, source, X)
    return source


def categorical_mask(source: Source, categorical_features: Any) -> list[bool]:
    if not isinstance(categorical_features, str):
        return listed_categorical(categorical_features, source.shape, source.names)
    if source.is_numeric_matrix:
        return [False] * source.shape[1]
    return map_columns(holds_categories, source.names, source.columns())


def is_probe(X: Any, n_columns: int) -> bool:
    """MAPIE learns whether a model is fitted by predicting one row of zeros, even for columns of text."""
    return type(X) is np.ndarray and X.dtype == np.float64 and X.shape == (1, n_columns) and not X.any()


class Schema:
    placement = Placement(is_loaded=True)  # pickles up to 0.2.0 have none of their own

    def __init__(
        self, names: list[Any] | None, levels: list[Levels | None], placement: Placement | None = None
    ) -> None:
        self.names = names  # a DataFrame's column labels, of any type
        self._expects_names = bool(names) and all(type(name) is str for name in names or ())
        self.levels = levels  # None for a numeric column
        self.n_columns = len(levels)
        self.all_numeric = not any(levels)
        self.placement = placement or Placement()  # of every model that reads X by this schema

    @classmethod
    def learn(
        cls, source: Source, mask: list[bool], index: Any, weight: Any, max_levels: int
    ) -> tuple[Self, Table]:
        """The schema of rows `index`, whose weights follow `index`, and the table of all the rows."""

        def learn_column(column: Any, is_categorical: bool) -> tuple[Any, Levels | None]:
            if not is_categorical:
                return column, None
            coded = as_coded(column)
            return coded, Levels.learn(coded, index, weight, max_levels)

        if any(mask):
            columns, levels = zip(
                *map_columns(learn_column, source.names, source.columns(), mask), strict=True
            )
            schema, source = cls(source.names, list(levels)), source._replace(frame_columns=columns)
        else:
            schema = cls(source.names, [None] * len(mask))
        return schema, schema.encode(source)

    @property
    def n_levels(self) -> np.ndarray:
        if self.all_numeric:  # sparse X may have many millions of columns
            return np.zeros(self.n_columns, np.int64)
        return np.array([levels.n_levels if levels else 0 for levels in self.levels])

    def table(self, X: Any, estimator: Any, backend: Backend) -> Table:
        if not self.all_numeric and is_probe(X, self.n_columns):
            X = np.array([[np.nan if levels and not levels.has_numbers else 0.0 for levels in self.levels]])
        if type(X) is not np.ndarray:
            if self.all_numeric and (dense := only_sparse_row(X)) is not None:
                return self.table(dense, estimator, backend)
            with contextlib.suppress(ValueError, TypeError, OverflowError):  # the long way names the cause
                if (row := only_row(X)) and row[0] == self.names:
                    return self._row_table(row[1])
        elif not self._expects_names and X.shape[1:] == (self.n_columns,) and X.dtype in KIND_OF_DTYPE:
            if self.all_numeric and X.flags.aligned and len(X):
                return matrix_table(X)
            if len(X) == 1:
                return self._row_table(X[0].tolist())
        source = open_source(X, backend)
        self.check(source, X, estimator)
        return self.encode(source)

    def check(self, source: Source, X: Any, estimator: Any) -> None:
        """Other names or another width get scikit-learn's errors and warnings, which are slow to look for."""
        if source.names != self.names or source.shape[1] != self.n_columns:
            validate_data(estimator, X, reset=False, skip_check_array=True)
            if source.names and self.names and set(source.names) == set(self.names):
                raise ValueError(
                    "X has the column labels that it had in fit, but in another order. "
                    "Reorder them, or pass an array to have the columns read by position."
                )

    def encode(self, source: Source) -> Table:
        if self.all_numeric and source.is_numeric_matrix:
            return (sparse_table if hasattr(source.matrix, "indptr") else matrix_table)(source.matrix)
        if source.shape[0] <= SHORT and not is_on_gpu(source.matrix):  # quicker copied
            rows = map_columns(_decoded, source.names, source.columns(), self.levels)
            return matrix_table(np.array(rows, np.float64).T)
        return column_table(map_columns(_encode_column, source.names, source.columns(), self.levels))

    def encode_warm(self, source: Source, categorical_features: Any) -> Table:
        """For a warm start, whose columns keep their meaning."""
        fitted = [levels is not None for levels in self.levels]
        listed = not isinstance(categorical_features, str)
        if listed and categorical_mask(source, categorical_features) != fitted:
            raise ValueError("categorical_features cannot change when warm_start is True.")
        return self.encode(source)

    def of_columns(self, columns: list[int]) -> "Schema":
        names = self.names and [self.names[c] for c in columns]
        return Schema(names, [self.levels[c] for c in columns], self.placement)

    def reads_like(self, other: "Schema") -> bool:
        if self is other:
            return True
        ours, theirs = ([levels and levels.level_of for levels in one.levels] for one in (self, other))
        return ours == theirs and (self.names == other.names or None in (self.names, other.names))

    def points(self, columns: Iterable[Any], grid: Any) -> dict[int, np.ndarray]:
        """By column, what the trees see in place of a grid that has values for these columns."""
        pairs = zip(map(int, columns), np.asarray(grid).T, strict=True)
        return {column: _decoded(values, self.levels[column]).astype(np.float64) for column, values in pairs}

    def _row_table(self, cells: Sequence[Any]) -> Table:
        """A single row is quicker to copy than to point to."""
        row = [
            cell if levels is None and type(cell) in (float, int) else _encode_cell(cell, levels)
            for cell, levels in zip(cells, self.levels, strict=True)
        ]
        return matrix_table(np.array([row], np.float64))


def _decoded(column: Any, levels: Levels | None) -> np.ndarray:
    if levels is None:
        if type(column) is np.ndarray and column.dtype in KIND_OF_DTYPE:
            return column
        values, lookup = as_numbers(column)
        return values if lookup is None else lookup.take(values)
    if type(column) is list:
        return levels.of_text(column)
    codes, values = as_coded(column)
    return levels.lookup(values).take(codes)


def _encode_cell(cell: Any, levels: Levels | None) -> float:
    if type(cell) is Coded and levels:
        return levels.lookup(cell.values).item(cell.codes.item())
    if type(cell) is Coded or type(cell) is np.ndarray:
        return _decoded(cell, levels).item()
    return levels.level(cell) if levels else as_number(cell)


def _encode_column(column: Any, levels: Levels | None) -> Column:
    return as_numbers(column) if levels is None else levels.encode(as_coded(column))
