"""Picks the back end, and moves arrays to and from a GPU. CuPy is imported only when a GPU is asked for."""

import contextlib
import functools
import importlib
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastboost_kernels.once import imported
from fastboost_kernels.pooling import ALONE
from fastboost_kernels.records import start_of
from fastboost_kernels.tables import Column, Table, column_table, matrix_table

from .threads import recent_thread_count

_config = {"device": "auto"}
_INTERFACE = "__cuda_array_interface__"


class DeviceError(RuntimeError, ValueError):
    """The GPU that was asked for cannot be used."""


def set_config(*, device: str | None = None) -> None:
    """Change fastboost's settings in this process.

    Parameters
    ----------
    device : "auto", "cpu", "cuda", like "cuda:1", or None, default=None
        What an estimator's `device="auto"` means. "auto" is where X is, and None changes nothing.
    """
    if device is not None:
        check_device_name(device)
        _config["device"] = device


def get_config() -> dict[str, str]:
    """A copy of the settings that `set_config` changes."""
    return dict(_config)


class Backend:
    """The CPU's kernels and arrays."""

    package = "fastboost_kernels.cpu"
    xp: Any = np
    pool = ALONE  # the processes that share the rows of a fit

    def active(self) -> contextlib.AbstractContextManager[Any]:
        """Every other method is called inside this."""
        return contextlib.nullcontext()

    def put(self, array: Any) -> Any:
        """The array where this back end computes. Text and objects stay on the host, and None is None."""
        return to_host(array)

    def put_table(self, table: Table) -> Table:
        """For a table that this back end read, and that its kernels will read more than once."""
        return table

    def kernels(self, module: str) -> Any:
        """Imported on first use, so that importing fastboost does not import a compiler."""
        return imported(f"{self.package}.{module}")


class _Cuda(Backend):
    package = "fastboost_kernels.cuda"

    def __init__(self, number: int) -> None:
        self.xp, self._number = _cupy(), number
        try:
            n_devices = self.xp.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise DeviceError(f"device='cuda' needs an NVIDIA GPU and its driver: {error}") from error
        if number >= n_devices:
            raise DeviceError(f"device='cuda:{number}' was asked for, but CUDA sees {n_devices} GPU(s).")

    def active(self) -> contextlib.AbstractContextManager[Any]:
        return self.xp.cuda.Device(self._number)

    def put(self, array: Any) -> Any:
        if array is None or array.dtype.kind not in "biuf":
            return array
        return _transfer().upload(_off_other_gpus(array), recent_thread_count(None))

    def put_table(self, table: Table) -> Table:
        try:
            _transfer().require_dense(table)
        except ValueError as error:
            raise DeviceError(error) from None
        if isinstance(table.source, list):
            return column_table([Column(*map(self.put, column)) for column in table.source])
        return matrix_table(self.put(table.source))


CPU = Backend()


