"""The records that the rank grower's kernels share with their launchers."""

import sys

import numpy as np

from ... import packed, stagewise, tree_plan
from ...growing import Search
from ...records import Pointer, Record, record

Ints = Pointer[np.int64]
Floats = Pointer[np.float64]
Ranks = Pointer[np.int32]

MOST_POSITIONS = 2**29  # nodes are numbered in 32 bits
MOST_TEAM_THREADS = 512  # in a block: each may then have 128 registers
SMALL_ROWS = 256  # a warp takes a node of up to this many
USUAL_CELLS = 1026  # of a histogram: the finest buckets, and two more
SHARED_HEAD = 512  # bytes for pooling values, before the room for histograms and keys
DESK_WORDS, TEAM_LEVELS = 4, 3  # the grid, a node's team, and a column's
# Of the structs in tree.cuh, which only kernels read.
NODE_WORDS, PLANE_WORDS, LEVEL_WORDS, SWEEP_WORDS, SCALE_WORDS = 19, 4, 5, 13, 7
LEAVES, DETAILS, SETS, POINTS = range(4)  # what a packed tree counts


@record
class RankedColumn(Record):
    """A value's rank is its place among the distinct values, a category's its level, and NaN's `n_values`."""

    ranks: Ranks
    keys: Ints  # the distinct values' order keys, with NaN last; null for a category
    n_values: int
    has_missing: int


@record
class Tree(Record):
    seed: int
    root_draw: int  # which of the seed's draws is the root's key
    y: Floats  # (n_outputs, n_rows)
    weight: Floats  # for each row; null if all are 1
    is_whole: int  # the weights are small whole numbers, and so their own units
    columns: Ranks  # null for all
    hessians: Floats
    total_weight: float
    n_waiting: int  # splits on trial, in best-first growth


@record
class Wave(Record):
    """Nodes that are visited together. Large ones fill a queue from its front, small ones from its back."""

    n_large: int
    n_small: int
    n_rows: int  # of the large
    n_seated: int
    n_large_taken: int
    n_small_taken: int


@record
class Tally(Record):
    n_nodes: int
    pool_used: int  # past `pool_size` if the trees must be grown again


@record
class Task(Record):
    """A batch of trees. Tree t has the positions from `t * n_rows` in the arrays that are by position."""

    n_rows: int
    n_outputs: int
    n_values: int
    class_bits: int
    criterion: int
    layout: int
    may_pack: int
    is_best_first: int
    search: int
    exact_size: int
    fewest_buckets: int
    most_buckets: int
    max_features: int
    max_depth: int
    max_leaves: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_share: float
    min_gain: float
    ccp_alpha: float
    n_points: int

    n_columns: int  # of each tree
    features: Pointer[RankedColumn]
    targets: Pointer[RankedColumn]  # y's ranks, for medians and points
    monotonic: Pointer[np.int8]
    class_start: Ints  # of each output among a node's values; null in regression
    row_weight: Floats
    has_categories: int
    counts_repeats: int  # limits on rows are limits on the whole weights
    keeps_inner: int
    prunes_out_of_bag: int
    is_walked: int  # by rows that it was not grown on

    refit: int
    residuals: Floats
    quantile: float
    delta: float
    weight_scale: float  # for quantiles
    step_scale: float
    max_step: float

    n_trees: int
    trees: Pointer[Tree]
    n_positions: int
    rows: Ranks  # by position
    words: Ints  # (words_per_row, n_positions)
    places: Ranks  # by position: where a row is moving to

    # Scratch is by position too, in `n_ways` copies `way_stride` apart, and then `n_cells` for each block.
    n_ways: int  # columns of one node that can be searched at once
    way_stride: int  # 0 if only small nodes need scratch
    first_cell_scratch: int
    keys: Ints
    levels: Ints
    level_keys: Ints
    sweeps: Ints

    n_cells: int  # the widest histogram
    cells: Ints  # a histogram of every plane for each block
    planes: Ints  # for each warp
    values: Floats  # for each warp: a node's weight, impurity and values
    shared_words: int  # after the head
    fewest_block_rows: int  # that are worth a block of their own
    desks: Ints
    seats: Ranks  # for each block: a node, its team's first block and number of blocks

    nodes: Ints
    queue_size: int
    queues: Ranks  # two
    heaps: Ranks  # `max_leaves` for each tree
    waves: Pointer[Wave]  # three: this one, the next, and one being cleared
    tally: Pointer[Tally]
    pool: Ints  # for scales, sets, values and points
    pool_size: int


@record
class Unseen(Record):
    """A node's loss on the rows that its tree has not seen."""

    n_rows: int
    largest: int
    total: int
    least: float  # of any pruning of its subtree


@record
class Listing(Record):
    """The nodes that are kept, by their place in a `PackedForest`, and room for its arrays."""

    n_nodes: int  # grown
    unseen: Pointer[Unseen]
    tree_start: Ints
    listed: Ranks
    counts: Ints  # (4, n_nodes + 1): what each place adds, one on; then their running sum
    detail_width: int
    nodes: Floats
    steps: Floats
    weight: Floats
    details: Floats
    sets: Ranks
    inner: Floats
    point_counts: Pointer[np.uint16]
    points: Ranks


@record
class Bag(Record):
    """Which rows a round of classic boosting sees."""

    n_rows: int
    n_training: int
    n_in_bag: int
    weight: Floats
    group: Pointer[np.uint8]  # for each row; null if all are in the bag
    bag_weight: Floats  # null if all are 1


@record
class Weights(Record):
    """AdaBoost's. See cpu/reweighting.py."""

    n_rows: int
    y: Floats
    shares: Floats
    weight: Floats
    class_factors: Floats
    misses: Floats
    miss: int
    n_classes: int
    learning_rate: float
    verdict: Floats  # the error, the say, and whether boosting goes on
    desks: Ints


DECLARED = (
    *(packed.Criterion, Search, stagewise.Refit, stagewise.Miss),
    *(packed, stagewise, tree_plan, sys.modules[__name__]),
)
