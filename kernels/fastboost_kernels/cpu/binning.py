"""Turns a dense table into columns of bin numbers: the training rows, then the validation rows."""

import functools
from typing import NamedTuple

import numpy as np

from ..bins import Bins
from ..boosting import Job
from ..records import Pointer, Record, Step, record
from ..tables import Table, TableView
from .compiler import helper, kernel
from .edges import dense_bins, sampled
from .memory import as_int, copy_items, pointer_to
from .reading import read_column
from .simd import count_true, load, splat, store
from .team import Team

BYTE_CODES = 256
_BLOCK_ROWS = 512  # their cache lines in a row-major table stay close while its columns are read in turn


class DenseColumns(NamedTuple):
    bins: Bins
    has_missing: np.ndarray  # for each column, among the training rows
    codes: list[np.ndarray]  # uint8, or uint16 where the bins and NaN do not fit in a byte


@record
class Binner(Record):
    table: TableView
    index: Pointer[np.int32]
    read: Step
    edges: Pointer[np.float64]
    edge_start: Pointer[np.int64]
    codes: Pointer[np.int64]  # the address of each column's codes
    first_row: int  # where these rows start among the codes
    has_missing: Pointer[np.uint8]


@helper
def search_edges(edges: Pointer[np.float64], n_bins: int, x: float) -> int:
    below, span = 0, n_bins
    while span > 1:
        half = span >> 1
        below += half & -as_int(edges[below + half - 1] < x)
        span -= half
    return below if x == x else n_bins


@kernel
def bin_rows(binner: Binner, start: int, stop: int, scratch: Pointer[np.float64]) -> None:
    """A bin is a count of edges: first among every 16th edge, then within that run of 16."""
    padded, coarse, values = scratch, scratch + 272, scratch + 288
    while start < stop:
        count = min(_BLOCK_ROWS, stop - start)
        for column in range(binner.table.n_columns):
            binner.read(binner.table, column, binner.index, start, count, values)
            edges = binner.edges + binner.edge_start[column]
            n_bins = binner.edge_start[column + 1] - binner.edge_start[column]
            codes = pointer_to(binner.codes[column], np.uint8) + (binner.first_row + start)
            any_missing = False
            for i in range(count):
                any_missing |= values[i] != values[i]
            if any_missing:
                binner.has_missing[column] = 1
            if n_bins >= BYTE_CODES:
                wide_codes = pointer_to(binner.codes[column], np.uint16) + (binner.first_row + start)
                for i in range(count):
                    wide_codes[i] = search_edges(edges, n_bins, values[i])
            elif n_bins <= 2:
                edge = edges[0]
                for i in range(count):
                    codes[i] = as_int(values[i] > edge) if values[i] == values[i] else n_bins
            else:
                copy_items(padded, edges, n_bins)
                store(padded, n_bins, splat(np.inf, 16))
                for run in range(16):
                    coarse[run] = edges[min(16 * run + 15, n_bins - 1)]
                every_16th = load(coarse, 0, 16)
                for i in range(count):
                    x = values[i]
                    run = 16 * count_true(every_16th < x)
                    codes[i] = run + count_true(load(padded, run, 16) < x) if x == x else n_bins
        start += count


@kernel
def read_sample(
    binner: Binner, columns: Pointer[np.int64], width: int, n_rows: int, out: Pointer[np.float64]
) -> None:
    start = 0
    while start < n_rows:
        count = min(_BLOCK_ROWS, n_rows - start)
        for i in range(width):
            binner.read(binner.table, columns[i], binner.index, start, count, out + (i * n_rows + start))
        start += count


def read_values(table: Table, index: np.ndarray | None, n_rows: int, columns: np.ndarray) -> np.ndarray:
    """A new (columns, rows) array."""
    values = np.empty((len(columns), n_rows))
    read_sample(
        Binner(table=table.view, index=index, read=read_column), columns, len(columns), n_rows, values
    )
    return values


def find_bins(job: Job, team: Team) -> Bins:
    sample = sampled(job.training)
    read = functools.partial(read_values, sample.table, sample.index, sample.n_rows)
    return dense_bins(job, read, sample.weight, team)


def bin_into(binner: Binner, bins: Bins, n_rows: int, team: Team) -> None:
    binner.set(edges=bins.edges, edge_start=bins.edge_start)

    def bin_range(start: int, stop: int) -> None:
        bin_rows(binner, start, stop, np.empty(288 + _BLOCK_ROWS))

    team.each_range(bin_range, n_rows, 2.0 * binner.table.n_columns)


def bin_dense(job: Job, team: Team) -> DenseColumns:
    bins = find_bins(job, team)
    sizes = np.where(bins.n_bins < BYTE_CODES, 1, 2) * job.n_rows
    starts = np.cumsum(sizes + -sizes % 64) - (sizes + -sizes % 64)
    memory = np.empty(starts[-1] + sizes[-1], np.uint8)  # one block, so that it gets huge pages
    has_missing = np.zeros((2, len(sizes)), np.uint8)
    for part, rows in enumerate(job.parts):
        binner = Binner(
            table=rows.table.view,
            index=rows.index,
            read=read_column,
            codes=memory.ctypes.data + starts,
            first_row=part * job.training.n_rows,
            has_missing=has_missing[part],
        )
        bin_into(binner, bins, rows.n_rows, team)
    codes = [
        memory[start : start + size].view(np.uint8 if size == job.n_rows else np.uint16)
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)
    ]
    return DenseColumns(bins, has_missing[0], codes)
