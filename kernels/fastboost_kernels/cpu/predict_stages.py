"""Predictions after each round. Many rounds' leaves are found at once: a tree is quicker than a call."""

from collections.abc import Iterator

import numpy as np

from ..forest import Forest
from ..prediction import Link
from ..records import Pointer, Record, record
from ..tables import Table, matrix_table
from .compiler import kernel
from .packed.rows import Errand, share_rows, walk_part, write_leaves
from .predict import Predictor
from .predict_blocks import check_width
from .predict_walk import walk_nanoseconds, walk_of

_LEAVES_AT_ONCE = 2**22
_SCORES_AT_ONCE = 2**13  # a stage keeps the others of its batch alive


@record
class Rounds(Record):
    n_rows: int
    n_outputs: int
    tree_start: Pointer[np.int64]
    value: Pointer[np.float64]
    leaves: Pointer[np.int32]  # (n_trees, n_rows)
    raw: Pointer[np.float64]


@kernel
def _add_rounds(rounds: Rounds, first: int, count: int, out: Pointer[np.float64]) -> int:
    """Add to the raw scores, and write a copy of them after each round."""
    n_rows, n_outputs, raw = rounds.n_rows, rounds.n_outputs, rounds.raw
    for number in range(first, first + count):
        for k in range(n_outputs):
            tree = number * n_outputs + k
            values, leaves = rounds.value + rounds.tree_start[tree], rounds.leaves + tree * n_rows
            for row in range(n_rows):
                at = row * n_outputs + k
                raw[at] = out[at] = raw[at] + values[leaves[row]]
        out = out + n_rows * n_outputs
    return 0


def _leaves(forest: Forest, n_outputs: int, table: Table, n_threads: int, out: np.ndarray) -> None:
    errand = Errand(walk=walk_of(forest, table.shape[1], n_outputs, table.is_sparse), take=write_leaves)

    def fill(first: int, stop: int) -> None:
        walk_part(errand, table, first, out.T[first:stop], None)

    share_rows(fill, table.shape[0], walk_nanoseconds(forest), n_threads)


def staged(
    forest: Forest, n_columns: int, table: Table, start: np.ndarray, link: Link, n_threads: int
) -> Iterator[np.ndarray]:
    """What a `Predictor` of each round and those before it gives. A round has a tree for each output."""
    check_width(table, n_columns)
    n_rows, n_outputs = shape = table.shape[0], start.shape[-1]
    raw = np.array(np.broadcast_to(start, shape), np.float64, order="C")
    linker, batch = Predictor(forest.trees(0, 0), 1, n_outputs), max(_SCORES_AT_ONCE // raw.size, 1)
    step = max(_LEAVES_AT_ONCE // raw.size, 1) * n_outputs
    leaves = np.empty((min(step, forest.n_trees), n_rows), np.int32)
    rounds = Rounds(n_rows=n_rows, n_outputs=n_outputs, leaves=leaves, raw=raw)
    unread = np.zeros((batch * n_rows, 1), np.uint8)
    for first in range(0, forest.n_trees, step):
        trees = forest.trees(first, min(first + step, forest.n_trees))
        _leaves(trees, n_outputs, table, n_threads, leaves)
        rounds.set(tree_start=trees.tree_start, value=trees.value)
        for number in range(0, n_rounds := trees.n_trees // n_outputs, batch):
            count = min(n_rounds - number, batch)
            scores = np.empty((count * n_rows, n_outputs))
            _add_rounds(rounds, number, count, scores)
            if link != Link.RAW:
                scores = linker.predict(matrix_table(unread[: len(scores)]), scores, link, n_threads)
            yield from scores.reshape(count, n_rows, -1)
