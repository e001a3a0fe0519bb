"""Friedman's gradient boosting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import ensemble

from ..fitting import store_parameters
from ..parameters import common_parameters
from ..sklearn_adapter import ClassicPrivates
from ..trees.docstrings import documented
from .additive import AdditiveClassifier, AdditiveRegressor
from .classic import ClassicBoosting
from .docstrings import CLASSES, CLASSIC, CLASSIC_ATTRIBUTES
from .objectives import Objective, classification_objective, regression_objective

_CLASSIFIER = {
    "loss": ('"log_loss" or "exponential"', "The second is AdaBoost's, and takes two classes."),
}
_REGRESSOR = {
    "loss": ('"squared_error", "absolute_error", "huber" or "quantile"', "What the trees lower."),
    "alpha": (
        "float",
        "The quantile to predict or, for Huber's loss, that of the errors where it turns linear.",
    ),
}


@documented(CLASSIC | _CLASSIFIER, CLASSES + CLASSIC_ATTRIBUTES)
@common_parameters
class GradientBoostingClassifier(
    ClassicBoosting, AdditiveClassifier, ClassicPrivates, ensemble.GradientBoostingClassifier
):
    """Gradient boosting for classes: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: Any = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield the raw scores after each round. As in scikit-learn, two classes give (n_samples, 1)."""
        for scores in super().staged_decision_function(X):
            yield scores.reshape(len(scores), -1)

    def _new_objective(self) -> Objective:
        return classification_objective(self.loss, self.n_classes_)


@documented(CLASSIC | _REGRESSOR, CLASSIC_ATTRIBUTES)
@common_parameters
class GradientBoostingRegressor(
    ClassicBoosting, AdditiveRegressor, ClassicPrivates, ensemble.GradientBoostingRegressor
):
    """Gradient boosting for a target: a swap-in for scikit-learn's class of this name."""

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: Any = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def apply(self, X: Any) -> np.ndarray:
        """The node that each row ends in, (n_samples, n_estimators), as floats."""
        return super().apply(X)[:, :, 0]

    def _new_objective(self) -> Objective:
        return regression_objective(self.loss, float(self.alpha), 1)
