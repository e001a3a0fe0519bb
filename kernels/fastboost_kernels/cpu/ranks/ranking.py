"""Ranks a table's columns, once for a whole fit."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...boosting import Rows
from ...growing import InfiniteValueError
from ...records import dtype_of, start_of
from ...tables import FLOAT32, INT8, INT16, UINT8, UINT16
from ..binning import BYTE_CODES, Binner, read_sample
from ..reading import read_column
from ..team import Team
from ..well_filled import is_well_filled
from . import dictionary, sorting
from .features import PADDING, Feature
from .sorting import SORTED_AT_ONCE, Sorter
from .unranked import COPIED_ROWS, copy_numbers

_LEAST_HASHED_ROWS = 2048  # fewer sort about as quickly
_HASHED_TOGETHER, _READ_TOGETHER = 64, 8  # columns: neighbours in a row-major table share cache lines
_READ_AT_ONCE = 2**23  # values, unless one column is longer
_LEAST_THREADED = 60_000  # values
_LEAST_COPIED = 2**17  # values, in one call
_FITS_FLOAT32 = np.isin(range(UINT8 + 1), [FLOAT32, INT16, INT8, UINT16, UINT8])


class Ranks(NamedTuple):
    features: np.ndarray  # a `Feature` for each column
    memory: Any  # what they point into


class _Ranking:
    def __init__(self, rows: Rows, n_levels: np.ndarray, team: Team) -> None:
        self._rows, self._n_rows, self._team = rows, rows.n_rows, team
        self.features = np.zeros(len(n_levels), dtype_of(Feature))
        self.features["n_values"] = n_levels
        self.memory: list[Any] = []
        self.first_infinite = [len(n_levels)]

    def _sorter(self, longest: int, n_rows: int) -> Sorter:
        return Sorter(self.features, n_rows, longest, self._team.stop)

    def _keep(self, sorter: Sorter) -> None:
        self.memory.append(sorter.memory)
        self.first_infinite.append(sorter.job.first_infinite)

    def _make_room(self, columns: np.ndarray, n_bytes: int) -> None:
        """One block gets huge pages, and an odd number of cache lines spreads a row over the cache's sets."""
        stride = (-(-n_bytes // 64) | 1) * 64
        self.memory.append(block := np.empty(len(columns) * stride + PADDING, np.uint8))
        self.features["ranks_address"][columns] = start_of(block) + stride * np.arange(len(columns))

    def _share_out(self, task: Any, columns: np.ndarray, n_values: int, most: int) -> list[Any]:
        n_threads = min(self._team.n_threads, 1 + n_values // _LEAST_THREADED)
        n_pieces = min(n_threads * -(-len(columns) // (most * n_threads)), len(columns))
        cuts = [len(columns) * piece // n_pieces for piece in range(n_pieces + 1)]
        return self._team.each(task, [columns[a:b] for a, b in pairwise(cuts)], n_threads > 1)

    def rank_dense(self, needs_order: bool) -> None:
        reader = Binner(table=self._rows.table.view, index=self._rows.index, read=read_column)
        self.features["n_stored"] = self._n_rows
        if self._n_rows >= _LEAST_HASHED_ROWS:
            self._hash(reader, np.flatnonzero(self.features["n_values"] < BYTE_CODES))
        if not needs_order:
            self._copy(reader, np.flatnonzero((self.features["rank_bytes"] | self.features["n_values"]) == 0))
        self._sort(reader, np.flatnonzero(self.features["rank_bytes"] == 0))

    def _copy(self, reader: Binner, numeric: np.ndarray) -> None:
        """Keeps columns as they are, in the narrowest floats that hold them."""
        view: Any = self._rows.table.view
        features = self.features
        kinds = view.columns["kind"] if view.columns_address else np.full(len(features), view.kind)
        is_narrow = _FITS_FLOAT32[kinds]
        if view.columns_address:
            is_narrow &= view.columns["lookup_address"] == 0

        def copy(columns: np.ndarray) -> None:
            self.first_infinite.append(
                copy_numbers(reader, features, columns, len(columns), self._n_rows, np.empty(COPIED_ROWS))
            )

        copy_numbers.compile()
        width = max(_HASHED_TOGETHER // 4, _LEAST_COPIED // self._n_rows)
        for n_bytes, columns in (4, numeric[is_narrow[numeric]]), (8, numeric[~is_narrow[numeric]]):
            if len(columns):
                features["rank_bytes"][columns] = n_bytes
                self._make_room(columns, n_bytes * self._n_rows)
                self._share_out(copy, columns, len(columns) * self._n_rows // 4, width)

    def _hash(self, reader: Binner, candidates: np.ndarray) -> None:
        """Ranks the distinct values of the columns that have few, and leaves the other columns alone."""

        def rank(columns: np.ndarray) -> None:
            columns, values = dictionary.encode(reader, self.features, columns, self._n_rows, self._team.stop)
            if not len(columns):
                return
            addresses, rank_of = self.features["ranks_address"], np.empty(values.shape, np.uint8)
            codes, sorter = addresses[columns], self._sorter(BYTE_CODES, BYTE_CODES)
            addresses[columns] = start_of(rank_of) + BYTE_CODES * np.arange(len(columns))
            sorter.rank(columns, values, BYTE_CODES * np.arange(len(columns) + 1))
            addresses[columns] = codes
            dictionary.translate(codes, len(codes), self._n_rows, rank_of)
            self._keep(sorter)

        if len(candidates):
            for kernel in dictionary.KERNELS:
                kernel.compile()
            self._make_room(candidates, self._n_rows)
            self._share_out(rank, candidates, len(candidates) * self._n_rows // 4, _HASHED_TOGETHER)
            if not self.features["rank_bytes"].any():
                self.memory.clear()

    def _sort(self, reader: Binner, unranked: np.ndarray) -> None:
        n_rows = self._n_rows
        waiting: list[tuple[Sorter, np.ndarray]] = []  # used again, to spare the page faults
        width = max(min(_READ_TOGETHER, _READ_AT_ONCE // n_rows), 4 * SORTED_AT_ONCE // n_rows, 1)

        def rank(columns: np.ndarray) -> None:
            try:
                sorter, room = waiting.pop()
            except IndexError:
                sorter, room = self._sorter(n_rows, n_rows), np.empty((min(width, len(unranked)), n_rows))
            read_sample(reader, columns, len(columns), n_rows, room)
            sorter.rank(columns, room, n_rows * np.arange(len(columns) + 1))
            self._keep(sorter)
            waiting.append((sorter, room))

        if len(unranked):
            read_sample.compile()
            n_ranks = max(n_rows, int(self.features["n_values"].max()) + 1)
            self._make_room(unranked, n_rows * np.min_scalar_type(n_ranks - 1).itemsize)
            self._share_out(rank, unranked, len(unranked) * n_rows, width)

    def rank_sparse(self) -> None:
        source, index = self._rows.table.source, self._rows.index
        stored = (source if index is None else source[index]).tocsc()
        stored.eliminate_zeros()
        start, n_stored = stored.indptr.astype(np.int64), stored.nnz
        rows, ranks = (np.empty(n_stored + PADDING // 4, np.int32) for _ in range(2))
        rows[:n_stored], rows[n_stored:] = stored.indices, 0
        self.memory += [rows, ranks]
        self.features["rows_address"] = start_of(rows) + 4 * start[:-1]
        self.features["ranks_address"] = start_of(ranks) + 4 * start[:-1]
        self.features["column"] = np.arange(len(self.features))
        self.features["n_stored"] = lengths = np.diff(start)
        work = start + np.arange(len(start))

        def rank(low: int, high: int) -> None:
            first, stop = work.searchsorted([low, high])
            if first < stop:
                sorter = self._sorter(lengths[first:stop].max(), self._n_rows)
                x = stored.data[start[first] : start[stop]].astype(np.float64, copy=False)
                sorter.rank(np.arange(first, stop), x, start[first : stop + 1] - start[first])
                self._keep(sorter)

        def fill_in(column: int) -> None:
            feature, span = self.features[column], slice(start[column], start[column + 1])
            self.memory.append(row_ranks := np.full(self._n_rows, feature["zero_rank"], np.uint16))
            row_ranks[rows[span]], feature["row_ranks_address"] = ranks[span], start_of(row_ranks)

        self._team.each_range(rank, int(work[-1]), 6.0)
        is_full = is_well_filled(lengths, self._n_rows) & (self.features["n_values"] < 2**16)
        self._team.each(fill_in, np.flatnonzero(is_full).tolist(), threaded=False)


def rank_columns(rows: Rows, n_levels: np.ndarray, team: Team, needs_order: bool = True) -> Ranks:
    """Random thresholds do not need the values' order, so columns of many values can go unranked."""
    for kernel in sorting.KERNELS:
        kernel.compile()
    ranking = _Ranking(rows, n_levels, team)
    if rows.table.is_sparse:
        ranking.rank_sparse()
    else:
        ranking.rank_dense(needs_order)
    if (column := min(ranking.first_infinite)) < len(n_levels):
        raise InfiniteValueError(column)
    return Ranks(ranking.features, ranking.memory)
