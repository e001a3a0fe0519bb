"""AdaBoost on trees. The rows' weights never leave the device."""

import cupy
import numpy as np

from ...boosting import Rows
from ...growing import TreeRules
from ...packed import PackedForest, join_packed
from ...stagewise import Reweighting, RoundWatch, Verdicts
from ..launch import current_gpu
from ..reweighting import Reweighter
from .batches import add_steps, describe_trees, grow_batch
from .bootstrap import count_draws
from .ranking import rank_rows
from .task import make_task


def adaboost(
    rows: Rows,
    n_levels: np.ndarray,
    rules: TreeRules,
    reweighting: Reweighting,
    seeds: np.ndarray,
    n_threads: int,
    watch: RoundWatch | None = None,
) -> tuple[PackedForest, Verdicts]:
    """See `stagewise.AdaBoost`."""
    gpu, ranked, draws_rows = current_gpu(), rank_rows(rows, n_levels, rules, n_threads), not rules.n_classes
    y, task = ranked.rows.y[0], make_task(gpu, ranked, rules, len(n_levels), 1)
    task.set(is_walked=1, counts_repeats=draws_rows)
    reweighter, predicted = Reweighter(y, ranked.rows.weight, reweighting), cupy.empty(len(y))
    weight, forests, verdicts = cupy.empty(len(y)) if draws_rows else reweighter.weight, [], []
    for seed in seeds.reshape(-1, 1):
        if draws_rows:
            units = cupy.maximum(cupy.rint(reweighter.weight * 2.0**50), 1).astype(np.int64)
            count_draws(gpu, seed, len(y), units, None, weight)
        describe_trees(task, 1, seed=seed, y=y, weight=weight, is_whole=draws_rows)
        forests.append(grow_batch(gpu, task, rules, n_threads)[0])
        predicted.fill(0)
        add_steps(gpu, task, 1, predicted)
        verdicts.append(reweighter.update(predicted))
        if watch:
            watch(len(forests) - 1, forests[-1], *verdicts[-1])
        if not reweighter.goes_on or (reweighting.stop is not None and reweighting.stop[0]):
            break
    return join_packed(forests), Verdicts(*np.array(verdicts).T.copy())
