"""Proves that kernels, whose pointers are unchecked, stay inside the arrays of trees from elsewhere."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastboost_kernels.forest import LEAF, Forest, offsets
from fastboost_kernels.packed import CATEGORICAL, COLUMN_SHIFT, NODE, Criterion, PackedForest

from .requirements import require, require_array, require_count, require_starts, require_type, require_within

_UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
_NODES_AT_ONCE = 2**15  # so that temporaries stay in the cache


def check_forest(forest: Forest, n_columns: int, n_outputs: int) -> None:
    """Raise ValueError unless these are whole trees, on `n_columns` columns, that add to `n_outputs`."""
    require_type(forest, "forest", Forest)
    require_array(forest.tree_output, "tree_output", np.int32, None)
    require_array(forest.feature, "feature", np.int32, None)
    n_nodes = len(forest.feature)
    for name, dtype in (
        ("threshold", "f8"),
        ("missing_left", "?"),
        ("left", "i4"),
        ("gain", "f8"),
        ("cover", "f8"),
    ):
        require_array(getattr(forest, name), name, dtype, n_nodes)
    require_array(forest.value, "value", np.float64, n_nodes, None)
    require_array(forest.category_words, "category_words", np.uint64, None)
    require_starts(forest.tree_start, "tree_start", forest.n_trees, n_nodes, least_size=1)
    require_starts(forest.category_start, "category_start", n_nodes, len(forest.category_words))
    require_count(width := forest.value.shape[1], "The width of value", 1, n_outputs)
    require_within(forest.tree_output, "tree_output", 0, n_outputs - width + 1)
    require_within(forest.feature, "feature", LEAF, n_columns)
    require_within(forest.cover, "cover", 0, np.inf)
    require_within(forest.missing_left.view(np.uint8), "missing_left", 0, 2)
    is_split, has_words = forest.feature != LEAF, np.diff(forest.category_start) > 0
    require(not (has_words & ~is_split).any(), "A leaf must own no category words")
    require(not (np.isnan(forest.threshold) & is_split & ~has_words).any(), "A threshold must not be NaN")
    splits = np.flatnonzero(is_split)
    _check_children(forest.tree_start, splits, forest.left.take(splits))


def _check_children(tree_start: np.ndarray, splits: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Every node but a root has one parent, before it in its own tree. Returns each tree's split count."""
    sizes, n_splits = np.diff(tree_start), np.diff(splits.searchsorted(tree_start))
    require((sizes == 2 * n_splits + 1).all(), "A tree of n splits must have n + 1 leaves")
    left = left + tree_start[:-1].repeat(n_splits)
    is_inside = (left > splits).all() and (left < (tree_start[1:] - 1).repeat(n_splits)).all()
    require(is_inside, "A split's children must follow it in its own tree")
    is_child = np.zeros(tree_start[-1], bool)
    is_child[left] = is_child[1:][left] = True
    require(np.count_nonzero(is_child) == 2 * len(splits), "A node must have only one parent")
    return n_splits


def check_packed(packed: PackedForest, n_levels: np.ndarray) -> None:
    """`n_levels` has an entry for each column, 0 for numbers."""
    require_type(packed, "packed", PackedForest)
    _check_shapes(packed)
    _check_points(packed)
    batch = packed.tree_start[:-1] // _NODES_AT_ONCE
    for first, stop in pairwise([*np.unique(batch, return_index=True)[1].tolist(), len(batch)]):
        _check_nodes(packed, slice(first, stop + 1), n_levels)


