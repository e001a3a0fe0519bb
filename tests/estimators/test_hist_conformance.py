"""The estimators keep scikit-learn's contract and work with its tools."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRegressor as Regressor

RNG = np.random.default_rng(0)
X = RNG.integers(0, 12, (600, 4)).astype(float)
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 30 + RNG.normal(0, 0.2, 600)
LABELS = np.digitize(Y, [0.5, 1.5])


def replaced(cls):
    return getattr(ensemble, cls.__name__)


@estimator_checks.parametrize_with_checks(
    [Classifier(max_iter=8, min_samples_leaf=1), Regressor(max_iter=8, min_samples_leaf=1)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_names_and_parameters_are_checked(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, cls(max_iter=2))
    estimator_checks.check_param_validation(cls.__name__, cls(max_iter=2))


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_signature_extends_scikit_learns(cls):
    ours, theirs = cls().get_params(), replaced(cls)().get_params()
    assert issubclass(cls, replaced(cls))
    assert ours == theirs | {"subsample": 1.0, "n_jobs": None, "device": "auto"}
    assert all(f"\n{name} : " in inspect.getdoc(cls) for name in ours)


@pytest.mark.parametrize(("cls", "y"), [(Classifier, LABELS), (Regressor, Y)])
def test_has_every_public_attribute(cls, y):
    ours, theirs = (kind(max_iter=2).fit(X, y) for kind in (cls, replaced(cls)))
    assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
    assert ours.is_categorical_ is None
    assert ours.train_score_.shape == ours.validation_score_.shape == (0,)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("cls", "y", "params"),
    [
        (Regressor, Y, {}),
        (Regressor, Y, {"l2_regularization": 7.0, "max_depth": 3, "learning_rate": 0.3}),
        (Regressor, Y, {"interaction_cst": [[0, 1]], "min_samples_leaf": 50}),
        (Regressor, Y, {"interaction_cst": "pairwise"}),
        (Regressor, Y, {"interaction_cst": "no_interactions"}),
        (Regressor, np.exp(Y), {"loss": "poisson"}),
        (Regressor, np.exp(Y), {"loss": "gamma"}),
        (Classifier, LABELS > 0, {}),
        (Classifier, LABELS, {"class_weight": "balanced"}),
        (Classifier, LABELS, {"class_weight": {0: 3.0}}),
    ],
)
def test_same_model_as_scikit_learn_when_bins_are_exact(cls, y, params, weighted):
    weight = np.random.default_rng(1).uniform(0.5, 2, len(y)) if weighted else None
    params = {
        "max_iter": 4,
        "max_leaf_nodes": 5,
        "early_stopping": True,
        "validation_fraction": None,
    } | params
    ours, theirs = (kind(**params).fit(X, y, weight) for kind in (cls, replaced(cls)))
    method = "predict" if cls is Regressor else "predict_proba"
    assert_allclose(ours._baseline_prediction, theirs._baseline_prediction, atol=1e-12)
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-5)


@pytest.mark.parametrize(("cls", "y"), [(Classifier, LABELS), (Regressor, Y)])
def test_partial_dependence_agrees_with_scikit_learn(cls, y):
    ours, theirs = (kind(max_iter=3, max_leaf_nodes=5).fit(X, y) for kind in (cls, replaced(cls)))
    for method in ("recursion", "brute"):
        found, expected = (
            partial_dependence(m, X, [0, 1], method=method, grid_resolution=4) for m in (ours, theirs)
        )
        assert_allclose(found["average"], expected["average"], atol=1e-5)


def test_partial_dependence_on_a_category():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array(list("abcdefghijkl"))[X[:, 1].astype(int)]})
    model = Regressor(max_iter=10, interaction_cst="no_interactions").fit(frame, Y)
    recursion, brute = (
        partial_dependence(model, frame, ["kind"], categorical_features=["kind"], method=method)["average"]
        for method in ("recursion", "brute")
    )
    assert np.ptp(brute) > 0.3
    assert_allclose(recursion + Y.mean(), brute)
    assert not hasattr(model, "_predictors")


def test_trees_in_scikit_learns_form_predict_the_same():
    holed = np.where(X == 3, np.nan, X)
    model = Classifier(max_iter=3, max_depth=3).fit(holed, LABELS)
    no_categories = np.zeros((0, 8), np.uint32), np.zeros(4, np.uint32)
    leaves = [[tree.predict(holed, *no_categories, 1) for tree in trees] for trees in model._predictors]
    assert_allclose(model._baseline_prediction + np.sum(leaves, axis=0).T, model.decision_function(holed))
    assert model._predictors[0][0].get_max_depth() == 3


def test_search_routes_weights_and_validation_rows():
    weight = (LABELS != 2).astype(float)
    with sklearn.config_context(enable_metadata_routing=True):
        model = Classifier(max_iter=5, early_stopping=True)
        model.set_fit_request(sample_weight=True, X_val=True, y_val=True).set_score_request(
            sample_weight=True
        )
        steps = [("scale", StandardScaler().set_fit_request(sample_weight=False)), ("model", model)]
        search = GridSearchCV(Pipeline(steps, transform_input=["X_val"]), {"model__max_depth": [1, 4]}, cv=2)
        search.fit(X, LABELS, sample_weight=weight, X_val=X[:50], y_val=LABELS[:50])
    assert search.best_params_ == {"model__max_depth": 4}
    assert set(search.predict(X)) == {0, 1}
    assert len(search.best_estimator_["model"].validation_score_) == 6


def test_pickle_holds_no_cache():
    frame = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(X[:, 1])})
    model = Regressor(max_iter=5).fit(frame, Y)
    before = pickle.dumps(model)
    predicted = model.predict(frame)
    assert pickle.dumps(model) == before
    assert b"pandas" not in before and b"fastboost_kernels.cpu" not in before
    assert_array_equal(pickle.loads(before).predict(frame), predicted)


@pytest.mark.parametrize(
    "use", [lambda m: m.n_iter_, lambda m: m.feature_importances_, lambda m: m.predict(X)]
)
def test_unfitted(use):
    with pytest.raises(NotFittedError):
        use(Regressor())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cls", "y"), [(Classifier, LABELS), (Classifier, LABELS > 0), (Regressor, Y)])
def test_whole_weights_equal_repeated_rows_bit_for_bit(cls, y, seed):
    weight = np.random.default_rng(seed).choice([0, 1, 2, 3, 7, 10], len(y))
    model = cls(min_samples_leaf=1, max_iter=30)
    weighted = model.fit(X, y, weight)._raw_predict(X)
    assert_array_equal(weighted, model.fit(X.repeat(weight, 0), y.repeat(weight))._raw_predict(X))
