"""Members' predictions as the columns of the next layer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse, special

from ..inputs.for_members import is_frame

_SUREST = 1e-6  # a forest's or a neighbour's 0 and 1 have no log-odds


def as_columns(predictions: np.ndarray, method: str, n_classes: int = 0) -> np.ndarray:
    """Of two classes' probabilities, one column says all. "votes" become class numbers, "logit" log-odds."""
    if method == "votes":
        return np.where(np.isnan(predictions[:, 0]), np.nan, predictions.argmax(axis=1))[:, None]
    if n_classes == 2 and method in ("predict_proba", "shares", "logit"):
        predictions = predictions[:, 1:]
    if method == "logit":
        predictions = special.logit(predictions.clip(_SUREST, 1 - _SUREST))
    return predictions.reshape(len(predictions), -1)


def side_by_side(predictions: Iterable[np.ndarray], method: str, n_classes: int = 0) -> np.ndarray:
    """The layout of `oof_predictions_`: (n_samples, each member's columns in turn)."""
    return np.hstack([as_columns(one, method, n_classes) for one in predictions])


def before_features(columns: np.ndarray, name_columns: Callable[[], Sequence[str]], X: Any) -> Any:
    """The columns and then X's own. A DataFrame stays one if an array would lose its categories."""
    if sparse.issparse(X):
        return sparse.hstack([columns, X], format=X.format)
    frame = nw.from_native(X, eager_only=True) if is_frame(X) else None
    if frame is None or all(kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values()):
        return np.hstack([columns, X if frame is None else frame.select(nw.all().cast(nw.Float64))])
    frame, names = frame.rename({name: str(name) for name in frame.columns}), name_columns()
    if taken := set(names) & set(frame.columns):
        raise ValueError(f"X has columns named {sorted(taken)}, as the members' are. Rename the members.")
    added = [
        nw.new_series(*pair, backend=frame.implementation) for pair in zip(names, columns.T, strict=True)
    ]
    return frame.with_columns(added).select(*names, *frame.columns).to_native()
