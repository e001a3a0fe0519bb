"""The bagging classifier and regressor."""

import functools
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.utils.metaestimators import available_if

from ..devices import returned_like
from ..parameters import common_parameters
from ..routing import routed
from ..trees.decision_trees import DecisionTreeClassifier, DecisionTreeRegressor
from ..trees.docstrings import ENSEMBLE, LABELS, documented
from ..trees.outputs import as_labels, as_logarithms, squeezed
from .asking import answers, class_shares, log_class_shares, mean_decision
from .base import Bagging

_PARAMETERS = {
    "estimator": ("estimator or None", "What is fitted to each bag. None is a decision tree."),
    "max_features": ("int or float", "The number or share of features drawn for each member."),
    "bootstrap_features": ("bool", "Whether features are drawn with replacement."),
    "oob_score": ("bool", "Score each row by the members that lack it: with accuracy or R^2."),
    "n_jobs": (
        "int or None",
        "Threads for trees, where None is every core; joblib's jobs for other members, where None is one.",
    ),
}
_ATTRIBUTES = f"""{ENSEMBLE}\
estimators_features_ : list of ndarray
    The columns that each member takes.
"""


def _members_decide(bagging: Any) -> bool:
    return hasattr(getattr(bagging, "estimator_", bagging.estimator), "decision_function")


@documented(_PARAMETERS, LABELS + _ATTRIBUTES)
@common_parameters
class BaggingClassifier(Bagging, ensemble.BaggingClassifier):
    """The mean of classifiers fitted to random rows and columns: a swap-in for scikit-learn's class."""

    _default_kind = DecisionTreeClassifier

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The likeliest label of each row, (n_samples,)."""
        return as_labels(self._mean(X, "predict", params), self.classes_)

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The members' mean probabilities or, if they have none, votes: (n_samples, n_classes)."""
        return self._mean(X, "predict_proba", params)

    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, from the members' own if they have them."""
        if not params and self._fitted_members().trees():
            return as_logarithms(self.predict_proba(X))
        parameters, pairs = routed(self, "predict_log_proba", params), self._fitted_members().pairs()
        ask = functools.partial(log_class_shares, n_classes=self.n_classes_, parameters=parameters)
        total = functools.reduce(np.logaddexp, answers(ask, pairs, self._read(X), self.n_jobs))
        return returned_like(total - np.log(len(pairs)), X)

    @available_if(_members_decide)
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """The members' mean scores. A class's is over the members that saw it."""
        parameters, pairs = routed(self, "decision_function", params), self._fitted_members().pairs()
        own = parameters["decision_function"]
        return returned_like(mean_decision(pairs, self._read(X), self.n_classes_, self.n_jobs, own), X)

    def _member_values(self, member: Any, X: Any, parameters: Any) -> np.ndarray:
        return class_shares(member, X, self.n_classes_, parameters)


@documented(_PARAMETERS, _ATTRIBUTES)
@common_parameters
class BaggingRegressor(Bagging, ensemble.BaggingRegressor):
    """The mean of regressors fitted to random rows and columns: a swap-in for scikit-learn's class."""

    _default_kind = DecisionTreeRegressor

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members, (n_samples,) or (n_samples, n_targets)."""
        return squeezed(self._mean(X, "predict", params))

    def _member_values(self, member: Any, X: Any, parameters: Any) -> np.ndarray:
        values = np.asarray(member.predict(X, **parameters["predict"]), np.float64)
        return values.reshape(len(values), -1)
