"""Lays a forest of small trees out as the channels of `predict_bins` and the tests of `predict_sweep`."""

import numpy as np

from ..forest import LEAF, Forest, offsets
from .predict_bins import BLOCK, FIRST_BIN, MAX_EDGES, SET_LEVELS, Bins, Channel, bin_dense, bin_sparse
from .predict_blocks import Method
from .predict_columns import used_columns
from .predict_sweep import EVERY_ROW, GROUP, MAX_LEAVES, NO_ROW, LevelTest, NumberTest, Sweep, add_trees
from .shuffles import LANE_TABLE
from .simd import VECTOR_BYTES


def _places_in_runs(ascending: np.ndarray) -> np.ndarray:
    """How many equal items come before each."""
    return np.arange(len(ascending)) - offsets(np.bincount(ascending))[ascending]


def _lay_edges(edges: np.ndarray, channel: np.ndarray, place: np.ndarray, channels: np.ndarray) -> np.ndarray:
    """Make each numeric channel's ascending edges a search tree."""
    n_edges = np.bincount(channel, minlength=len(channels))
    channels["n_entries"] = sizes = np.where(n_edges, 1 << np.frexp(n_edges)[1], 0)
    starts = offsets(sizes)
    channels["first"][channel] = starts[channel]
    laid = np.full(starts[-1] + LANE_TABLE, np.inf)
    position = sizes[channel] + place + 1  # less its trailing zeros and the one before them, it is the entry
    laid[starts[channel] + position // (2 * (position & -position))] = edges
    return laid


def _level_sets(forest: Forest, node: np.ndarray, piece: np.ndarray) -> np.ndarray:
    """That piece of each node's set of levels, as the levels that go the other way than NaN."""
    word = (forest.category_start[node] + 2 * piece)[:, None] + [0, 1]
    words = forest.category_words.take(word, mode="clip")
    words = np.where(forest.missing_left[node, None], ~words, words)
    return words * (word < forest.category_start[node + 1, None])


def _lay_tests(forest: Forest, splits: np.ndarray, is_sparse: bool) -> tuple[Bins, Sweep, np.ndarray]:
    """Equal numeric splits share a test. The level tests come after them, and their channels before."""
    n_sets = (np.diff(forest.category_start)[splits] + 1) // 2
    numeric, missing_right = n_sets == 0, ~forest.missing_left[splits]
    columns, slot = np.unique(forest.feature[splits], return_inverse=True)
    thresholds, rank = np.unique(forest.threshold[splits[numeric]], return_inverse=True)
    keys, test = np.unique(slot[numeric] << 33 | rank << 1 | missing_right[numeric], return_inverse=True)
    test_slot = keys >> 33
    piece, place = np.divmod(_places_in_runs(test_slot), MAX_EDGES)

    n_level_channels = np.zeros(len(columns), np.int64)
    np.maximum.at(n_level_channels, slot[~numeric], n_sets[~numeric])
    n_channels = n_level_channels - np.bincount(test_slot, minlength=len(columns)) // -MAX_EDGES
    channel_start = offsets(n_channels)
    channels = np.empty(channel_start[-1], Channel)
    channels["first"] = SET_LEVELS * (np.arange(len(channels)) - np.repeat(channel_start[:-1], n_channels))
    channel = (channel_start[:-1] + n_level_channels)[test_slot] + piece
    bins = Bins(
        used=used_columns(columns, is_sparse),
        n_channels=len(channels),
        channel_start=channel_start,
        channels=channels,
        edges=_lay_edges(thresholds[keys >> 1 & 2**32 - 1], channel, place, channels),
    )

    number_tests = np.empty(len(keys), NumberTest)
    number_tests["channel"], number_tests["shift"] = channel, keys & 1
    number_tests["limit"] = FIRST_BIN + place - (keys & 1)
    level_tests = np.empty(len(splits) - len(test), LevelTest)
    level_tests["channel"], level_tests["n_sets"] = channel_start[slot[~numeric]], n_sets[~numeric]
    level_tests["missing_right"] = missing_right[~numeric]
    owner = np.repeat(np.arange(len(level_tests)), level_tests["n_sets"])
    test_of_split = np.empty(len(splits), np.int32)
    test_of_split[numeric], test_of_split[~numeric] = test, len(keys) + np.arange(len(level_tests))
    sweep = Sweep(
        n_channels=len(channels),
        n_number_tests=len(number_tests),
        number_tests=number_tests,
        n_level_tests=len(level_tests),
        level_tests=level_tests,
        sets=_level_sets(forest, splits[~numeric][owner], _places_in_runs(owner)),
    )
    return bins, sweep, test_of_split


def _lay_trees(forest: Forest, splits: np.ndarray, test: np.ndarray, sweep: Sweep) -> None:
    """Number each node by the move that brings rows to it: a left child keeps its parent's number."""
    roots, width = forest.tree_start[:-1], forest.value.shape[1]
    n_splits = np.diff(np.searchsorted(splits, forest.tree_start))
    # Taking one output's trees together keeps its scores in cache, and each sum in order.
    order = np.argsort(forest.tree_output * (width == 1), kind="stable")
    leaf_start = offsets((n_splits[order] // GROUP + 1) * GROUP)
    first = leaf_start[np.argsort(order)]
    tree = np.repeat(np.arange(forest.n_trees), n_splits)
    left, move = roots[tree] + forest.left[splits], first[tree] + 1 + _places_in_runs(tree)
    number, origin = np.empty(len(forest.feature), np.int64), np.arange(len(forest.feature))
    number[roots], number[left + 1], origin[left] = first, move, splits
    while not np.array_equal(further := origin[origin], origin):
        origin = further
    number, leaves = number[origin], np.flatnonzero(forest.feature == LEAF)

    tests, sources = np.full(leaf_start[-1], NO_ROW, np.int32), np.zeros(leaf_start[-1], np.uint8)
    tests[first], tests[move], sources[move] = EVERY_ROW, test, number[splits] - first[tree]
    values = np.zeros((width, leaf_start[-1]))
    values[:, number[leaves]] = forest.value.take(leaves, axis=0).T
    sweep.set(n_trees=forest.n_trees, tree_output=forest.tree_output[order], leaf_start=leaf_start)
    sweep.set(test=tests, source=sources, width=width, values=values)


def sweep_nanoseconds(forest: Forest) -> float:
    """Roughly, for one block, however few its rows."""
    return 1.5 * (max(len(forest.feature) / 2, GROUP * forest.n_trees) + len(forest.category_words))


def sweep_method(forest: Forest, n_outputs: int, is_sparse: bool) -> Method:
    splits = np.flatnonzero(forest.feature != LEAF)
    bins, sweep, test = _lay_tests(forest, splits, is_sparse)
    _lay_trees(forest, splits, test, sweep)
    n_additions = forest.n_trees * sweep.width
    n_masks = MAX_LEAVES + 2 + sweep.n_number_tests + sweep.n_level_tests
    return Method(
        reading=bins,
        load=bin_sparse if is_sparse else bin_dense,
        trees=sweep,
        add_trees=add_trees,
        n_outputs=n_outputs,
        block_rows=BLOCK,
        unit_rows=BLOCK,
        work_bytes=BLOCK * (8 + 2 * bins.n_channels) + VECTOR_BYTES * n_masks,
        row_nanoseconds=n_outputs + bins.n_channels / 2 + sweep_nanoseconds(forest) / BLOCK + n_additions / 8,
    )
