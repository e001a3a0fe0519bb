"""How deep trees are kept: 16 bytes a node, and nothing that can be worked out again from the leaves.

`unpack` gives the same trees as a `Forest`, node for node, for whatever reads more than predictions.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .forest import Forest, offsets
from .records import Pointer, Record, record

MAX_COLUMNS = 2**29
MISSING_LEFT, CATEGORICAL, COLUMN_SHIFT = 1, 2, 2

# In a split, `column` is the column << COLUMN_SHIFT, plus the flags. `link` is the left child, counted from
# the root, and the right child follows it. x <= `number` goes left. In a categorical split, `number` is where
# its set starts among the tree's `sets`, and the set's members go left.
#
# In a leaf, `column` is minus the number of distinct training rows. `number` is the last of its values: all
# there is to know of one target or two classes. `link` is its row among the tree's `details`; or, if there is
# one output and the rows are all alike, ~(their class number, or 0 in regression).
NODE = np.dtype([("number", "f8"), ("column", "i4"), ("link", "i4")])


class Criterion(IntEnum):
    SQUARED = 0
    POISSON = 1
    ABSOLUTE = 2
    GINI = 3
    ENTROPY = 4


class PackedForest(NamedTuple):
    """Trees laid end to end, in host arrays. Children follow their parent, and leaves count in node order.

    A node's values are its targets' means (or medians), or each output's class shares end to end. Impurities
    are scikit-learn's.
    """

    criterion: Criterion
    n_classes: tuple[int, ...]  # for each output; empty in regression
    n_values: int
    tree_start: np.ndarray  # int64 (n_trees + 1,), into `nodes`. A tree of n nodes has (n + 1) / 2 leaves
    detail_start: np.ndarray  # int64 (n_trees + 1,), into `details`
    set_start: np.ndarray  # int64 (n_trees + 1,), into `sets`
    nodes: np.ndarray  # NODE
    weight: np.ndarray  # for each leaf, in the narrowest dtype that holds them all
    details: np.ndarray  # float64 rows: the impurity, then the values if `has_vectors`
    # A set is a length n, then n words of 32 bits with one for each level, or -n levels in ascending order.
    sets: np.ndarray  # int32
    # A row like those of `details`, but always with the values, for each split in node order. Empty unless
    # the leaves cannot tell: for medians and under monotonic constraints.
    inner: np.ndarray
    # For quantiles, each row of `details` has `n_points` ascending targets, which share the leaf's weight
    # equally: one for each unit of a small whole weight, or else spread evenly through the leaf's targets.
    n_points: np.ndarray  # uint16; empty if none were asked for
    points: np.ndarray  # unsigned positions in `targets`
    targets: np.ndarray  # float64, ascending

    @property
    def n_trees(self) -> int:
        return len(self.tree_start) - 1

    @property
    def has_vectors(self) -> bool:
        return has_vectors(self.n_classes, self.n_values)


@record
class Trees(Record):
    """A `PackedForest` as either back end's kernels read it."""

    n_trees: int
    tree_start: Pointer[np.int64]
    nodes: Pointer[np.float64]  # two words each
    set_start: Pointer[np.int64]
    sets: Pointer[np.int32]
    n_values: int
    has_vectors: int
    detail_start: Pointer[np.int64]
    details: Pointer[np.float64]  # on a GPU, null unless `has_vectors`


class Unpacked(NamedTuple):
    """`forest.cover` is a node's weight, and `forest.gain` the fall in weight times impurity."""

    forest: Forest  # with `n_values` values in every node, not divided by the number of trees
    impurity: np.ndarray
    n_rows: np.ndarray


def has_vectors(n_classes: tuple[int, ...], n_values: int) -> bool:
    return n_values > 1 and n_classes != (2,)


def join_packed(forests: Sequence[PackedForest]) -> PackedForest:
    """Of one task. All or none of them must have `inner` rows, and likewise points."""
    if len(forests) == 1:
        return forests[0]

    def join(name: str) -> np.ndarray:
        parts = [getattr(forest, name) for forest in forests]
        if name.endswith("_start"):
            return offsets(np.concatenate([np.diff(part) for part in parts]))
        # Bytes are copied several times as fast as records.
        return (
            np.concatenate([p.view(np.uint8) for p in parts]).view(NODE)
            if name == "nodes"
            else np.concatenate(parts)
        )

    joined = forests[0]._replace(**{name: join(name) for name in PackedForest._fields[3:-2]})  # type: ignore[arg-type]
    if all(forest.targets is joined.targets for forest in forests):
        return joined._replace(points=join("points"))
    targets = np.unique(join("targets"))
    narrow = np.min_scalar_type(len(targets))
    points = [targets.searchsorted(forest.targets).astype(narrow)[forest.points] for forest in forests]
    return joined._replace(points=np.concatenate(points), targets=targets)


def without_unused_targets(forest: PackedForest) -> PackedForest:
    if not len(forest.targets):
        return forest
    is_used = np.zeros(len(forest.targets), bool)
    is_used[forest.points] = True
    places = (is_used.cumsum() - 1).astype(np.min_scalar_type(np.count_nonzero(is_used)))
    return forest._replace(points=places.take(forest.points), targets=forest.targets[is_used])


def narrowed(weight: np.ndarray) -> np.ndarray:
    """A copy of leaves' weights, in the narrowest dtype that holds them all."""
    heaviest = weight.max(initial=0)
    narrow = weight.astype(np.min_scalar_type(int(heaviest)) if heaviest < 2**32 else np.float64)
    return narrow if (narrow == weight).all() else weight.copy()


def _spans(starts: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the pieces start in this order, and where each of their items was."""
    sizes = np.diff(starts).take(order)
    new_starts = offsets(sizes)
    return new_starts, np.arange(new_starts[-1]) + (starts.take(order) - new_starts[:-1]).repeat(sizes)


def reorder_trees(forest: PackedForest, order: np.ndarray) -> tuple[PackedForest, np.ndarray]:
    """Of a forest without points. Also returns where each node was."""
    tree_start, nodes = _spans(forest.tree_start, order)
    detail_start, details = _spans(forest.detail_start, order)
    set_start, sets = _spans(forest.set_start, order)
    _, leaves = _spans((forest.tree_start + np.arange(forest.n_trees + 1)) // 2, order)
    _, splits = _spans((forest.tree_start - np.arange(forest.n_trees + 1)) // 2, order)
    reordered = forest._replace(
        tree_start=tree_start,
        detail_start=detail_start,
        set_start=set_start,
        nodes=forest.nodes.take(nodes),
        weight=forest.weight.take(leaves),
        details=forest.details.take(details, axis=0),
        sets=forest.sets.take(sets),
        inner=forest.inner.take(splits, axis=0) if len(forest.inner) else forest.inner,
    )
    return reordered, nodes
