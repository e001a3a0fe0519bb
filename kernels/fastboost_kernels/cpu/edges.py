"""Chooses bin edges. Both back ends use this: a GPU sends its sample to the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..bins import Bins
from ..boosting import Job, Rows
from ..forest import offsets
from ..records import Pointer, Record, record
from ..rules import weight_units
from .compiler import helper, kernel
from .memory import as_int
from .team import Team

SAMPLE_ROWS = 200_000
_SAMPLED_AT_ONCE, _SMALLEST_BATCH = 2**21, 2**16  # values


@record
class Tally(Record):
    """One column's distinct values. Rows that a sorted column lacks are zeros."""

    n_rows: int
    total_weight: int
    max_bins: int
    min_rows: int  # an edge with fewer rows on a side can never be a split
    value: Pointer[np.float64]
    weight: Pointer[np.int64]
    rows_through: Pointer[np.int64]
    n_missing: int


@helper
def _count_values(tally: Tally, ordered: Pointer[np.float64], units: Pointer[np.int64], n: int) -> int:
    value, weight, rows_through = tally.value, tally.weight, tally.rows_through
    n_zeros, zero_weight = tally.n_rows - n, tally.n_rows - n
    if units:
        zero_weight = tally.total_weight
        for i in range(n):
            zero_weight -= units[i]
    last, previous, rows, weight_so_far, i = -1, np.nan, 0, 0, 0
    while i < n or n_zeros:
        if n_zeros and not (i < n and ordered[i] < 0):
            x, row_weight, n_rows, n_zeros = 0.0, zero_weight, n_zeros, 0
        else:
            x, row_weight, n_rows = ordered[i], units[i] if units else 1, 1
            i += 1
        if x != x:
            break
        is_new = as_int(x != previous)
        last, previous, rows = last + is_new, x, rows + n_rows
        weight_so_far = (weight_so_far & (is_new - 1)) + row_weight
        value[last], weight[last], rows_through[last] = x, weight_so_far, rows
    tally.n_missing = tally.n_rows - rows
    return last + 1


@helper
def _place_edges(tally: Tally, n_values: int, edges: Pointer[np.float64]) -> int:
    """Heavy values get a bin each, and the light ones share the other bins evenly. Returns the bin count."""
    value, weight = tally.value, tally.weight
    heavy, light_bins, light_weight, n_runs = 0.0, tally.max_bins, 0, 0
    if n_values > tally.max_bins:
        heavy = np.inf
        for _ in range(20):  # setting heavy values aside lowers the bar for the rest
            n_heavy, light_weight, n_runs, was_heavy = 0, 0, 0, 1
            for i in range(n_values):
                is_heavy = as_int(weight[i] >= heavy)
                n_heavy += is_heavy
                light_weight += weight[i] & (is_heavy - 1)
                n_runs += was_heavy > is_heavy
                was_heavy = is_heavy
            settled = heavy < np.inf and light_bins == tally.max_bins - n_heavy
            light_bins = tally.max_bins - n_heavy
            if settled or light_bins <= 1:
                break
            heavy = light_weight / light_bins
    n_edges, filled = 0, 0
    for i in range(n_values - 1):
        if weight[i] < heavy:
            filled += weight[i]
            if weight[i + 1] >= heavy:  # a scrap between heavy values joins one, unless bins are plentiful
                closes = 2.0 * filled * light_bins >= light_weight or light_bins >= 4 * n_runs
                n_runs -= 1
            elif light_bins > 1 and (filled + 0.5 * weight[i + 1]) * light_bins >= light_weight:
                closes = True
            else:
                continue
            light_weight, filled = light_weight - filled, 0
            if not closes:
                continue
            light_bins -= 1
        n_left = tally.rows_through[i] + tally.n_missing
        n_right = tally.n_rows - tally.rows_through[i]
        if n_left >= tally.min_rows and n_right >= tally.min_rows and n_edges + 1 < tally.max_bins:
            middle = 0.5 * value[i] + 0.5 * value[i + 1]
            edges[n_edges] = (middle if value[i] <= middle < value[i + 1] else value[i]) + 0.0
            n_edges += 1
    edges[n_edges] = np.inf
    return n_edges + 1


@kernel
def find_edges(
    tally: Tally,
    ordered: Pointer[np.float64],
    units: Pointer[np.int64],
    start: Pointer[np.int64],
    n_columns: int,
    edges: Pointer[np.float64],
    n_bins: Pointer[np.int64],
) -> int:
    n_edges = 0
    for column in range(n_columns):
        first, n = start[column], start[column + 1] - start[column]
        n_values = _count_values(tally, ordered + first, units + first if units else units, n)
        n_bins[column] = _place_edges(tally, n_values, edges + n_edges)
        n_edges += n_bins[column]
    return n_edges


