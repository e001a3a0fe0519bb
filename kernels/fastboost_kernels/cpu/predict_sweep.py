"""Sweeps a block of binned rows through small trees, as masks of one bit a row, with no branch on the data.

Each distinct split is tested once, for the mask of the rows that it sends right. A tree is then a list of
moves, parents first: move m makes leaf m of those rows of an earlier leaf that pass its test. Move 0 makes
leaf 0 of all rows, and moves that no row passes pad the list to whole groups.
Bit k of a mask's byte j is row k * VECTOR_BYTES + j.
"""

from typing import Any

import numpy as np

from ..records import Pointer, Record, record
from .compiler import helper, kernel
from .memory import pointer_to
from .predict_bins import BLOCK, plane_in
from .predict_blocks import PADDING
from .shuffles import HAS_PERMUTES, look_up, look_up_bytes, look_up_held
from .simd import LANES, VECTOR_BYTES, load, splat, store, where

MAX_LEAVES = 256
NO_ROW, EVERY_ROW = -1, -2
GROUP = 32  # leaves that are handled at once


@record
class NumberTest(Record):
    """Passed if the byte less `shift` is above `limit`. A shift of 1 wraps NaN round to the top."""

    channel: int
    shift: int
    limit: int


@record
class LevelTest(Record):
    """It owns the next `n_sets` sets, one for each channel from `channel` on."""

    channel: int
    n_sets: int
    missing_right: int


@record
class Sweep(Record):
    """In `work`, the planes are followed by the masks of the leaves, then those of the tests."""

    n_channels: int
    n_number_tests: int
    number_tests: Pointer[NumberTest]
    n_level_tests: int
    level_tests: Pointer[LevelTest]
    sets: Pointer[np.uint64]  # two words each: the levels that go the other way than NaN
    n_trees: int
    tree_output: Pointer[np.int32]
    leaf_start: Pointer[np.int64]  # of each tree, with its padding
    test: Pointer[np.int32]  # of each move; NO_ROW and EVERY_ROW lie just before the first
    source: Pointer[np.uint8]  # the leaf that it splits
    width: int
    values: Pointer[np.float64]  # (width, all leaves)


@helper
def _make_tests(sweep: Sweep, work: Pointer[np.float64], masks: Pointer[np.int8]) -> None:
    for number in range(sweep.n_number_tests):
        test = sweep.number_tests[number]
        plane, shift, limit = plane_in(work, test.channel), test.shift, test.limit
        mask = splat(np.int8(0), VECTOR_BYTES)
        for k in range(8):
            mask = where(load(plane, k * VECTOR_BYTES, VECTOR_BYTES) - shift > limit, mask + (1 << k), mask)
        store(masks, number * VECTOR_BYTES, mask)
    sets, second_planes = sweep.sets, sweep.n_channels * BLOCK
    for number in range(sweep.n_level_tests):
        levels = sweep.level_tests[number]
        mask = splat(np.int8(0), VECTOR_BYTES)
        for channel in range(levels.channel, levels.channel + levels.n_sets):
            for k in range(8):
                plane = plane_in(work, channel) + k * VECTOR_BYTES
                bits = look_up_bytes(sets, load(plane, 0, VECTOR_BYTES)) & load(
                    plane, second_planes, VECTOR_BYTES
                )
                mask = where(bits == 0, mask, mask + (1 << k))
            sets = sets + 2
        store(masks, (sweep.n_number_tests + number) * VECTOR_BYTES, mask ^ -levels.missing_right)


@helper
def _encode(masks: Pointer[np.int64]) -> Any:
    """For eight leaves' masks: the rows whose leaf has bit 0, bit 1 and bit 2 set, and all of their rows."""
    m0, m1, m2 = load(masks, 0, LANES), load(masks, LANES, LANES), load(masks, 2 * LANES, LANES)
    m3, m4, m5 = load(masks, 3 * LANES, LANES), load(masks, 4 * LANES, LANES), load(masks, 5 * LANES, LANES)
    m6, m7 = load(masks, 6 * LANES, LANES), load(masks, 7 * LANES, LANES)
    high = m4 | m5 | (m6 | m7)
    return m1 | m3 | m5 | m7, m2 | m3 | (m6 | m7), high, m0 | m1 | (m2 | m3) | high


