"""Running a user's module: on its device, in batches, under a seed, and leaving no trace."""

import contextlib
import copy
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
from ..threads import recent_thread_count

_TURN = threading.RLock()  # PyTorch's generators, and a module's modes and hooks, are shared by all threads
_USABLE_DTYPES = {"H": "i", "I": "q", "g": "d"}  # PyTorch does little with uint16, uint32 and longdouble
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


def read_rows(estimator: Any, X: Any, reset: bool = False) -> Any:
    """A tensor, array or CSR matrix of numbers. Large ones are not copied."""
    if isinstance(X, Tensor):
        X = X.detach()
        if X.ndim < 2 or not len(X):
            raise ValueError(f"X needs one or more rows and an axis of features. Its shape is {(*X.shape,)}.")
    elif not (type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim > 1 and X.size):
        return validate_data(
            estimator, X, reset=reset, accept_sparse="csr", allow_nd=True, ensure_all_finite=False
        )
    known = vars(estimator)  # validate_data takes as long as a small network, so it only objects or learns
    if reset or "feature_names_in_" in known or known.get("n_features_in_", X.shape[1]) != X.shape[1]:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def in_batches(function: Callable[[Any], list[np.ndarray]], X: Any, size: int) -> list[np.ndarray]:
    """`function` gives some new arrays for a batch. Each is joined with those of the other batches."""
    if not (n_rows := len(X) if isinstance(X, np.ndarray | Tensor) else count_rows(X)):
        raise ValueError("X has no rows.")
    X, wholes = getattr(X, "iloc", X), list[np.ndarray]()
    for start in range(0, n_rows, size):
        parts, length = function(X[start : start + size]), min(size, n_rows - start)
        if wrong := [part.shape for part in parts if len(part) != length]:
            raise ValueError(f"{length} rows gave an output of shape {wrong[0]}. Rows must come first.")
        if length == n_rows:
            return parts
        wholes = wholes or [np.empty((n_rows, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + length] = part
    return wholes


class Feed:
    """Turns rows into what a module takes: its own floats or, for embeddings, whole numbers."""

    def __init__(self, module: nn.Module) -> None:
        groups = module.parameters, module.buffers
        first = next((one for group in groups for one in group() if one.is_floating_point()), _NO_WEIGHTS)
        self.module, self.device, self.dtype = module, first.device, first.dtype

    def __call__(self, rows: Any) -> Tensor:
        batch = as_tensor(rows)
        may_be_tokens = not batch.is_floating_point() and batch.ndim < 4  # images have four axes
        if may_be_tokens and any(
            isinstance(one, nn.Embedding | nn.EmbeddingBag) for one in self.module.modules()
        ):
            return batch.to(self.device, torch.int64)
        batch = batch.to(self.device, self.dtype)
        if not math.isfinite(batch.sum()) and not batch.isfinite().all():
            raise ValueError(f"Input X contains NaN, infinity or a value too large for {self.dtype}.")
        return batch


def as_tensor(rows: Any) -> Tensor:
    """A contiguous copy, since a module or transform may write to its input."""
    if isinstance(rows, Tensor):
        return rows.clone(memory_format=torch.contiguous_format)
    rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
    code = rows.dtype.char  # without the byte order
    return torch.from_numpy(np.array(rows, _USABLE_DTYPES.get(code, code), order="C"))


def copies(batch: Tensor, n_passes: int) -> Iterator[Tensor]:
    """One for each pass, which may write to it."""
    yield from (batch.clone() for _ in range(n_passes - 1))
    yield batch


def widened(values: Tensor) -> Tensor:
    """Floats of 32 bits or more."""
    return values if values.dtype is torch.float64 else values.float()


def host(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (widened(values) if values.is_floating_point() else values).numpy(force=True)


def heads_of(output: Any) -> tuple[Tensor, ...]:
    if isinstance(output, Tensor):
        return (output,)
    heads = tuple(output) if isinstance(output, tuple | list) else (output,)
    if not heads or not all(isinstance(head, Tensor) for head in heads):
        kinds = [type(head).__name__ for head in heads]
        raise TypeError(f"Expected a tensor or a tuple of tensors, but got {kinds}.")
    return heads


def copied(module: nn.Module) -> nn.Module:
    """`deepcopy` refuses what a forward pass leaves on a layer, such as a pruned or normalised weight."""
    held = (one for layer in module.modules() for one in vars(layer).values() if isinstance(one, Tensor))
    return copy.deepcopy(module, {id(one): one.detach().clone() for one in held if not one.is_leaf})


def reseed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every GPU for good
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device, n_jobs: int | None = None) -> Iterator[None]:
    """No gradients, and the CPU's and `device`'s generators start from `seed`. All is put back afterwards."""
    with _TURN, contextlib.ExitStack() as undo, torch.set_grad_enabled(False):
        undo.callback(torch.default_generator.set_state, torch.default_generator.get_state())
        if device.type != "cpu":
            own = torch.get_device_module(device)
            undo.callback(own.set_rng_state, own.get_rng_state(device), device)
        if n_jobs is not None:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(recent_thread_count(n_jobs))
        reseed(seed, device)
        yield


@contextlib.contextmanager
def in_mode(training: bool, layers: Any) -> Iterator[None]:
    """`train` and `eval` would not give each layer its own mode back, and a layer may override them."""
    changed = [layer for layer in layers if getattr(layer, "training", training) != training]
    try:
        for layer in changed:
            layer.training = training
        yield
    finally:
        for layer in changed:
            layer.training = not training
