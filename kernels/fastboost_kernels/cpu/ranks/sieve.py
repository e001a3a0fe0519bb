"""Finds the few sparse columns worth searching, in one flat pass over all stored values.

A split sets some stored values apart from the zeros: a column's lowest negatives, or its highest positives.
The values are listed in those orders, so a running sum of a node's words gives every split's gain.
"""

from collections.abc import Callable

import numpy as np

from ...forest import offsets
from ...records import Pointer
from ...tree_plan import GINI_RUNS, PACKED, SQUARED_WORDS
from ..compiler import helper, kernel, kernel_family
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
from .state import Ints, Sample, Sieve, Worker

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


@kernel_family([PACKED, GINI_RUNS, SQUARED_WORDS])
def sift_block(layout: int) -> Callable[..., int]:
    """Notes the block's greatest gain, and marks the columns that reach the leader's bar."""

    def body(worker: Worker, leader: Worker, block: int) -> int:
        sieve, sample, sums, bar = worker.task.sieve, leader.samples[0], worker.small, leader.bar
        words, second_words = leader.row_words, leader.row_words + worker.task.n_rows
        most, running, second, stop = splat(-1.0, LANES), 0, 0, sieve.block_start[block + 1]
        for first in range(sieve.block_start[block], stop, CHUNK):
            rows, flags, count = sieve.rows + first, sieve.flags + first, min(stop - first, CHUNK)
            for i in range(count):
                row, kept = rows[i], flags[i] >> 1
                sums[i] = running = (running & kept) + words[row]
                if layout != PACKED:
                    sums[CHUNK + i] = second = (second & kept) + second_words[row]
            for i in range(0, count, LANES):
                terms = add_terms(layout, sample, 0, load(sums, i, LANES), no_terms())
                if layout != PACKED:
                    terms = add_terms(layout, sample, 1, load(sums, CHUNK + i, LANES), terms)
                ends_tie = convert(load(flags, i, LANES), np.int64) & _ENDS_TIE > 0
                gains = where(
                    ends_tie & (lane_numbers(LANES) < count - i), gains_of(layout, sample, terms), -1.0
                )
                most, bits = where(gains > most, gains, most), mask_bits(gains >= bar)
                while bits:
                    place, bits = first + i + lowest_bit(bits), bits & (bits - 1)
                    leader.is_promising[count_below(sieve.column_start, sieve.n_columns, place + 1) - 1] = 1
        leader.block_gains[block] = float_from_bits(largest(bits_of(most)))
        return 0

    return body


@helper
def _spread_words(worker: Worker, sample: Sample, mask: int) -> None:
    rows = worker.tree.rows + sample.start
    for number in range(sample.n_planes):
        plane, by_row = sample.planes[number], worker.row_words + number * worker.task.n_rows
        for i in range(plane.start, plane.stop):
            by_row[rows[i]] = plane.words[i] & mask


@kernel
def search_sifted(worker: Worker, sample: Sample, n_drawn: int) -> int:
    """Search the columns with the greatest gain and, if they cannot have it, all that might do better."""
    task, sieve, is_promising, most = worker.task, worker.task.sieve, worker.is_promising, 0.0
    sift = task.sift_packed if sample.layout == PACKED else task.sift_pairs
    _spread_words(worker, sample, -1)
    worker.bar, is_shared = np.inf, worker.is_sharing and sieve.n_blocks >= _FEWEST_SHARED_BLOCKS
    if is_shared:
        task.share(worker, sift, worker, sieve.n_blocks)
    for block in range(sieve.n_blocks):
        if not is_shared:
            sift(worker, worker, block)
        most = max(most, worker.block_gains[block])
    worker.bar = most
    for attempt in range(2):
        for column in range(sieve.n_columns):
            is_promising[column] = 0 if attempt else sieve.has_missing[column]
        for block in range(sieve.n_blocks):
            if worker.block_gains[block] >= worker.bar:
                sift(worker, worker, block)
        for order in range(n_drawn):
            if is_promising[sample.drawn[order]]:
                task.search_column(worker, sample, order)
        if worker.best[0].gain >= most:
            break
        worker.bar = max(worker.best[0].gain, 0.0)
    _spread_words(worker, sample, 0)
    return 0
