"""What a fitted model does: lazy predictions, files that need no Dask, and ensembles through joblib."""

import copy
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import fastboost
from fastboost import dask as ours

from .spread import cut, frame, table

pytestmark = pytest.mark.usefixtures("client")
X, Y = table(600)
CUTS = 0, 17, 200, 200


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_frames_predictions_keep_its_partitions_and_index(method):
    X, y = frame(600)
    X.index, X["d"] = X.index * 2 + 5, X["d"].astype("category").array
    model = ours.HistGradientBoostingClassifier(max_iter=3).fit(X, y)
    lazy = getattr(model, method)(cut(X, *CUTS))
    assert lazy.map_partitions(len).compute().tolist() == [0, 17, 183, 0, 400]
    assert_array_equal(lazy.compute().to_numpy(), getattr(model, method)(X))
    assert_array_equal(lazy.compute().index, X.index)
    known = dd.from_pandas(X, 3)
    assert getattr(model, method)(known).divisions == known.divisions
    assert model.score(cut(X, *CUTS), cut(y, 77)) == model.score(X, y)
    with pytest.raises(ValueError, match="feature names should match"):
        getattr(model, method)(known.drop(columns="a"))


def test_labels_that_are_text_can_be_written_to_parquet(tmp_path):
    X, y = frame(600)
    model = ours.RandomForestClassifier(2).fit(X, y)
    lazy = model.predict(cut(X, *CUTS))
    assert {part.compute().dtype for part in lazy.to_delayed()} == {lazy.dtype}
    lazy.to_frame("label").to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["label"].tolist() == model.predict(X).tolist()


def test_bad_questions_are_named():
    model = ours.RandomForestRegressor(2).fit(X, Y)
    with pytest.raises(TypeError, match="unexpected keyword argument 'quantiles'"):
        model.predict_quantiles(cut(X), quantiles=[0.5])
    with pytest.raises(ValueError, match="Expected 2D array"):
        model.predict(cut(pd.Series(Y)))
    with pytest.raises(ValueError, match=r"empty|0 sample"):
        model.score(cut(X[:0]), cut(Y[:0]))
    for method in model.fit, model.score:
        with pytest.raises(TypeError, match="Dask array, DataFrame or Series, got a Delayed"):
            method(dask.delayed(X), Y)


def test_an_arrays_predictions_keep_its_chunks():
    model = ours.RandomForestRegressor(3).fit(X, Y)
    assert model.predict(da.from_array(X, (250, 4))).chunks == ((250, 250, 100),)
    for spread in cut(X, *CUTS), da.from_array(X, (250, 4)):
        assert_array_equal(model.predict(spread).compute(), model.predict(X), strict=True)
        assert_array_equal(model.apply(spread).compute(), model.apply(X), strict=True)
        quantiles = model.predict_quantiles(spread, q=[0.1, 0.9])
        assert_array_equal(quantiles.compute(), model.predict_quantiles(X, [0.1, 0.9]), strict=True)
    model = ours.ExtraTreesClassifier(3).fit(X, np.c_[Y > 0, Y > 1])
    for lazy, eager in zip(model.predict_proba(cut(X, *CUTS)), model.predict_proba(X), strict=True):
        assert_array_equal(lazy.compute(), eager)


def test_predict_computes_nothing_and_a_later_fit_does_not_change_it():
    model = ours.RandomForestRegressor(3)
    with pytest.raises(NotFittedError):
        model.predict(cut(X))
    model.fit(X, Y).predict(cut(X).map_blocks(lambda block: 1 / 0, meta=X[:0]))
    lazy, eager = model.predict(cut(X)), model.predict(X)
    model.fit(X, -Y)
    assert_array_equal(lazy.compute(), eager)


WITHOUT_DASK = """
import pickle, sys
sys.modules["dask"] = sys.modules["distributed"] = None
import fastboost
X, expected, models = pickle.load(open("models.pickle", "rb"))
for number, model in enumerate(models):
    for one in model, fastboost.load(f"{number}.model"):
        assert type(one) is getattr(fastboost, type(one).__name__)
        assert (one.predict(X) == expected[number]).all()
print("predicted")
import fastboost.dask
"""


def test_a_fitted_model_is_stored_as_the_ordinary_one(tmp_path):
    models = [ours.HistGradientBoostingRegressor(max_iter=2), ours.RandomForestRegressor(3)]
    for number, model in enumerate(models):
        fastboost.save(model.fit(cut(X, *CUTS), Y), tmp_path / f"{number}.model")
        fastboost.save(make_pipeline(model), tmp_path / "pipeline")
        assert type(fastboost.load(tmp_path / "pipeline")[0]) is type(model.to_local())
        for twin in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(clone(model))):
            assert type(twin) is type(model)
        assert_array_equal(type(model).from_local(model.to_local()).predict(cut(X)), model.predict(X))
    (tmp_path / "models.pickle").write_bytes(
        pickle.dumps((X, [model.predict(X) for model in models], models))
    )
    run = subprocess.run([sys.executable, "-c", WITHOUT_DASK], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "predicted", run.stderr
    assert 'pip install ".[dask]"' in run.stderr


MEMBERS = [
    ("ridge", Ridge()),
    ("boosting", fastboost.HistGradientBoostingRegressor(max_iter=5, random_state=0)),
    ("forest", fastboost.RandomForestRegressor(5, random_state=0)),
]


@pytest.mark.parametrize(
    "model",
    [
        fastboost.StackingRegressor(MEMBERS),
        fastboost.GreedyEnsembleRegressor(MEMBERS),
        fastboost.BaggingRegressor(Ridge(), 8, random_state=0),
        fastboost.BaggingRegressor(n_estimators=12, max_features=0.7, random_state=0),
        fastboost.GASENRegressor(Ridge(), n_estimators=8, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ensembles_spread_their_members_through_joblib(model, client):
    rows = np.nan_to_num(X)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as tasks:
        predicted = clone(model).fit(rows, Y).predict(rows)
    assert len({task["worker"] for task in tasks.data}) > 1
    assert_array_equal(predicted, clone(model).fit(rows, Y).predict(rows))
