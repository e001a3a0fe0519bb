"""Picks how a fit's threads share its work; `state.py` describes the grid. It changes the speed only."""

from typing import NamedTuple

from ..boosting import Job
from ..rules import Rules
from .layout import Layout

POOL_BYTES = 512 * 2**20  # for the histograms that wait to be subtracted from
_FREE_BYTES = 8 * 2**20  # of per-row arrays, that further groups and crews may always take
_TREE_ROW_BYTES = 24  # a row's cell, and its places in the row lists


class Grid(NamedTuple):
    n_groups: int
    n_shards: int
    n_crews: int = 1


def slots_for(layout: Layout, rules: Rules, n_crews: int) -> int:
    """How many histograms each crew can keep, up to the most that it could use."""
    slot_bytes = 28 * int(layout.features["n_candidates"].sum()) + 512
    return min(rules.max_leaves + 2, max(POOL_BYTES // n_crews // slot_bytes, 4))


def choose_grid(job: Job, layout: Layout, rules: Rules, n_threads: int) -> Grid:
    """The grid with the least estimated nanoseconds a round, among those whose arrays are small enough.

    Groups repeat the work on rows. Shards add cells to sum, and a wait. Crews idle when the trees run out.
    """
    n_rows, n_splits, n_trees = job.training.n_rows, rules.max_leaves - 1, job.loss.n_outputs
    filling, row_work = 1.1 * n_rows * layout.updates_per_row, 5.5 * job.n_rows
    scanning = 0.9 * n_splits * (layout.n_cells + 8 * len(layout.features))
    n_pieces = max(layout.n_pieces, 1)
    spare_row_bytes = _FREE_BYTES / job.n_rows + layout.updates_per_row + 12 * (n_trees - 1)

    def fits(n_groups: int, n_crews: int) -> bool:
        row_bytes = (n_groups - 1) * 8 * (n_trees + 2) + (n_groups * n_crews - 1) * _TREE_ROW_BYTES
        return n_groups <= n_pieces and row_bytes <= spare_row_bytes

    def cost(grid: Grid) -> float:
        n_groups, n_shards, n_crews = grid
        crew_size = n_groups * n_shards
        widest = -(-n_pieces // n_groups) / n_pieces  # group, as a share of the features
        summing = 1.8 * n_splits * layout.n_cells * widest * (n_shards - 1) / n_shards
        waiting = n_splits * (crew_size > 1) * (1 + (n_shards > 1)) * (450 + 40 * crew_size)
        tree = ((filling + scanning) * widest + row_work) / n_shards + summing + waiting
        turns = -(-n_trees // n_crews) * (1 + 0.03 * (n_crews > 1))  # some trees take longer than others
        return tree * turns + 3000 * crew_size * n_crews  # setting up a worker, over a hundred rounds

    grids = (
        Grid(n_groups, n_shards, n_crews)
        for n_crews in range(1, min(n_trees, n_threads) + 1)
        if n_crews == 1 or slots_for(layout, rules, n_crews) > rules.max_leaves
        for n_groups in range(1, n_threads // n_crews + 1)
        if fits(n_groups, n_crews)
        for n_shards in range(1, n_threads // n_crews // n_groups + 1)
    )
    return min(grids, key=cost)
