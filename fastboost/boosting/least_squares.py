"""LogitBoost and L2Boost: boosting in which every learner is a least-squares fit, and is added as it is."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin

from ..fitting import store_parameters
from ..parameters import l2_boost_parameters, logit_boost_parameters
from ..trees.docstrings import documented
from . import objectives
from .additive import AdditiveClassifier, AdditiveRegressor
from .docstrings import CLASSES, ROUND_ATTRIBUTES, ROUNDS
from .least_squares_base import LeastSquaresBoosting
from .linear import LinearPath

_DEFAULT = "None is a tree of up to {} leaves, each with the weight of 10 rows or more."
_ATTRIBUTES = f"""{ROUND_ATTRIBUTES}\
estimator_ : regressor or "linear"
    What the learners are copies of.
"""
_LOGIT = {
    "estimator": ("regressor or None", "The learner. " + _DEFAULT.format(16)),
    "max_response": (
        "float",
        "The largest size of a working response, which is unbounded for a badly fitted row.",
    ),
}
_L2 = {
    "estimator": (
        'regressor, "linear" or None',
        '"linear" is a line on the best single feature. ' + _DEFAULT.format(31),
    )
}
_LINEAR_ATTRIBUTES = """\
coef_, intercept_ : ndarray of shape (n_features,) and float
    With `estimator="linear"`, the sum of the lines.
"""


@documented(ROUNDS | _LOGIT, CLASSES + _ATTRIBUTES)
@logit_boost_parameters
class LogitBoostClassifier(
    LeastSquaresBoosting, AdditiveClassifier, MetaEstimatorMixin, ClassifierMixin, BaseEstimator
):
    """Newton steps on the log loss, each fitted by a regressor (Friedman, Hastie and Tibshirani, 2000)."""

    _default_leaves = 16

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_response: float = 4.0,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    @property
    def estimators_(self) -> np.ndarray:
        """The learners, (n_estimators, n_classes), or (n_estimators, 1) for two classes."""
        return self._fitted_sum().members()

    @property
    def _max_response(self) -> float:
        return float(self.max_response)

    def _new_objective(self) -> objectives.Objective:
        return objectives.classification_objective("log_loss", self.n_classes_)


@documented(ROUNDS | _L2, _LINEAR_ATTRIBUTES + _ATTRIBUTES)
@l2_boost_parameters
class L2BoostRegressor(
    LeastSquaresBoosting, AdditiveRegressor, MetaEstimatorMixin, RegressorMixin, BaseEstimator
):
    """A regressor fitted again and again to the residuals (Bühlmann and Yu, 2003)."""

    _default_leaves, _max_response = 31, 0.0

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        random_state: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    @property
    def estimators_(self) -> np.ndarray:
        """The learners, (n_estimators,)."""
        return self._fitted_sum().members()[:, 0]

    @property
    def coef_(self) -> np.ndarray:
        """The linear model's slopes, (n_features,): zero for a feature that no round chose."""
        return self._linear_path().coef.copy()

    @property
    def intercept_(self) -> float:
        """The linear model's prediction at zero."""
        return self._linear_path().intercept

    def _linear_path(self) -> LinearPath:
        if not isinstance(path := self._fitted_sum(), LinearPath):
            raise AttributeError("coef_ and intercept_ need estimator='linear'.")
        return path

    def _new_objective(self) -> objectives.Objective:
        return objectives.regression_objective("squared_error", None, 1)
