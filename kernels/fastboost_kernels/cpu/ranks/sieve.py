"""Finds the few sparse columns worth searching, in one flat pass over all stored values.

A split sets some stored values apart from the zeros: a column's lowest negatives, or its highest positives.
The values are listed in those orders, so a running sum of a node's words gives every split's gain.
"""

import numpy as np

from ...forest import offsets
from ...records import Pointer
from ..compiler import helper, kernel
from ..memory import fill_bytes, pointer_to
from ..shuffles import convert
from ..simd import (
    LANES,
    bits_of,
    float_from_bits,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    mask_bits,
    splat,
    where,
)
from .features import Feature
from .gains import add_terms, gains_of, no_terms
from .gather import count_below
from .state import PACKED, Ints, Sample, Sieve, Worker

CHUNK = 512
_BLOCK = 4096  # of stored values, in whole columns
_FEWEST_SHARED_BLOCKS = 32
_CONTINUES, _ENDS_TIE = -2, 1  # flags. Shifted right, the first is a mask


@kernel
def _list_values(sieve: Sieve, features: Pointer[Feature], n_columns: int, places: Ints) -> int:
    for column in range(n_columns):
        feature, first, stop = features[column], sieve.column_start[column], sieve.column_start[column + 1]
        if first == stop:
            continue
        ranks, n_values, zero = pointer_to(feature.ranks, np.int32), feature.n_values, feature.zero_rank
        fill_bytes(places, n_values, 0)
        for i in range(feature.n_stored):
            places[ranks[i]] += 1
        start = first
        for step in range(n_values):
            rank = step if step < zero else n_values - 1 - (step - zero)
            count, places[rank] = places[rank], start
            if count:
                sieve.flags[start] &= ~_CONTINUES if step == 0 or step == zero else -1
                start += count
                sieve.flags[start - 1] |= _ENDS_TIE
        for i in range(feature.n_stored):
            sieve.rows[places[ranks[i]]] = feature.rows[i]
            places[ranks[i]] += 1
    return 0


def make_sieve(features: np.ndarray) -> Sieve:
    """Columns with NaN are not listed: they are always searched."""
    column_start = offsets(features["n_stored"] * (1 - features["has_missing"]))
    n_listed = int(column_start[-1])
    block_start = np.unique([*column_start[column_start.searchsorted(range(0, n_listed, _BLOCK))], n_listed])
    sieve = Sieve(
        rows=np.empty(n_listed, np.int32),
        flags=np.full(n_listed + LANES, _CONTINUES, np.int8),
        column_start=column_start,
        has_missing=features["has_missing"].astype(np.uint8),
        n_columns=len(features),
        block_start=block_start,
        n_blocks=len(block_start) - 1,
    )
    _list_values(sieve, features, len(features), np.empty(features["n_values"].max(), np.int64))
    return sieve


@helper
def _sift(worker: Worker, leader: Worker, block: int, bar: float) -> float:
    """The block's greatest gain. Marks the columns that reach `bar`."""
    sieve, sample, words, sums = worker.task.sieve, leader.samples[0], leader.row_words, worker.small
    most, running, stop = splat(-1.0, LANES), 0, sieve.block_start[block + 1]
    for first in range(sieve.block_start[block], stop, CHUNK):
        rows, flags, count = sieve.rows + first, sieve.flags + first, min(stop - first, CHUNK)
        for i in range(count):
            sums[i] = running = (running & flags[i] >> 1) + words[rows[i]]
        for i in range(0, count, LANES):
            gains = gains_of(PACKED, sample, add_terms(PACKED, sample, 0, load(sums, i, LANES), no_terms()))
            is_cut = (convert(load(flags, i, LANES), np.int64) & _ENDS_TIE > 0) & (
                lane_numbers(LANES) < count - i
            )
            gains = where(is_cut, gains, -1.0)
            most, bits = where(gains > most, gains, most), mask_bits(gains >= bar)
            while bits:
                column = (
                    count_below(sieve.column_start, sieve.n_columns, first + i + lowest_bit(bits) + 1) - 1
                )
                leader.is_promising[column], bits = 1, bits & (bits - 1)
    return float_from_bits(largest(bits_of(most)))


@kernel
def sift_block(worker: Worker, leader: Worker, block: int) -> int:
    leader.block_gains[block] = _sift(worker, leader, block, leader.bar)
    return 0


@kernel
def search_sifted(worker: Worker, sample: Sample, n_drawn: int) -> int:
    """Search the columns with the greatest gain. If they cannot have it, search all that might do better."""
    task, sieve, is_promising, most = worker.task, worker.task.sieve, worker.is_promising, 0.0
    rows, words = worker.tree.rows + sample.start, sample.planes[0].words
    for i in range(sample.n_rows):
        worker.row_words[rows[i]] = words[i]
    worker.bar, is_shared = np.inf, worker.is_sharing and sieve.n_blocks >= _FEWEST_SHARED_BLOCKS
    if is_shared:
        task.share(worker, task.sift_block, worker, sieve.n_blocks)
    for block in range(sieve.n_blocks):
        if not is_shared:
            task.sift_block(worker, worker, block)
        most = max(most, worker.block_gains[block])
    worker.bar = most
    for attempt in range(2):
        for column in range(sieve.n_columns):
            is_promising[column] = 0 if attempt else sieve.has_missing[column]
        for block in range(sieve.n_blocks):
            if worker.block_gains[block] >= worker.bar:
                task.sift_block(worker, worker, block)
        for order in range(n_drawn):
            if is_promising[sample.drawn[order]]:
                task.search_column(worker, sample, order)
        if worker.best[0].gain >= most:
            break
        worker.bar = max(worker.best[0].gain, 0.0)
    for i in range(sample.n_rows):
        worker.row_words[rows[i]] = 0
    return 0
