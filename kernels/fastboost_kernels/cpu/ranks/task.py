"""Describes a fit to the kernels, and picks those that it needs: no other is ever compiled."""

import numpy as np

from ...forest import offsets
from ...growing import Search, TreeRules
from ...packed import Criterion
from ..totals import add_up
from . import (
    amounts,
    assess,
    by_rows,
    crew,
    export,
    gather,
    growth,
    levels,
    measure,
    medians,
    partition,
    planes,
    pruning,
    search,
    sieve,
    small,
    sparse,
    splitting,
    sums,
    tallies,
)
from .ranked import Ranked
from .state import (
    ENTROPY_RUNS,
    ENTROPY_WORDS,
    GINI_QUADS,
    GINI_RUNS,
    PACKED,
    POISSON_WORDS,
    QUAD_LIMIT,
    SQUARED_WORDS,
    Task,
)

# The largest node that tries every cut, and the fewest and the most buckets of a larger one.
_RESOLUTIONS = {Search.COARSE: (64, 64, 256), Search.FINE: (160, 1024, 1024)}
_EVERY_CUT = 2**62, 0, 0
_FEWEST_TALLIED_ROWS, _MOST_TALLIED_WORDS = 2048, 2**18
_DEEPEST_BY_COLUMNS = 6  # a shallower tree has too few small nodes to pay for listing a sparse table's rows
_HEAVIEST = 1e300


def _layout(rules: TreeRules) -> int:
    if len(rules.n_classes) == 1:
        return GINI_RUNS if rules.criterion == Criterion.GINI else ENTROPY_RUNS
    others = {Criterion.ENTROPY: ENTROPY_WORDS, Criterion.POISSON: POISSON_WORDS}
    return others.get(rules.criterion, SQUARED_WORDS)


def make_task(ranked: Ranked, rules: TreeRules, n_columns: int, stop: np.ndarray) -> Task:
    (n_outputs, n_rows), features = ranked.y.shape, ranked.features
    is_median, layout = rules.criterion == Criterion.ABSOLUTE, _layout(rules)
    is_plain = (features["values_address"] != 0) & (not ranked.is_sparse and not is_median)
    monotonic = None if rules.monotonic is None else np.ascontiguousarray(rules.monotonic, np.int8)
    exact_size, fewest_buckets, most_buckets = (
        _EVERY_CUT if is_median else _RESOLUTIONS.get(rules.search, _EVERY_CUT)
    )
    is_binary_gini = (rules.criterion, rules.n_classes) == (Criterion.GINI, (2,))
    task = Task(
        n_rows=n_rows,
        n_columns=n_columns,
        column_length=int(features["n_stored"].sum()) // len(features) + 1 if ranked.is_sparse else n_rows,
        targets=ranked.target_features,
        features=features,
        is_plain=(is_plain if monotonic is None else is_plain & (monotonic == 0)).view(np.uint8),
        monotonic=monotonic,
        y=ranked.y,
        row_weight=ranked.weight,
        origin=ranked.origin,
        n_outputs=n_outputs,
        class_start=offsets(rules.n_classes) if rules.n_classes else None,
        n_values=sum(rules.n_classes) or n_outputs,
        class_bits=(rules.n_classes[0] - 1).bit_length() if layout <= ENTROPY_RUNS else 0,
        criterion=rules.criterion,
        layout=layout,
        may_pack=is_binary_gini or (rules.criterion == Criterion.SQUARED and n_outputs == 1),
        may_group=layout == GINI_RUNS and not is_binary_gini and not ranked.has_categories,
        is_best_first=bool(rules.max_leaves),
        stride=(n_rows + 127) & -64 | 8,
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
        stop=stop,
        quantise=amounts.quantise,
        prepare=planes.prepare,
        gather=sparse.gather_sparse if ranked.is_sparse else gather.gather_dense,
        sum_by_mask=sums.sum_by_mask,
        sum_by_pairs=sums.sum_by_pairs,
        sum_by_buckets=sums.sum_by_buckets,
        plan_sums=sums.plan_sums,
        search_column=search.search_column,
        find_split=search.find_split,
        divide=partition.divide,
        split_branch=splitting.split_branch,
        grow_branch=growth.grow_branch,
        grow=growth.grow_best_first if rules.max_leaves else growth.grow_depth_first,
        grow_tree=growth.grow_tree,
        list_nodes=growth.list_nodes,
        add_up=add_up,
        measure=measure.measure,
        write_tree=export.write_tree,
        share=crew.share,
        densify=gather.densify,
    )
    if is_median:
        task.set(assess=medians.assess_medians, rank_targets=medians.rank_targets)
    elif ranked.is_sparse:
        task.digest = sparse.digest
        if task.max_depth > _DEEPEST_BY_COLUMNS and task.max_leaves > 2**_DEEPEST_BY_COLUMNS:
            task.set(row_lists=by_rows.list_by_row(features, n_rows), collect_stored=by_rows.collect_stored)
    if ranked.has_categories:
        task.set(search_levels=levels.search_levels, mark_members=levels.mark_members)
        task.condense = None if is_median else levels.condense
        if rules.search != Search.RANDOM:
            task.find_noise = levels.find_noise
    if is_median or rules.n_points:
        task.weigh_targets = measure.weigh_targets
    if rules.search == Search.RANDOM and not ranked.is_sparse:
        task.draw_threshold = search.draw_threshold
    if rules.n_points:
        task.write_points = export.write_points
    keeps_planes = (
        rules.criterion == Criterion.SQUARED and not ranked.is_sparse and rules.search != Search.RANDOM
    )
    if keeps_planes and task.max_features >= 0.7 * n_columns and n_rows >= _FEWEST_TALLIED_ROWS:
        _add_tallies(task, ranked)
    searches_most = 2 * min(task.max_features, n_columns) > len(features) and rules.search != Search.RANDOM
    if task.may_pack and ranked.is_sparse and searches_most:
        task.set(sieve=sieve.make_sieve(features), search_sifted=sieve.search_sifted)
    if rules.ccp_alpha:
        task.prune_by_complexity = pruning.prune_by_complexity
    if rules.prunes_out_of_bag:
        task.set(route=pruning.route, prune_out_of_bag=pruning.prune_out_of_bag)
    return task


