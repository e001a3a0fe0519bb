"""Random forests and forests of extremely randomised trees."""

from typing import Any

from sklearn import ensemble

from fastboost_kernels.growing import Search

from ..fitting import store_parameters
from ..parameters import tree_parameters
from ..sklearn_adapter import RecursionPrivates
from .decision_trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from .docstrings import CLASSES, FOREST, LABELS, TARGETS, documented
from .forest import ForestClassifier, ForestRegressor
from .rules import current_criterion


@documented(CLASSES, LABELS + FOREST)
@tree_parameters
class RandomForestClassifier(ForestClassifier, ensemble.RandomForestClassifier):
    """The mean of trees grown on bootstraps: a swap-in for scikit-learn's class of this name."""

    _member_kind, _search = DecisionTreeClassifier, Search.COARSE

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        oob_pruning: bool = False,
        oob_importance: bool = False,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())


@documented(TARGETS, FOREST)
@tree_parameters
class RandomForestRegressor(ForestRegressor, RecursionPrivates, ensemble.RandomForestRegressor):
    """The mean of trees grown on bootstraps: a swap-in for scikit-learn's class of this name."""

    _member_kind, _search = DecisionTreeRegressor, Search.COARSE

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        oob_pruning: bool = False,
        oob_importance: bool = False,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        criterion = current_criterion(criterion)
        store_parameters(self, locals())


@documented(CLASSES, LABELS + FOREST)
@tree_parameters
class ExtraTreesClassifier(ForestClassifier, ensemble.ExtraTreesClassifier):
    """The mean of trees of random thresholds: a swap-in for scikit-learn's class of this name."""

    _member_kind, _search = ExtraTreeClassifier, Search.RANDOM

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        oob_pruning: bool = False,
        oob_importance: bool = False,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())


@documented(TARGETS, FOREST)
@tree_parameters
class ExtraTreesRegressor(ForestRegressor, RecursionPrivates, ensemble.ExtraTreesRegressor):
    """The mean of trees of random thresholds: a swap-in for scikit-learn's class of this name."""

    _member_kind, _search = ExtraTreeRegressor, Search.RANDOM

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        oob_pruning: bool = False,
        oob_importance: bool = False,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        criterion = current_criterion(criterion)
        store_parameters(self, locals())
