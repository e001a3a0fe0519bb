"""Stacking: a final estimator learns from the members' out-of-fold predictions."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import joblib
import numpy as np
from sklearn import ensemble
from sklearn.base import TransformerMixin, clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import is_multilabel
from sklearn.utils.validation import check_is_fitted

from ..devices import to_host
from ..fitting import drafted, store_parameters
from ..inputs.targets import per_row
from ..parameters import combining_parameters
from ..progress.tasks import Progress, linked
from ..routing import routed_to_final, taken_by_fit
from ..sklearn_adapter import StackingPrivates, checked_members, take_parameters, take_rows
from ..threads import share_of, sharing
from .base import Combiner, Training, check_takes_weights, kept, nested_groups
from .classes import fit_classes, speaks_labels, weighing_numbers
from .docstrings import documented
from .engine import Member
from .members import blamed, is_frozen
from .meta_features import as_columns, before_features

FITTED = "named_estimators_", "final_estimator_", "stack_method_"
_METHODS = "predict_proba", "decision_function", "predict"


def _final_has(method: str) -> Callable[[Any], bool]:
    def check(stack: Any) -> bool:
        final = vars(stack).get("final_estimator_", stack.final_estimator)
        return bool(getattr(stack._default_final() if final is None else final, method))

    return check


class Stacking(Combiner, StackingPrivates, TransformerMixin):
    final_estimator: Any
    passthrough: bool
    refit: bool
    stack_method: str
    verbose: int
    get_feature_names_out: Any
    _default_final: Any

    def transform(self, X: Any) -> Any:
        """What the final estimator sees: the members' columns, then with `passthrough` those of X."""
        return self._meta_features(X)

    def refit_final(self, final_estimator: Any, X: Any, y: Any, **fit_params: Any) -> Self:
        """Replace the final estimator, and fit it on `oof_predictions_`. No member is fitted again.

        X, y and `fit_params` are those that `fit` was given.
        """
        check_is_fitted(self)
        with drafted(self) as draft:
            draft.final_estimator = final_estimator
            training = draft._read(X, y, fit_params)
            if joblib.hash(training.y) != self._digest_of_y:
                raise ValueError("refit_final needs the rows that fit was given, but y is not the same.")
            draft._fit_final(draft._checked_final(training), training)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Besides that of `fit`, metadata goes from `predict` to the final estimator's."""
        final = vars(self).get("final_estimator_", self.final_estimator)
        mapping = MethodMapping().add(caller="predict", callee="predict")
        return super().get_metadata_routing().add(final_estimator_=final, method_mapping=mapping)

    def _checked_members(self) -> list[tuple[str, Any]]:
        return checked_members(self)

    def _checked_final(self, training: Training) -> Any:
        final = self._default_final() if self.final_estimator is None else clone(self.final_estimator)
        is_kind, kind = (is_classifier, "classifier") if is_classifier(self) else (is_regressor, "regressor")
        if not is_kind(final):
            raise ValueError(f"'final_estimator' parameter should be a {kind}. Got {final}")
        check_takes_weights("final_estimator", final, training.parameters)
        return weighing_numbers(final, training.classes)

    def _fit(self, training: Training, progress: Progress) -> None:
        final = self._checked_final(training)
        self.stack_method_ = [self._method_of(member) for member in training.members]
        members = list(map(self._questioned, training.members, self.stack_method_))
        self._questions = [(member.method, member.classes) for member in members]
        fits, self._rows = self._cross_fit(
            training._replace(members=members),
            progress,
            n_later_fits=1,
            refit=self.refit,
            keep_folds=not self.refit,
        )
        self._adopt(members, [kept(fit) for fit in fits])
        columns = self._columns(fit.predictions for fit in fits)
        self._widths, self.oof_predictions_ = [one.shape[1] for one in columns], np.hstack(columns)
        self._digest_of_y = joblib.hash(training.y)
        (link,) = progress.links([final])
        with progress.task(), linked(link, final):
            self._fit_final(final, training)

    def _method_of(self, member: Member) -> str:
        wanted = _METHODS if self.stack_method in ("auto", "logit") else (self.stack_method,)
        for method in wanted:
            if hasattr(member.estimator, method):
                return "logit" if (self.stack_method, method) == ("logit", "predict_proba") else method
        raise ValueError(f"Underlying estimator {member.name} does not implement the method {wanted[-1]}.")

    def _questioned(self, member: Member, method: str) -> Member:
        """A member that is already fitted has the same columns on every row, and keeps them."""
        estimator, classes = member.estimator, member.classes
        has_own_columns = (self._is_prefit or is_frozen(estimator)) and (
            method != "predict" or classes is None or classes.dtype.kind in "biuf"
        )
        if classes is None or has_own_columns or not is_classifier(estimator):
            return member._replace(method="predict_proba" if method == "logit" else method, classes=None)
        return member._replace(method={"logit": "predict_proba", "predict": "votes"}.get(method, method))

    def _columns(self, predictions: Iterable[np.ndarray]) -> list[np.ndarray]:
        classes = getattr(self, "classes_", None)
        n_classes = len(classes) if isinstance(classes, np.ndarray) else 0
        return [
            as_columns(one, "votes" if asked == "votes" else method, n_classes)
            for one, method, (asked, _) in zip(predictions, self.stack_method_, self._questions, strict=True)
        ]

    def _joined(self, columns: np.ndarray, X: Any) -> Any:
        if not self.passthrough:
            return columns
        return before_features(columns, lambda: self.get_feature_names_out()[: columns.shape[1]], X)

    def _fit_final(self, final: Any, training: Training) -> None:
        X, y, columns, rows = training.X, training.y, self.oof_predictions_, self._rows
        parameters = taken_by_fit(final, training.parameters) | nested_groups(final, training.groups)
        if len(rows) < len(y):
            parameters, X = take_parameters(X, parameters, rows), take_rows(indexable(X)[0], rows)
            y, columns = y[rows], columns[rows]
        with blamed("final_estimator", "in fit"), sharing(share_of(self.n_jobs)):
            features = self._joined(columns.copy(), X)
            self.final_estimator_ = fit_classes(final, features, y, training.classes, parameters)

    def _meta_features(self, X: Any) -> Any:
        pairs = zip(self._named_entries(), self._questions, strict=True)
        columns = self._columns(self._ask(*named, X, *question) for named, question in pairs)
        return self._joined(np.hstack(columns), X)

    def _final_predictions(self, X: Any, parameters: dict[str, Any]) -> Any:
        features = self._meta_features(X)
        with sharing(share_of(self.n_jobs)):
            return self.final_estimator_.predict(features, **routed_to_final(self, parameters))


