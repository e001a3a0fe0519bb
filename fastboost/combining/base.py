"""What the combining estimators share: reading the call, routing its metadata, and asking the members."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from ..devices import CPU
from ..fitting import forget
from ..inputs.targets import (
    at_usable_scale,
    per_row,
    read_labels,
    read_targets,
    read_weights,
    require_one_output,
)
from ..progress.tasks import Progress, Reporting, reported
from ..routing import is_routing, routed_to_members
from ..sklearn_adapter import check_parameters, checked_members, count_rows, refuse_unrouted
from ..threads import share_of, sharing
from .classes import weighing_numbers
from .engine import CrossFit, Member, cross_fit
from .folds import Fold, predicted_rows, split_rows
from .members import answer, blamed, is_frozen
from .pooling import majority_winners, mean_of, winners


class Training(NamedTuple):
    X: Any
    y: np.ndarray  # targets or class numbers
    classes: np.ndarray | None
    members: list[Member]
    groups: Any
    parameters: dict[str, Any]  # all that `fit` was given

    def weight(self) -> np.ndarray | None:
        weight = read_weights(self.parameters.get("sample_weight"), len(self.y), CPU, "sample_weight")
        return at_usable_scale(weight)


class Combiner(Reporting):
    """An entry of `estimators_` is a fitted member or, where fold models are kept, a list of them."""

    estimators: list[tuple[str, Any]]
    estimators_: list[Any]
    classes_: Any
    cv: Any
    n_jobs: int | None
    _keeps_groups_whole = True

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the members and combine them.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame or list
            Whatever the members take. Only its rows are picked.
        y : array-like of shape (n_samples,)
            Labels or targets.
        **fit_params : dict
            `sample_weight`, for every member; `groups`, of rows that a split must keep together; and, under
            metadata routing, whatever the members request.
        """
        check_parameters(self)
        with reported(self, X, y, fit_params.get("sample_weight")) as (draft, progress):
            forget(draft, "oof_predictions_", "weights_", "feature_names_in_")
            draft._fit(draft._read(X, y, fit_params), progress)
        return self

    @property
    def n_features_in_(self) -> int:
        """The width of X in fit, if the first member has one."""
        if "estimators_" not in vars(self):
            raise AttributeError(f"{type(self).__name__} object has no attribute n_features_in_")
        return _models(self.estimators_[0])[0].n_features_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata goes from `fit` to the members' `fit` and the splitter's `split`."""
        router = MetadataRouter(owner=self)
        for name, estimator in self._given_members():
            router.add(**{name: estimator}, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        if hasattr(self._splitter, "get_n_splits"):
            router.add(cv=self._splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router

    @property
    def _splitter(self) -> Any:
        return self.cv

    @property
    def _is_prefit(self) -> bool:
        return isinstance(self._splitter, str) and self._splitter == "prefit"

    def _given_members(self) -> list[tuple[str, Any]]:
        return self.estimators

    def _checked_members(self) -> list[tuple[str, Any]]:
        pairs = checked_members(self)
        return [(name, FrozenEstimator(one)) for name, one in pairs] if self._is_prefit else pairs

    def _read(self, X: Any, y: Any, parameters: dict[str, Any]) -> Training:
        refuse_unrouted(self, "fit", parameters, allow=["sample_weight", "groups"])
        pairs = self._checked_members()
        for name, estimator in pairs:
            if self._is_prefit or is_frozen(estimator):
                with blamed(name, "as a fitted member"):
                    check_is_fitted(estimator)
        parameters = {name: value for name, value in parameters.items() if value is not None}
        routes, groups = routed_to_members(self, [name for name, _ in pairs], parameters)
        for name, estimator in pairs:
            check_takes_weights(name, estimator, routes[name])
        y, classes = self._read_y(y, count_rows(X), [estimator for _, estimator in pairs])
        if not self._is_prefit:
            pairs = [(name, weighing_numbers(estimator, classes)) for name, estimator in pairs]
        method = "predict" if classes is None else "shares"
        members = [
            Member(name, estimator, method, classes, routes[name] | nested_groups(estimator, groups))
            for name, estimator in pairs
        ]
        return Training(X, y, classes, members, groups, parameters)

    def _read_y(self, y: Any, n_rows: int, estimators: list[Any]) -> tuple[np.ndarray, np.ndarray | None]:
        if not is_classifier(self):
            require_one_output(targets := read_targets(y, n_rows, CPU, "y"))
            return targets[0], None
        classes, numbers = read_labels(y, n_rows, CPU, "y")
        known = [estimator.classes_ for estimator in estimators if is_frozen(estimator)]
        if known and any(not set(labels) <= set(classes) for labels in known):
            if any(set(labels).isdisjoint(classes) for labels in known):
                raise ValueError(f"A fitted member knows none of the labels in y: {classes[:5].tolist()}.")
            classes, numbers = read_labels(y, n_rows, CPU, "y", np.unique(np.concatenate([classes, *known])))
        self.classes_ = classes
        return numbers.astype(np.intp), classes

    def _folds(self, training: Training) -> list[Fold]:
        return split_rows(self.cv, training.X, training.y, training.groups, is_classifier(self))

    def _cross_fit(
        self, training: Training, progress: Progress, n_later_fits: int = 0, **options: Any
    ) -> tuple[list[CrossFit], np.ndarray]:
        """The members' results and the rows that they predict. Fitted members predict all, as they are."""
        X, y, members = training.X, training.y, training.members
        if self._is_prefit:
            progress.expect(n_later_fits, "fit", stops=False)
            fits = [
                CrossFit(self._ask(one.name, one.estimator, X, one.method, one.classes), [], one.estimator, 0)
                for one in members
            ]
            return fits, np.arange(len(y))
        folds = self._folds(training)
        n_fits = len(members) * (len(folds) + options.get("refit", 0))
        progress.expect(n_fits + n_later_fits, "fit", stops=False)
        fits = cross_fit(members, X, y, folds, n_jobs=self.n_jobs, progress=progress, **options)
        return fits, predicted_rows(folds, len(y))

    def _adopt(self, members: Sequence[Member], entries: list[Any]) -> None:
        self.estimators_ = entries
        named = {member.name: entry for member, entry in zip(members, entries, strict=True)}
        self.named_estimators_ = Bunch(**{name: named.get(name, "drop") for name, _ in self.estimators})
        self._adopt_feature_names()

    def _adopt_feature_names(self) -> None:
        for entry in self.estimators_:
            if hasattr(model := _models(entry)[0], "feature_names_in_"):
                self.feature_names_in_ = model.feature_names_in_

    def _named_entries(self) -> list[tuple[str, Any]]:
        check_is_fitted(self, "estimators_")
        names = {id(entry): name for name, entry in vars(self).get("named_estimators_", {}).items()}
        return [(names.get(id(entry), type(entry).__name__), entry) for entry in self.estimators_]

    def _answers(self, X: Any, method: str) -> Iterator[np.ndarray]:
        entries, classes = self._named_entries(), getattr(self, "classes_", None)
        return (self._ask(name, entry, X, method, classes) for name, entry in entries)

    def _ask(self, name: str, entry: Any, X: Any, method: str, classes: np.ndarray | None) -> np.ndarray:
        with blamed(name, "to predict"), sharing(share_of(self.n_jobs)):
            if not isinstance(entry, list):
                return answer(entry, X, method, classes)
            return mean_of(answer(model, X, method, classes) for model in entry)


