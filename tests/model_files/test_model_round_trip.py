"""A loaded model is the model that was saved."""

import datetime
import enum
import pickle
import subprocess
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import specimens
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import NotFittedError
from specimens import FRAME, LABELS, N_ROWS, NUMBERS, TARGET, assert_same_answers, reopened

import fastboost as fb
from fastboost.model_files import reading, writing


def assert_alike(found, expected, where=""):
    assert type(found) is type(expected), where
    if isinstance(expected, BaseEstimator):
        assert_alike(found.get_params(deep=False), expected.get_params(deep=False), where)
        assert_alike(specimens.attributes(found), specimens.attributes(expected), where)
    elif isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_alike(found[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, where)
    elif isinstance(expected, np.ndarray) and expected.dtype == object:
        assert_alike(found.tolist(), expected.tolist(), where)
    elif isinstance(expected, np.ndarray | np.generic | float):
        assert_array_equal(found, expected, where, strict=True)
    elif hasattr(expected, "node_count"):
        assert_array_equal(found.value, expected.value, where)
    elif hasattr(expected, "__dict__") and type(expected).__eq__ is object.__eq__:
        assert_alike(dict(vars(found)), dict(vars(expected)), where)
    else:
        assert found == expected, where


@pytest.mark.parametrize("name", specimens.NAMES)
def test_a_loaded_model_answers_alike_and_has_the_same_attributes(name, tmp_path):
    model, (X, _) = specimens.fitted(name), specimens.data_of(name)
    loaded = reopened(model, tmp_path)
    assert list(vars(loaded)) == list(vars(model))
    assert_same_answers(loaded, model, X)
    assert_alike(loaded, model)
    assert_same_answers(reopened(pickle.loads(pickle.dumps(loaded)), tmp_path), model, X)


def test_the_parts_that_a_search_may_keep(tmp_path):
    parts = specimens.rare_parts()[0]
    for loaded, (part, X) in zip(reopened([part for part, _ in parts], tmp_path), parts, strict=True):
        assert_array_equal(loaded.predict(X), part.predict(X))


@pytest.mark.parametrize("name", specimens.ESTIMATORS)
def test_an_unfitted_estimator_stays_unfitted(name, tmp_path):
    loaded = reopened(model := specimens.unfitted(name), tmp_path)
    assert_alike(loaded, model)
    with pytest.raises(NotFittedError):
        getattr(loaded, "predict" if hasattr(loaded, "predict") else "kneighbors")(NUMBERS)


@pytest.mark.parametrize(
    "name", [n for n in specimens.ESTIMATORS if hasattr(specimens.unfitted(n), "warm_start")]
)
def test_a_warm_start_goes_on_after_loading(name, tmp_path):
    model = specimens.unfitted(name).set_params(warm_start=True, random_state=np.random.RandomState(1))
    loaded = reopened(model.fit(*specimens.data_of(name)), tmp_path)
    for one in model, loaded:
        one.set_params(**{"max_iter" if "Hist" in name else "n_estimators": 6}).fit(*specimens.data_of(name))
    assert_same_answers(loaded, model, FRAME)


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "BaggingClassifier", "AdaBoostClassifier", "GradientBoostingRegressor"]
)
def test_an_edited_list_of_members_is_kept(name, tmp_path):
    model = specimens.unfitted(name).fit(*specimens.data_of(name))
    model.estimators_ = model.estimators_[:0:-1]
    loaded = reopened(model, tmp_path)
    assert len(loaded.estimators_) == 2
    assert_same_answers(loaded, model, FRAME)


def test_ensembles_nest_and_share_members(tmp_path):
    forest = fb.RandomForestClassifier(3, random_state=0)
    inner = fb.VotingClassifier([("a", forest), ("b", fb.BaggingClassifier(forest, 2))], voting="soft")
    model = fb.StackingClassifier([("vote", inner), ("forest", forest)], forest, cv=2).fit(FRAME, LABELS)
    model.note = {"trained": datetime.date(2026, 1, 2)}
    loaded = reopened(model, tmp_path)
    assert_same_answers(loaded, model, FRAME)
    assert loaded.final_estimator is loaded.estimators[1][1] and loaded.note == model.note
    assert loaded.named_estimators_.vote is loaded.estimators_[0]


_THIRDS = np.arange(N_ROWS) % 3
_DAYS = pd.date_range("2024-03-30", periods=3)
_CATEGORIES = {
    "bins": pd.cut(_THIRDS, 3),
    "timestamps": pd.Categorical(_DAYS[_THIRDS]),
    "local_times": pd.Categorical(_DAYS.tz_localize("Europe/Paris")[_THIRDS]),
    "time_bins": pd.cut(_DAYS[_THIRDS], 3),
    "months": pd.Categorical(pd.period_range("2024-01", periods=3, freq="M")[_THIRDS]),
    "waits": pd.Categorical(pd.to_timedelta(_THIRDS, "h")),
    "dates": pd.Categorical(_DAYS.date[_THIRDS]),
    "decimals": pd.Categorical([Decimal(int(n)) / 10 for n in _THIRDS]),
    "mixed": np.array([1, "1", 2.5], object)[_THIRDS],
    "bytes": pd.Categorical(np.array([b"\x00", b"\xff", b""], object)[_THIRDS]),
    "odd_text": np.array(['"}\n', "\0", "né 😀"], object)[_THIRDS],
}


@pytest.mark.parametrize("kind", _CATEGORIES)
def test_categories_of_any_type(kind, tmp_path):
    X = pd.DataFrame({"level": _CATEGORIES[kind]})
    loaded = reopened(fb.DecisionTreeRegressor(categorical_features=["level"]).fit(X, _THIRDS), tmp_path)
    assert_array_equal(loaded.predict(X), _THIRDS)


