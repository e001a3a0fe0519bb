"""How much worse a tree does on the rows that it did not see when a column is shuffled among them.

The rows come in a random order, and each column takes its values from the donor: the row that is a random
number of places further on. A trial is a row with one such value. Only columns on a row's path get a trial,
which starts where the path first meets the column.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...forest import offsets
from ...packed import COLUMN_SHIFT, PackedForest
from ...records import Pointer, Record, Step, record
from ...tables import Table
from ..arithmetic import draw
from ..compiler import helper, kernel
from ..memory import copy_items, fill_bytes, pointer_to
from ..simd import bits_of, float_from_bits
from ..team import Team
from .cells import LOOKED_UP, Block, Reading, whole_table
from .lanes import WIDTH, pick
from .nodes import column_of, link_of, nodes_of, number_of, trees_in, vector_of
from .paths import trace_nodes
from .walk import LISTS_END, MAX_PAIRS, NODE, PAIR, ROOT, Walk, sort_levels, walk_pairs

_BATCH = 4096  # trials
_ONE_TREE = 30  # a shift that leaves a pair's number to its trial


@record
class Trial(Record):
    place: int
    row: int
    column: int
    donor: int
    start: int


@record
class Shuffle(Record):
    walk: Walk
    table: Block
    read: Step
    run_trials: Step
    loss: Step
    y: Pointer[np.float64]
    n_table_rows: int
    n_outputs: int
    class_start: Pointer[np.int64]  # of each output among the values; null in regression
    weight: Pointer[np.float64]
    tree: int  # this and the rest are one tree's
    parent: Pointer[np.int32]
    rows: Pointer[np.int64]
    n_rows: int
    key: int
    trials: Pointer[Trial]  # room for a batch and one more row's
    reached: Pointer[np.int32]  # by each trial
    trial_of: Pointer[np.int32]  # each column's latest
    rises: Pointer[np.float64]


@record
class TrialBlock(Record):
    """Stands in for the `Block` at the start of a walk's scratch memory."""

    kind: int
    shuffle: Shuffle


@kernel
def _read_trials(
    block: TrialBlock,
    rows: Pointer[np.int32],
    fields: Pointer[np.int32],
    count: int,
    out: Pointer[np.float64],
) -> int:
    shuffle, trials = block.shuffle, block.shuffle.trials
    for i in range(count):
        trial = trials[rows[i]]
        rows[i] = pick(fields[i] >> COLUMN_SHIFT == trial.column, trial.donor, trial.row)
    return shuffle.read(shuffle.table, rows, fields, count, out)


@kernel
def _run_trials(shuffle: Shuffle, blocks: Pointer[TrialBlock], n_trials: int) -> int:
    walk, lists, n_pairs = shuffle.walk, pointer_to(blocks, np.int32), 0
    blocks[0].kind, blocks[0].shuffle = LOOKED_UP, shuffle
    for i in range(n_trials):
        if n_pairs == MAX_PAIRS:
            n_pairs = walk.walk_pairs(
                walk, blocks, shuffle.tree, _ONE_TREE, n_pairs, MAX_PAIRS // 2, shuffle.reached
            )
        lists[NODE + n_pairs], lists[ROOT + n_pairs], lists[PAIR + n_pairs] = (
            2 * shuffle.trials[i].start,
            0,
            i,
        )
        n_pairs += 1
    return walk.walk_pairs(walk, blocks, shuffle.tree, _ONE_TREE, n_pairs, 0, shuffle.reached)


@helper
def _truth(shuffle: Shuffle, output: int, row: int) -> float:
    return shuffle.y[output * shuffle.n_table_rows + row]


@kernel
def _loss(shuffle: Shuffle, leaf: int, row: int) -> int:
    """The bits of a row's squared error, averaged over outputs. For two classes, it is that of class 1."""
    trees, tree, class_start = shuffle.walk.trees, shuffle.tree, shuffle.class_start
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


@helper
def _add_trials(shuffle: Shuffle, place: int, node: int, first: int) -> int:
    """Climb from a row's leaf, add its trials from number `first` on, and return where they stop."""
    nodes, trials, stop = nodes_of(shuffle.walk.trees, shuffle.tree), shuffle.trials, first
    while node:
        node = shuffle.parent[node]
        column = column_of(nodes, node) >> COLUMN_SHIFT
        number = shuffle.trial_of[column]
        is_known = (first <= number) & (number < stop) & (trials[number].column == column)
        number = shuffle.trial_of[column] = pick(is_known, number, stop)
        trials[number].column, trials[number].start = column, node
        stop += not is_known
    for number in range(first, stop):
        trial, n_rows = trials[number], shuffle.n_rows
        further = place + 1 + ((draw(shuffle.key, trial.column) >> 32) * (n_rows - 1) >> 31)
        trial.place, trial.row = place, shuffle.rows[place]
        trial.donor = shuffle.rows[pick(further < n_rows, further, further - n_rows)]
    return stop


