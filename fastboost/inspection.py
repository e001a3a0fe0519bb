"""What can be read off a forest without any rows."""

from collections.abc import Mapping

import numpy as np

from fastboost_kernels.forest import LEAF, Forest, offsets

_PAIRS_AT_ONCE = 2**13


def gain_importances(forest: Forest, n_columns: int) -> np.ndarray:
    """Each column's share of the splits' total gain; zeros if nothing was split."""
    splits = (forest.feature != LEAF) & np.isfinite(forest.gain)  # an absurd penalty can overflow a gain
    gains = np.bincount(forest.feature[splits], forest.gain[splits], n_columns).astype(np.float64)
    return gains / (gains.sum() or 1.0)


def partial_dependence(forest: Forest, n_outputs: int, grid: Mapping[int, np.ndarray]) -> np.ndarray:
    """The trees' sum, (n_outputs, n_points), with some columns set to the grid's values.

    A split on any other column is averaged over in proportion to the training rows that went each way.
    """
    columns = sorted(grid)
    values = np.array([grid[column] for column in columns])
    n_points, tree_sizes = values.shape[1], np.diff(forest.tree_start)
    left = forest.left + forest.tree_start[:-1].repeat(tree_sizes)
    on_grid = np.isin(forest.feature, columns)
    region, totals = _regions(forest, left, on_grid)
    forks = np.flatnonzero(on_grid)
    forks, n_forks = (
        forks[region[forks].argsort(kind="stable")],
        np.bincount(region[forks], minlength=len(left)),
    )
    first_fork, grid_row = offsets(n_forks), np.searchsorted(columns, forest.feature[forks])
    first_sum, sums = (
        forest.tree_output.repeat(tree_sizes) * np.intp(n_points),
        np.zeros(n_outputs * n_points),
    )
    pending = [(forest.tree_start[:-1].repeat(n_points), np.tile(np.arange(n_points), forest.n_trees))]
    while pending:
        tops, points = pending.pop()  # pairs of a region and a point that reaches it
        if len(tops) > _PAIRS_AT_ONCE:
            pending += zip(np.array_split(tops, 2), np.array_split(points, 2), strict=True)
        elif len(tops):
            for output, total in enumerate(totals.T):
                np.add.at(sums, first_sum[tops] + points + output * n_points, total[tops])
            counts = n_forks[tops]
            starts, points = offsets(counts), points.repeat(counts)
            places = np.arange(starts[-1]) + (first_fork[tops] - starts[:-1]).repeat(counts)
            nodes = forks[places]
            pending.append(
                (left[nodes] + ~goes_left(forest, nodes, values[grid_row[places], points]), points)
            )
    return sums.reshape(n_outputs, n_points)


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


def goes_left(forest: Forest, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each value goes left in its split."""
    to_left, missing = values <= forest.threshold[nodes], np.isnan(values)
    if len(forest.category_words):
        first, stop = forest.category_start[nodes], forest.category_start[nodes + 1]
        missing |= (stop > first) & (values >= 64 * (stop - first))
        known = (stop > first) & ~missing
        levels = values[known].astype(np.intp)
        to_left[known] = (
            forest.category_words[first[known] + levels // 64] >> levels.astype(np.uint64) % 64 & 1
        )
    to_left[missing] = forest.missing_left[nodes[missing]]
    return to_left
