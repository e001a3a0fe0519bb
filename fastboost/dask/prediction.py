"""A fitted model's answers for a Dask collection: lazy, and partitioned as it is."""

import functools
import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np
import pandas as pd

from ..threads import Share, sharing
from .partitions import row_blocks

_ONE_TASK = Share(default=1, most=2**16)  # Dask runs a task on each core already


def predict_lazily(model: Any, method: str, X: Any, *arguments: Any, **keywords: Any) -> Any:
    """An array for an array. For a DataFrame, a Series or DataFrame with its index. Or a list of these."""
    X = row_blocks(X)
    is_array = isinstance(X, dask.array.Array)
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array for X, got {X.ndim}D.")
    # The answer for a row of missing values has the right shape, and asking checks the columns at once.
    blank = np.full((1, X.shape[1]), np.nan) if is_array else pd.DataFrame(np.nan, [0], X.columns)
    ask = functools.partial(_ask, method, arguments, keywords)
    example = ask(model, blank)
    shared = dask.delayed(model, name=f"model-{uuid.uuid4().hex}", traverse=False)

    def lazily(output: int | None, like: np.ndarray) -> Any:
        question = _Question(ask, output, like)
        if not is_array:
            meta = question.of_frame(X._meta, model)
            return X.map_partitions(question.of_frame, shared, meta=meta, enforce_metadata=False)
        axes = "ikl"[: like.ndim]
        widths = dict(zip(axes[1:], like.shape[1:], strict=True))
        return dask.array.blockwise(
            question.of_array, axes, X, "ij", shared, None, new_axes=widths, concatenate=True, meta=like[:0]
        )

    return (
        [lazily(*pair) for pair in enumerate(example)] if isinstance(example, list) else lazily(None, example)
    )


def _ask(method: str, arguments: tuple[Any, ...], keywords: dict[str, Any], model: Any, X: Any) -> Any:
    return getattr(model, method)(X, *arguments, **keywords)


class _Question:
    def __init__(self, ask: Callable[[Any, Any], Any], output: int | None, like: np.ndarray) -> None:
        self._ask, self._output, self._like = ask, output, like[:0]
        # Dask takes a column of objects to hold anything, and then cannot write it to Parquet.
        self._dtype = "string" if pd.api.types.infer_dtype(like.ravel()) == "string" else like.dtype

    def of_array(self, X: Any, model: Any) -> np.ndarray:
        if not X.shape[0]:
            return self._like
        with sharing(_ONE_TASK):
            answer = self._ask(model, X)
        return answer if self._output is None else answer[self._output]

    def of_frame(self, X: Any, model: Any) -> Any:
        values = self.of_array(X, model)
        return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, X.index, dtype=self._dtype)
