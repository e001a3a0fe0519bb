"""scikit-learn's tools take every family of our estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import export_graphviz, export_text, plot_tree
from sklearn.utils import estimator_html_repr

import fastboost

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), RNG.permutation(120), ["noise", "<signal>", "more noise"])
TARGET = 3 * X["<signal>"] + RNG.normal(size=120) / 4
LABEL = pd.Series(np.where(RNG.normal(size=120) < TARGET, "yes", "no"), X.index)
WEIGHT = RNG.uniform(0.1, 3, 120)
KINDS = [name for name in fastboost.__all__ if name.endswith(("Classifier", "Regressor"))]
QUICK = [name for name in KINDS if not name.startswith("Auto")]


def named(*parts):
    return [name for name in KINDS if any(part in name for part in parts)]


def small(name):
    """A quick model, and its y."""
    kind, task = getattr(fastboost, name), "Classifier" if name.endswith("Classifier") else "Regressor"
    member = getattr(fastboost, "DecisionTree" + task)(max_depth=3, random_state=0)
    options = {
        "estimators": [("shallow", member), ("deep", clone(member).set_params(max_depth=4))],
        "n_estimators": 8,
        "max_iter": 8,
        "random_state": 0,
        "min_samples_split": 20,  # a pure leaf is the same under any weights
        "max_features": 1.0,
        "cv": 2,
        "time_limit": 1,
        "voting": "soft",
        "estimator": member if name.startswith("Fold") else None,
    }
    model = kind(**{key: options[key] for key in options.keys() & kind._get_param_names()})
    return model, LABEL if is_classifier(model) else TARGET


def answer(model, X):
    return model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("name", QUICK)
def test_a_search_over_a_pipeline_ends_with_the_plain_fit(name):
    model, y = small(name)
    pipeline = make_pipeline(FunctionTransformer(), model).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {f"{name.lower()}__n_jobs": [1]}, cv=2, error_score="raise").fit(X, y)
    assert_array_equal(answer(search, X), answer(model.fit(X, y), X))
    assert list(search.best_estimator_[-1].feature_names_in_) == list(X)


@pytest.mark.parametrize("name", KINDS)
def test_inspection_finds_the_signal(name):
    model, y = small(name)
    assert name in estimator_html_repr(model)
    page = model.fit(X, y)._repr_html_()
    assert "n_features_in_" in page
    assert "<signal>" not in page
    assert permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean.argmax() == 1
    result = partial_dependence(model, X, ["<signal>"], method="brute", grid_resolution=2)
    expected = [answer(model, X.assign(**{"<signal>": value})).mean() for value in result.grid_values[0]]
    assert_allclose(result.average[0], expected)


@pytest.mark.parametrize("name", [name for name in QUICK if name.endswith("Classifier")])
def test_calibration(name):
    model, y = small(name)
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("name", named("Tree", "Forest", "Boost", "Bagging", "Easy"))
def test_selection(name):
    model, y = small(name)
    selected = SelectFromModel(model).set_output(transform="pandas").fit_transform(X, y)
    pd.testing.assert_frame_equal(selected, X[["<signal>"]])


@pytest.mark.parametrize("name", named("GradientBoosting", "TreeRegressor", "ForestRegressor"))
def test_recursion_is_brute_force_on_one_column(name):
    model, y = small(name)
    column = X[["<signal>"]]
    options = {"grid_resolution": 5, "response_method": "decision_function" if y is LABEL else "auto"}
    quick, brute = (
        partial_dependence(model.fit(column, y), column, [0], method=method, **options).average[0]
        for method in ("recursion", "brute")
    )
    assert np.ptp(brute) > 1
    assert_allclose(np.diff(quick), np.diff(brute), atol=1e-9)  # boosting leaves out its baseline


@pytest.mark.parametrize("kind", ["numbers", "text"])
@pytest.mark.parametrize(
    "name", [name for name in named("Tree", "Forest", "Boost", "Bag") if "Hist" not in name]
)
def test_a_tree_is_drawn(name, kind):
    model, y = small(name)
    model.fit(pd.DataFrame({"side": LABEL if kind == "text" else TARGET}), y)
    tree = np.asarray(getattr(model, "estimators_", model), object).flat[0]
    figure = FigureCanvasAgg(Figure(dpi=20)).figure
    boxes = plot_tree(tree, max_depth=1, feature_names=["side"], filled=True, ax=figure.subplots())
    start = "side <= " + ("{" if kind == "text" else "")
    assert boxes[0].get_text().startswith(start)
    assert start in export_text(tree, feature_names=["side"])
    assert start in export_graphviz(tree, feature_names=["side"])


@pytest.mark.parametrize("name", [name for name in QUICK if not name.startswith(("AdaBoost", "Easy"))])
def test_routed_weights_arrive(name):
    """AdaBoost and EasyEnsemble take none, like the classes that they replace."""
    model, y = small(name)
    rows = np.arange(80)
    expected = answer(clone(model).fit(X[:80], y[:80], sample_weight=WEIGHT[:80]), X)
    assert not np.array_equal(expected, answer(clone(model).fit(X[:80], y[:80]), X))
    with sklearn.config_context(enable_metadata_routing=True):
        members = [part for part in model.get_params().values() if hasattr(part, "fit")]
        for consumer in members or [model]:
            consumer.set_fit_request(sample_weight=True)
        result = cross_validate(
            model.set_score_request(sample_weight=False),
            X,
            y,
            cv=[(rows, rows)],
            params={"sample_weight": WEIGHT},
            return_estimator=True,
        )
    assert_array_equal(answer(result["estimator"][0], X), expected)


@pytest.mark.parametrize("name", [name for name in KINDS if hasattr(getattr(fastboost, name), "transform")])
def test_set_output(name):
    model, y = small(name)
    plain, frame = model.fit(X, y).transform(X), model.set_output(transform="pandas").transform(X)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(plain, X.index, model.get_feature_names_out()))
