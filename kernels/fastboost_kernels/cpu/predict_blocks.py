"""The loop over blocks of rows: start their scores, have a method add the trees, apply the link."""

import ctypes

import numpy as np

from ..prediction import Link
from ..records import Pointer, Record, Step, packer, record, start_of
from ..tables import Table, TableView
from .arithmetic import exp
from .compiler import helper, kernel
from .memory import fill_bytes, pointer_to
from .simd import LANES, load, splat, store, where
from .team import Team

PADDING = 2 * LANES  # a block's scores are padded to a multiple of this many rows
SHORT_CALL = 300e3  # nanoseconds: too few to start a thread for
_RAW, _EXP, _LOGISTIC = int(Link.RAW), int(Link.EXP), int(Link.LOGISTIC)


@record
class Method(Record):
    """A way to send a block of rows through a forest. Its two steps share `work`, aligned scratch memory."""

    reading: Record
    load: Step  # (reading, table, first row, n_rows, work)
    trees: Record
    add_trees: Step  # (trees, n_rows, work, scores, stride): output k's scores start at k * stride
    n_outputs: int
    block_rows: int
    unit_rows: int  # threads divide the rows in these
    work_bytes: int
    work_bytes_a_row: int
    row_nanoseconds: float


@record
class Call(Record):
    method: Method
    table: TableView
    first: int
    stop: int
    link: int
    start_stride: int
    start: Pointer[np.float64]
    out: Pointer[np.float64]
    scratch: int


_pack_call = packer(Call)


@helper
def _logistic(columns: Pointer[np.float64], stride: int) -> None:
    """The bits of the softmax of zero and the second column, for one exponential in place of two."""
    for i in range(stride):
        columns[i] = exp(-abs(columns[stride + i]))
    for i in range(0, stride, LANES):
        odds, is_positive = load(columns, i, LANES), load(columns, stride + i, LANES) > 0.0
        less, more = odds / (odds + 1.0), 1.0 / (odds + 1.0)
        store(columns, i, where(is_positive, less, more))
        store(columns, stride + i, where(is_positive, more, less))


@helper
def apply_link(scores: Pointer[np.float64], n_columns: int, stride: int, n_rows: int, link: int) -> None:
    if link == _LOGISTIC:
        _logistic(scores, stride)
        return
    if link != _EXP:
        for i in range(0, n_rows, LANES):
            top = load(scores, i, LANES)
            for at in range(i + stride, n_columns * stride, stride):
                top = where(load(scores, at, LANES) > top, load(scores, at, LANES), top)
            for at in range(i, n_columns * stride, stride):
                score = load(scores, at, LANES)
                store(scores, at, where(score == top, 0.0, score - top))  # infinite scores too
    for at in range(n_columns * stride):
        scores[at] = exp(scores[at])
    if link != _EXP:
        for i in range(0, n_rows, LANES):
            total = splat(0.0, LANES)
            for at in range(i, n_columns * stride, stride):
                total = total + load(scores, at, LANES)
            for at in range(i, n_columns * stride, stride):
                store(scores, at, load(scores, at, LANES) / total)


@kernel
def _predict_rows(call: Call) -> None:
    method, first, stop, link = call.method, call.first, call.stop, call.link
    n_outputs, start, start_stride, out = method.n_outputs, call.start, call.start_stride, call.out
    stride = (min(stop - first, method.block_rows) + PADDING - 1) & -PADDING
    zeros = pointer_to((call.scratch + 63) & -64, np.float64)
    scores = zeros + stride
    work = scores + n_outputs * stride
    while first < stop:
        n_rows = min(stop - first, method.block_rows)
        fill_bytes(zeros, (n_outputs + 1) * stride, 0)
        for k in range(n_outputs):
            for i in range(n_rows):
                scores[k * stride + i] = start[(first + i) * start_stride + k]
        method.load(method.reading, call.table, first, n_rows, work)
        method.add_trees(method.trees, n_rows, work, scores, stride)
        # The logistic link is the softmax of the score and of the zeros that lie before it.
        n_columns = n_outputs + (link == _LOGISTIC)
        columns = scores + (n_outputs - n_columns) * stride
        if link != _RAW:
            apply_link(columns, n_columns, stride, n_rows, link)
        if n_columns == 2:
            for i in range(n_rows):
                out[2 * (first + i)], out[2 * (first + i) + 1] = columns[i], columns[stride + i]
        else:
            for i in range(n_rows):
                for k in range(n_columns):
                    out[(first + i) * n_columns + k] = columns[k * stride + i]
        first += n_rows


def check_width(table: Table, n_columns: int) -> None:
    if table.view.n_columns != n_columns:
        raise ValueError(f"The table has {table.shape[1]} columns, but the forest was grown on {n_columns}.")


class Runner:
    """Calls a method. A single row's time is mostly spent here, so the call is one packed record."""

    def __init__(self, method: Method) -> None:
        self._method, self._address = method, method.address
        self._n_outputs, self._block_rows = method.n_outputs, method.block_rows
        self._predict_rows = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_predict_rows.address)
        self._items = 8 + PADDING * (method.n_outputs + 1) + method.work_bytes // 8
        self._items_a_row = method.n_outputs + 1 + method.work_bytes_a_row // 8
        self._most_rows_alone = max(SHORT_CALL / method.row_nanoseconds, method.unit_rows)

    def run(self, table: TableView, start: np.ndarray, link: Link, n_threads: int) -> np.ndarray:
        n_rows = table.n_rows
        out = np.empty((n_rows, self._n_outputs + (link == _LOGISTIC)))
        if n_rows <= self._most_rows_alone:
            self._run_rows(table, 0, n_rows, start, link, out)
        else:
            self._share_rows(table, start, link, out, n_threads)
        return out

    def _share_rows(
        self, table: TableView, start: np.ndarray, link: Link, out: np.ndarray, n_threads: int
    ) -> None:
        unit = self._method.unit_rows

        def run_units(first: int, stop: int) -> None:
            self._run_rows(table, first * unit, min(stop * unit, len(out)), start, link, out)

        with Team(n_threads) as team:
            team.each_range(run_units, -(-len(out) // unit), unit * self._method.row_nanoseconds)

    def _run_rows(
        self, table: TableView, first: int, stop: int, start: np.ndarray, link: Link, out: np.ndarray
    ) -> None:
        scratch = np.empty(self._items + min(stop - first, self._block_rows) * self._items_a_row)
        stride = self._n_outputs if start.ndim == 2 else 0
        arrays = start_of(start), start_of(out), start_of(scratch)
        self._predict_rows(_pack_call(self._address, table.address, first, stop, link, stride, *arrays))
