"""Our models inside scikit-learn's pipelines and wrappers."""

import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from onnx_cases import assert_same, classes_of, frame, run, table
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType
from sklearn import ensemble, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import fastboost as fb

BOOSTER = fb.HistGradientBoostingClassifier(max_iter=5)
MODELS = [BOOSTER, fb.RandomForestRegressor(5, random_state=0), fb.AdaBoostClassifier(n_estimators=5)]


def mixed():
    X, signal = frame()
    X = X.fillna({"word": "none", "code": 0}).astype({"code": np.int64, "word": object})
    return X.rename(columns={"a": "a, in $"}), classes_of(signal, 3)


@pytest.mark.parametrize("model", MODELS, ids=type)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pipeline(model, dtype):
    X, signal = table()
    X = X.astype(dtype)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, classes_of(signal, 3))
    proto = skl2onnx.to_onnx(
        pipeline, X, options={"zipmap": False} if hasattr(model, "predict_proba") else None
    )
    assert_same(pipeline, X, proto, 1e-6 if dtype is np.float32 else 1e-12)
    assert_same(pipeline, X, fb.to_onnx(pipeline, X), 1e-6 if dtype is np.float32 else 1e-12)


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 2**40], [False, True], [1.0, 2.0]])
@pytest.mark.parametrize("kind", [FloatTensorType, DoubleTensorType])
def test_classifiers_get_a_zipmap_by_default(labels, kind):
    X, signal = table()
    X = X.astype(np.float32)
    pipeline = make_pipeline(clone(BOOSTER)).fit(X, np.array(labels)[classes_of(signal, 2)])
    predicted, maps = run(skl2onnx.convert_sklearn(pipeline, initial_types=[("X", kind([None, 4]))]), X)
    assert predicted.tolist() == pipeline.predict(X).tolist()
    np.testing.assert_allclose([[row[c] for c in labels] for row in maps], pipeline.predict_proba(X), 1e-6)


@pytest.mark.parametrize("model", MODELS, ids=type)
def test_a_column_transformer(model):
    X, y = mixed()
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["word"]),
        (OrdinalEncoder(), ["code"]),
        (StandardScaler(), ["a, in $"]),
        remainder="passthrough",
    )
    pipeline = make_pipeline(columns, clone(model)).fit(X, y)
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    assert_same(pipeline, X, skl2onnx.to_onnx(pipeline, X, options=options), 1e-6)
    for proto in fb.to_onnx(pipeline), fb.to_onnx(pipeline, X):
        assert [given.name for given in proto.graph.input] == list(X)
        assert_same(pipeline, X, proto)


def test_an_imputer_in_float64():
    X, y = mixed()
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((OneHotEncoder(), ["word"]), (numbers, ["b", "a, in $"]))
    pipeline = make_pipeline(columns, clone(BOOSTER)).fit(X, y)
    assert_same(pipeline, X, fb.to_onnx(pipeline))


def knife_edges(dtypes, has_nan):
    """The first half, to fit on, is even, so that odd numbers lie on thresholds."""
    X = np.random.default_rng(0).integers(-30, 70, (400, 4))
    X[:200] &= ~1
    X = pd.DataFrame(X, columns=list("abcd")).astype(dict(zip("abcd", dtypes, strict=True)))
    return X.assign(a=X.a.mask(X.b > 60), d=X.d * np.nan) if has_nan else X


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("dtypes", ["ffff", "fbff", "fqdf", "dddd"])
@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        preprocessing.MinMaxScaler((0.1, 0.7), clip=True),
        preprocessing.MaxAbsScaler(clip=True),
        preprocessing.RobustScaler(),
        preprocessing.Binarizer(),
        SimpleImputer(missing_values=0),
        make_pipeline(SimpleImputer(add_indicator=True), "passthrough", StandardScaler()),
    ],
    ids=repr,
)
def test_common_steps_are_exact(step, dtypes):
    X = knife_edges(dtypes, has_nan=hasattr(step, "steps"))
    parts = make_column_transformer((clone(step), ["a", "b"]), (clone(step), ["b", "c", "d"]))
    for first in clone(step), *[parts] * (not hasattr(step, "steps")):
        pipeline = make_pipeline(first, fb.DecisionTreeRegressor()).fit(X[:200], np.arange(200))
        assert_same(pipeline, X, fb.to_onnx(pipeline, X))


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_flags_and_small_integers_as_categories(encoder):
    X = knife_edges("?bBh", has_nan=False)
    pipeline = make_pipeline(make_column_transformer((encoder, list(X))), fb.DecisionTreeRegressor())
    assert_same(pipeline.fit(X, np.arange(400)), X, fb.to_onnx(pipeline, X))


def test_an_imputer_of_text():
    X, signal = frame()
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((words, ["word"]), ("passthrough", ["a"]))
    pipeline = make_pipeline(columns, fb.DecisionTreeRegressor()).fit(X, signal)
    assert_same(pipeline, X, fb.to_onnx(pipeline))


