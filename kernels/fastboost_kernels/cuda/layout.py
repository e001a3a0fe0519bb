"""Sizes and allocates what the grower needs on the device."""

import cupy
import numpy as np

from ..boosting import Job
from ..cpu.binning import BYTE_CODES
from ..forest import offsets
from ..rules import Rules
from .binning import BinnedColumns
from .launch import Gpu
from .state import Entry, Feature, Fit, Node, Progress, Queued, Split
from .transfer import DeviceRecords, upload

POOL_BYTES = 2 * 2**30  # for the histograms that wait to be subtracted from
WAVE_SIZE = 1024  # the most nodes that one wave expands
_EAGER_CELLS = 2**25  # up to here a wave costs more in waiting than in rows, so guessing wrong is cheap


def _set_features(fit: Fit, binned: BinnedColumns, columns: np.ndarray, gpu: Gpu) -> None:
    features = np.zeros(max(len(columns), 1), Feature)
    features["column"][: len(columns)] = columns
    features["n_bins"] = n_bins = binned.bins.n_bins[features["column"]]
    features["is_categorical"] = binned.bins.is_categorical[features["column"]]
    features["is_wide"] = is_wide = n_bins >= BYTE_CODES
    features["codes_address"] = binned.addresses[features["column"]]
    features["bins_per_lane"] = n_bins // 32 + 1
    starts = offsets(np.where(n_bins < 32, n_bins // 4 * 4 + 4, 32 * features["bins_per_lane"]))
    features["first_cell"] = starts[:-1]
    narrow, tile = np.flatnonzero(~is_wide), gpu.shape.tile
    n_tiles = -(-len(narrow) // tile)
    fit.set(
        features=DeviceRecords(Feature, len(features)).set(features),
        n_features=len(features),
        n_cells=starts[-1],
        tiles=cupy.empty(n_tiles * fit.n_training * tile, np.uint8),
        tile_features=upload(np.append(narrow, np.full(-len(narrow) % tile, -1))),
        n_tiles=n_tiles,
        wide_features=upload(np.flatnonzero(is_wide)),
        n_wide=is_wide.sum(),
    )
    gpu.over_rows("binning.fill_tiles", fit.n_training, fit)


def _set_tree(fit: Fit, rules: Rules) -> None:
    """A split's children exist before it is expanded, so each expansion can add four nodes."""
    fit.is_capped = rules.max_leaves < min(fit.n_training // rules.min_rows, 2 ** min(rules.max_depth, 31))
    fit.max_expansions = rules.max_leaves * (3 if fit.is_capped else 1)
    max_nodes = 4 * fit.max_expansions + 3 if fit.is_capped else 2 * rules.max_leaves
    n_slots = max(POOL_BYTES // (24 * fit.n_cells), 4)
    is_pool_enough = fit.max_expansions < n_slots
    fit.wave_size = min(WAVE_SIZE, rules.max_leaves, n_slots if is_pool_enough else n_slots // 4)
    fit.n_lasting_slots = fit.max_expansions + 1 if is_pool_enough else n_slots - 2 * fit.wave_size
    fit.set(
        slots=cupy.empty(3 * fit.n_cells * (fit.n_lasting_slots if is_pool_enough else n_slots), np.int64),
        nodes=DeviceRecords(Node, max_nodes),
        splits=DeviceRecords(Split, max_nodes),
        words=cupy.empty(max_nodes * rules.n_words, np.int64),
        priorities=cupy.zeros(max_nodes),
        queue=DeviceRecords(Queued, rules.max_leaves + 2),
        eagerness=1.0 if fit.n_training * fit.n_features < _EAGER_CELLS else 0.5,
        partitions=DeviceRecords(Entry, fit.wave_size),
        builds=DeviceRecords(Entry, 2 * fit.wave_size),
        searches=DeviceRecords(Entry, 2 * fit.wave_size),
        offers=DeviceRecords(Split, 2 * fit.wave_size * fit.n_features),
        progress=DeviceRecords(Progress, 1),
    )


def make_fit(job: Job, binned: BinnedColumns, columns: np.ndarray, rules: Rules, gpu: Gpu) -> Fit:
    scores = cupy.empty((job.loss.n_outputs, job.n_rows))
    scores[:] = job.scores
    fit = Fit(
        n_training=job.training.n_rows,
        n_rows=job.n_rows,
        scores=scores,
        derivatives=cupy.empty(2 * job.n_rows),
        rows=cupy.empty(2 * job.training.n_rows, np.int32),
    )
    _set_features(fit, binned, columns, gpu)
    _set_tree(fit, rules)
    if rules.max_features < 1 or rules.max_interacting or rules.n_groups:
        fit.allowed = cupy.empty(2 * fit.wave_size * fit.n_features, np.uint8)
    n_warps = gpu.shape.threads // 32
    fit.n_level_keys = 2 ** int(binned.bins.n_bins[binned.bins.is_categorical].max(initial=1)).bit_length()
    if 8 * n_warps * fit.n_level_keys > gpu.shape.shared_bytes:
        n_searching = min(gpu.n_processors * n_warps, len(fit.offers.rows))  # at most a warp an offer
        fit.level_keys = cupy.empty(n_searching * fit.n_level_keys, np.int64)
    return fit
