"""From several forward passes over each batch to one prediction for each head."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from ..combining.pooling import ballots, mean_of, winners
from ..devices import CPU
from ..fitting import forget
from ..inputs.targets import read_labels
from ..sklearn_adapter import count_rows
from .running import heads_of, host, in_batches, read_rows, widened

OUTPUTS = "logits", "probabilities", "values"
Run = Callable[[Any], list[np.ndarray]]  # from a batch to its `stacked` passes


def stacked(outputs: Iterable[Any], kind: str) -> list[np.ndarray]:
    """For each head, (n_passes, n_rows, ...) probabilities or values. `kind` is one of `OUTPUTS`."""
    stacks = []
    for passes in zip(*map(heads_of, outputs), strict=True):
        if len(shapes := {one.shape for one in passes}) > 1:
            raise ValueError(f"The passes' outputs differ in shape: {sorted(map(tuple, shapes))}.")
        stack = widened(torch.stack(passes))
        if stack.ndim == 1 or stack.shape[2:] == (1,):  # one number a row; `squeeze` drops a lone row's axis
            stack = stack.view(len(stack), -1)
        stacks.append((stack if kind == "values" else _probabilities(stack, kind)).numpy(force=True))
    return stacks


def _probabilities(stack: torch.Tensor, kind: str) -> torch.Tensor:
    """A lone number speaks for the second of two classes."""
    if stack.ndim > 3:
        raise ValueError(f"A classifier's head must be (n_rows, n_classes), not {tuple(stack.shape[1:])}.")
    if kind == "probabilities":
        stack = torch.stack([1 - stack, stack], -1) if stack.ndim == 2 else stack
        if stack.min() < 0 or (stack.sum(-1) - 1).abs().max() > 0.02:
            raise ValueError("The module's outputs are not probabilities. Are they logits?")
        return stack
    if stack.ndim == 2:
        return torch.stack([-stack, stack], -1).sigmoid()
    return stack.mT.softmax(1).mT  # along the last axis, a few classes would not fill a vector


def for_each_head(columns: list[Any], n_heads: int) -> list[Any]:
    """One column of y serves every head."""
    if len(columns) not in (1, n_heads):
        raise ValueError(f"y has {len(columns)} columns, but the module has {n_heads} heads.")
    return columns * (n_heads // len(columns))


def unwrapped(heads: Iterable[Any]) -> Any:
    first, *others = heads
    return (first, *others) if others else first


def label_columns(y: Any, n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The classes and class numbers of y, or of each of its columns."""
    y = host(y)
    has_columns = len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1
    return [read_labels(column, n_rows, CPU, "y") for column in (np.asarray(y).T if has_columns else [y])]


def name_columns(labels: np.ndarray, width: int) -> np.ndarray:
    """Column k stands for the k-th label or, if y holds only some of the class numbers, for class k."""
    if len(labels) == width:
        return labels
    if set(labels.tolist()) <= set(range(width)):
        return np.arange(width)
    raise ValueError(f"The model scores {width} classes, but y holds {labels.tolist()}.")


class Passes(BaseEstimator):
    """Subclasses supply `_passing`, a context in which batches are run."""

    classes_: Any
    batch_size: int
    _takes_turns = True  # threads would gain nothing: see `running.seeded`

    def _has_classes(self) -> bool:
        return isinstance(self, ClassifierMixin)

    @available_if(lambda self: self._has_classes())
    def predict_proba(self, X: Any) -> Any:
        """The mean probabilities or the shares of the vote, (n_samples, n_classes); a tuple for heads."""
        return unwrapped(self._summarised(X, self._pool))

    def predict(self, X: Any) -> Any:
        """The likeliest labels or the mean values; a tuple for several heads."""
        heads = self._summarised(X, self._pool)
        if not self._has_classes():
            return unwrapped(heads)
        if (classes := self._known_classes()) is None:
            return unwrapped(head.argmax(axis=1) for head in heads)
        return unwrapped(
            map(winners, heads, classes if isinstance(classes, list) else [classes] * len(heads))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _passing(self) -> AbstractContextManager[Run]:
        raise NotImplementedError

    def _known_classes(self) -> Any:
        return getattr(self, "classes_", None)

    def _read(self, X: Any, reset: bool = False) -> Any:
        return read_rows(self, X, reset)

    def _rows_at_once(self) -> int:
        return self.batch_size

    def _pool(self, stack: np.ndarray) -> np.ndarray:
        if not np.isfinite(stack).all():
            raise ValueError("The model's output contains NaN or infinity.")
        if not self._has_classes():
            return mean_of(stack)
        mean = mean_of(ballots(stack) if getattr(self, "voting", None) == "hard" else stack)
        return mean / mean.sum(axis=1, keepdims=True)  # float32 misses 1 by more than metrics allow

    def _summarised(self, X: Any, summarise: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        with self._passing() as run:
            return in_batches(
                lambda rows: list(map(summarise, run(rows))), self._read(X), self._rows_at_once()
            )


class TrainedPasses(Passes):
    """Of a model that comes trained, so that `fit` is optional."""

    output: str

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier and R^2 for a regressor, of a module with one head."""
        kind: Any = ClassifierMixin if self._has_classes() else RegressorMixin
        return kind.score(self, X, host(y), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        if self._has_classes():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _has_classes(self) -> bool:
        return self.output != "values"

    def _learn_labels(self, X: Any, y: Any, name: Any = name_columns) -> None:
        forget(self, "classes_")
        with self._passing() as run:
            X = self._read(X, reset=True)
            widths = [stack.shape[-1] for stack in run(getattr(X, "iloc", X)[:2])]
        if y is not None and self._has_classes():
            columns = for_each_head([labels for labels, _ in label_columns(y, count_rows(X))], len(widths))
            classes = list(map(name, columns, widths))
            self.classes_ = classes if len(classes) > 1 else classes[0]
