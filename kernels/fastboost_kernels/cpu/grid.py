"""Picks how a fit's threads share its work; `state.py` describes the grid. It changes the speed only."""

from typing import NamedTuple

from ..boosting import Job
from ..rules import Rules
from .layout import Layout

POOL_BYTES = 512 * 2**20  # for the histograms that wait to be subtracted from
_FREE_BYTES = 2**19  # of further per-row arrays, that each thread may always take
_SETTING_UP = 300e3  # nanoseconds for a worker and its thread
_TREE_ROW_BYTES = 24  # a row's cell, and its places in the row lists


class Grid(NamedTuple):
    n_groups: int
    n_shards: int
    n_crews: int = 1
    shares_rows: bool = False  # whether a crew's groups have one copy of the per-row arrays


def slot_bytes(layout: Layout) -> int:
    return 28 * int(layout.features["n_candidates"].sum()) + 512


def slots_for(layout: Layout, rules: Rules, n_crews: int) -> int:
    """How many histograms each crew can keep, up to the most that it could use."""
    return min(rules.max_leaves + 2, max(POOL_BYTES // n_crews // slot_bytes(layout), 4))


def choose_grid(job: Job, layout: Layout, rules: Rules, n_threads: int, rounds_a_thread: int) -> Grid:
    """The grid with the least estimated nanoseconds a round, among those whose arrays are small enough.

    Groups repeat the work on rows, or else fetch its results from other cores. Shards add cells to sum, and a
    wait. Crews idle when the trees run out.
    """
    n_rows, n_splits, n_trees = job.training.n_rows, rules.max_leaves - 1, job.loss.n_outputs
    filling, row_work = 1.1 * n_rows * layout.updates_per_row, 5.5 * job.n_rows
    scanning = 0.9 * n_splits * (layout.n_cells + 8 * len(layout.features))
    n_pieces, index_bytes = max(layout.n_pieces, 1), 8 * job.training.table.is_sparse
    spare_row_bytes = n_threads * _FREE_BYTES / job.n_rows + 0.5 * layout.updates_per_row + 12 * (n_trees - 1)

    def fits(grid: Grid) -> bool:
        n_copies = 1 if grid.shares_rows else grid.n_groups
        row_bytes = (n_copies - 1) * 8 * (n_trees + 1) + (n_copies * grid.n_crews - 1) * _TREE_ROW_BYTES
        return row_bytes + (grid.n_groups - 1) * index_bytes <= spare_row_bytes

    def cost(grid: Grid) -> float:
        n_groups, n_shards, n_crews, shares_rows = grid
        crew_size = n_groups * n_shards
        widest = -(-n_pieces // n_groups) / n_pieces  # group, as a share of the features
        rows = row_work / n_groups + 3.5 * n_rows if shares_rows else row_work
        summing = 1.8 * layout.n_cells * widest * (n_shards - 1) / n_shards
        n_waits = (crew_size > 1) + (n_shards > 1) + shares_rows
        meeting = summing + n_waits * (450 + 40 * crew_size) + 150 * n_groups * shares_rows
        tree = ((filling + scanning) * widest + rows) / n_shards + n_splits * meeting
        turns = -(-n_trees // n_crews) * (1 + 0.03 * (n_crews > 1))  # some trees take longer than others
        return tree * turns + _SETTING_UP * crew_size * n_crews / rounds_a_thread

    grids = (
        Grid(n_groups, n_shards, n_crews, shares_rows)
        for n_crews in range(1, min(n_trees, n_threads) + 1)
        if n_crews == 1 or slots_for(layout, rules, n_crews) > rules.max_leaves
        for n_groups in range(1, min(n_threads // n_crews, n_pieces) + 1)
        for n_shards in range(1, n_threads // n_crews // n_groups + 1)
        for shares_rows in (False, True)
    )
    return min(filter(fits, grids), key=cost)
