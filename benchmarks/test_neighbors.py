"""Exact neighbours beside faiss, scikit-learn-intelex and scikit-learn, each with its best algorithm."""

import timeit

import numpy as np
import pandas as pd
import pytest
from joblib import cpu_count

from fastboost import NearestNeighbors
from fastboost_kernels.cpu.compiler import kernel
from fastboost_kernels.cpu.neighbors.vectors import PANEL, add_products
from fastboost_kernels.cpu.simd import load, store
from fastboost_kernels.cpu.team import Team
from fastboost_kernels.records import Pointer

from . import datasets
from .processes import AVX2_ONLY, new_process
from .report import OURS

FAISS, INTELEX, SCIKIT_LEARN = "faiss", "intelex", "scikit-learn"
MODULES = {
    OURS: "fastboost",
    FAISS: "faiss",
    INTELEX: "sklearnex.neighbors",
    SCIKIT_LEARN: "sklearn.neighbors",
}

# The set, its dtype, queries and k. "normal" sets are named by their rows and columns.
SEARCHES = [
    ("normal_2000_3", "float64", 500, 5),
    ("normal_2000_64", "float32", 500, 100),
    ("normal_2000_784", "float32", 500, 5),
    ("segment", "float64", 462, 5),
    ("dense_10k_x20", "float64", 10_000, 10),
    ("protein", "float64", 9_000, 5),
    ("covertype_sample", "float32", 10_000, 5),
    ("pixels_30k_x784", "float32", 2_000, 10),
    ("wide_2k_x500", "float64", 2_000, 1),
    ("normal_100000_3", "float64", 20_000, 100),
    ("normal_100000_8", "float32", 10_000, 1),
    ("normal_100000_16", "float32", 2_000, 100),
    ("dense_100k_x100", "float64", 2_000, 10),
    ("one_hot_100k_x200", "float32", 1_000, 10),
    ("skin", "float64", 49_000, 5),
    ("covertype", "float32", 10_000, 10),
    ("normal_1000000_3", "float32", 100_000, 10),
    ("dense_1m_x28", "float32", 2_000, 10),
]
ALONE = [
    "normal_2000_3",
    "normal_2000_784",
    "dense_10k_x20",
    "protein",
    "dense_100k_x100",
    "pixels_30k_x784",
    "skin",
]
METRICS = [
    ("dense_10k_x20", "manhattan", 5),
    ("protein", "manhattan", 5),
    ("wide_2k_x500", "manhattan", 100),
    ("dense_10k_x20", "cosine", 100),
    ("wide_2k_x500", "cosine", 5),
    ("wide_2k_x500", "cosine", 100),
    ("dense_10k_x20", "sqeuclidean", 5),
    ("sms_spam", "cosine", 5),
    ("sms_spam", "euclidean", 5),
    ("sms_spam", "euclidean", 100),
]
_MOST_PAIRS = 2.1e9  # beyond this, brute force takes a peer many times as long as its tree


def rows_and_queries(name, folder, dtype, n_queries):
    if name.startswith("normal"):
        n_rows, n_columns = map(int, name.split("_")[1:])
        X = np.random.default_rng([n_rows, n_columns]).standard_normal((n_rows + n_queries, n_columns), dtype)
        return X[:n_rows], X[n_rows:]
    data = datasets.load(name, folder)
    tables = data.X, data.X_test[:n_queries]
    return tables if name == "sms_spam" else [np.ascontiguousarray(X, dtype) for X in tables]