@helper
def _drop_idle(shuffle: Shuffle, n_trials: int, lists: Pointer[np.int32]) -> int:
    """Keep the trials whose donor has another value, as few have in a sparse table."""
    trials, n_kept, size = shuffle.trials, 0, MAX_PAIRS + WIDTH
    rows, fields, cells = lists, lists + size, pointer_to(lists + 2 * size, np.float64)
    for first in range(0, n_trials, MAX_PAIRS // 2):
        count = min(n_trials - first, MAX_PAIRS // 2)
        fill_bytes(rows, 2 * size, 0)
        for i in range(count):
            trial = trials[first + i]
            rows[2 * i], rows[2 * i + 1] = trial.row, trial.donor
            fields[2 * i] = fields[2 * i + 1] = trial.column << COLUMN_SHIFT
        shuffle.read(shuffle.table, rows, fields, 2 * count, cells)
        for i in range(count):
            copy_items(trials + n_kept, trials + (first + i), 1)
            n_kept += bits_of(cells[2 * i]) != bits_of(cells[2 * i + 1])
    return n_kept


@kernel
def _add_rises(shuffle: Shuffle, leaves: Pointer[np.int32], lists: Pointer[np.int32]) -> int:
    trials = shuffle.trials
    for first in range(0, shuffle.n_rows, _BATCH):
        count = min(shuffle.n_rows - first, _BATCH)
        for i in range(count):
            trials[i].row = trials[i].donor = shuffle.rows[first + i]
            trials[i].start = 0
        shuffle.run_trials(shuffle, lists, count)
        copy_items(leaves + first, shuffle.reached, count)
    place = 0
    while place < shuffle.n_rows:
        n_trials = 0
        while place < shuffle.n_rows and n_trials < _BATCH:
            n_trials, place = _add_trials(shuffle, place, leaves[place], n_trials), place + 1
        n_trials = _drop_idle(shuffle, n_trials, lists)
        shuffle.run_trials(shuffle, lists, n_trials)
        for i in range(n_trials):
            row, leaf, other = trials[i].row, leaves[trials[i].place], shuffle.reached[i]
            rise = float_from_bits(shuffle.loss(shuffle, other, row)) - float_from_bits(
                shuffle.loss(shuffle, leaf, row)
            )
            shuffle.rises[trials[i].column] += rise * (shuffle.weight[row] if shuffle.weight else 1.0)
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
    n_rows, n_columns = table.shape
    if y.shape != (len(packed.n_classes) or packed.n_values, n_rows) or (
        weight is not None and len(weight) != n_rows
    ):
        raise ValueError(f"The targets or weights do not suit this forest and {n_rows} rows.")
    walk = Walk(trees=trees_in(packed), reading=Reading(look_up=_read_trials), walk_pairs=walk_pairs)
    walk.set(sort_levels=sort_levels if len(packed.sets) else None)
    block, read = whole_table(table.view)
    task = {"walk": walk, "table": block, "read": read, "run_trials": _run_trials, "loss": _loss}
    task |= {"y": y, "n_table_rows": n_rows, "n_outputs": len(y), "weight": weight}
    task["class_start"] = offsets(packed.n_classes) if packed.n_classes else None

    def rises_of(tree: int, rows: np.ndarray, key: int) -> np.ndarray:
        parent, depth = np.empty((2, packed.tree_start[tree + 1] - packed.tree_start[tree]), np.int32)
        trace_nodes(walk.trees, tree, tree + 1, parent, depth)
        room, rises = _BATCH + min(n_columns, len(parent)), np.zeros(n_columns)
        shuffle = Shuffle(**task, tree=tree, parent=parent, rows=rows, n_rows=len(rows), key=key)
        shuffle.set(
            trials=np.zeros(room, Trial),
            reached=np.empty(room, np.int32),
            trial_of=np.zeros(n_columns, np.int32),
            rises=rises,
        )
        _add_rises(shuffle, np.empty(len(rows), np.int32), np.empty(LISTS_END, np.int32))
        return rises

    for each in _add_rises, _run_trials, _loss, read, trace_nodes:
        each.compile()
    return mean_rises(rises_of, table.shape, weight, absent, seed, n_threads)


def mean_rises(
    rises_of: Callable[[int, np.ndarray, int], np.ndarray],
    shape: tuple[int, int],
    weight: Any,
    absent: np.ndarray,
    seed: int,
    n_threads: int,
) -> np.ndarray:
    """`rises_of(tree, rows, key)` gives each column's sum. A tree needs two absent rows to have a say."""

    def try_tree(tree: int) -> tuple[np.ndarray, np.ndarray] | None:
        rng = np.random.default_rng([seed, tree])
        rows = rng.permutation(np.flatnonzero(np.unpackbits(absent[tree], count=shape[0], bitorder="little")))
        total = len(rows) if weight is None else weight[rows].sum()
        if len(rows) < 2 or total == 0:
            return None
        rises = rises_of(tree, rows, int(rng.integers(2**63)))
        columns = np.flatnonzero(rises)
        return columns, rises[columns] / total

    with Team(n_threads) as team:
        found = [each for each in team.each(try_tree, range(len(absent))) if each]
    mean = np.zeros(shape[1])
    for columns, rises in found:
        mean[columns] += rises / len(found)
    return mean
