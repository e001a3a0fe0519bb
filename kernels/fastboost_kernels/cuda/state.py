"""What the kernels share. `source.py` turns these records into C structs, so each is declared once."""

import numpy as np

from ..bins import GrownNode
from ..records import Pointer, Record, record

SETTLED, PENDING = 0, 1  # a pending node has a split, and children that have not yet been searched for theirs
NO_SLOT = -1
ENTRY_SHIFT = 44  # a list's counter holds its entries above this bit, and their total cost below


@record
class DeviceTable(Record):
    """Dense rows on the device."""

    columns: Pointer[np.int64]  # (n_columns, 4): start, stride in bytes, kind, look-up table or 0
    index: Pointer[np.int32]  # null for all rows
    n_rows: int


@record
class Feature(Record):
    column: int
    n_bins: int  # without the one for NaN
    is_categorical: int
    is_wide: int
    first_cell: int
    bins_per_lane: int  # see `cell_of`
    codes: Pointer[np.uint8]  # by row; uint16 if `is_wide`


@record
class Split(Record):
    gain: float
    feature: int
    bin: int  # or the key of the last level that goes left
    missing_left: int
    left_gradient: int
    left_hessian: int
    left_rows: int


@record
class Node(Record):
    parent: int
    left: int  # set as soon as a split is found; the split is part of the tree only if `is_kept`
    is_kept: int
    state: int
    depth: int
    key: int
    gradient: int
    hessian: int
    n_rows: int
    value: float
    lower: float
    upper: float
    slot: int
    start: int  # of its rows, in the row list of its depth's parity
    moved: int  # rows partitioned so far: to the left in the low half, to the right in the high half


@record
class Entry(Record):
    """A node in one of a wave's lists of work."""

    node: int
    offset: int  # the cost of the entries before it; in the search list, the slot to subtract, or NO_SLOT


@record
class Queued(Record):
    gain: float
    birth: int  # its number in best-first order, which breaks ties
    node: int


@record
class Progress(Record):
    """Zeroed between trees."""

    largest_gradient: int
    largest_hessian: int
    rough_sizes: int
    rough_hessians: int
    rough_squares: int
    n_drawn: int
    gradient_scale: float
    hessian_scale: float
    l2: float
    min_hessian: float
    noise: float
    n_nodes: int
    n_kept: int
    n_queued: int
    newest: int  # the last kept node
    n_expanded: int
    n_tickets: int  # this wave's, as are the counters of the three lists
    allowance: int
    partitions: int
    builds: int
    searches: int
    arrived: int


@record
class Fit(Record):
    n_training: int
    n_rows: int
    scores: Pointer[np.float64]  # (n_outputs, n_rows)
    derivatives: Pointer[np.float64]  # (n_rows, 2)
    rows: Pointer[np.int32]  # (2, n_training)
    features: Pointer[Feature]
    n_features: int  # at least one, which gives the root its sums
    tiles: Pointer[np.uint8]  # (n_tiles, n_training, TILE): the byte features by row
    tile_features: Pointer[np.int64]  # (n_tiles, TILE); -1 pads the last
    n_tiles: int
    wide_features: Pointer[np.int64]
    n_wide: int
    slots: Pointer[np.int64]  # (slots, 3, n_cells): gradients, hessians, counts
    n_cells: int
    n_lasting_slots: int  # later slots serve for one wave only
    nodes: Pointer[Node]
    splits: Pointer[Split]
    words: Pointer[np.int64]
    priorities: Pointer[np.float64]  # the least gain on a node's path; 0 once kept, or without a split
    queue: Pointer[Queued]
    is_capped: int  # whether max_leaves can bind
    max_expansions: int
    wave_size: int
    eagerness: float
    partitions: Pointer[Entry]
    builds: Pointer[Entry]
    searches: Pointer[Entry]
    offers: Pointer[Split]  # (searches, n_features)
    allowed: Pointer[np.uint8]  # (searches, n_features); null if all always are
    level_keys: Pointer[np.int64]  # for each warp; null if they fit in shared memory
    n_level_keys: int
    progress: Pointer[Progress]


@record
class Objective(Record):
    """A loss on the training or the validation rows."""

    kind: int
    n_outputs: int
    n_targets: int
    y: Pointer[np.float64]
    weight: Pointer[np.float64]
    n_rows: int
    first_row: int
    normalisers: Pointer[np.float64]
    given: Pointer[np.float64]
    quantiles: Pointer[np.float64]
    reported_deltas: Pointer[np.float64]
    slope: float
    delta: float


@record
class LossSum(Record):
    largest: int
    total: int
    scale: float


@record
class Output(Record):
    nodes: Pointer[GrownNode]
    words: Pointer[np.int64]
    tree_sizes: Pointer[np.int64]
    counters: Pointer[np.int64]  # nodes, words and trees written; trees whose gradients were not finite


@record
class Descent(Record):
    """A batch of rows, and the trees that `descent.cuh` takes them down."""

    steps: Pointer[np.int64]  # each node's float32 threshold, its used column and the way to its children
    column_bits: int
    n_used: int
    first_row: int
    n_rows: int
    spill: Pointer[np.float32]  # stands in for shared memory when the trees use too many columns


@record
class Walker(Record):
    """A forest as `predict.cu` reads it."""

    tree_start: Pointer[np.int64]
    child: Pointer[np.int64]  # the left one, counted through the whole forest
    threshold: Pointer[np.float64]
    missing_left: Pointer[np.uint8]
    category_start: Pointer[np.int64]
    category_words: Pointer[np.int64]
    value: Pointer[np.float64]
    leaf_width: int
    terms: Pointer[np.int64]  # (n_terms, 2): a tree's root and a place in its leaves, by output
    term_start: Pointer[np.int64]
    n_outputs: int
