"""`device="cuda"` and GPU arrays through the neighbour estimators."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastboost import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from fastboost.devices import CPU, DeviceError, to_host

needs_gpu = pytest.mark.skipif(os.environ.get("FASTBOOST_TEST_GPU") != "1", reason="needs a GPU")

_RNG = np.random.default_rng(0)
X = _RNG.normal(size=(150, 9)).astype(np.float32)
QUERIES = np.concatenate([_RNG.normal(size=(10, 9)).astype(np.float32), X[:2]])
Y, WEIGHT = _RNG.normal(size=(150, 2)), _RNG.integers(4, size=150) / 3
LABELS = _RNG.integers(3, size=(150, 2)) * 5


@pytest.fixture(params=["numpy", "cupy", "torch"])
def kind(request, cuda):
    """Makes that kind of array."""
    if request.param == "torch":
        return request.getfixturevalue("tensor")
    return np.array if request.param == "numpy" else cuda.xp.array


def on_both(estimator, kind, *data, **parameters):
    model = estimator(device="cuda" if kind is np.array else "auto", **parameters)
    model.fit(*(array if array.dtype.kind == "U" else kind(array) for array in data))
    return model, estimator(**parameters).fit(*data)


def assert_same(found, expected, kind):
    if isinstance(expected, list | tuple) or expected.dtype == object:
        assert type(found) is type(expected)
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, kind)
    else:
        assert type(found) is (np.ndarray if expected.dtype.kind == "U" else type(kind(X)))
        assert_array_equal(to_host(found), expected, strict=True)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (KNeighborsClassifier, (LABELS[:, 0],)),
        (KNeighborsClassifier, (LABELS, WEIGHT)),
        (KNeighborsClassifier, (LABELS[:, 0].astype(str),)),
        (KNeighborsRegressor, (Y[:, 0], WEIGHT)),
        (KNeighborsRegressor, (Y,)),
    ],
)
def test_votes_are_the_cpus(kind, monkeypatch, estimator, data, weights):
    monkeypatch.setattr("fastboost.neighbors.supervised._BATCH_VALUES", 20)
    model, cpu = on_both(estimator, kind, X, *data, weights=weights)
    for method in ("predict", "predict_proba") if estimator is KNeighborsClassifier else ("predict",):
        assert_same(getattr(model, method)(kind(QUERIES)), getattr(cpu, method)(QUERIES), kind)
    assert CPU not in model._electorate.search._indexes
    assert CPU not in model._electorate.voters


@pytest.mark.parametrize("parameters", [{}, {"metric": "cosine"}, {"p": 2.5}])
def test_every_query_is_the_cpus(kind, parameters):
    model, cpu = on_both(NearestNeighbors, kind, X, **parameters)
    radii = cpu.kneighbors(QUERIES)[0][:, 2] * (np.arange(len(QUERIES)) > 0)
    for method, options in [
        ("kneighbors", {}),
        ("kneighbors", dict(n_neighbors=1, return_distance=False)),
        ("radius_neighbors", dict(radius=radii, sort_results=True)),
        ("radius_neighbors", dict(radius=0.0, return_distance=False)),
    ]:
        assert_same(
            getattr(model, method)(kind(QUERIES), **options), getattr(cpu, method)(QUERIES, **options), kind
        )
    assert_same(model.radius_neighbors(kind(QUERIES[:1]), 0.0), cpu.radius_neighbors(QUERIES[:1], 0.0), kind)
    for method, size in ("kneighbors_graph", 3), ("radius_neighbors_graph", radii):
        graph, expected = (
            getattr(model, method)(kind(QUERIES), size, "distance"),
            getattr(cpu, method)(QUERIES, size, "distance"),
        )
        assert type(graph) is type(expected)
        assert_array_equal(graph.toarray(), expected.toarray())
    assert CPU not in model._search._indexes


def test_fitted_rows_as_queries_and_scores(kind):
    model, cpu = on_both(KNeighborsRegressor, kind, X[:70], Y[:70], weights="distance")
    assert_same(model.kneighbors(), cpu.kneighbors(), np.array)
    assert_same(model.predict(None), cpu.predict(None), np.array)
    assert model.score(*map(kind, (QUERIES, Y[:12], WEIGHT[:12]))) == cpu.score(QUERIES, Y[:12], WEIGHT[:12])
    assert CPU not in model._search._indexes
    model, cpu = on_both(NearestNeighbors, kind, X[:20], radius=3.5)
    assert_same(model.radius_neighbors(), cpu.radius_neighbors(), np.array)


def test_any_form_of_the_same_values(cuda):
    rows, queries, xp = (10 * X).round(), (10 * QUERIES).round(), cuda.xp
    expected = NearestNeighbors().fit(rows).kneighbors(queries)
    for form in (
        np.asfortranarray,
        lambda values: values.astype(np.int8),
        lambda values: values.tolist(),
        lambda values: pd.DataFrame(values).astype({0: int}),
        lambda values: xp.asarray(values.astype(np.float16)),
        lambda values: xp.asarray(values.T.astype(np.int64, order="C")).T,
        lambda values: xp.asarray(values[::-1].copy())[::-1],
        lambda values: xp.asarray(np.append(values[0, 0], values))[1:].reshape(values.shape),
    ):
        found = NearestNeighbors(device="cuda").fit(form(rows)).kneighbors(form(queries))
        assert_array_equal(list(map(to_host, found)), expected)
    assert_array_equal(
        NearestNeighbors(device="cuda").fit(rows).kneighbors(sparse.csr_array(queries)), expected
    )


def test_embeddings_as_a_network_gives_them(tensor):
    rows = tensor(X).bfloat16().requires_grad_()
    values = to_host(rows.float())
    expected = NearestNeighbors().fit(values).kneighbors(values[:5])
    assert_same(NearestNeighbors().fit(rows).kneighbors(rows[:5]), expected, tensor)


def test_a_model_owns_its_rows_and_answers_on_either_device(cuda):
    rows, queries = cuda.xp.array(X), cuda.xp.array(QUERIES)
    model, expected = NearestNeighbors().fit(rows), NearestNeighbors().fit(X).kneighbors(QUERIES)
    rows[:] = 7
    assert_same(model.kneighbors(queries), expected, cuda.xp.array)
    assert_same(model.kneighbors(QUERIES), expected, np.array)
    assert_same(model.set_params(device="cpu").kneighbors(queries), expected, cuda.xp.array)
    assert_same(NearestNeighbors().fit(X).kneighbors(queries), expected, cuda.xp.array)


def test_threads_on_their_own_streams_share_a_model(cuda):
    model, cpu = on_both(KNeighborsRegressor, np.array, X, Y)

    def work(count):
        with cuda.xp.cuda.Stream(non_blocking=True):
            return model.predict(cuda.xp.asarray(QUERIES[:count])).get()

    with ThreadPoolExecutor(4) as pool:
        for count, predicted in enumerate(pool.map(work, range(1, 9)), 1):
            assert_array_equal(predicted, cpu.predict(QUERIES[:count]))


def test_a_pickled_model_predicts_without_cupy(cuda):
    model = KNeighborsClassifier(device="cuda").fit(*map(cuda.xp.asarray, (X, LABELS[:, 0], WEIGHT)))
    expected, saved = model.predict_proba(QUERIES), pickle.dumps((model, QUERIES))
    assert saved.count(X.tobytes()) == 1
    script = (
        "import pickle, sys; sys.modules['cupy'] = None; model, X = pickle.load(sys.stdin.buffer);"
        "model.kneighbors(X); pickle.dump(model.predict_proba(X), sys.stdout.buffer)"
    )
    done = subprocess.run([sys.executable, "-c", script], input=saved, capture_output=True, check=True)
    assert_array_equal(pickle.loads(done.stdout), expected)
    assert done.stderr.count(b"This loaded model predicts on the CPU") == 1


@pytest.mark.parametrize(
    ("parameters", "rows", "message"),
    [
        ({}, sparse.csr_array(X), "Sparse X has no CUDA"),
        ({"metric": "canberra"}, X, "'canberra' has no CUDA"),
        ({"metric": "precomputed"}, abs(X[:9]), "'precomputed' has no CUDA"),
        ({"metric_params": {"w": np.ones(9)}}, X, "with weights"),
    ],
)
def test_what_has_no_kernel_is_refused_by_name(cuda, parameters, rows, message):
    with pytest.raises(DeviceError, match=message):
        NearestNeighbors(device="cuda", **parameters).fit(rows)
    with pytest.raises(DeviceError, match=message):
        NearestNeighbors(**parameters).fit(rows).set_params(device="cuda").kneighbors(rows)


def test_bad_input_is_named(kind):
    model, _ = on_both(KNeighborsRegressor, kind, X, Y)
    spoiled = np.where(X.max() == X, np.nan, X)
    for call in model.predict, lambda rows: model.fit(rows, Y):
        with pytest.raises(ValueError, match="contains NaN"):
            call(kind(spoiled))
    with pytest.raises(ValueError, match="expecting 9 features"):
        model.predict(kind(X[:, :3]))
    with pytest.raises(ValueError, match="zero weights"):
        model.set_params(weights=np.zeros_like).predict(kind(QUERIES))


@needs_gpu
def test_running_out_of_device_memory_states_the_size_and_can_be_survived(cuda):
    rows, pool = np.tile(X, (10_000, 1)), cuda.xp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 2**20)
    try:
        with pytest.raises(MemoryError, match=r"[\d,]+ bytes"):
            NearestNeighbors(device="cuda").fit(rows)
    finally:
        pool.set_limit(size=0)
    assert NearestNeighbors(device="cuda").fit(rows).kneighbors(X[:1], 2)[1].tolist() == [[0, len(X)]]
