"""Shares the features among the workers, and lays out their cells and candidates."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..forest import offsets
from ..pooling import ALONE, Pool
from ..records import Pointer, dtype_of, start_of
from .binning import BYTE_CODES, DenseColumns
from .bundling import Bundle, bundle_features
from .compiler import kernel
from .histogram import BYTE_STRIDE, add_byte_rows, add_sparse_rows, add_wide_rows
from .memory import pointer_to
from .sparse_binning import SparseColumns
from .state import CELL_BLOCK, Feature, Panel
from .team import Team
from .well_filled import is_well_filled

_PANEL_WIDTH = 32  # byte columns whose cells stay in cache together
_WIDE_PANEL_WIDTH = 8


class Share(NamedTuple):
    """What one worker collects and scans; see `Histograms`."""

    runs: np.ndarray
    n_bundled_runs: int
    folds: np.ndarray
    scanned: np.ndarray


class Group(NamedTuple):
    panels: np.ndarray
    n_cells: int
    shares: list[Share]  # one for each shard
    memory: list[np.ndarray]  # what the panels point to


def _aligned(n_cells: np.ndarray) -> np.ndarray:
    return -(-n_cells // CELL_BLOCK) * CELL_BLOCK


def _even_cuts(costs: np.ndarray, n_pieces: int) -> list[int]:
    ends = offsets(costs)
    inner = np.searchsorted(ends[1:] - costs / 2, np.arange(1, n_pieces) * ends[-1] / n_pieces)
    return [0, *inner.tolist(), len(costs)]


def _describe(table: DenseColumns | SparseColumns) -> np.ndarray:
    columns = table.bins.usable_columns(table.has_missing)
    features = np.zeros(len(columns), dtype_of(Feature))
    features["column"] = columns
    features["n_bins"] = n_bins = table.bins.n_bins[columns]
    features["is_categorical"] = is_categorical = table.bins.is_categorical[columns]
    features["n_cells"] = n_cells = _aligned(n_bins + 1)
    features["n_candidates"] = n_cells * (1 + (table.has_missing[columns] & ~is_categorical))
    features["n_codes"], features["stride"] = n_bins + 1, 1
    return features


@kernel
def interleave(columns: Pointer[np.int64], width: int, start: int, stop: int, out: Pointer[np.uint8]) -> None:
    while start < stop:
        block_stop = min(start + 1024, stop)
        for column in range(width):
            codes = pointer_to(columns[column], np.uint8)
            for row in range(start, block_stop):
                out[row * width + column] = codes[row]
        start = block_stop


class DenseLayout:
    def __init__(self, table: DenseColumns, n_training: int, team: Team, pool: Pool = ALONE) -> None:
        self.features = features = _describe(table)
        self._n_training, self._team = n_training, team
        codes = [table.codes[column] for column in features["column"]]
        self.bundles = bundle_features(codes, features["n_bins"], team, pool)
        self.n_pieces = len(self.bundles)
        self.updates_per_row = float(len(self.bundles))
        self.n_cells = sum(bundle.n_codes for bundle in self.bundles)
        features["is_wide"] = features["n_codes"] > BYTE_CODES
        features["implied_bin"] = features["n_bins"] - 1
        addresses = features["codes_address"]
        for bundle in self.bundles:
            addresses[bundle.features] = start_of(bundle.codes)
            if bundle.bin_of_code is not None:
                members = np.array(bundle.features)
                features["n_codes"][members] = bundle.n_codes
                features["bin_of_code_address"][members] = [start_of(bins) for bins in bundle.bin_of_code]
                features["implied_bin"][members] = [
                    np.bincount(bins)[:n_bins].argmax()  # the commonest bin needs no folds
                    for bins, n_bins in zip(bundle.bin_of_code, features["n_bins"][members], strict=True)
                ]

    def groups(self, n_groups: int, n_shards: int) -> list[Group]:
        n_codes = np.array([bundle.n_codes for bundle in self.bundles], np.int64)
        cuts = _even_cuts(n_codes + self._n_training // 16, n_groups)
        return [self._group(self.bundles[a:b], n_codes[a:b], n_shards) for a, b in pairwise(cuts)]

    def _group(self, bundles: list[Bundle], n_codes: np.ndarray, n_shards: int) -> Group:
        n_narrow = int((n_codes <= BYTE_CODES).sum())
        addresses = np.array([start_of(bundle.codes) for bundle in bundles], np.int64)
        cuts = (
            [*_even_cuts(np.ones(n_narrow, np.int64), -(-n_narrow // _PANEL_WIDTH))[:-1]] if n_narrow else []
        )
        cuts += [*range(n_narrow, len(bundles), _WIDE_PANEL_WIDTH), len(bundles)]
        by_row = np.empty(n_narrow * self._n_training, np.uint8)
        first_cells: list[int] = []
        panels, n_cells = [], 0
        for a, b in pairwise(cuts):
            if a < n_narrow:
                add, stride, codes = add_byte_rows, BYTE_STRIDE, by_row[a * self._n_training :]
                self._fill_panel(addresses[a:b], codes)
            else:
                add, stride, codes = (
                    add_wide_rows,
                    int(_aligned(n_codes[a:b].max())) + CELL_BLOCK,
                    by_row,
                )
            panels.append((add.address, start_of(codes), b - a, n_cells, stride, start_of(addresses[a:])))
            first_cells += range(n_cells, n_cells + stride * (b - a), stride)
            n_cells += stride * (b - a)
        runs = np.column_stack([np.array(first_cells, np.int64), _aligned(n_codes)])
        shares = []
        for a, b in pairwise(_even_cuts(n_codes, n_shards)):
            share, n_cells = self._share(bundles[a:b], runs[a:b], n_cells)
            shares.append(share)
        return Group(np.array(panels, dtype_of(Panel)), n_cells, shares, [addresses, by_row])

    def _fill_panel(self, addresses: np.ndarray, out: np.ndarray) -> None:
        width = len(addresses)
        self._team.each_range(
            lambda a, b: interleave(addresses, width, a, b, out), self._n_training, 0.7 * width
        )

    def _share(self, bundles: list[Bundle], runs: np.ndarray, end: int) -> tuple[Share, int]:
        """Bundled features get cells of their own from `end` on. Returns where those end, too."""
        first_cells, folds = self.features["first_cell"], [np.zeros((0, 2), np.int64)]
        for bundle, start in zip(bundles, runs[:, 0].tolist(), strict=True):
            if bundle.bin_of_code is None:
                first_cells[bundle.features[0]] = start
                continue
            members = self.features[bundle.features]
            own_starts = end + offsets(members["n_cells"])
            first_cells[bundle.features], end = own_starts[:-1], int(own_starts[-1])
            # By code, so that one fold rarely waits for the one before.
            code, member = np.nonzero(members["implied_bin"] != bundle.bin_of_code.T)
            folds.append(
                np.column_stack([start + code, own_starts[member] + bundle.bin_of_code[member, code]])
            )
        scanned = np.array(sorted(feature for bundle in bundles for feature in bundle.features), np.int64)
        runs = runs[np.argsort([bundle.bin_of_code is None for bundle in bundles], kind="stable")]
        return Share(runs, len(folds) - 1, np.concatenate(folds).astype(np.int32), scanned), end


@kernel
def spread_to_rows(
    features: Pointer[Feature],
    n_features: int,
    n_training: int,
    cursor: Pointer[np.int64],
    out: Pointer[np.uint32],
) -> None:
    """Advance each training row's cursor past its stored values, writing their cells unless `out` is null."""
    for number in range(n_features):
        feature = features[number]
        codes = pointer_to(feature.codes, np.uint16)
        for i in range(feature.n_stored if feature.stored_rows else n_training):
            row, code = (feature.stored_rows[i], codes[i]) if feature.stored_rows else (i, feature.codes[i])
            if row < n_training and code != feature.implied_bin:
                if out:
                    out[cursor[row]] = feature.first_cell + code
                cursor[row] += 1


