"""`fastboost.backend`, against plain NumPy and against the estimators that share its kernels."""

import pickle
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.spatial.distance import cdist

import fastboost
from fastboost import backend
from fastboost_kernels.cpu.team import heeding

quick = settings(max_examples=30, deadline=None, derandomize=True)


def table(n_rows=500, seed=0):
    """Smooth, constant, levels, half NaN, two flags that can share a byte, and all NaN."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7))
    X[:, 1], X[:, 2], X[:, 4:6], X[:, 6] = 3, rng.integers(9, size=n_rows), X[:, 4:6] > 1, np.nan
    X[rng.random(n_rows) < 0.5, 3] = np.nan
    return X, X[:, 0] + X[:, 2] % 3 + np.isnan(X[:, 3]) + X[:, 4] + rng.normal(size=n_rows)


@quick
@given(
    st.sampled_from([1, 3, 50, 700, 70_000]), st.sampled_from([9, 255, 1000]), st.booleans(), st.booleans()
)
def test_bins_and_histograms(n_rows, max_bins, some_rows, has_levels):
    X, gradient = table(n_rows, max_bins)
    hessian, used = abs(X[:, 0]), X[:, 0] <= (X[0, 0] if some_rows else np.inf)
    binned = backend.bin_features(X, max_bins=max_bins, categorical=[2] * has_levels)
    sums = backend.build_histograms(binned, gradient, hessian, rows=used if some_rows else None)
    for number, (x, edges, codes) in enumerate(zip(X.T, binned.edges, binned.codes().T, strict=True)):
        assert_array_equal(codes, np.where(np.isnan(x), binned.missing_bin, edges.searchsorted(x)))
        for got, amounts in zip(sums, [gradient, hessian, np.ones(n_rows)], strict=True):
            assert_allclose(
                got[number], np.bincount(codes, amounts * used, binned.missing_bin + 1), atol=1e-6
            )


@quick
@given(st.integers(0, 99))
def test_the_split_is_the_best_in_the_histograms(seed):
    X, gradient = table(seed=seed)
    X, rows = X[:, [0, 2, 4]], np.random.default_rng(seed).permutation(len(X))[:200]
    binned = backend.bin_features(X, max_bins=32)
    g, h, _ = (sums.cumsum(axis=1) for sums in backend.build_histograms(binned, gradient, rows=rows))
    gains = g**2 / (h + 1) + (g[:, -1:] - g) ** 2 / (200 - h + 1) - g[:, -1:] ** 2 / 201
    split = backend.find_split(binned, gradient, rows=rows, l2_regularization=1, min_samples_leaf=1)
    feature, cut = np.unravel_index(gains.argmax(), gains.shape)
    assert (split.feature, split.gain) == (feature, pytest.approx(gains.max()))
    assert split.left_value == pytest.approx(-g[feature, cut] / (h[feature, cut] + 1))
    assert_array_equal(split.goes_left, X[:, feature] <= split.threshold)
    assert split.goes_left[rows].sum() == h[feature, cut]


def test_a_categorical_split_and_none():
    X, _ = table()
    binned, is_odd = backend.bin_features(X, categorical=[2]), X[:, 2] % 2
    split = backend.find_split(binned, is_odd - 0.5)
    assert (split.feature, split.left_levels.tolist()) in [(2, [0, 2, 4, 6, 8]), (2, [1, 3, 5, 7])]
    assert_array_equal(split.goes_left, np.isin(X[:, 2], split.left_levels))
    assert backend.find_split(binned, np.zeros(len(X))) is None


@pytest.mark.parametrize("n_rows", [300, 60_000])
@pytest.mark.parametrize("options", [{}, {"max_depth": 3, "monotonic_cst": [-1] + [0] * 6}])
def test_a_loop_of_steps_is_the_estimator(n_rows, options):
    X, y = table(n_rows)
    model = fastboost.HistGradientBoostingRegressor(
        max_iter=4, early_stopping=False, categorical_features=[2], **options
    ).fit(X, y)
    binned, trees = backend.bin_features(X, categorical=[2]), []
    raw = np.full(n_rows, y.mean())
    for _ in range(4):
        derivatives = backend.gradients("squared_error", y, raw)
        tree, values = backend.grow_tree(binned, *derivatives, learning_rate=0.1, **options)
        trees.append(tree)
        raw += values
    assert_allclose(raw, model.predict(X), atol=1e-9)
    assert_array_equal(backend.predict(trees, X, start=y.mean()), raw)
    assert not [thread for thread in threading.enumerate() if thread.name == "fastboost"]


@pytest.mark.parametrize("n_rows", [400, 60_000])
def test_rows_that_are_left_out_have_no_say_but_get_values(n_rows):
    X, y = table(n_rows)
    binned, used = backend.bin_features(X), np.arange(n_rows) % 3 > 0
    tree, values = backend.grow_tree(binned, np.where(used, y, 1e6), rows=used)
    assert tree.cover[0] == used.sum()
    assert_array_equal(values, backend.predict(tree, X))
    for value in np.unique(values):
        assert value == pytest.approx(-y[used & (values == value)].mean())
    assert backend.grow_tree(binned, y)[0].cover[0] == n_rows


def test_threads_may_share_the_bins_and_an_error_spoils_nothing():
    X, y = table()
    binned = backend.bin_features(X)
    expected = [backend.grow_tree(binned, y**power)[1] for power in range(1, 9)]
    with pytest.raises(ValueError, match="NaN"):
        backend.grow_tree(binned, X[:, 3])
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(
            list(pool.map(lambda k: backend.grow_tree(binned, y**k)[1], range(1, 9))), expected
        )


@pytest.mark.parametrize("n_rows", [500, 200_000])
def test_ctrl_c_spoils_nothing(n_rows):
    X, y = table(n_rows)
    binned = backend.bin_features(X, n_jobs=2)
    expected = backend.grow_tree(binned, y, max_leaf_nodes=500)[1]
    alarm = threading.Event()
    alarm.set()
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt), heeding((alarm,)):
            backend.grow_tree(binned, -y, max_leaf_nodes=500)
        assert_array_equal(backend.grow_tree(binned, y, max_leaf_nodes=500)[1], expected)


def test_one_start_in_any_form_and_a_split_from_a_trees_options():
    X, y = table()
    binned = backend.bin_features(X)
    for start in 2, np.float32(2), np.array(2), [2]:
        assert_array_equal(backend.predict([], X, start=start), np.full(len(X), 2.0))
    assert backend.find_split(binned, y, max_leaf_nodes=9)[:2] == backend.find_split(binned, y)[:2]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, ">f8", np.longdouble, np.uint64])
def test_any_dtype_and_layout(dtype):
    X = np.random.default_rng(0).integers(50, size=(200, 3))
    tree, expected = backend.grow_tree(backend.bin_features(X.tolist()), X[:, 0] * 1.0)
    other = np.asfortranarray(X.astype(dtype)[::-1])[::-1]
    assert_array_equal(backend.grow_tree(backend.bin_features(other), other[:, 0])[1], expected)
    assert_array_equal(backend.predict(tree, other), expected)


@pytest.mark.parametrize(
    ("loss", "derivatives"),
    [
        ("squared_error", lambda y, raw: (raw - y, 1)),
        ("absolute_error", lambda y, raw: (np.sign(raw - y), 1)),
        ("quantile", lambda y, raw: ((raw > y) - 0.2, 1)),
        ("huber", lambda y, raw: ((raw - y).clip(-0.7, 0.7), 1)),
        ("poisson", lambda y, raw: (np.exp(raw) - y, np.exp(raw))),
        ("gamma", lambda y, raw: (1 - y * np.exp(-raw), y * np.exp(-raw))),
        ("log_loss", lambda y, raw: (special.expit(raw) - y, special.expit(raw) * special.expit(-raw))),
        ("exponential", lambda y, raw: ((1 - 2 * y) * np.exp((1 - 2 * y) * raw), np.exp((1 - 2 * y) * raw))),
    ],
)
def test_gradients(loss, derivatives):
    rng = np.random.default_rng(0)
    y, raw = rng.integers(2, size=1001) + (loss == "gamma"), rng.normal(size=1001)
    pairs = zip(backend.gradients(loss, y, raw, quantile=0.2, delta=0.7), derivatives(y, raw), strict=True)
    for got, expected in pairs:
        assert_allclose(got, expected, atol=1e-13)


def test_softmax_gradients():
    rng = np.random.default_rng(0)
    y, raw = rng.integers(4, size=100_001), rng.normal(size=(100_001, 4))
    shares = special.softmax(raw, axis=1)
    assert_allclose(
        backend.gradients("log_loss", y, raw), [shares - np.eye(4)[y], shares * (1 - shares)], atol=1e-13
    )


def test_adaboost_updates():
    weight, error, say = backend.adaboost_update([1, 1, 1, 1], [0, 1, 2, 2], [0, 1, 2, 0], n_classes=3)
    assert_allclose([*weight, error, say], [1 / 9, 1 / 9, 1 / 9, 6 / 9, 0.25, np.log(6)])
    weight, error, say = backend.adaboost_update([1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 1, 2])
    raised = 0.6 ** np.array([1, 1, 0.5, 0])
    assert_allclose([*weight, error, say], [*raised / raised.sum(), 0.375, -np.log(0.6)])


@pytest.mark.parametrize(
    ("metric", "p"), [("euclidean", 2), ("cosine", 2), *(("minkowski", p) for p in (1, 3, np.inf))]
)
def test_nearest_neighbors(metric, p):
    X, queries = np.split(np.random.default_rng(0).normal(size=(320, 5)), [300])
    expected = cdist(queries, X, metric, **{"p": p} if metric == "minkowski" else {})
    distances, rows = backend.nearest_neighbors(X, queries, 4, metric=metric, p=p)
    assert_array_equal(rows, expected.argsort(axis=1)[:, :4])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :4], atol=1e-13)


X, Y = table(50)
REFUSALS = {
    "shape": lambda binned, tree: backend.grow_tree(binned, Y[1:]),
    "not be empty": lambda binned, tree: backend.bin_features(X[:0]),
    "real numbers": lambda binned, tree: backend.bin_features([["a"]]),
    "dense": lambda binned, tree: backend.bin_features(sparse.eye(3)),
    "Categorical column 0": lambda binned, tree: backend.bin_features(X, categorical=[0]),
    "whole numbers from 0 to 254": lambda binned, tree: backend.bin_features([[np.inf]], categorical=[0]),
    "in each process": lambda binned, tree: pickle.dumps(binned),
    "come from bin_features": lambda binned, tree: backend.grow_tree(X, Y),
    "from 0 to 49": lambda binned, tree: backend.grow_tree(binned, Y, rows=[50]),
    "repeats": lambda binned, tree: backend.grow_tree(binned, Y, rows=[1, 1]),
    "max_leaf_nodes": lambda binned, tree: backend.grow_tree(binned, Y, max_leaf_nodes=0),
    "monotonic_cst": lambda binned, tree: backend.grow_tree(binned, Y, monotonic_cst=[1]),
    "column": lambda binned, tree: backend.predict(tree, X[:, :1]),
    "child": lambda binned, tree: backend.predict(tree._replace(left=tree.left + 99), X),
    "loss must be one of": lambda binned, tree: backend.gradients("hinge", Y, Y),
    "y must hold whole": lambda binned, tree: backend.gradients("log_loss", Y, Y),
    "positive": lambda binned, tree: backend.adaboost_update(0 * Y, Y, Y),
    "X contains NaN": lambda binned, tree: backend.nearest_neighbors(X, X, 1),
    "k == 3": lambda binned, tree: backend.nearest_neighbors([[0], [1]], [[0]], 3),
    "No kernel": lambda binned, tree: backend.nearest_neighbors([[0]], [[0]], 1, metric="minkowski", p=0.5),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cause", REFUSALS)
def test_bad_input_is_named(cause):
    binned = backend.bin_features(X)
    tree, _ = backend.grow_tree(binned, X[:, 2], min_samples_leaf=1)
    with pytest.raises((ValueError, TypeError), match=cause):
        REFUSALS[cause](binned, tree)


def test_the_example_shrugs_off_outliers():
    booster = runpy.run_path(Path(__file__).parents[2] / "examples/custom_booster.py")["PseudoHuberBooster"]
    X, y = table(3000)
    assert abs(booster().fit(X, y + 1e4 * (np.arange(3000) % 50 == 0)).predict(X) - y).mean() < 1


def test_show_versions(capsys):
    fastboost.show_versions()
    facts = dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert facts["vector width"] in ("128 bits", "256 bits", "512 bits")
    assert (facts["numpy"], int(facts["threads"]) > 0, bool(facts["GPU"])) == (np.__version__, True, True)
    backend.gradients("squared_error", [0], [0])
    assert list(Path(facts["cache folder"]).glob("losses.*.nbi"))
