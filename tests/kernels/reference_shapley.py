"""Shapley values from their definition: every coalition of columns, in plain NumPy."""

import math

import numpy as np
from reference_predict import goes_left

from fastboost_kernels.forest import LEAF


def worth(forest, root, node, X, known):
    """The subtree's mean, (n_rows, width), if only the columns in the bits of `known` are."""
    column = forest.feature[node]
    if column == LEAF:
        return np.tile(forest.value[node], (len(X), 1))
    left = root + forest.left[node]
    share = forest.cover[left] / forest.cover[left : left + 2].sum()
    if known >> int(column) & 1:
        share = goes_left(forest, node, X[:, column])[:, None] * 1.0
    return share * worth(forest, root, left, X, known) + (1 - share) * worth(forest, root, left + 1, X, known)


def shapley_reference(forest, X, n_outputs):
    n_columns, width = X.shape[1], forest.value.shape[1]
    worths = np.zeros((2**n_columns, len(X), n_outputs))
    for root, output in zip(forest.tree_start, forest.tree_output, strict=False):
        for known, sums in enumerate(worths):
            sums[:, output : output + width] += worth(forest, root, root, X, known)
    values = np.zeros((*X.shape, n_outputs))
    for known in range(2**n_columns):
        for column in range(n_columns):
            if not known >> column & 1:
                chance = 1 / (n_columns * math.comb(n_columns - 1, known.bit_count()))
                values[:, column] += chance * (worths[known | 1 << column] - worths[known])
    return values
