"""The one table of model families that every survival test runs through."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

import fastboost as fb

THREADED_ROWS = 12_000  # enough for fits and predictions to start threads


class Family(NamedTuple):
    model: Any  # small, and never fitted itself
    endless: dict | None  # parameters under which a fit of 100,000 rows takes many seconds, or days
    most_rows: int = 10**9  # that a quick test can afford

    def made(self, **parameters):
        seed = {"random_state": 0} if "random_state" in self.model.get_params() else {}
        return clone(self.model).set_params(**seed | parameters)

    def data(self, n_rows=300, seed=0):
        return self.table(min(n_rows, self.most_rows), seed)

    def table(self, n_rows, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, 6))
        y = X[:, 0] + X[:, 1] ** 2 + 0.3 * rng.normal(size=n_rows)
        return X, np.digitize(y, [0.5, 2]) if is_classifier(self.model) else y

    def fitted(self, n_rows=300, **parameters):
        return self.made(**parameters).fit(*self.data(n_rows))


def answers(model, X):
    """All that the model can say of X, by the name of the method."""
    methods = "predict", "predict_proba", "apply", "kneighbors"
    said = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    if hasattr(model, "expected_value_"):
        said["shap_values"] = model.shap_values(X)
    if hasattr(model, "staged_predict"):
        said["staged_predict"] = list(model.staged_predict(X))
    return said


_BOOSTER = fb.HistGradientBoostingRegressor(max_iter=3, early_stopping=False)
_FOREST = fb.RandomForestRegressor(3, max_depth=4, random_state=0)
_MEMBERS = [("booster", _BOOSTER), ("forest", _FOREST), ("near", fb.KNeighborsRegressor())]
_ROUNDS = {"n_estimators": 10**6, "learning_rate": 1e-4}
_TREES = {"n_estimators": 10**4}
_MEMBER, _MEMBERS_BOOSTER = {"estimator__max_iter": 10**9}, {"booster__max_iter": 10**9}

FAMILIES = {
    "histogram": Family(
        fb.HistGradientBoostingClassifier(max_iter=4, early_stopping=False), {"max_iter": 10**9}
    ),
    "classic": Family(fb.GradientBoostingRegressor(n_estimators=4, subsample=0.8), _ROUNDS),
    "logitboost": Family(fb.LogitBoostClassifier(n_estimators=3), _ROUNDS),
    "l2boost": Family(fb.L2BoostRegressor(n_estimators=3), _ROUNDS),
    "linear_l2boost": Family(fb.L2BoostRegressor("linear", n_estimators=5), {"n_estimators": 10**9}),
    "tree": Family(fb.DecisionTreeRegressor(max_depth=5), {"max_depth": None, "criterion": "absolute_error"}),
    "forest": Family(fb.RandomForestClassifier(4, max_depth=5), _TREES),
    "extra_trees": Family(fb.ExtraTreesRegressor(4, max_depth=5), _TREES),
    "bagging": Family(fb.BaggingClassifier(fb.DecisionTreeClassifier(max_depth=5), 4), _TREES),
    "bagging_of_any": Family(fb.BaggingRegressor(_BOOSTER, 3), _MEMBER),
    "adaboost": Family(fb.AdaBoostClassifier(n_estimators=4), _ROUNDS),
    "adaboost_r2": Family(fb.AdaBoostRegressor(n_estimators=4), _ROUNDS),
    "easy_ensemble": Family(
        fb.EasyEnsembleClassifier(3, fb.AdaBoostClassifier(n_estimators=3)),
        {f"estimator__{name}": value for name, value in _ROUNDS.items()},
    ),
    "neighbours": Family(fb.KNeighborsClassifier(), None),
    "voting": Family(fb.VotingRegressor(_MEMBERS), _MEMBERS_BOOSTER),
    "stacking": Family(fb.StackingRegressor(_MEMBERS, Ridge(), cv=2), _MEMBERS_BOOSTER),
    "blending": Family(fb.BlendingRegressor(_MEMBERS, Ridge()), _MEMBERS_BOOSTER),
    "fold_ensemble": Family(fb.FoldEnsembleRegressor(_BOOSTER, cv=2), _MEMBER),
    "greedy": Family(fb.GreedyEnsembleRegressor(_MEMBERS, cv=2), _MEMBERS_BOOSTER),
    "gasen": Family(fb.GASENRegressor(_BOOSTER, n_estimators=4, n_generations=2), _MEMBER),
    "auto": Family(fb.AutoEnsembleRegressor(time_limit=None, cv=2), {"cv": 20}, most_rows=40),
}


def families(is_wanted=lambda family: True):
    chosen = {name: family for name, family in FAMILIES.items() if is_wanted(family)}
    return pytest.mark.parametrize("family", chosen.values(), ids=chosen)


def families_with(parameter):
    return families(lambda family: parameter in family.model.get_params(deep=False))
