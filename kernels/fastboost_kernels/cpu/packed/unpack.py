"""Works out again what a packed forest leaves out: all that is known of the nodes above the leaves."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...forest import LEAF, Forest, offsets
from ...packed import CATEGORICAL, COLUMN_SHIFT, MISSING_LEFT, Criterion, PackedForest, Trees, Unpacked
from ...records import Pointer, Record, record
from ..arithmetic import clip
from ..compiler import helper, kernel
from .nodes import column_of, link_of, nodes_of, number_of, trees_in, vector_of


@record
class Pool(Record):
    trees: Trees
    is_quadratic: int  # or else gains are divergences, in nats
    gain_scale: float
    unit: float  # scales differences before they are squared
    leaf_weight: Pointer[np.float64]
    inner: Pointer[np.float64]
    value: Pointer[np.float64]  # this and the rest are written, for each node. This one starts at zero
    weight: Pointer[np.float64]
    n_rows: Pointer[np.int64]
    impurity: Pointer[np.float64]
    gain: Pointer[np.float64]


@helper
def _divergence(part: float, whole: float) -> float:
    """What a unit of weight with the mean `part` loses by being given `whole`. It is never negative."""
    if part <= 1e-15 * whole:
        return whole
    excess = (part - whole) / whole
    return max(part * math.log1p(excess) - (part - whole), 0.0)


@helper
def _read_leaf(pool: Pool, tree: int, node: int, value: Pointer[np.float64]) -> float:
    """Write its values, and return its impurity."""
    trees, nodes = pool.trees, nodes_of(pool.trees, tree)
    link = link_of(nodes, node)
    if not trees.has_vectors:
        value[0] = 1 - number_of(nodes, node)
        value[trees.n_values - 1] = number_of(nodes, node)
        return trees.details[trees.detail_start[tree] + link] if link >= 0 else 0.0
    if link < 0:
        value[~link] = 1.0
        return 0.0
    vector = vector_of(trees, tree, link)
    for k in range(trees.n_values):
        value[k] = vector[k]
    return vector[-1]


@helper
def _pool_values(pool: Pool, at: int, left: int) -> float:
    """Write a split's values, and return its gain: a sum of terms that cannot cancel."""
    width, gain = pool.trees.n_values, 0.0
    left_share, right_share = pool.weight[left] / pool.weight[at], pool.weight[left + 1] / pool.weight[at]
    for k in range(width):
        a, b = pool.value[left * width + k], pool.value[(left + 1) * width + k]
        mean = pool.value[at * width + k] = clip(left_share * a + right_share * b, min(a, b), max(a, b))
        if pool.is_quadratic:
            gap = a * pool.unit - b * pool.unit
            gain += left_share * right_share * gap * gap
        elif a != b:
            gain += left_share * _divergence(a, mean) + right_share * _divergence(b, mean)
    return gain * pool.gain_scale * pool.weight[at]


@kernel
def _pool_nodes(pool: Pool) -> int:
    trees, weight, impurity = pool.trees, pool.weight, pool.impurity
    width, n_nodes = trees.n_values, trees.tree_start[trees.n_trees]
    tree, leaf = trees.n_trees - 1, (n_nodes + trees.n_trees) >> 1
    for at in range(n_nodes - 1, -1, -1):
        tree -= at < trees.tree_start[tree]
        root = trees.tree_start[tree]
        if column_of(trees.nodes, at) < 0:
            leaf -= 1
            weight[at], pool.n_rows[at], pool.gain[at] = (
                pool.leaf_weight[leaf],
                -column_of(trees.nodes, at),
                0.0,
            )
            impurity[at] = _read_leaf(pool, tree, at - root, pool.value + at * width)
            continue
        left = root + link_of(trees.nodes, at)
        weight[at], pool.n_rows[at] = (
            weight[left] + weight[left + 1],
            pool.n_rows[left] + pool.n_rows[left + 1],
        )
        below = weight[left] * impurity[left] + weight[left + 1] * impurity[left + 1]
        if pool.inner:
            row = pool.inner + (at - leaf) * (width + 1)
            impurity[at], pool.gain[at] = row[0], max(weight[at] * row[0] - below, 0.0)
            for k in range(width):
                pool.value[at * width + k] = row[1 + k]
        else:
            pool.gain[at] = _pool_values(pool, at, left)
            impurity[at] = (below + pool.gain[at]) / weight[at]
    return 0


def _pooled(packed: PackedForest, unit: float = 1.0) -> Any:
    n_nodes, n_outputs = len(packed.nodes), len(packed.n_classes) or packed.n_values
    pool = Pool(
        trees=trees_in(packed),
        is_quadratic=packed.criterion in (Criterion.SQUARED, Criterion.GINI),
        gain_scale=(1 / math.log(2) if packed.criterion == Criterion.ENTROPY else 1) / n_outputs,
        unit=unit,
        leaf_weight=packed.weight.astype(np.float64),
        inner=packed.inner if len(packed.inner) else None,
        value=np.zeros((n_nodes, packed.n_values)),
        weight=np.empty(n_nodes),
        n_rows=np.empty(n_nodes, np.int64),
        impurity=np.empty(n_nodes),
        gain=np.empty(n_nodes),
    )
    _pool_nodes(pool)
    return pool


