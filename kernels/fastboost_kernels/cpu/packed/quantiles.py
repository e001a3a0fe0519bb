"""Weighted quantiles of the targets in each row's leaves."""

import numpy as np

from ...forest import offsets
from ...packed import PackedForest, Trees
from ...records import Pointer, Record, record, start_of
from ..arithmetic import SIZE_BITS, order_key
from ..compiler import helper, kernel
from ..memory import as_int, pointer_to
from ..simd import bits_of, float_from_bits
from .nodes import link_of, nodes_of, number_of

TIE = 1 - 2.0**-47  # a level that rounding put just above a cumulative weight still counts as reached
_STRIDE = 16


@record
class Points(Record):
    trees: Trees
    n_points: Pointer[np.uint16]
    point_start: Pointer[np.int64]  # of every _STRIDE-th row of details, to keep this small
    points: int
    point_bytes: int
    targets: Pointer[np.float64]
    tree_weight: int  # whole weights add up alike in any order, so quantiles cannot cross
    most_points: int  # for one row


def points_in(packed: PackedForest, trees: Trees) -> Points:
    if len(packed.n_points) != len(packed.details):
        raise ValueError("This forest was grown without the targets that quantiles need.")
    return Points(
        trees=trees,
        n_points=packed.n_points,
        point_start=offsets(packed.n_points)[::_STRIDE].copy(),
        points=start_of(packed.points),
        point_bytes=packed.points.itemsize,
        targets=packed.targets,
        tree_weight=2**62 // packed.n_trees,
        most_points=packed.n_trees * int(packed.n_points.max(initial=1)),
    )


@helper
def _target(points: Points, at: int) -> float:
    if points.point_bytes == 1:
        return points.targets[pointer_to(points.points, np.uint8)[at]]
    if points.point_bytes == 2:
        return points.targets[pointer_to(points.points, np.uint16)[at]]
    return points.targets[pointer_to(points.points + at * points.point_bytes, np.uint32)[0]]


@helper
def _collect(
    points: Points,
    leaves: Pointer[np.int32],
    stride: int,
    keys: Pointer[np.int64],
    weights: Pointer[np.int64],
) -> int:
    trees, count = points.trees, 0
    for tree in range(trees.n_trees):
        nodes = nodes_of(trees, tree)
        link = link_of(nodes, leaves[tree * stride])
        if link < 0:
            keys[count], weights[count] = (
                order_key(bits_of(number_of(nodes, leaves[tree * stride]))),
                points.tree_weight,
            )
            count += 1
            continue
        detail = trees.detail_start[tree] + link
        start, size = points.point_start[detail // _STRIDE], points.n_points[detail]
        for before in range(detail & -_STRIDE, detail):
            start += points.n_points[before]
        weight = (points.tree_weight + size - 1) // size
        for i in range(size):
            keys[count + i], weights[count + i] = order_key(bits_of(_target(points, start + i))), weight
        count += size
    return count


@helper
def _select(keys: Pointer[np.int64], weights: Pointer[np.int64], count: int, wanted: int) -> int:
    """The least key whose cumulative weight reaches `wanted`, by bisection: counting beats sorting."""
    low, high = -SIZE_BITS, SIZE_BITS
    while low < high:
        middle, total, below, above = (low & high) + ((low ^ high) >> 1), 0, -SIZE_BITS, SIZE_BITS
        for i in range(count):
            key = keys[i]
            total += weights[i] & -as_int(key <= middle)
            below = max(below, key if key <= middle else -SIZE_BITS)
            above = min(above, SIZE_BITS if key <= middle else key)
        low, high = (low, below) if total >= wanted else (above, high)
    return low


@kernel
def find_quantiles(
    points: Points,
    leaves: Pointer[np.int32],
    n_rows: int,
    levels: Pointer[np.float64],
    n_levels: int,
    scratch: Pointer[np.int64],
    out: Pointer[np.float64],
) -> int:
    n_trees, weights = points.trees.n_trees, scratch + points.most_points
    for row in range(n_rows):
        count = _collect(points, leaves + row, n_rows, scratch, weights)
        for k in range(n_levels):
            wanted = max(as_int(levels[k] * TIE * (n_trees * points.tree_weight)), 1)
            out[row * n_levels + k] = float_from_bits(order_key(_select(scratch, weights, count, wanted)))
    return 0
