"""Turns grown trees into a `Forest`, for both back ends.

Nodes are numbered breadth first, so the order in which a back end grew them leaves no trace.
"""

import numpy as np

from ..bins import Bins, GrownNode
from ..forest import LEAF, Forest, offsets
from ..records import Pointer
from .compiler import kernel


@kernel
def order_breadth_first(
    nodes: Pointer[GrownNode], tree_sizes: Pointer[np.int64], n_trees: int, order: Pointer[np.int64]
) -> int:
    """List the nodes that can be reached from the roots. Renumbers `left` and `tree_sizes` to match."""
    first = n_listed = 0
    for tree in range(n_trees):
        root = place = n_listed
        order[root], n_listed = first, n_listed + 1
        while place < n_listed:
            node = nodes[order[place]]
            if node.column != LEAF:
                order[n_listed], order[n_listed + 1] = first + node.left, first + node.left + 1
                node.left, n_listed = n_listed - root, n_listed + 2
            place += 1
        first += tree_sizes[tree]
        tree_sizes[tree] = n_listed - root
    return n_listed


def to_forest(
    nodes: np.ndarray, words: np.ndarray, tree_sizes: np.ndarray, n_outputs: int, bins: Bins
) -> Forest:
    """From the `GrownNode`s of whole rounds, laid end to end. Overwrites `nodes` and `tree_sizes`."""
    order = np.empty(len(nodes), np.int64)
    nodes = nodes.take(order[: order_breadth_first(nodes, tree_sizes, len(tree_sizes), order)])
    is_numeric_split = (nodes["column"] != LEAF) & (nodes["n_words"] == 0)
    edge = np.where(is_numeric_split, bins.edge_start[nodes["column"]] + nodes["bin"], 0)
    category_start = offsets(nodes["n_words"])
    word_shift = np.repeat(nodes["first_word"] - category_start[:-1], nodes["n_words"])
    return Forest(
        tree_start=offsets(tree_sizes),
        tree_output=np.arange(len(tree_sizes), dtype=np.int32) % n_outputs,
        feature=nodes["column"].astype(np.int32),
        threshold=np.where(is_numeric_split, bins.edges[edge], 0.0),
        missing_left=nodes["missing_left"].astype(bool),
        left=nodes["left"].astype(np.int32),
        value=nodes["value"].reshape(-1, 1).copy(),
        gain=nodes["gain"].copy(),
        cover=nodes["cover"].copy(),
        category_start=category_start,
        category_words=words[word_shift + np.arange(len(word_shift))].view(np.uint64),
    )
