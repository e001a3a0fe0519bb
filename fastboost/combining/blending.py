"""Blending: stacking on one set of held-out rows."""

from typing import Any

from sklearn.base import is_classifier

from ..fitting import store_parameters
from ..parameters import combining_parameters
from .base import Training
from .docstrings import documented
from .folds import Fold, hold_out
from .stacking import FITTED, StackingClassifier, StackingRegressor


class Blending:
    holdout: Any
    random_state: Any

    @property
    def _splitter(self) -> Any:
        return self.holdout

    def _folds(self, training: Training) -> list[Fold]:
        X, y, groups = training.X, training.y, training.groups
        return hold_out(self.holdout, X, y, groups, is_classifier(self), self.random_state)


@documented(*FITTED, "classes_")
@combining_parameters
class BlendingClassifier(Blending, StackingClassifier):
    """The members learn from most rows, and a final classifier from their log-odds on the rest."""

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        final_estimator: Any = None,
        *,
        holdout: Any = 0.2,
        stack_method: str = "logit",
        passthrough: bool = False,
        refit: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())


@documented(*FITTED)
@combining_parameters
class BlendingRegressor(Blending, StackingRegressor):
    """The members learn from most rows, and a final regressor from their predictions of the rest."""

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        final_estimator: Any = None,
        *,
        holdout: Any = 0.2,
        passthrough: bool = False,
        refit: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())
