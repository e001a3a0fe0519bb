"""The records that the rank grower's kernels share."""

import numpy as np

from ...records import Pointer, Record, Step, record
from ..simd import LANES
from .bootstrap import Urn
from .features import Feature

Ints = Pointer[np.int64]
Floats = Pointer[np.float64]
Ranks = Pointer[np.int32]
RANK_LANES = 2 * LANES
NO_RANK = 2**31 - 1

QUAD_LIMIT = 2**15


@record
class Sieve(Record):
    """A sparse table's stored values, in the order that `sieve.py` sums them."""

    rows: Ranks
    flags: Pointer[np.int8]
    column_start: Ints
    has_missing: Pointer[np.uint8]
    n_columns: int
    block_start: Ints
    n_blocks: int


@record
class RowLists(Record):
    """A sparse table's stored values, row by row."""

    start: Ints
    entries: Ranks  # a column and a rank each
    length: int  # what reading a row costs, in entries


@record
class Task(Record):
    """What all the trees have in common. A step that they do not need is null."""

    n_rows: int
    n_columns: int  # of each tree
    column_length: int  # the mean number of stored values
    features: Pointer[Feature]
    is_plain: Pointer[np.uint8]  # for each column: dense, numeric and free of constraints
    monotonic: Pointer[np.int8]
    y: Floats  # (n_outputs, n_rows)
    targets: Pointer[Feature]  # y's ranks, for medians and points
    row_weight: Floats
    origin: Ranks  # each row's number before they were put in class order, or null
    n_outputs: int
    class_start: Ints  # of each output among a node's values; null in regression
    n_values: int
    class_bits: int
    criterion: int
    layout: int  # where PACKED will not do
    may_pack: int
    may_group: int  # in QUADS
    stride: int  # between a row's words
    search: int
    exact_size: int  # a node this small tries every cut
    fewest_buckets: int
    most_buckets: int
    max_features: int
    max_depth: int
    max_leaves: int
    is_best_first: int
    min_split_rows: int
    min_leaf_rows: int
    counts_repeats: int  # limits on rows are limits on the whole weights
    min_leaf_share: float
    min_gain: float
    ccp_alpha: float
    n_points: int
    tally_start: Ints  # for each column and the end, in words of one slot
    sieve: Sieve
    row_lists: RowLists
    urn: Urn
    stop: Ints

    count_draws: Step
    quantise: Step
    quantise_y: Step
    prepare: Step
    group_classes: Step
    gather: Step
    digest: Step
    densify: Step
    sum_by_mask: Step
    sum_by_pairs: Step
    sum_by_buckets: Step
    plan_sums: Step
    assess: Step
    assess_narrow: Step  # for PACKED or QUADS
    draw_threshold: Step
    search_small: Step
    search_small_narrow: Step
    search_column: Step
    search_tallied: Step
    search_sifted: Step
    collect_stored: Step
    sift_packed: Step
    sift_pairs: Step  # for two planes
    search_levels: Step
    condense: Step
    mark_members: Step
    find_noise: Step
    rank_targets: Step
    find_split: Step
    divide: Step
    split_branch: Step
    enter_excerpt: Step
    grow_branch: Step
    grow: Step
    grow_tree: Step
    share: Step
    search_shared: Step
    grow_deferred: Step
    list_nodes: Step
    add_up: Step
    measure: Step
    measure_output: Step
    find_median: Step
    write_tree: Step
    weigh_targets: Step
    route: Step
    prune_by_complexity: Step
    prune_out_of_bag: Step
    write_points: Step


@record
class Node(Record):
    start: int  # its rows are `Tree.rows[start:stop]`
    stop: int
    left: int  # 0 in a leaf
    column: int  # with the flags of a packed node
    threshold: float  # or where its set starts
    neighbours: int  # the ranks on either side of a threshold that is yet to be looked up, or 0
    gain: float  # the fall in the tree's weighted mean impurity
    is_pure: int
    weight: int  # if the tree's weights are whole


@record
class Branch(Record):
    """A node that waits to be split, and the fixed point that its rows' words are in."""

    node: int
    depth: int
    key: int
    parent_rows: int
    parent_stamp: int
    is_rescaled: int  # since its parent was split
    next_node: int  # the first of those set aside for a deferred subtree
    excerpt: int  # which of the worker's holds its rows
    lower: float  # monotonic bounds
    upper: float
    layout: int
    count_bits: int
    mass_bits: int
    weight_scale: float
    target_scale: float  # a word is the weight in units, times this, times the target less `centre`
    centre: float
    finest: float  # targets that all lie this close, or a weight this light, call for a new scale
    lightest: float


@record
class Tree(Record):
    weight: Floats  # for each row; null if all are 1
    is_whole: int  # the weights are small whole numbers, and so their own units
    total_weight: float
    epoch: int  # added to row places, so that what was constant in an earlier tree is not in this one
    rows: Ranks  # ascending within a node that has not been split
    is_unsplit: int
    words: Ints
    place: Ranks  # of each row in `rows`, or -1; only for sparse X
    passive: Ranks  # the rows of no weight
    n_passive: int
    passive_span: Ranks  # two for each node
    nodes: Pointer[Node]
    bounds: Floats  # two for each node, under monotonic constraints
    listed: Ranks  # the nodes, in the order of a packed tree
    n_listed: int
    list_place: Ranks  # of each left child
    costs: Floats  # for each node
    branches: Pointer[Branch]  # deferred, or one for each node of a tree that grows best first
    heap: Ranks
    n_deferred: int
    deferred_rows: int  # with other threads to help, smaller branches are put off to be grown side by side
    sets: Ranks
    set_room: int
    set_size: Ints  # one counter, which passes `set_room` if the tree must be grown again
    counts: Floats  # room for the weights, before and after they are put in class order
    ordered_counts: Floats


