"""The members that forward selection picks, weighted by how often it picks them."""

from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from ..fitting import store_parameters
from ..parameters import combining_parameters
from ..progress.tasks import Progress
from ..sklearn_adapter import NamedMembers
from .base import Combiner, Training, kept
from .docstrings import documented
from .engine import fit_members
from .meta_features import side_by_side
from .pooling import mean_of, winners
from .selection import select_members


class GreedyEnsemble(Combiner, NamedMembers):
    scoring: Any
    n_rounds: int
    refit: bool

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        cv: Any = 5,
        scoring: Any = None,
        n_rounds: int = 50,
        refit: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def _fit(self, training: Training, progress: Progress) -> None:
        scoring, weight = self.scoring, training.weight()
        get_scorer(scoring)  # refuses an unknown name before any fit
        fits, rows = self._cross_fit(
            training, progress, len(training.members) * self.refit, keep_folds=not self.refit
        )
        predictions, classes = [fit.predictions for fit in fits], training.classes
        for member, one in zip(training.members, predictions, strict=True):
            if not np.isfinite(one[rows]).all():
                raise ValueError(f"The out-of-fold predictions of member {member.name!r} are not finite.")
        self.oof_predictions_ = side_by_side(predictions, "shares", 0 if classes is None else len(classes))
        self.weights_ = select_members(
            predictions,
            training.y if classes is None else classes[training.y],
            scoring=scoring,
            n_rounds=self.n_rounds,
            sample_weight=weight,
            classes=classes,
            n_jobs=self.n_jobs,
        )
        picked = list(compress(training.members, self.weights_))
        if self.refit:
            self._adopt(picked, fit_members(picked, training.X, training.y, self.n_jobs, progress))
        else:
            self._adopt(picked, [kept(fit) for fit in compress(fits, self.weights_)])

    def _mean(self, X: Any, method: str) -> np.ndarray:
        return mean_of(self._answers(X, method), self.weights_[self.weights_ > 0])


@documented("named_estimators_", "weights_", "classes_")
@combining_parameters
class GreedyEnsembleClassifier(ClassifierMixin, GreedyEnsemble):
    """Forward selection with replacement, on the members' out-of-fold probabilities."""

    __init__ = GreedyEnsemble.__init__  # some editors look no further than the first base

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row, (n_samples,)."""
        return winners(self.predict_proba(X), self.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities or, if they have none, votes."""
        return self._mean(X, "shares")


@documented("named_estimators_", "weights_")
@combining_parameters
class GreedyEnsembleRegressor(RegressorMixin, GreedyEnsemble):
    """Forward selection with replacement, on the members' out-of-fold predictions."""

    __init__ = GreedyEnsemble.__init__

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the members, (n_samples,)."""
        return self._mean(X, "predict")
