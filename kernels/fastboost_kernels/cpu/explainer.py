"""Lays a forest out for the TreeSHAP kernel, and shares the rows between threads."""

import functools

import numpy as np

from ..forest import LEAF, Forest, offsets
from ..records import dtype_of, lined_up
from ..tables import Table
from .predict_blocks import SHORT_CALL, check_width
from .reading import read_column
from .shapley import MOST_ROWS, Fork, Trees, Walk, explain, measure
from .simd import LANES
from .team import BRIEF, Team

_MOST_LONE_ROWS = 2  # for each thread: more are quicker in one vector
_MOST_SCRATCH = 2**23  # numbers in a thread's products and sums, past which its blocks of rows are smaller


@functools.cache
def _rule(n_points: int) -> np.ndarray:
    """Gauss-Legendre points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([points + 1, weights]) / 2


def _points_needed(n_columns: np.ndarray) -> np.ndarray:
    """n points are exact for 2n columns. For d columns, the error is also within about exp(-2 n^2 / d), since
    the polynomial is at most (|t| + |1 - t|)^d in the complex plane. Past 85 columns, that bound is below
    rounding with fewer points.
    """
    return np.ceil(np.minimum(n_columns / 2, 4.6 * np.sqrt(n_columns))).astype(np.int64).clip(1)


class Explainer:
    """A cache that threads may share. The values depend on neither the batch nor the thread count."""

    def __init__(self, forest: Forest, n_columns: int, n_outputs: int) -> None:
        self._n_columns, sizes = n_columns, np.diff(forest.tree_start)
        columns = np.flatnonzero(np.bincount(forest.feature - LEAF)[1:])
        slot_of = np.full(n_columns + 1, LEAF, np.int32)  # the last is read for a leaf
        slot_of[columns] = np.arange(len(columns))
        arrays = forest._replace(missing_left=forest.missing_left.view(np.uint8))._asdict()
        self._trees = trees = Trees(
            **{name: np.ascontiguousarray(arrays[name]) for name in arrays.keys() - {"feature", "gain"}},
            n_trees=forest.n_trees,
            slot=slot_of.take(forest.feature),
            width=forest.value.shape[1],
            n_outputs=n_outputs,
            n_slots=len(columns),
            columns=columns,
            slot_of=slot_of,
        )
        most_columns = np.zeros(forest.n_trees, np.int64)
        pending = np.empty(sizes.max(initial=0) + 1, np.int64)
        self._depth = measure(trees, np.zeros(len(columns), np.int64), pending, most_columns) + 1
        n_points = _points_needed(most_columns)
        lengths = np.unique(n_points)
        rule_start = np.zeros(lengths.max(initial=1) + 1, np.int64)
        rule_start[lengths] = offsets(lengths)[:-1]
        points, weights = np.hstack([*map(_rule, lengths.tolist()), np.full((2, LANES), 0.5)])
        trees.set(n_points=n_points, rule_start=rule_start, points=points, weights=weights)
        trees.most_points = _whole_vectors(len(rule_start) - 1)
        self._vector_nanoseconds = float(sizes @ n_points) * trees.width

    def add(self, table: Table, out: np.ndarray, n_threads: int) -> None:
        """Add the values to `out`: float64 (n_rows, n_columns, n_outputs), in C order."""
        check_width(table, self._n_columns)
        n_rows, trees = table.shape[0], self._trees
        nanoseconds = self._vector_nanoseconds * -(-n_rows // LANES)
        n_threads = 1 if nanoseconds < SHORT_CALL else n_threads
        roomy = _MOST_SCRATCH // (self._depth * (trees.width + 1) * trees.most_points)
        stride = _whole_vectors(max(min(MOST_ROWS, roomy, -(-n_rows // n_threads)), 1))
        stride = 1 if n_rows <= _MOST_LONE_ROWS * n_threads else stride
        (kernel := explain[stride == 1]).compile()
        with Team(n_threads) as team:
            shared = {"table": table.view, "out": out, "next_row": np.zeros(1, np.int64), "stop": team.stop}
            walks = [self._walk(stride, shared) for _ in range(min(n_threads, -(-n_rows // stride)))]
            team.together(lambda number: kernel(walks[number]), len(walks), nanoseconds < BRIEF)

    def _walk(self, stride: int, shared: dict[str, object]) -> Walk:
        trees, depth = self._trees, self._depth
        sizes = {
            "cells": trees.n_slots * stride + LANES - 1,
            "owed": trees.n_slots * trees.n_outputs * stride,
            "edges": 4 * depth * trees.most_points,
            "products": depth * trees.most_points * stride,
            "sums": depth * trees.width * trees.most_points * stride,
        }
        return Walk(
            **shared,
            **{name: lined_up(size, np.float64, np.empty) for name, size in sizes.items()},
            trees=trees,
            read_column=read_column,
            stride=stride,
            share=np.ones(trees.n_slots),
            followers=np.full(trees.n_slots, -1),
            path=np.empty(depth, dtype_of(Fork)),
            has_sum=np.zeros(depth * trees.width, np.uint8),
        )


def _whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES
