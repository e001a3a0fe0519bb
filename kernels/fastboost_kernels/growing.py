"""What an estimator may ask of the grower on value ranks, which makes trees, forests and bags of trees."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from .packed import Criterion, PackedForest


class Search(IntEnum):
    """How finely a node looks at a numeric column. docs/architecture.md gives the numbers."""

    EXACT = 0  # every threshold
    FINE = 1  # for boosting's shallow trees
    COARSE = 2  # for deep trees that are averaged
    RANDOM = 3  # one threshold, uniform between the node's least and greatest value


class TreeRules(NamedTuple):
    """scikit-learn's parameters. Limits on rows count distinct rows, whatever their weights."""

    criterion: Criterion
    n_classes: tuple[int, ...] = ()  # for each output; empty in regression
    search: Search = Search.EXACT
    max_features: int | None = None  # constant columns count; a node draws on until one can split
    max_depth: int | None = None
    max_leaves: int | None = None
    min_split_rows: int = 2
    min_leaf_rows: int = 1
    min_leaf_share: float = 0.0  # of the tree's total weight
    min_impurity_decrease: float = 0.0
    monotonic: np.ndarray | None = None  # -1, 0 or 1 for each column: of the one output, or of class 1 of two
    ccp_alpha: float = 0.0
    prunes_out_of_bag: bool = False  # drop each subtree that does not lower the left-out rows' squared error
    n_points: int = 0  # see `PackedForest.points`; for regression of one output, and below 2**16


class Bags(NamedTuple):
    """Which rows and columns the trees see. By default each sees all, with the rows' own weights."""

    seeds: np.ndarray  # int64 (n_trees,), not negative: a tree depends on no other tree's seed
    n_draws: int = 0  # if not 0, a tree's weights are `Bootstrap(n_rows, rows.weight, n_draws).counts(seed)`
    weights_of: Callable[[int], np.ndarray] | None = None  # or tree t's own, (n_rows,); called on any thread
    columns: np.ndarray | None = None  # int32 (n_trees, n_chosen): a tree's columns, which may repeat


# Is given each batch's first number and its trees, in any order, on the calling thread. It may raise.
Watch = Callable[[int, PackedForest], None]


class Grower(Protocol):
    """A back end's `Grower(rows, n_levels, n_threads)` ranks the rows once for all of a call's trees.

    `n_levels` is as in `Binning`, with no upper limit, and all zero if the table is sparse.
    `rows.y` holds class numbers or targets. An infinite
    value in X raises `InfiniteValueError`.
    """

    def grow(self, rules: TreeRules, bags: Bags, watch: Watch | None = None) -> PackedForest: ...

    def close(self) -> None: ...


class InfiniteValueError(ValueError):
    def __init__(self, column: int) -> None:
        super().__init__(column)
        self.column = column
