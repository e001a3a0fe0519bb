"""The ensembles that build themselves within a time limit."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from ..combining.pooling import winners
from ..devices import returned_like
from .base import AutoEnsemble

_SHARED_DOCUMENTATION = """

    Boosters, forests, neighbours and linear models are cross-validated, each behind the preprocessing that it
    needs. The best mix is chosen greedily, refitted on all rows and stacked.

    Parameters
    ----------
    time_limit : float or None, default=60
        Seconds of wall clock for `fit`, which returns sooner if the portfolio is done. Where time is short it
        tries fewer members, runs fewer folds and at last samples the rows. None runs everything, repeatably.
    scoring : str, callable or None, default=None
        The scikit-learn scorer that members are ranked and mixed by. None is log loss or squared error.
    cv : int, splitter or iterable of splits, default=5
        A number gives shuffled folds, which keep any groups whole and else classes in proportion.
    n_jobs : int or None, default=None
        Threads; None is every core that this process may use.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the members.
    device : "auto", "cpu", "cuda" or like "cuda:1", default="auto"
        Where boosters, forests and neighbours run. Preprocessing and linear models are on the CPU.
    verbose : int, default=0
        Above 0, show a bar with the time left.

    Attributes
    ----------
    leaderboard_ : list of dict
        For each model tried: "name", "layer" (1, or 2 for the stack), out-of-fold "score" (greater is
        better), "weight" in its layer, "folds" run, whether it was "refitted" on all rows, and "seconds".
    named_estimators_ : dict
        The first layer's members that were kept. They take the encoded table, not X.
    weights_ : ndarray of shape (n_members,)
        Their weights, which sum to 1.
    oof_predictions_ : ndarray of shape (n_samples, n_members * n_columns)
        Their out-of-fold predictions: one column each, or one for each class if there are more than two. NaN
        in the rows that no fold tested.
    n_samples_used_ : int
        The rows that took part.
    n_features_in_ : int
        The width of X in fit.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names in fit, if they were all strings.
"""


class AutoEnsembleClassifier(ClassifierMixin, AutoEnsemble):
    """The best ensemble of classifiers that can be found for a raw table in a given time."""

    __init__ = AutoEnsemble.__init__
    __doc__ = f"""{__doc__}{_SHARED_DOCUMENTATION}    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    """

    def predict_proba(self, X: Any) -> Any:
        """The probabilities, (n_samples, n_classes), in the order of `classes_`."""
        return returned_like(self._shares(X), X)

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row, (n_samples,)."""
        return returned_like(winners(self._shares(X), self.classes_), X)

    def _shares(self, X: Any) -> np.ndarray:
        shares = self._predict(X)
        doubt = 0.01 / self.n_samples_used_  # forests and neighbours can be certain, and wrong
        return (1 - doubt) * shares + doubt / shares.shape[1]


class AutoEnsembleRegressor(RegressorMixin, AutoEnsemble):
    """The best ensemble of regressors that can be found for a raw table in a given time."""

    __init__ = AutoEnsemble.__init__
    __doc__ = f"""{__doc__}{_SHARED_DOCUMENTATION}"""

    def predict(self, X: Any) -> Any:
        """The predictions, (n_samples,)."""
        return returned_like(self._predict(X), X)
