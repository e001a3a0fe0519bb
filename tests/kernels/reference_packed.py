"""Packs trees, and reads packed ones, in plain NumPy straight from the description of the format."""

from fractions import Fraction

import numpy as np
from random_forests import random_forest

from fastboost_kernels.forest import LEAF, Forest, concatenate, offsets
from fastboost_kernels.packed import (
    CATEGORICAL,
    COLUMN_SHIFT,
    MISSING_LEFT,
    NODE,
    Criterion,
    PackedForest,
    Unpacked,
    has_vectors,
)


def _packed_set(words):
    levels = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
    return (
        [-len(levels), *levels] if len(levels) < 2 * len(words) else [2 * len(words), *words.view(np.int32)]
    )


def pack(unpacked, criterion, n_classes=(), keeps_inner=False):
    forest, impurity, n_rows = unpacked
    is_leaf, n_values = forest.feature == LEAF, forest.value.shape[1]
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_start))
    is_detailed = is_leaf & ((impurity != 0) | ((len(n_classes) or n_values) > 1))
    detail_start, rows = offsets(is_detailed)[forest.tree_start], np.column_stack([impurity, forest.value])
    leaf_link = np.where(is_detailed, offsets(is_detailed)[:-1] - detail_start[tree], ~forest.value.argmax(1))
    nodes = np.empty(len(tree), NODE)
    nodes["number"] = np.where(is_leaf, forest.value[:, -1], forest.threshold)
    nodes["column"] = np.where(is_leaf, -n_rows, (forest.feature << COLUMN_SHIFT) + forest.missing_left)
    nodes["link"] = np.where(is_leaf, leaf_link, forest.left)
    sets = [[] for _ in range(forest.n_trees)]
    for node in np.flatnonzero(np.diff(forest.category_start)):
        nodes["number"][node] = len(sets[tree[node]])
        nodes["column"][node] += CATEGORICAL
        sets[tree[node]] += _packed_set(forest.category_words[slice(*forest.category_start[node : node + 2])])
    return PackedForest(
        criterion=criterion,
        n_classes=n_classes,
        n_values=n_values,
        tree_start=forest.tree_start,
        detail_start=detail_start,
        set_start=offsets([len(each) for each in sets]),
        nodes=nodes,
        weight=forest.cover[is_leaf],
        details=rows[is_detailed, : 1 + n_values * has_vectors(n_classes, n_values)].copy(),
        sets=np.array([item for each in sets for item in each], np.int32),
        inner=rows[~is_leaf & keeps_inner],
        n_points=np.empty(0, np.uint16),
        points=np.empty(0, np.uint8),
        targets=np.empty(0),
    )


def from_scikit_learn(trees):
    """Of `tree_` objects: the trees in breadth-first order, and each node's number in scikit-learn."""
    forests, impurities, n_rows, numbers = [], [], [], []
    for tree in trees:
        levels = [np.zeros(1, np.int64)]
        while len(splits := levels[-1][tree.children_left[levels[-1]] >= 0]):
            levels.append(np.column_stack([tree.children_left[splits], tree.children_right[splits]]).ravel())
        order, left, right = np.concatenate(levels), tree.children_left, tree.children_right
        is_split, loss = left[order] >= 0, tree.impurity * tree.weighted_n_node_samples
        forest = Forest(
            tree_start=offsets([len(order)]),
            tree_output=np.zeros(1, np.int32),
            feature=np.where(is_split, tree.feature[order], LEAF).astype(np.int32),
            threshold=np.where(is_split, tree.threshold[order], 0),
            missing_left=is_split & (tree.missing_go_to_left[order] > 0),
            left=np.where(is_split, 2 * is_split.cumsum() - 1, 0).astype(np.int32),
            value=np.hstack([tree.value[order, k, :n] for k, n in enumerate(tree.n_classes)]),
            gain=np.where(is_split, (loss - loss[left] - loss[right])[order], 0),
            cover=tree.weighted_n_node_samples[order],
            category_start=offsets(np.zeros(len(order), np.int64)),
            category_words=np.empty(0, np.uint64),
        )
        forests.append(forest)
        impurities.append(tree.impurity[order])
        n_rows.append(tree.n_node_samples[order])
        numbers.append(order)
    unpacked = Unpacked(concatenate(forests), np.concatenate(impurities), np.concatenate(n_rows))
    return unpacked, np.concatenate(numbers)


