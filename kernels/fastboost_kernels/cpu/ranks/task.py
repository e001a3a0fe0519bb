"""Describes a fit to the kernels, and picks those that it needs: no other is ever compiled."""

import numpy as np

from ...forest import offsets
from ...growing import Search
from ...packed import Criterion
from ...tree_plan import (
    FEWEST_PACKED_BITS,
    GINI_QUADS,
    GINI_RUNS,
    PACKED,
    plan_of,
    whole_limit,
    words_per_row,
)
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
from .state import QUAD_LIMIT, Task

_FEWEST_TALLIED_ROWS, _MOST_TALLIED_WORDS = 2048, 2**18
_DEEPEST_BY_COLUMNS = 6  # a shallower tree has too few small nodes to pay for listing a sparse table's rows


def make_task(ranked: Ranked, n_columns: int, stop: np.ndarray) -> Task:
    (n_outputs, n_rows), features, rules = ranked.y.shape, ranked.features, ranked.rules
    is_median, plan = rules.criterion == Criterion.ABSOLUTE, plan_of(rules, n_outputs, n_rows)
    is_plain = (features["values_address"] != 0) & (not ranked.is_sparse and not is_median)
    monotonic = None if rules.monotonic is None else np.ascontiguousarray(rules.monotonic, np.int8)
    task = Task(
        **plan,
        n_columns=n_columns,
        column_length=int(features["n_stored"].sum()) // len(features) + 1 if ranked.is_sparse else n_rows,
        targets=ranked.target_features,
        features=features,
        is_plain=(is_plain if monotonic is None else is_plain & (monotonic == 0)).view(np.uint8),
        monotonic=monotonic,
        y=ranked.y,
        row_weight=ranked.weight,
        origin=ranked.origin,
        class_start=offsets(rules.n_classes) if rules.n_classes else None,
        may_group=plan["layout"] == GINI_RUNS and not plan["may_pack"] and not ranked.has_categories,
        stride=(n_rows + 127) & -64 | 8,
        stop=stop,
        quantise=amounts.quantise,
        quantise_y=amounts.quantise_labels if rules.n_classes else amounts.quantise_targets,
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
        measure_output=measure.measure_labels if rules.n_classes else measure.measure_targets,
        write_tree=export.write_tree,
        share=crew.share,
        densify=gather.densify,
    )
    if task.may_group:
        task.group_classes = planes.group_classes
    if is_median:
        task.set(
            assess=medians.assess_medians, rank_targets=medians.rank_targets, find_median=measure.find_median
        )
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


def add_scoring(task: Task, least_total: float, most_total: float) -> None:
    """For trees whose weights sum to between these two. Infinity stands for weights that are not whole."""
    if task.criterion == Criterion.ABSOLUTE:
        return
    search_small = small.search_random_cuts if task.search == Search.RANDOM else small.search_every_cut
    if (task.may_pack or task.may_group) and least_total < whole_limit(task):
        narrow = PACKED if task.may_pack else GINI_QUADS
        task.set(assess_narrow=assess.assess[narrow], search_small_narrow=search_small[narrow])
        if task.sieve_address:
            task.sift_packed = sieve.sift_block[PACKED]
    is_always_narrow = task.may_group and most_total < QUAD_LIMIT
    if task.may_pack and most_total < whole_limit(task):
        n_bits = 2 * int(most_total).bit_length() + (task.min_leaf_rows > 1) * task.n_rows.bit_length()
        is_always_narrow = n_bits + (0 if task.class_bits else FEWEST_PACKED_BITS) <= 62
    if not is_always_narrow:
        task.set(assess=assess.assess[task.layout], search_small=search_small[task.layout])
        if task.sieve_address:
            task.sift_pairs = sieve.sift_block[task.layout]


def _add_tallies(task: Task, ranked: Ranked) -> None:
    """Worth their while where nodes search nearly all columns. A class's run has no fixed place in them."""
    features = ranked.features
    n_planes = words_per_row(task)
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
