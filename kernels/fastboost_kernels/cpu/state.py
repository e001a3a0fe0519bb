"""What a worker holds while it grows trees.

Workers form a grid. A *crew* grows one tree at a time, and several crews share the trees of a round. In a
crew, those in one *group* cover the same features, each for a *shard* of the rows, and add up their
histograms. Every worker keeps its own copy of the tree, and all decide alike.

*Peers* have one copy of the per-row arrays between them, and each keeps some of its rows up to date. Either
a group's workers are peers, and groups repeat that work, or the whole crew's are, and they wait once more.
"""

import numpy as np

from ..bins import GrownNode
from ..records import Pointer, Record, Step, record
from ..rules import Rules

# A cell is two int64: the gradient sum, and the hessian sum times 2**16 plus the row count. Only a node with
# more rows than COUNT_MASK needs its counts kept apart, to tell them from the hessians.
COUNT_BITS = 16
COUNT_MASK = 2**COUNT_BITS - 1
CELL_BLOCK = 4  # cells in a cache line, and in the widest vector
NO_SLOT = -1
NO_FEATURE = -1


@record
class Feature(Record):
    column: int
    n_bins: int  # without the one for NaN
    is_categorical: int
    implied_bin: int  # its cell is never read: it holds what the other bins lack of the node's total
    first_cell: int  # among its scanner's cells
    n_cells: int  # its bins and NaN, in whole blocks
    first_candidate: int  # in its scanner's slots
    n_candidates: int  # one for each cell, and as many again if NaN may go left
    codes: Pointer[np.uint8]  # by row; uint16 if `is_wide`; for the `stored_rows` only, if those are set
    stride: int  # from one row's code to the next's
    is_wide: int
    n_codes: int
    bin_of_code: Pointer[np.uint8]  # null unless bundled
    stored_rows: Pointer[np.int32]
    n_stored: int  # of a sparse table's column: about how many rows lie outside `implied_bin`


@record
class Split(Record):
    """Sums are fixed point, and the gain is in their units."""

    gain: float
    feature: int
    bin: int
    missing_left: int
    left_gradient: int
    left_hessian: int
    left_rows: int
    padding: int  # to a cache line


@record
class Node(Record):
    parent: int
    left: int  # 0 in a leaf
    depth: int
    key: int  # of its random draws; follows from its path
    gradient: int
    hessian: int
    n_rows: int  # over all shards
    value: float  # as a ratio of fixed-point sums while the tree grows, then as added to the scores
    lower: float
    upper: float
    refitted: float
    slot: int
    start: int  # this shard's part of `Shard.rows`
    stop: int
    passive_start: int
    passive_stop: int


@record
class Tree(Record):
    rules: Rules
    features: Pointer[Feature]
    nodes: Pointer[Node]
    splits: Pointer[Split]  # the best of each node
    words: Pointer[np.int64]  # (nodes, rules.n_words): the levels that go left
    n_nodes: int
    queue: Pointer[np.int64]
    n_queued: int
    gradient_scale: float
    hessian_scale: float
    l2: float  # these three in fixed-point units
    min_hessian: float
    noise: float  # what a split of shuffled rows gains on average


@record
class Part(Record):
    """The training or the validation rows, of which this shard has start:stop."""

    y: Pointer[np.float64]
    weight: Pointer[np.float64]
    n_rows: int
    first_row: int  # where the part starts among all rows
    start: int
    stop: int


@record
class Shard(Record):
    """Passive rows (validation, or left out of a subsample) follow the splits but fill no histogram."""

    training: Part
    validation: Part
    n_rows: int  # of both parts
    n_outputs: int
    n_targets: int
    scores: Pointer[np.float64]  # (n_outputs, n_rows)
    pairs: Pointer[np.int64]  # a cell for each row; holds the float derivatives first
    normalisers: Pointer[np.float64]  # softmax's logsumexp of each row
    given: Pointer[np.float64]  # (2, n_outputs, training rows)
    quantiles: Pointer[np.float64]
    reported_deltas: Pointer[np.float64]
    slope: float
    delta: float  # Huber's, for the tree at hand
    row_numbers: Pointer[np.int32]  # key the training rows' draws; null unless other processes hold some
    rows: Pointer[np.int32]
    passive: Pointer[np.int32]
    spare: Pointer[np.int32]
    goes_right: Pointer[np.uint8]  # by code
    unpacked: Pointer[np.uint16]  # a sparse column, while a split uses it


