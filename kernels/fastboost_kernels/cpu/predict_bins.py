"""Bins a block of rows against the splits that a forest really has, to one byte for each row.

A channel fills a plane of bytes from one column. A column has as many channels as it needs.

- A numeric channel has up to 254 edges. Its plane holds the number of edges below the value, less 127, or
  -128 for NaN.
- A categorical channel covers 128 levels, a 16-byte set. Its plane holds the level's byte in such a set, and
  a second plane the bit in that byte. NaN, and a level of another channel, has no bit.
"""

import numpy as np

from ..records import Pointer, Record, record
from ..tables import TableView
from .compiler import helper, kernel
from .memory import fill_bytes, pointer_to, prefetch
from .predict_columns import SIFTED, UNUSED, UsedColumns, row_holding, sift, slot_of
from .reading import read_value
from .shuffles import HAS_PERMUTES, LANE_TABLE, convert, look_up_lanes
from .simd import LANES, VECTOR_BYTES, count_bits, load, lowest_bit, mask_bits, splat, store, where

BLOCK = 8 * VECTOR_BYTES  # rows: one bit each fills a register
MAX_EDGES, MISSING_BIN, FIRST_BIN, SET_LEVELS = 254, -128, -127, 128
_FEW_ENTRIES = 16  # compared at once, so that no branch depends on their number
_WIDEST_FETCHED = 1024  # bytes of a row: two blocks stay in the second-level cache
_TILE = (8 if HAS_PERMUTES else 4) * LANES


@record
class Channel(Record):
    """Edges form a full search tree, padded with infinity: row r of the tree is entries 2**r:2**(r + 1)."""

    n_entries: int  # a power of two, or 0 if categorical
    first: int  # entry or level


@record
class Bins(Record):
    used: UsedColumns
    n_channels: int
    channel_start: Pointer[np.int64]  # of each slot
    channels: Pointer[Channel]
    edges: Pointer[np.float64]  # and LANE_TABLE of padding


@helper
def plane_in(work: Pointer[np.float64], number: int) -> Pointer[np.int8]:
    """`work` holds a column of float64, each channel's plane, then each channel's second plane."""
    return pointer_to(work + BLOCK, np.int8) + number * BLOCK


@helper
def _next_block(table: TableView, first: int, n_used: int) -> tuple[int, int]:
    """The addresses worth fetching: a matrix in C order would make the first column wait for all of them."""
    n_rows, stride = min(table.n_rows - first, BLOCK), table.row_stride
    is_by_row = 0 < table.column_stride < stride <= min(_WIDEST_FETCHED, 64 * n_used)
    start = table.start + first * stride
    return start, start + n_rows * stride * is_by_row


@kernel
def bin_dense(bins: Bins, table: TableView, first: int, n_rows: int, work: Pointer[np.float64]) -> int:
    used = bins.used
    ahead, end = _next_block(table, first + n_rows, used.count)
    share = (end - ahead) * _TILE // max(bins.n_channels * n_rows, 1)  # of each tile
    for slot in range(used.count):
        used.read(table, used.column[slot], 0, first, n_rows, work)
        for number in range(bins.channel_start[slot], bins.channel_start[slot + 1]):
            n_entries, start = bins.channels[number].n_entries, bins.channels[number].first
            plane, second_plane = plane_in(work, number), plane_in(work, bins.n_channels + number)
            for i in range(0, n_rows, _TILE):
                until = min(ahead + share, end)
                while ahead < until:
                    prefetch(pointer_to(ahead, np.uint8), 0)
                    ahead += 64
                x = load(work, i, _TILE)
                if n_entries:
                    edges, size = bins.edges + start, 2
                    below = where(x > edges[1], splat(1, _TILE), 0)
                    while size < n_entries:
                        edge, piece = look_up_lanes(edges + size, below), LANE_TABLE
                        while HAS_PERMUTES and piece < size:
                            edge = where(below >= piece, look_up_lanes(edges + (size + piece), below), edge)
                            piece += LANE_TABLE
                        below = where(x > edge, below + below + 1, below + below)
                        size += size
                    store(plane, i, where(x == x, convert(below, np.int8) + FIRST_BIN, MISSING_BIN))
                else:
                    inside = (x >= start) & (x < start + SET_LEVELS)
                    level = convert(where(inside, x - start, 0.0), np.int32)
                    store(plane, i, convert(level >> 3, np.int8))
                    store(second_plane, i, where(inside, convert(1 << (level & 7), np.int8), 0))
    return 0


@helper
def _bin_value(bins: Bins, number: int, x: float) -> tuple[int, int]:
    n_entries, start = bins.channels[number].n_entries, bins.channels[number].first
    if 0 < n_entries <= _FEW_ENTRIES:
        below = mask_bits(load(bins.edges, start, _FEW_ENTRIES) < x) & (1 << n_entries) - 1
        return FIRST_BIN + count_bits(below) if x == x else MISSING_BIN, 0
    if n_entries:
        entry = 1
        while entry < n_entries:
            entry += entry + (x > bins.edges[start + entry])
        return FIRST_BIN + entry - n_entries if x == x else MISSING_BIN, 0
    if start <= x < start + SET_LEVELS:
        level = np.int64(x) - start
        return level >> 3, 1 << (level & 7)
    return 0, 0


@kernel
def bin_sparse(bins: Bins, table: TableView, first: int, n_rows: int, work: Pointer[np.float64]) -> int:
    used = bins.used
    for number in range(bins.n_channels):
        code, bit = _bin_value(bins, number, 0.0)
        fill_bytes(plane_in(work, number), BLOCK, code)
        if bins.channels[number].n_entries == 0:
            fill_bytes(plane_in(work, bins.n_channels + number), BLOCK, bit)
    row_start, i = table.row_start + first, 0
    for start in range(row_start[0], row_start[n_rows], SIFTED):
        found = sift(used, table.stored_column + start, row_start[n_rows] - start)
        while found:
            at, found = start + lowest_bit(found), found & (found - 1)
            slot, i = slot_of(used, table.stored_column[at]), row_holding(row_start, i, at)
            if slot != UNUSED:
                x = read_value(table.start + at * table.row_stride, table.kind)
                for number in range(bins.channel_start[slot], bins.channel_start[slot + 1]):
                    plane_in(work, number)[i], bit = _bin_value(bins, number, x)
                    if bins.channels[number].n_entries == 0:
                        plane_in(work, bins.n_channels + number)[i] = bit
    return 0
