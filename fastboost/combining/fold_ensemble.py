"""The models of a cross-validation, as one."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.utils import Tags, get_tags

from ..fitting import store_parameters
from ..parameters import combining_parameters
from ..progress.tasks import Progress
from .base import Combiner, Election, Training
from .docstrings import documented
from .pooling import mean_of

_OWN_ENTRIES = {
    "cv": ("int, splitter or iterable of splits", "A number of folds keeps `groups` whole."),
    "estimators_": ("list", "The model of each fold."),
    "oof_predictions_": (
        "ndarray of shape (n_samples,) or (n_samples, n_classes)",
        "Each row's target or probabilities, by the models that did not see it. NaN where no fold tests it.",
    ),
}


class FoldEnsemble(Combiner, MetaEstimatorMixin, BaseEstimator):
    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @property
    def _is_prefit(self) -> bool:
        return False

    def _given_members(self) -> list[tuple[str, Any]]:
        return [("estimator", self.estimator)]

    def _checked_members(self) -> list[tuple[str, Any]]:
        if get_tags(self.estimator).estimator_type != (kind := get_tags(self).estimator_type):
            raise ValueError(f"The estimator {type(self.estimator).__name__} should be a {kind}.")
        return self._given_members()

    def _fit(self, training: Training, progress: Progress) -> None:
        (fit,), _ = self._cross_fit(training, progress, keep_folds=True)
        self.estimators_, self.oof_predictions_ = fit.fold_models, fit.predictions
        self._adopt_feature_names()


@documented("classes_", **_OWN_ENTRIES)
@combining_parameters
class FoldEnsembleClassifier(Election, FoldEnsemble):
    """A classifier fitted to each fold. The folds' models average their probabilities, or vote."""

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 10,
        voting: str = "soft",
        reject_label: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def predict_proba(self, X: Any) -> np.ndarray:
        """The mean probabilities in soft voting, if the models have any; else the shares of the vote."""
        return self._mean(X)

    def _mean(self, X: Any) -> np.ndarray:
        return mean_of(self._answers(X, "shares" if self.voting == "soft" else "votes"))


@documented(**_OWN_ENTRIES)
@combining_parameters
class FoldEnsembleRegressor(RegressorMixin, FoldEnsemble):
    """The mean of a regressor fitted to each fold."""

    def __init__(self, estimator: Any, *, cv: Any = 10, n_jobs: int | None = None, verbose: int = 0) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the folds' models, (n_samples,)."""
        return mean_of(self._answers(X, "predict"))
