"""Paths through trees: from the root to a row's leaf, and from a whole tree down to its root."""

import numpy as np

from ...forest import LEAF, offsets
from ...packed import PackedForest, Trees, Unpacked
from ...records import Pointer
from ..compiler import helper, kernel
from .nodes import column_of, link_of, nodes_of, trees_in

_NONE = -1
_NODES_A_CALL = 2**22  # short calls let Ctrl-C in


@kernel
def _number_nodes(trees: Trees, numbers: Pointer[np.int32]) -> int:
    """A node holds its subtree's size until its parent gives it its number."""
    for tree in range(trees.n_trees):
        nodes, number = nodes_of(trees, tree), numbers + trees.tree_start[tree]
        n_nodes = trees.tree_start[tree + 1] - trees.tree_start[tree]
        for node in range(n_nodes - 1, -1, -1):
            left = link_of(nodes, node)
            number[node] = 1 if column_of(nodes, node) < 0 else 1 + number[left] + number[left + 1]
        number[0] = 0
        for node in range(n_nodes):
            if column_of(nodes, node) >= 0:
                left = link_of(nodes, node)
                number[left], number[left + 1] = number[node] + 1, number[node] + 1 + number[left]
    return 0


def preorder(packed: PackedForest) -> np.ndarray:
    """Each node's number within its tree, depth first and left first."""
    numbers = np.empty(len(packed.nodes), np.int32)
    _number_nodes(trees_in(packed), numbers)
    return numbers


@kernel
def trace_nodes(
    trees: Trees, first: int, stop: int, parent: Pointer[np.int32], n_above: Pointer[np.int32]
) -> int:
    """For each node of trees first:stop, its parent, counted from the root, and its depth."""
    for tree in range(first, stop):
        nodes, n_nodes = nodes_of(trees, tree), trees.tree_start[tree + 1] - trees.tree_start[tree]
        parent[0] = n_above[0] = 0
        for node in range(n_nodes):
            if column_of(nodes, node) >= 0:
                left = link_of(nodes, node)
                parent[left] = parent[left + 1] = node
                n_above[left] = n_above[left + 1] = n_above[node] + 1
        parent, n_above = parent + n_nodes, n_above + n_nodes
    return 0


@kernel
def _climb(
    trees: Trees,
    numbers: Pointer[np.int32],
    parents: Pointer[np.int32],
    leaves: Pointer[np.int32],
    n_rows: int,
    start: Pointer[np.int64],
    out: Pointer[np.int64],
) -> int:
    for tree in range(trees.n_trees):
        root = trees.tree_start[tree]
        for row in range(n_rows):
            node, path = leaves[tree * n_rows + row], row * trees.n_trees + tree
            for at in range(start[path + 1] - 1, start[path] - 1, -1):
                out[at], node = root + numbers[root + node], parents[root + node]
    return 0


class DecisionPaths:
    """Nodes are named by their `preorder` numbers, counted on from tree to tree."""

    def __init__(self, packed: PackedForest, numbers: np.ndarray) -> None:
        self._trees, self._roots, self._numbers = trees_in(packed), packed.tree_start[:-1], numbers
        self._parents, self._depths = np.empty((2, len(numbers)), np.int32)
        trace_nodes(self._trees, 0, packed.n_trees, self._parents, self._depths)

    def to(self, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """CSR `indptr` and ascending `indices`, from what `PackedPredictor.leaves` gives."""
        start = offsets(self._depths.take(leaves + self._roots).ravel() + 1)
        indices = np.empty(start[-1], np.int64)
        step = _NODES_A_CALL * len(leaves) // len(indices) + 1
        for first in range(0, len(leaves), step):
            part, own = np.asfortranarray(leaves[first : first + step]), start[first * len(self._roots) :]
            _climb(self._trees, self._numbers, self._parents, part.T, len(part), own, indices)
        return start[:: len(self._roots)].copy(), indices


@helper
def _merge(heaps: Pointer[np.int64], alpha: Pointer[np.float64], a: int, b: int, hole: int) -> None:
    """Merge two skew heaps, greatest alpha on top, into `heaps[hole]`. Node i's are at 3 * i + 1 and + 2."""
    while a != _NONE and b != _NONE:
        if alpha[a] < alpha[b]:
            a, b = b, a
        heaps[hole], hole = a, 3 * a + 1
        a, heaps[hole + 1] = heaps[hole + 1], heaps[hole]
    heaps[hole] = max(a, b)


@kernel
def _join_weak_links(
    left: Pointer[np.int64],
    n_nodes: int,
    gain: Pointer[np.float64],
    n_splits: Pointer[np.int64],
    alpha: Pointer[np.float64],
    heaps: Pointer[np.int64],
) -> int:
    """A split takes over the gain and count of each step below it that would come no sooner than its own.

    `heaps[3 * i]` is the heap of the steps that are left in node i's subtree.
    """
    for node in range(n_nodes - 1, -1, -1):
        if left[node] == _NONE:
            continue
        steps, n_splits[node] = 3 * node, 1
        _merge(heaps, alpha, heaps[3 * left[node]], heaps[3 * left[node] + 3], steps)
        while heaps[steps] != _NONE and alpha[heaps[steps]] >= gain[node] / n_splits[node]:
            last = heaps[steps]
            gain[node] += gain[last]
            n_splits[node], n_splits[last] = n_splits[node] + n_splits[last], 0
            _merge(heaps, alpha, heaps[3 * last + 1], heaps[3 * last + 2], steps)
        alpha[node] = gain[node] / n_splits[node]
        heaps[steps], heaps[steps + 1] = node, heaps[steps]
    return 0


def pruning_path(unpacked: Unpacked) -> tuple[np.ndarray, np.ndarray]:
    """Of one tree: the alpha of each step of cost-complexity pruning, from 0, and the impurity after it."""
    forest = unpacked.forest
    left = np.where(forest.feature == LEAF, _NONE, forest.left).astype(np.int64)
    gain, n_splits, alpha = forest.gain / forest.cover[0], np.zeros(len(left), np.int64), np.zeros(len(left))
    _join_weak_links(left, len(left), gain, n_splits, alpha, np.full(3 * len(left), _NONE))
    steps = np.flatnonzero(n_splits)
    steps = steps[alpha[steps].argsort(kind="stable")]
    unpruned = (forest.cover / forest.cover[0] * unpacked.impurity)[left == _NONE].sum()
    return np.append(0.0, alpha[steps]), np.append(unpruned, gain[steps]).cumsum()
