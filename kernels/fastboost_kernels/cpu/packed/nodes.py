"""A `PackedForest` as kernels read it: in place."""

import numpy as np

from ...packed import PackedForest, Trees
from ...records import Pointer
from ..compiler import helper
from ..memory import as_int, pointer_to
from .lanes import pick


def trees_in(packed: PackedForest) -> Trees:
    return Trees(
        n_trees=packed.n_trees,
        tree_start=packed.tree_start,
        nodes=packed.nodes.view(np.float64),
        set_start=packed.set_start,
        sets=packed.sets,
        n_values=packed.n_values,
        has_vectors=packed.has_vectors,
        detail_start=packed.detail_start,
        details=packed.details,
    )


@helper
def nodes_of(trees: Trees, tree: int) -> Pointer[np.float64]:
    return trees.nodes + 2 * trees.tree_start[tree]


@helper
def number_of(nodes: Pointer[np.float64], node: int) -> float:
    return nodes[2 * node]


@helper
def column_of(nodes: Pointer[np.float64], node: int) -> int:
    return pointer_to(nodes, np.int32)[4 * node + 2]


@helper
def link_of(nodes: Pointer[np.float64], node: int) -> int:
    return pointer_to(nodes, np.int32)[4 * node + 3]


@helper
def vector_of(trees: Trees, tree: int, link: int) -> Pointer[np.float64]:
    """The values of a leaf that has a row of details, if the forest `has_vectors`."""
    return trees.details + ((trees.detail_start[tree] + link) * (trees.n_values + 1) + 1)


@helper
def is_member(members: Pointer[np.int32], x: float) -> int:
    size, level = members[0], as_int(x if (x >= 0) & (x < 2.0**31) else 2.0**40)
    if size >= 0:
        inside = level >> 5 < size
        return members[pick(inside, 1 + (level >> 5), 0)] >> (level & 31) & inside
    at, size = 1, -size
    while size > 1:
        at += pick(members[at + (size >> 1)] <= level, size >> 1, 0)
        size -= size >> 1
    return as_int(members[at] == level)
