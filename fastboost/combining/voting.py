"""Voting and averaging."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from ..devices import CPU
from ..fitting import store_parameters
from ..inputs.targets import per_row, read_weights
from ..parameters import combining_parameters
from ..progress.tasks import Progress
from .base import Combiner, Election, Training
from .docstrings import documented
from .engine import fit_members
from .meta_features import side_by_side
from .pooling import ballots, mean_of
from .scoring import as_targets, squared_error

_LEAST_SHARE = 0.01  # of a constant's error, that a member counts as explaining


class Voting(Combiner):
    weights: Any
    verbose: Any
    _method = "predict"

    def _fit(self, training: Training, progress: Progress) -> None:
        members = [one._replace(method=self._method) for one in training.members]
        if self.verbose:
            places = {
                name: f"({at} of {len(self.estimators)})" for at, (name, _) in enumerate(self.estimators, 1)
            }
            members = [
                one._replace(announcement=("Voting", f"{places[one.name]} Processing {one.name}"))
                for one in members
            ]
        if not isinstance(self.weights, str):
            self._weights()  # refuses bad ones before any fit
            progress.expect(len(members), "fit", stops=False)
            self._adopt(members, fit_members(members, training.X, training.y, self.n_jobs, progress))
            return
        fits, rows = self._cross_fit(training._replace(members=members), progress, refit=True)
        predictions, n_classes = [fit.predictions for fit in fits], len(getattr(self, "classes_", ()))
        self.oof_predictions_ = side_by_side(predictions, self._method, n_classes)
        self.weights_ = _validation_weights((one[rows] for one in predictions), training, rows, self._method)
        self._adopt(members, [fit.model for fit in fits])

    def _weights(self) -> np.ndarray | None:
        if self.weights is None or isinstance(self.weights, str):
            return None if self.weights is None else self.weights_
        weights = check_array(self.weights, ensure_2d=False, dtype=np.float64, input_name="weights")
        if weights.shape != (len(self.estimators),):
            raise ValueError(
                f"Number of `estimators` and weights must be equal; got {weights.size} weights, "
                f"{len(self.estimators)} estimators"
            )
        weights = weights[[estimator != "drop" for _, estimator in self.estimators]]
        if weights.sum() == 0:
            raise ValueError("The weights of the members sum to zero.")
        return weights

    def _mean(self, X: Any) -> np.ndarray:
        return mean_of(self._answers(X, self._method), self._weights())


def _validation_weights(
    predictions: Iterable[np.ndarray], training: Training, rows: np.ndarray, method: str
) -> np.ndarray:
    """The squared error that a member takes off the best constant's, over the error that it leaves."""
    targets, weight = as_targets(training.y[rows], training.classes), training.weight()
    weight = (
        None
        if weight is None
        else read_weights(weight[rows], len(rows), CPU, "the tested rows' sample_weight")
    )
    constant = np.average(targets, axis=0, weights=weight)
    baseline = squared_error(ballots(constant) if method == "votes" else constant, targets, weight) or 1.0
    errors = np.array([squared_error(one, targets, weight) for one in predictions]) / baseline
    if not np.isfinite(errors).all():
        name = training.members[np.isfinite(errors).argmin()].name
        raise ValueError(f"The out-of-fold predictions of member {name!r} are not finite.")
    ratios = np.maximum(1 - errors, _LEAST_SHARE) / np.maximum(errors, np.finfo(np.float64).eps)
    return ratios / ratios.sum()


def _votes_softly(classifier: Any) -> bool:
    if classifier.voting != "soft":
        raise AttributeError(f"predict_proba is not available when voting={classifier.voting!r}")
    return True


@documented("named_estimators_", "weights_", "classes_")
@combining_parameters
class VotingClassifier(Voting, Election, ensemble.VotingClassifier):
    """Classifiers that vote: a swap-in for scikit-learn's class.

    Only `weights="validation"` cross-validates, and sets `weights_` and `oof_predictions_`.
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        voting: str = "hard",
        weights: Any = None,
        n_jobs: int | None = None,
        flatten_transform: bool = True,
        verbose: bool = False,
        reject_label: Any = None,
        cv: Any = None,
    ) -> None:
        store_parameters(self, locals())

    @available_if(_votes_softly)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The weighted mean of the members' probabilities, (n_samples, n_classes)."""
        return self._mean(X)

    def transform(self, X: Any) -> np.ndarray:
        """Each member's class number or, in soft voting, its probabilities."""
        answers = self._answers(X, self._method)
        if self.voting != "soft":
            return np.column_stack([votes.argmax(axis=1) for votes in answers])
        return np.hstack(list(answers)) if self.flatten_transform else np.stack(list(answers))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`."""
        named_alike = copy.copy(self)
        named_alike.voting = "soft" if self.voting == "soft" else "hard"
        return ensemble.VotingClassifier.get_feature_names_out(named_alike, input_features)

    @property
    def _method(self) -> str:  # type: ignore[override]
        return "predict_proba" if self.voting == "soft" else "votes"

    def _read_y(self, y: Any, n_rows: int, estimators: list[Any]) -> tuple[np.ndarray, np.ndarray | None]:
        if per_row(y, n_rows, "y", warns_of_column=False).ndim > 1:
            raise NotImplementedError(
                f"{type(self).__name__} only supports binary or multiclass classification: one label a row."
            )
        numbers, classes = super()._read_y(y, n_rows, estimators)
        self.le_ = LabelEncoder().fit(classes)
        return numbers, classes


@documented("named_estimators_", "weights_")
@combining_parameters
class VotingRegressor(Voting, ensemble.VotingRegressor):
    """The mean of regressors: a swap-in for scikit-learn's class.

    Only `weights="validation"` cross-validates, and sets `weights_` and `oof_predictions_`.
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        weights: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        cv: Any = None,
    ) -> None:
        store_parameters(self, locals())

    def predict(self, X: Any) -> np.ndarray:
        """The weighted mean of the members, (n_samples,)."""
        return self._mean(X)

    def transform(self, X: Any) -> np.ndarray:
        """Each member's predictions, (n_samples, n_members)."""
        return side_by_side(self._answers(X, "predict"), "predict")
