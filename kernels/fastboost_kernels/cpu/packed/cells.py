"""Reads the cells that splits ask of a block of rows: in place where that is quick, or else from a copy."""

from typing import Any

import numpy as np

from ...packed import COLUMN_SHIFT
from ...records import Pointer, Record, Step, record
from ...tables import FLOAT32, FLOAT64, Table, TableView
from ..compiler import helper, kernel
from ..memory import as_int, fill_bytes, pointer_to
from ..reading import read_column, read_value
from ..simd import load, lowest_bit, splat, store, where
from .lanes import WIDTH, bits_of_mask, gather

MAX_BLOCK_ROWS = 2**15
FLOATS_IN_PLACE, DENSE_COPY, SPARSE_COPY, LOOKED_UP, FILTERED = range(5)
_FILTER_WORDS = 128  # for each wide sparse row: a bit for each stored column, modulo their number
_WIDEST_SPARSE_COPY = 2048


@record
class Block(Record):
    """It lies at the start of scratch memory. A cell is item `row * row_step + column * column_step`."""

    table: TableView
    first: int
    cells: Pointer[np.float64]
    kind: int
    row_step: int
    column_step: int


@record
class Reading(Record):
    load: Step  # (reading, table, first row, n_rows, block)
    read: Step  # (block, rows, the splits' `column` fields, count, out): it may overwrite `rows`
    read_column: Step
    copy_offset: int  # in bytes, from the block to the room for its copy or filters
    bytes_a_row: int  # of that room


@helper
def value_at(table: TableView, row: int, column: int) -> float:
    start, stride, kind = table.start + column * table.column_stride, table.row_stride, table.kind
    lookup = pointer_to(0, np.float64)
    if table.row_start:
        row, size = table.row_start[row], table.row_start[row + 1] - table.row_start[row]
        while size > 1:
            row += (size >> 1) * (table.stored_column[row + (size >> 1)] <= column)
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
def _room(reading: Reading, block: Any) -> Pointer[np.float64]:
    return pointer_to(pointer_to(block, np.uint8) + reading.copy_offset, np.float64)


@kernel
def _point(reading: Reading, table: TableView, first: int, n_rows: int, blocks: Pointer[Block]) -> int:
    block, shift = blocks[0], 2 if table.kind == FLOAT32 else 3
    block.table, block.first, block.kind = table, first, table.kind
    block.cells = pointer_to(table.start + first * table.row_stride, np.float64)
    block.row_step, block.column_step = table.row_stride >> shift, table.column_stride >> shift
    return 0


@kernel
def _copy_dense(reading: Reading, table: TableView, first: int, n_rows: int, blocks: Pointer[Block]) -> int:
    block = blocks[0]
    block.cells, block.kind = _room(reading, blocks), FLOAT64
    block.row_step, block.column_step = 1, n_rows
    for column in range(table.n_columns):
        reading.read_column(table, column, 0, first, n_rows, block.cells + column * block.column_step)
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
    block.table, block.first, block.cells = table, first, _room(reading, blocks)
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
def _gather_floats(
    block: Block, rows: Pointer[np.int32], fields: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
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
        out[i] = value_at(block.table, block.first + rows[i], max(fields[i], 0) >> COLUMN_SHIFT)
    return 0


@kernel
def _look_up_filtered(
    block: Block, rows: Pointer[np.int32], fields: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    words, places = pointer_to(block.cells, np.int32), pointer_to(out, np.int32)
    for i in range(0, count, WIDTH):
        word = _columns_at(fields, i) >> 5 & _FILTER_WORDS - 1
        store(places, 2 * i, load(rows, i, WIDTH) * _FILTER_WORDS + word)
    for i in range(0, count, WIDTH):
        found = bits_of_mask((gather(words, places + 2 * i) >> (_columns_at(fields, i) & 31) & 1) > 0)
        store(out, i, splat(0.0, WIDTH))
        while found:
            at, found = i + lowest_bit(found), found & (found - 1)
            out[at] = value_at(block.table, block.first + rows[at], max(fields[at], 0) >> COLUMN_SHIFT)
    return 0


def way_to_read(table: Table, n_steps: float) -> int:
    """For a forest in which a row takes this many steps."""
    view = table.view
    n_columns = view.n_columns
    if isinstance(table.source, np.ndarray) and view.kind <= FLOAT32 and table.source.flags.aligned:
        span = abs(view.row_stride) * MAX_BLOCK_ROWS + abs(view.column_stride) * n_columns
        if span < 2**33:  # bytes: items are counted in int32
            return FLOATS_IN_PLACE
    if table.is_sparse:
        return SPARSE_COPY if n_columns <= min(n_steps, _WIDEST_SPARSE_COPY) else FILTERED
    return DENSE_COPY if n_columns <= 2 * n_steps else LOOKED_UP


def reading_for(way: int, n_columns: int, copy_offset: int) -> Reading:
    load_block, read, bytes_a_row = {
        FLOATS_IN_PLACE: (_point, _gather_floats, 0),
        DENSE_COPY: (_copy_dense, _gather_floats, 8 * n_columns),
        SPARSE_COPY: (_copy_sparse, _gather_floats, 8 * n_columns),
        LOOKED_UP: (_point, _look_up, 0),
        FILTERED: (_make_filters, _look_up_filtered, 4 * _FILTER_WORDS),
    }[way]
    return Reading(
        load=load_block,
        read=read,
        read_column=read_column if way == DENSE_COPY else None,
        copy_offset=copy_offset,
        bytes_a_row=bytes_a_row,
    )
