"""Compiles and launches kernels on the current device and stream."""

import functools
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..records import Record, dtype_of
from .source import OPTIONS, Shape, source_of

GROWER_THREADS = 1024
ROW_THREADS = 256  # in a block of the kernels that stream over rows
_ROW_SHARED_BYTES = 256  # for their reductions


class Gpu(NamedTuple):
    number: int
    n_processors: int
    shared_bytes: int  # the most that a block may have
    shape: Shape

    def launch(
        self,
        name: str,
        n_blocks: int,
        n_threads: int,
        shared_bytes: int,
        *arguments: Any,
        together: bool = False,
    ) -> None:
        """`name` is "file.kernel" or "folder/file.kernel". Records go by value.

        With `together`, blocks may wait for each other.
        """
        arguments = tuple(0 if x is None else x for x in arguments)  # CuPy 13 makes None a wild pointer
        values = tuple(_by_value(x) if isinstance(x, Record) else x for x in arguments)
        _function(self, name)((n_blocks,), (n_threads,), values, shared_bytes, None, together)

    def free_bytes(self) -> int:
        """CuPy's pool gives back what it holds before an allocation fails."""
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.Device(self.number).mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def over_rows(self, name: str, n_rows: int, *arguments: Any) -> None:
        n_blocks = min(max(-(-n_rows // (2 * ROW_THREADS)), 1), 8 * self.n_processors)
        self.launch(name, n_blocks, ROW_THREADS, _ROW_SHARED_BYTES, *arguments)


def _by_value(record: Any) -> np.ndarray:
    """CuPy passes a struct as a NumPy array of one item."""
    return np.frombuffer(record, dtype_of(record.__class__))


def current_gpu() -> Gpu:
    return _describe(cupy.cuda.Device().id)


@functools.cache
def _describe(number: int) -> Gpu:
    attributes = cupy.cuda.Device(number).attributes
    shared_bytes = attributes["MaxSharedMemoryPerBlockOptin"]
    shapes = (Shape(GROWER_THREADS, tile) for tile in (32, 16, 8))
    shape = next(shape for shape in shapes if shape.shared_bytes <= shared_bytes)
    return Gpu(number, attributes["MultiProcessorCount"], shared_bytes, shape)


@functools.cache
def _module(gpu: Gpu, stem: str) -> Any:
    return cupy.RawModule(code=source_of(f"{stem}.cu", gpu.shape), options=OPTIONS)


@functools.cache
def _function(gpu: Gpu, name: str) -> Any:
    stem, kernel_name = name.split(".")
    kernel = _module(gpu, stem).get_function(kernel_name)
    kernel.max_dynamic_shared_size_bytes = gpu.shared_bytes
    # RawKernel's own cooperative launch links a library that only the full CUDA toolkit has.
    return kernel.kernel
