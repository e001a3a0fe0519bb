"""Ensemble learning on compiled kernels, as a swap-in for scikit-learn."""

from .boosting.hist_classifier import HistGradientBoostingClassifier
from .boosting.hist_regressor import HistGradientBoostingRegressor
from .devices import get_config, set_config

__all__ = ["HistGradientBoostingClassifier", "HistGradientBoostingRegressor", "get_config", "set_config"]
