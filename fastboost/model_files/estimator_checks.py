"""That an estimator's fitted parts are of its own family, and agree with its attributes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from fastboost_kernels.prediction import Link

from ..adaboost.learners import Learners
from ..bagging import members as bagging
from ..boosting import of_any
from ..boosting.linear import LinearPath
from ..boosting.model import Model
from ..boosting.objectives import Objective
from ..boosting.stages import BoostedTrees
from ..inputs.schema import Schema
from ..neighbors.search import Search
from ..neighbors.supervised import Electorate
from ..trees.members import Members
from ..trees.model import Trees
from .requirements import require, require_array, require_type, require_within


def _part(estimator: Any, name: str, *kinds: type) -> Any:
    """None if it is not fitted."""
    if name in vars(estimator):
        require_type(vars(estimator)[name], name, *kinds)
    return vars(estimator).get(name)


def _class_counts(estimator: Any) -> tuple[int, ...]:
    """For each output; empty in regression."""
    if not isinstance(estimator, ClassifierMixin):
        require("classes_" not in vars(estimator), "A regressor has no classes_")
        return ()
    classes = estimator.classes_
    each = classes if type(classes) is list else [classes]
    require(each and all(np.ndim(labels) == 1 for labels in each), "classes_ must list each output's labels")
    counts = tuple(map(len, each))
    stated = np.ravel(vars(estimator).get("n_classes_", counts)).tolist()
    require(stated == list(counts), "n_classes_ must count classes_")
    return counts


def _check_width(estimator: Any, schema: Schema) -> None:
    require(estimator.n_features_in_ == schema.n_columns, "n_features_in_ must count the model's columns")


def _check_trees(estimator: Any, trees: Trees | None) -> None:
    if trees is not None and "n_features_in_" in vars(
        estimator
    ):  # or else it was only handed a list of trees
        _check_width(estimator, trees.schema)
        require(_class_counts(estimator) == trees.packed.n_classes, "classes_ must be the trees' classes")


def check_tree(estimator: Any) -> None:
    _check_trees(estimator, _part(estimator, "_trees", Trees))


def check_forest(estimator: Any) -> None:
    if (members := _part(estimator, "_members", Members)) is not None:
        _check_trees(estimator, members._trees)


def check_bag(estimator: Any) -> None:
    if members := _part(estimator, "_members", bagging.Members):
        _class_counts(estimator)
        require(estimator.n_features_in_ == members._n_columns, "n_features_in_ must count the columns")
        _check_trees(estimator, members.trees())


def _check_scores(estimator: Any, model: Any) -> None:
    """A warm start hands the model's raw scores to the kernel of the classes' loss."""
    _check_width(estimator, model.schema)
    n_scores = len(model.baseline)
    if counts := _class_counts(estimator):
        require(counts in ([(1,), (2,)] if n_scores == 1 else [(n_scores,)]), "Each class must have a score")
        require(n_scores != 2, "Two classes must share a score")
    stated = vars(estimator).get("n_trees_per_iteration_", n_scores)
    require(stated == n_scores, "n_trees_per_iteration_ must count the scores")


def check_histogram_boosting(estimator: Any) -> None:
    if model := _part(estimator, "_model", Model):
        require_type(estimator._link, "link", Link)
        _check_scores(estimator, model)


def check_additive(estimator: Any) -> None:
    if model := _part(estimator, "_sum", BoostedTrees, LinearPath, of_any.Learners):
        require_type(estimator._objective, "objective", Objective)
    if type(model) is BoostedTrees:
        _check_scores(estimator, model)
        require(_class_counts(estimator) or len(model.baseline) == 1, "A regressor must have one score")


def check_adaboost(estimator: Any) -> None:
    if learners := _part(estimator, "_learners", Learners):
        require("n_features_in_" in vars(estimator) or not learners.trees(), "n_features_in_ is missing")
        _check_trees(estimator, learners.trees())
        require_type(estimator.estimator_weights_, "estimator_weights_", np.ndarray, list, tuple)
        says = np.array(estimator.estimator_weights_, np.float64)
        require_array(says, "estimator_weights_", np.float64, None)
        require_within(says, "estimator_weights_", 0, np.inf)


def check_neighbors(estimator: Any) -> None:
    if search := _part(estimator, "_search", Search):
        shape = estimator.n_samples_fit_, estimator.n_features_in_
        require(shape == search.rows.shape, "n_samples_fit_ and n_features_in_ must be the rows' shape")
    if electorate := _part(estimator, "_electorate", Electorate):
        values, n_columns, _ = electorate.ballots
        n_classes = n_columns if values.dtype == np.int32 else 0
        require(sum(_class_counts(estimator)) == n_classes, "classes_ must be what the rows vote for")
