"""Grows a batch of trees, and brings them to the host as a packed forest."""

from typing import Any

import cupy
import numpy as np

from ...growing import TreeRules
from ...packed import NODE, PackedForest, has_vectors, narrowed
from ...records import dtype_of, start_of
from ..launch import Gpu
from ..transfer import DeviceRecords, download
from .state import Listing, Tree, Unseen
from .task import launch_teams, make_pool

_NO_TARGETS = np.zeros(0)


def describe_trees(task: Any, n_trees: int, **fields: Any) -> None:
    """A device array is shared by the trees or, with a first axis of trees, gives each its own row."""
    trees = np.zeros(len(task.trees.rows), dtype_of(Tree))
    for name, value in fields.items():
        if isinstance(value, cupy.ndarray):
            stride = value.strides[0] if value.ndim > 1 else 0
            name, value = f"{name}_address", start_of(value) + stride * np.arange(n_trees)
        if value is not None:
            trees[name][:n_trees] = value
    task.trees.set(trees)
    task.n_trees = n_trees


def _grow(gpu: Gpu, task: Any) -> int:
    """Returns the number of nodes."""
    while True:
        task.waves.rows.fill(0)
        task.tally.rows.fill(0)
        launch_teams(gpu, "ranks/grower.grow", task)
        n_nodes, pool_used = task.tally.get().item()
        if pool_used <= task.pool_size:
            return n_nodes
        make_pool(task, 2 * pool_used)


def _list_nodes(gpu: Gpu, task: Any, n_nodes: int) -> Any:
    out: Any = Listing(
        n_nodes=n_nodes,
        tree_start=cupy.zeros(task.n_trees + 1, np.int64),
        listed=cupy.empty(n_nodes, np.int32),
        counts=cupy.zeros(4 * (n_nodes + 1), np.int64),
    )
    if task.prunes_out_of_bag:
        out.unseen = DeviceRecords(Unseen, n_nodes)
        for is_scaled in 0, 1:
            gpu.over_rows("ranks/export.sum_unseen", task.n_trees * task.n_rows, task, out, is_scaled)
    gpu.over_rows("ranks/export.count_splits", n_nodes, task, out)
    out.tree_start = cupy.cumsum(out.tree_start)
    gpu.over_rows("ranks/export.list_nodes", n_nodes, task, out)
    out.counts = cupy.cumsum(out.counts).reshape(4, -1)
    return out


def grow_batch(
    gpu: Gpu, task: Any, rules: TreeRules, n_threads: int, targets: np.ndarray = _NO_TARGETS
) -> tuple[PackedForest, np.ndarray]:
    """The described trees, and each leaf's step by node if they are walked. They stay on the device too."""
    out = _list_nodes(gpu, task, _grow(gpu, task))
    tree_start, starts = cupy.asnumpy(out.tree_start), cupy.asnumpy(out.counts.take(out.tree_start, axis=1))
    starts = starts - starts[:, :1]
    n_nodes, (n_leaves, n_details, n_sets, n_points) = int(tree_start[-1]), starts[:, -1].tolist()
    out.detail_width = 1 + task.n_values * has_vectors(rules.n_classes, task.n_values)
    arrays = {
        "nodes": cupy.empty(2 * n_nodes),
        "steps": cupy.empty(n_nodes * task.is_walked),
        "weight": cupy.empty(n_leaves),
        "details": cupy.empty((n_details, out.detail_width)),
        "sets": cupy.empty(n_sets, np.int32),
        "inner": cupy.empty(((n_nodes - n_leaves) * task.keeps_inner, 1 + task.n_values)),
        "point_counts": cupy.empty(n_details * bool(task.n_points), np.uint16),
        "points": cupy.empty(n_points, np.int32),
    }
    out.set(**arrays)
    gpu.over_rows("ranks/export.write_nodes", n_nodes, task, out)
    host = {name: download(array, n_threads) for name, array in arrays.items()}
    forest = PackedForest(
        rules.criterion,
        rules.n_classes,
        task.n_values,
        tree_start,
        starts[1],
        starts[2],
        host["nodes"].view(NODE),
        narrowed(host["weight"]),
        host["details"],
        host["sets"],
        host["inner"],
        host["point_counts"],
        host["points"].astype(np.min_scalar_type(len(targets))),
        targets,
    )
    return forest, host["steps"]


def add_steps(gpu: Gpu, task: Any, rate: float, scores: Any) -> None:
    """Of the batch that was grown last, to a row of `scores` for each tree."""
    gpu.over_rows("ranks/export.add_steps", task.n_trees * task.n_rows, task, float(rate), scores)
