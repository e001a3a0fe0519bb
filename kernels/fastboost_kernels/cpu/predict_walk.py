"""Walks rows down trees of any size. Many (row, tree) pairs step together, so that their loads overlap."""

import numpy as np

from ..forest import LEAF, Forest
from ..records import Pointer, Record, record
from ..tables import TableView
from .compiler import helper, kernel
from .memory import fill_bytes, pointer_to
from .predict_blocks import Method
from .predict_columns import UNUSED, UsedColumns, slot_of, used_columns
from .reading import read_value
from .simd import lowest_bit

_PAIRS = 1024  # in flight at once; also the most rows in a block
_LIST_ITEMS = 2 * _PAIRS  # the start of `work`, in float64s: a column as it is read, then four int32 lists
# The lists: each moving pair's node, its row's first cell and its number; then the leaf for each number.
_ROW, _NUMBER, _REACHED = _PAIRS, 2 * _PAIRS, 3 * _PAIRS
_BLOCK_BYTES = 2**19
_STEPS_BETWEEN_SIFTS = 4
_LOW_HALF = 2**32 - 1


@record
class Node(Record):
    """A row has two cells for each slot: the first holds -inf for NaN, so that `<=` sends it left.

    A categorical split has a NaN threshold. A leaf is its own left child, and everything goes left.
    """

    threshold: float
    left_and_cell: int  # 32 bits each


@record
class Walk(Record):
    n_slots: int
    n_trees: int
    width: int
    nodes: Pointer[Node]
    tree_start: Pointer[np.int64]
    tree_output: Pointer[np.int32]
    value: Pointer[np.float64]
    missing_left: Pointer[np.uint8]
    category_start: Pointer[np.int64]
    category_words: Pointer[np.uint64]


@helper
def _set_cells(cells: Pointer[np.float64], at: int, x: float) -> None:
    cells[2 * at] = x if x == x else -np.inf
    cells[2 * at + 1] = x


@kernel
def _load_dense(
    used: UsedColumns, table: TableView, first: int, n_rows: int, work: Pointer[np.float64]
) -> int:
    for slot in range(used.count):
        used.read(table, used.column[slot], 0, first, n_rows, work)
        for i in range(n_rows):
            _set_cells(work + _LIST_ITEMS, i * used.count + slot, work[i])
    return 0


@kernel
def _load_sparse(
    used: UsedColumns, table: TableView, first: int, n_rows: int, work: Pointer[np.float64]
) -> int:
    cells = work + _LIST_ITEMS
    fill_bytes(cells, 2 * n_rows * used.count, 0)
    for i in range(n_rows):
        for at in range(table.row_start[first + i], table.row_start[first + i + 1]):
            slot = slot_of(used, table.stored_column[at])
            if slot != UNUSED:
                x = read_value(table.start + at * table.row_stride, table.kind)
                _set_cells(cells, i * used.count + slot, x)
    return 0


@helper
def _child(walk: Walk, nodes: Pointer[Node], node: int, cells: Pointer[np.float64]) -> int:
    threshold, packed = nodes[node].threshold, nodes[node].left_and_cell
    right, x = (packed >> 32) + 1, cells[packed & _LOW_HALF]
    if threshold == threshold:
        return right - (x <= threshold)
    words = walk.category_start[node]
    if 0 <= x < 64 * (walk.category_start[node + 1] - words):
        return right - (walk.category_words[words + (np.int64(x) >> 6)] >> (np.int64(x) & 63) & 1)
    return right - walk.missing_left[node]


@helper
def _sift(nodes: Pointer[Node], lists: Pointer[np.int32], n_pairs: int) -> int:
    """Drop the pairs that have reached a leaf. Gathering the verdicts first lets their loads overlap."""
    n_kept = 0
    for first in range(0, n_pairs, 63):
        moving, count = 0, min(n_pairs - first, 63)
        for j in range(count):
            node = lists[first + j]
            moving |= (nodes[node].left_and_cell >> 32 != node) << j
        arrived = moving ^ ((1 << count) - 1)
        while arrived:
            pair, arrived = lists + (first + lowest_bit(arrived)), arrived & (arrived - 1)
            lists[_REACHED + pair[_NUMBER]] = pair[0]
        while moving:
            pair, moving = lists + (first + lowest_bit(moving)), moving & (moving - 1)
            lists[n_kept], lists[_ROW + n_kept], lists[_NUMBER + n_kept] = pair[0], pair[_ROW], pair[_NUMBER]
            n_kept += 1
    return n_kept


