"""The neighbour estimators: scikit-learn's conventions and answers, and what they add."""

import inspect
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import config_context, neighbors
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from fastboost import BaggingRegressor, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from fastboost.devices import CPU
from fastboost.neighbors.balls import BallIndex
from fastboost_kernels.cpu.neighbors import deferred

pytestmark = pytest.mark.filterwarnings("ignore:Precomputed sparse input was not sorted")

KINDS = [KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors]
_RNG = np.random.default_rng(0)
X, QUERIES = _RNG.normal(size=(300, 4)), _RNG.normal(size=(40, 4))
Y, LABELS = _RNG.normal(size=(300, 2)), _RNG.choice(["fir", "oak", "yew"], (300, 2))


def theirs(model):
    parameters = model.get_params()
    del parameters["device"]
    return getattr(neighbors, type(model).__name__)(**parameters)


def assert_same_neighbors(found, expected):
    assert_array_equal(np.concatenate(found[1]), np.concatenate(expected[1]))
    assert_allclose(np.concatenate(found[0]), np.concatenate(expected[0]), atol=1e-7)


@estimator_checks.parametrize_with_checks(
    [kind() for kind in KINDS] + [KNeighborsRegressor(metric="precomputed")],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "a repeated row takes several of the k places"
        for form in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("kind", "metric"), list(zip(KINDS, ["euclidean", "manhattan", "cosine"], strict=True))
)
def test_few_queries_need_no_index_and_get_its_answers(monkeypatch, kind, metric):
    built, build = [], deferred.DenseIndex
    monkeypatch.setattr(deferred, "DenseIndex", lambda *given: built.append(given) or build(*given))
    rows = np.random.default_rng(1).integers(0, 3, (5000, 20)).astype(float)
    rows[::7] = 0
    model = kind(metric=metric).fit(rows, np.arange(5000) % 2)
    with pytest.raises(ValueError, match="NaN"):
        model.kneighbors(rows[:3] * [[1], [1], [np.nan]])
    first = model.kneighbors(rows[:9])
    assert not built
    for _ in range(50):
        assert_array_equal(model.kneighbors(rows[:9]), first)
    assert len(built) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_names_and_parameters_are_scikit_learns(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())
    estimator_checks.check_param_validation(kind.__name__, kind())
    replaced = getattr(neighbors, kind.__name__)
    assert issubclass(kind, replaced)
    assert list(inspect.signature(kind).parameters) == [*inspect.signature(replaced).parameters, "device"]
    assert theirs(kind()).get_params() == replaced().get_params()
    public = [
        {name for name in vars(m.fit(X, LABELS == "oak")) if name.endswith("_")} for m in (kind(), replaced())
    ]
    assert public[0] == public[1]


@pytest.mark.filterwarnings("ignore:Parameter p is found", "ignore:Mind that")
@pytest.mark.parametrize(
    "parameters",
    [
        *({"metric": name} for name in ("l2", "cityblock", "infinity", "cosine", "canberra", "sqeuclidean")),
        *({"p": p} for p in (0.5, 1, 2.5, 3, np.inf)),
        {"algorithm": "kd_tree", "leaf_size": 2},
        {"metric_params": {"p": 4}},
        {"metric_params": {"w": [1, 2, 0, 4]}},
        {"metric": "p", "metric_params": {"p": 3}},
        {"metric": "p", "metric_params": {"p": 3, "w": np.arange(1.0, 5)}},
        {"metric": "p", "metric_params": {"p": 3, "w": np.arange(1.0, 5)}, "algorithm": "ball_tree"},
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 5)}},
        {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}},
        {"metric": lambda a, b: abs(a - b).sum(), "algorithm": "ball_tree"},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1.0, 2, 3, 4])}},
        {"metric": "pyfunc", "metric_params": {"func": lambda a, b: abs(a - b).sum()}},
        {"metric": lambda a, b, power: abs(a - b).max() ** power, "metric_params": {"power": 1}},
    ],
)
def test_each_metric_finds_what_scikit_learn_does(parameters):
    model = NearestNeighbors(**parameters).fit(X[:60])
    peer = theirs(model).fit(X[:60])
    assert model.effective_metric_ == peer.effective_metric_
    assert model.effective_metric_params_.keys() == peer.effective_metric_params_.keys()
    for queries in QUERIES, None:
        assert_same_neighbors(model.kneighbors(queries), expected := peer.kneighbors(queries))
        radius = expected[0].mean()
        assert_same_neighbors(
            *(m.radius_neighbors(queries, radius, sort_results=True) for m in (model, peer))
        )


