"""`device="cuda"` through histogram boosting's estimators."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from ensemble_cases import ON_GPU, converter
from numpy.testing import assert_array_equal

from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRegressor as Regressor

N_ROWS, N_ROUNDS = (300_000, 12) if ON_GPU else (120, 1)


def squared_error(y, raw):
    return raw - y, raw * 0 + 1


CASES = {
    "defaults": (Classifier, {}),
    "classes": (Classifier, dict(class_weight="balanced", max_features=0.5, subsample=0.8)),
    "scorer": (Classifier, dict(scoring="accuracy", categorical_features=[3])),
    "deep": (Regressor, dict(max_leaf_nodes=None, max_depth=10, early_stopping=False)),
    "many_leaves": (Regressor, dict(max_leaf_nodes=700, monotonic_cst=[1, 0, 0, 0])),
    "quantiles": (Regressor, dict(loss="quantile", quantile=[0.1, 0.5, 0.9])),
    "huber": (Regressor, dict(loss="huber", max_bins=2000)),
    "poisson": (Regressor, dict(loss="poisson", interaction_cst="pairwise")),
    "custom": (Regressor, dict(loss=squared_error)),
}


def data(most_rows=N_ROWS):
    rng, n_rows = np.random.default_rng(0), min(most_rows, N_ROWS)
    X = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers(400, size=n_rows)]).astype(np.float32)
    y = abs(X[:, 0] + X[:, 1] * X[:, 2] + np.sin(X[:, 3]) + rng.normal(size=n_rows))
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y, rng.integers(4, size=n_rows) / 3


@pytest.mark.parametrize("kind", ["numpy", "cupy", "torch"] if ON_GPU else ["cupy"])
@pytest.mark.parametrize("name", CASES)
def test_same_model_as_on_the_cpu_from_any_array(cuda, request, name, kind):
    convert = converter(request, kind)
    (estimator, parameters), (X, y, weight) = CASES[name], data()
    y = np.minimum(y.astype(int), 3 if name == "classes" else 1) if estimator is Classifier else y
    weight = None if name == "defaults" else weight
    expected = estimator(max_iter=N_ROUNDS, random_state=0, **parameters).fit(X, y, weight)
    model = estimator(
        max_iter=N_ROUNDS, random_state=0, device="cuda" if kind == "numpy" else "auto", **parameters
    )
    model.fit(convert(X), convert(y), None if weight is None else convert(weight))
    assert_array_equal(model.validation_score_, expected.validation_score_)
    assert_array_equal(model.feature_importances_, expected.feature_importances_)
    for method in ("predict", "predict_proba") if estimator is Classifier else ("predict",):
        predicted = getattr(model, method)(convert(X))
        assert type(predicted) is type(convert(X[:1]))
        assert_array_equal(cuda.xp.asarray(predicted).get(), getattr(expected, method)(X))


def test_frames_words_warm_starts_and_stages(cuda):
    X, y, _ = data(5000)
    X = pd.DataFrame({"a": X[:, 0], "b": X[:, 1].astype(float), "c": pd.Categorical(X[:, 3].astype(str))})
    y = np.array(["low", "middle", "high"])[np.minimum(y.astype(int), 2)]
    expected = Classifier(max_iter=3).fit(X, y)
    model = Classifier(max_iter=1, warm_start=True, device="cuda").fit(X, y).set_params(max_iter=3).fit(X, y)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_array_equal(model.predict_proba(X[:1]), expected.predict_proba(X[:1]))
    assert_array_equal(list(model.staged_predict_proba(X)), list(expected.staged_predict_proba(X)))


def test_threads_on_their_own_streams_fit_and_share_a_model(cuda):
    X, y, _ = data()
    shared = Regressor(max_iter=N_ROUNDS, random_state=0).fit(X, y)
    expected = shared.predict(X)

    def work(number):
        with cuda.xp.cuda.Stream(non_blocking=True):
            rows = cuda.xp.asarray(X) if number % 2 else X
            own = Regressor(max_iter=N_ROUNDS, random_state=0, device="cuda").fit(rows, y)
            return [model.predict(cuda.xp.asarray(X)).get() for model in (shared, own)]

    with ThreadPoolExecutor(4) as pool:
        for predictions in pool.map(work, range(8)):
            assert_array_equal(predictions, [expected, expected])


def test_device_arrays_on_the_cpu(cuda):
    X, y, _ = data(5000)
    rows = cuda.xp.asarray(X[::-1].copy())[::-1]
    model = Regressor(max_iter=5, device="cpu").fit(rows, cuda.xp.asarray(y))
    assert_array_equal(model.predict(rows).get(), Regressor(max_iter=5).fit(X, y).predict(X))


@pytest.mark.skipif(not ON_GPU, reason="loading is tested without a second process too")
def test_a_pickled_model_predicts_without_cupy(cuda):
    X, y, _ = data(2000)
    model = Regressor(max_iter=5, device="cuda").fit(X, y)
    script = (
        "import pickle, sys; sys.modules['cupy'] = None; model, X = pickle.load(sys.stdin.buffer);"
        "pickle.dump(model.predict(X), sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((model, X)), capture_output=True, check=True
    )
    assert_array_equal(pickle.loads(done.stdout), model.predict(X))


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_running_out_of_device_memory_states_the_size_and_can_be_survived(cuda):
    X, y, _ = data()
    pool = cuda.xp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 2**20)
    try:
        with pytest.raises(MemoryError, match=r"[\d,]+ bytes"):
            Regressor(max_iter=2, device="cuda").fit(X, y)
    finally:
        pool.set_limit(size=0)
    assert Regressor(max_iter=2, device="cuda").fit(X, y).n_iter_ == 2