@pytest.mark.parametrize(
    "X",
    [
        pl.DataFrame({"x": NUMBERS[:, 0], "kind": pl.Series(LABELS, dtype=pl.Categorical)}),
        pd.DataFrame(NUMBERS),
        pd.DataFrame(NUMBERS, columns=pd.MultiIndex.from_product([["a", "b"], [1, 2]])),
        pd.DataFrame(NUMBERS, columns=pd.date_range("2024-01-01", periods=4)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_column_labels_of_any_type(X, tmp_path):
    loaded = reopened(model := fb.DecisionTreeRegressor().fit(X, TARGET), tmp_path)
    assert_same_answers(loaded, model, X)
    with pytest.raises(ValueError, match="order"):
        loaded.predict(X[list(X.columns)[::-1]])


@pytest.mark.parametrize(
    "y", [LABELS.astype(object), _THIRDS > 0, _THIRDS.astype("u1"), _THIRDS * 1.0, pd.Categorical(LABELS)]
)
def test_labels_keep_their_dtype(y, tmp_path):
    model = fb.KNeighborsClassifier().fit(NUMBERS, y)
    assert_array_equal(reopened(model, tmp_path).predict(NUMBERS), model.predict(NUMBERS), strict=True)


@pytest.mark.parametrize("metric", ["precomputed", "nan_euclidean", "manhattan", "euclidean"])
@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
def test_neighbors_keep_their_rows(metric, form, tmp_path):
    X = form(abs(TARGET[:, None] - TARGET) + 1)
    if metric == "nan_euclidean" and sparse.issparse(X):
        X = np.where(X.toarray() > 5, np.nan, X.toarray())
    model = fb.KNeighborsRegressor(metric=metric).fit(X, TARGET)
    assert_same_answers(reopened(model, tmp_path), model, X)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=np.random.RandomState(2)),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.PredefinedSplit(_THIRDS),
        list(model_selection.KFold(2).split(NUMBERS)),
    ],
)
def test_splitters_need_no_trust(cv, tmp_path):
    model = fb.FoldEnsembleRegressor(fb.DecisionTreeRegressor(random_state=0), cv=cv)
    loaded = reopened(model, tmp_path)
    assert_same_answers(loaded.fit(NUMBERS, TARGET), model.fit(NUMBERS, TARGET), NUMBERS)


def test_metadata_requests_are_kept(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        for model in fb.DecisionTreeRegressor(), sklearn.svm.SVR():
            loaded = clone(reopened(model.set_fit_request(sample_weight="importance"), tmp_path))
            assert loaded.get_metadata_routing().fit.requests["sample_weight"] == "importance"


def test_callbacks_are_left_out(tmp_path):
    model = (
        specimens.unfitted("RandomForestRegressor")
        .set_callbacks(ScoringMonitor(scoring="r2"))
        .fit(FRAME, TARGET)
    )
    loaded = reopened(model, tmp_path)
    assert_same_answers(loaded, model, FRAME)
    assert vars(model).keys() - vars(loaded).keys() == {"_skl_callbacks"}


def test_a_model_fitted_on_dask_opens_as_the_ordinary_class(tmp_path):
    model = specimens.fitted("RandomForestRegressor")
    loaded = reopened(pytest.importorskip("fastboost.dask").RandomForestRegressor.from_local(model), tmp_path)
    assert type(loaded) is type(model)
    assert_same_answers(loaded, model, FRAME)


def restored(value):
    return reading.model_of([np.array(block) for block in writing.blocks_of(value)], 1, set())


_HASHABLE = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary(), st.dates(),
    st.times(), st.datetimes(), st.timedeltas(), st.fractions(), st.decimals(allow_nan=False), st.uuids(),
)  # fmt: skip


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.recursive(
        _HASHABLE,
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(_HASHABLE, inner),
        max_leaves=8,
    )
)
def test_any_plain_value(value):
    assert repr(restored(value)) == repr(value)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
    )
)
def test_any_array(array):
    for view in array, array.T, array[..., ::-2] if array.ndim else array[()]:
        found = restored(view)
        assert (type(found), found.dtype, found.shape) == (type(view), view.dtype, view.shape)
        assert found.tobytes() == view.tobytes()


def test_other_values():
    aware = datetime.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    values = [aware, datetime.UTC, {1, 2}, range(1, 9, 2), slice(2), 1j, Fraction(1, 3), uuid.UUID(int=5)]
    values += [pd.NA, pd.NaT, np.float32, np.dtype("f4"), np.str_("a"), np.str_(""), -0.0, np.nan, np.inf]
    values += [
        pd.Index(["a"]),
        pd.Series([1.0], ["a"]),
        np.array(["a", "bc"], "T"),
        np.array([[1], []], object),
    ]
    assert repr(restored(values)) == repr(values)
    for generator in (
        np.random.default_rng(1),
        np.random.RandomState(1),
        np.random.Generator(np.random.Philox(1)),
    ):
        generator.normal()
        assert restored(generator).normal() == generator.normal()


class Wood(enum.StrEnum):
    ASH = "ash"


def test_an_enumeration_needs_trust(tmp_path):
    assert reopened([Wood.ASH], tmp_path, trusted=[Wood])[0] is Wood.ASH


def test_our_own_models_open_without_pickle_skops_or_a_compiler(tmp_path):
    fb.save([specimens.fitted(name) for name in specimens.NAMES], path := tmp_path / "all")
    program = """
import sys, fastboost, sklearn
def watch(event, arguments):
    assert not event.startswith(("pickle.", "subprocess.", "os.system")), event
sys.addaudithook(watch)
print(len(fastboost.load(sys.argv[1])), {"skops", "numba", "torch"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert output == f"{len(specimens.NAMES)} set()\n"
