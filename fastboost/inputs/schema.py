"""What each column of X meant in fit, and so how any later X becomes a table for the kernels."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from fastboost_kernels.tables import KIND_OF_DTYPE, Column, Table, column_table, matrix_table, sparse_table

from ..devices import Backend
from ..sklearn_adapter import listed_categorical
from .categories import Levels
from .columns import as_coded, as_numbers, holds_categories
from .source import Source, map_columns, open_source


def categorical_mask(source: Source, categorical_features: Any) -> list[bool]:
    if not isinstance(categorical_features, str):
        return listed_categorical(categorical_features, source.shape, source.names)
    if source.is_numeric_matrix:
        return [False] * source.shape[1]
    return map_columns(holds_categories, source.names, source.columns())


class Schema:
    def __init__(self, names: list[Any] | None, levels: list[Levels | None]) -> None:
        self.names = names if names and all(type(name) is str for name in names) else None
        self.levels = levels  # None for a numeric column
        self.n_columns = len(levels)
        self.all_numeric = not any(levels)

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
        return np.array([levels.n_levels if levels else 0 for levels in self.levels])

    def table(self, X: Any, estimator: Any, backend: Backend) -> Table:
        if (
            type(X) is np.ndarray
            and self.all_numeric
            and self.names is None
            and X.shape[1:] == (self.n_columns,)
            and X.dtype in KIND_OF_DTYPE
            and X.flags.aligned
            and len(X)
        ):
            return matrix_table(X)
        source = open_source(X, backend)
        self.check(source, X, estimator)
        return self.encode(source)

    def check(self, source: Source, X: Any, estimator: Any) -> None:
        """Other names or another width get scikit-learn's errors and warnings, which are slow to look for."""
        if source.names != self.names or source.shape[1] != self.n_columns:
            validate_data(estimator, X, reset=False, skip_check_array=True)

    def encode(self, source: Source) -> Table:
        if self.all_numeric and source.is_numeric_matrix:
            return (sparse_table if hasattr(source.matrix, "indptr") else matrix_table)(source.matrix)
        columns = map_columns(_encode_column, source.names, source.columns(), self.levels)
        if source.shape[0] == 1 and isinstance(
            columns[0].values, np.ndarray
        ):  # quicker copied than pointed to
            row = [
                values.item() if lookup is None else lookup.item(values.item()) for values, lookup in columns
            ]
            return matrix_table(np.array([row], np.float64))
        return column_table(columns)

    def values(self, number: int, column: np.ndarray) -> np.ndarray:
        """What the trees see in place of these values of one column."""
        values, lookup = _encode_column(column, self.levels[number])
        return values.astype(np.float64) if lookup is None else lookup[values]


def _encode_column(column: Any, levels: Levels | None) -> Column:
    return as_numbers(column) if levels is None else levels.encode(as_coded(column))
