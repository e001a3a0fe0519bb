"""The records of a dense index and of one thread's search. A *point* is float64, zero-padded to `width`."""

import numpy as np

from ...neighbors import Metric
from ...records import Pointer, Record, Step, record
from .vectors import PANEL

EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, COSINE, SQUARED = map(int, Metric)
TOP = 2**31 - 1  # above every score, key and row number
TILE = 6  # queries that share each load of a panel
BLOCK = min(
    2048, 64 * PANEL
)  # the most rows scanned before the limits are renewed. A panel has a bit of a word


@record
class Matrix(Record):
    start: int
    n_columns: int
    is_float32: int


@record
class Cell(Record):
    """A node of the tree: the rows `order[start:stop]`."""

    start: int
    stop: int
    middle: int  # where the right child starts; 0 in a leaf
    left: int  # the right child follows it; 0 in a leaf
    column: int  # the left child has the values up to `threshold`. -1 if no plane parts the children
    threshold: float
    radius: float  # of a leaf, about its centre
    scale: float  # a leaf's grid steps in a unit of length
    first_panel: int


@record
class Tree(Record):
    rows: Matrix
    width: int
    order: Pointer[np.int32]  # with a panel to spare
    cells: Pointer[Cell]
    n_cells: int
    frames: Pointer[np.float64]  # three points for each cell: its box's low and high corners, and its centre
    # A panel is PANEL int32 that start the rows' scores, then as many for each pair of int16 coordinates.
    panels: Pointer[np.int32]
    n_panels: int
    n_pairs: int
    block_panels: int
    fewest_rows: int  # a cell of at most this many rows is not cut by a plane
    most_rows: int  # and one of more always is
    metric: int
    norm: int  # what the grid estimates, and so the unit of a reach: EUCLIDEAN, MANHATTAN or CHEBYSHEV
    p: float
    levels: float  # no row is more grid steps than this from its leaf's centre
    root_columns: float
    has_fractions: int  # whether any value is not a whole number
    # A row at distance D lies within `D * per_distance + floor` in the norm. A row that is no further than
    # another, which lies within U in the norm, lies within `U * stretch + floor`.
    per_distance: float
    stretch: float
    floor: float
    ceiling: float  # distances beyond this length overflow, and so tie
    euclidean: Step
    measure: Step
    kth_bound: Step


@record
class Answers(Record):
    """With k > 0, a heap for each query, worst first. With k = 0, a list of all that lie within `radii`."""

    k: int
    distances: Pointer[np.float64]
    rows: Pointer[np.int64]  # in the list, from the top: the query, the row, and 32 bits of position
    next_copy: Pointer[np.int32]  # the next row that equals each row, or -1. Null if none is known
    radii: Pointer[np.float64]  # of the batch
    row_bits: int
    capacity: int
    n_found: int  # may pass `capacity`


@record
class Query(Record):
    number: int
    home: int  # the cell that is searched first
    home_start: int  # its rows, once they have been
    home_stop: int
    reach: float  # no row further than this, in the norm, can be in the answer
    per_reach: float
    is_whole: int  # whether it and all rows are whole numbers
    # A row numbered above `last_row` is of use only within `tie_reach`: further off, it can at best tie.
    last_row: int
    tie_reach: float
    n_pending: int
    n_settled: int  # times that its pending rows were measured
    due: int  # how many pending rows make it worth renewing the reach
    # How scores in the current leaf turn into lengths; see `grid.bounds`.
    unit: float
    shift: int
    base: float
    gain: float
    spread: float
    error: float
    limit: int  # the highest score that may be within reach
    n_hits: int  # panels of the current block that have such a score


@record
class Search(Record):
    tree: Tree
    answers: Answers
    source: Matrix
    stop: Pointer[np.int64]
    capacity: int  # queries in a batch
    queries: Pointer[Query]
    points: Pointer[np.float64]
    codes: Pointer[np.int16]  # `width` for each query: where it lies on the current leaf's grid
    active: Pointer[np.int32]  # for each depth, the queries that go into the cell there
    stack: Pointer[np.int64]
    scores: Pointer[np.int32]  # BLOCK for each query of a tile: the panels that were hit
    hit_panels: Pointer[np.int32]
    hit_bits: Pointer[np.int64]
    folded: Pointer[np.int32]
    # For each query, `room` rows that may be in the answer, then keys of their lower and upper bounds.
    pending: Pointer[np.int32]
    room: int
    listed_rows: Pointer[np.int32]
    listed_distances: Pointer[np.float64]
    walk: Step
    visit: Step
    scan: Step
    collect: Step
    narrow: Step
    settle: Step
    offer: Step
