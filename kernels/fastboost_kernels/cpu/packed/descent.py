"""Finds a block's leaves. While many rows share a node they are split together; then they walk alone."""

import numpy as np

from ...packed import CATEGORICAL, COLUMN_SHIFT, MISSING_LEFT
from ...records import Pointer
from ...tables import FLOAT32
from ..compiler import helper, kernel
from ..memory import pointer_to, prefetch
from ..shuffles import convert
from ..simd import count_bits, lane_numbers, load, splat, store
from .cells import Block
from .lanes import EVERY_LANE, WIDTH, bits_of_mask, gather, keep
from .nodes import column_of, link_of, nodes_of, number_of
from .walk import LISTS_END, NODE, PAIR, PAIRS, ROOT, Walk

MAX_PAIRS = 2**17
_DEEPEST = 64
_STACK = LISTS_END
_MASKS = _STACK + 2 * _DEEPEST
LEAVES = _MASKS + MAX_PAIRS // WIDTH + 16
_RIGHT = LEAVES + MAX_PAIRS + 16
_ROWS = _RIGHT + MAX_PAIRS + 16
WALK_BYTES = 4 * (_ROWS + MAX_PAIRS + (_DEEPEST + 2) * WIDTH) + 63 & -64


@helper
def _compare(cells, places, count, number, missing_left, masks):
    if missing_left:
        for i in range(0, count, WIDTH):
            masks[i // WIDTH] = bits_of_mask(gather(cells, places + i) > number) ^ EVERY_LANE
    else:
        for i in range(0, count, WIDTH):
            masks[i // WIDTH] = bits_of_mask(gather(cells, places + i) <= number)


@helper
def _split(block: Block, lists: Pointer[np.int32], rows: Pointer[np.int32], count: int, field: int, number: float) -> int:
    masks, right, places = lists + _MASKS, lists + _RIGHT, rows
    store(rows, count, splat(np.int32(0), WIDTH))
    if block.row_step != 1:
        places = right
        for i in range(0, count, WIDTH):
            store(places, i, load(rows, i, WIDTH) * block.row_step)
    at = (field >> COLUMN_SHIFT) * block.column_step
    if block.kind == FLOAT32:
        _compare(pointer_to(block.cells, np.float32) + at, places, count, number, field & MISSING_LEFT, masks)
    else:
        _compare(block.cells + at, places, count, number, field & MISSING_LEFT, masks)
    masks[(count - 1) // WIDTH] &= EVERY_LANE >> (-count & WIDTH - 1)
    n_left = 0
    for i in range(0, count, WIDTH):
        mask, some = masks[i // WIDTH], load(rows, i, WIDTH)
        store(rows, n_left, keep(some, mask))
        store(right, i - n_left, keep(some, mask ^ EVERY_LANE))
        n_left += count_bits(mask)
    for i in range(0, count - n_left, WIDTH):
        store(rows, (n_left + 2 * WIDTH - 1 & -WIDTH) + i, load(right, i, WIDTH))
    return n_left


@kernel
def find_leaves(walk: Walk, blocks: Pointer[Block], first_tree: int, n_trees: int, n_rows: int, shift: int) -> int:
    lists, tree_start = pointer_to(blocks, np.int32), walk.trees.tree_start + first_tree
    leaves, stack, n_pairs = lists + LEAVES, lists + _STACK, 0
    for tree in range(n_trees):
        nodes, root = nodes_of(walk.trees, first_tree + tree), 2 * (tree_start[tree] - tree_start[0])
        rows, node, count, depth = lists + _ROWS, 0, n_rows, 0
        if tree_start[tree + 1] - tree_start[tree] < walk.pre * n_rows:
            for i in range(0, 2 * (tree_start[tree + 1] - tree_start[tree]), 8):
                prefetch(nodes, i)
        for i in range(0, n_rows, WIDTH):
            store(rows, i, convert(lane_numbers(WIDTH), np.int32) + i)
        while True:
            field = column_of(nodes, node)
            if count >= walk.fewest and field >= 0 and not field & CATEGORICAL and depth < _DEEPEST:
                prefetch(nodes, 2 * link_of(nodes, node))
                prefetch(nodes, 2 * link_of(nodes, node) + 2)
                n_left = _split(blocks[0], lists, rows, count, field, number_of(nodes, node))
                node = link_of(nodes, node)
                stack[2 * depth], stack[2 * depth + 1] = node, n_left
                rows, node, count, depth = rows + (n_left + 2 * WIDTH - 1 & -WIDTH), node + 1, count - n_left, depth + 1
                continue
            if field < 0:
                node = link_of(nodes, node) if walk.gives_links else node
                for i in range(count):
                    leaves[(tree << shift) + rows[i]] = node
            else:
                for i in range(0, count, WIDTH):
                    if n_pairs > PAIRS - WIDTH:
                        n_pairs = walk.walk_pairs(walk, lists, first_tree, shift, n_pairs, PAIRS // 2, leaves)
                    store(lists, NODE + n_pairs, splat(np.int32(root + 2 * node), WIDTH))
                    store(lists, ROOT + n_pairs, splat(np.int32(root), WIDTH))
                    store(lists, PAIR + n_pairs, load(rows, i, WIDTH) + (tree << shift))
                    n_pairs += min(count - i, WIDTH)
            if depth == 0:
                break
            depth -= 1
            node, count = stack[2 * depth], stack[2 * depth + 1]
            rows = rows + -(count + 2 * WIDTH - 1 & -WIDTH)
    return walk.walk_pairs(walk, lists, first_tree, shift, n_pairs, 0, leaves)