def test_idle_steps_and_a_subclass():
    class Tree(fb.DecisionTreeClassifier):
        pass

    X, signal = table()
    for steps in ["passthrough"], [None, StandardScaler()]:
        assert_same(make_pipeline(*steps, Tree()).fit(X, signal > 0), X)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (preprocessing.FunctionTransformer(np.abs), "FunctionTransformer"),
        (preprocessing.PolynomialFeatures(), "inconsistent type"),  # skl2onnx's graph would not load
        (OneHotEncoder(handle_unknown="infrequent_if_exist"), "handle_unknown"),
        (OneHotEncoder(min_frequency=9), "min_frequency"),
        (CountVectorizer(), "initial_types"),
    ],
)
def test_steps_that_cannot_be_converted_are_refused(step, cause):
    X = knife_edges("dddd", has_nan=False)
    X = X.a.map("word{}".format) if isinstance(step, CountVectorizer) else X.to_numpy()
    with pytest.raises(ValueError, match=cause):
        fb.to_onnx(make_pipeline(step, fb.DecisionTreeRegressor()).fit(X, np.arange(400)))


def test_whole_numbers_are_not_rounded_to_float32():
    X, y = mixed()
    X["code"] = 2**40 + y
    columns = make_column_transformer((OneHotEncoder(), ["word"]), (StandardScaler(), ["code"]))
    pipeline = make_pipeline(columns, clone(BOOSTER)).fit(X, y)
    proto = fb.to_onnx(pipeline, X)
    assert proto.graph.input[3].type.tensor_type.elem_type == onnx.TensorProto.INT64
    assert_same(pipeline, X, proto)
    with pytest.raises(ValueError, match="sklearn's ExtraTreesRegressor"):
        fb.to_onnx(make_pipeline(columns, ensemble.ExtraTreesRegressor(1)).fit(X, y))


def test_missing_text_stays_missing_in_an_ordinal_encoder():
    X, signal = frame()
    columns = make_column_transformer((OrdinalEncoder(), ["word"]), ("passthrough", ["a"]))
    pipeline = make_pipeline(columns, fb.DecisionTreeRegressor()).fit(X, signal)
    proto = fb.to_onnx(pipeline)
    assert [given.name for given in proto.graph.input] == ["a", "word"]
    assert_same(pipeline, X, proto)


def test_categories_that_pass_through_a_column_transformer():
    X, signal = frame()
    X.columns = "a b", "label", "a_b", "code"
    columns = make_column_transformer((StandardScaler(), ["a_b"]), remainder="passthrough")
    pipeline = make_pipeline(columns.set_output(transform="pandas"), clone(BOOSTER)).fit(X, signal > 0)
    assert_same(pipeline, X, fb.to_onnx(pipeline, X))
    with pytest.raises(ValueError, match="pass example rows"):
        fb.to_onnx(pipeline)
    X = X.dropna().astype({"code": float})
    assert_same(
        pipeline.fit(X, X.code > 0), X, skl2onnx.to_onnx(pipeline, X, options={"zipmap": False}), 1e-6
    )


def test_text_straight_into_the_model():
    X, y = mixed()
    model = clone(BOOSTER).fit(X, y)
    assert_same(model, X, skl2onnx.to_onnx(model, X, options={"zipmap": False}))
    assert_same(make_pipeline(model), X)
    with pytest.raises(ValueError, match="another order"):
        skl2onnx.to_onnx(model, X[X.columns[::-1]])
    with pytest.raises(ValueError, match="Column 'word' has the category"):
        skl2onnx.to_onnx(model, np.zeros((1, 4)))
    with pytest.raises(ValueError, match="was numeric in fit"):
        skl2onnx.to_onnx(model, initial_types=[("X", StringTensorType([None, 4]))])
    with pytest.raises(ValueError, match="3 columns"):
        skl2onnx.to_onnx(model, np.zeros((1, 3)))
    with pytest.raises(ValueError, match="target_opset"):
        skl2onnx.to_onnx(model, X, target_opset={"": 17, "ai.onnx.ml": 3})


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "wrapper",
    [
        CalibratedClassifierCV(BOOSTER, cv=2),
        CalibratedClassifierCV(MODELS[2], cv=2),
        CalibratedClassifierCV(fb.RandomForestClassifier(5, random_state=0), cv=2),
        GridSearchCV(BOOSTER, {"max_depth": [2]}, cv=2),
    ],
)
def test_wrappers(wrapper, n_classes):
    X, signal = table()
    X = X.astype(np.float32)
    wrapper = clone(wrapper).fit(X, classes_of(signal, n_classes))
    assert_same(wrapper, X, skl2onnx.to_onnx(wrapper, X, options={"zipmap": False}), 1e-5)


def test_other_libraries_trees_convert_as_before_but_not_beside_ours():
    X, signal = table()
    X, theirs = np.nan_to_num(X).astype(np.float32), ensemble.RandomForestRegressor(2)
    assert_same(theirs.fit(X, signal), X, skl2onnx.to_onnx(theirs, X), 1e-5)
    both = ensemble.VotingRegressor([("theirs", theirs), ("ours", MODELS[1])]).fit(X, signal)
    with pytest.raises(ValueError, match="cannot share"):
        skl2onnx.to_onnx(both, X)


@pytest.mark.parametrize("imports", ["skl2onnx, fastboost", "fastboost; assert 'onnx' not in sys.modules"])
def test_either_may_be_imported_first(imports):
    program = f"import sys, {imports}; import skl2onnx; skl2onnx.get_model_alias(fastboost.BaggingRegressor)"
    subprocess.run([sys.executable, "-c", program], check=True)
