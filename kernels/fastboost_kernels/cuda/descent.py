"""Launches the kernels that take rows down trees by `descent.cuh`."""

from typing import Any

import cupy
import numpy as np

from ..tables import Table
from .launch import ROW_THREADS, current_gpu
from .state import Descent
from .transfer import DeviceColumns

TREES_IN_FLIGHT = 4
VALUES_AT_ONCE = 2**25  # that pass from one kernel to the next


class Steps:
    """A forest's nodes in 8 bytes each, which its predictor writes into `array`."""

    def __init__(self, is_used: np.ndarray, n_nodes: int) -> None:
        if n_nodes >= 2**32:
            raise ValueError("This model has too many nodes for the CUDA predictor. Use device='cpu'.")
        self.gpu, self.array = current_gpu(), cupy.empty(n_nodes, np.int64)
        self.used = np.flatnonzero(is_used) if is_used.any() else np.zeros(1, np.int64)
        self.column_bits = len(self.used).bit_length()

    def columns(self, table: Table, n_threads: int) -> DeviceColumns:
        return DeviceColumns(table, self.used, n_threads)

    def descent(self, rows: range = range(0)) -> Descent:
        return Descent(
            steps=self.array,
            column_bits=self.column_bits,
            n_used=len(self.used),
            first_row=rows.start,
            n_rows=len(rows),
        )

    def launch(self, name: str, columns: DeviceColumns, rows: range, *arguments: Any) -> None:
        """The kernel takes a `Descent` and a `DeviceTable` before the `arguments`."""
        descent, n_blocks = self.descent(rows), max(-(-len(rows) // ROW_THREADS), 1)
        cache_bytes = 4 * len(self.used) * ROW_THREADS
        if cache_bytes > self.gpu.shared_bytes // 2:
            n_blocks = min(n_blocks, 4 * self.gpu.n_processors)
            descent.spill, cache_bytes = cupy.empty(n_blocks * cache_bytes // 4, np.float32), 0
        table = columns.rows(None, rows.stop)
        self.gpu.launch(name, n_blocks, ROW_THREADS, cache_bytes, descent, table, *arguments)


def batches(n_items: int, values_each: int) -> list[range]:
    size = max(VALUES_AT_ONCE // max(values_each, 1), 1)
    return [range(first, min(first + size, n_items)) for first in range(0, n_items, size)]


def wait() -> None:
    """A predictor's arrays and X may belong to other streams, which reuse them once they are dropped."""
    cupy.cuda.get_current_stream().synchronize()