@helper
def _swap(a: Any, b: Any, shift: int, low_bits: int) -> Any:
    """Trade the high bits of `a` for the low bits of `b`: a step in transposing 8 by 8 bits."""
    return a ^ ((a ^ (b << shift)) & ~low_bits), b ^ ((b ^ (a >> shift)) & low_bits)


@helper
def _number_rows(masks: Pointer[np.int64], n_leaves: int, out: Pointer[np.int64]) -> None:
    """Write each row's leaf as a byte: gather a mask for each bit of that byte, and transpose them."""
    b0 = b1 = b2 = b3 = b4 = b5 = b6 = b7 = splat(0, LANES)
    for first in range(0, n_leaves, GROUP):
        group = masks + first * LANES
        p, q = _encode(group), _encode(group + 8 * LANES)
        r, s = _encode(group + 16 * LANES), _encode(group + 24 * LANES)
        b0, b1, b2 = (
            b0 | p[0] | q[0] | r[0] | s[0],
            b1 | p[1] | q[1] | r[1] | s[1],
            b2 | p[2] | q[2] | r[2] | s[2],
        )
        b3, b4 = b3 | q[3] | s[3], b4 | r[3] | s[3]
        if first:
            rows = p[3] | q[3] | r[3] | s[3]
            b5, b6, b7 = (
                b5 | rows & -(first >> 5 & 1),
                b6 | rows & -(first >> 6 & 1),
                b7 | rows & -(first >> 7),
            )
    nibbles, pairs, bits = 0x0F0F0F0F0F0F0F0F, 0x3333333333333333, 0x5555555555555555
    (b0, b4), (b1, b5) = _swap(b0, b4, 4, nibbles), _swap(b1, b5, 4, nibbles)
    (b2, b6), (b3, b7) = _swap(b2, b6, 4, nibbles), _swap(b3, b7, 4, nibbles)
    (b0, b2), (b1, b3) = _swap(b0, b2, 2, pairs), _swap(b1, b3, 2, pairs)
    (b4, b6), (b5, b7) = _swap(b4, b6, 2, pairs), _swap(b5, b7, 2, pairs)
    done = _swap(b0, b1, 1, bits) + _swap(b2, b3, 1, bits) + _swap(b4, b5, 1, bits) + _swap(b6, b7, 1, bits)
    for k in range(8):
        store(out, k * LANES, done[k])


@kernel
def add_trees(
    sweep: Sweep, n_rows: int, work: Pointer[np.float64], scores: Pointer[np.float64], stride: int
) -> int:
    leaves = pointer_to(plane_in(work, 2 * sweep.n_channels), np.int64)
    passed, leaf_of_row = leaves + (MAX_LEAVES + 2) * LANES, pointer_to(work, np.uint8)
    _make_tests(sweep, work, pointer_to(passed, np.int8))
    store(passed, NO_ROW * LANES, splat(0, LANES))
    store(passed, EVERY_ROW * LANES, splat(-1, LANES))
    for tree in range(sweep.n_trees):
        first = sweep.leaf_start[tree]
        n_leaves, test, source = sweep.leaf_start[tree + 1] - first, sweep.test + first, sweep.source + first
        store(leaves, 0, splat(-1, LANES))
        for move in range(0, n_leaves, 8):
            # Read eight at once: on some hosts, a load waits until every earlier store's address is known.
            sources = pointer_to(source + move, np.int64)[0]
            for j in range(8):
                leaf = leaves + (sources >> 8 * j & 255) * LANES
                rows, right = load(leaf, 0, LANES), load(passed, test[move + j] * LANES, LANES)
                store(leaf, 0, rows & (right ^ -1))
                store(leaves, (move + j) * LANES, rows & right)
        _number_rows(leaves, n_leaves, pointer_to(work, np.int64))
        for k in range(sweep.width):
            values = sweep.values + (k * sweep.leaf_start[sweep.n_trees] + first)
            sums = scores + (sweep.tree_output[tree] + k) * stride
            if HAS_PERMUTES and n_leaves <= GROUP:
                held = load(values, 0, GROUP)
                for i in range(0, n_rows, PADDING):
                    store(sums, i, load(sums, i, PADDING) + look_up_held(held, leaf_of_row + i))
            else:
                for i in range(0, n_rows, PADDING):
                    store(sums, i, load(sums, i, PADDING) + look_up(values, leaf_of_row + i))
    return 0