@record
class Plane(Record):
    """Words to be summed on each side of a cut: those of items start:stop."""

    start: int
    stop: int
    words: Ints
    word_sum: int
    total: float  # the class's weight, or the targets' sum


@record
class Sample(Record):
    """The node in hand. Its items are its rows, except in the digest of a sparse or categorical column."""

    branch: Branch
    start: int
    n_rows: int
    n_items: int
    size: int  # its whole weight, or else its rows: a row of weight 2 must equal two rows
    planes: Pointer[Plane]
    n_planes: int
    layout: int
    count_bits: int
    mass_bits: int
    mass_mask: int
    weight: float
    parent_score: float
    n_outputs: int
    min_weight: float
    min_count: int
    n_buckets: int  # 0 to try every cut
    noise: float  # what a split of shuffled rows gains
    drawn: Ranks  # columns
    luck: Ints  # 32 random bits for each
    tallies: Ints
    stamps: Ints
    target_ranks: Ranks  # (n_outputs, n_rows), counted within the node


@record
class Cuts(Record):
    """The cuts to assess: the top of each 2**shift ranks from `low`, up to `high`. Ranks <= a cut go left."""

    low: int
    high: int
    shift: int
    missing: int  # NaN's rank, or NO_RANK if the node has none
    direction: int
    count: int
    is_listed: int  # in `items`, in any order. Otherwise those hold each item's bucket
    n_copies: int  # of the histogram: adding to one cell again and again is slow
    sum_left: Step
    items: Ranks
    cells: Ints  # zero between uses
    left: Ints  # a plane's sum for each cut, then the same with NaN on the left
    tally: Ints  # where to keep `left` of each plane, or null
    parent_tally: Ints  # null unless `left` is this less the sibling's
    sibling_tally: Ints
    mass: Ints
    first: Floats
    second: Floats
    gain: float  # of the best, or -1
    cut: int
    missing_left: int
    threshold: float  # if it was drawn


@record
class Split(Record):
    gain: float  # -1 if there is none
    order: int  # in which its column was drawn; the first wins a tie
    cut: int
    shift: int
    low: int
    high: int
    missing_left: int
    threshold: float  # if it was drawn
    ranks: Ranks  # of the node's rows, if they are still at hand
    members: Ranks  # the levels that go left, ascending
    n_members: int
    uncharged_gain: float  # of a split by levels


@record
class Excerpt(Record):
    """A subtree's rows, copied and numbered from 0."""

    most_rows: int
    features: Pointer[Feature]
    rows: Ranks  # place for place as in `Tree.rows`
    room: Pointer[np.uint8]


@record
class Seat(Record):
    worker: "Worker"


@record
class Crew(Record):
    """The threads that grow one tree. The first leads."""

    seats: Pointer[Seat]
    n_seats: int
    job: Step
    subject: Seat
    n_items: int
    counters: Ints  # items left, items done, and whether to go home; a cache line apart


@record
class Worker(Record):
    task: Task
    tree: Tree
    crew: Crew
    features: Pointer[Feature]  # with `rows`, where searches read: the task's and the tree's, or an excerpt's
    rows: Ranks
    excerpts: Pointer[Excerpt]
    places: Ranks  # room for their `rows`
    is_sharing: int
    n_shared: int  # of the drawn columns
    next_node: int
    samples: Pointer[Sample]  # the node's, and a digest
    planes: Pointer[Plane]
    digest_planes: Pointer[Plane]
    digest_words: Ints
    quads: Ints
    row_words: Ints  # of each plane by row number; zero outside the node that is being sifted
    found: Ranks  # a place in the node and a rank each
    found_spans: Ranks  # two for each column; zeros unless it has been collected
    block_gains: Floats
    bar: float  # the gain that makes a column promising
    is_promising: Pointer[np.uint8]
    tallies: Ints
    stamps: Ints
    cuts: Cuts
    best: Pointer[Split]
    stack: Pointer[Branch]
    columns: Ranks  # the tree's
    drawn: Ranks
    picks: Ranks
    luck: Ints
    constant: Ints  # for each column, places in `Tree.rows` between which it is known to be so
    ranks: Ranks
    kept_ranks: Ranks
    small: Ints
    sides: Ints
    spare: Ints
    units: Floats
    terms: Floats
    dense_ranks: Ranks
    originals: Ranks  # the rank behind each dense one
    present: Ints  # a bit for each rank, zero between uses
    present_words: Ints  # likewise for each word of those
    present_before: Ranks
    level_keys: Ints
    level_places: Ranks
    members: Ranks
    is_member: Pointer[np.uint8]  # zero between uses
    target_ranks: Ranks
    ordered: Ranks
    group_ranks: Ranks
    partial_sums: Ints
    values: Floats  # what `measure` found: the weight, the impurity, then the node's values
