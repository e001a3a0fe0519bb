"""Prediction in plain NumPy, straight from the description of the tree format."""

import numpy as np

from fastboost_kernels.forest import LEAF


def goes_left(forest, node, x):
    words = forest.category_words[forest.category_start[node] : forest.category_start[node + 1]]
    if len(words) == 0:
        return np.where(np.isnan(x), forest.missing_left[node], x <= forest.threshold[node])
    members = np.unpackbits(words.view(np.uint8), bitorder="little").astype(bool)
    known = (x >= 0) & (x < len(members))
    return np.where(known, members[np.where(known, x, 0).astype(int)], forest.missing_left[node])


def predict_reference(forest, X, start):
    """The raw scores of a float64 matrix. `start` is (n_outputs,) or (n_rows, n_outputs)."""
    raw = np.broadcast_to(start, (len(X), np.shape(start)[-1])).astype(np.float64, order="C")
    for root, output in zip(forest.tree_start, forest.tree_output, strict=False):
        pending = [(root, np.arange(len(X)))]
        while pending:
            node, rows = pending.pop()
            if forest.feature[node] == LEAF:
                raw[rows, output : output + forest.value.shape[1]] += forest.value[node]
            elif len(rows):
                left = goes_left(forest, node, X[rows, forest.feature[node]])
                child = root + forest.left[node]
                pending += [(child, rows[left]), (child + 1, rows[~left])]
    return raw