def _fill_in(feature: np.void, table: SparseColumns) -> None:
    """Give a column a code for every row, and leave its commonest bin out of histograms, zero or not.

    The codes take the place of its row numbers.
    """
    stored = slice(*table.start[feature["column"] :][:2])
    rows, codes = table.rows[stored].copy(), table.rows[stored].view(np.uint8)[: table.n_rows]
    codes[:] = feature["implied_bin"]
    codes[rows] = table.codes[stored]
    counts = np.bincount(table.codes[stored], minlength=feature["n_codes"])[: feature["n_bins"]]
    counts[feature["implied_bin"]] += table.n_rows - feature["n_stored"]
    feature["implied_bin"], feature["n_stored"] = counts.argmax(), table.n_rows - counts.max()
    feature["codes_address"], feature["is_wide"], feature["stored_rows_address"] = start_of(codes), 0, 0


class SparseLayout:
    def __init__(self, table: SparseColumns, n_training: int, team: Team) -> None:
        self.features = features = _describe(table)
        self._n_training, self._team = n_training, team
        start = table.start[features["column"]]
        features["is_wide"] = 1
        features["implied_bin"] = table.zero_bin[features["column"]]
        features["codes_address"] = start_of(table.codes) + 2 * start
        features["stored_rows_address"] = start_of(table.rows) + 4 * start
        features["n_stored"] = table.start[features["column"] + 1] - start
        self.n_pieces = len(features)
        self.n_cells = int(features["n_codes"].sum())
        has_room = (features["n_codes"] <= BYTE_CODES) & (
            table.rows.itemsize * features["n_stored"] >= table.n_rows
        )
        full = np.flatnonzero(has_room & is_well_filled(features["n_stored"], table.n_rows)).tolist()
        team.each(lambda number: _fill_in(features[number], table), full, threaded=False)
        self.updates_per_row = 2 * int(features["n_stored"].sum()) / n_training  # scattered cells cost double

    def groups(self, n_groups: int, n_shards: int) -> list[Group]:
        cuts = _even_cuts(self.features["n_codes"] + 8 + self.features["n_stored"] // 12, n_groups)
        return self._team.each(lambda span: self._group(span[0], span[1], n_shards), list(pairwise(cuts)))

    def _group(self, first: int, stop: int, n_shards: int) -> Group:
        features = self.features[first:stop]
        shares, n_cells = [], 0
        for a, b in pairwise(_even_cuts(features["n_codes"] + 8, n_shards)):
            starts = offsets(features["n_cells"][a:b])
            features["first_cell"][a:b] = n_cells + starts[:-1]
            runs = np.array([[n_cells, starts[-1]]])
            shares.append(Share(runs, 0, np.zeros((0, 2), np.int32), np.arange(first + a, first + b)))
            n_cells += int(runs[0, 1])
        row_start = np.zeros(self._n_training + 2, np.int64)
        self._spread(features, row_start[2:], None)
        np.cumsum(row_start, out=row_start)
        cells = np.empty(row_start[-1], np.uint32)
        self._spread(features, row_start[1:], cells)
        panel = (add_sparse_rows.address, start_of(cells), 0, 0, 0, start_of(row_start))
        return Group(np.array([panel], dtype_of(Panel)), n_cells, shares, [row_start, cells])

    def _spread(self, features: np.ndarray, cursor: np.ndarray, out: np.ndarray | None) -> None:
        n_pieces = 1 + int(features["n_stored"].sum()) // 2**23  # short calls let Ctrl-C in
        for a, b in pairwise(_even_cuts(features["n_stored"], n_pieces)):
            if not self._team.stop[0]:
                spread_to_rows(features[a:b], b - a, self._n_training, cursor, out)


Layout = DenseLayout | SparseLayout
