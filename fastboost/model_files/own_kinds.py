"""Our classes by their names in a file. A name never changes, even if its class moves or is renamed.

Fields are part of the format too: see `versions.py` before changing what one of these classes stores.
"""

from typing import Any

import fastboost
from fastboost_kernels.boosting import Loss, LossKind
from fastboost_kernels.forest import Forest
from fastboost_kernels.neighbors import Ballots, Metric, Plan
from fastboost_kernels.packed import Criterion, PackedForest
from fastboost_kernels.prediction import Link

from ..adaboost import learners as adaboost
from ..adaboost.calibration import Calibration
from ..adaboost.undersampling import DrawnRows, Undersampling
from ..auto import columns, features, layers, learners, stack, views
from ..bagging import members as bagging
from ..boosting import of_any
from ..boosting.initial import InitialModel
from ..boosting.linear import LinearPath
from ..boosting.model import Model
from ..boosting.objectives import Objective
from ..boosting.progress import History
from ..boosting.stages import BoostedTrees
from ..combining.classes import Renumbered
from ..devices import Placement
from ..inputs.categories import Levels
from ..inputs.schema import Schema
from ..neighbors.rows import HeldRows
from ..neighbors.search import Search
from ..neighbors.supervised import Electorate
from ..sklearn_adapter import LossObject, take_columns
from ..trees.bags import Sampling
from ..trees.members import Members, Origin, Recipe
from ..trees.model import Trees
from ..trees.single import SingleTree
from . import estimator_checks as estimators
from . import part_checks as parts
from .kind import Fields, Kind, by_arguments, by_attributes, by_fields, by_name, by_reduction, made

_TASKS = "Classifier", "Regressor"
_FAMILIES = {
    ("DecisionTree", "ExtraTree"): estimators.check_tree,
    ("RandomForest", "ExtraTrees"): estimators.check_forest,
    ("Bagging",): estimators.check_bag,
    ("HistGradientBoosting",): estimators.check_histogram_boosting,
    ("GradientBoosting",): estimators.check_additive,
    ("AdaBoost",): estimators.check_adaboost,
    ("KNeighbors",): estimators.check_neighbors,
    ("Voting", "Stacking", "Blending", "FoldEnsemble", "GreedyEnsemble", "GASEN", "AutoEnsemble"): None,
}
_CHECKS = {
    **{stem + task: check for stems, check in _FAMILIES.items() for stem in stems for task in _TASKS},
    "LogitBoostClassifier": estimators.check_additive,
    "L2BoostRegressor": estimators.check_additive,
    "NearestNeighbors": estimators.check_neighbors,
    "EasyEnsembleClassifier": None,
}


def _recipe_fields(recipe: Recipe) -> Fields:
    """Only a tree is ever made again from its recipe. Any other class would need trust, for nothing."""
    return recipe._asdict() | ({} if issubclass(recipe.kind or object, SingleTree) else {"kind": None})


def _estimator(name: str, check: Any) -> Kind:
    kind = by_attributes(getattr(fastboost, name), has_subclasses=True)
    return kind._replace(check=check) if check else kind


KINDS = {
    **{name: _estimator(name, check) for name, check in _CHECKS.items()},
    "inputs.Schema": by_arguments(Schema, "names levels placement", parts.check_schema),
    "inputs.Levels": by_arguments(Levels, "level_of", parts.check_levels),
    "inputs.Placement": made(Placement, lambda _: {}, lambda: Placement(is_loaded=True)),
    "trees.Forest": by_fields(Forest),
    "trees.PackedForest": by_fields(PackedForest),
    "trees.Criterion": by_name(Criterion),
    "trees.Trees": by_reduction(Trees, "schema classes packed", parts.check_trees),
    "trees.Members": by_reduction(Members, "trees origins listed", parts.check_members),
    "trees.Origin": by_fields(Origin, parts.check_origin),
    "trees.Recipe": by_fields(Recipe, parts.check_recipe)._replace(fields_of=_recipe_fields),
    "trees.Sampling": by_reduction(Sampling, "n_rows weight n_draws replace", parts.check_sampling),
    "bagging.Members": by_reduction(bagging.Members, "n_columns origins trees lists", parts.check_bagged),
    "bagging.Lists": by_fields(bagging.Lists, parts.check_lists),
    "boosting.Model": by_reduction(Model, "schema baseline forest", parts.check_model),
    "boosting.Trees": by_reduction(
        BoostedTrees, "schema baseline initial trees rates origins", parts.check_boosted_trees
    ),
    "boosting.Learners": by_attributes(of_any.Learners),
    "boosting.LinearPath": by_attributes(LinearPath, parts.check_linear_path),
    "boosting.InitialModel": by_attributes(InitialModel),
    "boosting.History": by_attributes(History),
    "boosting.Objective": by_fields(Objective, parts.check_objective),
    "boosting.Loss": by_fields(Loss),
    "boosting.LossKind": by_name(LossKind),
    "boosting.LossObject": by_fields(LossObject),
    "boosting.Link": by_name(Link),
    "adaboost.Learners": by_reduction(adaboost.Learners, "listed trees recipe seeds", parts.check_learners),
    "adaboost.Calibration": by_fields(Calibration),
    "adaboost.DrawnRows": by_attributes(DrawnRows),
    "adaboost.Undersampling": by_fields(Undersampling, parts.check_undersampling),
    "neighbors.Search": by_attributes(Search, parts.check_search),
    "neighbors.Rows": by_reduction(HeldRows, "rows"),
    "neighbors.Plan": by_fields(Plan, parts.check_plan),
    "neighbors.Metric": by_name(Metric),
    "neighbors.Electorate": by_reduction(Electorate, "search y ballots", parts.check_electorate),
    "neighbors.Ballots": by_fields(Ballots),
    "combining.Renumbered": by_attributes(Renumbered),
    "auto.Layer": by_fields(layers.Layer),
    "auto.Features": by_attributes(features.Features),
    "auto.Layout": by_fields(features.Layout, parts.check_layout),
    "auto.Task": by_fields(learners.Task),
    "auto.Recipe": by_fields(learners.Recipe),
    "auto.BoostedLearner": by_attributes(learners.BoostedLearner),
    "auto.ForestLearner": by_attributes(learners.ForestLearner),
    "auto.SampledLearner": by_attributes(learners.SampledLearner),
    "auto.Mean": by_attributes(stack.Mean),
    "auto.LinearStack": by_attributes(stack.LinearStack),
    "auto.Numbers": by_attributes(columns.Numbers),
    "auto.Durations": by_attributes(columns.Durations),
    "auto.Dates": by_attributes(columns.Dates),
    "auto.Categories": by_attributes(columns.Categories),
    "auto.Text": by_attributes(columns.Text),
    "auto.Formatted": by_attributes(columns.Formatted),
    "auto.PickTerms": by_attributes(views.PickTerms),
    "auto.TargetMeans": by_attributes(views.TargetMeans),
    "auto.Standardise": by_attributes(views.Standardise),
    "auto.Normalise": by_attributes(views.Normalise),
    "auto.OneHot": by_attributes(views.OneHot),
    "auto.Emphasise": by_attributes(views.Emphasise),
    "auto.Bumps": by_attributes(views.Bumps),
    "auto.AddSlants": by_attributes(views.AddSlants),
}
FUNCTIONS = {"auto.opening": features._opening, "combining.take_columns": take_columns}
