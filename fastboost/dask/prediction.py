"""A fitted model's answers for a Dask collection: lazy, and partitioned as it is."""

import uuid
from typing import Any

import dask
import dask.array
import numpy as np
import pandas as pd

from ..threads import Share, sharing
from .partitions import row_blocks

_ONE_TASK = Share(default=1, most=2**16)  # Dask runs a task on each core already


def predict_lazily(model: Any, method: str, X: Any, *arguments: Any) -> Any:
    """An array for an array. For a DataFrame, a Series or DataFrame with its index. Or a list of these."""
    is_array = hasattr(X, "chunks")
    if is_array and X.ndim != 2:
        raise ValueError(f"Expected 2D array for X, got {X.ndim}D.")
    # The answer for a row of missing values has the right shape, and asking checks the columns at once.
    blank = np.full((1, X.shape[1]), np.nan) if is_array else pd.DataFrame(np.nan, [0], X.columns)
    example = getattr(model, method)(blank, *arguments)
    shared = dask.delayed(model, name=f"model-{uuid.uuid4().hex}", traverse=False)

    def lazily(output: int | None, like: np.ndarray) -> Any:
        like = like[:0]
        question = _Question(method, arguments, output, like)
        if not is_array:
            return X.map_partitions(
                question.of_frame, shared, meta=_framed(like, X._meta.index), enforce_metadata=False
            )
        blocks, axes = row_blocks(X), "ikl"[: like.ndim]
        widths = dict(zip(axes[1:], like.shape[1:], strict=True))
        return dask.array.blockwise(
            question.of_array, axes, blocks, "ij", shared, None, new_axes=widths, concatenate=True, meta=like
        )

    return (
        [lazily(*pair) for pair in enumerate(example)] if isinstance(example, list) else lazily(None, example)
    )


class _Question:
    def __init__(self, method: str, arguments: tuple[Any, ...], output: int | None, like: np.ndarray) -> None:
        self._method, self._arguments, self._output, self._like = method, arguments, output, like

    def of_array(self, X: Any, model: Any) -> np.ndarray:
        if not X.shape[0]:
            return self._like
        with sharing(_ONE_TASK):
            answer = getattr(model, self._method)(X, *self._arguments)
        return answer if self._output is None else answer[self._output]

    def of_frame(self, X: Any, model: Any) -> Any:
        return _framed(self.of_array(X, model), X.index)


def _framed(values: np.ndarray, index: Any) -> Any:
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index)
