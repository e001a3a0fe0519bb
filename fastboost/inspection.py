"""What can be read off a forest without any rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastboost_kernels.forest import LEAF, Forest


def gain_importances(forest: Forest, n_columns: int) -> np.ndarray:
    """Each column's share of the splits' total gain; zeros if nothing was split."""
    splits = (forest.feature != LEAF) & np.isfinite(forest.gain)  # an absurd penalty can overflow a gain
    gains = np.bincount(forest.feature[splits], forest.gain[splits], n_columns).astype(np.float64)
    return gains / (gains.sum() or 1.0)


def partial_dependence(forest: Forest, n_outputs: int, grid: Mapping[int, np.ndarray]) -> np.ndarray:
    """The trees' sum, (n_outputs, n_points), with some columns set to the grid's values.

    A split on any other column is averaged over in proportion to the training rows that went each way.
    """
    sums = np.zeros((n_outputs, len(next(iter(grid.values())))))
    for root, output in zip(forest.tree_start[:-1], forest.tree_output, strict=True):
        pending: list[tuple[int, Any]] = [(root, 1.0)]
        while pending:
            node, share = pending.pop()
            column, left = forest.feature[node], root + forest.left[node]
            if column == LEAF:
                sums[output : output + forest.value.shape[1]] += forest.value[node][:, None] * share
                continue
            if column in grid:
                to_left = _goes_left(forest, node, grid[column])
            else:
                to_left = forest.cover[left] / forest.cover[node]
            pending += [(left, share * to_left), (left + 1, share * (1.0 - to_left))]
    return sums


def _goes_left(forest: Forest, node: int, values: np.ndarray) -> np.ndarray:
    words = forest.category_words[forest.category_start[node] : forest.category_start[node + 1]]
    if not len(words):
        return np.where(np.isnan(values), forest.missing_left[node], values <= forest.threshold[node])
    sides = np.append(np.unpackbits(words.view(np.uint8), bitorder="little"), forest.missing_left[node])
    return sides[np.fmin(values, len(sides) - 1).astype(np.intp)]