@pytest.mark.parametrize("k", [1, 7, 400])
@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("haversine", {}),
        ("canberra", {}),
        ("seuclidean", {"V": np.array([1.0, 4])}),
        ("mahalanobis", {"V": np.array([[2.0, 1], [1, 2]])}),
        ("minkowski", {"w": np.array([1.0, 4])}),
    ],
)
def test_the_ball_tree_ties_to_the_lower_row(monkeypatch, metric, parameters, k):
    monkeypatch.setattr("fastboost.neighbors.balls._BATCH_ENTRIES", 1000)
    rng = np.random.default_rng(k)
    rows, queries = rng.integers(-6, 7, (400, 2)) / 4, rng.integers(-12, 13, (300, 2)) / 8
    truth = DistanceMetric.get_metric(metric, **parameters).pairwise(queries, rows)
    model = NearestNeighbors(metric=metric, metric_params=parameters, leaf_size=2, n_jobs=2).fit(rows)
    assert isinstance(model._search.index(CPU, 1), BallIndex)
    distances, found = model.kneighbors(queries, k)
    assert_array_equal(found, truth.argsort(axis=1, kind="stable")[:, :k])
    assert_allclose(distances, np.sort(truth, axis=1)[:, :k], rtol=1e-15)
    for radii in np.sort(truth, axis=1)[:, k - 1], np.full(300, 5.0):
        within = model.radius_neighbors(queries, radii, return_distance=False)
        assert_array_equal(np.concatenate(within), (truth <= radii[:, None]).nonzero()[1])


def test_a_function_that_is_no_true_metric_is_searched_exactly():
    rows, queries = X[:, :2], QUERIES[:5, :2]
    model = NearestNeighbors(metric=lambda a, b: abs(np.sin(9 * (a - b))).sum(), leaf_size=2).fit(rows)
    assert_array_equal(model.kneighbors(queries)[1], cdist(queries, rows, model.metric).argsort()[:, :5])


def test_names_that_only_scikit_learns_trees_know_work_on_wide_rows():
    rows = np.random.default_rng(3).normal(size=(60, 20))
    for metric, parameters in ("sokalmichener", {}), ("mahalanobis", {"V": np.cov(rows.T)}):
        given = rows if parameters else rows > 0
        truth = DistanceMetric.get_metric(metric, **parameters).pairwise(given)
        model = NearestNeighbors(metric=metric, metric_params=parameters).fit(given)
        assert_allclose(model.kneighbors(given)[0], np.sort(truth)[:, :5])


def test_a_misspelt_metric_parameter_is_named():
    with pytest.warns(UserWarning, match=r"takes no \['W'\]"):
        NearestNeighbors(metric_params={"W": [1, 2, 3, 4]}).fit(X)


def test_a_bag_repeats_rows_as_it_does_for_scikit_learns_neighbors():
    bags = [
        BaggingRegressor(member, random_state=0).fit(X, Y[:, 0], sample_weight=np.arange(300) % 3)
        for member in (KNeighborsRegressor(), neighbors.KNeighborsRegressor())
    ]
    assert_allclose(*(bag.predict(QUERIES) for bag in bags))


def test_a_distance_metric_object():
    models = KNeighborsRegressor(metric=DistanceMetric.get_metric("manhattan")), KNeighborsRegressor(p=1)
    assert_allclose(*(model.fit(X, Y).predict(QUERIES) for model in models))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("stored", [sparse.csr_matrix, sparse.coo_array, np.array])
def test_sparse_and_dense_rows_mix(metric, stored):
    rows, queries = X.round(), QUERIES.round()
    expected = NearestNeighbors(metric=metric).fit(rows).kneighbors(queries)
    model = NearestNeighbors(metric=metric).fit(stored(rows))
    for form in sparse.csc_array, np.array:
        assert_array_equal(model.kneighbors(form(queries)), expected)
    assert_array_equal(model.kneighbors(sparse.csr_array(queries[:1]))[1], expected[1][:1])


def test_empty_sparse_columns_cost_nothing():
    narrow = sparse.csr_array(X.round())
    wide = sparse.csr_array((narrow.data, narrow.indices << 28, narrow.indptr), (300, 2**30))
    tracemalloc.start()
    found = NearestNeighbors(metric="cosine").fit(wide[:200]).kneighbors(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found[1], NearestNeighbors(metric="cosine").fit(narrow[:200]).kneighbors(narrow)[1])
    assert peak < 2**27


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs(method, mode):
    model = NearestNeighbors().fit(X)
    for queries in QUERIES, None:
        graph, expected = (getattr(m, method)(queries, mode=mode) for m in (model, theirs(model).fit(X)))
        assert type(graph) is type(expected)
        assert_allclose(graph.toarray(), expected.toarray())