def fitters(library, X, k, n_pairs=0, n_jobs=None, **parameters):
    """For each algorithm that could be a library's best: a fit, which returns the query function."""
    module = pytest.importorskip(MODULES[library])

    def fit(algorithm):
        if library == FAISS:
            index = module.IndexFlatL2(X.shape[1])
            index.add(X)
            return lambda queries: index.search(queries, k)
        model = module.NearestNeighbors(n_neighbors=k, algorithm=algorithm, n_jobs=n_jobs, **parameters)
        return model.fit(X).kneighbors

    algorithms = ["brute"] * (n_pairs < _MOST_PAIRS)
    if library != FAISS and (X.shape[1] < 16 or X.shape[1] == 54) and parameters.get("metric") != "cosine":
        algorithms.append("kd_tree")  # it loses on wider sets, except on covertype's few real dimensions
    if library == OURS:
        algorithms = ["auto"]
    if not algorithms:
        pytest.skip(f"{library} has only brute force")
    return [lambda algorithm=algorithm: fit(algorithm) for algorithm in algorithms]


def best_seconds(call, rounds=1):
    return min(timeit.repeat(call, number=1, repeat=rounds))


def race_best(race, title, library, calls, case):
    """A trial of each call picks the quickest, and how often to repeat it."""
    if library == OURS:
        calls[0]()  # loads the kernels
    seconds, call = min(((best_seconds(call), call) for call in calls), key=lambda trial: trial[0])
    figures = race(title, library, call, int(np.clip(0.5 / seconds, 3 if seconds < 0.5 else 1, 200)), case)
    figures["seconds"] = min(figures["seconds"], seconds)


def search_case(name, dtype, n_queries, k):
    return f"{name}, {dtype}, {n_queries:,} queries, k={k}"


@pytest.mark.parametrize("library", MODULES)
@pytest.mark.parametrize(("name", "dtype", "n_queries", "k"), SEARCHES)
def test_fit_and_query(race, source, name, dtype, n_queries, k, library):
    X, queries = rows_and_queries(*source, dtype, n_queries)
    fits = fitters(library, X, k, len(X) * len(queries), cpu_count())
    calls = [lambda fit=fit: fit()(queries) for fit in fits]
    race_best(race, "Neighbours, fit and query", library, calls, search_case(name, dtype, n_queries, k))


@pytest.mark.parametrize("library", MODULES)
@pytest.mark.parametrize("name", ALONE)
def test_one_query(race, source, name, library):
    X, query = rows_and_queries(*source, "float32", 1)
    # A peer's thread pool would cost it more than it saves.
    searches = [fit() for fit in fitters(library, X, 5, n_jobs=1 if library == SCIKIT_LEARN else None)]
    for search in searches:
        search(query)
    race_best(race, "Neighbours, one query", library, [lambda f=f: f(query) for f in searches], name)


@pytest.mark.parametrize("library", [OURS, SCIKIT_LEARN])
@pytest.mark.parametrize(("name", "metric", "k"), METRICS)
def test_other_metrics(race, source, name, metric, k, library):
    X, queries = rows_and_queries(*source, "float64", 2_000)
    calls = [lambda fit=fit: fit()(queries) for fit in fitters(library, X, k, 0, cpu_count(), metric=metric)]
    race_best(race, "Neighbours, other metrics", library, calls, f"{name}, {metric}, k={k}")


@pytest.mark.parametrize("library", [OURS, SCIKIT_LEARN])
@pytest.mark.parametrize(
    ("name", "metric", "radius"),
    [
        ("normal_50000_3", "euclidean", 0.1),
        ("normal_50000_3", "euclidean", 0.8),
        ("normal_20000_20", "euclidean", 5.0),
        ("normal_50000_2", "haversine", 0.05),
    ],
)
def test_radius(race, source, name, metric, radius, library):
    X, queries = rows_and_queries(*source, "float64", 1_000)
    kind = pytest.importorskip(MODULES[library]).NearestNeighbors
    model = kind(radius=radius, metric=metric, n_jobs=cpu_count())
    calls = [lambda: model.fit(X).radius_neighbors(queries)]
    race_best(race, "Neighbours, fit and radius query", library, calls, f"{name}, {metric}, {radius}")


