"""The loop over blocks of rows and groups of trees, and the two things that it does with their leaves."""

import numpy as np

from ...records import Pointer, Record, Step, record
from ...tables import TableView
from ..compiler import helper, kernel
from ..memory import pointer_to
from ..simd import LANES, load, store
from .nodes import link_of, nodes_of, number_of, vector_of
from .walk import Walk
from .descent import LEAVES


@record
class Errand(Record):
    walk: Walk
    walk_pairs: Step
    take: Step  # (call, tree, first row, n_rows, leaves)
    block_rows: int
    scale: float  # of the values that are added: a power of two, so that their sum can stay finite


@record
class Call(Record):
    errand: Errand
    table: TableView
    first: int
    stop: int
    out: int  # where row `first` goes
    absent: Pointer[np.uint8]  # if set, a tree adds only to its absent rows
    scratch: int


@kernel
def walk_rows(call: Call) -> None:
    errand, walk, first = call.errand, call.errand.walk, call.first
    block = pointer_to((call.scratch + 63) & -64, np.int32)
    while first < call.stop:
        n_rows, tree = min(call.stop - first, errand.block_rows), 0
        walk.reading.load(walk.reading, call.table, first, n_rows, block)
        shift = 0
        while 1 << shift < n_rows:
            shift += 1
        while tree < walk.trees.n_trees:
            n_trees = min(max(walk.group >> shift, 1), walk.most_trees, walk.trees.n_trees - tree)
            errand.walk_pairs(walk, block, tree, n_trees, n_rows, shift)
            for row in range(0, n_rows, 64):
                for i in range(n_trees):
                    errand.take(call, tree + i, first + row, min(n_rows - row, 64), block + (LEAVES + (i << shift) + row))
            tree += n_trees
        first += n_rows


@kernel
def write_leaves(call: Call, tree: int, first: int, n_rows: int, leaves: Pointer[np.int32]) -> int:
    n_trees = call.errand.walk.trees.n_trees
    out = pointer_to(call.out, np.int32) + ((first - call.first) * n_trees + tree)
    for i in range(n_rows):
        out[i * n_trees] = leaves[i]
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
    """Of two classes, only class 1's shares are added."""
    trees, scale = call.errand.walk.trees, call.errand.scale
    nodes, width, has_vectors = nodes_of(trees, tree), trees.n_values, trees.has_vectors
    sums, absent = pointer_to(call.out, np.float64) + (first - call.first) * width, call.absent
    absent_row = first + 8 * tree * ((call.table.n_rows + 7) >> 3)
    for i in range(n_rows):
        if absent and not absent[(absent_row + i) >> 3] >> ((absent_row + i) & 7) & 1:
            continue
        if not has_vectors:
            sums[(i + 1) * width - 1] += scale * number_of(nodes, leaves[i])
        elif leaves[i] < 0:
            sums[i * width + ~leaves[i]] += scale
        else:
            _add_vector(sums + i * width, vector_of(trees, tree, leaves[i]), width, scale)
    return 0
