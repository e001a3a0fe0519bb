"""Moves arrays and tables between the host and the device."""

import math
from typing import Any, Self

import cupy
import numpy as np

from ..boosting import Rows
from ..cpu.team import Team
from ..records import dtype_of, start_of
from ..tables import KIND_OF_DTYPE, Table
from .state import DeviceTable

PIECE_BYTES = 4 * 2**20
_MOST_THREADS = 8


def pinned_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Host memory that the device reaches directly, from CuPy's pool."""
    count = math.prod(shape)
    return np.frombuffer(
        cupy.cuda.alloc_pinned_memory(count * np.dtype(dtype).itemsize), dtype, count
    ).reshape(shape)


def _staged_copy(host: np.ndarray, device: Any, n_threads: int, to_device: bool) -> None:
    """Threads pass pieces through pinned memory: one thread's memcpy is several times slower than the bus."""
    step = max(PIECE_BYTES * len(host) // host.nbytes, 1)
    starts, number = iter(range(0, len(host), step)), device.device.id
    with cupy.cuda.Device(number):
        cupy.cuda.get_current_stream().synchronize()

    def copy_pieces(_: int) -> None:
        with cupy.cuda.Device(number), cupy.cuda.Stream(non_blocking=True) as stream:
            pinned = pinned_array(host[:step].shape, host.dtype)
            for start in starts:
                if team.stop[0]:
                    return
                piece = host[start : start + step]
                staged = pinned[: len(piece)]
                if to_device:
                    np.copyto(staged, piece)
                    device[start : start + step].set(staged)
                    stream.synchronize()
                else:
                    np.copyto(piece, device[start : start + step].get(out=staged))

    with Team(n_threads) as team:
        team.together(copy_pieces, min(n_threads, _MOST_THREADS, -(-len(host) // step)))


def upload(array: Any, n_threads: int = 1) -> Any:
    """A device array is left as it is; None too."""
    if array is None or isinstance(array, cupy.ndarray):
        return array
    if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]):
        return upload(array.T, n_threads).T
    device = cupy.empty(array.shape, array.dtype)
    if array.nbytes <= 2 * PIECE_BYTES:
        device.set(np.asarray(array, order="C"))
    elif array.flags.c_contiguous:
        _staged_copy(array.reshape(-1), device.reshape(-1), n_threads, to_device=True)
    else:
        _staged_copy(array, device, n_threads, to_device=True)
    return device


def upload_rows(rows: Rows | None, n_threads: int) -> Any:
    """All but the table."""
    return rows and Rows(rows.table, *(upload(array, n_threads) for array in rows[1:4]))


def download(array: Any, n_threads: int) -> np.ndarray:
    if array.nbytes <= 2 * PIECE_BYTES or not array.flags.c_contiguous:
        return cupy.asnumpy(array)
    host = np.empty(array.shape, array.dtype)
    _staged_copy(host.reshape(-1), array.reshape(-1), n_threads, to_device=False)
    return host


class DeviceRecords:
    """An array of records on the device, which CuPy holds as rows of int64. They start as zeros."""

    def __init__(self, record_class: type, count: int) -> None:
        self._dtype = dtype_of(record_class)
        self.rows = cupy.zeros((count, self._dtype.itemsize // 8), np.int64)
        self.address = start_of(self.rows)

    def set(self, records: np.ndarray) -> Self:
        self.rows.set(records.view(np.int64).reshape(self.rows.shape))
        return self

    def get(self, count: int | None = None) -> np.ndarray:
        return cupy.asnumpy(self.rows[:count]).ravel().view(self._dtype)


def require_dense(table: Table) -> None:
    if table.is_sparse:
        raise ValueError("Sparse X has no CUDA kernels. Use device='cpu', or make X dense.")


class DeviceColumns:
    """Some columns of a dense table on the device. Device arrays are read where they lie."""

    def __init__(self, table: Table, columns: np.ndarray, n_threads: int) -> None:
        require_dense(table)
        if hasattr(table.source, "strides"):
            self._arrays = matrix = upload(table.source, n_threads)
            fields = np.zeros((len(columns), 4), np.int64)
            fields[:] = start_of(matrix), matrix.strides[0], KIND_OF_DTYPE[matrix.dtype], 0
            fields[:, 0] += columns * matrix.strides[1]
        else:
            self._arrays = [
                [upload(array, n_threads) for array in table.source[column]] for column in columns
            ]
            fields = np.zeros((len(columns), 4), np.int64)
            for field, (values, lookup) in zip(fields, self._arrays, strict=True):
                field[:3] = start_of(values), values.strides[0], KIND_OF_DTYPE[values.dtype]
                field[3] = 0 if lookup is None else start_of(lookup)
        self._fields = upload(fields)

    def rows(self, index: Any, n_rows: int) -> DeviceTable:
        """Valid while this object lives."""
        return DeviceTable(columns=self._fields, index=upload(index), n_rows=n_rows)
