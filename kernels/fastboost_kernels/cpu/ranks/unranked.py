"""Columns that are kept as floats. A threshold ranks them: 0 up to it, 1 above it, and 2 for NaN."""

import numpy as np

from ...records import Pointer
from ..binning import Binner
from ..compiler import helper, kernel
from ..memory import pointer_to
from ..shuffles import convert
from ..simd import LANES, lane, lane_numbers, load, splat, store, where
from .features import Feature
from .state import NO_RANK, Floats, Ints, Ranks

COPIED_ROWS = 512


@kernel
def copy_numbers(
    reader: Binner, features: Pointer[Feature], columns: Ints, count: int, n_rows: int, x: Floats
) -> int:
    """The features come with room and `rank_bytes`. Returns the first column with an infinity, or NO_RANK."""
    first_infinite = NO_RANK
    for first in range(0, n_rows, COPIED_ROWS):
        n = min(n_rows - first, COPIED_ROWS)
        for place in range(count):
            feature, has_missing, is_infinite = features[columns[place]], False, False
            reader.read(reader.table, columns[place], reader.index, first, n, x)
            narrow = pointer_to(feature.ranks, np.float32) + first
            wide = pointer_to(feature.ranks, np.float64)
            for i in range(n):
                has_missing, is_infinite = has_missing | (x[i] != x[i]), is_infinite | (abs(x[i]) == np.inf)
            if feature.rank_bytes == 4:
                for i in range(n):
                    narrow[i] = x[i]
            else:
                for i in range(n):
                    wide[first + i] = x[i]
            feature.is_unranked, feature.n_values, feature.values = 1, 2, wide
            feature.has_missing |= has_missing
            first_infinite = min(first_infinite, columns[place] if is_infinite else NO_RANK)
    return first_infinite


@helper
def take_numbers(column: Floats, rows: Ranks, n: int, out: Floats, step: int) -> None:
    """Up to three items past the end are written too."""
    i = 0
    while i < n:
        a, b, c, d = column[rows[i]], column[rows[i + 1]], column[rows[i + 2]], column[rows[i + 3]]
        out[0], out[step], out[2 * step], out[3 * step] = a, b, c, d
        i, out = i + 4, out + 4 * step


@helper
def gather_numbers(feature: Feature, rows: Ranks, n: int, out: Floats, step: int) -> None:
    if feature.rank_bytes == 4:
        take_numbers(pointer_to(feature.ranks, np.float32), rows, n, out, step)
    else:
        take_numbers(pointer_to(feature.ranks, np.float64), rows, n, out, step)


@helper
def extremes_of(x: Floats, n: int) -> tuple[float, float]:
    """Of the values that are not NaN."""
    low, high, i = splat(np.inf, LANES), splat(-np.inf, LANES), 0
    while i < n:
        some = where(lane_numbers(LANES) < n - i, load(x, i, LANES), np.nan)
        low, high, i = where(some < low, some, low), where(some > high, some, high), i + LANES
    least, most = np.inf, -np.inf
    for i in range(LANES):
        least, most = min(least, lane(low, i)), max(most, lane(high, i))
    return least, most


@helper
def rank_about(x: Floats, n: int, threshold: float, out: Ranks) -> None:
    i = 0
    while i < n:
        some = load(x, i, LANES)
        store(
            out,
            i,
            convert(where(some <= threshold, 0, where(some > threshold, 1, splat(2, LANES))), np.int32),
        )
        i += LANES
