"""`device` and `n_jobs` on a machine without a GPU."""

import pickle
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastboost
from fastboost import HistGradientBoostingRegressor as Regressor
from fastboost import devices
from fastboost.threads import count_threads

X = np.arange(100.0)[:, None]
Y = np.sin(X[:, 0] / 9)
KINDS = [
    Regressor,
    fastboost.DecisionTreeRegressor,
    fastboost.RandomForestClassifier,
    fastboost.BaggingRegressor,
    fastboost.GradientBoostingRegressor,
    fastboost.L2BoostRegressor,
    fastboost.AdaBoostRegressor,
    fastboost.EasyEnsembleClassifier,
]


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    devices.backend_of.cache_clear()
    yield
    fastboost.set_config(device="auto")


@pytest.mark.parametrize("kind", KINDS)
def test_cuda_without_cupy_says_what_to_install(no_cupy, kind):
    with pytest.raises(RuntimeError, match=r"\[cuda12\] or \[cuda13\]"):
        kind(device="cuda:1").fit(X, Y > 0)


def test_auto_follows_the_configuration(no_cupy):
    model = Regressor(max_iter=2).fit(X, Y)
    fastboost.set_config(device="cuda")
    assert fastboost.get_config() == {"device": "cuda"}
    with pytest.raises(RuntimeError, match="CuPy"):
        model.predict(X)
    assert Regressor(max_iter=2, device="cpu").fit(X, Y).n_iter_ == 2


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_loaded_cuda_model_predicts_without_a_gpu(no_cupy, kind):
    model = kind().fit(X, Y > 0)
    expected = model.predict(X)
    with pytest.raises(RuntimeError, match="CuPy"):
        model.set_params(device="cuda").predict(X)
    loaded = pickle.loads(pickle.dumps(model))
    with pytest.warns(UserWarning, match="predicts on the CPU") as warned:
        assert_array_equal([loaded.predict(X), loaded.predict(X)], [expected, expected])
    assert len(warned) == 1


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "CPU"])
def test_unknown_device(device):
    with pytest.raises(ValueError, match="device must be"):
        Regressor(device=device).fit(X, Y)
    with pytest.raises(ValueError, match="device must be"):
        fastboost.set_config(device=device)


@pytest.mark.parametrize(
    ("n_jobs", "share", "expected"),
    [
        (None, "", 8),
        (None, "3", 3),
        (None, "2,1", 2),
        (None, "0", 8),
        (None, "64", 8),
        (5, "1", 5),
        (99, "", 8),
        (-1, "", 8),
        (-3, "", 6),
        (-99, "", 1),
    ],
)
def test_thread_count(monkeypatch, n_jobs, share, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert count_threads(n_jobs) == expected


@pytest.mark.parametrize("n_jobs", [0, 1.0, True, "all"])
def test_bad_n_jobs(n_jobs):
    model = Regressor(max_iter=1).fit(X, Y).set_params(n_jobs=n_jobs)
    with pytest.raises(ValueError, match="n_jobs"):
        model.predict(X)
    with pytest.raises(ValueError, match="n_jobs"):
        model.fit(X, Y)
