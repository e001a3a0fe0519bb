"""Room for a batch of packed trees, and the forest that is cut from it."""

from typing import Any

import numpy as np

from ...growing import TreeRules
from ...packed import NODE, PackedForest, has_vectors, narrowed
from ...tree_plan import keeps_inner, most_leaves
from .empty_columns import restore_columns
from .export import Batch
from .ranked import Ranked
from .state import Worker


def trees_at_once(worker: Worker) -> int:
    """As many as a modest amount of memory is sure to hold."""
    return max(2**19 // (most_leaves(worker.task) * (6 + worker.task.n_values) + worker.tree.set_room), 1)


def make_batch(worker: Worker, rules: TreeRules, n_trees: int) -> Any:
    n_values, n_leaves = worker.task.n_values, n_trees * most_leaves(worker.task)
    width = 1 + n_values * has_vectors(rules.n_classes, n_values)
    return Batch(
        n_values=n_values,
        detail_width=width,
        nodes=np.empty(4 * n_leaves),
        weight=np.empty(n_leaves),
        details=np.empty((n_leaves, width)),
        sets=np.empty(n_trees * worker.tree.set_room, np.int32),
        inner=np.empty((n_leaves, 1 + n_values)) if keeps_inner(rules) else None,
        point_counts=np.empty(n_leaves * bool(rules.n_points), np.uint16),
        points=np.empty(0, np.int32),
        starts=np.zeros((n_trees + 1, 3), np.int64),
    )


def emptied(batch: Any, ranked: Ranked) -> PackedForest:
    """A copy of the batch's trees. It can then be filled again."""
    rules, targets = ranked.rules, ranked.targets
    tree_start, detail_start, set_start = batch.starts[: batch.n_trees + 1].T.copy()
    forest = PackedForest(
        rules.criterion,
        rules.n_classes,
        batch.n_values,
        tree_start,
        detail_start,
        set_start,
        batch.nodes[: 2 * batch.n_nodes].copy().view(NODE),
        narrowed(batch.weight[: batch.n_leaves]),
        batch.details[: batch.n_details].copy(),
        batch.sets[: batch.n_sets].copy(),
        np.zeros((0, 1 + batch.n_values)) if batch.inner is None else batch.inner[: batch.n_inner].copy(),
        batch.point_counts[: batch.n_details].copy(),
        batch.points[: batch.n_points].astype(np.min_scalar_type(len(targets))),
        targets,
    )
    if ranked.columns is not None:
        restore_columns(forest.nodes, ranked.columns)
    batch.set(n_trees=0, n_nodes=0, n_leaves=0, n_inner=0, n_details=0, n_sets=0, n_points=0)
    return forest
