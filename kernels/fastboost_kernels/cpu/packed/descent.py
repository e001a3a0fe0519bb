"""Finds the leaves of a block of rows. While many share a node they are split together; then they walk."""

from typing import Any

import numpy as np

from ...packed import CATEGORICAL, COLUMN_SHIFT, MAX_COLUMNS, MISSING_LEFT
from ...records import Pointer
from ...tables import FLOAT32
from ..compiler import helper, kernel
from ..memory import as_int, copy_items, pointer_to, prefetch
from ..shuffles import convert
from ..simd import count_bits, lane_numbers, load, mask_bits, splat, store
from .cells import LOOKED_UP, MOST_ROWS, NARROW, Block, gather_cells, reading_for, searched_reading
from .lanes import EVERY_LANE, WIDTH, gather, keep
from .nodes import column_of, is_member, link_of, nodes_of, number_of
from .walk import LISTS_END, MAX_PAIRS, NODE, PAIR, ROOT, Walk, sort_levels, walk_pairs
from .zero_paths import find_exits, long_zero_paths

# The least and the most: each block reads the whole forest, so it should be larger.
_BLOCK_BYTES = 2**19, 2**23
_GROUP_PAIRS = 2048  # few rows go down several trees at once
_FEWEST_TO_SPLIT = 48
_FEWEST_TREES_TO_FILTER = 4  # of those that rows enter by their exits
_DEEPEST = 64
# After the walk's lists: a stack of left children with their counts, a split's masks, the leaves found, a
# split's spare list, and the stacked nodes' rows, with a gap after each node's.
_STACK = LISTS_END
_MASKS = _STACK + 2 * _DEEPEST
_LEAVES = _MASKS + MOST_ROWS // WIDTH
_SPARE = _LEAVES + MOST_ROWS
_ROWS = _SPARE + MOST_ROWS + WIDTH
WALK_BYTES = 4 * (_ROWS + MOST_ROWS + 2 * WIDTH * (_DEEPEST + 1)) + 63 & -64


@helper
def shift_for(n_rows: int) -> int:
    shift = 0
    while 1 << shift < n_rows:
        shift += 1
    return shift


@helper
def leaves_in(blocks: Any, tree: int, shift: int) -> Pointer[np.int32]:
    """What `find_leaves` found for each row, in this one of its trees."""
    return pointer_to(blocks, np.int32) + (_LEAVES + (tree << shift))


@helper
def _with_gap(count: int) -> int:
    return count + 2 * WIDTH - 1 & -WIDTH


