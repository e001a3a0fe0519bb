"""The CPU's `Grower`: a tree for each thread, or all threads on each tree if there are too few."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...boosting import MAX_ROWS, Rows
from ...growing import Bags, Search, TreeRules
from ...packed import MAX_COLUMNS, NODE, Criterion, PackedForest, has_vectors, join_packed
from ...tables import matrix_table
from ..team import Team
from .bootstrap import Bootstrap, count_draws
from .crew import DISMISSED, assist
from .export import Batch, grow_batch
from .ranking import rank_columns
from .state import Task, Worker
from .task import Ranked, add_scoring, add_sharing, make_task, whole_limit
from .workers import make_crew, make_room_for_sets, most_leaves

_BATCH_ROWS = 2**16  # summed over a batch's trees
_LEAST_THREADED_WORK = 40_000  # rows times columns searched times trees
_HEAVIEST = 1e300


class Grower:
    """See `growing.Grower`."""

    def __init__(self, rows: Rows, n_levels: np.ndarray, n_threads: int) -> None:
        if rows.table.shape[1] >= MAX_COLUMNS:
            raise ValueError(
                f"X has {rows.table.shape[1]:,} columns, but trees take fewer than {MAX_COLUMNS:,}."
            )
        self._rows, self._n_levels, self._team = rows, n_levels, Team(n_threads)
        self._ranked: dict[tuple[bool, bool], Ranked] = {}

    def ranked(self, rules: TreeRules) -> Ranked:
        by_class, needs_order = key = len(rules.n_classes) == 1, rules.search != Search.RANDOM
        if key not in self._ranked:
            rows, origin = self._rows, None
            if by_class:
                labels = rows.y[0].astype(np.min_scalar_type(int(rows.y.max())))
                origin = labels.argsort(kind="stable").astype(np.int32)
                index = origin if rows.index is None else rows.index.take(origin)
                weight = None if rows.weight is None else rows.weight.take(origin)
                rows = Rows(rows.table, index, rows.y.take(origin, axis=1), weight)
            features, memory = rank_columns(rows, self._n_levels, self._team, needs_order)
            y = np.ascontiguousarray(rows.y, np.float64)
            self._ranked[key] = Ranked(features, y, rows.weight, origin, rows.table.is_sparse, memory)
        return self._ranked[key]

    def grow(self, rules: TreeRules, bags: Bags) -> PackedForest:
        ranked, n_trees, n_threads = (
            self.ranked(rules),
            len(bags.seeds),
            self._team.n_threads,
        )
        task, targets = make_task(ranked, rules, self._team.stop), np.zeros(0)
        if task.weigh_targets_address:
            y = Rows(matrix_table(ranked.y.T), None, ranked.y, None)
            target_ranks = rank_columns(y, np.zeros(len(ranked.y), np.int64), self._team)
            task.targets = target_ranks.features
            first = target_ranks.features[0]
            targets = np.frombuffer(
                (ctypes.c_double * first["n_values"]).from_address(int(first["values_address"]))
            )
        weigh = self._weigher(task, bags)
        n_columns = len(ranked.features) if bags.columns is None else bags.columns.shape[1]
        if task.n_rows * min(task.max_features, n_columns) * n_trees < _LEAST_THREADED_WORK / 8:
            n_threads = 1
        size = 1 if bags.weights_of else max(min(_BATCH_ROWS // task.n_rows, n_trees // (4 * n_threads)), 1)
        forests: dict[int, PackedForest] = {}
        firsts = iter(range(0, n_trees, size))
        grow_batch.compile()

        def lead(worker: Worker) -> None:
            forests.update(_grow_batches(worker, rules, bags, firsts, size, weigh, targets))

        # A crew is slower than a tree for each thread, unless that would leave many idle.
        if n_threads > 1 and n_trees < 0.7 * n_threads * -(-n_trees // n_threads):
            add_sharing(task)
            self.with_crew(make_crew(task, ranked, n_columns, n_threads), lead)
        elif n_threads > 1 or task.n_rows * n_columns * n_trees > 100 * _LEAST_THREADED_WORK:
            self._team.together(
                lambda _: lead(*make_crew(task, ranked, n_columns, 1)),
                min(n_threads, n_trees),
            )
        else:
            lead(*make_crew(task, ranked, n_columns, 1))
        return _without_unused_targets(join_packed([forests[first] for first in sorted(forests)]))

    def with_crew(self, workers: list[Worker], lead: Callable[[Worker], None]) -> None:
        def work(seat: int) -> None:
            try:
                (assist if seat else lead)(workers[seat])
            finally:
                workers[0].crew.counters[DISMISSED] = 1

        assist.compile()
        workers[0].crew.counters[DISMISSED] = 0
        self._team.together(work, len(workers))

    def close(self) -> None:
        self._team.close()

    def _weigher(self, task: Task, bags: Bags) -> Callable[[int], tuple[np.ndarray | None, bool]]:
        """For a tree's number: its weights unless it draws them, and whether they are whole."""
        if weights_of := bags.weights_of:
            add_scoring(task, 0, np.inf)

            def weigh(tree: int) -> tuple[np.ndarray | None, bool]:
                weight = np.ascontiguousarray(weights_of(tree), np.float64)
                return weight, _whole_total(weight) < whole_limit(task)

            return weigh
        weight, total = self._rows.weight, float(bags.n_draws or task.n_rows)
        if bags.n_draws > MAX_ROWS:
            raise ValueError(
                f"A tree would draw {bags.n_draws:,} rows, but at most {MAX_ROWS:,} are supported."
            )
        if bags.n_draws:
            task.set(urn=Bootstrap(task.n_rows, weight, bags.n_draws).urn, count_draws=count_draws)
        elif weight is not None or total >= whole_limit(task):
            weight = np.ones(task.n_rows) if weight is None else weight
            total = _whole_total(weight)
        add_scoring(task, total, total)
        return lambda _: (weight, total < whole_limit(task))


