"""Decision trees and extremely randomised trees."""

from typing import Any

from sklearn import tree

from ..fitting import store_parameters
from ..parameters import tree_parameters
from ..sklearn_adapter import RecursionPrivates
from .docstrings import CLASSES, LABELS, TARGETS, TREE, documented
from .rules import current_criterion
from .single import SingleClassifier, SingleRegressor


@documented(CLASSES, LABELS + TREE)
@tree_parameters
class DecisionTreeClassifier(SingleClassifier, tree.DecisionTreeClassifier):
    """A tree of exact best splits: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())


@documented(TARGETS, TREE)
@tree_parameters
class DecisionTreeRegressor(SingleRegressor, RecursionPrivates, tree.DecisionTreeRegressor):
    """A tree of exact best splits: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        criterion = current_criterion(criterion)
        store_parameters(self, locals())


@documented(CLASSES, LABELS + TREE)
class ExtraTreeClassifier(DecisionTreeClassifier, tree.ExtraTreeClassifier):
    """A tree of random thresholds: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = "sqrt",
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())


@documented(TARGETS, TREE)
class ExtraTreeRegressor(DecisionTreeRegressor, tree.ExtraTreeRegressor):
    """A tree of random thresholds: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = 1.0,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        criterion = current_criterion(criterion)
        store_parameters(self, locals())
