"""What can be read off a forest without any rows."""

from collections.abc import Mapping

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
    n_points, width = len(next(iter(grid.values()))), forest.value.shape[1]
    sums = np.zeros((n_outputs, n_points))
    left = forest.left + np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
    on_grid = np.isin(forest.feature, list(grid))
    region, totals = _regions(forest, left, on_grid)
    forks: dict[int, list[int]] = {}
    for node in np.flatnonzero(on_grid).tolist():
        forks.setdefault(region.item(node), []).append(node)
    for root, output in zip(forest.tree_start[:-1].tolist(), forest.tree_output, strict=True):
        pending, outputs = [(root, np.arange(n_points))], sums[output : output + width].T
        while pending:
            top, points = pending.pop()
            outputs[points] += totals[top]
            for node in forks.get(top, ()):
                to_left = goes_left(forest, node, grid[forest.feature.item(node)][points])
                sides = (left.item(node), points[to_left]), (left.item(node) + 1, points[~to_left])
                pending += [side for side in sides if len(side[1])]
    return sums


def _regions(forest: Forest, left: np.ndarray, on_grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts the trees below each split on the grid. A point reaches all of a region, or none of it.

    Gives the top node of each node's region and, at a top node, what the region's leaves add.
    """
    region, share, nodes = np.arange(len(left)), np.ones(len(left)), forest.tree_start[:-1]
    while len(nodes := nodes[forest.feature[nodes] != LEAF]):
        parents, nodes = np.tile(nodes, 2), np.append(left[nodes], left[nodes] + 1)
        averaged = ~on_grid[parents]
        share[nodes] = share[parents] * np.where(averaged, forest.cover[nodes] / forest.cover[parents], 1.0)
        region[nodes[averaged]] = region[parents[averaged]]
    leaves, totals = np.flatnonzero(forest.feature == LEAF), np.zeros(forest.value.shape)
    np.add.at(totals, region[leaves], forest.value[leaves] * share[leaves, None])
    return region, totals


def goes_left(forest: Forest, node: int, values: np.ndarray) -> np.ndarray:
    words = forest.category_words[forest.category_start[node] : forest.category_start[node + 1]]
    if not len(words):
        return np.where(np.isnan(values), forest.missing_left[node], values <= forest.threshold[node])
    sides = np.append(np.unpackbits(words.view(np.uint8), bitorder="little"), forest.missing_left[node])
    return sides[np.fmin(values, len(sides) - 1).astype(np.intp)] > 0
