"""The GPU's `PackedPredictor`."""

from typing import Any

import cupy
import numpy as np

from ...cpu.packed.permutation import mean_rises
from ...cpu.packed.quantiles import TIE
from ...forest import offsets
from ...once import cached
from ...packed import PackedForest, Trees
from ...tables import Table
from ..descent import TREES_IN_FLIGHT, VALUES_AT_ONCE, Steps, batches, wait
from ..launch import ROW_THREADS, current_gpu
from ..transfer import DeviceColumns, upload
from .state import Points, Shuffle

CACHED_BYTES = 24 * 2**20  # about what an H100's L2 keeps near each processor
THREADS_A_PROCESSOR = 1024  # that the kernels' registers allow
_WARPS = ROW_THREADS // 32


class PackedPredictor:
    """See `prediction.PackedPredictor`."""

    def __init__(self, packed: PackedForest, n_columns: int) -> None:
        self._packed, self._gpu, n_nodes = packed, current_gpu(), len(packed.nodes)
        self._trees = trees = Trees(
            n_trees=packed.n_trees,
            tree_start=upload(packed.tree_start),
            nodes=upload(packed.nodes.view(np.float64)),
            set_start=upload(packed.set_start),
            sets=upload(packed.sets),
            n_values=packed.n_values,
            has_vectors=packed.has_vectors,
            detail_start=upload(packed.detail_start),
            details=upload(packed.details.ravel()) if packed.has_vectors else None,
        )
        marks = cupy.zeros(n_columns, np.uint8)
        self._gpu.over_rows("packed/rows.mark_columns", n_nodes, trees, marks)
        is_used = cupy.asnumpy(marks)
        self._steps = steps = Steps(is_used, n_nodes)
        self._gpu.over_rows(
            "packed/rows.write_steps", n_nodes, steps.descent(), trees, upload(offsets(is_used))
        )
        wait()

    def predict(self, table: Table, n_threads: int) -> Any:
        scale = 0.5 ** (self._packed.n_trees - 1).bit_length()
        sums, total = self._sums(table, n_threads, scale, None, None), scale * self._packed.n_trees
        if self._packed.n_classes == (2,):
            sums[0] = total - sums[1]
        sums /= total
        return cupy.ascontiguousarray(sums.T)

    def leaves(self, table: Table, n_threads: int) -> Any:
        """In Fortran order."""
        columns = self._steps.columns(table, n_threads)
        leaves = self._leaves(columns, range(table.shape[0]))
        wait()
        return leaves.T

    def out_of_bag(self, table: Table, absent: np.ndarray, n_threads: int) -> tuple[Any, Any]:
        counts = cupy.zeros(table.shape[0], np.int64)
        sums = self._sums(table, n_threads, 1.0, upload(absent.ravel(), n_threads), counts)
        if self._packed.n_classes == (2,):
            sums[0] = counts - sums[1]
        return cupy.ascontiguousarray(sums.T), counts

    def quantiles(self, table: Table, levels: np.ndarray, n_threads: int) -> Any:
        points, n_trees, columns = self._points, self._packed.n_trees, self._steps.columns(table, n_threads)
        wanted = upload((levels * TIE * float(n_trees * points.tree_weight)).astype(np.int64).clip(1))
        block_words = 2 * points.most_points * _WARPS
        n_blocks = min(
            -(-table.shape[0] // _WARPS), 8 * self._gpu.n_processors, VALUES_AT_ONCE // block_words
        )
        scratch = cupy.empty(max(n_blocks, 1) * block_words, np.int64)
        out = cupy.empty((table.shape[0], len(levels)))
        for rows in batches(len(out), n_trees):
            arguments = (
                self._leaves(columns, rows),
                len(rows),
                wanted,
                len(levels),
                scratch,
                out[rows.start :],
            )
            self._gpu.launch(
                "packed/quantiles.find_quantiles",
                max(n_blocks, 1),
                ROW_THREADS,
                0,
                self._trees,
                points,
                *arguments,
            )
        wait()
        return out

    def permutation_losses(
        self, table: Table, y: Any, weight: Any, absent: np.ndarray, seed: int, n_threads: int
    ) -> np.ndarray:
        """`weight` and the result are host arrays."""
        gpu, steps, n_classes = self._gpu, self._steps, self._packed.n_classes
        columns, n_used = steps.columns(table, n_threads), len(steps.used)
        view = columns.rows(None, table.shape[0])
        shuffle = Shuffle(
            used=upload(steps.used),
            y=upload(y, n_threads),
            n_outputs=len(y),
            class_start=upload(offsets(n_classes)) if n_classes else None,
            weight=upload(weight, n_threads),
        )

        def rises_of(tree: int, rows: np.ndarray, key: int) -> np.ndarray:
            shuffle.set(tree=tree, rows=upload(rows), n_rows=len(rows), key=key)
            totals = cupy.zeros(n_used)
            for places in batches(len(rows), n_used):
                rises = cupy.zeros((n_used, len(places)))
                arguments = steps.descent(places), view, self._trees, shuffle, rises
                gpu.over_rows("packed/permutation.run_trials", 2 * len(places), *arguments)
                gpu.launch("packed/permutation.add_rises", n_used, 32, 0, rises, n_used, len(places), totals)
            return np.bincount(steps.used, cupy.asnumpy(totals), table.shape[1])

        return mean_rises(rises_of, table.shape, weight, absent, seed, 1)

    @cached
    def _points(self) -> Points:
        packed = self._packed
        points = Points(
            point_start=upload(offsets(packed.n_points)),
            points=upload(packed.points.astype(np.uint32, copy=False)),
            targets=upload(packed.targets),
            tree_weight=2**62 // packed.n_trees,
            most_points=packed.n_trees * int(packed.n_points.max(initial=1)),
        )
        wait()
        return points

    def _sums(self, table: Table, n_threads: int, scale: float, absent: Any, counts: Any) -> Any:
        """(n_values, n_rows), so that a warp's rows are neighbours."""
        columns, rows = self._steps.columns(table, n_threads), range(table.shape[0])
        sums = cupy.zeros((self._packed.n_values, len(rows)))
        self._walk("packed/rows.add_values", columns, rows, scale, absent, counts, sums)
        wait()
        return sums

    def _leaves(self, columns: DeviceColumns, rows: range) -> Any:
        leaves = cupy.empty((self._packed.n_trees, len(rows)), np.int32)
        self._walk("packed/rows.write_leaves", columns, rows, leaves)
        return leaves

    def _walk(self, name: str, columns: DeviceColumns, rows: range, *arguments: Any) -> None:
        """Rows that cannot all be under way at once go through as many trees a launch as the cache holds.

        Each launch reads X again, so it takes at least a tree for every two columns.
        """
        packed = self._packed
        size = n_trees = packed.n_trees
        if len(rows) > THREADS_A_PROCESSOR * self._gpu.n_processors:
            n_bytes = (
                self._steps.array.nbytes + packed.nodes.nbytes + packed.details.nbytes * packed.has_vectors
            )
            size = max(n_trees * CACHED_BYTES // n_bytes, len(self._steps.used) // 2, 1)
            size += -size % TREES_IN_FLIGHT
        for first in range(0, n_trees, size):
            self._steps.launch(
                name, columns, rows, self._trees, first, min(first + size, n_trees) - 1, *arguments
            )