@record
class Panel(Record):
    """Training rows of some of a group's features, in the layout that its `add` kernel reads."""

    add: Step
    codes: Pointer[np.uint8]
    width: int
    first_cell: int
    cell_stride: int
    index: Pointer[np.int64]  # where each sparse row, or each wide column, starts


@record
class Histograms(Record):
    """A worker fills cells for its group's features, and scans a share of them, summed over the shards.

    A slot holds three planes (gradients, hessians with counts, counts alone) of the left sums of each
    candidate split. Numeric features come first, in order, so that one flat scan covers them. It also counts
    each feature's *stray* rows, those outside its implied bin. With fewer than a leaf needs, the feature can
    split neither the node nor its descendants, and its sums are not kept.
    """

    panels: Pointer[Panel]
    n_panels: int
    cells: Pointer[np.int64]  # zero between uses; followed by as many again for a large node's counts
    n_cells: int
    other_cells: Pointer[np.int64]  # the address of each other shard's cells
    n_others: int
    runs: Pointer[np.int64]  # (n_runs, 2): first cell and length of what this worker collects; bundles first
    n_runs: int
    n_bundled_runs: int
    folds: Pointer[np.int32]  # (n_folds, 2): add a bundle's cell to a feature's
    n_folds: int
    scanned: Pointer[np.int64]  # feature numbers
    n_numeric: int
    n_scanned: int
    slots: Pointer[np.int64]
    stray_rows: Pointer[np.int32]  # (n_slots, n_scanned)
    plane_size: int
    slot_size: int  # two planes, if no node can need the third
    n_slots: int
    free_slots: Pointer[np.int64]
    n_free: int
    stop: Pointer[np.int64]  # as in `Meeting`: filling a very large node takes seconds


@record
class Search(Record):
    """The candidates being scanned, and the best so far."""

    gradients: Pointer[np.int64]
    hessians: Pointer[np.int64]
    counts: Pointer[np.int64]
    count_mask: int
    spans: Pointer[np.int64]  # (n, 3): first candidate, stop and monotonic sign
    gain: float
    scan: Step
    scan_categories: Step  # null without categorical features
    allow_features: Step  # null if every feature is always allowed
    allowed: Pointer[np.uint8]
    levels: Pointer[np.int64]  # scratch planes for one categorical feature
    level_plane_size: int


@record
class Meeting(Record):
    """Messages alternate between two sets of boxes, so one wait both ends a round and frees the last."""

    me: int
    n_workers: int
    first_peer: int
    n_peers: int
    epoch: int
    stop: Pointer[np.int64]
    arrived: Pointer[np.int64]  # (n_workers, 16)
    notes: Pointer[np.int64]  # (2, n_workers, 8)
    offers: Pointer[Split]  # (2, n_workers, 2)
    offered_words: Pointer[np.int64]
    wait: Step


@record
class Output(Record):
    """Each tree has room for as many nodes and words as it could have."""

    nodes: Pointer[GrownNode]
    words: Pointer[np.int64]
    losses: Pointer[np.float64]


@record
class Survey(Record):
    """What a scout knows of the tree at hand, and its next message; see `survey.py`."""

    tree: Tree
    twins: Pointer[np.int64]  # each replayed node's number in `tree`
    wanted: Pointer[np.int64]  # nodes of `tree` to split next
    n_wanted: int
    used: Pointer[np.int64]  # the cells that travel
    n_used: int
    message: Pointer[np.int64]
    n_words: int
    most_words: int
    packed: Pointer[np.int64]  # (n_packed, 4): the arguments of `pack`
    n_packed: int
    pack: Step
    partition: Step


@record
class Worker(Record):
    tree: Tree
    shard: Shard
    histograms: Histograms
    search: Search
    meeting: Meeting  # of the crew
    crew: int
    n_crews: int
    assembly: Meeting  # of all crews, between rounds
    scored: Shard  # the rows whose normalisers and losses this worker computes then
    peer_trees: Pointer[Tree]  # copies, for their `nodes`
    first_source: int  # the peers whose rows make up this worker's shard of a histogram
    n_sources: int
    buckets: Pointer[np.int64]  # scratch for quantiles
    survey: Survey  # null unless other processes hold some of the rows
    # The steps of a round. Those that a fit does not need are null.
    normalise: Step
    draw_rows: Step
    find_delta: Step
    derivatives: Step
    start_tree: Step
    grow: Step
    add_children: Step
    choose_splits: Step
    accumulate: Step
    collect: Step
    find_split: Step
    partition: Step
    unpack_column: Step
    refit_leaves: Step
    select_quantile: Step
    add_tree: Step
    row_losses: Step
    sum_losses: Step
    report_losses: Step
