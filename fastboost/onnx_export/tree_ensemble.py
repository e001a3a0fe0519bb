"""Forests as a `TreeEnsemble` node.

Its leaves hold one number, for one output. So a tree with vectors in its leaves is written in layers: layer j
has each leaf's j-th value that is not zero, and only the splits that lead to one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto, helper, numpy_helper

from fastboost_kernels.forest import LEAF, Forest, offsets

from .graph import Graph

# What level 0 is written as. onnxruntime merges neighbouring splits on sets of numbers up to 64 if their
# leaves' weights are equal, even where those are for different outputs.
FIRST_LEVEL = 100
SPLIT_BYTES = 39  # in the file, with a leaf
_AT_MOST, _MEMBER = 0, 6


class _Layer(NamedTuple):
    """Named as the node's attributes. Ids count from the layer's first split or leaf."""

    tree_roots: np.ndarray
    nodes_featureids: np.ndarray
    nodes_modes: np.ndarray
    nodes_splits: np.ndarray
    nodes_missing_value_tracks_true: np.ndarray
    nodes_trueleafs: np.ndarray
    nodes_truenodeids: np.ndarray
    nodes_falseleafs: np.ndarray
    nodes_falsenodeids: np.ndarray
    leaf_targetids: np.ndarray
    leaf_weights: np.ndarray
    membership_values: np.ndarray


def add_trees(graph: Graph, X: str, forests: Iterable[Forest], n_levels: np.ndarray, n_outputs: int) -> str:
    """The sum of the trees, (n_rows, n_outputs)."""
    layers, tree_numbers, n_trees, n_splits, n_leaves = [], [], 0, 0, 0
    for forest in forests:
        for trees, layer in _layers(graph, forest, n_levels):
            layer.tree_roots[:] += n_splits
            layer.nodes_truenodeids[:] += np.where(layer.nodes_trueleafs, n_leaves, n_splits)
            layer.nodes_falsenodeids[:] += np.where(layer.nodes_falseleafs, n_leaves, n_splits)
            n_splits, n_leaves = n_splits + len(layer.nodes_modes), n_leaves + len(layer.leaf_weights)
            layers.append(layer)
            tree_numbers.append(n_trees + trees)
        n_trees += forest.n_trees
    sums = graph.op("TreeEnsemble", X, n_targets=n_outputs)
    attributes = graph.maker(sums).attribute
    for name, parts in zip(_Layer._fields, zip(*layers, strict=True), strict=True):
        if name == "tree_roots":  # in the order that we add them, so that ties stay ties
            parts = (np.concatenate(parts)[np.concatenate(tree_numbers).argsort(kind="stable")],)
        if parts[0].dtype not in (np.float64, np.uint8):
            whole_numbers = attributes.add(name=name, type=AttributeProto.INTS).ints
            for part in parts:
                whole_numbers.extend(part.astype(np.int64, copy=False).tolist())
        elif len(values := np.concatenate(parts)):
            attributes.append(helper.make_attribute(name, numpy_helper.from_array(values)))
    return sums


def _layers(graph: Graph, forest: Forest, n_levels: np.ndarray) -> Iterator[tuple[np.ndarray, _Layer]]:
    """Each with the numbers of the trees that have a part in it."""
    sizes, roots = np.diff(forest.tree_start), forest.tree_start[:-1]
    is_split, left = forest.feature != LEAF, forest.left + roots.repeat(sizes)
    first_output, nodes = forest.tree_output.repeat(sizes), np.arange(len(left))
    parent = nodes.copy()
    parent[left[is_split]] = parent[left[is_split] + 1] = nodes[is_split]
    is_unwritten = (forest.value != 0) & ~is_split[:, None]
    leaves, is_reached = nodes[~is_split], np.ones(len(nodes), bool)
    while len(leaves):
        places = is_unwritten[leaves].argmax(axis=1)
        weight, target = np.zeros(len(nodes)), first_output.copy()
        weight[leaves], target[leaves] = forest.value[leaves, places], target[leaves] + places
        trees = np.flatnonzero(is_reached[roots])
        yield (
            trees,
            _layer(graph, forest, n_levels, roots[trees], is_split & is_reached, left, weight, target),
        )
        is_unwritten[leaves, places] = False
        leaves = leaves[is_unwritten[leaves].any(axis=1)]
        is_reached = _on_the_way_to(leaves, parent)


def _on_the_way_to(nodes: np.ndarray, parent: np.ndarray) -> np.ndarray:
    is_reached = np.zeros(len(parent), bool)
    while len(nodes):
        is_reached[nodes] = True
        nodes = np.sort(parent[nodes])
        nodes = nodes[~is_reached[nodes] & (np.diff(nodes, prepend=-1) != 0)]
    return is_reached


def _layer(
    graph: Graph,
    forest: Forest,
    n_levels: np.ndarray,
    roots: np.ndarray,
    is_split: np.ndarray,
    left: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
) -> _Layer:
    is_listed = is_split.copy()
    is_listed[roots] = True  # a tree of one leaf is a split with that leaf on both sides
    listed = np.flatnonzero(is_listed)
    feature, is_real = np.maximum(forest.feature[listed], 0), is_split[listed]
    has_set = (np.diff(forest.category_start)[listed] > 0) & is_real
    is_flipped = np.zeros(len(listed), bool)
    is_flipped[has_set], members = _smaller_sides(graph, forest, listed[has_set], n_levels)
    true = np.where(is_real, left[listed] + is_flipped, listed)
    false = np.where(is_real, left[listed] + ~is_flipped, listed)
    is_end = np.zeros(len(left), bool)
    is_end[true] = is_end[false] = True
    is_end &= ~is_split
    split_id, targets = is_listed.cumsum() - 1, target[is_end]
    ids = np.where(is_split, split_id, is_end.cumsum() - 1)
    n_long = sum(int((numbers >= 128**k).sum()) for numbers in (feature, targets) for k in range(1, 5))
    graph.spend(SPLIT_BYTES * (len(listed) + len(roots)) + n_long)
    return _Layer(
        split_id[roots],
        feature,
        np.where(has_set, np.uint8(_MEMBER), np.uint8(_AT_MOST)),
        forest.threshold[listed],
        forest.missing_left[listed] ^ is_flipped,
        ~is_split[true],
        ids[true],
        ~is_split[false],
        ids[false],
        targets,
        weight[is_end],
        members,
    )


def _smaller_sides(
    graph: Graph, forest: Forest, splits: np.ndarray, n_levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether fewer levels go right than left in each of these splits, and the fewer, ended by NaN."""
    n_words, n_all = np.diff(forest.category_start)[splits], n_levels[forest.feature[splits]]
    owner = np.arange(len(splits)).repeat(n_words)
    place = np.arange(len(owner)) - offsets(n_words)[owner]
    words = forest.category_words[forest.category_start[splits][owner] + place]
    is_level = ~np.uint64(0) >> (64 * (place + 1) - n_all[owner]).clip(0, 64).astype(np.uint64)
    n_left = np.bincount(owner, np.bitwise_count(words & is_level), len(splits)).astype(np.int64)
    is_flipped, sizes = 2 * n_left > n_all, np.minimum(n_left, n_all - n_left)
    ends = offsets(np.maximum(sizes, 1) + 1)
    graph.spend(8 * int(ends[-1]))
    words = np.where(is_flipped[owner], ~words, words) & is_level
    used = np.flatnonzero(words)
    bits = np.flatnonzero(np.unpackbits(words[used].view(np.uint8), bitorder="little"))
    word = used[bits >> 6]
    members = np.full(ends[-1], FIRST_LEVEL - 1.0)  # no level: a set may not be empty
    members[np.arange(len(bits)) + (ends - offsets(sizes))[owner[word]]] = (
        FIRST_LEVEL + 64 * place[word] + (bits & 63)
    )
    members[ends[1:] - 1] = np.nan
    return is_flipped, members