@kernel
def _add_trees(
    walk: Walk, n_rows: int, work: Pointer[np.float64], scores: Pointer[np.float64], stride: int
) -> int:
    nodes, cells, lists = walk.nodes, work + _LIST_ITEMS, pointer_to(work, np.int32)
    row_cells, width, first = 2 * walk.n_slots, walk.width, 0
    while first < walk.n_trees:
        n_trees = min(_PAIRS // n_rows, walk.n_trees - first)
        n_pairs, roots, outputs = n_trees * n_rows, walk.tree_start + first, walk.tree_output + first
        tree = row = 0
        for pair in range(n_pairs):
            lists[pair], lists[_ROW + pair], lists[_NUMBER + pair] = roots[tree], row * row_cells, pair
            tree, row = (tree, row + 1) if row + 1 < n_rows else (tree + 1, 0)
        n_moving = n_pairs
        while n_moving:
            for _ in range(_STEPS_BETWEEN_SIFTS if row_cells else 0):
                for pair in range(n_moving):
                    lists[pair] = _child(walk, nodes, lists[pair], cells + lists[_ROW + pair])
            n_moving = _sift(nodes, lists, n_moving)
        tree = row = 0
        for pair in range(n_pairs):
            leaf, sums = walk.value + lists[_REACHED + pair] * width, scores + (outputs[tree] * stride + row)
            sums[0] += leaf[0]
            for k in range(1, width):
                sums[k * stride] += leaf[k]
            tree, row = (tree, row + 1) if row + 1 < n_rows else (tree + 1, 0)
        first += n_trees
    return 0


def walk_nanoseconds(forest: Forest) -> float:
    """Roughly, for one row, from the mean number of steps that a training row takes."""
    n_steps = forest.cover.sum() / max(forest.cover[forest.tree_start[:-1]].sum(), 1) * forest.n_trees
    return 1 + n_steps + forest.n_trees * forest.value.shape[1]


def walk_method(forest: Forest, n_outputs: int, is_sparse: bool) -> Method:
    n_nodes = len(forest.feature)
    if n_nodes >= 2**31:
        raise ValueError(f"A forest of {n_nodes} nodes is too large to predict with: the limit is 2**31 - 1.")
    splits = np.flatnonzero(forest.feature != LEAF)
    columns, slot = np.unique(forest.feature[splits], return_inverse=True)
    is_categorical = np.diff(forest.category_start)[splits] > 0
    left = (np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start)) + forest.left)[splits]
    nodes = np.empty(n_nodes, Node)
    nodes["threshold"], nodes["left_and_cell"] = np.inf, np.arange(n_nodes) << 32
    nodes["threshold"][splits] = np.where(is_categorical, np.nan, forest.threshold[splits])
    nodes["left_and_cell"][splits] = (left << 32) + 2 * slot + ~forest.missing_left[splits]
    walk = Walk(
        n_slots=len(columns),
        n_trees=forest.n_trees,
        width=forest.value.shape[1],
        nodes=nodes,
        tree_start=forest.tree_start,
        tree_output=forest.tree_output,
        value=forest.value,
        missing_left=forest.missing_left.view(np.uint8),
        category_start=forest.category_start,
        category_words=forest.category_words,
    )
    row_bytes = 16 * len(columns)
    return Method(
        reading=used_columns(columns, is_sparse),
        load=_load_sparse if is_sparse else _load_dense,
        trees=walk,
        add_trees=_add_trees,
        n_outputs=n_outputs,
        block_rows=min(_PAIRS, 1 + _BLOCK_BYTES // (row_bytes + 1)),
        unit_rows=1,
        work_bytes=8 * _LIST_ITEMS,
        work_bytes_a_row=row_bytes,
        row_nanoseconds=n_outputs + len(columns) + walk_nanoseconds(forest),
    )
