"""Seeded forests, and tables whose values often fall exactly on their thresholds."""

import numpy as np

from fastboost_kernels.forest import LEAF, Forest, offsets


def random_values(rng, size, n_distinct):
    """Quarters around zero, and a few infinities."""
    values = (rng.integers(n_distinct, size=size) - n_distinct // 2) / 4
    return np.where(rng.random(size) < 0.04, rng.choice([-np.inf, np.inf, -0.0], size), values)


def random_rows(rng, n_rows, n_levels, n_distinct=40):
    """`n_levels` is 0 for a numeric column. A tenth of the cells are NaN, and some levels are unseen."""
    n_levels = np.asarray(n_levels)
    shape = n_rows, len(n_levels)
    levels = rng.integers(np.where(rng.random(shape) < 0.1, n_levels + 300, np.maximum(n_levels, 1)))
    X = np.where(n_levels > 0, levels, random_values(rng, shape, n_distinct))
    return np.where(rng.random(shape) < 0.1, np.nan, X)


def random_children(rng, n_leaves, chain):
    """The left child of each node, or 0, in a tree grown by splitting any leaf, or always a newest one."""
    left, leaves = [0], [0]
    for _ in range(n_leaves - 1):
        left[leaves.pop(rng.integers(-min(2, len(leaves)) if chain else -len(leaves), 0))] = len(left)
        leaves += [len(left), len(left) + 1]
        left += [0, 0]
    return left


def random_forest(rng, leaf_counts, n_levels, n_outputs=1, width=1, n_distinct=40, chain=False):
    """One tree for each of `leaf_counts`, on columns as in `random_rows`."""
    trees = [random_children(rng, n_leaves, chain) for n_leaves in leaf_counts]
    left = np.array([child for tree in trees for child in tree], np.int32)
    feature = np.where(left > 0, rng.integers(len(n_levels), size=len(left)), LEAF).astype(np.int32)
    most_words = np.where(left > 0, (np.asarray(n_levels)[feature] + 63) // 64, 0)
    n_words = np.where(rng.random(len(left)) < 0.2, (most_words + 1) // 2, most_words)
    return Forest(
        tree_start=offsets([len(tree) for tree in trees]),
        tree_output=(np.arange(len(trees)) % (n_outputs - width + 1)).astype(np.int32),
        feature=feature,
        threshold=random_values(rng, len(left), n_distinct),
        missing_left=rng.random(len(left)) < 0.5,
        left=left,
        value=rng.normal(size=(len(left), width)),
        gain=np.where(left > 0, 1.0, 0.0),
        cover=np.ones(len(left)),
        category_start=offsets(n_words),
        category_words=rng.integers(2**64, size=n_words.sum(), dtype=np.uint64),
    )