class Twins(dict[Backend, Any]):
    """`Twins("module.Class", *arguments)[backend]` is that back end's instance, built when first needed."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self._name, self._arguments = name, arguments

    def __missing__(self, backend: Backend) -> Any:
        module, _, kind = self._name.rpartition(".")
        self[backend] = twin = getattr(backend.kernels(module), kind)(*self._arguments)
        return twin


class Placement:
    """Where a fitted model answers. One that was unpickled without its GPU warns once, and takes the CPU."""

    def __init__(self, is_loaded: bool = False) -> None:
        self._is_loaded = is_loaded
        self._missing: set[str] = set()

    def __reduce__(self) -> tuple[type, tuple[bool]]:
        return Placement, (True,)

    def backend(self, estimator: Any, X: Any) -> Backend:
        device = device_for(estimator.device, X)
        try:
            return CPU if device in self._missing else backend_of(device)
        except DeviceError as error:
            if not self._is_loaded:
                raise
            warnings.warn(f"This loaded model predicts on the CPU. {error}", UserWarning, stacklevel=2)
            self._missing.add(device)
            return CPU


def device_for(device: str, X: Any) -> str:
    """The device that was named, else the configured one, else the one that holds X."""
    if device == "auto":
        device = _config["device"]
    if device == "auto":
        return f"cuda:{_gpu_of(X).id}" if is_on_gpu(X) else "cpu"
    return device


@functools.cache
def backend_of(device: str) -> Backend:
    check_device_name(device)
    if device == "cuda":
        return backend_of("cuda:0")
    return CPU if device == "cpu" else _Cuda(int(device.partition(":")[2]))


@contextlib.contextmanager
def running(estimator: Any, X: Any) -> Iterator[Backend]:
    """The back end of a fit, active."""
    backend = backend_of(device_for(estimator.device, X))
    with backend.active():
        yield backend


def holder_of(array: Any) -> Backend:
    """The back end in whose memory a NumPy or CuPy array lies."""
    return CPU if isinstance(array, np.ndarray) else backend_of(f"cuda:{array.device.id}")


def is_on_gpu(data: Any) -> bool:
    if type(data) is np.ndarray:  # a failed look-up would add a twentieth to one row's prediction
        return False
    # Asking the class spares a DataFrame's slow search of its columns, but JAX and PyTorch have one class for
    # all devices. A tensor that needs a gradient raises an error if it is asked for the interface.
    return hasattr(type(data), _INTERFACE) and (getattr(data, "is_cuda", False) or hasattr(data, _INTERFACE))


def as_cupy(data: Any) -> Any:
    """A GPU array as CuPy's, where it lies. DLPack orders it after the work that PyTorch has queued."""
    if _is_tensor(data):
        is_readable = data.dtype != sys.modules["torch"].bfloat16
        array = _cupy().from_dlpack(data.detach() if is_readable else data.detach().float())
    else:
        array = data if isinstance(data, _cupy().ndarray) else _cupy().asarray(data)
    steps = [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]
    if math.gcd(start_of(array), *steps) % array.dtype.alignment:  # one such read ends all use of the GPU
        raise ValueError(
            f"A GPU array of {array.dtype} must be aligned: its address and strides must be multiples of "
            f"{array.dtype.alignment} bytes."
        )
    return array


def namespace(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else _cupy()


def to_host(data: Any) -> Any:
    """A GPU array as NumPy's. Anything else is left as it is."""
    if not is_on_gpu(data):
        return data
    with _gpu_of(data):
        return _transfer().download(as_cupy(data), recent_thread_count(None))


def beside(array: Any, other: Any) -> Any:
    """`array`, moved to where `other` lies."""
    return to_host(array) if isinstance(other, np.ndarray) else _cupy().asarray(array)


def returned_like(result: Any, X: Any) -> Any:
    """The result as the kind of array that X is. Labels that are not numbers stay on the host."""
    if isinstance(result, list):
        return [returned_like(one, X) for one in result]
    if not is_on_gpu(X) or result.dtype.kind not in "biuf":
        return to_host(result)
    with _gpu_of(X):
        result = _cupy().asarray(_off_other_gpus(result))
        return sys.modules["torch"].from_dlpack(result) if _is_tensor(X) else result


def in_kind(function: Callable[[Any], Any], data: Any) -> Any:
    """A function of NumPy or CuPy arrays, applied where `data` lies and returned as its kind of array."""
    if isinstance(data, np.ndarray):
        return function(data)
    with _gpu_of(data):
        return returned_like(function(as_cupy(data)), data)


def _gpu_of(data: Any) -> Any:
    return _cupy().cuda.Device(data.device.index) if _is_tensor(data) else as_cupy(data).device


def _off_other_gpus(array: Any) -> Any:
    """By way of the host: CuPy's copy between GPUs does not wait for the kernels that fill its source."""
    return to_host(array) if is_on_gpu(array) and array.device.id != _cupy().cuda.Device().id else array


def _is_tensor(data: Any) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(data)


def check_device_name(device: str) -> None:
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1'. Got {device!r} instead.")


def _transfer() -> Any:
    return importlib.import_module("fastboost_kernels.cuda.transfer")


def _cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise DeviceError(
            "device='cuda' and GPU arrays need an NVIDIA GPU and CuPy, which could not be imported. "
            "Install fastboost with the extra for your CUDA version: [cuda12] or [cuda13]."
        ) from error
