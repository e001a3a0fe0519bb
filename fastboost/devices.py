"""Picks the back end, and moves arrays to and from a GPU. CuPy is imported only when a GPU is asked for."""

import contextlib
import functools
import importlib
import math
import re
import sys
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Booster, Job
from fastboost_kernels.forest import Forest
from fastboost_kernels.prediction import Predictor
from fastboost_kernels.records import start_of

from .threads import recent_thread_count

_config = {"device": "auto"}


class DeviceError(RuntimeError, ValueError):
    """The GPU that was asked for cannot be used."""


def set_config(*, device: str | None = None) -> None:
    """Set what `device="auto"` means in this process: "cpu", "cuda", "cuda:1", or "auto" for where X is."""
    if device is not None:
        _check_name(device)
        _config["device"] = device


def get_config() -> dict[str, str]:
    """A copy of the settings that `set_config` changes."""
    return dict(_config)


class Backend:
    """The CPU's kernels and arrays."""

    package = "fastboost_kernels.cpu"
    xp: Any = np

    def active(self) -> contextlib.AbstractContextManager[Any]:
        """Every other method is called inside this."""
        return contextlib.nullcontext()

    def put(self, array: Any) -> Any:
        """The array where this back end computes. Text and objects stay on the host."""
        return to_host(array)

    def kernels(self, module: str) -> Any:
        """Imported on first use, so that importing fastboost does not import a compiler."""
        return importlib.import_module(f"{self.package}.{module}")

    def booster(self, job: Job, n_threads: int) -> Booster:
        return self.kernels("booster").Booster(job, n_threads)

    def predictor(self, forest: Forest, n_columns: int, n_outputs: int) -> Predictor:
        return self.kernels("predict").Predictor(forest, n_columns, n_outputs)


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
        if array.dtype.kind not in "biuf":
            return array
        return self.xp.asarray(_transfer().upload(array, recent_thread_count(None)))


CPU = Backend()


def device_for(device: str, X: Any) -> str:
    """The device that was named, else the configured one, else the one that holds X."""
    if device == "auto":
        device = _config["device"]
    if device == "auto":
        return f"cuda:{_gpu_of(X).id}" if is_on_gpu(X) else "cpu"
    return device


def require_cpu(estimator: Any, X: Any) -> None:
    """For an estimator that has no GPU kernels."""
    if (device := device_for(estimator.device, X)) != "cpu":
        _check_name(device)
        raise DeviceError(
            f"{type(estimator).__name__} runs only on the CPU, but its device is {device!r}. "
            "Pass device='cpu'."
        )


@functools.cache
def backend_of(device: str) -> Backend:
    _check_name(device)
    return CPU if device == "cpu" else _Cuda(int(device.partition(":")[2] or 0))


def is_on_gpu(data: Any) -> bool:
    # Asking the class spares a DataFrame's slow search of its columns. All tensors share one class.
    return hasattr(type(data), "__cuda_array_interface__") and getattr(data, "is_cuda", True)


def as_cupy(data: Any) -> Any:
    """A GPU array as CuPy's. DLPack orders it after the work that its own library has queued."""
    array = _cupy().from_dlpack(data.detach()) if _is_tensor(data) else _cupy().asarray(data)
    steps = [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]
    if math.gcd(start_of(array), *steps) % array.dtype.alignment:  # one such read ends all use of the GPU
        raise ValueError(
            f"A GPU array of {array.dtype} must be aligned: its address and strides must be multiples of "
            f"{array.dtype.alignment} bytes."
        )
    return array


def namespace(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else _cupy()


def to_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else _transfer().download(array, recent_thread_count(None))


def beside(array: Any, other: Any) -> Any:
    """`array`, moved to where `other` lies."""
    return to_host(array) if isinstance(other, np.ndarray) else _cupy().asarray(array)


def returned_like(result: Any, X: Any) -> Any:
    """The result as the kind of array that X is. Labels that are not numbers stay on the host."""
    if not is_on_gpu(X) or result.dtype.kind not in "biuf":
        return to_host(result)
    with _gpu_of(X):
        result = _cupy().asarray(result)
        return sys.modules["torch"].from_dlpack(result) if _is_tensor(X) else result


def _gpu_of(data: Any) -> Any:
    """`as_cupy` would first copy a CuPy array to the current GPU."""
    return (data if isinstance(data, _cupy().ndarray) else as_cupy(data)).device


def _is_tensor(data: Any) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(data)


def _check_name(device: str) -> None:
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
