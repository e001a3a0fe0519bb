"""The GPU's `Grower`: as many trees at once as its memory holds."""

from typing import Any

import cupy
import numpy as np

from ...boosting import Rows
from ...growing import Bags, TreeRules, Watch
from ...packed import PackedForest, join_packed, without_unused_targets
from ...rules import weight_units
from ...tree_plan import check_draws, whole_limit, whole_total
from ..launch import current_gpu
from ..transfer import upload, upload_rows
from .batches import describe_trees, grow_batch
from .bootstrap import count_draws
from .ranking import Ranked, rank_rows
from .task import make_task


class Grower:
    """See `growing.Grower`."""

    def __init__(self, rows: Rows, n_levels: np.ndarray, n_threads: int) -> None:
        self._gpu, self._n_levels, self._n_threads = current_gpu(), n_levels, n_threads
        self._rows = upload_rows(rows, n_threads)

    def grow(self, rules: TreeRules, bags: Bags, watch: Watch | None = None) -> PackedForest:
        check_draws(bags)
        ranked, n_trees = rank_rows(self._rows, self._n_levels, rules, self._n_threads), len(bags.seeds)
        n_columns = len(self._n_levels) if bags.columns is None else bags.columns.shape[1]
        task = make_task(self._gpu, ranked, rules, n_columns, n_trees)
        targets = ranked.target_values() if rules.n_points else np.zeros(0)
        forests = []
        for trees in np.array_split(np.arange(n_trees), -(-n_trees // task.n_trees)):
            weight, total = self._weigh(ranked, bags, trees)
            columns = None if bags.columns is None else upload(bags.columns[trees].astype(np.int32))
            describe_trees(
                task,
                len(trees),
                seed=bags.seeds[trees],
                y=ranked.rows.y.ravel(),
                weight=weight,
                is_whole=total < whole_limit(task),
                columns=columns,
            )
            forests.append(grow_batch(self._gpu, task, rules, self._n_threads, targets)[0])
            if watch:
                watch(int(trees[0]), forests[-1])
        return without_unused_targets(join_packed(forests))

    def close(self) -> None:
        """Device memory goes back to CuPy's pool with the grower."""

    def _weigh(self, ranked: Ranked, bags: Bags, trees: np.ndarray) -> tuple[Any, Any]:
        """The trees' weights, and their totals if they are whole."""
        weight, origin, n_rows = self._rows.weight, ranked.origin, self._rows.n_rows
        if not bags.weights_of and not bags.n_draws:
            return ranked.rows.weight, n_rows if weight is None else whole_total(weight)
        weights = cupy.empty((len(trees), n_rows))
        if bags.weights_of:
            for row, tree in enumerate(trees.tolist()):
                own = upload(bags.weights_of(tree), self._n_threads)
                weights[row] = own if origin is None else own.take(origin)
            return weights, np.array([whole_total(row) for row in weights])
        units = None if weight is None else weight_units(weight)[0]
        places = None if origin is None else cupy.argsort(origin).astype(np.int32)
        count_draws(self._gpu, bags.seeds[trees], bags.n_draws, units, places, weights)
        return weights, bags.n_draws
