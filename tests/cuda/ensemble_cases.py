"""Estimators on value ranks, their data, and how two fitted ones are compared."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastboost as fb
from fastboost import devices

ON_GPU = os.environ.get("FASTBOOST_TEST_GPU") == "1"
N_ROWS = 30_000 if ON_GPU else 150
SHALLOW = {"max_depth": 9 if ON_GPU else 3}
FEW = {"n_estimators": 3}
Tree, RegressionTree = fb.DecisionTreeClassifier, fb.DecisionTreeRegressor
Classic, ClassicRegressor = fb.GradientBoostingClassifier, fb.GradientBoostingRegressor

EXPECTED_WARNINGS = pytest.mark.filterwarnings(
    "ignore:Some inputs do not have OOB", "ignore:oob_importances_ ignores"
)

# Each with its kind of y, and whether its rows are weighted.
CASES = {
    "tree": (Tree(class_weight="balanced", criterion="entropy", **SHALLOW), "classes", True),
    "tree of outputs": (fb.ExtraTreeClassifier(**SHALLOW), "outputs", False),
    "tree of medians": (RegressionTree(criterion="absolute_error", max_depth=2), "target", True),
    "forest": (fb.RandomForestClassifier(3, oob_score=True, oob_importance=True), "binary", False),
    "balanced forest": (
        fb.RandomForestClassifier(3, class_weight="balanced_subsample", **SHALLOW),
        "classes",
        True,
    ),
    "regression forest": (
        fb.RandomForestRegressor(3, oob_score=True, oob_importance=True, max_samples=0.7, **SHALLOW),
        "target",
        True,
    ),
    "extra trees": (fb.ExtraTreesRegressor(2, criterion="poisson", **SHALLOW), "targets", False),
    "bagging": (
        fb.BaggingClassifier(Tree(class_weight={0: 2}, **SHALLOW), 3, max_features=3, oob_score=True),
        "classes",
        True,
    ),
    "pasting": (
        fb.BaggingRegressor(RegressionTree(**SHALLOW), 2, max_samples=0.5, bootstrap=False),
        "target",
        False,
    ),
    "log loss": (Classic(n_estimators=2, n_iter_no_change=1), "classes", True),
    "exponential": (Classic(loss="exponential", subsample=0.6, **FEW), "binary", False),
    "squared": (
        ClassicRegressor(init=RegressionTree(max_depth=1), n_iter_no_change=2, **FEW),
        "target",
        False,
    ),
    "absolute": (ClassicRegressor(loss="absolute_error", **FEW), "target", True),
    "huber": (ClassicRegressor(loss="huber", subsample=0.6, **FEW), "target", False),
    "quantile": (ClassicRegressor(loss="quantile", init="zero", **FEW), "target", False),
    "logitboost": (fb.LogitBoostClassifier(**FEW), "binary", True),
    "l2boost": (fb.L2BoostRegressor(**FEW), "target", True),
    "adaboost": (fb.AdaBoostClassifier(**FEW), "binary", False),
    "samme": (fb.AdaBoostClassifier(Tree(max_depth=3, class_weight="balanced"), **FEW), "classes", True),
    "r2": (fb.AdaBoostRegressor(loss="exponential", **FEW), "target", True),
    "easy ensemble": (
        fb.EasyEnsembleClassifier(2, fb.AdaBoostClassifier(n_estimators=2), replacement=True),
        "binary",
        False,
    ),
}
METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function", "apply"]
METHODS += ["staged_predict", "staged_predict_proba", "staged_decision_function"]
ATTRIBUTES = ["feature_importances_", "classes_", "train_score_", "estimator_weights_", "estimator_errors_"]
ATTRIBUTES += [
    "oob_score_",
    "oob_prediction_",
    "oob_decision_function_",
    "oob_importances_",
    "oob_improvement_",
]


def data(kind, is_weighted=False):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(N_ROWS, 3)), rng.integers(9, size=N_ROWS)]).astype(np.float32)
    y = abs(X[:, 0] + X[:, 1] * X[:, 2] + np.sin(X[:, 3]) + rng.normal(size=N_ROWS) / 3)
    X[rng.random(X.shape) < 0.05] = np.nan
    classes, binary = 10 * np.minimum(y.astype(np.int32), 3), (y > 1.5).astype(np.int64)
    ys = {"target": y, "targets": np.column_stack([y, y**2]), "binary": binary, "classes": classes}
    ys["outputs"] = np.column_stack([binary, classes])
    return X, ys[kind], rng.integers(4, size=N_ROWS) / 3 if is_weighted else None


def built(name, **parameters):
    return clone(CASES[name][0]).set_params(random_state=0, categorical_features=[3], **parameters)


def converter(request, kind):
    if kind == "torch":
        return request.getfixturevalue("tensor")
    return (np if kind == "numpy" else request.getfixturevalue("cuda").xp).asarray


def answers(model, X):
    """Every array that a model gives for X."""
    found = {}
    for method in filter(lambda name: hasattr(model, name), METHODS):
        result = getattr(model, method)(X)
        found |= {(method, i): one for i, one in enumerate([result] if hasattr(result, "shape") else result)}
    if hasattr(model, "predict_quantiles") and model.n_outputs_ == 1:
        found["quantiles"] = model.predict_quantiles(X, [0.1, 0.5])
    return found


def assert_same_answers(model, given, expected, X):
    """`given` is X as another kind of array."""
    found, wanted = answers(model, given), answers(expected, X)
    assert found.keys() == wanted.keys()
    for key, array in wanted.items():
        is_text = array.dtype.kind in "OU"
        assert type(found[key]) is (
            type(given) if devices.is_on_gpu(given) and not is_text else np.ndarray
        ), key
        assert_array_equal(devices.to_host(found[key]), array, err_msg=str(key), strict=True)


def assert_same_attributes(model, expected):
    for name in filter(lambda name: hasattr(expected, name), ATTRIBUTES):
        np.testing.assert_equal(getattr(model, name), getattr(expected, name), err_msg=name)