def test_each_query_may_have_its_own_radius():
    radii = np.linspace(0, 2, len(QUERIES))
    found = NearestNeighbors().fit(X).radius_neighbors(QUERIES, radii, return_distance=False)
    assert_array_equal(np.concatenate(found), (cdist(QUERIES, X) <= radii[:, None]).nonzero()[1])


@pytest.mark.parametrize("is_graph", [False, True])
def test_precomputed_distances_tie_to_the_lower_row(monkeypatch, is_graph):
    monkeypatch.setattr("fastboost.neighbors.pairwise._BATCH_DISTANCES", 1000)
    rows, queries, weight = X.round(), QUERIES.round(), np.arange(300) % 3
    direct = KNeighborsRegressor().fit(rows, Y, weight)
    square, given = (
        direct.kneighbors_graph(x, 40, "distance") if is_graph else cdist(x, rows) for x in (rows, queries)
    )
    model = KNeighborsRegressor(metric="precomputed").fit(square, Y, weight)
    assert_array_equal(model.kneighbors(given), direct.kneighbors(queries))
    assert_array_equal(model.kneighbors(), direct.kneighbors())
    assert_array_equal(model.predict(given), direct.predict(queries))
    near = NearestNeighbors(metric="precomputed", radius=0.5).fit(square).radius_neighbors(given)
    assert_same_neighbors(near, NearestNeighbors(radius=0.5).fit(rows).radius_neighbors(queries))
    if is_graph:
        with pytest.raises(ValueError, match="41 neighbors per samples are required"):
            model.kneighbors(given, 41)


@pytest.mark.parametrize("weights", ["uniform", "distance", None, lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("outputs", [0, slice(None)])
def test_votes_are_scikit_learns(monkeypatch, weights, outputs):
    monkeypatch.setattr("fastboost.neighbors.supervised._BATCH_VALUES", 50)
    monkeypatch.setattr("fastboost_kernels.cpu.neighbors.voting._MOST_VOTES_ALONE", 100)
    classifier = KNeighborsClassifier(4, weights=weights).fit(X, LABELS[:, outputs])
    regressor = KNeighborsRegressor(4, weights=weights).fit(X, Y[:, outputs])
    peer = theirs(classifier).fit(X, LABELS[:, outputs])
    for queries in np.vstack([QUERIES, X[:3]]), None:
        assert_allclose(classifier.predict_proba(queries), peer.predict_proba(queries))
        assert_array_equal(classifier.predict(queries), peer.predict(queries))
        assert_allclose(regressor.predict(queries), theirs(regressor).fit(X, Y[:, outputs]).predict(queries))


def test_a_column_of_targets_gives_a_column():
    assert KNeighborsRegressor().fit(X, Y[:, :1]).predict(QUERIES).shape == (40, 1)


@pytest.mark.parametrize("scale", [1, 1e-300, 4e307])
def test_sample_weights_multiply_votes_at_any_scale(scale):
    rows, weight = np.array([[1.0], [2], [4], [0.5]]) * scale, np.array([1, 4, 4, 0]) * scale
    model = KNeighborsClassifier(2).fit(rows, [0, 1, 0, 0], weight)
    assert_allclose(model.predict_proba([[0]]), [[1 / 5, 4 / 5]])
    assert_allclose(model.set_params(weights="distance").predict_proba([[0]]), [[1 / 3, 2 / 3]])
    assert_allclose(model.set_params(n_neighbors=4).predict_proba([[0]]), [[1 / 2, 1 / 2]])
    assert model.kneighbors([[0]], 1)[1] == 3


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_rows_of_weight_zero_are_left_out(metric):
    weight = np.arange(300) % 3
    kept, model = weight > 0, KNeighborsRegressor(metric=metric).fit(X, Y, weight)
    without = KNeighborsRegressor(metric=metric).fit(X[kept], Y[kept], weight[kept])
    assert_array_equal(model.predict(QUERIES), without.predict(QUERIES))
    assert_array_equal(model.predict(None)[kept], without.predict(None))
    assert_array_equal(model.predict(None)[~kept], without.predict(X[~kept]))


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        *(lambda rows, dtype=dtype: rows.astype(dtype) for dtype in ("f2", ">f4", "i1", "i8", object)),
        lambda rows: pd.DataFrame(rows).astype({0: "int8", 1: "category", 2: "Float32"}),
        lambda rows: pl.DataFrame(rows, orient="row"),
    ],
)
def test_every_form_of_table_gives_the_same_neighbors(form):
    rows = (9 * X).round()
    expected = NearestNeighbors().fit(rows[10:]).kneighbors(rows)
    model = NearestNeighbors().fit(form(rows[10:]))
    assert_array_equal(model.kneighbors(form(rows)), expected)
    assert_array_equal(model.kneighbors(form(rows[:1]))[1], expected[1][:1])


