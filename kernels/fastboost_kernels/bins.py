"""Bins, and trees in terms of them. Both back ends grow these and hand back a `Forest`."""

from typing import NamedTuple

import numpy as np

from .forest import LEAF, Forest, offsets
from .records import Record, record


class Bins(NamedTuple):
    """A value's bin is the number of its column's edges below it; NaN takes the bin after the last.

    A column's last edge is infinity, so it has as many edges as bins. A category's bin is its level.
    """

    edges: np.ndarray
    edge_start: np.ndarray  # (n_columns + 1,)
    is_categorical: np.ndarray

    @property
    def n_bins(self) -> np.ndarray:
        return np.diff(self.edge_start)

    def usable_columns(self, has_missing: np.ndarray) -> np.ndarray:
        """The columns that can be split, given which have NaN in a training row. These are the features."""
        return np.flatnonzero(self.n_bins + has_missing > 1)


@record
class GrownNode(Record):
    column: int  # or LEAF
    bin: int  # the last that goes left
    missing_left: int
    left: int
    n_words: int  # of its category set
    value: float
    gain: float
    cover: float


def to_forest(
    nodes: np.ndarray, words: np.ndarray, tree_sizes: np.ndarray, n_outputs: int, bins: Bins
) -> Forest:
    """From the `GrownNode`s and category words of whole rounds, laid end to end."""
    is_numeric_split = (nodes["column"] != LEAF) & (nodes["n_words"] == 0)
    edge = np.where(is_numeric_split, bins.edge_start[nodes["column"]] + nodes["bin"], 0)
    category_start = offsets(nodes["n_words"])
    return Forest(
        tree_start=offsets(tree_sizes),
        tree_output=np.arange(len(tree_sizes), dtype=np.int32) % n_outputs,
        feature=nodes["column"].astype(np.int32),
        threshold=np.where(is_numeric_split, bins.edges[edge], 0.0),
        missing_left=nodes["missing_left"].astype(bool),
        left=nodes["left"].astype(np.int32),
        value=nodes["value"].reshape(-1, 1).copy(),
        gain=nodes["gain"].copy(),
        cover=nodes["cover"].copy(),
        category_start=category_start,
        category_words=words[: category_start[-1]].astype(np.uint64),
    )