def _check_shapes(packed: PackedForest) -> None:
    require_type(packed.criterion, "criterion", Criterion)
    require_type(packed.n_classes, "n_classes", tuple)
    require_count(packed.n_values, "n_values", 1, 2**31)
    for n_classes in packed.n_classes:
        require_count(n_classes, "n_classes", 1, 2**31)
    require(sum(packed.n_classes) in (0, packed.n_values), "n_classes must add up to n_values")
    require_array(packed.tree_start, "tree_start", np.int64, None)
    require_array(packed.nodes, "nodes", NODE, None)
    require_array(packed.details, "details", np.float64, None, 1 + packed.n_values * packed.has_vectors)
    require_array(packed.sets, "sets", np.int32, None)
    n_trees, n_nodes = packed.n_trees, len(packed.nodes)
    require(n_trees > 0, "There must be a tree")
    require_starts(packed.tree_start, "tree_start", n_trees, n_nodes, least_size=1)
    require_starts(packed.detail_start, "detail_start", n_trees, len(packed.details))
    require_starts(packed.set_start, "set_start", n_trees, len(packed.sets))
    require_array(packed.weight, "weight", [*_UNSIGNED, np.float64], (n_nodes + n_trees) // 2)
    require_within(packed.weight, "weight", 0, np.inf)
    require_array(packed.inner, "inner", np.float64, None, 1 + packed.n_values)
    require(len(packed.inner) in (0, (n_nodes - n_trees) // 2), "inner must have a row for each split")


def _check_points(packed: PackedForest) -> None:
    require_array(packed.n_points, "n_points", np.uint16, None)
    require(len(packed.n_points) in (0, len(packed.details)), "n_points must have an entry for each detail")
    require(packed.n_points.all(), "n_points must be positive")
    require_array(packed.points, "points", _UNSIGNED, int(packed.n_points.sum()))
    require_array(packed.targets, "targets", np.float64, None)
    require_within(packed.points, "points", 0, len(packed.targets))
    require(np.isfinite(packed.targets).all(), "targets must be finite")


def _check_nodes(packed: PackedForest, trees: slice, n_levels: np.ndarray) -> None:
    """`trees` is a slice of the arrays of starts."""
    start = packed.tree_start[trees]
    nodes, start = packed.nodes[start[0] : start[-1]], start - start[0]
    column, link = nodes["column"].copy(), nodes["link"].copy()
    require(column.max() >> COLUMN_SHIFT < len(n_levels), f"A split's column must be below {len(n_levels)}")
    require(not np.isnan(nodes["number"]).any(), "A threshold or value must not be NaN")
    is_split = column >= 0
    splits = np.flatnonzero(is_split)
    n_splits = _check_children(start, splits, link.take(splits))

    link *= ~is_split
    has_one_output = len(packed.n_classes) == 1 or packed.n_values == 1
    require(link.min() >= -packed.n_values * has_one_output, "A leaf's class must be one of the classes")
    link -= is_split
    fits = np.maximum.reduceat(link, start[:-1]) < np.diff(packed.detail_start[trees])
    require(fits.all(), "A leaf's details must be among its tree's")

    if len(chosen := np.flatnonzero(column.take(splits) & CATEGORICAL)):
        tree, splits = np.arange(len(n_splits)).repeat(n_splits)[chosen], splits[chosen]
        set_start, levels = packed.set_start[trees], n_levels[column[splits] >> COLUMN_SHIFT]
        sets = packed.sets[set_start[0] : set_start[-1]]
        _check_sets(sets, set_start - set_start[0], tree, nodes["number"][splits], levels)


def _check_sets(sets: np.ndarray, start: np.ndarray, tree: Any, place: Any, n_levels: np.ndarray) -> None:
    """The last three have an entry for each categorical split."""
    room, inside = np.diff(start)[tree], "A set of categories must lie among its tree's"
    require(n_levels.all(), "A categorical split must be on a categorical column")
    require(((place >= 0) & (place < room) & (place == np.floor(place))).all(), inside)
    first = start[tree] + place.astype(np.int64)
    sizes = sets[first].astype(np.int64)
    require((place + abs(sizes) < room).all() and (abs(sizes) + 1).sum() <= len(sets), inside)
    lengths = (-sizes).clip(0)
    listed = sets[np.arange(lengths.sum()) + (first + 1 - offsets(lengths)[:-1]).repeat(lengths)]
    are_known = (listed >= 0).all() and (listed < n_levels.repeat(lengths)).all()
    require(are_known, "A set must list only levels that its column has")
