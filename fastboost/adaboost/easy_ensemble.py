"""EasyEnsemble: AdaBoost on each of several balanced undersamples."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import ensemble
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table

from ..answering import Scored, answer
from ..bagging.asking import answers, class_shares
from ..devices import Backend, returned_like, to_host
from ..fitting import store_parameters
from ..inputs.for_members import as_given
from ..parameters import easy_ensemble_parameters
from ..progress.tasks import Reporting, reported
from ..sklearn_adapter import check_parameters
from ..trees.docstrings import LABELS, documented
from ..trees.outputs import as_labels, as_logarithms
from .bags import member_scores, needs_scale
from .easy_fit import as_ours, fit_easy
from .estimators import AdaBoostClassifier

_PARAMETERS = {
    "estimator": ("estimator or None", "What is fitted to each bag. None is `AdaBoostClassifier()`."),
    "sampling_strategy": (
        'float, dict, callable, "auto", "majority", "not minority", "not majority" or "all"',
        "The minority's size over the majority's; sizes by label; a function of y that gives them; "
        "or which classes are cut to the minority's size.",
    ),
    "replacement": ("bool", "Whether those classes' rows are drawn with replacement."),
    "correct_prior": ("bool", "Whether `predict_proba` speaks of the real class balance, or of the bags'."),
    "n_jobs": (
        "int or None",
        "Threads for boosted trees, where None is every core; joblib's jobs for other members.",
    ),
}
_ATTRIBUTES = """\
estimator_ : Pipeline
    A member whose classifier is not fitted.
estimators_ : list of Pipeline
    The steps "sampler", which records a bag, and "classifier", whose classes are positions in `classes_`.
estimators_samples_, estimators_features_ : list of ndarray
    The rows and the columns that each member saw.
"""
_NO_PARAMETERS: dict[str, dict[str, Any]] = {"predict": {}, "predict_proba": {}}


def _members_decide(easy: Any) -> bool:
    return easy.estimator is None or hasattr(easy.estimator, "decision_function")


@documented(_PARAMETERS, LABELS + _ATTRIBUTES)
@easy_ensemble_parameters
class EasyEnsembleClassifier(Scored, Reporting, ClassifierMixin, ensemble.BaseEnsemble):
    """EasyEnsemble (Liu, Wu and Zhou, 2009): a swap-in for imbalanced-learn's class of this name."""

    classes_: np.ndarray
    n_classes_: int
    estimators_: list[Any]
    _boosts: bool
    _calibration: Any

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: Any = None,
        *,
        warm_start: bool = False,
        sampling_strategy: Any = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        correct_prior: bool = True,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the members. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Anything that the members take. The default takes NaN and categories.
        y : array-like of shape (n_samples,)
            Labels.

        Returns
        -------
        self
        """
        check_parameters(self)
        with reported(self, X, y) as (draft, progress):
            fit_easy(draft, X, y, progress)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row at the bags' class balance, (n_samples,)."""
        return as_labels(self._balanced_shares(X), self.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n_samples, n_classes): at the real class balance if `correct_prior`, else the members' mean."""
        check_is_fitted(self)
        if self._calibration is None:
            return self._balanced_shares(X)
        return returned_like(np.exp(self._calibrated(X)), X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        check_is_fitted(self)
        if self._calibration is None:
            return as_logarithms(self._balanced_shares(X))
        return returned_like(self._calibrated(X), X)

    @available_if(_members_decide)
    def decision_function(self, X: Any) -> np.ndarray:
        """The members' mean scores, at the bags' class balance."""
        check_is_fitted(self)
        if self._boosts:
            return self._classifiers()[0]._decisions(self._mean_vote(X, Link.RAW))
        return self._mean(X, lambda member, X: member.decision_function(X))

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, ascending and with their repeats."""
        return [member[0].sample_indices_ for member in self.estimators_]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """Each member takes all the columns."""
        return [np.arange(self.n_features_in_) for _ in self.estimators_]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the members' own, if they have them."""
        check_is_fitted(self)
        total: Any = sum(member.feature_importances_ for member in self._classifiers())
        return total / (total.sum() or 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        member = AdaBoostClassifier() if self.estimator is None else self.estimator
        if hasattr(member, "__sklearn_tags__"):
            own = get_tags(as_ours(member)).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = own.allow_nan, own.sparse
        return tags

    def _classifiers(self) -> list[Any]:
        return [member.steps[-1][1] for member in self.estimators_]

    def _balanced_shares(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._boosts:
            return self._mean_vote(X, self._classifiers()[0]._link())
        return self._mean(X, lambda member, X: class_shares(member, X, self.n_classes_, _NO_PARAMETERS))

    def _calibrated(self, X: Any) -> np.ndarray:
        """The log probabilities, on the host."""
        if self._boosts:
            scores = self._mean_vote(X, Link.RAW)
        elif needs_scale(self.estimator_[-1]):
            scores = self._mean(X, member_scores)
        else:
            scores = as_logarithms(self._balanced_shares(X))
        return self._calibration.log_shares(to_host(scores))

    def _mean(self, X: Any, ask: Callable[[Any, Any], Any]) -> Any:
        pairs: list[Any] = [(member, None) for member in self._classifiers()]
        total = sum(answers(ask, pairs, as_given(self, X), self.n_jobs))
        return returned_like(np.divide(total, len(pairs)), X)

    def _mean_vote(self, X: Any, link: Link) -> Any:
        """Of trees, X is read once for all the members of one fit."""
        members = self._classifiers()
        each = [member._fitted_learners().trees() for member in members]
        if not all(each):
            return self._mean(X, lambda member, rows: member._vote(rows, link))

        def ask(backend: Backend, table: Table, n_threads: int) -> Any:
            tables, total = {each[0].schema: backend.put_table(table)}, 0
            for member, trees in zip(members, each, strict=True):
                if trees.schema not in tables:
                    tables[trees.schema] = backend.put_table(trees.schema.table(X, self, backend))
                total += member._together().scores(backend, tables[trees.schema], n_threads, link)
            return total / len(members)

        return answer(each[0].schema, self, X, ask)
