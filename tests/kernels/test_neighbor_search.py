"""The indexes give the reference's bits, on tables made to defeat their filters."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference_neighbors import TABLES, all_distances, lane_sum, minkowski_root
from scipy import sparse
from test_booster_safety import FencedNumPy

from fastboost_kernels.cpu.neighbors import deferred, dense, vectors
from fastboost_kernels.cpu.neighbors.batches import Findings
from fastboost_kernels.cpu.neighbors.index import make_index
from fastboost_kernels.cpu.neighbors.selection import kth_bound, offer
from fastboost_kernels.cpu.neighbors.state import TOP
from fastboost_kernels.neighbors import Metric, NotFiniteError, Plan

N_QUERIES = 15
FORMS = [(metric, False) for metric in Metric] + [(Metric.EUCLIDEAN, True), (Metric.COSINE, True)]


def every(rows):
    return np.arange(rows.shape[0], dtype=np.int32)


def check_search(table, metric, is_sparse, seed, stored=np.array):
    rng = np.random.default_rng(seed)
    n_columns = rng.choice([1, 2, 3, 7, 8, 9, 20, 67])
    n_rows = rng.choice([1, 5, 63, 64, 65, 300, 700, 5000 if n_columns < 8 else 200])
    X = TABLES[table](rng, rng.normal(size=(N_QUERIES + n_rows, n_columns)))
    if 1e-30 < np.abs(X).max() < 1e20 and rng.random() < 0.3:
        X = X.astype(np.float32)
    queries, rows = X[:N_QUERIES], X[N_QUERIES:]
    queries[-1] = rows[0]
    with np.errstate(over="ignore"):
        queries[-5:-1] = np.nan_to_num(queries[-5:-1] * 10 ** rng.uniform(0, 14, (4, 1)))
    among = every(rows) if rng.random() < 0.7 else every(rows)[n_rows // 3 :: 2].copy()
    k = min(rng.choice([1, 2, 5, 17, 100, 1200]), len(among))
    plan = Plan(metric, rng.choice([1.5, 3.0, 70.5]), [None, 4, 256, 4096][rng.integers(4)])
    truth = all_distances(queries, rows[among], metric, plan.p, is_sparse)
    queries, rows = map(sparse.csr_array if is_sparse else stored, (queries, rows))
    index = make_index(rows, among, plan, 2)
    distances, found = index.nearest(queries, int(k), 2)
    if metric == Metric.MINKOWSKI:  # NumPy's powers round another way, so the ranking is of the index's own
        near, _ = index.within(queries, np.full(N_QUERIES, np.inf), 1)
        assert_allclose(np.stack(near), truth, rtol=1e-12, atol=1e-322)
        truth = np.stack(near)
    assert_array_equal(found, among[truth.argsort(axis=1, kind="stable")[:, :k]])
    assert_array_equal(distances, np.sort(truth, axis=1)[:, :k])
    assert_array_equal(index.nearest(queries[3:4], int(k), 1)[1], found[3:4])
    if deferred.serves(rows, plan) and len(among) == n_rows:
        for nanoseconds in 0, 1e6:  # for each row: one piece, or several that may have fewer than k
            passed = deferred.DeferredIndex(rows, plan).passed_over(queries, int(k), nanoseconds, 2)
            assert_array_equal(passed, (distances, found))
    radii = distances[:, -1].copy()
    for all_rows, radius, near, numbers in zip(truth, radii, *index.within(queries, radii, 2), strict=True):
        assert_array_equal(numbers, among[all_rows <= radius])
        assert_array_equal(near, all_rows[all_rows <= radius])


def check_each_table(stored=np.array):
    for seed, table in enumerate(TABLES):
        for metric, is_sparse in FORMS:
            check_search(table, metric, is_sparse, [seed, metric], stored)


@pytest.mark.parametrize(("metric", "is_sparse"), FORMS)
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(table=st.sampled_from(list(TABLES)), seed=st.integers(0, 2**32))
def test_no_filter_loses_a_neighbor(metric, is_sparse, table, seed):
    check_search(table, metric, is_sparse, seed)


def test_roots_are_within_an_ulp_and_exact_for_whole_powers():
    root, rng = minkowski_root, np.random.default_rng(0)
    for p in 1.25, 1.5, 3.0, 7.0, 70.5, 1e300:
        for total in 2 ** rng.uniform(-900, 900, 100):
            exact = Decimal(total) ** (1 / Decimal(p))
            assert abs(Decimal(root(total, p)) - exact) < np.spacing(float(exact))
    for p in range(3, 9):
        bases = np.arange(1, int(2 ** (53 / p)))[:5000]
        assert_array_equal([root(float(base**p), float(p)) for base in bases], bases)


@pytest.mark.parametrize("metric", [Metric.EUCLIDEAN, Metric.MANHATTAN, Metric.CHEBYSHEV])
@pytest.mark.parametrize("n_columns", [1, 16, 300])
def test_the_bound_holds_where_all_roundings_add_up(metric, n_columns):
    """Points on the diagonal round alike in every column, and these lie far closer than a grid step."""
    rng = np.random.default_rng(0)
    line = np.concatenate([np.linspace(-1, 1, 200), rng.uniform(0.3, 0.3005, 100)])
    starts = np.concatenate([rng.uniform(0.3, 0.3005, 200), 10 ** rng.uniform(0, 9, 100)])
    rows, queries = (np.repeat(x[:, None], n_columns, axis=1) for x in (rng.permutation(line), starts))
    index = make_index(rows, every(rows), Plan(metric, cell_rows=4096), 1)
    distances, found = index.nearest(queries, 2, 1)
    assert_array_equal(found, np.abs(starts[:, None] - rows[:, 0]).argsort(axis=1)[:, :2])
    assert list(map(len, index.within(queries, distances[:, 1].copy(), 1)[1])) == [2] * len(starts)


def test_a_case_worked_by_hand():
    rows = np.array([[3.0, 4], [0, 0], [-4, 3], [6, 8]])
    expected = {
        Metric.EUCLIDEAN: ([0, 5, 5, 50**0.5], [0, 1, 3, 2]),
        Metric.SQUARED: ([0, 25, 25, 50], [0, 1, 3, 2]),
        Metric.MANHATTAN: ([0, 7, 7, 8], [0, 1, 3, 2]),
        Metric.CHEBYSHEV: ([0, 4, 4, 7], [0, 1, 3, 2]),
        Metric.COSINE: ([0, 0, 1, 1], [0, 3, 1, 2]),
    }
    for metric, answer in expected.items():
        found = make_index(rows, every(rows), Plan(metric), 1).nearest(rows[:1], 4, 1)
        assert tuple(part[0].tolist() for part in found) == answer


@pytest.mark.parametrize("n_terms", [3, 8, 29, 128])
def test_the_lane_sum_is_numpys_up_to_128_terms(n_terms):
    terms = np.random.default_rng(0).random((50, n_terms))
    assert_array_equal(lane_sum(terms), terms.sum(axis=1))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_many_batches_and_threads_and_long_lists(is_sparse):
    rng = np.random.default_rng(1)
    rows, queries = rng.integers(9, size=(1500, 3)) * 1.0, rng.uniform(0, 8, (1000, 3))
    truth, stored = (
        all_distances(queries, rows, Metric.EUCLIDEAN, 2, is_sparse),
        [np.array, sparse.csr_array][is_sparse],
    )
    index = make_index(stored(rows), every(rows), Plan(Metric.EUCLIDEAN), 3)
    assert_array_equal(index.nearest(stored(queries), 30, 3)[1], truth.argsort(axis=1, kind="stable")[:, :30])
    radii = rng.uniform(0, 9, 1000)
    distances, found = index.within(stored(queries), radii, 3)
    assert_array_equal(np.concatenate(found), (truth <= radii[:, None]).nonzero()[1])
    assert_array_equal(np.concatenate(distances), truth[truth <= radii[:, None]])


def test_the_keys_of_a_radius_query_hold_the_last_query_and_row():
    findings = Findings(np.zeros(4), 2**29)
    assert findings.largest_batch == 4

    def search(answers):
        rows = np.array([2**29 - 1, 0], np.int32)
        offer(answers, 3, np.zeros(2), rows, 2, 1, 1)

    findings.add(search, np.arange(4))
    assert [rows.tolist() for rows in findings.rows] == [[], [], [], [0, 2**29 - 1]]


@pytest.mark.parametrize("table", ["normal", "offset", "two clouds", "sentinels", "huge", "tiny", "copies"])
@pytest.mark.parametrize("shift", [0, 1e4])
def test_few_rows_are_measured(monkeypatch, table, shift):
    """The exact answer would also come from measuring every row; this is what keeps it quick."""
    rng = np.random.default_rng(5)
    X = TABLES[table](rng, rng.normal(size=(6020, 12)))
    rows = X[20:][np.argsort(-np.abs(X[20:] - X[0]).max(axis=1))]
    index = make_index(rows, every(rows), Plan(Metric.EUCLIDEAN, cell_rows=4096), 1)
    index.nearest(X[:20] + shift * np.median(np.abs(X[0] - X[1])) * (table != "huge"), 5, 1)
    ((*_, search),) = index._idle
    assert np.median(search.queries["n_settled"]) == 1


@pytest.mark.parametrize("metric", list(Metric))
@pytest.mark.parametrize(("step", "nudge"), [(1, 0), (1, 1e-9), (0.25, 0), (1000, 0)])
def test_thousands_of_distinct_rows_tie(metric, step, nudge):
    """Whole numbers let most go unmeasured. One fraction, in a row or in a query, must prevent that."""
    rng = np.random.default_rng(6)
    X = np.eye(16)[rng.integers(16, size=(2010, 3))].reshape(-1, 48) * step
    queries, rows = X[:10], X[10:]
    queries[0, rows[-1].argmax()] += nudge
    for nudged in 0, nudge:
        rows[-500:] *= 1 - nudged
        truth = all_distances(queries, rows, metric, 3.0)
        index = make_index(rows, every(rows), Plan(metric, 3.0, 256), 1)
        for k in 1, 40, 400:
            assert_array_equal(index.nearest(queries, k, 1)[1], truth.argsort(axis=1, kind="stable")[:, :k])


@given(st.lists(st.integers(-TOP, TOP - 1), min_size=1, max_size=300), st.integers(1, 320))
@settings(derandomize=True, deadline=None, database=None)
def test_the_kth_bound_is_a_bound(values, k):
    padded = np.array(values + [TOP] * (-len(values) % vectors.PANEL), np.int32)
    bound = kth_bound(padded, len(padded) // vectors.PANEL, k, np.empty_like(padded))
    assert bound == TOP if k > len(values) else sorted(values)[k - 1] <= bound <= max(values)


def test_the_kth_bound_is_tight_though_one_value_lies_far_below():
    values = 10**9 + np.arange(256, dtype=np.int32)
    values[0] = 0
    assert kth_bound(values, 256 // vectors.PANEL, 64, np.empty_like(values)) < values[100]


@pytest.mark.parametrize(("metric", "is_sparse"), FORMS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_query_that_is_not_finite_is_refused(metric, is_sparse, value):
    stored = sparse.csr_array if is_sparse else np.array
    index = make_index(stored(np.eye(3)), every(np.eye(3)), Plan(metric), 1)
    with pytest.raises(NotFiniteError):
        index.nearest(stored([[0, 1, 0], [0, 0, value]]), 2, 1)


@pytest.mark.parametrize("at_end", [True, False])
def test_kernels_stay_within_their_arrays(monkeypatch, at_end):
    """A fault here is a crash."""
    fenced = FencedNumPy(at_end)
    check_each_table()  # compiles against the real NumPy
    for module in "batches", "copies", "deferred", "dense", "sparse":
        monkeypatch.setattr(f"fastboost_kernels.cpu.neighbors.{module}.np", fenced)
    monkeypatch.setattr(dense, "_scratch", fenced.empty)
    monkeypatch.setattr(deferred, "lined_up", lambda size, dtype, _: fenced.empty(size, dtype))
    check_each_table(fenced.array)
