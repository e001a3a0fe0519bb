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
NODE, ROOT, PAIR, _ROW, _COLUMN, _LINK, _DONE_LEAF, _DONE_PAIR, _NUMBER, _, _X, _, LISTS_END = range(
    16, 16 + 13 * _LIST, _LIST
)


@record
class Walk(Record):
    trees: Trees
    reading: Reading
    walk_pairs: Step
    sort_levels: Step  # null without categorical splits
    most_trees: int  # in flight at once, so that 32 bits count their words
    fewest: int
    gives_links: int
    pre: int
    group: int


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
            start = trees.set_start[first_tree + (lists[PAIR + at] >> shift)] + np.int64(numbers[at])
            cells[at] = -np.inf if is_member(trees.sets + start, cells[at]) else np.inf
    return 0


@kernel
def walk_pairs(
    walk: Walk, lists: Pointer[np.int32], first_tree: int, shift: int, n_pairs: int, n_left: int, leaves: Pointer[np.int32]
) -> int:
    """Step until at most `n_left` pairs are under way, and return how many. Write the others' leaves."""
    words, n_done = nodes_of(walk.trees, first_tree), 0
    numbers, cells = pointer_to(lists + _NUMBER, np.float64), pointer_to(lists + _X, np.float64)
    lanes, gives_links = convert(lane_numbers(WIDTH), np.int32), walk.gives_links
    while n_pairs > n_left:
        store(lists, NODE + n_pairs, splat(np.int32(0), WIDTH))
        store(lists, PAIR + n_pairs, splat(np.int32(0), WIDTH))
        for i in range(0, n_pairs, WIDTH):
            number, column, link = gather_nodes(words, lists + (NODE + i))
            store(numbers, i, number)
            store(lists, _COLUMN + i, column)
            store(lists, _LINK + i, link)
            store(lists, _ROW + i, load(lists, PAIR + i, WIDTH) & (1 << shift) - 1)
        walk.reading.read(lists, lists + _ROW, lists + _COLUMN, n_pairs, cells)
        if walk.sort_levels:
            walk.sort_levels(walk.trees, first_tree, shift, lists, n_pairs)
        n_kept = 0
        for i in range(0, n_pairs, WIDTH):
            column, x = load(lists, _COLUMN + i, WIDTH), load(cells, i, WIDTH)
            root, pair = load(lists, ROOT + i, WIDTH), load(lists, PAIR + i, WIDTH)
            leaf, left = (load(lists, NODE + i, WIDTH) - root) >> 1, load(lists, _LINK + i, WIDTH)
            goes_left = (x <= load(numbers, i, WIDTH)) | (
                ((x == x) ^ (lanes >= 0)) & ((column & MISSING_LEFT) > 0)
            )
            child = where(goes_left, left, left + 1)
            listed = EVERY_LANE >> max(i + WIDTH - n_pairs, 0)
            moving = bits_of_mask(column >= 0) & listed
            store(lists, NODE + n_kept, keep(root + child + child, moving))
            store(lists, ROOT + n_kept, keep(root, moving))
            store(lists, PAIR + n_kept, keep(pair, moving))
            store(lists, _DONE_LEAF + n_done, keep(left if gives_links else leaf, moving ^ listed))
            store(lists, _DONE_PAIR + n_done, keep(pair, moving ^ listed))
            n_kept, n_done = n_kept + count_bits(moving), n_done + count_bits(moving ^ listed)
        n_pairs = n_kept
    for i in range(n_done):
        leaves[lists[_DONE_PAIR + i]] = lists[_DONE_LEAF + i]
    return n_pairs


def walk_for(trees: Trees, reading: Reading, gives_links: bool) -> Walk:
    return Walk(
        trees=trees,
        reading=reading,
        walk_pairs=walk_pairs,
        sort_levels=sort_levels if len(trees.sets) else None,
        most_trees=max(2**31 // np.diff(trees.tree_start).max(initial=1), 1),
        fewest=FEWEST,gives_links=gives_links,pre=PRE,group=GROUP if gives_links else 2048,
    )
FEWEST=48;PRE=2;GROUP=2**17