@documented(*FITTED, "classes_")
@combining_parameters
class StackingClassifier(Stacking, ensemble.StackingClassifier):
    """A classifier on the out-of-fold predictions of others: a swap-in for scikit-learn's class."""

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        refit: bool = True,
    ) -> None:
        store_parameters(self, locals())

    @available_if(_final_has("predict"))
    def predict(self, X: Any, **predict_params: Any) -> np.ndarray:
        """The final estimator's label of each row."""
        numbers = to_host(self._final_predictions(X, predict_params))
        if speaks_labels(self.final_estimator_):
            return numbers
        return self._labels.take(np.asarray(numbers, np.intp))

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """(n_samples, n_classes) or, for a multilabel y, the probability that each label is present."""
        return self._final_scores(X, "predict_proba")

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The final estimator's scores."""
        return self._final_scores(X, "decision_function")

    def _final_scores(self, X: Any, method: str) -> np.ndarray:
        features, final = self._meta_features(X), self.final_estimator_
        lacks_classes = len(getattr(final, "classes_", self.classes_)) < len(self.classes_)
        return self._ask("final_estimator", final, features, method, self.classes_ if lacks_classes else None)

    def _default_final(self) -> LogisticRegression:
        return LogisticRegression(max_iter=1000) if self.stack_method == "logit" else LogisticRegression()

    def _read_y(self, y: Any, n_rows: int, estimators: list[Any]) -> tuple[np.ndarray, np.ndarray | None]:
        if is_multilabel(table := per_row(to_host(y), n_rows, "y", warns_of_column=False)):
            self.classes_, self._labels = list(map(np.unique, table.T)), np.unique(table)
            return np.searchsorted(self._labels, table), None
        numbers, classes = super()._read_y(y, n_rows, [])
        self._labels = self.classes_
        return numbers, classes


@documented(*FITTED)
@combining_parameters
class StackingRegressor(Stacking, ensemble.StackingRegressor):
    """A regressor on the out-of-fold predictions of others: a swap-in for scikit-learn's class."""

    stack_method = "predict"

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        final_estimator: Any = None,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        refit: bool = True,
    ) -> None:
        store_parameters(self, locals())

    @available_if(_final_has("predict"))
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """The final estimator's predictions."""
        return self._final_predictions(X, predict_params)

    def fit_transform(self, X: Any, y: Any, **fit_params: Any) -> Any:
        """`fit` and then `transform`. These predictions are not out of fold: `oof_predictions_` are."""
        return self.fit(X, y, **fit_params).transform(X)

    def _default_final(self) -> RidgeCV:
        return RidgeCV()
