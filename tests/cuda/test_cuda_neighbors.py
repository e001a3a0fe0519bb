"""The GPU's neighbour index gives the CPU's bits, on tables made to defeat its filter."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference_neighbors import TABLES, all_distances

from fastboost_kernels.cpu.neighbors.index import make_index
from fastboost_kernels.neighbors import Metric, NotFiniteError, Plan

NORMS = [Metric.EUCLIDEAN, Metric.MANHATTAN, Metric.CHEBYSHEV]


def every(rows):
    return np.arange(len(rows), dtype=np.int32)


def check_same(cuda, rows, queries, plan, k, among=None):
    among = every(rows) if among is None else among
    ours, cpu = (make(rows, among, plan, 1) for make in (cuda.neighbors.index.make_index, make_index))
    expected = cpu.nearest(queries, k, 1)
    for found, truth in zip(ours.nearest(queries, k, 1), expected, strict=True):
        assert_array_equal(found.get(), truth, strict=True)
    radii = expected[0][:, -1].copy()
    for found, truth in zip(ours.within(queries, radii, 1), cpu.within(queries, radii, 1), strict=True):
        assert list(map(len, found)) == list(map(len, truth))
        assert_array_equal(np.concatenate(found), np.concatenate(truth), strict=True)


def check_table(cuda, table, metric, seed):
    rng = np.random.default_rng(seed)
    n_columns, n_rows = rng.choice([1, 2, 3, 7, 8, 12, 33, 67]), rng.choice([1, 63, 65, 200, 321, 600])
    X = TABLES[table](rng, rng.normal(size=(9 + n_rows, n_columns)))
    if np.abs(X).max() < 1e20 and rng.random() < 0.4:
        X = X.astype(np.float32)
    queries, rows = X[:9], X[9:]
    queries[-1] = rows[0]
    with np.errstate(over="ignore"):
        queries[-4:-1] = np.nan_to_num(queries[-4:-1] * 10 ** rng.uniform(0, 7, (3, 1)))
    among = every(rows) if rng.random() < 0.7 else every(rows)[n_rows // 3 :: 2].copy()
    k = int(min(rng.choice([1, 2, 5, 17, 100]), len(among)))
    check_same(cuda, rows, queries, Plan(metric, rng.choice([1.5, 3.0, 70.5])), k, among)


@pytest.mark.parametrize("metric", Metric)
def test_no_filter_loses_a_neighbor(cuda, metric):
    for seed, table in enumerate(TABLES):
        check_table(cuda, table, metric, [seed, metric])


@pytest.mark.parametrize("metric", NORMS)
def test_several_tiles_steps_rounds_and_batches(cuda, monkeypatch, metric):
    monkeypatch.setattr(cuda.neighbors.index, "LARGEST_BATCH", 150)
    monkeypatch.setattr(cuda.neighbors.index, "LONGEST_ROUND", 320)
    X = np.random.default_rng(0).normal(size=(660, 170)).astype(np.float32)
    check_same(cuda, X[160:], X[:160], Plan(metric), 3)


@pytest.mark.parametrize("k", [1, 300, 1700])
def test_more_candidates_than_a_queue_holds(cuda, k):
    X = np.random.default_rng(0).integers(2, size=(1703, 1)) * 1.0
    check_same(cuda, X[3:], X[:3], Plan(Metric.EUCLIDEAN), k)


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("n_columns", [1, 16, 70])
@pytest.mark.parametrize("offset", [2.0**-14, 1 + 2.0**-11, 2.0**15])
def test_the_bound_holds_where_all_roundings_add_up(cuda, metric, n_columns, offset):
    """On the diagonal, all columns round alike. These rows lie closely about a value where codes change."""
    rng = np.random.default_rng(0)
    near = offset / 2 * (1 + 1e-6 * rng.normal(size=60))
    line = np.concatenate([near, np.zeros(60), -np.ones(80), np.ones(10)])  # centre 0, and scale 2
    X = np.repeat(line[:, None], n_columns, axis=1)
    check_same(cuda, X[12:], X[:12], Plan(metric), 30)


@pytest.mark.parametrize("metric", Metric)
def test_float32_values_that_a_gpu_would_flush(cuda, metric):
    X = (np.random.default_rng(0).normal(size=(105, 12)) * 1e-41).astype(np.float32)
    check_same(cuda, X[5:], X[:5], Plan(metric, 3.0), 4)


@pytest.mark.parametrize("metric", [*NORMS, Metric.COSINE, Metric.SQUARED])
@pytest.mark.parametrize("table", ["normal", "offset", "sentinels"])
def test_the_filter_marks_few_rows_beyond_the_radius(cuda, metric, table):
    rng = np.random.default_rng(1)
    X = TABLES["normal" if metric == Metric.COSINE else table](rng, rng.normal(size=(520, 20)))
    rows, queries = X[20:], X[:20][np.abs(X[:20] - np.median(X)).max(axis=1) < 10]
    distances = all_distances(queries, rows, metric)
    radii = np.sort(distances, axis=1)[:, 9].copy()
    index = cuda.neighbors.index.make_index(rows, every(rows), Plan(metric), 1)
    _, codes, marked = index._prepare(cuda.xp.asarray(queries))
    index._gpu.over_rows(
        "neighbors/measure.set_limits", len(radii), index._space, codes, cuda.xp.asarray(radii)
    )
    index._mark(codes, marked, 0, len(rows))
    bits = np.unpackbits(marked.marks.get().view(np.uint8), bitorder="little").reshape(len(queries), -1)
    assert 10 <= bits[:, : len(rows)].sum(axis=1).mean() < 12


def test_sorted_rows_are_met_in_a_scattered_order(cuda):
    rows = np.arange(3000.0)[:, None]
    order = cuda.neighbors.index.make_index(rows, every(rows), Plan(Metric.EUCLIDEAN), 1)._rows.order.get()
    assert_array_equal(np.sort(order), every(rows))
    assert np.diff(np.sort(order[:64])).max() < 3 * len(rows) / 64


def test_batches_fit_the_free_memory(cuda, monkeypatch):
    module, X = cuda.neighbors.index, np.random.default_rng(0).normal(size=(100, 3))
    index = module.make_index(X, every(X), Plan(Metric.EUCLIDEAN), 1)
    assert next(index._batches(10**6, 1000)) == slice(0, module.LARGEST_BATCH)
    monkeypatch.setattr(module, "_UNASKED_BYTES", 0)
    monkeypatch.setattr(cuda.launch.Gpu, "free_bytes", lambda _: 100_000)
    assert 1 < next(index._batches(10**6, 1000)).stop <= 50_000 // 12_000
    assert next(index._batches(10**6, 10**6)) == slice(0, 1)
    check_same(cuda, X, X[:20], Plan(Metric.EUCLIDEAN), 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_queries_must_be_finite(cuda, dtype, value):
    X = np.ones((70, 3), dtype)
    index = cuda.neighbors.index.make_index(X.copy(), every(X), Plan(Metric.COSINE), 1)
    X[-1, -1] = value
    with pytest.raises(NotFiniteError):
        index.nearest(X, 1, 1)


@pytest.mark.parametrize("metric", Metric)
@pytest.mark.parametrize("n_columns", [2, 16, 200])
def test_a_full_gpu_has_no_races(cuda, request, metric, n_columns):
    if request.node.callspec.params["cuda"] != "gpu":
        pytest.skip("needs a GPU")
    n_rows = 1_200_000 if n_columns == 2 else 20_000
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns)).astype(np.float32)
    check_same(cuda, X[300:], X[:300], Plan(metric, 3.0), 40)
