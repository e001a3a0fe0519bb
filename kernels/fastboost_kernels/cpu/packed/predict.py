"""Predicts with a packed forest. It copies nothing of the forest, so it is ready at once."""

from typing import Any

import numpy as np

from ...once import cached
from ...packed import PackedForest
from ...tables import Table
from ..predict_blocks import check_width
from .descent import walk_for
from .nodes import trees_in
from .permutation import permutation_losses
from .quantiles import Points, find_quantiles, points_in
from .rows import Errand, add_values, share_rows, walk_part, write_leaves

_MEANS, _SUMS, _LEAVES = range(3)


class PackedPredictor:
    """See `prediction.PackedPredictor`."""

    def __init__(self, packed: PackedForest, n_columns: int) -> None:
        self._packed, self._n_columns, self._trees = packed, n_columns, trees_in(packed)
        self._n_steps = 1.25 * float(np.log2(np.diff(packed.tree_start) + 1).sum())  # roughly, for one row
        self._row_nanoseconds = 0.75 * self._n_steps + packed.n_values
        self._errands: dict[tuple[int, bool], Errand] = {}

    def predict(self, table: Table, n_threads: int) -> np.ndarray:
        return self._fill(np.empty((table.view.n_rows, self._packed.n_values)), _MEANS, table, n_threads)

    def leaves(self, table: Table, n_threads: int) -> np.ndarray:
        """In Fortran order."""
        out = np.empty((self._packed.n_trees, table.view.n_rows), np.int32).T
        return self._fill(out, _LEAVES, table, n_threads)

    def out_of_bag(self, table: Table, absent: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        absent, n_rows = self._checked(absent, table), table.view.n_rows
        sums = self._fill(np.empty((n_rows, self._packed.n_values)), _SUMS, table, n_threads, absent)
        counts = np.zeros(n_rows, np.int64)
        for bits in absent:
            counts += np.unpackbits(bits, count=n_rows, bitorder="little")
        if self._packed.n_classes == (2,):
            sums[:, 0] = counts - sums[:, 1]
        return sums, counts

    def quantiles(self, table: Table, levels: Any, n_threads: int) -> np.ndarray:
        levels = np.ascontiguousarray(levels, np.float64)
        if levels.ndim != 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError("Quantile levels must be a list of numbers from 0 to 1.")
        points, errand = self._points, self._errand(_LEAVES, table)
        out = np.empty((table.view.n_rows, len(levels)))

        def fill(first: int, stop: int) -> None:
            leaves = np.empty((self._packed.n_trees, stop - first), np.int32)
            walk_part(errand, table, first, leaves.T, None)
            scratch = np.empty(2 * points.most_points, np.int64)
            find_quantiles(points, leaves, stop - first, levels, len(levels), scratch, out[first:stop])

        find_quantiles.compile()
        share_rows(fill, len(out), self._row_nanoseconds + self._packed.n_trees * len(levels), n_threads)
        return out

    def permutation_losses(
        self, table: Table, y: np.ndarray, weight: Any, absent: np.ndarray, seed: int, n_threads: int
    ) -> np.ndarray:
        check_width(table, self._n_columns)
        absent = self._checked(absent, table)
        return permutation_losses(self._packed, table, y, weight, absent, seed, n_threads)

    @cached
    def _points(self) -> Points:
        return points_in(self._packed, self._trees)

    def _checked(self, absent: np.ndarray, table: Table) -> np.ndarray:
        if absent.shape != (self._packed.n_trees, -(-table.shape[0] // 8)):
            raise ValueError(f"Absent rows of shape {absent.shape} do not suit {table.shape[0]} rows.")
        return np.ascontiguousarray(absent, np.uint8)

    def _errand(self, purpose: int, table: Table) -> Errand:
        check_width(table, self._n_columns)
        key, packed = (purpose, table.is_sparse), self._packed
        if key not in self._errands:
            gives_links = purpose != _LEAVES and packed.has_vectors
            self._errands[key] = Errand(
                walk=walk_for(
                    self._trees, self._n_columns, key[1], self._n_steps, packed.n_values, gives_links
                ),
                take=write_leaves if purpose == _LEAVES else add_values,
                scale=0.5 ** (packed.n_trees - 1).bit_length() if purpose == _MEANS else 1.0,
                averages=purpose == _MEANS,
            )
        return self._errands[key]

    def _fill(
        self, out: np.ndarray, purpose: int, table: Table, n_threads: int, absent: Any = None
    ) -> np.ndarray:
        errand = self._errand(purpose, table)

        def fill(first: int, stop: int) -> None:
            walk_part(errand, table, first, out[first:stop], absent)

        share_rows(fill, len(out), self._row_nanoseconds, n_threads)
        return out
