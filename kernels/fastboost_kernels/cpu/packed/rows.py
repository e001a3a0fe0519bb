"""The loop over blocks of rows and groups of trees, and what it does with their leaves."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...records import Pointer, Record, Step, packer, record, start_of
from ...tables import Table, TableView
from ..compiler import helper, kernel
from ..memory import copy_items, fill_bytes, pointer_to
from ..predict_blocks import SHORT_CALL
from ..simd import LANES, load, store
from ..team import Team
from .descent import WALK_BYTES, leaves_in, shift_for
from .nodes import nodes_of, number_of, vector_of
from .walk import Walk


@record
class Errand(Record):
    walk: Walk
    take: Step  # (call, tree, first row, n_rows, leaves)
    scale: float  # of the values that are added: a power of two, so that their sum can stay finite
    averages: int


@record
class Call(Record):
    errand: Errand
    table: TableView
    first: int
    stop: int
    out: int  # where row `first` goes
    tree_stride: int  # in bytes: of the leaves that are written, or of `absent`
    absent: Pointer[np.uint8]  # if set, a tree adds only to its absent rows
    scratch: int


_pack_call = packer(Call)


@kernel
def _walk_rows(call: Call) -> None:
    errand, walk, first = call.errand, call.errand.walk, call.first
    block = pointer_to((call.scratch + 63) & -64, np.int32)
    while first < call.stop:
        n_rows = min(call.stop - first, walk.block_rows)
        tree, shift = 0, shift_for(n_rows)
        walk.reading.load(walk.reading, call.table, first, n_rows, block)
        while tree < walk.trees.n_trees:
            for i in range(walk.find_leaves(walk, block, tree, n_rows, shift)):
                errand.take(call, tree, first, n_rows, leaves_in(block, i, shift))
                tree += 1
        first += n_rows


@kernel
def write_leaves(call: Call, tree: int, first: int, n_rows: int, leaves: Pointer[np.int32]) -> int:
    copy_items(
        pointer_to(call.out + tree * call.tree_stride, np.int32) + (first - call.first), leaves, n_rows
    )
    return 0


@helper
def _add_vector(sums: Pointer[np.float64], values: Pointer[np.float64], width: int, scale: float) -> None:
    k = 0
    while k + LANES <= width:
        store(sums, k, load(sums, k, LANES) + load(values, k, LANES) * scale)
        k += LANES
    while k + 2 <= width:
        store(sums, k, load(sums, k, 2) + load(values, k, 2) * scale)
        k += 2
    if k < width:
        sums[k] += values[k] * scale


@kernel
def add_values(call: Call, tree: int, first: int, n_rows: int, leaves: Pointer[np.int32]) -> int:
    """If leaves hold vectors, the walk must give links. Of two classes, only class 1's shares are added."""
    trees, scale, absent = call.errand.walk.trees, call.errand.scale, call.absent
    nodes, width, has_vectors = nodes_of(trees, tree), trees.n_values, trees.has_vectors
    sums, bit = (
        pointer_to(call.out, np.float64) + (first - call.first) * width,
        8 * tree * call.tree_stride + first,
    )
    vectors = vector_of(trees, tree, 0)
    if tree == 0:
        fill_bytes(sums, n_rows * width, 0)
    for i in range(n_rows):
        if absent and not absent[(bit + i) >> 3] >> ((bit + i) & 7) & 1:
            continue
        if not has_vectors:
            sums[(i + 1) * width - 1] += scale * number_of(nodes, leaves[i])
        elif leaves[i] < 0:
            sums[i * width + ~leaves[i]] += scale
        else:
            _add_vector(sums + i * width, vectors + leaves[i] * (width + 1), width, scale)
    if call.errand.averages and tree == trees.n_trees - 1:
        total = scale * trees.n_trees
        if width == 2 and not has_vectors:
            for i in range(n_rows):
                sums[2 * i] = total - sums[2 * i + 1]
        for i in range(n_rows * width):
            sums[i] /= total
    return 0


@functools.cache
def _quick_call() -> Callable[[bytes], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_walk_rows.address)


def walk_part(errand: Errand, table: Table, first: int, out: np.ndarray, absent: Any) -> None:
    """Fill `out`, whose rows are the table's from `first` on."""
    walk, stop = errand.walk, first + len(out)
    scratch = np.empty(64 + WALK_BYTES + min(len(out), walk.block_rows) * walk.reading.bytes_a_row, np.uint8)
    by_tree = (out.strides[1], 0) if absent is None else (absent.shape[1], start_of(absent))
    _quick_call()(
        _pack_call(
            errand.address, table.view.address, first, stop, start_of(out), *by_tree, start_of(scratch)
        )
    )


def share_rows(task: Callable[[int, int], None], n_rows: int, row_nanoseconds: float, n_threads: int) -> None:
    _walk_rows.compile()
    if n_rows * row_nanoseconds < SHORT_CALL:
        task(0, n_rows)
    else:
        with Team(n_threads) as team:
            team.each_range(task, n_rows, row_nanoseconds)
