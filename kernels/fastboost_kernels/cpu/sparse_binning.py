"""Turns CSR rows into sparse columns of bin numbers: the training rows, then the validation rows."""

from itertools import pairwise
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
from .edges import EdgeFinder, Edges, assemble_bins, sampled, sort_values
from .reading import read_value
from .team import Team

_LEAST_PIECE = 100_000  # stored values


class SparseColumns(NamedTuple):
    """Column c stores `rows` and `codes` at start[c]:start[c + 1], by ascending row. Other rows are zeros."""

    bins: Bins
    has_missing: np.ndarray
    zero_bin: np.ndarray
    start: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    n_rows: int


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


class _Transposition:
    """Threads each take a piece of the rows, and write after those of the pieces before."""

    def __init__(self, job: Job, team: Team) -> None:
        self._team, n_columns = team, job.training.table.shape[1]
        self._pieces: list[tuple[Rows, int, range]] = []
        for rows, first_row in zip(job.parts, (0, job.training.n_rows), strict=False):
            n_pieces = int(
                np.clip(rows.table.source.nnz // (_LEAST_PIECE + 16 * n_columns), 1, team.n_threads)
            )
            cuts = [rows.n_rows * piece // n_pieces for piece in range(n_pieces + 1)]
            self._pieces += [(rows, first_row, range(a, b)) for a, b in pairwise(cuts)]
        self.n_training = sum(first_row == 0 for _, first_row, _ in self._pieces)
        self.counts = np.zeros((len(self._pieces), n_columns), np.int64)
        self.has_missing = np.zeros(n_columns, np.uint8)
        self._run(self.counts, is_kept=np.ones(n_columns, np.uint8))

    def starts(self, n_pieces: int, is_kept: np.ndarray) -> np.ndarray:
        return offsets(self.counts[:n_pieces].sum(axis=0) * is_kept)

    def write(self, n_pieces: int, is_kept: np.ndarray, **outputs: np.ndarray | None) -> None:
        counts = self.counts[:n_pieces]
        cursors = counts.cumsum(axis=0) - counts + self.starts(n_pieces, is_kept)[:-1]
        self._run(cursors, is_kept=is_kept.view(np.uint8), **outputs)

    def _run(self, cursors: np.ndarray, **fields: np.ndarray | None) -> None:
        def run_piece(number: int) -> None:
            rows, first_row, span = self._pieces[number]
            out = Transposer(
                cursor=cursors[number], has_missing=None if first_row else self.has_missing, **fields
            )
            step = max(rows.n_rows * 2**22 // (rows.table.source.nnz + 1), 1)  # short calls let Ctrl-C in
            for start in span[::step]:
                if not self._team.stop[0]:
                    transpose_rows(
                        out, rows.table.view, rows.index, start, min(start + step, span.stop), first_row
                    )

        transpose_rows.compile()
        self._team.each(run_piece, range(len(cursors)))


def _find_bins(job: Job, columnwise: _Transposition, team: Team) -> Bins:
    sample, least_stored = sampled(job.training), job.growth.min_samples_leaf
    if sample is not job.training:
        columnwise, least_stored = _Transposition(job._replace(training=sample, validation=None), team), 1
    n_pieces = columnwise.n_training
    counts = columnwise.counts[:n_pieces].sum(axis=0)
    is_kept = (counts >= least_stored) & (job.binning.n_levels == 0)
    columns = np.flatnonzero(is_kept)
    start = offsets(counts[columns])
    units = None if sample.weight is None else weight_units(sample.weight)[0]
    values, rows = np.empty(start[-1]), None if units is None else np.empty(start[-1], np.int32)
    columnwise.write(n_pieces, is_kept, values=values, rows=rows)
    stored_units = None if units is None else units[rows]

    def sort(first: int, stop: int) -> None:
        for a, b in pairwise(start[first : stop + 1].tolist()):
            if stored_units is None:
                values[a:b].sort()
            else:
                stored_units[a:b] = sort_values(values[a:b], stored_units[a:b])

    def find(first: int, stop: int) -> Edges:
        return EdgeFinder(job, sample.n_rows, units)(values, stored_units, start[first : stop + 1])

    nanoseconds_each = 4.0 * len(values) / max(len(columns), 1)
    # Sorting short columns is all Python, which threads would only slow.
    team.each_range(sort, len(columns), nanoseconds_each * (nanoseconds_each > 10e3))
    return assemble_bins(job, columns, team.each_range(find, len(columns), nanoseconds_each))


def bin_sparse(job: Job, team: Team) -> SparseColumns:
    columnwise = _Transposition(job, team)
    bins, has_missing = _find_bins(job, columnwise, team), columnwise.has_missing
    n_pieces, is_kept = len(columnwise.counts), np.zeros(len(has_missing), bool)
    is_kept[bins.usable_columns(has_missing)] = True
    start = columnwise.starts(n_pieces, is_kept)
    rows, codes = np.empty(start[-1], np.int32), np.empty(start[-1], np.uint16)
    columnwise.write(n_pieces, is_kept, rows=rows, codes=codes, edges=bins.edges, edge_start=bins.edge_start)
    zero_bin = np.add.reduceat(bins.edges < 0, bins.edge_start[:-1], dtype=np.int64)
    return SparseColumns(bins, has_missing, zero_bin, start, rows, codes, job.n_rows)
