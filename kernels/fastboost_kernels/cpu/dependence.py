"""A forest's sum at the points of a grid on some columns, averaged over the other columns."""

from collections.abc import Mapping

import numpy as np

from ..forest import LEAF, Forest
from ..records import Pointer, Record, record
from .compiler import helper, kernel
from .memory import as_int

_OFF_GRID = -1
_VISITS_A_CALL = 2**27  # of a point to a node, at most: Ctrl-C is noticed between calls


@record
class Visit(Record):
    node: int
    first: int  # and stop: the places in `points` of those that reach the node
    stop: int
    share: float
    adds: int  # whether the node is a root or lies just below a split on the grid


@record
class Dependence(Record):
    tree_start: Pointer[np.int64]
    tree_output: Pointer[np.int32]
    feature: Pointer[np.int32]
    threshold: Pointer[np.float64]
    missing_left: Pointer[np.uint8]
    left: Pointer[np.int32]
    cover: Pointer[np.float64]
    category_start: Pointer[np.int64]
    category_words: Pointer[np.uint64]
    width: int
    mean: Pointer[np.float64]  # each node's values, to be averaged in place
    axis: Pointer[np.int32]  # of each node: its row of the grid, or _OFF_GRID
    grid: Pointer[np.float64]  # (n_axes, n_points)
    n_points: int
    points: Pointer[np.int64]
    sides: Pointer[np.int64]
    stack: Pointer[Visit]
    sums: Pointer[np.float64]


@helper
def _average_leaves(task: Dependence, root: int, stop: int) -> None:
    """A split's mean becomes that of the leaves below it, where those past a split on the grid count as 0."""
    mean, width, cover = task.mean, task.width, task.cover
    for node in range(stop - 1, root - 1, -1):
        if task.feature[node] != LEAF:
            left = root + task.left[node]
            shares = cover[left] / cover[node], cover[left + 1] / cover[node]
            for k in range(width):
                below = shares[0] * mean[left * width + k] + shares[1] * mean[(left + 1) * width + k]
                mean[node * width + k] = below if task.axis[node] == _OFF_GRID else 0.0


@helper
def _partition(task: Dependence, node: int, first: int, stop: int) -> int:
    """Put the points that go left first, and return where they stop."""
    values, points, sides = task.grid + task.axis[node] * task.n_points, task.points, task.sides
    words, threshold = task.category_words + task.category_start[node], task.threshold[node]
    n_levels = 64 * (task.category_start[node + 1] - task.category_start[node])
    missing_left = task.missing_left[node]
    for i in range(first, stop):
        x = values[points[i]]
        if not n_levels:
            goes_left = (x <= threshold) | (x != x) & missing_left
        else:
            goes_left = words[as_int(x) >> 6] >> (as_int(x) & 63) & 1 if 0 <= x < n_levels else missing_left
        sides[i] = 2 * points[i] + goes_left
    low, high = first, stop - 1
    for i in range(first, stop):
        points[low] = points[high] = sides[i] >> 1
        low, high = low + (sides[i] & 1), high - 1 + (sides[i] & 1)
    return low


@helper
def _set(visit: Visit, node: int, first: int, stop: int, share: float, adds: int) -> None:
    visit.node, visit.first, visit.stop, visit.share, visit.adds = node, first, stop, share, adds


@kernel
def _add_trees(task: Dependence, first_tree: int, stop_tree: int) -> int:
    """Depth first, so a subtree only reorders points among the places that the waiting visits share."""
    stack, points, cover = task.stack, task.points, task.cover
    for tree in range(first_tree, stop_tree):
        root, depth = task.tree_start[tree], 0
        _average_leaves(task, root, task.tree_start[tree + 1])
        _set(stack[0], root, 0, task.n_points, 1.0, 1)
        while depth >= 0:
            visit = stack[depth]
            node, first, stop, share = visit.node, visit.first, visit.stop, visit.share
            for k in range(task.width if visit.adds and task.axis[node] == _OFF_GRID else 0):
                sums = task.sums + (task.tree_output[tree] + k) * task.n_points
                amount = share * task.mean[node * task.width + k]
                for i in range(first, stop):
                    sums[points[i]] += amount
            left = root + task.left[node]
            if task.feature[node] == LEAF or first == stop:
                depth -= 1
                continue
            if task.axis[node] == _OFF_GRID:
                _set(visit, left, first, stop, share * (cover[left] / cover[node]), 0)
                _set(stack[depth + 1], left + 1, first, stop, share * (cover[left + 1] / cover[node]), 0)
            else:
                middle = _partition(task, node, first, stop)
                _set(visit, left, first, middle, share, 1)
                _set(stack[depth + 1], left + 1, middle, stop, share, 1)
            depth += 1
    return 0


def partial_dependence(forest: Forest, n_outputs: int, grid: Mapping[int, np.ndarray]) -> np.ndarray:
    """The trees' sum, (n_outputs, n_points), with some columns set to the grid's values.

    A split on any other column is averaged over in proportion to the training rows that went each way.
    """
    values, axis = np.array(list(grid.values()), np.float64), np.full(len(forest.left), _OFF_GRID, np.int32)
    for number, column in enumerate(grid):
        axis[forest.feature == column] = number
    n_points, most_nodes = values.shape[1], int(np.diff(forest.tree_start).max(initial=1))
    arrays = {
        name: np.ascontiguousarray(array)
        for name, array in forest._asdict().items()
        if name not in ("value", "gain")
    }
    sums = np.zeros((n_outputs, n_points))
    task = Dependence(
        **arrays | {"missing_left": forest.missing_left.astype(np.uint8)},
        width=forest.value.shape[1],
        mean=forest.value.copy(),
        axis=axis,
        grid=values,
        n_points=n_points,
        points=np.arange(n_points),
        sides=np.empty(n_points, np.int64),
        stack=np.empty(most_nodes // 2 + 1, Visit),
        sums=sums,
    )
    step = _VISITS_A_CALL // (most_nodes * n_points + 1) + 1
    for first in range(0, forest.n_trees, step):
        _add_trees(task, first, min(first + step, forest.n_trees))
    return sums