class Edges(NamedTuple):
    """Of some columns, laid end to end."""

    values: np.ndarray
    n_bins: np.ndarray


class EdgeFinder:
    """For columns of `n_rows` rows with integer weights `units` (or None)."""

    def __init__(self, job: Job, n_rows: int, units: np.ndarray | None) -> None:
        self._tally = Tally(
            n_rows=n_rows,
            total_weight=n_rows if units is None else int(units.sum()),
            max_bins=job.binning.max_bins,
            min_rows=min(job.growth.min_samples_leaf, n_rows) if n_rows == job.training.n_rows else 0,
            value=np.empty(n_rows),
            weight=np.empty(n_rows, np.int64),
            rows_through=np.empty(n_rows, np.int64),
        )

    def __call__(self, ordered: np.ndarray, units: np.ndarray | None, start: np.ndarray) -> Edges:
        """Column c has the sorted values `ordered[start[c] : start[c + 1]]`."""
        most = np.minimum(np.diff(start) + 1, self._tally.max_bins)
        edges, n_bins = np.empty(most.sum()), np.empty(len(most), np.int64)
        return Edges(
            edges[: find_edges(self._tally, ordered, units, start, len(most), edges, n_bins)], n_bins
        )


def sort_values(values: np.ndarray, units: np.ndarray | None) -> np.ndarray | None:
    """In place, along the last axis. Returns the values' `units` in their new order."""
    moved = None if units is None else units[values.argsort()]
    values.sort()
    return moved


def assemble_bins(job: Job, columns: np.ndarray, found: list[Edges]) -> Bins:
    """`found` covers these ascending columns. Any other numeric column has a single bin."""
    n_levels = job.binning.n_levels
    n_bins, is_found = np.maximum(n_levels, 1, dtype=np.int64), np.zeros(len(n_levels), bool)
    if found:
        n_bins[columns], is_found[columns] = np.concatenate([edges.n_bins for edges in found]), True
    start = offsets(n_bins)
    values = np.arange(start[-1]) - np.repeat(start[:-1], n_bins) + 0.5  # between the levels
    if found:
        values[np.repeat(is_found, n_bins)] = np.concatenate([edges.values for edges in found])
    values[start[1:] - 1] = np.inf
    return Bins(values, start, n_levels > 0)


def sample_positions(n_rows: int) -> np.ndarray | None:
    """One training row from each of SAMPLE_ROWS even stretches, at an offset that follows no period."""
    if n_rows <= SAMPLE_ROWS:
        return None
    bounds = np.arange(SAMPLE_ROWS + 1) * n_rows // SAMPLE_ROWS
    scattered = np.random.PCG64(0).random_raw(SAMPLE_ROWS) >> np.uint64(1)
    return (bounds[:-1] + scattered.astype(np.int64) % np.diff(bounds)).astype(np.int32)


def sampled(rows: Rows, to_device: Callable[[np.ndarray], Any] = np.asarray) -> Rows:
    """The training rows that edges are chosen from, however the table is stored."""
    positions = sample_positions(rows.n_rows)
    if positions is None:
        return rows
    sample = to_device(positions)
    index = sample if rows.index is None else rows.index[sample]
    return Rows(rows.table, index, rows.y[:1, sample], None if rows.weight is None else rows.weight[sample])


def dense_bins(
    job: Job, read: Callable[[np.ndarray], np.ndarray], weight: np.ndarray | None, team: Team
) -> Bins:
    """`read(columns)` gives the sampled rows as a new (columns, rows) array; `weight` is those rows'."""
    n_rows = min(job.training.n_rows, SAMPLE_ROWS)
    units = None if weight is None else weight_units(weight)[0]
    numeric = np.flatnonzero(job.binning.n_levels == 0)
    # Neighbours in a row-major table share a cache line, but the threads' batches must not add up to a copy.
    batch_size = int(np.clip(max(_SAMPLED_AT_ONCE // n_rows, len(numeric) // 8) // team.n_threads, 1, 8))
    batch_size = max(batch_size, _SMALLEST_BATCH // n_rows)

    def find(start: int, stop: int) -> list[Edges]:
        finder, found = EdgeFinder(job, n_rows, units), []
        for first in range(start, stop, batch_size):
            values = read(numeric[first : min(first + batch_size, stop)])
            found.append(finder(values, sort_values(values, units), np.arange(len(values) + 1) * n_rows))
        return found

    pieces = team.each_range(find, len(numeric), 8.0 * n_rows)
    return assemble_bins(job, numeric, [edges for piece in pieces for edges in piece])
