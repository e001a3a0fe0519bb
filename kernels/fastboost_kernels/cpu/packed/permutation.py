"""How much worse a tree does on the rows that it did not see when a column is shuffled among them.

The rows come in a random order, and each column takes its values from the row a random number of places
further on. So no column costs anything but in the rows whose paths meet it.
"""

from typing import Any

import numpy as np

from ...forest import offsets
from ...packed import CATEGORICAL, COLUMN_SHIFT, MISSING_LEFT, PackedForest
from ...records import Pointer, Record, Step, record
from ...tables import Table, TableView
from ..arithmetic import draw
from ..compiler import helper, kernel
from ..memory import as_int
from ..simd import bits_of, float_from_bits
from ..team import Team
from .cells import value_at
from .nodes import Trees, column_of, is_member, link_of, nodes_of, number_of, trees_in, vector_of


@record
class Shuffle(Record):
    trees: Trees
    table: TableView
    y: Pointer[np.float64]
    weight: Pointer[np.float64]
    n_outputs: int
    class_start: Pointer[np.int64]  # of each output among the values; null in regression
    child: Step
    loss: Step


@kernel
def child(shuffle: Shuffle, tree: int, node: int, row: int) -> int:
    trees = shuffle.trees
    nodes = nodes_of(trees, tree)
    field, number = column_of(nodes, node), number_of(nodes, node)
    x, right = value_at(shuffle.table, row, field >> COLUMN_SHIFT), link_of(nodes, node) + 1
    if x != x:
        return right - (field & MISSING_LEFT)
    if field & CATEGORICAL:
        return right - is_member(trees.sets + (trees.set_start[tree] + as_int(number)), x)
    return right - (x <= number)


@helper
def _truth(shuffle: Shuffle, output: int, row: int) -> float:
    return shuffle.y[output * shuffle.table.n_rows + row]


@kernel
def loss(shuffle: Shuffle, tree: int, leaf: int, row: int) -> int:
    """The bits of a row's squared error, averaged over outputs. For two classes, it is that of class 1."""
    trees, class_start = shuffle.trees, shuffle.class_start
    nodes = nodes_of(trees, tree)
    if not trees.has_vectors:
        truth = _truth(shuffle, 0, row) + (trees.n_values == 1 and bool(class_start))
        return bits_of((number_of(nodes, leaf) - truth) ** 2)
    if link_of(nodes, leaf) < 0:
        return bits_of(2.0 * (~link_of(nodes, leaf) != _truth(shuffle, 0, row)))
    values, total = vector_of(trees, tree, link_of(nodes, leaf)), 0.0
    for output in range(shuffle.n_outputs):
        truth = _truth(shuffle, output, row)
        if class_start:
            for k in range(class_start[output], class_start[output + 1]):
                total += (values[k] - (k - class_start[output] == truth)) ** 2
        else:
            total += (values[output] - truth) ** 2
    return bits_of(total / shuffle.n_outputs)


@kernel
def add_rises(
    shuffle: Shuffle,
    tree: int,
    rows: Pointer[np.int64],
    n_rows: int,
    key: int,
    left_at: Pointer[np.int32],
    rises: Pointer[np.float64],
) -> int:
    """`left_at` starts at zero, and is for each column 1 + the last place whose row it led off its path."""
    nodes = nodes_of(shuffle.trees, tree)
    for place in range(n_rows):
        row, leaf = rows[place], 0
        while column_of(nodes, leaf) >= 0:
            leaf = shuffle.child(shuffle, tree, leaf, row)
        usual = float_from_bits(shuffle.loss(shuffle, tree, leaf, row))
        weight, node = shuffle.weight[row] if shuffle.weight else 1.0, 0
        while node != leaf:
            column = column_of(nodes, node) >> COLUMN_SHIFT
            further = place + 1 + ((draw(key, column) >> 32) * (n_rows - 1) >> 31)
            donor = rows[further - n_rows * (further >= n_rows)]
            node, other = shuffle.child(shuffle, tree, node, row), shuffle.child(shuffle, tree, node, donor)
            if other != node and left_at[column] != place + 1:
                left_at[column] = place + 1
                while column_of(nodes, other) >= 0:
                    other = shuffle.child(
                        shuffle,
                        tree,
                        other,
                        donor if column_of(nodes, other) >> COLUMN_SHIFT == column else row,
                    )
                rises[column] += weight * (float_from_bits(shuffle.loss(shuffle, tree, other, row)) - usual)
    return 0


def permutation_losses(
    packed: PackedForest,
    table: Table,
    y: np.ndarray,
    weight: Any,
    absent: np.ndarray,
    seed: int,
    n_threads: int,
) -> np.ndarray:
    """Trees that lack fewer than two rows have no say."""
    n_rows, n_columns = table.shape
    if y.shape != (len(packed.n_classes) or packed.n_values, n_rows) or (
        weight is not None and len(weight) != n_rows
    ):
        raise ValueError(f"The targets or weights do not suit this forest and {n_rows} rows.")
    shuffle = Shuffle(
        trees=trees_in(packed),
        table=table.view,
        y=y,
        weight=weight,
        n_outputs=len(y),
        class_start=offsets(packed.n_classes) if packed.n_classes else None,
        child=child,
        loss=loss,
    )

    def rises_of(tree: int) -> tuple[np.ndarray, np.ndarray] | None:
        rng = np.random.default_rng([seed, tree])
        rows = rng.permutation(np.flatnonzero(np.unpackbits(absent[tree], count=n_rows, bitorder="little")))
        total = len(rows) if weight is None else weight[rows].sum()
        if len(rows) < 2 or total == 0:
            return None
        rises = np.zeros(n_columns)
        add_rises(
            shuffle, tree, rows, len(rows), int(rng.integers(2**63)), np.zeros(n_columns, np.int32), rises
        )
        columns = np.flatnonzero(rises)
        return columns, rises[columns] / total

    add_rises.compile()
    with Team(n_threads) as team:
        found = [each for each in team.each(rises_of, range(packed.n_trees)) if each]
    mean = np.zeros(n_columns)
    for columns, rises in found:
        mean[columns] += rises / len(found)
    return mean
