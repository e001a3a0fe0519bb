"""Running a user's module: on its device, in batches, under a seed, and leaving no trace."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_scalar
from sklearn.utils.validation import validate_data
from torch import Tensor, nn

from ..sklearn_adapter import count_rows

_TURN = threading.RLock()  # PyTorch's generators, and a module's modes and hooks, are shared by all threads
_NO_WEIGHTS = torch.empty(0, dtype=torch.float32, device="cpu")


def check_module(module: Any) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, but got {type(module).__name__}.")
    return module


def check_counts(estimator: Any, *names: str) -> None:
    for name in names:
        check_scalar(getattr(estimator, name), name, Integral, min_val=1)


def check_option(estimator: Any, name: str, *options: str) -> None:
    if (value := getattr(estimator, name)) not in options:
        raise ValueError(f"{name} must be one of {options}. Got {value!r} instead.")


def read_rows(estimator: Any, X: Any, reset: bool) -> Any:
    """A tensor, array or CSR matrix of numbers. Large ones are not copied."""
    is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim > 1 and X.size > 0
    if is_plain:  # check_array takes as long as a small network
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not isinstance(X, Tensor):
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", allow_nd=True, ensure_all_finite=False
        )
    if X.ndim < 2 or not len(X):
        raise ValueError(f"X needs one or more rows and an axis of features. Its shape is {tuple(X.shape)}.")
    return validate_data(estimator, X.detach(), reset=reset, skip_check_array=True)


class Batches:
    def __init__(self, X: Any, size: int) -> None:
        self.X, self.size, self.n_rows = X, size, count_rows(X)
        if not self.n_rows:
            raise ValueError("X has no rows.")

    def __iter__(self) -> Iterator[Any]:
        X = self.X.iloc if hasattr(self.X, "iloc") else self.X
        return (X[start : start + self.size] for start in range(0, self.n_rows, self.size))

    def map(self, function: Callable[[Any], list[np.ndarray]]) -> list[np.ndarray]:
        """`function` gives some arrays for a batch. Each is joined with those of the other batches."""
        wholes: list[np.ndarray] = []
        for start, rows in zip(range(0, self.n_rows, self.size), self, strict=True):
            parts, n_rows = function(rows), min(self.size, self.n_rows - start)
            wholes = wholes or [np.empty((self.n_rows, *part.shape[1:]), part.dtype) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                if len(part) != n_rows:
                    raise ValueError(
                        f"{n_rows} rows gave an output of shape {part.shape}. Rows must come first."
                    )
                whole[start : start + n_rows] = part
        return wholes


class Feed:
    """Turns rows into what a module takes: its own floats or, for embeddings, whole numbers."""

    def __init__(self, module: nn.Module) -> None:
        floats = (
            one for group in (module.parameters, module.buffers) for one in group() if one.is_floating_point()
        )
        first = next(floats, _NO_WEIGHTS)
        self.module, self.device, self.dtype = module, first.device, first.dtype

    def __call__(self, rows: Any) -> Tensor:
        batch = as_tensor(rows)
        if not batch.is_floating_point() and self._has_embeddings():
            return batch.to(self.device, torch.int64)
        batch = batch.to(self.device, self.dtype)
        if not math.isfinite(batch.sum()) and not batch.isfinite().all():
            raise ValueError(f"Input X contains NaN, infinity or a value too large for {self.dtype}.")
        return batch

    def _has_embeddings(self) -> bool:
        return any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in self.module.modules())


def as_tensor(rows: Any) -> Tensor:
    """A contiguous copy, since a module or transform may write to its input."""
    if isinstance(rows, Tensor):
        return rows.clone(memory_format=torch.contiguous_format)
    rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
    return torch.from_numpy(np.array(rows, rows.dtype.newbyteorder("="), order="C"))


def as_numpy(values: Tensor) -> np.ndarray:
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def heads_of(output: Any) -> tuple[Tensor, ...]:
    heads = tuple(output) if isinstance(output, tuple | list) else (output,)
    if not heads or not all(isinstance(head, Tensor) for head in heads):
        raise TypeError(
            f"Expected a tensor or a tuple of tensors, but got {[type(one).__name__ for one in heads]}."
        )
    return heads


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The generators of the CPU and of `device` start from `seed`, and are put back afterwards."""
    with _TURN, contextlib.ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every GPU for good
        if device.type != "cpu":
            own = torch.get_device_module(device)
            undo.callback(own.set_rng_state, own.get_rng_state(device), device)
            own.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


@contextlib.contextmanager
def predicting(module: nn.Module, with_dropout: bool = False) -> Iterator[None]:
    """No gradients, and evaluation mode. Each layer then gets its own mode back.

    Dropout is often a function that reads its caller's mode, so `with_dropout` puts every layer in training
    mode, but for those that would change their statistics.
    """
    with _TURN, torch.no_grad():
        changed = [
            layer
            for layer in module.modules()
            if hasattr(layer, "training")
            and layer.training != (with_dropout and not _keeps_statistics(layer))
        ]
        try:
            for layer in changed:
                layer.training = not layer.training
            yield
        finally:
            for layer in changed:
                layer.training = not layer.training


def _keeps_statistics(layer: nn.Module) -> bool:
    is_leaf = next(layer.children(), None) is None
    return hasattr(layer, "running_mean") or (is_leaf and next(layer.buffers(), None) is not None)
