"""The index of dense rows: builds the tree, and shares queries among threads."""

import ctypes
import functools
import math
from typing import Any

import numpy as np

from ...neighbors import Metric, NotFiniteError, Plan, length_ratio, rounding_of, smallest_length
from ...records import dtype_of, lined_up, packer, start_of
from ..team import Team
from . import candidates, distances, tiles
from .batches import Findings, in_batches, team_for
from .cells import add_children, cut_cells, join_boxes
from .copies import distinct_rows
from .grid import pack_leaves
from .selection import RANKED_ROOM, kth_bound, offer
from .state import BLOCK, TILE, TOP, Answers, Cell, Matrix, Query, Search, Tree
from .traversal import Call, answer, find_homes, visit, walk
from .vectors import PANEL

_SMALLEST_CELL, _LARGEST_CELL = 512, 4096
_BLOCK_BYTES = 256 * 1024  # of panels, which stay in the second-level cache
_BATCH_BYTES = 4 * 1024 * 1024
_LARGEST_BATCH = 64 * TILE
_LONGEST_BATCH = 300e6  # nanoseconds: a lone thread notices Ctrl-C only between batches
KERNELS = {
    Metric.EUCLIDEAN: (distances.euclidean, Metric.EUCLIDEAN, tiles.scan_euclidean),
    Metric.SQUARED: (distances.squared, Metric.EUCLIDEAN, tiles.scan_euclidean),
    Metric.MINKOWSKI: (distances.minkowski, Metric.EUCLIDEAN, tiles.scan_euclidean),
    Metric.COSINE: (distances.cosine, Metric.EUCLIDEAN, tiles.scan_euclidean),
    Metric.MANHATTAN: (distances.manhattan, Metric.MANHATTAN, tiles.scan_manhattan),
    Metric.CHEBYSHEV: (distances.chebyshev, Metric.CHEBYSHEV, tiles.scan_chebyshev),
}
_STEPS = {
    "walk": walk,
    "visit": visit,
    "collect": candidates.collect,
    "narrow": candidates.narrow,
    "settle": candidates.settle,
    "offer": offer,
}
_scratch = functools.partial(lined_up, allocate=np.empty)
_pack_call = packer(Call)
_ZERO = np.zeros(1, np.int64)  # the key of a lone query, and a flag that never says stop


def as_matrix(array: np.ndarray) -> Matrix:
    return Matrix(start=start_of(array), n_columns=array.shape[1], is_float32=array.itemsize == 4)


def as_unit_rows(array: np.ndarray, spare: int, n_threads: int) -> np.ndarray:
    source, out = as_matrix(array), np.empty((len(array), array.shape[1] + 2))
    distances.unit_rows.compile()
    with team_for(out.size, n_threads) as team:
        team.each_range(lambda *ends: distances.unit_rows(source, *ends, spare, out), len(out), out.shape[1])
    return out