def test_pipelines_and_scikit_learns_own_searches_take_it():
    models = KNeighborsClassifier(), neighbors.KNeighborsClassifier()
    scores = [cross_val_score(make_pipeline(StandardScaler(), model), X, LABELS[:, 0]) for model in models]
    assert_array_equal(*scores)
    model = NearestNeighbors().fit(X)
    for other in NearestNeighbors().fit(neighbors.KDTree(X)), neighbors.NearestNeighbors().fit(model):
        assert_same_neighbors(other.kneighbors(QUERIES), model.kneighbors(QUERIES))


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
def test_a_model_owns_its_rows_and_saves_no_cache(stored):
    rows, y, weight = stored(X), Y.copy(), np.arange(300.0)
    model = KNeighborsRegressor().fit(rows, y, weight)
    unused, expected = pickle.dumps(model), model.predict(QUERIES)
    for array in rows.data if sparse.issparse(rows) else rows, y, weight:
        array[:] = 7
    assert pickle.dumps(model) == unused
    assert b"fastboost_kernels.cpu" not in unused
    assert_array_equal(model.predict(QUERIES), expected)
    assert_array_equal(pickle.loads(unused).predict(QUERIES), expected)


def test_threads_share_a_model():
    model = pickle.loads(pickle.dumps(NearestNeighbors().fit(X)))
    calls = [(X[: 1 + 7 * i % 300], 1 + i % 3) for i in range(300)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda call: model.kneighbors(*call), calls))
    for call, result in zip(calls, results, strict=True):
        assert_array_equal(result, model.kneighbors(*call))


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_memory_is_not_queries_times_rows(monkeypatch, metric):
    monkeypatch.setattr("fastboost.neighbors.pairwise._BATCH_DISTANCES", 2**16)
    rows = np.random.default_rng(1).normal(size=(4000, 3))
    model = NearestNeighbors(metric=metric, algorithm="brute", n_jobs=2).fit(rows)
    tracemalloc.start()
    model.kneighbors(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2 / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.kneighbors(QUERIES, 301), "n_neighbors <= n_samples_fit"),
        (lambda model: model.kneighbors(None, 300), "n_neighbors < n_samples_fit"),
        (lambda model: model.kneighbors(QUERIES, 0), "n_neighbors > 0"),
        (lambda model: model.kneighbors(QUERIES[:, :3]), "3 features"),
        (lambda model: model.kneighbors(sparse.csr_array(QUERIES[:, :3])), "3 features"),
        (lambda model: model.kneighbors(QUERIES[:0]), "0 sample"),
        (lambda model: model.kneighbors(QUERIES * np.nan), "contains NaN"),
        (lambda model: model.radius_neighbors(QUERIES + np.inf), "contains infinity"),
        (lambda model: model.radius_neighbors(QUERIES, -1), "radius must be"),
        (lambda model: model.radius_neighbors(QUERIES, [1, 2]), "radius must be"),
        (lambda model: model.fit(X[:, :2] * np.nan), "contains NaN"),
        (lambda model: model.fit(sparse.csr_array(X * np.nan)), "contains NaN"),
        (lambda model: model.fit(pd.DataFrame({"tree": LABELS[:, 0]})), "Column 'tree'.*Encode it"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    model = NearestNeighbors().fit(X)
    expected = model.kneighbors(QUERIES)
    with config_context(assume_finite=True), pytest.raises(ValueError, match=message):
        call(model)
    assert model.n_features_in_ == 4
    assert_array_equal(model.kneighbors(QUERIES), expected)


def test_neighbors_without_any_weight_are_an_error():
    with pytest.raises(ValueError, match="zero weights"):
        KNeighborsClassifier(weights=np.zeros_like).fit(X, LABELS).predict(QUERIES)


@pytest.mark.filterwarnings("error")
def test_huge_sparse_values_of_both_signs_raise_no_warning():
    rows = sparse.csr_array(np.tile([[1e308, -1e308], [-1e308, 1e308]], 20))
    assert NearestNeighbors(metric="cosine").fit(rows).kneighbors(rows, 2)[1].tolist() == [[0, 1], [1, 0]]