class Election(ClassifierMixin):
    """A classifier whose `voting` may be "majority"."""

    classes_: Any
    voting: str
    reject_label: Any
    _mean: Any

    def predict(self, X: Any) -> np.ndarray:
        """The winning label of each row, (n_samples,)."""
        shares = self._mean(X)
        if self.voting == "majority":
            return majority_winners(shares, self.classes_, self.reject_label)
        return winners(shares, self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A rejected row counts as wrong, whatever the type of `reject_label`."""
        if self.voting != "majority":
            return super().score(X, y, sample_weight)
        labels = self.predict(X)
        is_right = labels.astype(object) == per_row(y, len(labels), "y").astype(object)
        return float(
            np.average(is_right, weights=read_weights(sample_weight, len(labels), CPU, "sample_weight"))
        )


def check_takes_weights(name: str, estimator: Any, parameters: dict[str, Any]) -> None:
    if "sample_weight" in parameters:
        try:
            inspect.signature(estimator.fit).bind_partial(sample_weight=None)
        except TypeError:
            message = f"Underlying estimator {type(estimator).__name__} does not support sample weights."
            raise TypeError(f"{message} It is member {name!r}.") from None


def nested_groups(estimator: Any, groups: Any) -> dict[str, Any]:
    """An ensemble or a search inside another splits the rows again, and must keep the same groups whole."""
    if groups is not None and getattr(type(estimator), "_keeps_groups_whole", False):
        return {"groups": groups}
    if groups is None or is_routing() or is_frozen(estimator):
        return {}
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": groups for name, step in estimator.steps for key in nested_groups(step, groups)
        }
    needs_them = get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", ["groups"])
    return {"groups": groups} if needs_them else {}


def kept(fit: CrossFit) -> Any:
    return fit.fold_models or fit.model


def _models(entry: Any) -> list[Any]:
    return entry if isinstance(entry, list) else [entry]
