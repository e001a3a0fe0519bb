"""`to_onnx` of one model, run by onnxruntime."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_cases import assert_same, awkward_rows, classes_of, frame, run, table
from sklearn import dummy, ensemble, linear_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

import fastboost as fb
from fastboost.onnx_export import families, graph

FEW = {"n_estimators": 7, "random_state": 0}
HIST = {"max_iter": 7, "min_samples_leaf": 3}
ABSOLUTE = fb.DecisionTreeRegressor(criterion="absolute_error", max_depth=2)
CLASSIFIERS = [
    fb.HistGradientBoostingClassifier(**HIST),
    fb.GradientBoostingClassifier(**FEW),
    fb.GradientBoostingClassifier(init=dummy.DummyClassifier(), **FEW),
    fb.LogitBoostClassifier(**FEW),
    fb.LogitBoostClassifier(ABSOLUTE, **FEW),
    fb.DecisionTreeClassifier(random_state=0),
    fb.ExtraTreeClassifier(max_depth=4, random_state=0),
    fb.RandomForestClassifier(n_estimators=6, random_state=0),
    fb.ExtraTreesClassifier(min_samples_leaf=3, **FEW),
    fb.AdaBoostClassifier(fb.DecisionTreeClassifier(max_depth=2), **FEW),
    fb.BaggingClassifier(max_features=0.75, bootstrap_features=True, **FEW),
    fb.BaggingClassifier(fb.GradientBoostingClassifier(n_estimators=3), max_features=3, **FEW),
    fb.EasyEnsembleClassifier(2, fb.AdaBoostClassifier(n_estimators=9), random_state=0),
    fb.EasyEnsembleClassifier(2, fb.AdaBoostClassifier(n_estimators=9), correct_prior=False, random_state=0),
    fb.EasyEnsembleClassifier(3, fb.DecisionTreeClassifier(max_depth=3), random_state=0),
]
REGRESSORS = [
    *(
        fb.HistGradientBoostingRegressor(loss, **HIST)
        for loss in ("squared_error", "absolute_error", "huber", "poisson", "gamma")
    ),
    fb.HistGradientBoostingRegressor(lambda y, raw: (raw - y, np.ones_like(y)), **HIST),
    fb.HistGradientBoostingRegressor("quantile", quantile=[0.55, 0.45, 0.5], learning_rate=1, **HIST),
    fb.GradientBoostingRegressor(loss="huber", **FEW),
    fb.GradientBoostingRegressor(init="zero", **FEW),
    fb.GradientBoostingRegressor(init=dummy.DummyRegressor(strategy="median"), **FEW),
    fb.L2BoostRegressor(**FEW),
    fb.L2BoostRegressor(ABSOLUTE, **FEW),
    fb.DecisionTreeRegressor(random_state=0),
    fb.ExtraTreeRegressor(random_state=0),
    fb.RandomForestRegressor(**FEW),
    fb.ExtraTreesRegressor(**FEW),
    fb.AdaBoostRegressor(**FEW),
    fb.BaggingRegressor(max_features=2, **FEW),
    fb.BaggingRegressor(fb.HistGradientBoostingRegressor(**HIST), max_features=3, **FEW),
]
CASES = [
    *((model, n_classes) for model in CLASSIFIERS for n_classes in (2, 4)),
    (fb.GradientBoostingClassifier(loss="exponential", **FEW), 2),
    *((model, 0) for model in REGRESSORS),
]
every_model = pytest.mark.parametrize(
    ("model", "n_classes"), CASES, ids=[f"{type(model).__name__}-{n}" for model, n in CASES]
)


def fitted(model, X, signal, n_classes):
    uneven = np.maximum(classes_of(signal, n_classes + 1) - 1, 0) if n_classes else None
    return clone(model).fit(X, uneven if n_classes else np.exp(signal / 3))


@every_model
def test_numbers_at_and_beside_thresholds(model, n_classes):
    X, signal = table()
    model = fitted(model, X, signal, n_classes)
    for dtype in np.float64, np.float32:
        proto = fb.to_onnx(model, None if dtype is np.float64 else X.astype(dtype))
        assert_same(model, awkward_rows(proto, X, dtype), proto)


@every_model
def test_categories_seen_unseen_and_missing(model, n_classes):
    assert_same(fitted(model, *frame(), n_classes), frame(seed=1, n_levels=8)[0])


@pytest.mark.parametrize("model", [CLASSIFIERS[0], CLASSIFIERS[8], REGRESSORS[-3]], ids=type)
@pytest.mark.parametrize("n_levels", [64, 700])
def test_many_levels_in_several_batches(model, n_levels, monkeypatch):
    monkeypatch.setattr(families, "_WORDS_AT_ONCE", 500)
    model = fitted(model, *frame(2000, n_levels=n_levels), 3 * is_classifier(model))
    assert_same(model, frame(2000, 1, n_levels + 9)[0])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_infinity=False), min_size=2, max_size=12), st.integers(1, 4))
def test_any_floats_are_told_apart(values, n_classes):
    values = np.array(values)
    X = np.r_[values, np.nextafter(values, 0)][:, None]
    assert_same(fb.DecisionTreeClassifier().fit(X, np.arange(len(X)) % n_classes), np.r_[X, -X])


def test_neighbouring_sets_with_pure_leaves_stay_apart():
    X = pd.DataFrame({"word": list("abcdef") * 5, "x": 0.0})
    assert_same(fb.DecisionTreeClassifier().fit(X, list(range(6)) * 5), X)


@pytest.mark.parametrize(
    "model",
    [fb.HistGradientBoostingRegressor("poisson", **HIST), *REGRESSORS[-7:-3], REGRESSORS[-2]],
    ids=type,
)
def test_several_targets(model):
    X, signal = table()
    assert_same(clone(model).fit(X, np.c_[signal**2, signal > 0, np.exp(signal)]), table(seed=1)[0])


def test_several_outputs_of_classes_are_padded():
    X, signal = table()
    y = np.array(list("abcd"))[np.c_[classes_of(signal, 4), 2 + (X[:, 3] > 0)]]
    model = fb.RandomForestClassifier(min_samples_leaf=2, **FEW).fit(X, y)
    labels, probabilities = run(fb.to_onnx(model), X)
    assert labels.tolist() == model.predict(X).tolist()
    four, two = model.predict_proba(X)
    np.testing.assert_allclose(probabilities, [four, np.c_[two, 0 * two]], atol=1e-15)


@pytest.mark.parametrize("model", [*CLASSIFIERS[:4], *CLASSIFIERS[5:11], *REGRESSORS], ids=type)
def test_trees_of_one_leaf(model):
    y = np.arange(30) % 3 // 2 if isinstance(model, fb.AdaBoostClassifier) else 1 + np.arange(30) % 2
    assert_same(clone(model).fit(np.ones((30, 4)), y), table(20)[0])


@pytest.mark.parametrize("model", [CLASSIFIERS[0], CLASSIFIERS[7], CLASSIFIERS[9]], ids=type)
def test_one_class(model):
    assert_same(clone(model).fit(table(30)[0], ["only"] * 30), table(20)[0])


def test_huge_targets_and_a_long_chain():
    X = np.arange(600.0)[:, None]
    assert_same(fb.RandomForestRegressor(**FEW).fit(X, 1e308 * np.cos(X[:, 0] / 999)), X)
    chain = fb.DecisionTreeClassifier().fit(X, np.arange(600) % 2)
    assert chain.get_depth() > 500
    assert_same(chain, X)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        *(np.array([3, 100], dtype) for dtype in ("i1", "u1", "i2", ">i4", "f4", "f8")),
        np.array([-(2**62) - 1, 2**62 + 1]),
        np.array([1, 2**64 - 1], np.uint64),
        np.array(["", "né\n"]),
        np.array(["no", "yes"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_dtype(labels):
    X, signal = table(60)
    model = fb.DecisionTreeClassifier().fit(X, labels[classes_of(signal, 2)])
    predicted = run(fb.to_onnx(model), X)[0]
    assert predicted.tolist() == labels[classes_of(signal, 2)].tolist()
    assert predicted.dtype == (object if labels.dtype.kind == "U" else labels.dtype.newbyteorder("="))


@pytest.mark.parametrize(
    "values",
    [[-3, 0, 5], [0.1, -0.0, 2.0], [False, True, True], [2**60, 2**60 + 1, 2**60 + 2], ["", "1", "None"]],
)
def test_kinds_of_category(values):
    X = pd.DataFrame({"kind": pd.Categorical(values * 4), "x": 1})
    model = fb.DecisionTreeRegressor().fit(X, [1.0, 2.0, 4.0] * 4)
    assert_same(model, X)
    assert_same(model, X, fb.to_onnx(model, X))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, np.uint8])
def test_categories_in_a_matrix(dtype):
    X = np.random.default_rng(0).integers(9, size=(300, 4)).astype(dtype)
    model = fb.RandomForestRegressor(categorical_features=[0, 2], **FEW).fit(X, np.sin(X @ [1, 2, 3, 4]))
    assert_same(model, X + dtype(2), fb.to_onnx(model, X))


def test_polars():
    X, signal = frame()
    X = pl.from_pandas(X.astype({"code": float})).with_columns(
        pl.col("word").cast(pl.Categorical), pl.col("b").cast(pl.Float32)
    )
    model = fb.HistGradientBoostingRegressor(**HIST).fit(X, signal)
    proto = fb.to_onnx(model, X)
    assert [given.type.tensor_type.elem_type for given in proto.graph.input] == [11, 8, 1, 11]
    assert_same(model, X, proto)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["label", "a b/$é\n", "", "x2"], ["label", "a b/$é\n", "x2_", "x2"]),
        (["matrix_0", "TreeEnsemble_1", "probabilities", "1"], None),
        ([5, 6, 7, 8], ["x0", "x1", "x2", "x3"]),
    ],
)
def test_odd_column_names(names, expected):
    X, signal = frame()
    X.columns = names
    model = fb.DecisionTreeClassifier().fit(X, signal > 0)
    for proto in fb.to_onnx(model), fb.to_onnx(model, X):
        assert [given.name for given in proto.graph.input] == (expected or names)
        assert_same(model, X, proto)


@pytest.mark.parametrize("model", [CLASSIFIERS[7], CLASSIFIERS[9], REGRESSORS[-3], REGRESSORS[-2]], ids=type)
def test_edited_ensembles(model):
    model = fitted(model, *frame(), 3 * is_classifier(model))
    model.estimators_ = model.estimators_[1:5]
    if hasattr(model, "estimators_features_"):
        model.estimators_features_ = model.estimators_features_[1:5]
    assert_same(model, frame(seed=1)[0])


def test_members_that_learned_other_categories():
    model = fb.EasyEnsembleClassifier(1, warm_start=True, random_state=0)
    for n_levels in 4, 7:
        X, signal = frame(n_levels=n_levels)
        model.set_params(n_estimators=n_levels // 3).fit(X, signal > 1)
    assert_same(model, X)


class Doubled(fb.DecisionTreeRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fb.KNeighborsRegressor(), "KNeighborsRegressor cannot"),
        (ensemble.ExtraTreesRegressor(2), "sklearn's ExtraTreesRegressor"),
        (fb.BaggingRegressor(linear_model.Ridge()), "Ridge cannot"),
        (fb.AdaBoostRegressor(linear_model.Ridge()), "Boosting of Ridge"),
        (fb.L2BoostRegressor("linear"), "no trees"),
        (fb.GradientBoostingRegressor(init=linear_model.Ridge(), **FEW), "init=Ridge"),
        (Doubled(), "predict of its own"),
    ],
)
def test_what_cannot_be_expressed_is_refused(model, message):
    X, signal = table(50)
    with pytest.raises(ValueError, match=message):
        fb.to_onnx(model.fit(np.nan_to_num(X), signal))


@pytest.mark.parametrize("values", [["a", 1], pd.interval_range(0, 2), [2**70 + 1, 0], [b"a", b"b"]])
def test_categories_without_an_onnx_type_are_refused(values):
    model = fb.DecisionTreeRegressor().fit(pd.DataFrame({"odd": pd.Categorical(values)}), [0, 1])
    with pytest.raises(ValueError, match="Column 'odd' has the category"):
        fb.to_onnx(model)


def test_bad_calls(monkeypatch):
    X, signal = frame()
    with pytest.raises(NotFittedError):
        fb.to_onnx(fb.RandomForestRegressor())
    model = fb.DecisionTreeRegressor().fit(X, signal)
    with pytest.raises(ValueError, match="same order"):
        fb.to_onnx(model, X[X.columns[::-1]])
    monkeypatch.delitem(sys.modules, "fastboost.onnx_export.whole")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[onnx\]"):
        fb.to_onnx(model)


@pytest.mark.parametrize("model", [CLASSIFIERS[8], REGRESSORS[-5]], ids=type)
def test_no_file_passes_the_limit(model, monkeypatch):
    model = fitted(model, *frame(2000, n_levels=50), 5 * is_classifier(model))
    size = fb.to_onnx(model).ByteSize()
    monkeypatch.setattr(graph, "MOST_BYTES", size - 1)
    with pytest.raises(ValueError, match="2 GB"):
        fb.to_onnx(model)
    monkeypatch.setattr(graph, "MOST_BYTES", int(1.2 * size))
    assert fb.to_onnx(model).ByteSize() == size
    monkeypatch.setattr(graph, "MOST_BYTES", size // 20)
    monkeypatch.delattr(families, "_batches")  # it is refused before any tree is read
    with pytest.raises(ValueError, match="2 GB"):
        fb.to_onnx(model)
