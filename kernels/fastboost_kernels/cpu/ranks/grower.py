"""The CPU's `Grower`: a tree for each thread, or all threads on each tree if there are too few."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...boosting import Rows
from ...growing import Bags, TreeRules, Watch
from ...packed import PackedForest, join_packed, without_unused_targets
from ...tree_plan import check_draws, most_leaves, whole_limit, whole_total
from ..team import Team
from .batches import emptied, make_batch
from .bootstrap import Bootstrap, count_draws
from .crew import count_helpers, is_long, run_crew, shares_each_tree
from .export import grow_batch
from .ranked import Ranked, rank_rows
from .state import Task, Worker
from .task import add_scoring, make_task
from .workers import make_crew, make_room_for_sets

_BATCH_ROWS = 2**16  # summed over a batch's trees

# For a tree's number: its weights unless it draws them, and whether they are whole.
Weigher = Callable[[int], tuple[np.ndarray | None, bool]]


class Grower:
    """See `growing.Grower`."""

    def __init__(self, rows: Rows, n_levels: np.ndarray, n_threads: int) -> None:
        self._rows, self._n_levels, self._team = rows, n_levels, Team(n_threads)

    def grow(self, rules: TreeRules, bags: Bags, watch: Watch | None = None) -> PackedForest:
        check_draws(bags)
        team, n_trees = self._team, len(bags.seeds)
        ranked = rank_rows(self._rows, self._n_levels, rules, team, keeps_all=bags.columns is not None)
        n_columns = len(ranked.features) if bags.columns is None else bags.columns.shape[1]
        task = make_task(ranked, n_columns, team.stop)
        weigh, n_threads = self._weigher(task, bags), 1 + count_helpers(task, n_trees, team.n_threads)
        fewest_batches = 4 * n_threads if watch or n_threads > 1 else 1
        size = 1 if bags.weights_of else max(min(_BATCH_ROWS // task.n_rows, n_trees // fewest_batches), 1)
        forests: dict[int, PackedForest] = {}
        firsts = iter(range(0, n_trees, size))
        grow_batch.compile()

        def lead(worker: Worker) -> None:
            for first, forest in _grow_batches(worker, ranked, bags, firsts, size, weigh):
                forests[first] = forest
                if watch:
                    team.hand_over(watch, first, forest)

        if n_threads == 1 or shares_each_tree(n_trees, n_threads):
            workers = make_crew(task, ranked, n_threads)
            run_crew(team, workers, lambda: lead(workers[0]), is_long(task, n_trees))
        else:
            team.together(lambda _: lead(*make_crew(task, ranked, 1)), min(n_threads, n_trees))
        return without_unused_targets(join_packed([forests[first] for first in sorted(forests)]))

    def close(self) -> None:
        self._team.close()

    def _weigher(self, task: Task, bags: Bags) -> Weigher:
        if weights_of := bags.weights_of:
            add_scoring(task, 0, np.inf)

            def weigh(tree: int) -> tuple[np.ndarray | None, bool]:
                weight = np.ascontiguousarray(weights_of(tree), np.float64)
                return weight, whole_total(weight) < whole_limit(task)

            return weigh
        weight, total = self._rows.weight, float(bags.n_draws or task.n_rows)
        if bags.n_draws:
            task.set(urn=Bootstrap(task.n_rows, weight, bags.n_draws).urn, count_draws=count_draws)
        elif weight is not None or total >= whole_limit(task):
            weight = np.ones(task.n_rows) if weight is None else weight
            total = whole_total(weight)
        add_scoring(task, total, total)
        return lambda _: (weight, total < whole_limit(task))


def _grow_batches(
    worker: Any,
    ranked: Ranked,
    bags: Bags,
    firsts: Iterator[int],
    size: int,
    weigh: Weigher,
) -> Iterator[tuple[int, PackedForest]]:
    task, tree, batch = worker.task, worker.tree, make_batch(worker, ranked.rules, size)
    for first in firsts:
        trees = slice(first, first + size)
        seeds = np.ascontiguousarray(bags.seeds[trees], np.int64)
        columns = None if bags.columns is None else np.ascontiguousarray(bags.columns[trees], np.int32)
        weight, tree.is_whole = weigh(first)
        if task.n_points:
            total = bags.n_draws or (task.n_rows if weight is None else weight.sum())
            n_points = min(most_leaves(task) * task.n_points, total if tree.is_whole else np.inf)
            batch.points = np.empty(size * int(n_points), np.int32)
        while not grow_batch(worker, seeds, columns, weight, len(seeds), batch):
            if task.stop[0]:
                return
            make_room_for_sets(tree, tree.set_room + int(tree.set_size[0]))
            batch.sets = np.resize(batch.sets, size * tree.set_room)
        yield first, emptied(batch, ranked)