@kernel
def _mark_members(
    block: Block,
    at: int,
    places: Pointer[np.int32],
    count: int,
    members: Pointer[np.int32],
    field: int,
    masks: Pointer[np.int32],
) -> int:
    floats, doubles, is_narrow = (
        pointer_to(block.cells, np.float32) + at,
        block.cells + at,
        block.kind == FLOAT32,
    )
    for i in range(0, count, WIDTH):
        mask = 0
        for j in range(min(count - i, WIDTH)):
            x = floats[places[i + j]] if is_narrow else doubles[places[i + j]]
            mask |= (is_member(members, x) | (x != x) & field & MISSING_LEFT) << j
        masks[i // WIDTH] = mask
    return 0


@helper
def _mark_left(
    walk: Walk,
    block: Block,
    tree: int,
    node: int,
    places: Pointer[np.int32],
    count: int,
    masks: Pointer[np.int32],
) -> None:
    nodes = nodes_of(walk.trees, tree)
    field, number = column_of(nodes, node), number_of(nodes, node)
    at, is_narrow = (field >> COLUMN_SHIFT) * block.column_step, block.kind == FLOAT32
    if field & CATEGORICAL:
        members = walk.trees.sets + (walk.trees.set_start[tree] + as_int(number))
        walk.mark_members(block, at, places, count, members, field, masks)
        return
    floats, doubles = pointer_to(block.cells, np.float32) + at, block.cells + at
    for i in range(0, count, WIDTH):
        x = gather(floats, places + i) if is_narrow else gather(doubles, places + i)
        masks[i // WIDTH] = (
            mask_bits(x > number) ^ EVERY_LANE if field & MISSING_LEFT else mask_bits(x <= number)
        )


@helper
def _split(
    walk: Walk, blocks: Pointer[Block], tree: int, node: int, rows: Pointer[np.int32], count: int
) -> int:
    """Leave the left child's rows, a gap and the right child's, and return the number on the left."""
    block, lists = blocks[0], pointer_to(blocks, np.int32)
    masks, spare, row_step = lists + _MASKS, lists + _SPARE, block.row_step
    store(rows, count, splat(np.int32(0), WIDTH))
    for i in range(0, count, WIDTH):
        store(spare, i, load(rows, i, WIDTH) * row_step)
    _mark_left(walk, block, tree, node, spare, count, masks)
    masks[(count - 1) // WIDTH] &= EVERY_LANE >> (-count & WIDTH - 1)
    n_left = 0
    for i in range(0, count, WIDTH):
        mask, some = masks[i // WIDTH], load(rows, i, WIDTH)
        store(rows, n_left, keep(some, mask))
        store(spare, i - n_left, keep(some, mask ^ EVERY_LANE))
        n_left += count_bits(mask)
    copy_items(rows + _with_gap(n_left), spare, count - n_left)
    return n_left


@kernel
def _find_leaves(walk: Walk, blocks: Pointer[Block], first_tree: int, n_rows: int, shift: int) -> int:
    """In as many trees from the first as suit, and return how many. `shift` is `shift_for(n_rows)`."""
    lists, tree_start = pointer_to(blocks, np.int32), walk.trees.tree_start + first_tree
    n_trees = min(max(_GROUP_PAIRS >> shift, 1), walk.most_trees, walk.trees.n_trees - first_tree)
    fewest = n_rows + 1 if blocks[0].kind == LOOKED_UP else _FEWEST_TO_SPLIT
    leaves, stack, n_pairs = lists + _LEAVES, lists + _STACK, 0
    if n_rows == 1:
        n_trees = min(n_trees, MAX_PAIRS)
        for tree in range(n_trees):
            lists[NODE + tree] = lists[ROOT + tree] = 2 * (tree_start[tree] - tree_start[0])
            lists[PAIR + tree] = tree
        walk.walk_pairs(walk, blocks, first_tree, 0, n_trees, 0, leaves)
        return n_trees
    for tree in range(n_trees):
        nodes, root = nodes_of(walk.trees, first_tree + tree), 2 * (tree_start[tree] - tree_start[0])
        n_nodes = tree_start[tree + 1] - tree_start[tree]
        if n_nodes < 8 * n_rows:  # most will be read, and that is quicker in order
            for word in range(0, 2 * n_nodes, 8):
                prefetch(nodes, word)
        rows, node, count, depth = lists + _ROWS, 0, n_rows, 0
        for i in range(0, n_rows, WIDTH):
            store(rows, i, convert(lane_numbers(WIDTH), np.int32) + i)
        while depth >= 0:
            link = link_of(nodes, node)
            if column_of(nodes, node) < 0:
                leaf = link if walk.gives_links else node
                for i in range(count):
                    leaves[(tree << shift) + rows[i]] = leaf
            elif count >= fewest and depth < _DEEPEST:
                prefetch(nodes, 2 * link + 2)
                n_left = _split(walk, blocks, first_tree + tree, node, rows, count)
                stack[2 * depth], stack[2 * depth + 1] = link, n_left
                rows, node, count, depth = rows + _with_gap(n_left), link + 1, count - n_left, depth + 1
                continue
            else:
                for i in range(0, count, WIDTH):
                    if n_pairs > MAX_PAIRS - WIDTH:
                        n_pairs = walk.walk_pairs(
                            walk, blocks, first_tree, shift, n_pairs, MAX_PAIRS // 2, leaves
                        )
                    store(lists, NODE + n_pairs, splat(np.int32(root + 2 * node), WIDTH))
                    store(lists, ROOT + n_pairs, splat(np.int32(root), WIDTH))
                    store(lists, PAIR + n_pairs, load(rows, i, WIDTH) + (tree << shift))
                    n_pairs += min(count - i, WIDTH)
            depth -= 1
            if depth >= 0:
                node, count = stack[2 * depth], stack[2 * depth + 1]
                rows = rows + -_with_gap(count)
    walk.walk_pairs(walk, blocks, first_tree, shift, n_pairs, 0, leaves)
    return n_trees


@helper
def _exit_bytes(n_trees: int) -> int:
    """For one row, with room to read a vector past the end."""
    return 8 * ((n_trees + WIDTH + 1) // 2)


@kernel
def _find_leaves_from_exits(
    walk: Walk, blocks: Pointer[Block], first_tree: int, n_rows: int, shift: int
) -> int:
    """As `_find_leaves`. The first call for a block finds all its exits, and puts them after the filters."""
    lists, trees, paths = pointer_to(blocks, np.int32), walk.trees, walk.zero_paths
    exits = lists + (WALK_BYTES + n_rows * (walk.reading.bytes_a_row - _exit_bytes(trees.n_trees))) // 4
    if first_tree == 0:
        find_exits(
            paths, trees.n_trees, blocks[0].table, blocks[0].first, n_rows, pointer_to(exits, np.uint32)
        )
    n_trees = min(MOST_ROWS >> shift, walk.most_trees, trees.n_trees - first_tree)
    leaves, n_pairs = lists + _LEAVES, 0
    for tree in range(first_tree, first_tree + n_trees):
        root, pair = 2 * (trees.tree_start[tree] - trees.tree_start[first_tree]), (tree - first_tree) << shift
        end = link_of(nodes_of(trees, tree), paths.ends[tree]) if walk.gives_links else paths.ends[tree]
        for i in range(0, n_rows, WIDTH):
            if n_pairs > MAX_PAIRS - WIDTH:
                n_pairs = walk.walk_pairs(walk, blocks, first_tree, shift, n_pairs, MAX_PAIRS // 2, leaves)
            node = load(exits, tree * n_rows + i, WIDTH)
            moving = mask_bits(node >= 0) & EVERY_LANE >> max(i + WIDTH - n_rows, 0)
            store(leaves, pair + i, splat(np.int32(end), WIDTH))
            store(lists, NODE + n_pairs, keep(node + node + root, moving))
            store(lists, ROOT + n_pairs, splat(np.int32(root), WIDTH))
            store(lists, PAIR + n_pairs, keep(convert(lane_numbers(WIDTH), np.int32) + (pair + i), moving))
            n_pairs += count_bits(moving)
    walk.walk_pairs(walk, blocks, first_tree, shift, n_pairs, 0, leaves)
    return n_trees


def walk_for(
    trees: Any, n_columns: int, is_sparse: bool, n_steps: float, n_values: int, gives_links: bool
) -> Walk:
    """It needs WALK_BYTES of aligned scratch memory, and `reading.bytes_a_row` for each row of a block."""
    zero_paths = long_zero_paths(trees) if is_sparse and NARROW < n_columns <= MAX_COLUMNS else None
    if zero_paths:
        reading = searched_reading(trees.n_trees >= _FEWEST_TREES_TO_FILTER, WALK_BYTES)
        reading.bytes_a_row += _exit_bytes.py_func(trees.n_trees)
    else:
        reading = reading_for(n_columns, is_sparse, n_steps, WALK_BYTES)
    row_bytes = (reading.bytes_a_row or 8 * min(n_columns, int(n_steps))) + 8 * n_values
    block_bytes = np.clip(8 * trees.nodes.nbytes, *_BLOCK_BYTES)
    return Walk(
        trees=trees,
        reading=reading,
        zero_paths=zero_paths,
        gives_links=gives_links,
        most_trees=2**31 // np.diff(trees.tree_start).max(initial=1),
        block_rows=min(block_bytes // row_bytes + 1, reading.most_rows),
        find_leaves=_find_leaves_from_exits if zero_paths else _find_leaves,
        walk_pairs=walk_pairs,
        gather_cells=None if zero_paths else gather_cells,
        sort_levels=sort_levels if len(trees.sets) else None,
        mark_members=_mark_members if len(trees.sets) else None,
    )
