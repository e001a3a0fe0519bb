"""Walks rows down trees of any size, by giving their splits the form that packed forests have."""

import numpy as np

from ..forest import LEAF, Forest, offsets
from ..packed import CATEGORICAL, COLUMN_SHIFT, MAX_COLUMNS, MISSING_LEFT, NODE, Trees
from ..records import Pointer, Record, record
from .compiler import kernel
from .packed.descent import WALK_BYTES, leaves_in, shift_for, walk_for
from .packed.walk import Walk
from .predict_blocks import Method

_STEP_NANOSECONDS = 0.6


@record
class Addition(Record):
    walk: Walk  # a leaf's link is its node in the `Forest`
    width: int
    tree_output: Pointer[np.int32]
    value: Pointer[np.float64]


@kernel
def _add_trees(
    addition: Addition, n_rows: int, work: Pointer[np.float64], scores: Pointer[np.float64], stride: int
) -> int:
    walk, width, tree, shift = addition.walk, addition.width, 0, shift_for(n_rows)
    while tree < walk.trees.n_trees:
        for i in range(walk.find_leaves(walk, work, tree, n_rows, shift)):
            leaves, values = leaves_in(work, i, shift), addition.value + walk.trees.tree_start[tree] * width
            sums, row = scores + addition.tree_output[tree] * stride, 0
            while row < n_rows:
                sums[row] += values[leaves[row] * width]
                for k in range(1, width):
                    sums[k * stride + row] += values[leaves[row] * width + k]
                row += 1
            tree += 1
    return 0


def _packed_splits(forest: Forest) -> Trees:
    """A level past a set's end is missing in a `Forest`, and goes right once packed. So where missing
    values go left, the set is turned over and the children trade places.
    """
    roots, n_words = (
        np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start)),
        np.diff(forest.category_start),
    )
    is_leaf, nodes = forest.feature == LEAF, np.empty(len(roots), NODE)
    flags = np.where(n_words, CATEGORICAL, forest.missing_left * MISSING_LEFT)
    nodes["number"] = forest.threshold
    nodes["column"] = np.where(is_leaf, -1, (forest.feature << COLUMN_SHIFT) + flags)
    nodes["link"] = np.where(is_leaf, np.arange(len(roots)) - roots, forest.left)

    splits = np.flatnonzero(n_words)
    n_words, is_turned = n_words[splits], forest.missing_left[splits]
    words = np.where(is_turned.repeat(n_words), ~forest.category_words, forest.category_words)
    nodes["number"][splits] = offsets(1 + 2 * n_words)[:-1]
    left = (roots + forest.left)[splits[is_turned]]
    nodes[left], nodes[left + 1] = nodes[left + 1], nodes[left]
    return Trees(
        n_trees=forest.n_trees,
        tree_start=forest.tree_start,
        nodes=nodes.view(np.float64),
        set_start=np.zeros(forest.n_trees, np.int64),
        sets=np.insert(words.view(np.int32), 2 * forest.category_start[splits], 2 * n_words),
    )


def walk_nanoseconds(forest: Forest) -> float:
    """Roughly, for one row, from the mean number of steps that a training row takes."""
    n_steps = forest.cover.sum() / max(forest.cover[forest.tree_start[:-1]].sum(), 1) * forest.n_trees
    return 1 + _STEP_NANOSECONDS * (n_steps + forest.n_trees * forest.value.shape[1])


def walk_of(forest: Forest, n_columns: int, n_outputs: int, is_sparse: bool) -> Walk:
    """It gives each leaf's node in the `Forest`, counted from the root."""
    n_steps, true_column = walk_nanoseconds(forest) / _STEP_NANOSECONDS, None
    if n_columns > MAX_COLUMNS:
        true_column, position = np.unique(forest.feature.clip(0), return_inverse=True)
        forest = forest._replace(feature=np.where(forest.feature == LEAF, LEAF, position))
    walk = walk_for(_packed_splits(forest), n_columns, is_sparse, n_steps, n_outputs, gives_links=True)
    walk.reading.true_column = true_column
    return walk


def walk_method(forest: Forest, n_columns: int, n_outputs: int, is_sparse: bool) -> Method:
    walk = walk_of(forest, n_columns, n_outputs, is_sparse)
    return Method(
        reading=walk.reading,
        load=walk.reading.load,
        trees=Addition(
            walk=walk, width=forest.value.shape[1], tree_output=forest.tree_output, value=forest.value
        ),
        add_trees=_add_trees,
        n_outputs=n_outputs,
        block_rows=walk.block_rows,
        unit_rows=1,
        work_bytes=WALK_BYTES,
        work_bytes_a_row=walk.reading.bytes_a_row,
        row_nanoseconds=n_outputs + walk_nanoseconds(forest),
    )