def _new_tree(rows: np.ndarray, order: np.ndarray, plan: Plan) -> Tree:
    n_columns, (measure, norm, _) = rows.shape[1], KERNELS[plan.metric]
    n_pairs = (n_columns + 1) // 2
    rounding, ratio = rounding_of(n_columns), length_ratio(plan, n_columns)
    # No score may overflow: Manhattan sums in int32, and Chebyshev subtracts in int16.
    levels = {Metric.MANHATTAN: min(2**14 - 1, 2**28 // n_columns), Metric.CHEBYSHEV: 2**13 - 1}
    return Tree(
        rows=as_matrix(rows),
        width=-(-n_columns // 8) * 8,
        order=np.concatenate([order, np.zeros(PANEL, np.int32)]),
        n_pairs=n_pairs,
        block_panels=max(min(BLOCK, _BLOCK_BYTES // (4 * n_pairs)) // PANEL, 1),
        fewest_rows=plan.cell_rows or _SMALLEST_CELL,
        most_rows=plan.cell_rows or _LARGEST_CELL,
        metric=plan.metric,
        norm=norm,
        p=plan.p,
        levels=levels.get(norm, 2**14 - 1),
        root_columns=math.sqrt(n_columns),
        per_distance=rounding * max(1 / ratio, 1),
        stretch=rounding * max(1 / ratio, ratio),
        floor=smallest_length(plan),
        ceiling=1e154 if plan.metric == Metric.SQUARED else math.inf,
        euclidean=distances.euclidean,
        measure=measure,
        kth_bound=kth_bound,
    )


def _grow(tree: Tree, n_rows: int, team: Team) -> int:
    """Cut the cells level by level, pack the leaves, and return the number of levels."""
    width, spare = tree.width, np.empty(n_rows, np.int32)
    cells = np.zeros(64, dtype_of(Cell))
    cells["stop"][0] = n_rows
    tree.set(cells=cells, n_cells=1)
    first = depth = 0

    def cut(start: int, stop: int) -> None:
        floats = np.empty(3 * width + 2 * (tree.most_rows + PANEL))
        cut_cells(tree, first + start, first + stop, depth, floats, spare)

    for step in cut_cells, pack_leaves:
        step.compile()
    while count := tree.n_cells - first:
        if len(cells) < tree.n_cells + 2 * count:
            tree.cells = cells = np.concatenate([cells, np.zeros(len(cells) + 2 * count, cells.dtype)])
        level = cells[first : first + count]
        team.each_range(cut, count, (level["stop"] - level["start"]).sum() / count * (2 + width / 16))
        add_children(tree, first, first + count)
        first, depth = first + count, depth + 1
    tree.frames = _scratch(3 * width * tree.n_cells, np.float64)
    tree.panels = _scratch(tree.n_panels * (tree.n_pairs + 1) * PANEL, np.int32)
    team.each_range(
        lambda start, stop: pack_leaves(tree, start, stop, np.empty(PANEL * width, np.int16)),
        tree.n_cells,
        n_rows / tree.n_cells * (4 + width / 2),
    )
    join_boxes(tree)
    return depth


class DenseIndex:
    """See `neighbors.Index`."""

    def __init__(self, rows: np.ndarray, among: np.ndarray, plan: Plan, n_threads: int) -> None:
        self._is_cosine, self._scan = plan.metric == Metric.COSINE, KERNELS[plan.metric][2]
        order, self._next_copy = distinct_rows(rows, None, among)
        self._rows = as_unit_rows(rows, 0, n_threads) if self._is_cosine else rows
        self._tree = _new_tree(self._rows, order, plan)
        with team_for(len(order) * (40 + rows.shape[1] / 3), n_threads) as team:
            self._depth = _grow(self._tree, len(order), team)
        # What a query costs if no cell is skipped.
        n_terms = len(order) * (rows.shape[1] + 8)
        self._nanoseconds = n_terms * (1 if plan.metric == Metric.MINKOWSKI else 0.005)
        for step in find_homes, self._scan, *_STEPS.values():  # on this thread, which can take a Ctrl-C
            step.compile()
        self._answer = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(answer.address)
        self._idle: list[tuple[int, int, int, Search]] = []  # k, capacity and address of searches not in use

    def nearest(self, queries: np.ndarray, k: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        if self._is_cosine:
            queries = as_unit_rows(queries, 1, n_threads)
        count = len(queries)
        found = np.empty((count, k)), np.empty((count, k), np.int64)
        if count == 1:
            self._run(queries, _ZERO, k, found, _ZERO)
        else:
            self._in_batches(
                lambda keys, stop: self._run(queries, keys, k, found, stop), queries, k, n_threads
            )
        return found

    def within(self, queries: np.ndarray, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        if self._is_cosine:
            queries = as_unit_rows(queries, 1, n_threads)
        findings = Findings(radii, len(self._rows))

        def search(keys: np.ndarray, stop: np.ndarray) -> None:
            findings.add(
                lambda listed: self._run(queries, keys, 0, (listed.distances, listed.rows), stop, listed),
                keys & TOP,
            )

        self._in_batches(search, queries, 0, n_threads, findings.largest_batch)
        return findings.distances, findings.rows

    def _in_batches(self, task: Any, queries: np.ndarray, k: int, n_threads: int, most: int = TOP) -> None:
        """The queries are sorted by their homes, so that each batch keeps to few leaves."""
        source, count, keys = as_matrix(queries), len(queries), np.empty(len(queries), np.int64)
        most = min(most, self._largest_batch(k))
        nanoseconds = count * (self._nanoseconds + 200 + 30 * (k or 30))
        with team_for(nanoseconds, n_threads) as team:
            team.each_range(lambda *ends: find_homes(self._tree, source, k, *ends, keys), count, 20)
            keys.sort()
            in_batches(lambda first, stop: task(keys[first:stop], team.stop), team, count, most, nanoseconds)

    def _largest_batch(self, k: int) -> int:
        fitting = _BATCH_BYTES // (12 * _room(k) + 10 * self._tree.width)
        return max(min(_LARGEST_BATCH, fitting, max(int(_LONGEST_BATCH / self._nanoseconds), 2 * TILE)), 1)

    def _run(
        self,
        queries: np.ndarray,
        keys: np.ndarray,
        k: int,
        found: tuple[Any, ...],
        stop: np.ndarray,
        listed: Answers | None = None,
    ) -> None:
        """One batch, of a radius query if k is 0."""
        try:
            idle = self._idle.pop()
        except IndexError:
            idle = None
        if idle is None or idle[0] != k or idle[1] < len(keys):
            search = self._new_search(k, len(keys))
            idle = k, len(keys), search.address, search
        search = idle[3]
        if search.stop is not stop:
            search.stop = stop
        if listed is not None:
            listed.next_copy, search.answers = self._next_copy, listed
        batch = start_of(queries), queries.itemsize == 4, start_of(keys), len(keys)
        if self._answer(_pack_call(idle[2], *batch, start_of(found[0]), start_of(found[1]))):
            raise NotFiniteError
        if listed is not None:
            search.set(answers=None)  # an idle search must not keep the lists alive
        self._idle.append(idle)

    def _new_search(self, k: int, capacity: int) -> Search:
        tree, room = self._tree, _room(k)
        return Search(
            tree=tree,
            answers=Answers(k=k, next_copy=self._next_copy),
            source=Matrix(n_columns=tree.rows.n_columns),
            stop=_ZERO,
            capacity=capacity,
            queries=np.zeros(capacity, dtype_of(Query)),
            points=_scratch(capacity * tree.width, np.float64),
            codes=_scratch(capacity * tree.width, np.int16),
            active=np.empty((self._depth + 1) * capacity, np.int32),
            stack=np.empty(4 * (self._depth + 1), np.int64),
            scores=_scratch(TILE * BLOCK, np.int32),
            hit_panels=np.empty(TILE * 64, np.int32),
            hit_bits=np.empty(64, np.int64),
            folded=_scratch(room + BLOCK, np.int32),
            pending=_scratch(3 * room * capacity, np.int32),
            room=room,
            listed_rows=np.empty(room + RANKED_ROOM, np.int32),
            listed_distances=np.empty(room + RANKED_ROOM + tree.width),
            scan=self._scan,
            **_STEPS,
        )


def _room(k: int) -> int:
    """Half of it holds what the bounds cannot tell apart; the last panel is for padding."""
    return ((k or 32) + 16) // 4 * 16 + PANEL
