"""Forests on a cluster: the forest of one machine if the rows fit on each worker, and a fair one if not."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fastboost import dask as ours
from fastboost.dask import forests

from .spread import assert_same_arrays, cut, frame, table

pytestmark = pytest.mark.usefixtures("client")
X, Y = table()
CUTS = 0, 17, 900, 900, 2100
WEIGHT = np.arange(len(Y)) % 4 / 3


def assert_same_forest(spread, whole):
    assert_same_arrays(spread._members.trees().packed, whole._members.trees().packed)
    assert spread._members.trees().schema.reads_like(whole._members.trees().schema)
    assert vars(spread).keys() == vars(whole).keys()
    for name in [*(name for name in vars(whole) if name.endswith("_")), "estimators_samples_"]:
        assert_array_equal(getattr(spread, name), getattr(whole, name), name)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("model", "X", "y", "weight"),
    [
        (ours.RandomForestRegressor(7), X.astype(np.float32), Y, None),
        (ours.RandomForestRegressor(2, max_samples=0.5, oob_pruning=True), X, np.c_[Y, Y**2], WEIGHT),
        (ours.ExtraTreesRegressor(4, min_samples_leaf=0.01), X, Y, WEIGHT),
        (ours.RandomForestClassifier(7, class_weight="balanced"), *frame(), WEIGHT),
        (ours.RandomForestClassifier(7, oob_score=True, oob_importance=True), *frame(), None),
        (ours.ExtraTreesClassifier(4), *frame(), None),
    ],
)
def test_the_forest_of_one_machine(model, X, y, weight):
    whole = clone(model.set_params(random_state=0)).to_local().fit(X, y, weight)
    assert_same_forest(model.fit(cut(X, *CUTS), cut(y, 1000), weight), whole)


def test_a_warm_start_on_a_single_partition():
    model = ours.RandomForestClassifier(2, warm_start=True, random_state=0)
    whole, (X, y) = clone(model).to_local(), frame()
    for n_trees in 2, 6:
        whole.set_params(n_estimators=n_trees).fit(X, y)
        assert_same_forest(model.set_params(n_estimators=n_trees).fit(cut(X), y), whole)


@pytest.fixture
def little_memory(client, monkeypatch):
    limit = next(iter(client.scheduler_info()["workers"].values()))["memory_limit"]
    monkeypatch.setattr(forests, "MEMORY_SHARE", 150_000 / (limit - forests.LIBRARY_BYTES))


@pytest.mark.usefixtures("little_memory")
def test_each_tree_has_a_fair_sample_of_rows_that_are_sorted_by_class():
    X, y = frame()
    with pytest.warns(UserWarning, match=r"Only 2\d.\d% of the rows fit"):
        model = ours.ExtraTreesClassifier(12, random_state=0).fit(cut(X, *CUTS), y)
    assert model.classes_.tolist() == ["extreme", "high", "low"]
    shares = y.value_counts(normalize=True)[model.classes_].to_numpy()
    for tree in model.estimators_:
        assert 550 < tree.tree_.n_node_samples[0] < 800
        assert np.abs(tree.tree_.value[0, 0] - shares).max() < 0.06
    bagged = clone(model).to_local().set_params(bootstrap=True, max_samples=0.25).fit(X, y)
    assert model.score(X, y) > bagged.score(X, y) - 0.03
    with pytest.warns(UserWarning, match="random sample"):
        other = clone(model).fit(cut(X, 77, 2000), y)
    assert_array_equal(other.predict_proba(X), model.predict_proba(X))
    assert not hasattr(model, "estimators_samples_")


@pytest.mark.usefixtures("little_memory")
def test_the_samples_hold_every_row_between_them():
    with pytest.warns(UserWarning, match="random sample"):
        model = ours.ExtraTreesRegressor(6, random_state=0).fit(cut(X, *CUTS), Y)
    is_learned = [np.isclose(tree.predict(X), Y, rtol=0, atol=1e-9) for tree in model.estimators_]
    assert np.any(is_learned, axis=0).all()
    assert np.mean(is_learned) < 0.3


@pytest.mark.usefixtures("little_memory")
def test_bags_of_samples():
    with pytest.warns(UserWarning, match="random sample"):
        model = ours.RandomForestRegressor(3, max_samples=0.1).fit(cut(X, *CUTS), Y)
    assert all(250 < tree.tree_.weighted_n_node_samples[0] < 350 for tree in model.estimators_)
    with pytest.raises(ValueError, match="oob_score and oob_importance need all"):
        model.set_params(oob_score=True).fit(cut(X, *CUTS), Y)