def whole_limit(task: Task) -> int:
    """Whole weights are their own units if they sum to less than this."""
    count_bits = task.n_rows.bit_length() if task.min_leaf_rows > 1 else 0
    return 2 ** min(30, 62 - task.class_bits - count_bits)


def add_scoring(task: Task, least_total: float, most_total: float) -> None:
    """For trees whose weights sum to between these two. Infinity stands for weights that are not whole."""
    if task.criterion == Criterion.ABSOLUTE:
        return
    search_small = small.search_random_cuts if task.search == Search.RANDOM else small.search_every_cut
    if (task.may_pack or task.may_group) and least_total < whole_limit(task):
        narrow = PACKED if task.may_pack else GINI_QUADS
        task.set(assess_narrow=assess.assess(narrow), search_small_narrow=search_small(narrow))
        if task.sieve_address:
            task.sift_packed = sieve.sift_block(PACKED)
    is_always_narrow = task.may_group and most_total < QUAD_LIMIT
    if task.may_pack and most_total < whole_limit(task):
        n_bits = 2 * int(most_total).bit_length() + (task.min_leaf_rows > 1) * task.n_rows.bit_length()
        is_always_narrow = n_bits + (0 if task.class_bits else amounts.FEWEST_PACKED_BITS) <= 62
    if not is_always_narrow:
        task.set(assess=assess.assess(task.layout), search_small=search_small(task.layout))
        if task.sieve_address:
            task.sift_pairs = sieve.sift_block(task.layout)


def whole_total(weight: np.ndarray) -> float:
    """The sum, or infinity unless all are whole numbers."""
    if not 0 < weight.max() < _HEAVIEST / len(weight):
        raise ValueError(f"A tree's weights must sum to more than 0 and less than {_HEAVIEST}.")
    return float(weight.sum()) if (weight == np.rint(weight)).all() else np.inf


def _add_tallies(task: Task, ranked: Ranked) -> None:
    """Worth their while where nodes search nearly all columns. A class's run has no fixed place in them."""
    features = ranked.features
    n_planes = 1 if task.layout <= ENTROPY_RUNS else 1 + task.n_values
    n_cuts = features["n_values"] - 1 + features["has_missing"]
    fits = (
        (features["values_address"] != 0)
        & (n_cuts > 0)
        & (n_cuts < min(tallies.MOST_TALLIED_VALUES, task.n_rows // 4))
    )
    if task.monotonic_address:  # a cut below the node's values would offer NaN alone on the left
        fits &= features["has_missing"] * task.monotonic == 0
    sizes = fits * (n_cuts + 7 & -8) * (1 + features["has_missing"]) * n_planes
    task.set(
        tally_start=offsets(sizes * (sizes.cumsum() < _MOST_TALLIED_WORDS)),
        search_tallied=tallies.search_tallied,
    )