@pytest.mark.parametrize("library", [OURS, INTELEX, SCIKIT_LEARN])
@pytest.mark.parametrize("name", ["segment", "protein", "covertype_sample", "classes26_20k_x16"])
def test_fit_and_predict_frames(race, data, name, library):
    module = pytest.importorskip(MODULES[library])
    kind = module.KNeighborsClassifier if data.n_classes else module.KNeighborsRegressor
    X, X_test = pd.DataFrame(data.X), pd.DataFrame(data.X_test[:5_000])
    algorithms = ["auto"] if library == OURS else ["brute", "kd_tree"]
    calls = [
        lambda a=a: kind(algorithm=a, n_jobs=cpu_count()).fit(X, data.y).predict(X_test) for a in algorithms
    ]
    race_best(race, "Neighbours, fit and predict on DataFrames", library, calls, name)


def seconds_to_search(name, folder, dtype, n_queries, k, algorithm="auto", rounds=4):
    X, queries = rows_and_queries(name, folder, dtype, n_queries)
    model = NearestNeighbors(n_neighbors=k, algorithm=algorithm)
    return best_seconds(lambda: model.fit(X).kneighbors(queries), rounds)


@pytest.fixture(scope="module")
def avx2_process():
    if PANEL < 16:
        pytest.skip("this CPU has no AVX2")
    with new_process(**AVX2_ONLY) as process:
        yield process


@pytest.mark.parametrize(("name", "dtype", "n_queries", "k"), SEARCHES)
def test_fit_and_query_avx2(report, avx2_process, source, name, dtype, n_queries, k):
    """The peers keep all of the processor's instructions."""
    seconds = avx2_process.submit(seconds_to_search, *source, dtype, n_queries, k).result()
    case = search_case(name, dtype, n_queries, k)
    report.add_result("Neighbours, fit and query", case, f"{OURS} AVX2", {"seconds": seconds})


@pytest.mark.parametrize("name", [*(f"normal_100000_{d}" for d in (3, 6, 9, 12, 16, 32)), "covertype_sample"])
def test_tree_against_brute_force(report, source, name):
    algorithms = "kd_tree", "brute", "auto"
    row = {f"{a} ms": 1e3 * seconds_to_search(*source, "float32", 10_000, 10, a) for a in algorithms}
    report.add_row("Neighbours, 10,000 queries, k=10: fit and query by algorithm", {"set": name} | row)


@kernel
def multiply_in_registers(values: Pointer[np.int32], n_steps: int) -> None:
    """The tile's arithmetic with nothing to wait for: six panels of pairs of int16 products in each step."""
    rows = load(values, 0, PANEL)
    s0 = s1 = s2 = s3 = s4 = s5 = rows
    for _ in range(n_steps // 64):
        for j in range(0, 64 * 6, 6):
            s0, s1 = add_products(s0, rows, values[j]), add_products(s1, rows, values[j + 1])
            s2, s3 = add_products(s2, rows, values[j + 2]), add_products(s3, rows, values[j + 3])
            s4, s5 = add_products(s4, rows, values[j + 4]), add_products(s5, rows, values[j + 5])
    store(values, 0, s0 ^ s1 ^ s2 ^ s3 ^ s4 ^ s5)


@pytest.mark.parametrize("name", [f"normal_50000_{d}" for d in (32, 128, 784)])
def test_share_of_peak(report, source, name):
    """Of whole `kneighbors` calls, on rows among which no cell can be skipped."""
    n_threads, n_steps = cpu_count(), 2**23

    def spin():
        with Team(n_threads) as team:
            team.each(lambda _: multiply_in_registers(np.ones(512, np.int32), n_steps), range(n_threads))

    multiply_in_registers.compile()
    peak = n_threads * n_steps * 6 * PANEL * 2 / best_seconds(spin, 5)
    X, queries = rows_and_queries(*source, "float32", 3_000)
    model = NearestNeighbors(n_neighbors=10, algorithm="brute").fit(X)
    rate = X.size * len(queries) / best_seconds(lambda: model.kneighbors(queries), 4)
    row = {"set": name, "search": rate / 1e9, "peak": peak / 1e9, "share": f"{rate / peak:.0%}"}
    report.add_row("Neighbours: 10^9 int16 multiply-adds a second", row)
