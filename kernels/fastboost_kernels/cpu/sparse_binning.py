"""Turns CSR rows into sparse columns of bin numbers: the training rows, then the validation rows."""

from typing import NamedTuple

import numpy as np

from ..bins import Bins
from ..boosting import Job, Rows
from ..forest import offsets
from ..records import Pointer, Record, record
from ..rules import weight_units
from ..tables import TableView
from .binning import search_edges
from .compiler import kernel
from .edges import EdgeFinder, assemble_bins
from .reading import read_value
from .team import Team


class SparseColumns(NamedTuple):
    """Column c stores `rows` and `codes` at start[c]:start[c + 1], by ascending row. Other rows are zeros."""

    bins: Bins
    has_missing: np.ndarray
    zero_bin: np.ndarray
    start: np.ndarray
    rows: np.ndarray
    codes: np.ndarray


@record
class Transposer(Record):
    """Each stored value goes to place `cursor[column]` of the outputs that are not null."""

    cursor: Pointer[np.int64]
    is_kept: Pointer[np.uint8]
    values: Pointer[np.float64]
    rows: Pointer[np.int32]
    codes: Pointer[np.uint16]
    edges: Pointer[np.float64]
    edge_start: Pointer[np.int64]
    has_missing: Pointer[np.uint8]


@kernel
def transpose_rows(
    out: Transposer, table: TableView, index: Pointer[np.int32], start: int, stop: int, first_row: int
) -> None:
    for position in range(start, stop):
        row = index[position] if index else position
        for stored in range(table.row_start[row], table.row_start[row + 1]):
            column = table.stored_column[stored]
            x = read_value(table.start + stored * table.row_stride, table.kind)
            if x == 0 or not out.is_kept[column]:
                continue
            place = out.cursor[column]
            out.cursor[column] = place + 1
            if x != x and out.has_missing:
                out.has_missing[column] = 1
            if out.values:
                out.values[place] = x
            if out.rows:
                out.rows[place] = first_row + position
            if out.codes:
                first_edge = out.edge_start[column]
                out.codes[place] = search_edges(
                    out.edges + first_edge, out.edge_start[column + 1] - first_edge, x
                )


def _transpose(parts: list[Rows], **fields: np.ndarray | None) -> None:
    out, first_row = Transposer(**fields), 0
    for rows in parts:
        step = max(rows.n_rows * 2**22 // (rows.table.source.nnz + 1), 1)  # short calls let Ctrl-C in
        for start in range(0, rows.n_rows, step):
            transpose_rows(out, rows.table.view, rows.index, start, min(start + step, rows.n_rows), first_row)
        first_row += rows.n_rows


def _find_bins(job: Job, counts: np.ndarray, team: Team) -> Bins:
    is_kept = (counts >= job.growth.min_samples_leaf) & (job.binning.n_levels == 0)
    start, columns = offsets(counts * is_kept), np.flatnonzero(is_kept).tolist()
    units = None if job.training.weight is None else weight_units(job.training.weight)[0]
    values, rows = np.empty(start[-1]), None if units is None else np.empty(start[-1], np.int32)
    _transpose([job.training], cursor=start.copy(), is_kept=is_kept.view(np.uint8), values=values, rows=rows)

    def find(first: int, stop: int) -> list[np.ndarray]:
        finder = EdgeFinder(job, job.training.n_rows, units)
        spans = (slice(start[column], start[column + 1]) for column in columns[first:stop])
        return [
            finder(values[span], None if units is None or rows is None else units[rows[span]])
            for span in spans
        ]

    # Short columns are all Python, which threads would only slow.
    nanoseconds_each = 8.0 * len(values) / max(len(columns), 1)
    pieces = team.each_range(find, len(columns), nanoseconds_each * (nanoseconds_each > 50e3))
    return assemble_bins(job, dict(zip(columns, (edges for piece in pieces for edges in piece), strict=True)))


def bin_sparse(job: Job, team: Team) -> SparseColumns:
    n_columns = job.training.table.shape[1]
    counts, has_missing, is_kept = np.zeros(n_columns, np.int64), *np.zeros((2, n_columns), np.uint8)
    is_kept[:] = 1
    _transpose([job.training], cursor=counts, is_kept=is_kept, has_missing=has_missing)
    bins = _find_bins(job, counts, team)
    is_kept[:] = 0
    is_kept[bins.usable_columns(has_missing)] = 1
    _transpose(job.parts[1:], cursor=counts, is_kept=is_kept)
    start = offsets(counts * is_kept)
    rows, codes = np.empty(start[-1], np.int32), np.empty(start[-1], np.uint16)
    _transpose(
        job.parts,
        cursor=start.copy(),
        is_kept=is_kept,
        rows=rows,
        codes=codes,
        edges=bins.edges,
        edge_start=bins.edge_start,
    )
    zero_bin = np.add.reduceat(bins.edges < 0, bins.edge_start[:-1], dtype=np.int64)
    return SparseColumns(bins, has_missing, zero_bin, start, rows, codes)
