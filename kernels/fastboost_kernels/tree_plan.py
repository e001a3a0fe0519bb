"""The numbers that define a tree on value ranks, for both back ends. docs/architecture.md explains them."""

from typing import Any

import numpy as np

from .boosting import MAX_ROWS, Rows
from .growing import Bags, Search, TreeRules
from .packed import MAX_COLUMNS, Criterion

# How rows' amounts are laid out in 64-bit words, and with that how a split is scored. A row's mass is its
# weight in whole units, above a count of 1 if one is needed.
#   PACKED  one word: the weighted target above the mass
#   RUNS    one word: the class above the mass. Rows are in class order, so each class is a run of words
#   WORDS   the mass, then a word for each weighted target, or for each class of each output
#   QUADS   a light node's copy of its runs: 16 bits each for four classes, or for three and the count
PACKED, GINI_QUADS, GINI_RUNS, ENTROPY_RUNS, SQUARED_WORDS, ENTROPY_WORDS, POISSON_WORDS = LAYOUTS = range(7)

SUM_BITS = 49  # with rounding, sums stay exact as floats
FEWEST_PACKED_BITS = 22  # for a target's mean deviation
TIE_BITS = 40  # weights that agree this far balance, and their median lies halfway between them
GAIN_SLACK = 1 - 2.0**-40  # a gain that equals its limit but for rounding passes
PRUNING_SLACK = 1 - 2.0**-18  # an alpha from the pruning path prunes its subtree, however each was rounded
SMALLEST_REFINED = 256
MEDIAN_NOISE = 0.31  # in standard deviations: what a random split of normal targets saves in absolute error
BITS_PER_NAT = 1.4426950408889634
TINY = float(np.finfo(float).tiny)
BAG_DRAW = 2  # a tree's draws 0 and 1 are its root's key and its points'
FIRST_COLUMN_DRAW = 2  # a node's draws 0 and 1 are its children's keys

# The largest node that tries every cut, and the fewest and the most buckets of a larger one.
_RESOLUTIONS = {Search.COARSE: (64, 64, 256), Search.FINE: (160, 1024, 1024)}
_EVERY_CUT = 2**62, 0, 0
_HEAVIEST = 1e300


def _layout(rules: TreeRules) -> int:
    if len(rules.n_classes) == 1:
        return GINI_RUNS if rules.criterion == Criterion.GINI else ENTROPY_RUNS
    others = {Criterion.ENTROPY: ENTROPY_WORDS, Criterion.POISSON: POISSON_WORDS}
    return others.get(rules.criterion, SQUARED_WORDS)


def plan_of(rules: TreeRules, n_outputs: int, n_rows: int) -> dict[str, Any]:
    """The fields that both back ends' `Task` records have: `rules`, with finite limits."""
    layout = _layout(rules)
    exact_size, fewest_buckets, most_buckets = (
        _EVERY_CUT if rules.criterion == Criterion.ABSOLUTE else _RESOLUTIONS.get(rules.search, _EVERY_CUT)
    )
    is_binary_gini = (rules.criterion, rules.n_classes) == (Criterion.GINI, (2,))
    return dict(
        n_rows=n_rows,
        n_outputs=n_outputs,
        n_values=sum(rules.n_classes) or n_outputs,
        class_bits=(rules.n_classes[0] - 1).bit_length() if layout <= ENTROPY_RUNS else 0,
        criterion=rules.criterion,
        layout=layout,
        may_pack=is_binary_gini or (rules.criterion == Criterion.SQUARED and n_outputs == 1),
        is_best_first=bool(rules.max_leaves),
        search=rules.search,
        exact_size=exact_size,
        fewest_buckets=fewest_buckets,
        most_buckets=most_buckets,
        max_features=min(rules.max_features or 2**31, 2**31),
        max_depth=min(rules.max_depth or n_rows, n_rows),
        max_leaves=min(rules.max_leaves or n_rows, n_rows),
        min_split_rows=min(max(rules.min_split_rows, 2 * rules.min_leaf_rows), n_rows + 1),
        min_leaf_rows=min(rules.min_leaf_rows, n_rows),
        min_leaf_share=rules.min_leaf_share,
        min_gain=rules.min_impurity_decrease,
        ccp_alpha=rules.ccp_alpha,
        n_points=rules.n_points,
    )


def most_leaves(task: Any) -> int:
    return max(min(task.n_rows // task.min_leaf_rows, 2 ** min(task.max_depth, 31), task.max_leaves), 1)


def most_nodes(task: Any) -> int:
    """Best-first growth makes up to twice as many as it keeps."""
    return min(2 * task.n_rows, 2 ** min(task.max_depth + 1, 32), 4 * task.max_leaves)


def words_per_row(task: Any) -> int:
    return 1 if task.layout <= ENTROPY_RUNS else 1 + task.n_values


def keeps_inner(rules: TreeRules) -> bool:
    return rules.criterion == Criterion.ABSOLUTE or rules.monotonic is not None


def whole_limit(task: Any) -> int:
    """Whole weights are their own units if they sum to less than this."""
    count_bits = task.n_rows.bit_length() if task.min_leaf_rows > 1 else 0
    return 2 ** min(30, 62 - task.class_bits - count_bits)


def whole_total(weight: Any) -> float:
    """The sum of host or device weights, or infinity unless all are whole numbers."""
    if not 0 < float(weight.max()) < _HEAVIEST / len(weight):
        raise ValueError(f"A tree's weights must sum to more than 0 and less than {_HEAVIEST}.")
    return float(weight.sum()) if (weight == np.rint(weight)).all() else np.inf


def check_draws(bags: Bags) -> None:
    if bags.n_draws > MAX_ROWS:
        raise ValueError(f"A tree would draw {bags.n_draws:,} rows, but the limit is {MAX_ROWS:,}.")


def in_growing_order(rows: Rows, rules: TreeRules) -> tuple[Rows, Any]:
    """Host or device rows, by class if they have one label each. Also returns where each was, or None."""
    if (n_columns := rows.table.shape[1]) >= MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, but trees take fewer than {MAX_COLUMNS:,}.")
    if len(rules.n_classes) != 1:
        return rows, None
    labels = rows.y[0].astype(np.min_scalar_type(rules.n_classes[0]))
    origin = np.argsort(labels, kind="stable").astype(np.int32)
    index = origin if rows.index is None else rows.index.take(origin)
    weight = None if rows.weight is None else rows.weight.take(origin)
    return Rows(rows.table, index, rows.y.take(origin, axis=1), weight), origin