def _category_words(
    packed: PackedForest, feature: np.ndarray, n_levels: Any
) -> tuple[np.ndarray, np.ndarray]:
    splits = np.flatnonzero((feature != LEAF) & (packed.nodes["column"] & CATEGORICAL > 0))
    tree = packed.tree_start.searchsorted(splits, "right") - 1
    first = packed.set_start[tree] + packed.nodes["number"][splits].astype(np.int64)
    sizes = packed.sets[first].astype(np.int64)
    owner = np.repeat(np.arange(len(splits)), abs(sizes))
    place = np.arange(len(owner)) - offsets(abs(sizes))[owner]
    item, is_list = packed.sets[first[owner] + 1 + place], sizes[owner] < 0
    half_word, bits = np.where(is_list, item >> 5, place), np.where(is_list, 1 << (item & 31), item)
    n_words = np.zeros(len(feature), np.int64)
    n_words[splits] = 1 if n_levels is None else (np.asarray(n_levels)[feature[splits]] + 63) // 64
    np.maximum.at(n_words, splits[owner], half_word // 2 + 1)
    start = offsets(n_words)
    halves = np.zeros(2 * start[-1], np.int32)
    np.bitwise_or.at(halves, 2 * start[splits[owner]] + half_word, bits.astype(np.int32))
    return start, halves.view(np.uint64)


def unpack(packed: PackedForest, n_levels: Any = None) -> Unpacked:
    """A `Forest` takes a level past a node's words as missing, so to predict with it, give `n_levels`."""
    pool, column = _pooled(packed), packed.nodes["column"]
    is_split = column >= 0
    feature = np.where(is_split, column >> COLUMN_SHIFT, LEAF)
    category_start, category_words = _category_words(packed, feature, n_levels)
    forest = Forest(
        tree_start=packed.tree_start,
        tree_output=np.zeros(packed.n_trees, np.int32),
        feature=feature,
        threshold=np.where(is_split & (column & CATEGORICAL == 0), packed.nodes["number"], 0),
        missing_left=is_split & (column & MISSING_LEFT > 0),
        left=np.where(is_split, packed.nodes["link"], 0),
        value=pool.value,
        gain=pool.gain,
        cover=pool.weight,
        category_start=category_start,
        category_words=category_words,
    )
    return Unpacked(forest, pool.impurity, pool.n_rows)


def _unit_of(packed: PackedForest) -> float:
    """A power of two that keeps the squares of huge or tiny targets from becoming infinite or zero."""
    if packed.criterion != Criterion.SQUARED:
        return 1.0
    values = (
        packed.details[:, 1:] if packed.has_vectors else packed.nodes["number"][packed.nodes["column"] < 0]
    )
    return 2.0 ** -max(math.frexp(abs(values).max(initial=0))[1], -1022)


def column_gains(packed: PackedForest, n_columns: int) -> Iterator[np.ndarray]:
    """For one tree after another, the sum of its splits' gains on each column, in a unit of its own."""
    packed = packed._replace(n_points=packed.n_points[:0])
    for number in range(packed.n_trees):
        tree = trees_of(packed, number, number + 1)
        splits = np.flatnonzero(tree.nodes["column"] >= 0)
        columns = tree.nodes["column"][splits] >> COLUMN_SHIFT
        yield np.bincount(columns, _pooled(tree, _unit_of(tree)).gain[splits], n_columns).astype(
            np.float64, copy=False
        )


def trees_of(packed: PackedForest, first: int, stop: int) -> PackedForest:
    """Trees first:stop, sharing the forest's memory."""
    nodes, details, sets = (
        starts[first : stop + 1] for starts in (packed.tree_start, packed.detail_start, packed.set_start)
    )
    n_points = packed.n_points[details[0] : details[-1]]
    first_point = int(packed.n_points[: details[0]].sum())
    return packed._replace(
        tree_start=nodes - nodes[0],
        detail_start=details - details[0],
        set_start=sets - sets[0],
        nodes=packed.nodes[nodes[0] : nodes[-1]],
        weight=packed.weight[(nodes[0] + first) // 2 : (nodes[-1] + stop) // 2],
        details=packed.details[details[0] : details[-1]],
        sets=packed.sets[sets[0] : sets[-1]],
        inner=packed.inner[(nodes[0] - first) // 2 : (nodes[-1] - stop) // 2],
        n_points=n_points,
        points=packed.points[first_point : first_point + int(n_points.sum())],
    )
