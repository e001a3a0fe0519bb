"""Gives a subtree a compact copy of its rows, so that its nodes do not fetch them from all over the table.

Excerpts nest, each a fraction of the one that it was taken from. They change no result.
"""

import numpy as np

from ...records import dtype_of, start_of
from ..compiler import kernel
from ..memory import pointer_to
from .features import PADDING
from .state import Branch, Excerpt, Task, Worker
from .unranked import take_numbers

_SHRINKAGE = 4
_SMALLEST_TABLE, _LARGEST_EXCERPT, _CACHED = 2**22, 2**24, 2**19  # bytes
_FEWEST_ROWS, _FEWEST_LEVELS = 16, 4  # of an excerpt, and of the tree below it
_MOST_COPIED = 12  # columns, for each that a node searches


@kernel
def enter_excerpt(worker: Worker, branch: Branch) -> int:
    """Point the worker's `features` and `rows` at the branch's excerpt, which may be taken now."""
    task, node, outer = worker.task, worker.tree.nodes[branch.node], worker.excerpts[branch.excerpt]
    n, inner = node.stop - node.start, outer
    if n >= 4 * task.min_split_rows and task.max_depth - branch.depth >= _FEWEST_LEVELS:
        while n <= worker.excerpts[branch.excerpt + 1].most_rows:
            branch.excerpt += 1
            inner = worker.excerpts[branch.excerpt]
    if inner.most_rows < outer.most_rows:
        rows, room = outer.rows + node.start, inner.room
        for place in range(task.n_columns):
            inner.features[worker.columns[place]].ranks = pointer_to(0, np.uint8)
        for place in range(task.n_columns):
            column = worker.columns[place]
            if inner.features[column].ranks:  # a tree's columns may repeat, and there is room for each once
                continue
            source, width = outer.features[column].ranks, outer.features[column].rank_bytes
            if width == 1:
                take_numbers(source, rows, n, room, 1)
            elif width == 2:
                take_numbers(pointer_to(source, np.uint16), rows, n, pointer_to(room, np.uint16), 1)
            elif width == 4:
                take_numbers(pointer_to(source, np.int32), rows, n, pointer_to(room, np.int32), 1)
            else:
                take_numbers(pointer_to(source, np.int64), rows, n, pointer_to(room, np.int64), 1)
            inner.features[column].ranks, room = room, room + (n * width + 7 & -8)
        # The outer excerpt is done with these places. The table's must be kept.
        inner.rows = outer.rows if outer.room else worker.places + -node.start
        for i in range(n):
            inner.rows[node.start + i] = i
    worker.features, worker.rows = inner.features, inner.rows
    return 0


def excerpt_sizes(task: Task, features: np.ndarray) -> list[int]:
    """The most rows in each, from the outermost on. There are none where they would not pay."""
    is_deep = task.max_depth > 3 + _FEWEST_LEVELS and not task.is_best_first
    if not is_deep or task.n_columns > _MOST_COPIED * task.max_features:
        return []
    row_bytes = int(features["rank_bytes"].sum())
    sizes: list[int] = []
    if task.n_rows * row_bytes >= _SMALLEST_TABLE:
        size = min(task.n_rows // _SHRINKAGE, _LARGEST_EXCERPT // row_bytes)
        while size >= _FEWEST_ROWS and (not sizes or sizes[-1] * row_bytes > _CACHED):
            sizes, size = [*sizes, size], size // _SHRINKAGE
    return sizes


def add_excerpts(worker: Worker, features: np.ndarray, sizes: list[int]) -> None:
    """The first is the table itself, and the last has room for no rows."""
    excerpts, copies = np.zeros(len(sizes) + 2, dtype_of(Excerpt)), np.tile(features, (len(sizes), 1))
    n_bytes = np.array(sizes) * int(features["rank_bytes"].sum()) + 8 * len(features) + PADDING
    # A gather runs a few places past its node, and those may be of a larger excerpt.
    room = np.empty(n_bytes.sum() + 8 * sizes[0], np.uint8)
    excerpts["most_rows"][:-1] = worker.task.n_rows, *sizes
    excerpts["features_address"][:-1] = start_of(features), *map(start_of, copies)
    excerpts["room_address"][1:-1] = start_of(room) + n_bytes.cumsum() - n_bytes
    excerpts["rows_address"][0] = worker.tree.rows_address
    worker.set(excerpts=excerpts)
    vars(worker)["memory"] += [copies, room]
