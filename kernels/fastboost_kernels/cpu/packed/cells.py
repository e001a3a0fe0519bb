"""Reads the cells that splits ask of a block of rows: in place where that is quick, or else from a copy."""

from typing import Any

import numpy as np

from ...packed import COLUMN_SHIFT, MAX_COLUMNS
from ...records import Pointer, Record, Step, record
from ...tables import FLOAT32, FLOAT64, TableView
from ..compiler import helper, kernel
from ..memory import as_int, fill_bytes, pointer_to, prefetch
from ..reading import read_column, read_value
from ..shuffles import convert
from ..simd import bits_of, count_bits, lane_numbers, load, mask_bits, splat, store, where
from .lanes import EVERY_LANE, WIDTH, gather, keep, pick

LOOKED_UP = -1
MOST_ROWS, _FILTERED_ROWS = 2**15, 512  # in a block. Filtered rows must stay in cache to be searched
_FILTER_WORDS = 128  # for each wide sparse row: a bit for each stored column, modulo their number
_TILE_ROWS = 64  # as many as a cache line has bytes
NARROW, _WIDEST_SPARSE_COPY = 1024, 8192  # columns


@record
class Block(Record):
    """A cell is item `row * row_step + column * column_step` of `cells`, unless it is looked up."""

    kind: int  # FLOAT32, FLOAT64 or LOOKED_UP
    cells: Pointer[np.float64]
    row_step: int
    column_step: int
    table: TableView
    first: int
    true_column: Pointer[np.int32]


@record
class Reading(Record):
    load: Step  # (reading, table, first row, n_rows, block)
    look_up: Step  # as `gather_cells`
    read_column: Step  # null if dense tables are too wide to copy
    fewest_to_copy: int  # rows
    most_rows: int
    true_column: Pointer[np.int32]  # if set, nodes name positions in this, and every cell is looked up
    room_offset: int  # in bytes, from the block to the room for its copy or filters
    bytes_a_row: int  # of that room


@helper
def value_at(table: TableView, row: int, column: int) -> float:
    start, stride, kind = table.start + column * table.column_stride, table.row_stride, table.kind
    lookup = pointer_to(0, np.float64)
    if table.row_start:
        row, size = table.row_start[row], table.row_start[row + 1] - table.row_start[row]
        while size > 1:
            row += pick(table.stored_column[row + (size >> 1)] <= column, size >> 1, 0)
            size -= size >> 1
        if size == 0 or table.stored_column[row] != column:
            return 0.0
    elif table.columns:
        view = table.columns[column]
        start, stride, kind, lookup = view.start, view.stride, view.kind, view.lookup
    x = read_value(start + row * stride, kind)
    if lookup:
        return lookup[as_int(x)] if x >= 0 else np.nan
    return x


@helper
def _room(reading: Reading, blocks: Pointer[Block]) -> Pointer[np.float64]:
    return pointer_to(pointer_to(blocks, np.uint8) + reading.room_offset, np.float64)


@helper
def _copy_dense(reading: Reading, table: TableView, first: int, n_rows: int, out: Pointer) -> None:
    """By columns. In C order, that is done to a few rows at a time, while the next few are fetched."""
    item_size = table.column_stride
    is_by_rows = not bool(table.columns) and 0 < item_size <= 8 < table.row_stride
    tile = _TILE_ROWS if is_by_rows else n_rows
    for at in range(0, n_rows, tile):
        ahead = pointer_to(table.start + (first + at + tile) * table.row_stride, np.uint8)
        for column in range(table.n_columns):
            for line in range(item_size if is_by_rows else 0):
                prefetch(ahead, 64 * (column * item_size + line))
            count = min(n_rows - at, tile)
            reading.read_column(table, column, 0, first + at, count, out + (column * n_rows + at))


@kernel
def _load_any(reading: Reading, table: TableView, first: int, n_rows: int, blocks: Pointer[Block]) -> int:
    block, shift = blocks[0], 2 if table.kind == FLOAT32 else 3
    row_step, column_step = table.row_stride >> shift, table.column_stride >> shift
    is_floats = table.kind <= FLOAT32 and (table.row_stride | table.column_stride) & (1 << shift) - 1 == 0
    fits_int32 = abs(row_step) * n_rows + abs(column_step) * table.n_columns < 2**31
    if is_floats and fits_int32 and not table.columns and not table.row_start and not reading.true_column:
        block.kind, block.row_step, block.column_step = table.kind, row_step, column_step
        block.cells = pointer_to(table.start + first * table.row_stride, np.float64)
    elif reading.read_column and n_rows >= reading.fewest_to_copy:
        block.kind, block.cells, block.row_step, block.column_step = (
            FLOAT64,
            _room(reading, blocks),
            1,
            n_rows,
        )
        _copy_dense(reading, table, first, n_rows, block.cells)
    else:
        block.kind, block.table, block.first, block.true_column = LOOKED_UP, table, first, reading.true_column
    return 0


@kernel
def _copy_sparse(reading: Reading, table: TableView, first: int, n_rows: int, blocks: Pointer[Block]) -> int:
    block, cells = blocks[0], _room(reading, blocks)
    block.cells, block.kind, block.row_step, block.column_step = cells, FLOAT64, table.n_columns, 1
    fill_bytes(cells, n_rows * table.n_columns, 0)
    for row in range(first, first + n_rows):
        for at in range(table.row_start[row], table.row_start[row + 1]):
            cells[table.stored_column[at]] = read_value(table.start + at * table.row_stride, table.kind)
        cells = cells + table.n_columns
    return 0


