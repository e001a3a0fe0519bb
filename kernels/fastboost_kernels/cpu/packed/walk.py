"""Walks rows down packed trees. Hundreds of (tree, row) pairs step together, so that their loads overlap.

A step is a few passes over lists, none with a branch on the data: read the nodes, read the cells, then
move on and drop the pairs that were at a leaf.
"""

import numpy as np

from ...packed import CATEGORICAL, MISSING_LEFT, Trees
from ...records import Pointer, Record, Step, record
from ..compiler import kernel
from ..memory import as_int, pointer_to
from ..simd import count_bits, load, lowest_bit, mask_bits, splat, store, where
from .cells import LOOKED_UP, Block, Reading
from .lanes import EVERY_LANE, WIDTH, gather_nodes, keep
from .nodes import is_member, nodes_of
from .zero_paths import ZeroPaths

MAX_PAIRS = 512
# Lists of int32, and two of float64, follow the `Block`. Trees and rows are counted from the first, and a
# pair's number is `tree << shift | row`. NODE and ROOT count words from the first tree's root.
_BLOCK, _LIST = 16, MAX_PAIRS + 3 * WIDTH
NODE, ROOT, PAIR, _ROW, _COLUMN, _LINK, _DONE_LEAF, _DONE_PAIR, _NUMBER, _, _X, _, LISTS_END = range(
    _BLOCK, _BLOCK + 13 * _LIST, _LIST
)


@record
class Walk(Record):
    trees: Trees
    reading: Reading
    zero_paths: ZeroPaths  # null unless sparse rows start from their exits
    gives_links: int  # whether to give a leaf's link, or its place in its tree
    most_trees: int  # under way at once, so that 32 bits count their words
    block_rows: int
    find_leaves: Step
    walk_pairs: Step
    gather_cells: Step
    sort_levels: Step  # this and the next are null without categorical splits
    mark_members: Step


@kernel
def sort_levels(trees: Trees, first_tree: int, shift: int, lists: Pointer[np.int32], n_pairs: int) -> int:
    """In categorical splits, replace each level by an infinity that goes the way that the level should."""
    numbers, cells = pointer_to(lists + _NUMBER, np.float64), pointer_to(lists + _X, np.float64)
    sets, set_start = trees.sets, trees.set_start + first_tree
    for first in range(0, n_pairs, 3 * 16):
        chosen, count = 0, min(n_pairs - first, 3 * 16)
        for i in range(0, count, WIDTH):
            column, x = load(lists, _COLUMN + first + i, WIDTH), load(cells, first + i, WIDTH)
            chosen |= mask_bits((column >= 0) & ((column & CATEGORICAL) > 0) & (x == x)) << i
        chosen &= (1 << count) - 1
        while chosen:
            at, chosen = first + lowest_bit(chosen), chosen & (chosen - 1)
            members = sets + (set_start[lists[PAIR + at] >> shift] + as_int(numbers[at]))
            cells[at] = (0.5 - is_member(members, cells[at])) * np.inf
    return 0


@kernel
def walk_pairs(
    walk: Walk,
    blocks: Pointer[Block],
    first_tree: int,
    shift: int,
    n_pairs: int,
    most_left: int,
    leaves: Pointer[np.int32],
) -> int:
    """Step until at most `most_left` pairs are under way, and return how many. Write the others' leaves."""
    lists, words, gives_links = (
        pointer_to(blocks, np.int32),
        nodes_of(walk.trees, first_tree),
        walk.gives_links,
    )
    numbers, cells = pointer_to(lists + _NUMBER, np.float64), pointer_to(lists + _X, np.float64)
    read = walk.reading.look_up if blocks[0].kind == LOOKED_UP else walk.gather_cells
    n_done = 0
    while n_pairs > most_left:
        store(lists, NODE + n_pairs, splat(np.int32(0), WIDTH))  # spare lanes must be safe to read by
        store(lists, PAIR + n_pairs, splat(np.int32(0), WIDTH))
        for i in range(0, n_pairs, WIDTH):
            number, column, link = gather_nodes(words, lists + (NODE + i))
            store(numbers, i, number)
            store(lists, _COLUMN + i, column)
            store(lists, _LINK + i, link)
            store(lists, _ROW + i, load(lists, PAIR + i, WIDTH) & (1 << shift) - 1)
        read(blocks, lists + _ROW, lists + _COLUMN, n_pairs, cells)
        if walk.sort_levels:
            walk.sort_levels(walk.trees, first_tree, shift, lists, n_pairs)
        n_kept = 0
        for i in range(0, n_pairs, WIDTH):
            column, link = load(lists, _COLUMN + i, WIDTH), load(lists, _LINK + i, WIDTH)
            root, pair = load(lists, ROOT + i, WIDTH), load(lists, PAIR + i, WIDTH)
            x, number = load(cells, i, WIDTH), load(numbers, i, WIDTH)
            missing_child = where((column & MISSING_LEFT) > 0, link, link + 1)
            child = where(x <= number, link, where(x > number, link + 1, missing_child))
            leaf = link if gives_links else (load(lists, NODE + i, WIDTH) - root) >> 1
            listed = EVERY_LANE >> max(i + WIDTH - n_pairs, 0)
            moving = mask_bits(column >= 0) & listed
            store(lists, NODE + n_kept, keep(root + child + child, moving))
            store(lists, ROOT + n_kept, keep(root, moving))
            store(lists, PAIR + n_kept, keep(pair, moving))
            store(lists, _DONE_LEAF + n_done, keep(leaf, moving ^ listed))
            store(lists, _DONE_PAIR + n_done, keep(pair, moving ^ listed))
            n_kept, n_done = n_kept + count_bits(moving), n_done + count_bits(moving ^ listed)
        n_pairs = n_kept
    for i in range(n_done):
        leaves[lists[_DONE_PAIR + i]] = lists[_DONE_LEAF + i]
    return n_pairs
