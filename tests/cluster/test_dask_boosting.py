"""Boosting on a cluster gives the model of one machine, bit for bit."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn._loss import HalfTweedieLoss
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.metrics import f1_score, make_scorer

from fastboost.dask import HistGradientBoostingClassifier as Classifier
from fastboost.dask import HistGradientBoostingRegressor as Regressor
from fastboost.dask import boosting
from fastboost.dask.cluster import Cluster

from .spread import assert_same_arrays, cut, frame, table

pytestmark = pytest.mark.usefixtures("client")
X, Y = table()
WEIGHT = np.random.default_rng(2).exponential(size=len(Y)) * (np.arange(len(Y)) % 7 > 0)
CUTS = 0, 17, 900, 900, 2100
QUICK = {"max_iter": 3, "max_leaf_nodes": 9, "random_state": 0}


def assert_same_model(spread, whole):
    assert_same_arrays(spread._model.forest, whole._model.forest)
    assert_array_equal(spread._model.baseline, whole._model.baseline)
    assert spread._model.schema.reads_like(whole._model.schema)
    assert vars(spread).keys() == vars(whole).keys()
    for name in vars(whole):
        if name.endswith("_"):
            assert_array_equal(getattr(spread, name), getattr(whole, name), name, strict=True)


def check(model, X, y, weight=None):
    whole = clone(model).to_local().fit(X, y, weight)
    assert whole._model.forest.gain.any()
    model.fit(cut(X, *(c * len(X) // 3000 for c in CUTS)), cut(y, len(X) // 3), weight)
    assert_same_model(model, whole)


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 31},
        {"max_leaf_nodes": None, "max_iter": 1, "min_samples_leaf": 5},
        {"max_leaf_nodes": None, "max_depth": 3, "max_bins": 1000},
        {"subsample": 0.5, "max_features": 0.5, "l2_regularization": 2.0},
        {"monotonic_cst": [1, 0, -1, 0, 0, 0], "interaction_cst": "pairwise", "loss": "absolute_error"},
        {"loss": "quantile", "quantile": [0.1, 0.8], "max_iter": 2},
        {"loss": "huber", "early_stopping": True, "subsample": 0.8, "max_iter": 2},
        {"loss": "poisson", "early_stopping": True, "validation_fraction": None},
        {"loss": "gamma", "early_stopping": True, "validation_fraction": 0.7, "scoring": "r2"},
        {"loss": lambda y, raw: (raw - y, np.ones_like(y)), "early_stopping": True},
        {"categorical_features": [3, 4], "early_stopping": True, "tol": 0.2, "n_iter_no_change": 1},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
def test_regression(options, weight):
    is_positive = options.get("loss") in ("poisson", "gamma")
    check(Regressor(**QUICK | options), X, np.exp(Y / 3) if is_positive else Y, weight)


def test_several_targets_and_workers_whose_rows_have_no_weight():
    model = Regressor(loss="huber", early_stopping=True, **QUICK | {"max_iter": 1})
    check(model, X, np.c_[Y, Y**2], (np.arange(len(Y)) > 2700) * 1.0)


@pytest.mark.parametrize(
    "options",
    [
        {"max_bins": 16},
        {"class_weight": "balanced", "early_stopping": True, "max_bins": 16},
        {"class_weight": {"low": 0, "high": 1, "extreme": 9}},
        {"early_stopping": True, "scoring": make_scorer(f1_score, average="macro")},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_frame_with_a_class_and_categories_that_only_some_partitions_have(options):
    check(Classifier(**QUICK | options), *frame(), WEIGHT)


def boost_leanly(member, *arguments):
    """With bins kept once, and room for four histograms."""
    member.hosts = [host._replace(memory=1) for host in member.hosts]
    member.host = member.hosts[0]
    return boosting.boost_as_member(member, *arguments)


@pytest.mark.parametrize("is_lean", [False, True])
def test_enough_rows_for_threads_sampled_edges_and_the_default_early_stopping(is_lean, monkeypatch):
    if is_lean:
        run = Cluster.run
        monkeypatch.setattr(Cluster, "run", lambda self, _, *rest: run(self, boost_leanly, *rest))
    X, y = table(240_000)
    weight = 1 + np.abs(y) if is_lean else None
    options = {"max_leaf_nodes": 20, "subsample": 0.9, "scoring": "loss" if is_lean else "roc_auc"}
    check(Classifier(**QUICK | options), X.astype(np.float32), y > 0.5, weight)


def test_threads_share_the_refit_of_leaves():
    check(Regressor(loss="huber", **QUICK | {"max_iter": 1}), *table(120_000))


@pytest.mark.parametrize("seed", range(4))
def test_any_partitioning(seed, client):
    rng = np.random.default_rng(seed)
    X, y = table(n_rows := [2, 7, 150, 900][seed], seed)
    model = Regressor(**QUICK, min_samples_leaf=1)
    whole = clone(model).to_local().fit(X, y)
    spread = da.from_array(X, (n_rows // 3 + 1, 4)).persist() if seed % 2 else cut(X, *range(1, n_rows, 90))
    assert_same_model(model.fit(spread, cut(y, *np.sort(rng.integers(0, n_rows, 5)))), whole)


def test_validation_rows_and_a_warm_start():
    X, y = frame()
    model = Classifier(**QUICK, warm_start=True, early_stopping=True, subsample=0.7)
    whole = clone(model).to_local()
    for max_iter, X_val in (2, X[::9]), (4, cut(X[::9], 100)):
        whole.set_params(max_iter=max_iter).fit(X, y, X_val=X[::9], y_val=y[::9], sample_weight_val=2.0)
        model.set_params(max_iter=max_iter)
        model.fit(cut(X, *CUTS), y, X_val=X_val, y_val=y[::9].tolist(), sample_weight_val=2.0)
        assert_same_model(model, whole)
    with pytest.raises(ValueError, match="feature names should match"):
        model.fit(cut(X.rename(columns={"a": "z"}), 9), y)


def test_rows_and_targets_stay_together_through_a_shuffle():
    rows = dd.from_array(np.c_[np.arange(3000) % 50, X[:, 0], X[:, 0]], 300, ["key", "x", "y"]).shuffle("key")
    model = Regressor(max_iter=1, learning_rate=1.0).fit(rows[["x"]], rows["y"])
    assert model.score(rows[["x"]], rows["y"]) > 0.98


def test_members_agree_without_a_seed():
    model = Regressor(max_iter=3, subsample=0.5, max_features=0.5)
    for fitted, rows in (whole := clone(model), X), (model, cut(X, *CUTS)):
        np.random.seed(0)
        fitted.fit(rows, Y)
    assert model.random_state is None
    assert_same_model(model, whole)


class Counter(FitCallback):
    n_ends = 0

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.n_ends += 1


def test_callbacks_and_printing_are_on_the_client(capsys):
    model = Regressor(**QUICK, verbose=2).set_callbacks(counter := Counter())
    model.fit(cut(X, *CUTS), Y)
    assert counter.n_ends == 3 + 1
    assert capsys.readouterr().out.count("[3/3] 1 tree(s)") == 1


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (X, np.r_[Y[:-1], np.nan]), "y contains NaN"),
        ({}, (X, Y[:-1]), "3000 rows, 2999 in y"),
        ({}, (X, None), "requires y to be passed"),
        ({}, (X, Y, 0 * Y), "Every weight"),
        ({}, (X[:0], Y[:0]), "0 sample"),
        ({}, (Y, Y), "Expected 2D array"),
        ({"learning_rate": 1e200}, (X, Y), "Boosting overflowed"),
        ({"loss": HalfTweedieLoss()}, (X, Y), "not as an object"),
        ({"scoring": lambda model, X, y: 0.0}, (X, Y), "cannot give a scoring function the rows"),
        ({"device": "cuda"}, (X, Y), "workers' CPUs"),
    ],
)
def test_bad_input_is_named_and_leaves_the_estimator_unfitted(options, data, message):
    model = Regressor(**QUICK | options)
    with pytest.raises(ValueError, match=message):
        model.fit(cut(data[0], len(data[0]) // 2), *data[1:])
    assert not hasattr(model, "n_features_in_")
