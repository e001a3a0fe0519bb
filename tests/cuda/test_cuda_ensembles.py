"""Ensembles answer on the GPU with the CPU's bits, hand their device down, or refuse it by name."""

import numpy as np
import pytest
from ensemble_cases import (
    CASES,
    EXPECTED_WARNINGS,
    FEW,
    SHALLOW,
    Classic,
    Tree,
    assert_same_answers,
    built,
    data,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import fastboost as fb
from fastboost import devices

pytestmark = EXPECTED_WARNINGS


@pytest.mark.parametrize("name", CASES)
def test_a_model_from_the_cpu_answers_on_the_gpu(cuda, launched, name):
    X, y, weight = data(*CASES[name][1:])
    model = built(name).fit(X, y, *[weight] * CASES[name][2])
    assert_same_answers(model, cuda.xp.asarray(X[:40]), model, X[:40])
    assert launched
    if y.ndim == 1:
        assert model.score(*map(cuda.xp.asarray, (X[:40], y[:40]))) == model.score(X[:40], y[:40])


def test_paths_and_words_come_back_on_the_host(cuda):
    X, y, _ = data("classes")
    model, given = fb.RandomForestClassifier(3, **SHALLOW).fit(X, y.astype(str)), cuda.xp.asarray(X)
    assert (model.decision_path(given)[0] != model.decision_path(X)[0]).nnz == 0
    assert_same_answers(model, given, model, X)
    model = fb.AdaBoostClassifier(Tree(max_depth=2), n_estimators=30).fit(X, y.astype(str))
    assert_same_answers(model, given[:20], model, X[:20])
    assert list(model.staged_score(given, y.astype(str))) == list(model.staged_score(X, y.astype(str)))


def test_tensors_come_back_as_tensors(tensor):
    X, y, _ = data("target")
    for name in "tree of outputs", "exponential", "samme", "easy ensemble", "bagging":
        model = built(name).fit(*data(CASES[name][1])[:2])
        assert_same_answers(model, tensor(X[:20]), model, X[:20])
    model, levels = fb.RandomForestRegressor(2, **SHALLOW).fit(X, y), np.array([0.9, 0.1])
    assert model.predict_quantiles(tensor(X), tensor(levels)).tolist() == (
        model.predict_quantiles(X, levels).tolist()
    )


HIST = fb.HistGradientBoostingClassifier(max_iter=1, max_leaf_nodes=3, early_stopping=False)
HIST_REGRESSOR = fb.HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=3, early_stopping=False)


@pytest.mark.parametrize(
    "model",
    [
        fb.BaggingClassifier(HIST, 2),
        fb.AdaBoostRegressor(make_pipeline(HIST_REGRESSOR), n_estimators=2),
        fb.LogitBoostClassifier(HIST_REGRESSOR, n_estimators=1),
        fb.EasyEnsembleClassifier(1, HIST),
    ],
    ids=lambda model: type(model).__name__,
)
def test_members_of_other_kinds_inherit_the_gpu(cuda, launched, model):
    X, y, _ = data("binary")
    expected = clone(model).set_params(random_state=0).fit(X, y)
    with pytest.raises(
        devices.DeviceError, match=r"(HistGradientBoosting\w+|Pipeline) is set to run only on the CPU"
    ):
        expected.predict(cuda.xp.asarray(X))
    model = clone(expected).fit(cuda.xp.asarray(X), cuda.xp.asarray(y))
    assert "grower.grow" in launched
    assert_same_answers(model, cuda.xp.asarray(X), expected, X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fb.BaggingRegressor(Ridge()), "its Ridge is set to run only on the CPU, or has no `device`"),
        (fb.AdaBoostClassifier(LogisticRegression()), "its LogisticRegression"),
        (fb.EasyEnsembleClassifier(2, fb.AdaBoostClassifier(LogisticRegression())), "its LogisticRegression"),
        (fb.AdaBoostClassifier(Tree(device="cpu")), "its DecisionTreeClassifier"),
        (fb.L2BoostRegressor("linear"), "estimator='linear' runs only on the CPU"),
    ],
)
def test_what_has_no_kernels_is_refused_by_name(cuda, model, message):
    X, y, _ = data("binary")
    X = np.nan_to_num(X)
    with pytest.raises(devices.DeviceError, match=message):
        clone(model).set_params(device="cuda").fit(X, y)
    model = clone(model).set_params(device="cpu", n_estimators=2, random_state=0)
    given = cuda.xp.asarray(X)
    assert_same_answers(clone(model).fit(given, cuda.xp.asarray(y)), given, model.fit(X, y), X)


@pytest.mark.parametrize("model", [Tree(), Classic(**FEW), fb.AdaBoostRegressor(**FEW)])
def test_sparse_rows_are_refused_by_name(cuda, model):
    X, y, _ = data("binary")
    X, model = sparse.csr_array(np.nan_to_num(X)), clone(model)
    with pytest.raises(ValueError, match="Sparse X has no CUDA kernels"):
        model.fit(X, y).set_params(device="cuda").predict(X)
    with pytest.raises(ValueError, match="Sparse X has no CUDA kernels"):
        model.fit(X, y)
