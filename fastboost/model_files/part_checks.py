"""What must hold of each part of a fitted model, for kernels to stay in bounds and memory in proportion.

A part's own parts were checked when they were built, so it need only be sure of their classes.
"""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from fastboost_kernels.boosting import MAX_ROWS, Loss
from fastboost_kernels.neighbors import Ballots, Metric, Plan
from fastboost_kernels.packed import COLUMN_SHIFT
from fastboost_kernels.prediction import Link

from ..bagging.members import Lists
from ..boosting.initial import InitialModel
from ..devices import Placement
from ..inputs.categories import Levels
from ..inputs.schema import Schema
from ..neighbors.rows import HeldRows
from ..neighbors.search import Search
from ..trees.bags import Sampling
from ..trees.members import Origin, Recipe
from ..trees.model import Trees
from ..trees.single import SingleTree
from .requirements import require, require_array, require_count, require_type, require_within
from .tree_checks import check_forest, check_packed

_SMALLEST_CELL, _LARGEST_CELL = 512, 4096


def check_levels(levels: Levels) -> None:
    require_type(levels.level_of, "level_of", dict)
    numbers = levels.level_of.values()
    are_whole = {int}.issuperset(map(type, numbers)) and min(numbers, default=0) >= 0
    require(are_whole and levels.n_levels <= max(len(numbers), 1), "Levels must be numbered from 0")


def check_schema(schema: Schema) -> None:
    require_type(schema.names, "names", list, None)
    require_type(schema.levels, "levels", list)
    require_type(schema.placement, "placement", Placement)
    require({Levels, type(None)}.issuperset(map(type, schema.levels)), "levels must hold Levels or None")
    require(schema.n_columns > 0, "There must be a column")
    require(schema.names is None or len(schema.names) == schema.n_columns, "Each column must have one name")


def check_trees(trees: Trees) -> None:
    require_type(trees.schema, "schema", Schema)
    check_packed(trees.packed, trees.schema.n_levels)
    require_type(trees.classes, "classes", list)
    shapes = [labels.shape for labels in trees.classes]
    require(shapes == [(n,) for n in trees.packed.n_classes], "classes must have the sizes in n_classes")


def check_sampling(sampling: Any) -> None:
    require_count(sampling.n_rows, "n_rows", 1, MAX_ROWS)
    require_count(sampling.n_draws, "n_draws", 1, MAX_ROWS)
    if sampling._weight is not None:
        _check_weights(sampling._weight, sampling.n_rows)


def _check_weights(weight: Any, n_rows: int) -> None:
    require_array(weight, "weight", np.float64, n_rows)
    require_within(weight, "weight", 0, np.inf)
    require(weight.any(), "weight must not be all zeros")


def check_recipe(recipe: Recipe) -> None:
    require(recipe.kind is None or issubclass(recipe.kind, SingleTree), "kind must be a tree's class")
    require_type(recipe.parameters, "parameters", dict)
    require_type(recipe.sampling, "sampling", Sampling, None)


def check_origin(origin: Origin) -> None:
    require_type(origin.recipe, "recipe", Recipe)
    if origin.columns is not None:
        require_array(origin.columns, "columns", [np.int32, np.int64], None)
        require(len(origin.columns) > 0 and origin.columns.min() >= 0, "columns must be positions")


def _check_origins(origins: Any, trees: Trees) -> None:
    """A member that has its own columns is renumbered to them, so they must include all that it splits on."""
    require_type(trees, "trees", Trees)
    require_type(origins, "origins", list)
    packed = trees.packed
    require(len(origins) == packed.n_trees, "Each tree must have one origin")
    for number, origin in enumerate(origins):
        require_type(origin, "An origin", Origin)
        if (columns := origin.columns) is not None:
            used = packed.nodes["column"][packed.tree_start[number] : packed.tree_start[number + 1]]
            are_ordered = (np.diff(columns) >= 0).all() and columns[-1] < trees.schema.n_columns
            are_enough = np.isin(used[used >= 0] >> COLUMN_SHIFT, columns).all()
            require(are_ordered and are_enough, "A member's columns must ascend and hold those it splits on")


def check_members(members: Any) -> None:
    if members._trees is None:
        require(members._origins == members._listed == [], "A forest without trees must be empty")
    else:
        require_type(members._listed, "listed", None)
        _check_origins(members._origins, members._trees)


def check_lists(lists: Lists) -> None:
    require_type(lists.estimators, "estimators", list)
    require_type(lists.features, "features", list)


def check_bagged(members: Any) -> None:
    require_count(members._n_columns, "n_columns", 1, sys.maxsize)
    require_type(members._lists, "lists", Lists if members._trees is None else None)
    if members._trees is not None:
        _check_origins(members._origins, members._trees)
        require(members._n_columns == members._trees.schema.n_columns, "n_columns must be the trees'")


def _check_rounds(model: Any, n_trees: int) -> None:
    require_type(model.schema, "schema", Schema)
    require_array(model.baseline, "baseline", np.float64, None)
    require(len(model.baseline) > 0 and n_trees % len(model.baseline) == 0, "Each round must be whole")


