"""Describes a fit to the kernels, and finds the memory for a batch of its trees."""

from typing import Any

import cupy
import numpy as np

from ...forest import offsets
from ...growing import Search, TreeRules
from ...packed import Criterion
from ...tree_plan import keeps_inner, most_nodes, plan_of, words_per_row
from ..launch import Gpu
from ..transfer import DeviceRecords, upload
from . import state
from .ranking import Ranked
from .state import Tally, Task, Tree, Wave

_MOST_CELLS = 2**14  # for a category's levels
_MOST_SHARED_BYTES = 2**16  # the rest of a processor's memory caches the ranks
_BATCH_POSITIONS, _BATCH_VALUES = 2**26, 2**31  # Ctrl-C waits for the batch
_SCRATCH_WORDS = 2**28  # past this, fewer columns of a node are sorted at once
BLOCK_VALUES = 2**14  # rows times columns that are worth a block of their own
FEWEST_BLOCK_ROWS = 1024
POOL_WORDS = 2**26  # or eight for each node, at first; less if that is sure to do


def team_threads(gpu: Gpu) -> int:
    return min(gpu.shape.threads, state.MOST_TEAM_THREADS)


def make_desks(gpu: Gpu) -> Any:
    return cupy.zeros(state.TEAM_LEVELS * gpu.n_processors * state.DESK_WORDS, np.int64)


def launch_teams(gpu: Gpu, name: str, argument: Any) -> None:
    """A block on every processor, so that they can wait for each other."""
    shared_bytes = min(gpu.shared_bytes, _MOST_SHARED_BYTES)
    gpu.launch(name, gpu.n_processors, team_threads(gpu), shared_bytes, argument, together=True)


def make_task(gpu: Gpu, ranked: Ranked, rules: TreeRules, n_columns: int, n_trees: int) -> Any:
    """With room for `task.n_trees` of the trees: as many as can grow at once. It points into `ranked`."""
    most_levels = int(ranked.n_levels.max())
    task = Task(
        **plan_of(rules, *ranked.rows.y.shape),
        n_columns=n_columns,
        features=ranked.columns.features,
        targets=ranked.targets and ranked.targets.features,
        monotonic=None if rules.monotonic is None else upload(rules.monotonic.astype(np.int8)),
        class_start=upload(offsets(rules.n_classes)) if rules.n_classes else None,
        row_weight=ranked.rows.weight,
        has_categories=most_levels > 0,
        keeps_inner=keeps_inner(rules),
        prunes_out_of_bag=rules.prunes_out_of_bag,
        step_scale=1.0,
        max_step=np.inf,
        shared_words=(min(gpu.shared_bytes, _MOST_SHARED_BYTES) - state.SHARED_HEAD) // 8,
    )
    spare_words = min(_SCRATCH_WORDS, gpu.free_bytes() // 64)
    most_cells = min(_MOST_CELLS, spare_words // (gpu.n_processors * (task.n_values + 1)))
    task.n_cells = max(min(most_levels + 2, most_cells), state.USUAL_CELLS)
    n_drawn, is_median = min(task.max_features, n_columns), rules.criterion == Criterion.ABSOLUTE
    task.fewest_block_rows = max(BLOCK_VALUES // n_drawn, FEWEST_BLOCK_ROWS)
    scratch = {"keys": 1, "sweeps": state.SWEEP_WORDS * is_median}
    scratch |= {"levels": state.LEVEL_WORDS * task.has_categories, "level_keys": task.has_categories}
    row_bytes = 32 + 8 * (words_per_row(task) + sum(scratch.values()))  # with a tree's weights and targets
    tree_bytes = task.n_rows * row_bytes + most_nodes(task) * 8 * (state.NODE_WORDS + 16 + task.n_values)
    most_positions = min(_BATCH_POSITIONS, _BATCH_VALUES // n_drawn)
    n_trees = max(min(n_trees, gpu.free_bytes() // (2 * tree_bytes), most_positions // task.n_rows), 1)
    task.set(n_trees=n_trees, n_positions=n_trees * task.n_rows, n_ways=gpu.n_processors)
    if is_median or rules.search == Search.EXACT or most_levels + 2 > state.USUAL_CELLS:
        n_ways = min(spare_words // (task.n_positions * sum(scratch.values())), n_drawn, gpu.n_processors)
        task.set(n_ways=max(n_ways, 1), way_stride=task.n_positions)
    task.first_cell_scratch = task.n_positions + (task.n_ways - 1) * task.way_stride
    n_scratch = task.first_cell_scratch + gpu.n_processors * task.n_cells
    task.set(**{name: cupy.empty(n_scratch * n_words, np.int64) for name, n_words in scratch.items()})
    _furnish(gpu, task)
    pooled = state.SCALE_WORDS + task.n_values + 1 + (task.n_points + 1) // 2 + most_levels // 64 + 2
    n_nodes = n_trees * most_nodes(task)
    make_pool(task, min(n_nodes * pooled, max(8 * n_nodes, POOL_WORDS)))
    return task


def _furnish(gpu: Gpu, task: Any) -> None:
    n_nodes, n_warps = task.n_trees * most_nodes(task), gpu.n_processors * team_threads(gpu) // 32
    task.set(
        trees=DeviceRecords(Tree, task.n_trees),
        rows=cupy.empty(task.n_positions, np.int32),
        words=cupy.empty(task.n_positions * words_per_row(task), np.int64),
        places=cupy.empty(task.n_positions, np.int32),
        cells=cupy.empty(gpu.n_processors * task.n_cells * (task.n_values + 1), np.int64),
        planes=cupy.empty(n_warps * (task.n_values + 1) * state.PLANE_WORDS, np.int64),
        values=cupy.empty(n_warps * (task.n_values + 2)),
        desks=make_desks(gpu),
        seats=cupy.empty(3 * gpu.n_processors, np.int32),
        nodes=cupy.empty(n_nodes * state.NODE_WORDS, np.int64),
        queue_size=n_nodes,
        queues=cupy.empty(2 * n_nodes, np.int32),
        heaps=cupy.empty(task.is_best_first * task.n_trees * (task.max_leaves + 1), np.int32),
        waves=DeviceRecords(Wave, 3),
        tally=DeviceRecords(Tally, 1),
    )


def make_pool(task: Any, n_words: int) -> None:
    task.pool = None
    task.set(pool=cupy.empty(n_words, np.int64), pool_size=n_words)
