"""Walks rows down packed trees. Hundreds of (tree, row) pairs step together, so that their loads overlap.

A step is a few passes over lists, each without a branch on the data: read the nodes, read the cells, then
move on and drop the pairs that were at a leaf.
"""

import numpy as np

from ...packed import CATEGORICAL, MISSING_LEFT
from ...records import Pointer, Record, Step, record
from ..compiler import helper, kernel
from ..memory import pointer_to
from ..shuffles import convert
from ..simd import count_bits, lane_numbers, load, lowest_bit, splat, store, where
from .cells import Block, Reading
from .lanes import EVERY_LANE, WIDTH, bits_of_mask, gather_nodes, keep
from .nodes import Trees, is_member, nodes_of

PAIRS = 512
# The lists follow the `Block`. Those of nodes count words from the first tree's root. Pair number
# `tree << shift | row` is that of a tree and a row, each counted from the first.
_LIST = PAIRS + 3 * WIDTH
_NODE, _ROOT, _PAIR, _ROW, _COLUMN, _LINK, _DONE_LEAF, _DONE_PAIR, _NUMBER, _, _X, _, _END = range(
    16, 16 + 13 * _LIST, _LIST
)
WALK_BYTES = 4 * _END + 63 & -64


@record
class Walk(Record):
    trees: Trees
    reading: Reading
    sort_levels: Step  # null without categorical splits
    most_trees: int  # in flight at once, so that 32 bits count their words


@helper
def shift_for(n_rows: int) -> int:
    shift = 0
    while 1 << shift < min(n_rows, PAIRS):
        shift += 1
    return shift


@helper
def leaves_in(blocks: Pointer[Block]) -> Pointer[np.int32]:
    """After a walk: each pair's leaf, counted from its tree's root."""
    return pointer_to(blocks, np.int32) + _LINK


@kernel
def sort_levels(trees: Trees, first_tree: int, shift: int, lists: Pointer[np.int32], n_pairs: int) -> int:
    """In categorical splits, replace each level by an infinity that goes the way that the level should."""
    numbers, cells = pointer_to(lists + _NUMBER, np.float64), pointer_to(lists + _X, np.float64)
    for i in range(0, n_pairs, WIDTH):
        column, x = load(lists, _COLUMN + i, WIDTH), load(cells, i, WIDTH)
        chosen = bits_of_mask((column >= 0) & ((column & CATEGORICAL) > 0) & (x == x))
        chosen &= (1 << min(n_pairs - i, WIDTH)) - 1
        while chosen:
            at, chosen = i + lowest_bit(chosen), chosen & (chosen - 1)
            start = trees.set_start[first_tree + (lists[_PAIR + at] >> shift)] + np.int64(numbers[at])
            cells[at] = -np.inf if is_member(trees.sets + start, cells[at]) else np.inf
    return 0


@kernel
def walk_pairs(
    walk: Walk, blocks: Pointer[Block], first_tree: int, n_trees: int, first_row: int, n_rows: int, shift: int
) -> int:
    """Find the leaves of these rows of the block. `n_trees << shift` is at most PAIRS."""
    lists, words = pointer_to(blocks, np.int32), nodes_of(walk.trees, first_tree)
    numbers, cells = pointer_to(lists + _NUMBER, np.float64), pointer_to(lists + _X, np.float64)
    tree_start, lanes = walk.trees.tree_start + first_tree, convert(lane_numbers(WIDTH), np.int32)
    n_pairs = n_done = 0
    for tree in range(n_trees):
        root = splat(np.int32(2 * (tree_start[tree] - tree_start[0])), WIDTH)
        for i in range(0, n_rows, WIDTH):
            store(lists, _NODE + n_pairs + i, root)
            store(lists, _ROOT + n_pairs + i, root)
            store(lists, _PAIR + n_pairs + i, lanes + ((tree << shift) + i))
        n_pairs += n_rows
    while n_pairs:
        store(lists, _NODE + n_pairs, splat(np.int32(0), WIDTH))
        store(lists, _PAIR + n_pairs, splat(np.int32(0), WIDTH))
        for i in range(0, n_pairs, WIDTH):
            number, column, link = gather_nodes(words, lists + (_NODE + i))
            store(numbers, i, number)
            store(lists, _COLUMN + i, column)
            store(lists, _LINK + i, link)
            store(lists, _ROW + i, (load(lists, _PAIR + i, WIDTH) & (1 << shift) - 1) + first_row)
        walk.reading.read(blocks, lists + _ROW, lists + _COLUMN, n_pairs, cells)
        if walk.sort_levels:
            walk.sort_levels(walk.trees, first_tree, shift, lists, n_pairs)
        n_kept = 0
        for i in range(0, n_pairs, WIDTH):
            column, x = load(lists, _COLUMN + i, WIDTH), load(cells, i, WIDTH)
            root, pair = load(lists, _ROOT + i, WIDTH), load(lists, _PAIR + i, WIDTH)
            leaf, left = (load(lists, _NODE + i, WIDTH) - root) >> 1, load(lists, _LINK + i, WIDTH)
            goes_left = (x <= load(numbers, i, WIDTH)) | (
                ((x == x) ^ (lanes >= 0)) & ((column & MISSING_LEFT) > 0)
            )
            child = where(goes_left, left, left + 1)
            listed = EVERY_LANE >> max(i + WIDTH - n_pairs, 0)
            moving = bits_of_mask(column >= 0) & listed
            store(lists, _NODE + n_kept, keep(root + child + child, moving))
            store(lists, _ROOT + n_kept, keep(root, moving))
            store(lists, _PAIR + n_kept, keep(pair, moving))
            store(lists, _DONE_LEAF + n_done, keep(leaf, moving ^ listed))
            store(lists, _DONE_PAIR + n_done, keep(pair, moving ^ listed))
            n_kept, n_done = n_kept + count_bits(moving), n_done + count_bits(moving ^ listed)
        n_pairs = n_kept
    leaves = leaves_in(blocks)
    for i in range(n_done):
        leaves[lists[_DONE_PAIR + i]] = lists[_DONE_LEAF + i]
    return 0


def walk_for(trees: Trees, reading: Reading) -> Walk:
    return Walk(
        trees=trees,
        reading=reading,
        sort_levels=sort_levels if len(trees.sets) else None,
        most_trees=max(2**31 // np.diff(trees.tree_start).max(initial=1), 1),
    )
