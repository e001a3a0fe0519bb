"""Predicts with a packed forest. It copies nothing of the forest, so it is ready at once."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...packed import PackedForest
from ...records import packer, start_of
from ...tables import Table
from ..team import Team
from .cells import MAX_BLOCK_ROWS, reading_for, way_to_read
from .nodes import trees_in
from .permutation import permutation_losses
from .quantiles import Points, find_quantiles, points_in
from .rows import Call, Errand, add_values, walk_rows, write_leaves
from .walk import walk_for
from .descent import WALK_BYTES, find_leaves as walk_pairs

_pack_call = packer(Call)
_BLOCK_BYTES = 2**22
_SHORT_CALL = 300e3


class PackedPredictor:
    """See `prediction.PackedPredictor`."""

    def __init__(self, packed: PackedForest, n_columns: int) -> None:
        self._packed, self._n_columns, self._trees = packed, n_columns, trees_in(packed)
        self._n_steps = float(np.log2(np.diff(packed.tree_start) + 1).sum() * 1.25)
        self._errands: dict[tuple[Any, ...], Errand] = {}
        self._walk_rows = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(walk_rows.address)

    def predict(self, table: Table, n_threads: int) -> np.ndarray:
        n_trees, scale = self._packed.n_trees, 2.0 ** -self._packed.n_trees.bit_length()
        sums = self._sums(table, scale, None, n_threads)
        if self._packed.n_classes == (2,):
            sums[:, 0] = n_trees * scale - sums[:, 1]
        sums /= n_trees * scale
        return sums

    def out_of_bag(self, table: Table, absent: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        absent = self._checked(absent, table)
        sums, counts = self._sums(table, 1.0, absent, n_threads), np.zeros(table.shape[0], np.int64)
        for bits in absent:
            counts += np.unpackbits(bits, count=len(counts), bitorder="little")
        if self._packed.n_classes == (2,):
            sums[:, 0] = counts - sums[:, 1]
        return sums, counts

    def leaves(self, table: Table, n_threads: int) -> np.ndarray:
        errand = self._errand(table, write_leaves, 1.0)
        out = np.empty((table.shape[0], self._packed.n_trees), np.int32)
        self._share(
            lambda first, stop: self._run(errand, table, first, out[first:stop]), len(out), errand, n_threads
        )
        return out

    def quantiles(self, table: Table, levels: Any, n_threads: int) -> np.ndarray:
        levels = np.ascontiguousarray(levels, np.float64)
        if levels.ndim != 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError("Quantile levels must be a list of numbers from 0 to 1.")
        points = self._points
        errand, out = self._errand(table, write_leaves, 1.0), np.empty((table.shape[0], len(levels)))

        def fill(first: int, stop: int) -> None:
            leaves = np.empty((stop - first, self._packed.n_trees), np.int32)
            self._run(errand, table, first, leaves)
            scratch = np.empty(2 * points.most_points, np.int64)
            find_quantiles(points, leaves, len(leaves), levels, len(levels), scratch, out[first:stop])

        find_quantiles.compile()
        self._share(fill, len(out), errand, n_threads)
        return out

    def permutation_losses(
        self, table: Table, y: np.ndarray, weight: Any, absent: np.ndarray, seed: int, n_threads: int
    ) -> np.ndarray:
        self._check_width(table)
        return permutation_losses(
            self._packed, table, y, weight, self._checked(absent, table), seed, n_threads
        )

    @functools.cached_property
    def _points(self) -> Points:
        return points_in(self._packed, self._trees)

    def _check_width(self, table: Table) -> None:
        if table.view.n_columns != self._n_columns:
            raise ValueError(
                f"The table has {table.shape[1]} columns, but the forest was grown on {self._n_columns}."
            )

    def _checked(self, absent: np.ndarray, table: Table) -> np.ndarray:
        if absent.shape != (self._packed.n_trees, -(-table.shape[0] // 8)):
            raise ValueError(f"Absent rows of shape {absent.shape} do not suit {table.shape[0]} rows.")
        return np.ascontiguousarray(absent, np.uint8)

    def _errand(self, table: Table, take: Any, scale: float) -> Errand:
        self._check_width(table)
        key = way_to_read(table, self._n_steps), take, scale
        if key not in self._errands:
            reading = reading_for(key[0], self._n_columns, WALK_BYTES)
            row_bytes = (
                reading.bytes_a_row or 4 * min(self._n_columns, self._n_steps)
            ) + 8 * self._packed.n_values
            self._errands[key] = Errand(
                walk=walk_for(self._trees, reading, take is add_values and self._packed.has_vectors),
                walk_pairs=walk_pairs,
                take=take,
                block_rows=int(min(_BLOCK_BYTES // row_bytes + 1, MAX_BLOCK_ROWS)),
                scale=scale,
            )
        return self._errands[key]

    def _sums(self, table: Table, scale: float, absent: Any, n_threads: int) -> np.ndarray:
        errand, out = (
            self._errand(table, add_values, scale),
            np.zeros((table.shape[0], self._packed.n_values)),
        )
        self._share(
            lambda first, stop: self._run(errand, table, first, out[first:stop], absent),
            len(out),
            errand,
            n_threads,
        )
        return out

    def _share(self, task: Callable[[int, int], None], n_rows: int, errand: Errand, n_threads: int) -> None:
        if n_rows * self._n_steps < _SHORT_CALL:
            task(0, n_rows)
        else:
            with Team(n_threads) as team:
                team.each_range(task, n_rows, self._n_steps / 2)

    def _run(self, errand: Errand, table: Table, first: int, out: np.ndarray, absent: Any = None) -> None:
        scratch = np.empty(
            64 + WALK_BYTES + min(len(out), errand.block_rows) * errand.walk.reading.bytes_a_row, np.uint8
        )
        arrays = start_of(out), 0 if absent is None else start_of(absent), start_of(scratch)
        self._walk_rows(_pack_call(errand.address, table.view.address, first, first + len(out), *arrays))
