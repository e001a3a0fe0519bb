"""Trees on text are long chains, which a sparse row follows until one of its few values turns it aside.

A tree's zero path is that of a row of zeros. A row's exit, its first node off that path, is found from the
row's stored values and the path's splits on their columns, without a step for each split.
"""

from typing import Any

import numpy as np

from ...forest import offsets
from ...packed import COLUMN_SHIFT, MISSING_LEFT, NODE, Trees
from ...records import Pointer, Record, record
from ...tables import TableView
from ..compiler import helper, kernel
from ..memory import fill_bytes
from ..predict_columns import SIFTED, UNUSED, UsedColumns, row_holding, sift, slot_of, used_columns
from ..reading import read_value
from ..simd import lowest_bit
from .lanes import pick
from .nodes import column_of, link_of, nodes_of, number_of

_STAYS = 2**32 - 1
_ZERO_LEFT = 2


@record
class Fork(Record):
    threshold: float
    # The tree above 33 bits; then the child that zero does not go to, _ZERO_LEFT and MISSING_LEFT.
    route: int


@record
class ZeroPaths(Record):
    used: UsedColumns
    fork_start: Pointer[np.int64]  # of each slot
    forks: Pointer[Fork]
    ends: Pointer[np.int64]  # each tree's leaf


@kernel
def _follow_zeros(trees: Trees, splits: Pointer[np.int64], ends: Pointer[np.int64]) -> int:
    count = 0
    for tree in range(trees.n_trees):
        nodes, node = nodes_of(trees, tree), 0
        while column_of(nodes, node) >= 0:
            splits[count], count = trees.tree_start[tree] + node, count + 1
            node = link_of(nodes, node) + (number_of(nodes, node) < 0)
        ends[tree] = node
    return count


def long_zero_paths(trees: Any) -> ZeroPaths | None:
    """None unless the splits are numeric, and the paths much longer than those of even trees."""
    if len(trees.sets):
        return None
    nodes = trees.nodes.view(NODE)
    splits, ends = np.empty(len(nodes) // 2, np.int64), np.empty(trees.n_trees, np.int64)
    splits = splits[: _follow_zeros(trees, splits, ends)]
    if len(splits) <= 2 * np.log2(np.diff(trees.tree_start)).sum():
        return None
    splits = splits[nodes["column"][splits].argsort()]
    nodes, forks = nodes[splits], np.empty(len(splits), Fork)
    tree, zero_left = trees.tree_start.searchsorted(splits, "right") - 1, nodes["number"] >= 0
    flags = zero_left * _ZERO_LEFT | nodes["column"] & MISSING_LEFT
    forks["threshold"], forks["route"] = (
        nodes["number"],
        (tree << 31 | nodes["link"] + zero_left) << 2 | flags,
    )
    columns, counts = np.unique(nodes["column"] >> COLUMN_SHIFT, return_counts=True)
    return ZeroPaths(used=used_columns(columns, True), fork_start=offsets(counts), forks=forks, ends=ends)


@helper
def find_exits(
    paths: ZeroPaths, n_trees: int, table: TableView, first: int, n_rows: int, exits: Pointer[np.uint32]
) -> None:
    """(n_trees, n_rows), with all bits set if a row stays. Children follow parents, so the least is first."""
    row_start, row = table.row_start + first, 0
    fill_bytes(exits, n_trees * n_rows, 0xFF)
    for start in range(row_start[0], row_start[n_rows], SIFTED):
        found = sift(paths.used, table.stored_column + start, row_start[n_rows] - start)
        while found:
            at, found = start + lowest_bit(found), found & (found - 1)
            slot, row = slot_of(paths.used, table.stored_column[at]), row_holding(row_start, row, at)
            if slot != UNUSED:
                x = read_value(table.start + at * table.row_stride, table.kind)
                for number in range(paths.fork_start[slot], paths.fork_start[slot + 1]):
                    threshold, route = paths.forks[number].threshold, paths.forks[number].route
                    goes_left = (x <= threshold) | (x != x) & (route & MISSING_LEFT != 0)
                    stays, place = goes_left == (route & _ZERO_LEFT != 0), (route >> 33) * n_rows + row
                    exits[place] = min(exits[place], pick(stays, _STAYS, route >> 2 & 2**31 - 1))