def _whole_total(weight: np.ndarray) -> float:
    """Infinite unless all are whole numbers."""
    if not 0 < weight.max() < _HEAVIEST / len(weight):
        raise ValueError(f"A tree's weights must sum to more than 0 and less than {_HEAVIEST}.")
    return float(weight.sum()) if (weight == np.rint(weight)).all() else np.inf


def _grow_batches(
    worker: Worker,
    rules: TreeRules,
    bags: Bags,
    firsts: Iterator[int],
    size: int,
    weigh: Any,
    targets: np.ndarray,
) -> Iterator[tuple[int, PackedForest]]:
    task, tree, n_leaves = worker.task, worker.tree, size * most_leaves(worker.task)
    keeps_inner = rules.criterion == Criterion.ABSOLUTE or rules.monotonic is not None
    width = 1 + task.n_values * has_vectors(rules.n_classes, task.n_values)
    batch: Any = Batch(
        detail_width=width,
        nodes=np.empty(4 * n_leaves),
        weight=np.empty(n_leaves),
        details=np.empty((n_leaves, width)),
        sets=np.empty(size * tree.set_room, np.int32),
        inner=np.empty((n_leaves, 1 + task.n_values)) if keeps_inner else None,
        point_counts=np.empty(n_leaves * bool(rules.n_points), np.uint16),
        starts=np.zeros((size + 1, 3), np.int64),
    )
    for first in firsts:
        seeds = np.ascontiguousarray(bags.seeds[first : first + size], np.int64)
        columns = (
            None
            if bags.columns is None
            else np.ascontiguousarray(bags.columns[first : first + size], np.int32)
        )
        weight, tree.is_whole = weigh(first)
        n_points = n_leaves * rules.n_points
        if rules.n_points and tree.is_whole:
            n_points = min(
                n_points, size * int(bags.n_draws or (task.n_rows if weight is None else weight.sum()))
            )
        batch.points = np.empty(n_points, np.int32)
        while not grow_batch(worker, seeds, columns, weight, len(seeds), batch):
            if task.stop[0]:
                return
            make_room_for_sets(
                tree, 2 * tree.set_room + int(ctypes.c_int64.from_address(tree.set_size_address).value)
            )
            batch.sets = np.empty(size * tree.set_room, np.int32)
        yield first, _filled(batch, len(seeds), rules, task.n_values, targets)


def _filled(batch: Any, n_trees: int, rules: TreeRules, n_values: int, targets: np.ndarray) -> PackedForest:
    tree_start, detail_start, set_start = batch.starts[: n_trees + 1].T.copy()
    weight = batch.weight[: batch.n_leaves]
    narrow = weight.astype(
        np.min_scalar_type(int(heaviest)) if (heaviest := weight.max()) < 2**32 else np.float64
    )
    return PackedForest(
        rules.criterion,
        rules.n_classes,
        n_values,
        tree_start,
        detail_start,
        set_start,
        batch.nodes[: 2 * batch.n_nodes].copy().view(NODE),
        narrow if (narrow == weight).all() else weight.copy(),
        batch.details[: batch.n_details].copy(),
        batch.sets[: batch.n_sets].copy(),
        np.zeros((0, 1 + n_values)) if batch.inner is None else batch.inner[: batch.n_inner].copy(),
        batch.point_counts[: batch.n_details].copy(),
        batch.points[: batch.n_points].astype(np.min_scalar_type(len(targets))),
        targets,
    )


def _without_unused_targets(forest: PackedForest) -> PackedForest:
    is_used = np.zeros(len(forest.targets), bool)
    is_used[forest.points] = True
    places = (is_used.cumsum() - 1).astype(np.min_scalar_type(np.count_nonzero(is_used)))
    return forest._replace(points=places.take(forest.points), targets=forest.targets[is_used])
