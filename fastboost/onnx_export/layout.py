"""Which inputs a graph gets: one matrix, or one for each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..devices import CPU
from ..inputs.columns import as_coded, as_list, holds_categories
from ..inputs.schema import Schema
from ..inputs.source import open_source
from .columns import FLOAT64, TEXT, Input, dtype_for


def column_names(model: Any) -> list[Any]:
    return list(getattr(model, "feature_names_in_", range(model.n_features_in_)))


def unused(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def plan_inputs(model: Any, X: Any, learned: dict[int, np.dtype], apart: bool = False) -> list[Input]:
    """`learned` has the dtypes that categorical columns need. `apart` rules out one matrix."""
    names = column_names(model)
    if X is None:
        if not apart and all(dtype == FLOAT64 for dtype in learned.values()):
            return [Input("X", FLOAT64, len(names))]
        return _by_column(names, [learned.get(number, FLOAT64) for number in range(len(names))])
    source = open_source(X, CPU)
    Schema(None if names == list(range(len(names))) else names, [None] * len(names)).check(source, X, model)
    if source.is_numeric_matrix and not apart:
        return [Input("X", source.matrix.dtype, len(names))]
    columns = enumerate(source.columns())
    return _by_column(names, [_dtype_of(column, learned.get(number)) for number, column in columns])


def _dtype_of(column: Any, learned: np.dtype | None) -> np.dtype:
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and learned is not TEXT:
        return column.dtype
    if learned is not None:
        return learned
    return dtype_for(as_list(as_coded(column).values)) if holds_categories(column) else FLOAT64


def _by_column(names: Sequence[Any], dtypes: Sequence[np.dtype]) -> list[Input]:
    """An input's name is its column's. ONNX has no empty names."""
    taken = set(names)
    return [
        Input(name if name and isinstance(name, str) else unused(f"x{number}", taken), dtype, 1)
        for number, (name, dtype) in enumerate(zip(names, dtypes, strict=True))
    ]
