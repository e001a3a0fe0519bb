"""Paths through unpacked trees: from the root to a row's leaf, and from a whole tree down to its root."""

import numpy as np

from ...forest import LEAF, Forest, offsets
from ...packed import Unpacked
from ...records import Pointer
from ..compiler import helper, kernel

_NONE = -1


def _left_children(forest: Forest) -> np.ndarray:
    """Counted from the start of the forest, or _NONE."""
    roots = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
    return np.where(forest.feature == LEAF, _NONE, roots + forest.left)


def parents(left: np.ndarray) -> np.ndarray:
    """From each node's left child. A leaf's child and a root's parent are -1."""
    splits, parent = np.flatnonzero(left != _NONE), np.full(len(left), _NONE)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    return parent


@kernel
def _number_nodes(
    left: Pointer[np.int64],
    n_nodes: int,
    size: Pointer[np.int64],
    number: Pointer[np.int64],
    depth: Pointer[np.int64],
) -> int:
    for node in range(n_nodes - 1, -1, -1):
        size[node] = 1 if left[node] == _NONE else 1 + size[left[node]] + size[left[node] + 1]
    for node in range(n_nodes):
        child = left[node]
        if child != _NONE:
            number[child], number[child + 1] = number[node] + 1, number[node] + 1 + size[child]
            depth[child] = depth[child + 1] = depth[node] + 1
    return 0


def _numbers_and_depths(left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size, number, depth = (np.zeros(len(left), np.int64) for _ in range(3))
    _number_nodes(left, len(left), size, number, depth)
    return number, depth


def preorder(forest: Forest) -> np.ndarray:
    """Each node's number within its tree, depth first and left first."""
    return _numbers_and_depths(_left_children(forest))[0]


def depths(forest: Forest) -> np.ndarray:
    return _numbers_and_depths(_left_children(forest))[1]


@kernel
def _climb(
    parent: Pointer[np.int64],
    leaves: Pointer[np.int64],
    count: int,
    start: Pointer[np.int64],
    out: Pointer[np.int64],
) -> int:
    for i in range(count):
        node = leaves[i]
        for at in range(start[i + 1] - 1, start[i] - 1, -1):
            out[at], node = node, parent[node]
    return 0


def decision_paths(forest: Forest, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """CSR `indptr` and ascending `indices` of the nodes that rows pass. `leaves` is (n_rows, n_trees)."""
    left = _left_children(forest)
    ends = (leaves + forest.tree_start[:-1]).ravel()
    start = offsets(_numbers_and_depths(left)[1][ends] + 1)
    indices = np.empty(start[-1], np.int64)
    _climb(parents(left), ends, len(ends), start, indices)
    return start[:: forest.n_trees].copy(), indices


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
    forest, left = unpacked.forest, _left_children(unpacked.forest)
    gain, n_splits, alpha = forest.gain / forest.cover[0], np.zeros(len(left), np.int64), np.zeros(len(left))
    _join_weak_links(left, len(left), gain, n_splits, alpha, np.full(3 * len(left), _NONE))
    steps = np.flatnonzero(n_splits)
    steps = steps[alpha[steps].argsort(kind="stable")]
    unpruned = (forest.cover / forest.cover[0] * unpacked.impurity)[left == _NONE].sum()
    return np.append(0.0, alpha[steps]), np.append(unpruned, gain[steps]).cumsum()
