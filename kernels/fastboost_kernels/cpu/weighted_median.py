"""The weighted median of learners' predictions: the least of them with half the say at or below it."""

from typing import Any

import numpy as np

from ..forest import Forest
from ..prediction import Link
from ..records import Pointer, Record, Step, record
from ..tables import Table
from .compiler import helper, kernel
from .memory import fill_bytes
from .predict import Predictor
from .predict_blocks import PADDING, Method, Runner, check_width
from .predict_layout import sweep_method
from .predict_walk import walk_method
from .simd import load, mask_bits, splat, store, where


@record
class Poll(Record):
    """Output k is the median of the first `first_count + k` learners."""

    n_learners: int
    says: Pointer[np.int64]  # whole, so that sums are exact in any order
    first_count: int
    n_outputs: int
    trees: Method  # with an output for each learner
    take_medians: Step


@helper
def _median(values: Pointer[np.float64], stride: int, says: Pointer[np.int64], count: int) -> Any:
    """Of PADDING rows. Nothing is sorted: a range is halved, and each new end moved in to a prediction."""
    low, high, total = splat(np.inf, PADDING), splat(-np.inf, PADDING), 0
    for learner in range(count):
        value = load(values, learner * stride, PADDING)
        low, high = where(value < low, value, low), where(value > high, value, high)
        total += says[learner]
    while mask_bits(low < high):
        middle = low * 0.5 + high * 0.5
        middle = where((middle > low) & (middle < high), middle, low)
        say, below, above = splat(0, PADDING), low, high
        for learner in range(count):
            value = load(values, learner * stride, PADDING)
            is_low = value <= middle
            say = where(is_low, say + says[learner], say)
            below = where(is_low, where(value > below, value, below), below)
            above = where(is_low, above, where(value < above, value, above))
        is_enough = say + say >= total
        low, high = where(is_enough, low, above), where(is_enough, below, high)
    return low


@kernel
def _take_medians(
    poll: Poll, n_rows: int, values: Pointer[np.float64], spacing: int, out: Pointer[np.float64], stride: int
) -> int:
    for i in range(0, n_rows, PADDING):
        for k in range(poll.n_outputs):
            store(out, k * stride + i, _median(values + i, spacing, poll.says, poll.first_count + k))
    return 0


@kernel
def _poll_trees(
    poll: Poll, n_rows: int, work: Pointer[np.float64], scores: Pointer[np.float64], stride: int
) -> int:
    trees, spacing = poll.trees, stride + PADDING  # a power of two would put all trees in one cache set
    values = work + (trees.work_bytes + trees.work_bytes_a_row * stride) // 8
    fill_bytes(values, poll.n_learners * spacing, 0)
    trees.add_trees(trees.trees, n_rows, work, values, spacing)
    return poll.take_medians(poll, n_rows, values, spacing, scores, stride)


def whole_says(says: np.ndarray) -> np.ndarray:
    units = np.ldexp(says, 61 - len(says).bit_length() - np.frexp(says.max())[1]).astype(np.int64)
    return np.maximum(units, 1)


def _poll(says: np.ndarray, counts: range) -> Poll:
    return Poll(n_learners=len(says), says=whole_says(says), first_count=counts.start, n_outputs=len(counts))


def weighted_median(predictions: np.ndarray, says: np.ndarray, count: int) -> np.ndarray:
    """Of the first `count` of the finite predictions, (n_learners, n_rows)."""
    n_rows = predictions.shape[1]
    values = np.zeros((count, -(-n_rows // PADDING) * PADDING))
    values[:, :n_rows], out = predictions[:count], np.empty(values.shape[1])
    _take_medians(_poll(says, range(count, count + 1)), n_rows, values, len(out), out, 0)
    return out[:n_rows]


class MedianPredictor(Predictor):
    """The trees' values exist for only one block of rows at a time."""

    def __init__(self, forest: Forest, n_columns: int, says: np.ndarray) -> None:
        apart = forest._replace(tree_output=np.arange(forest.n_trees, dtype=np.int32))
        super().__init__(apart, n_columns, forest.n_trees)
        self._says = says
        self._methods: dict[tuple[bool, bool], Method] = {}
        self._polls: dict[tuple[bool, bool, range], Runner] = {}

    def medians(self, table: Table, counts: range, n_threads: int) -> np.ndarray:
        """(n_rows, len(counts)): for each count, the median of that many of the first trees."""
        check_width(table, self._n_columns)
        key = table.view.n_rows >= self._fewest_rows_to_sweep, table.is_sparse, counts
        runner = self._polls.get(key) or Runner(self._polling(*key))
        if counts.stop > len(self._says):
            self._polls[key] = runner
        return runner.run(table.view, np.zeros(len(counts)), Link.RAW, n_threads)

    def _polling(self, sweeps: bool, is_sparse: bool, counts: range) -> Method:
        forest, n_trees = self._forest, self._n_outputs
        if (sweeps, is_sparse) not in self._methods:
            self._methods[sweeps, is_sparse] = (
                sweep_method(forest, n_trees, is_sparse)
                if sweeps
                else walk_method(forest, self._n_columns, n_trees, is_sparse)
            )
        trees, poll = self._methods[sweeps, is_sparse], _poll(self._says, counts)
        poll.set(trees=trees, take_medians=_take_medians)
        bytes_a_row = trees.work_bytes_a_row + 8 * n_trees
        return Method(
            reading=trees.reading,
            load=trees.load,
            trees=poll,
            add_trees=_poll_trees,
            n_outputs=len(counts),
            block_rows=trees.block_rows,
            unit_rows=trees.unit_rows,
            work_bytes=trees.work_bytes + 2 * PADDING * bytes_a_row,
            work_bytes_a_row=bytes_a_row + 8,
            row_nanoseconds=trees.row_nanoseconds + sum(counts),
        )
