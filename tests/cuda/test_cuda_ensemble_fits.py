"""Estimators on value ranks fit the CPU's models on the GPU, bit for bit."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from ensemble_cases import (
    CASES,
    EXPECTED_WARNINGS,
    ON_GPU,
    ClassicRegressor,
    Tree,
    assert_same_answers,
    assert_same_attributes,
    built,
    converter,
    data,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

import fastboost as fb
from fastboost import devices

pytestmark = EXPECTED_WARNINGS


@pytest.mark.parametrize("kind", ["numpy", "cupy", "torch"] if ON_GPU else ["cupy"])
@pytest.mark.parametrize("name", CASES)
def test_same_model_from_any_array(request, launched, name, kind):
    arrays = [array for array in data(*CASES[name][1:]) if array is not None]
    expected, convert = built(name).fit(*arrays), converter(request, kind)
    assert not launched
    model = built(name, device="cuda" if kind == "numpy" else "auto").fit(*map(convert, arrays))
    assert any(kernel.startswith("ranks/") for kernel in launched)
    assert_same_attributes(model, expected)
    assert_same_answers(pickle.loads(pickle.dumps(model)), convert(arrays[0]), expected, arrays[0])


@pytest.mark.parametrize("name", ["forest", "log loss", "squared", "pasting", "easy ensemble"])
def test_frames_words_and_warm_starts(cuda, name):
    X, y, _ = data(CASES[name][1])
    X = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2].astype(float), "d": pd.Categorical(X[:, 3].astype(str))}
    )
    y = y.astype(str) if is_classifier(built(name)) else y
    model, expected = (
        built(name, n_estimators=1, warm_start=True, device=device)
        .fit(X, y)
        .set_params(n_estimators=2)
        .fit(X, y)
        for device in ("cuda", "cpu")
    )
    assert_same_attributes(model, expected)
    assert_same_answers(model, X, expected, X)


@pytest.mark.parametrize("name", ["forest", "pasting", "huber", "l2boost", "adaboost"])
def test_members_inherit_the_device_and_load_without_cupy(cuda, monkeypatch, name):
    X, y, _ = data(CASES[name][1])
    model = built(name, device="cuda", n_estimators=2).fit(X, y)
    member = next(iter(getattr(model.estimators_, "flat", model.estimators_)))
    assert member.device == "cuda"
    expected, saved = [model.predict(X), member.predict(X)], pickle.dumps([model, member])
    monkeypatch.setitem(sys.modules, "cupy", None)
    devices.backend_of.cache_clear()
    with pytest.warns(UserWarning, match="predicts on the CPU"):
        assert_array_equal([loaded.predict(X) for loaded in pickle.loads(saved)], expected)


def test_a_monitor_is_shown_host_arrays(cuda):
    (X, y, weight), seen = data("target", True), []

    def monitor(number, model, variables):
        seen.append([variables[name] for name in ("X", "y_val", "sample_weight", "raw_predictions")])

    for convert in np.asarray, cuda.xp.asarray:
        ClassicRegressor(n_estimators=1, n_iter_no_change=1, random_state=0).fit(
            *map(convert, (X, y, weight)), monitor
        )
    np.testing.assert_equal(seen[1], seen[0])


def test_a_fit_follows_the_device_of_a_tree(cuda, launched):
    fb.AdaBoostClassifier(Tree(max_depth=1, device="cuda"), n_estimators=1).fit(*data("binary"))
    assert launched


@pytest.mark.parametrize(
    "model", [fb.RandomForestRegressor(3, random_state=0), fb.AdaBoostRegressor(random_state=0)]
)
def test_a_callback_stops_at_the_cpus_model(cuda, model):
    class AfterTwo:
        def on_fit_task_end(self, estimator, context):
            return context.task_id == 1

        def setup(self, estimator, context): ...

        teardown = on_fit_task_begin = setup

    X = np.random.default_rng(0).random((60, 3))
    stopped = clone(model).set_params(device="cuda").set_callbacks(AfterTwo()).fit(X, X[:, 0])
    assert_array_equal(stopped.predict(X), clone(model).set_params(n_estimators=2).fit(X, X[:, 0]).predict(X))