@kernel
def _make_filters(reading: Reading, table: TableView, first: int, n_rows: int, blocks: Pointer[Block]) -> int:
    block = blocks[0]
    block.kind, block.table, block.first, block.cells = LOOKED_UP, table, first, _room(reading, blocks)
    words = pointer_to(block.cells, np.int32)
    fill_bytes(words, n_rows * _FILTER_WORDS, 0)
    for row in range(first, first + n_rows):
        for at in range(table.row_start[row], table.row_start[row + 1]):
            column = table.stored_column[at]
            words[column >> 5 & _FILTER_WORDS - 1] |= 1 << (column & 31)
        words = words + _FILTER_WORDS
    return 0


@helper
def _columns_at(fields: Pointer[np.int32], i: int) -> Any:
    """A leaf reads column 0."""
    field = load(fields, i, WIDTH)
    return where(field < 0, 0, field) >> COLUMN_SHIFT


@kernel
def gather_cells(
    block: Block, rows: Pointer[np.int32], fields: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    """For each row, the cell that a node's `column` field names. It overwrites `rows`."""
    cells, row_step, column_step = block.cells, block.row_step, block.column_step
    for i in range(0, count, WIDTH):
        store(rows, i, load(rows, i, WIDTH) * row_step + _columns_at(fields, i) * column_step)
    if block.kind == FLOAT32:
        for i in range(0, count, WIDTH):
            store(out, i, gather(pointer_to(cells, np.float32), rows + i))
    else:
        for i in range(0, count, WIDTH):
            store(out, i, gather(cells, rows + i))
    return 0


@kernel
def _look_up(
    block: Block, rows: Pointer[np.int32], fields: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    for i in range(count):
        column = max(fields[i], 0) >> COLUMN_SHIFT
        out[i] = value_at(
            block.table, block.first + rows[i], block.true_column[column] if block.true_column else column
        )
    return 0


@helper
def _search_rows(
    block: Block, hits: Pointer[np.int32], n_hits: int, fields: Pointer[np.int32], out: Pointer[np.float64]
) -> None:
    """A hit is `row << 16 | place`, of a row that is not empty. The searches step together, to overlap."""
    table, found, step = block.table, pointer_to(out, np.int64), 1
    row_start, stored = table.row_start + block.first, table.stored_column
    for i in range(n_hits):
        row = hits[i] >> 16
        found[hits[i] & 0xFFFF], step = row_start[row], max(step, row_start[row + 1] - row_start[row])
    while step > 1:
        step -= step >> 1
        for i in range(n_hits):
            place = hits[i] & 0xFFFF
            ahead = min(step, row_start[(hits[i] >> 16) + 1] - 1 - found[place])
            found[place] += pick(stored[found[place] + ahead] <= fields[place] >> COLUMN_SHIFT, ahead, 0)
    for i in range(n_hits):
        place = hits[i] & 0xFFFF
        x = read_value(table.start + found[place] * table.row_stride, table.kind)
        found[place] = pick(stored[found[place]] == fields[place] >> COLUMN_SHIFT, bits_of(x), 0)


@kernel
def _look_up_filtered(
    block: Block, rows: Pointer[np.int32], fields: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    """Most cells of a wide row are not stored, and its filter says so without a search."""
    words, places = pointer_to(block.cells, np.int32), pointer_to(out, np.int32)
    for i in range(0, count, WIDTH):
        word = _columns_at(fields, i) >> 5 & _FILTER_WORDS - 1
        store(places, 2 * i, load(rows, i, WIDTH) * _FILTER_WORDS + word)
    n_hits, lanes = 0, convert(lane_numbers(WIDTH), np.int32)
    for i in range(0, count, WIDTH):
        places[2 * i] = mask_bits((gather(words, places + 2 * i) >> (_columns_at(fields, i) & 31) & 1) > 0)
    for i in range(0, count, WIDTH):
        found = places[2 * i] & EVERY_LANE >> max(i + WIDTH - count, 0)
        store(out, i, splat(0.0, WIDTH))
        store(rows, n_hits, keep(load(rows, i, WIDTH) << 16 | lanes + i, found))
        n_hits += count_bits(found)
    _search_rows(block, rows, n_hits, fields, out)
    return 0


def whole_table(table: TableView) -> tuple[Block, Any]:
    """A block of every row, none of them copied, and the kernel that reads it."""
    block = Block()
    _load_any(Reading(), table, 0, table.n_rows, block.address)
    return block, _look_up if block.kind == LOOKED_UP else gather_cells


def searched_reading(has_filters: bool, room_offset: int) -> Reading:
    """Of sparse rows, whose cells are then LOOKED_UP."""
    return Reading(
        load=_make_filters if has_filters else _load_any,
        look_up=_look_up_filtered if has_filters else _look_up,
        most_rows=_FILTERED_ROWS,
        room_offset=room_offset,
        bytes_a_row=4 * _FILTER_WORDS * has_filters,
    )


def reading_for(n_columns: int, is_sparse: bool, n_steps: float, room_offset: int) -> Reading:
    """Rows are copied only if that costs less than looking up the cells of their `n_steps` steps."""
    reading = Reading(room_offset=room_offset, most_rows=MOST_ROWS)
    if is_sparse and n_columns <= min(NARROW + 4 * n_steps, _WIDEST_SPARSE_COPY):
        reading.set(load=_copy_sparse, bytes_a_row=8 * n_columns)
    elif is_sparse and n_columns <= MAX_COLUMNS:
        return searched_reading(True, room_offset)
    else:
        reading.set(load=_load_any, look_up=_look_up)
        if n_columns < min(12 * n_steps, NARROW + 4 * n_steps, MAX_COLUMNS):
            reading.set(
                read_column=read_column,
                fewest_to_copy=int(2 * n_columns / n_steps) + 1,
                bytes_a_row=8 * n_columns,
            )
    return reading
