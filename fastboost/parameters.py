"""The values that parameters may take, where they differ from scikit-learn's: a decorator for each family."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

from sklearn import ensemble

from fastboost_kernels.boosting import MAX_BINS

from .sklearn_adapter import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    constraints_of,
    set_constraints,
    without_hidden,
)

Kind = TypeVar("Kind", bound=type)

_COUNT = Interval(Integral, 1, None, closed="left")
_SHARE = Interval(Real, 0, 1, closed="right")
_LEARNER = HasMethods(["fit", "predict"])
_COMMON = {
    "n_jobs": [Integral, None],
    "device": [str],
    "verbose": ["verbose"],
    "random_state": ["random_state"],
    "categorical_features": constraints_of(ensemble.HistGradientBoostingClassifier)["categorical_features"],
}


def common_parameters(kind: Kind, **own: Any) -> Kind:
    """The inherited ones, those that any family may add, and its `own`."""
    set_constraints(kind, constraints_of(kind) | _COMMON | own)
    return kind


def tree_parameters(kind: Kind) -> Kind:
    """Of a tree or a forest. Cython criterion objects are left out."""
    criteria = without_hidden(constraints_of(kind)["criterion"])
    return common_parameters(kind, criterion=criteria, oob_pruning=["boolean"], oob_importance=["boolean"])


def hist_parameters(kind: Kind) -> Kind:
    names, *other_losses = constraints_of(kind)["loss"]
    if "squared_error" in names.options:
        names = StrOptions(names.options | {"huber"})
    return common_parameters(
        kind,
        loss=[names, *other_losses, callable],
        quantile=[Interval(Real, 0, 1, closed="both"), "array-like", None],
        max_bins=[Interval(Integral, 2, MAX_BINS, closed="both")],
        subsample=[_SHARE],
    )


def logit_boost_parameters(kind: Kind) -> Kind:
    return _least_squares(kind, [_LEARNER, None])


def l2_boost_parameters(kind: Kind) -> Kind:
    return _least_squares(kind, [_LEARNER, StrOptions({"linear"}), None])


def easy_ensemble_parameters(kind: Kind) -> Kind:
    named_strategies = StrOptions({"auto", "majority", "not minority", "not majority", "all"})
    return common_parameters(
        kind,
        estimator=[_LEARNER, None],
        n_estimators=[_COUNT],
        warm_start=["boolean"],
        sampling_strategy=[_SHARE, named_strategies, dict, callable],
        replacement=["boolean"],
        correct_prior=["boolean"],
    )


def combining_parameters(kind: Kind) -> Kind:
    own = {
        "estimator": [_LEARNER],
        "stack_method": [StrOptions({"auto", "logit", "predict_proba", "decision_function", "predict"})],
        "holdout": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            _COUNT,
            HasMethods(["split", "get_n_splits"]),
            Iterable,
        ],
        "refit": ["boolean"],
        "voting": [StrOptions({"hard", "soft", "majority"})],
        "reject_label": "no_validation",
        "weights": ["array-like", StrOptions({"validation"}), None],
        "flatten_transform": ["boolean"],
        "scoring": [str, callable, None],
        "n_rounds": [_COUNT],
    }
    return common_parameters(kind, **constraints_of(ensemble.StackingClassifier) | own)


def _least_squares(kind: Kind, learners: list[Any]) -> Kind:
    return common_parameters(
        kind,
        estimator=learners,
        n_estimators=[_COUNT],
        learning_rate=[Interval(Real, 0, None, closed="neither")],
        max_response=[Interval(Real, 1, None, closed="left")],
    )