def random_packed(rng, leaf_counts, n_levels, n_classes=(), n_outputs=1, chain=False):
    """Half of the leaves are pure, and half of the categorical sets are short lists."""
    forest = random_forest(rng, leaf_counts, n_levels, n_outputs, n_outputs, chain=chain)
    n_nodes, words = len(forest.left), forest.category_words
    is_pure = rng.random(n_nodes) < 0.5
    if n_classes:
        shares = [rng.dirichlet(np.ones(n), n_nodes) for n in n_classes]
        shares = [np.where(is_pure[:, None], s == s.max(1, keepdims=True), s) for s in shares]
        forest = forest._replace(value=np.hstack(shares))
    is_short = np.repeat(rng.random(n_nodes) < 0.5, np.diff(forest.category_start))
    words[is_short] &= np.uint64(1) << words[is_short] % np.uint64(64)
    unpacked = Unpacked(forest, np.where(is_pure, 0.0, 0.5), np.ones(n_nodes, np.int64))
    return pack(unpacked, Criterion.GINI if n_classes else Criterion.SQUARED, n_classes)


def with_points(rng, packed, n_targets, most_points):
    n_points = rng.integers(1, most_points + 1, len(packed.details)).astype(np.uint16)
    points = [np.sort(rng.integers(n_targets, size=n)) for n in n_points]
    points = np.concatenate([[], *points]).astype(np.min_scalar_type(n_targets))
    return packed._replace(n_points=n_points, points=points, targets=np.sort(rng.normal(size=n_targets)))


def leaves_of_tree(packed, tree, X):
    nodes, sets = packed.nodes[packed.tree_start[tree] :], packed.sets[packed.set_start[tree] :]
    leaves, pending = np.empty(len(X), np.int32), [(0, np.arange(len(X)))]
    while pending:
        node, rows = pending.pop()
        number, column, link = nodes[node].item()
        if column < 0 or not len(rows):
            leaves[rows] = node
            continue
        x = X[rows, column >> COLUMN_SHIFT]
        left = x <= number
        if column & CATEGORICAL:
            size = sets[int(number)]
            members = sets[int(number) + 1 :][: abs(size)]
            if size >= 0:
                members = np.flatnonzero(np.unpackbits(members.view(np.uint8), bitorder="little"))
            left = np.isin(np.floor(x), members)
        left = np.where(np.isnan(x), bool(column & MISSING_LEFT), left)
        pending += [(link, rows[left]), (link + 1, rows[~left])]
    return leaves


def values_of_tree(packed, tree, X):
    leaves = packed.nodes[packed.tree_start[tree] + leaves_of_tree(packed, tree, X)]
    if not packed.has_vectors:
        return np.column_stack([1 - leaves["number"], leaves["number"]])[:, -packed.n_values :]
    values, link = (~leaves["link"][:, None] == np.arange(packed.n_values)).astype(float), leaves["link"]
    values[link >= 0] = packed.details[packed.detail_start[tree] + link[link >= 0], 1:]
    return values


def quantiles_reference(packed, X, levels):
    """In exact arithmetic, for levels that are `Fraction`s."""
    start, found = offsets(packed.n_points), [[] for _ in X]
    for tree in range(packed.n_trees):
        leaves = packed.nodes[packed.tree_start[tree] + leaves_of_tree(packed, tree, X)]
        for points, (number, _, link) in zip(found, leaves.tolist(), strict=True):
            row = packed.detail_start[tree] + link
            targets = [number] if link < 0 else packed.targets[packed.points[start[row] : start[row + 1]]]
            points += [(target, Fraction(1, len(targets) * packed.n_trees)) for target in targets]
    out = np.empty((len(X), len(levels)))
    for row, points in enumerate(found):
        targets, weights = zip(*sorted(points), strict=True)
        cumulative = np.cumsum(weights)
        out[row] = [targets[np.argmax(cumulative >= level)] for level in levels]
    return out


def squared_errors(packed, tree, X, y):
    """Averaged over outputs. Of two classes, only class 1 counts, as in the Brier score."""
    truth = y.T
    if packed.n_classes:
        truth = np.hstack([t[:, None] == np.arange(n) for t, n in zip(y, packed.n_classes, strict=True)])
    errors = ((values_of_tree(packed, tree, X) - truth) ** 2).sum(1) / len(y)
    return errors / 2 if packed.n_classes == (2,) else errors
