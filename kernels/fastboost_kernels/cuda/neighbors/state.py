"""The constants and records that the neighbour kernels share with their launchers."""

import sys

import numpy as np

from ... import neighbors
from ...records import Pointer, Record, record

# A block of the filter scores a tile of queries by rows, a step of columns at a time.
FILTER_THREADS = 256
TILE_QUERIES = 128
TILE_ROWS = 256
STEP_COLUMNS = 32
STAGE_BYTES = 2 * STEP_COLUMNS * (TILE_QUERIES + TILE_ROWS)
MOST_STAGES = 4

MEASURE_THREADS = 128
QUEUE_ROWS = 512  # that a block gathers before it measures them
QUEUE_BYTES = 4 * QUEUE_ROWS + 8  # with two counters
WORD_ROWS = 64  # marks are read this many at a time

LARGEST_CODE = 2.0**15
SMALLEST_CODE = 2.0**-14  # float16's least normal number. Smaller values become 0
CODE_ROUNDING = 1.01 * 2.0**-11  # the excess covers float64's rounding, in the codes and in the bounds


@record
class Matrix(Record):
    """Rows in C order."""

    start: int
    n_rows: int
    n_columns: int
    is_float32: int
    order: Pointer[np.int32]  # the row at each position; null for all rows in turn
    divisors: Pointer[np.float64]  # for cosine, two for each row: its largest size, then the length left


@record
class Space(Record):
    """A value's code is `(value - centre) * scale`, clipped and rounded to float16."""

    metric: int
    p: float
    centre: Pointer[np.float64]
    scale: float
    per_distance: float  # a length in the filter's norm is at most this times a distance (or its root)...
    floor: float  # ...plus this
    flushed: float  # the most length that a row can lose to SMALLEST_CODE
    rounding: float  # of a float32 sum over the columns, as a share of its terms' sizes


@record
class Codes(Record):
    """Rows or queries as the filter reads them, by position."""

    values: Pointer[np.uint16]
    n_rows: int
    width: int  # the columns, padded with zeros to whole steps
    terms: Pointer[np.float32]  # half of a row's squared length; a query's limit
    lengths: Pointer[np.float64]  # of queries' codes
    points: Pointer[np.float64]  # (n_rows, n_columns): queries as they are measured


@record
class Round(Record):
    """A range of positions, and a bit for each pair of a query and a position that must be measured."""

    start: int  # a multiple of WORD_ROWS
    stop: int
    marks: Pointer[np.uint64]  # (n_queries, n_words), for whole tiles; null marks all
    n_words: int


@record
class Best(Record):
    """(n_queries, room). After each round, a query's first k are its nearest so far, in order."""

    distances: Pointer[np.float64]
    rows: Pointer[np.int32]
    k: int
    room: int  # 2 k + QUEUE_ROWS


@record
class Found(Record):
    """The pairs within their radii, in no order."""

    radii: Pointer[np.float64]
    distances: Pointer[np.float64]
    keys: Pointer[np.int64]  # a query above 32 bits of row
    capacity: int
    count: Pointer[np.int64]  # goes on past `capacity`


@record
class Count(Record):
    """`neighbors.Ballots`, and one call of `Voter.vote`."""

    values: int
    are_classes: int
    n_outputs: int
    n_columns: int
    weight: Pointer[np.float64]
    rows: Pointer[np.int64]
    says: Pointer[np.float64]
    by_distance: int
    n_queries: int
    k: int


DECLARED = neighbors.Metric, neighbors, sys.modules[__name__]
