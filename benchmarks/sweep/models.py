"""The sweep's estimators and their options, as each library spells them."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import faiss
import lightgbm
import xgboost
from joblib import cpu_count
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression, Ridge

from ..report import OURS

_HOMES = {
    OURS: ["fastboost"],
    "intelex": ["sklearnex.ensemble", "sklearnex.neighbors"],
    "scikit-learn": ["sklearn.ensemble", "sklearn.tree", "sklearn.neighbors", "imblearn.ensemble"],
}
_TASKS = "Classifier", "Regressor"
_OF_MEMBERS = "Voting", "Stacking", "Blending", "GreedyEnsemble"
_RISING = [1] + [0] * 16
_TREES = [{"min_samples_leaf": 20}, {"max_depth": 4}, {"max_leaf_nodes": 100}, {"monotonic_cst": _RISING}]
_CLASSES = [{"criterion": "entropy"}, {"class_weight": "balanced"}]
_TARGETS = [{"criterion": "poisson"}, {"criterion": "absolute_error"}]
_HIST = [
    {"max_leaf_nodes": 1000, "min_samples_leaf": 2},
    {"max_leaf_nodes": 4096, "max_depth": 12},
    {"max_leaf_nodes": 2},
    {"monotonic_cst": _RISING},
    {"max_features": 0.2},
    {"early_stopping": True},  # LightGBM and XGBoost run without this one and the next
    {"interaction_cst": "pairwise"},
]
_CLASSIC = [
    {"max_depth": 10},
    {"max_depth": None, "max_leaf_nodes": 1000},
    {"subsample": 0.3, "max_features": 3},
]
_NEAR = [
    {"n_neighbors": 50, "weights": "distance"},
    *({"metric": m} for m in ("manhattan", "chebyshev", "cosine")),
    {"p": 3},
]
_FOREST = [*_TREES, {"oob_score": True, "bootstrap": True}, {"max_samples": 0.1, "bootstrap": True}]

# Each estimator's size, and the options that it is also tried with. Small ensembles leave fixed costs bare.
ESTIMATORS: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {
    "HistGradientBoostingClassifier": ({"max_iter": 20, "early_stopping": False}, _HIST),
    "HistGradientBoostingRegressor": (
        {"max_iter": 20, "early_stopping": False},
        [
            *({"loss": loss} for loss in ("absolute_error", "poisson", "gamma")),
            {"loss": "quantile", "quantile": 0.8},
        ],
    ),
    "GradientBoostingClassifier": ({"n_estimators": 10}, [*_CLASSIC, {"loss": "exponential"}]),
    "GradientBoostingRegressor": (
        {"n_estimators": 10},
        [{"loss": loss} for loss in ("absolute_error", "huber", "quantile")],
    ),
    "DecisionTreeClassifier": ({}, _TREES + _CLASSES),
    "DecisionTreeRegressor": ({}, [*_TARGETS, {"ccp_alpha": 1e-4}]),
    "ExtraTreeClassifier": ({}, []),
    "ExtraTreeRegressor": ({}, []),
    "RandomForestClassifier": ({"n_estimators": 10}, _FOREST + _CLASSES),
    "RandomForestRegressor": ({"n_estimators": 10}, [*_TARGETS, {"max_features": 0.3}]),
    "ExtraTreesClassifier": ({"n_estimators": 10}, _FOREST + _CLASSES),
    "ExtraTreesRegressor": ({"n_estimators": 10}, _TARGETS),
    "BaggingClassifier": (
        {},
        [{"max_features": 0.5, "oob_score": True}, {"estimator": LogisticRegression()}],
    ),
    "BaggingRegressor": ({}, []),
    "AdaBoostClassifier": ({"n_estimators": 20}, []),
    "AdaBoostRegressor": ({"n_estimators": 20}, [{"loss": "square"}, {"loss": "exponential"}]),
    "EasyEnsembleClassifier": ({"n_estimators": 4}, []),
    "KNeighborsClassifier": ({}, _NEAR),
    "KNeighborsRegressor": ({}, []),
    "NearestNeighbors": ({}, [{"n_neighbors": 1}, {"n_neighbors": 100}]),
    "LogitBoostClassifier": ({"n_estimators": 20}, []),
    "L2BoostRegressor": ({"n_estimators": 20}, []),
    **{family + task: ({}, []) for family in _OF_MEMBERS for task in _TASKS},
    "VotingClassifier": ({"voting": "soft"}, [{"voting": "hard"}]),
    **{"FoldEnsemble" + task: ({"cv": 3}, []) for task in _TASKS},
    **{"GASEN" + task: ({"n_estimators": 8}, []) for task in _TASKS},
}


class _FlatFaiss(BaseEstimator):
    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: Any, y: Any = None) -> "_FlatFaiss":
        self.index_ = faiss.IndexFlatL2(X.shape[1])
        self.index_.add(X)
        return self

    def kneighbors(self, X: Any) -> Any:
        return self.index_.search(X, self.n_neighbors)


def _class_in(library: str, name: str) -> Any:
    for module in _HOMES[library]:
        with contextlib.suppress(ModuleNotFoundError, AttributeError):
            return getattr(importlib.import_module(module), name)
    return None


def _boosters(task: str, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    loss, get = options.get("loss"), options.get
    shared = {
        "n_estimators": options["max_iter"],
        "learning_rate": 0.1,
        "reg_lambda": 0.0,
        "max_bin": 255,
        "n_jobs": cpu_count(),
    }
    objective = {"absolute_error": "l1"}.get(loss, loss)
    yield (
        "lightgbm",
        getattr(lightgbm, "LGBM" + task)(
            **shared,
            objective=objective,
            alpha=get("quantile", 0.5),
            num_leaves=get("max_leaf_nodes", 31),
            max_depth=get("max_depth", -1),
            min_child_samples=get("min_samples_leaf", 20),
            feature_fraction_bynode=get("max_features", 1.0),
            monotone_constraints=get("monotonic_cst"),
            verbose=-1,
        ),
    )
    objective = {
        "absolute_error": "reg:absoluteerror",
        "poisson": "count:poisson",
        "gamma": "reg:gamma",
        "quantile": "reg:quantileerror",
    }.get(loss)
    yield (
        "xgboost",
        getattr(xgboost, "XGB" + task)(
            **shared,
            **{"objective": objective} if loss else {},
            **{"quantile_alpha": get("quantile")} if loss == "quantile" else {},
            enable_categorical=True,
            grow_policy="lossguide",
            max_leaves=get("max_leaf_nodes", 31),
            max_depth=get("max_depth", 0),
            # It has no least row count. A row's hessian is about 1, or 1/4 under the log loss.
            min_child_weight=get("min_samples_leaf", 20) / (4 if task == "Classifier" else 1),
            colsample_bynode=get("max_features", 1.0),
            monotone_constraints=get("monotonic_cst") and tuple(get("monotonic_cst")),
        ),
    )


def _members(library: str, task: str) -> list[tuple[str, Any]]:
    """The peers' stack has the fastest peer of each member."""
    boosters, forests = (
        dict(rivals(family + task, {})) for family in ("HistGradientBoosting", "RandomForest")
    )
    boosting, forest = (
        (OURS, OURS) if library == OURS else ("lightgbm", "intelex" if "intelex" in forests else library)
    )
    linear = LogisticRegression() if task == "Classifier" else Ridge()
    return [("boosting", boosters[boosting]), ("forest", forests[forest]), ("linear", linear)]


def rivals(name: str, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each library's unfitted model, ours first."""
    task, options = (
        "Classifier" if name.endswith("Classifier") else "Regressor",
        ESTIMATORS[name][0] | options,
    )
    for library in _HOMES:
        if kind := _class_in(library, name):
            if name.startswith(_OF_MEMBERS):
                yield library, kind(_members(library, task), **options)
                continue
            if name.startswith(("FoldEnsemble", "GASEN")):
                yield library, kind(dict(_members(library, task))["boosting"], **options)
                continue
            model, shared = kind(**options), {"n_jobs": cpu_count(), "random_state": 0}
            yield (
                library,
                model.set_params(**{key: shared[key] for key in shared.keys() & model.get_params()}),
            )
            if library == "scikit-learn" and getattr(model, "n_jobs", 1) > 1:
                yield "scikit-learn, one job", clone(model).set_params(n_jobs=1)  # joblib slows small calls
    if name == "NearestNeighbors":
        yield "faiss", _FlatFaiss(**options)
    if name.startswith("Hist"):
        yield from _boosters(task, options)