def check_model(model: Any) -> None:
    forest = model.forest
    _check_rounds(model, forest.n_trees)
    check_forest(forest, model.schema.n_columns, len(model.baseline))
    in_turn = np.array_equal(forest.tree_output, np.arange(forest.n_trees) % len(model.baseline))
    require(in_turn and forest.value.shape[1] == 1, "A round must have one tree for each output")


def check_boosted_trees(model: Any) -> None:
    trees, rates = model.trees, model._rates
    _check_origins(model._origins, trees)
    _check_rounds(model, trees.packed.n_trees)
    require_type(model.initial, "initial", InitialModel, None)
    require(trees.packed.n_values == 1 and not trees.classes, "Boosted trees must predict one number")
    require(model.schema.reads_like(trees.schema), "The trees must read the model's columns")
    require(len(rates) == trees.packed.n_trees and {float} >= set(map(type, rates)), "Each tree needs a rate")


def check_linear_path(path: Any) -> None:
    require_type(path._schema, "schema", Schema)
    require_array(path.coef, "coef", np.float64, path._schema.n_columns)
    require_count(path.n_rounds, "n_rounds", 1, sys.maxsize)
    require_array(path._columns, "columns", np.int64, path.n_rounds)
    require_within(path._columns, "columns", 0, len(path.coef))
    for name in "_means", "_gains", "_slopes":
        require_array(getattr(path, name), name, np.float64, path.n_rounds)


def check_objective(objective: Any) -> None:
    require_type(objective.loss, "loss", Loss)
    require_type(objective.link, "link", Link)


def check_learners(learners: Any) -> None:
    require_type(learners._listed, "listed", list if learners._trees is None else None)
    if (trees := learners._trees) is not None:
        require_type(trees, "trees", Trees)
        require_type(learners._recipe, "recipe", Recipe)
        require_array(learners._seeds, "seeds", np.int64, trees.packed.n_trees)
        require(trees.n_outputs == 1, "AdaBoost's trees must have one output")


def check_undersampling(plan: Any) -> None:
    for number, size in plan.sizes.items():
        require_array(rows := plan.class_rows[number], "class_rows", np.int32, None)
        require_count(size, "A class's size", 1, len(rows))


def check_plan(plan: Plan) -> None:
    require_type(plan.metric, "metric", Metric)
    require(type(plan.p) is float and 1 <= plan.p < np.inf, "p must be finite and at least 1")
    if plan.cell_rows is not None:
        require_count(plan.cell_rows, "cell_rows", _SMALLEST_CELL, _LARGEST_CELL)


def check_search(search: Any) -> None:
    require_type(search._held, "rows", HeldRows)
    require_type(plan := search._plan, "plan", Plan, None)
    require_type(search._placement, "placement", Placement)
    require(type(search._indexes) is dict and not search._indexes, "An index is never saved")
    require_count(search.n_rows, "n_rows", 1, MAX_ROWS)
    require_count(n_columns := search._n_columns, "n_columns", 1, 2**31 - 1)
    rows = search._held.first
    require_type(rows, "rows", np.ndarray, sparse.csr_array, sparse.csr_matrix)
    require(rows.shape == (search.n_rows, n_columns), "rows must have the shape that was fitted")
    require(search._is_sparse is sparse.issparse(rows), "is_sparse must be true of the rows")
    is_plain = plan and not search._is_sparse and search._plain_shape == (n_columns,)
    require(search._plain_shape is None or is_plain, "plain_shape must be that of a dense row")
    if search._ball_leaf_size is not None:
        require_count(search._ball_leaf_size, "leaf_size", 1, sys.maxsize)
    if (among := search._among) is not None:
        require_array(among, "among", np.int32, None)
        require_within(among, "among", 0, search.n_rows)
        require(len(among) > 0 and (np.diff(among) > 0).all(), "among must ascend")
    if plan:
        require(search.metric != "precomputed", "Precomputed distances need no kernel")
        _check_kernel_rows(rows, plan)


def _check_kernel_rows(rows: Any, plan: Plan) -> None:
    if sparse.issparse(rows):
        require(plan.metric in (Metric.EUCLIDEAN, Metric.COSINE), "This metric takes no sparse rows")
        require(rows.has_canonical_format, "A sparse row's columns must ascend")
        require_array(rows := rows.data, "rows", np.float64, None)
    else:
        require_array(rows, "rows", [np.float32, np.float64], None, None)
    require(not rows.size or np.isfinite([rows.min(), rows.max()]).all(), "rows must be finite")


def check_electorate(electorate: Any) -> None:
    require_type(electorate.search, "search", Search)
    require_type(electorate.ballots, "ballots", Ballots)
    (values, n_columns, weight), n_rows = electorate.ballots, electorate.search.n_rows
    require_array(values, "values", [np.int32, np.float64], n_rows, None)
    require_count(n_columns, "n_columns", 1, values.size)
    if values.dtype == np.int32:
        require_within(values, "values", 0, n_columns)
    else:
        require(values.shape[1] == n_columns, "Each target must have a column")
    if weight is not None:
        _check_weights(weight, n_rows)


def check_layout(layout: Any) -> None:
    """Levels become a sparse matrix's indices, unchecked."""
    require_type(layout.n_levels, "n_levels", tuple)
    for count in *layout.n_levels, layout.n_terms:
        require_count(count, "A number of levels or terms", 0, MAX_ROWS)
