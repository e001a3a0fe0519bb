"""Any of scikit-learn's scorers, on predictions that are already made."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from .pooling import one_hot, winners

LOG_LOSS, SQUARED_ERROR = "neg_log_loss", "neg_mean_squared_error"
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


class _EchoRegressor(RegressorMixin, BaseEstimator):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class _EchoClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return winners(X, self.classes_)


def scorer_of(
    scoring: Any, y: np.ndarray, classes: np.ndarray | None = None, weight: np.ndarray | None = None
) -> Callable[[np.ndarray], float]:
    """Scores predictions of y, which holds numbers of `classes` if there are any. Greater is better.

    `scoring=None` is log loss or squared error, negated.
    """
    if classes is not None and scoring in (None, LOG_LOSS):  # unlike scikit-learn's, y may lack a class
        rows = np.arange(len(y))
        return lambda shares: np.average(np.log(shares[rows, y].clip(LEAST_PROBABILITY)), weights=weight)
    if classes is None and scoring is None:
        return lambda predictions: -squared_error(predictions, y, weight)
    scorer, weights = get_scorer(scoring), {} if weight is None else {"sample_weight": weight}
    echo, truth = (_EchoRegressor(), y) if classes is None else (_EchoClassifier(classes), classes[y])
    return lambda predictions: float(scorer(echo, predictions, truth, **weights))


def as_targets(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """What a faultless member would predict."""
    return np.asarray(y, np.float64) if classes is None else one_hot(y, len(classes))


def squared_error(predictions: np.ndarray, targets: np.ndarray, weight: np.ndarray | None) -> float:
    """Summed over a row's columns, and averaged over the rows."""
    return float(np.average(np.square(predictions - targets), axis=0, weights=weight).sum())
