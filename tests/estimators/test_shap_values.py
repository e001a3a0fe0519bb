"""`shap_values` on every family, beside the `shap` package."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import fastboost as fb
from fastboost.trees import model as tree_model

SHAP_READS = [
    fb.DecisionTreeClassifier(),
    fb.DecisionTreeRegressor(criterion="absolute_error", max_depth=5),
    fb.ExtraTreeRegressor(),
    fb.RandomForestClassifier(6),
    fb.RandomForestRegressor(6),
    fb.ExtraTreesClassifier(6, class_weight="balanced"),
    fb.ExtraTreesRegressor(6, monotonic_cst=[1, 0, 0, 0]),
    fb.HistGradientBoostingClassifier(max_iter=6),
    fb.HistGradientBoostingRegressor(max_iter=6, loss="absolute_error", subsample=0.7),
    fb.GradientBoostingClassifier(n_estimators=6, subsample=0.7),
    fb.GradientBoostingRegressor(n_estimators=6, loss="huber"),
    fb.GradientBoostingRegressor(n_estimators=6, init=DummyRegressor(strategy="median")),
]
MODELS = SHAP_READS + [
    kind(learner, n_estimators=6)
    for kind in (fb.LogitBoostClassifier, fb.L2BoostRegressor)
    for learner in (None, SHAP_READS[1])
]


def fitted(model, n_classes=2, as_table=np.asarray, has_nan=True):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).astype(np.float32)
    X[:, 1] = rng.integers(6, size=300)
    y = X[:, 0] * X[:, 2] + 2 * (X[:, 1] % 2) + rng.normal(size=300)
    X[: 40 * has_nan, 2] = np.nan
    y = y.argsort().argsort() % 300 * n_classes // 300 if is_classifier(model) else y
    return clone(model).set_params(random_state=0).fit(X := as_table(X), y, rng.integers(1, 4, 300)), X


def raw(model, X):
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, method)(X)


def with_text(X):
    return pd.DataFrame(X, columns=list("abcd")).astype({"b": str})


@pytest.mark.parametrize("as_table", [np.asarray, sparse.csc_array, with_text])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_values_add_up_to_the_raw_prediction(model, n_classes, as_table):
    model, X = fitted(model, n_classes, as_table, has_nan=as_table is not sparse.csc_array)
    if as_table is with_text:
        X.loc[:9, "b"] = "unseen"
    before, values, expected = pickle.dumps(model), model.shap_values(X), raw(model, X)
    assert values.shape == X.shape + expected.shape[1:]
    assert_allclose(values.sum(axis=1) + model.expected_value_, expected, atol=1e-12)
    assert_array_equal(model.shap_values(X[:3]), values[:3])
    assert len(pickle.dumps(model)) == len(before)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", SHAP_READS, ids=repr)
def test_shap_gives_the_same_values(model, n_classes):
    model, X = fitted(model, 2 if isinstance(model, fb.GradientBoostingClassifier) else n_classes)
    explainer = shap.TreeExplainer(model)
    assert_allclose(model.shap_values(X), explainer.shap_values(X), atol=1e-10)
    assert_allclose(model.expected_value_, np.squeeze(explainer.expected_value), atol=1e-10)


@pytest.mark.parametrize("model", SHAP_READS, ids=repr)
def test_shap_is_sent_to_our_method_by_a_categorical_split(model):
    with pytest.raises((TypeError, AttributeError), match="shap_values"):
        shap.TreeExplainer(fitted(model, as_table=with_text)[0])


@pytest.mark.parametrize("model", [fb.HistGradientBoostingRegressor(max_iter=5), fb.RandomForestRegressor(5)])
def test_several_targets(model):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = clone(model).fit(X, X[:, :2] ** 2)
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, model.predict(X), atol=1e-12)
    if isinstance(model, fb.HistGradientBoostingRegressor):  # it would explain the first alone
        with pytest.raises(AttributeError, match="shap_values"):
            shap.TreeExplainer(model)


def test_several_sets_of_classes_lie_end_to_end():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = fb.RandomForestClassifier(5).fit(X, np.column_stack([X[:, 0] > 0, np.digitize(X[:, 1], [0, 1])]))
    sums = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(sums, np.hstack(model.predict_proba(X)), atol=1e-12)


def test_a_forest_in_batches_and_after_a_warm_start(monkeypatch):
    model, X = fitted(fb.RandomForestClassifier(6, warm_start=True), 3)
    whole, batched = model.shap_values(X), pickle.loads(pickle.dumps(model))
    monkeypatch.setattr(tree_model, "_VALUES_AT_ONCE", 500)
    for _ in range(2):
        assert_allclose(batched.shap_values(X), whole, atol=1e-14)
    model.set_params(n_estimators=9).fit(X, model.predict(X))
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, raw(model, X), atol=1e-12)


def test_what_cannot_be_explained_is_refused():
    with pytest.raises(NotFittedError):
        fb.RandomForestRegressor().shap_values([[0.0]])
    for model, cause in [
        (fb.GradientBoostingRegressor(n_estimators=2, init=Ridge()), "init=Ridge"),
        (fb.L2BoostRegressor(Ridge(), n_estimators=2), "Boosting of Ridge"),
        (fb.L2BoostRegressor("linear", n_estimators=2), "no trees"),
    ]:
        model, X = fitted(model, has_nan=False)
        with pytest.raises(AttributeError, match=cause):
            model.shap_values(X)
    model, X = fitted(MODELS[0])
    with pytest.raises(ValueError, match="features"):
        model.shap_values(X[:, :3])


@pytest.mark.filterwarnings("ignore")
def test_shaps_plots_take_the_result():
    matplotlib.use("agg")
    model, X = fitted(fb.HistGradientBoostingRegressor(max_iter=5), as_table=with_text)
    values = shap.Explanation(
        model.shap_values(X), model.expected_value_, X.to_numpy(), feature_names=list(X)
    )
    for plot, shown in (
        (shap.plots.beeswarm, values),
        (shap.plots.bar, values),
        (shap.plots.waterfall, values[0]),
    ):
        assert any("b" in label.get_text() for label in plot(shown, show=False).get_yticklabels())
        matplotlib.pyplot.close("all")
