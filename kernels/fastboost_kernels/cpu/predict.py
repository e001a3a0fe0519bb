"""Adds a forest's trees to the scores of a table's rows."""

import numpy as np

from ..forest import LEAF, Forest
from ..prediction import Link
from ..records import Pointer, Record, record
from ..tables import Table, TableView
from .compiler import helper, kernel
from .reading import read_value
from .team import Team


@record
class Trees(Record):
    n_trees: int
    width: int
    n_outputs: int
    tree_start: Pointer[np.int64]
    tree_output: Pointer[np.int32]
    feature: Pointer[np.int32]
    threshold: Pointer[np.float64]
    missing_left: Pointer[np.uint8]
    left: Pointer[np.int32]
    value: Pointer[np.float64]
    category_start: Pointer[np.int64]
    category_words: Pointer[np.uint64]


@helper
def _cell(table: TableView, row: int, column: int) -> float:
    if table.row_start:
        for at in range(table.row_start[row], table.row_start[row + 1]):
            if table.stored_column[at] == column:
                return read_value(table.start + at * table.row_stride, table.kind)
        return 0.0
    if not table.columns:
        return read_value(table.start + row * table.row_stride + column * table.column_stride, table.kind)
    view = table.columns[column]
    x = read_value(view.start + row * view.stride, view.kind)
    if view.lookup:
        return view.lookup[np.int64(x)] if x >= 0 else np.nan
    return x


@kernel
def _walk(trees: Trees, table: TableView, first: int, stop: int, out: Pointer[np.float64]) -> None:
    for row in range(first, stop):
        for tree in range(trees.n_trees):
            node = root = trees.tree_start[tree]
            while trees.feature[node] != LEAF:
                x = _cell(table, row, trees.feature[node])
                words = trees.category_start[node]
                n_words = trees.category_start[node + 1] - words
                left = trees.missing_left[node] != 0
                if n_words == 0 and x == x:
                    left = x <= trees.threshold[node]
                elif 0 <= x < 64 * n_words:
                    left = trees.category_words[words + (np.int64(x) >> 6)] >> (np.int64(x) & 63) & 1 != 0
                node = root + trees.left[node] + (0 if left else 1)
            for k in range(trees.width):
                out[row * trees.n_outputs + trees.tree_output[tree] + k] += trees.value[
                    node * trees.width + k
                ]


class Predictor:
    def __init__(self, forest: Forest, n_columns: int, n_outputs: int) -> None:
        arrays = forest._replace(missing_left=forest.missing_left.view(np.uint8))._asdict()
        del arrays["gain"], arrays["cover"]
        self._trees = Trees(
            n_trees=forest.n_trees, width=forest.value.shape[1], n_outputs=n_outputs, **arrays
        )

    def predict(self, table: Table, start: np.ndarray, link: Link, n_threads: int) -> np.ndarray:
        raw = np.empty((table.shape[0], self._trees.n_outputs))
        raw[:] = start
        with Team(n_threads) as team:
            team.each_range(
                lambda a, b: _walk(self._trees, table.view, a, b, raw), len(raw), 50 * self._trees.n_trees
            )
        if link == Link.RAW:
            return raw
        if link == Link.EXP:
            return np.exp(raw)
        if link == Link.LOGISTIC:
            raw = np.hstack([np.zeros_like(raw), raw])
        odds = np.exp(raw - raw.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
