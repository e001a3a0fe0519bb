"""However X and y are held, they give the model that plain arrays give, or a clear error."""

import copy
import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRegressor as Regressor
from fastboost.devices import CPU
from fastboost.inputs.categories import Levels
from fastboost.inputs.columns import as_coded
from fastboost.inputs.schema import Schema, categorical_mask
from fastboost.inputs.source import open_source

RNG = np.random.default_rng(0)
X = RNG.integers(0, 6, (400, 3)).astype(float)
Y = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 2)
HOLED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
NUMBERS = [None if np.isnan(x) else int(x) for x in HOLED[:, 0]]
WORDS = [None if x is None else "abcdef"[x] for x in NUMBERS]
TARGET = np.sin(2 * np.nan_to_num(HOLED[:, 0], nan=8))


def fit(X, y=Y, **params):
    return Regressor(max_iter=3, min_samples_leaf=5, **params).fit(X, y)


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def assert_same_model(held, plain, y, params=(), plain_params=()):
    """Also for a few rows and for one, which are read by other routes."""
    expected, model = fit(plain, y, **dict(plain_params)).predict(plain), fit(held, y, **dict(params))
    assert len(set(expected)) > 3
    for rows in (slice(None), slice(3, 60), *(slice(row, row + 1) for row in (0, NUMBERS.index(None)))):
        assert_array_equal(model.predict(held[rows]), expected[rows])


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "g", "i1", "u2", ">i4", "u8", "O", "U4"])
def test_any_dtype(dtype):
    assert_same_model(X.astype(dtype), X, Y)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asmatrix,
        lambda X: np.where(np.isnan(X), None, X).tolist(),
        lambda X: np.ma.array(np.nan_to_num(X).astype(int), mask=np.isnan(X)),
        lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float)),
        sparse.csr_array,
    ],
)
def test_any_container(hold):
    assert_same_model(hold(HOLED), HOLED, Y)


@pytest.mark.parametrize(
    "held",
    [
        *(frame(NUMBERS, dtype) for dtype in ("Int8", "UInt64", "Float64", "O", "int16[pyarrow]")),
        frame([pd.NA if x is None else x for x in NUMBERS], "O"),
        *(pl.DataFrame({"c": NUMBERS}).cast(dtype) for dtype in (pl.UInt8, pl.Float32, pl.Decimal(9, 2))),
        pa.table({"c": pa.chunked_array([NUMBERS[:99], NUMBERS[99:]])}),
    ],
)
def test_nulls_among_numbers(held):
    assert_same_model(held, HOLED[:, :1], TARGET)


CATEGORY_FRAMES = [
    *(frame(WORDS, dtype) for dtype in ("O", "str", "string[python]", "string[pyarrow]", "category")),
    frame(WORDS, pd.CategoricalDtype(list("zfedcbay"), ordered=True)),
    frame(WORDS, pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    *(
        pl.DataFrame({"c": WORDS}).cast(dtype)
        for dtype in (pl.String, pl.Categorical, pl.Enum(list("zfedcba")))
    ),
    pa.table({"c": WORDS}),
    pa.table({"c": pa.chunked_array(pa.array(part).dictionary_encode() for part in (WORDS[:3], WORDS[3:]))}),
]


@pytest.mark.parametrize("held", CATEGORY_FRAMES)
def test_categories_match_by_value_across_libraries(held):
    assert_same_model(held, HOLED[:, :1], TARGET, plain_params={"categorical_features": [0]})
    model = fit(CATEGORY_FRAMES[0], TARGET)
    assert_array_equal(model.predict(held), model.predict(CATEGORY_FRAMES[0]))


@pytest.mark.parametrize(
    "held",
    [
        HOLED[:, :1] / 4 - 1,
        HOLED[:, :1] * 1e9,
        np.array(WORDS, object)[:, None],
        [[word or np.nan] for word in WORDS],
        frame(NUMBERS, "category"),
        frame([x and 2**60 + x for x in NUMBERS], "Int64"),
        pl.DataFrame({"c": [x and 2**60 + x for x in NUMBERS]}),
        frame(pd.cut(HOLED[:, 0], np.arange(7) - 0.5)),
    ],
)
def test_listed_categories_of_any_type(held):
    listed = {"categorical_features": [0]}
    assert_same_model(held, HOLED[:, :1], TARGET, listed, listed)


def test_categories_of_numbers_can_be_read_as_numbers():
    assert_same_model(frame(NUMBERS, "category"), HOLED[:, :1], TARGET, {"categorical_features": None})


def test_words_in_an_array_are_categories():
    rows = [[word, x] for word, x in zip(WORDS, X[:, 1], strict=True)]
    assert_array_equal(fit(rows).is_categorical_, [True, False])


def test_whole_floats_match_integers():
    model = fit(X.astype(int), categorical_features=[0, 2])
    assert_array_equal(model.predict(X), model.predict(X.astype(np.uint8)))
    assert_array_equal(model.predict([[0.5, 1, 99]]), model.predict([[np.nan, 1, np.nan]]))


@pytest.mark.parametrize(
    "held",
    [
        pd.DataFrame({"a": X[:, 0], "b": pd.array(X[:, 1] > 2, "boolean"), "c": None}),
        pl.DataFrame({"a": X[:, 0], "b": X[:, 1] > 2, "c": None}),
        pa.table({"a": X[:, 0], "b": X[:, 1] > 2, "c": pa.nulls(400)}),
    ],
)
def test_booleans_and_empty_columns(held):
    assert_same_model(held, np.column_stack([X[:, 0], X[:, 1] > 2]), Y)


def test_infinity_is_a_value():
    endless = np.select([X == 0, X == 5], [-np.inf, np.inf], X)
    assert_array_equal(fit(endless).predict(endless), fit(X).predict(X))


def test_frames_are_read_in_place():
    held = pd.DataFrame({"a": X[:, 0].astype("f4"), "b": pd.Categorical(WORDS)})
    source = open_source(held, CPU)
    numbers, codes = Schema.learn(source, categorical_mask(source, "from_dtype"), None, None, 255)[1].source
    assert np.shares_memory(numbers.values, held["a"].to_numpy())
    assert np.shares_memory(codes.values, held["b"].array.codes)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.sampled_from([-3, 0, 1, 2, 2.5, 7, 1e6, np.nan]), min_size=1, max_size=30),
    st.sampled_from([1, 300]),
    st.integers(2, 6),
)
def test_the_commonest_values_get_levels_of_their_own(values, repeats, max_levels):
    column = as_coded(np.tile(values, repeats))
    codes, lookup = Levels.learn(column, None, None, max_levels).encode(column)
    distinct = sorted({x for x in values if x == x})
    own = sorted(distinct, key=lambda x: -values.count(x))[: max_levels - 1]
    own = distinct if len(distinct) <= max_levels else sorted(own)
    expected = [own.index(x) if x in own else len(own) if x == x else np.nan for x in values]
    assert_array_equal(lookup[codes], expected * repeats)


def test_weight_decides_which_categories_are_rare():
    levels = Levels.learn(as_coded(np.array(list("aaabbc"))), None, np.array([1, 1, 1, 1, 1, 9.0]), 2)
    assert levels.level_of == {"c": 0, "a": 1, "b": 1}


@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr"])
def test_any_sparse_format(form):
    held = sparse.csr_matrix(X).asformat(form)
    assert_array_equal(fit(held).predict(held), fit(X).predict(X))


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    columns = np.tile([2, 1, 0, 1], 400)
    held = sparse.csr_array(((X[:, [2, 1, 0, 1]] * [1, 0.5, 1, 0.5]).ravel(), columns, np.arange(401) * 4))
    held.has_canonical_format = True
    before = copy.deepcopy(held)
    assert_array_equal(fit(held).predict(held), fit(X).predict(X))
    assert_array_equal(held.indices, before.indices)
    assert_array_equal(held.data, before.data)


@pytest.mark.parametrize("hold", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("field", "value"), [("indices", -1), ("indices", 400), ("indptr", 10**6)])
def test_corrupt_sparse_indices(hold, field, value):
    held = hold(X)
    getattr(held, field)[1] = value
    with pytest.raises(ValueError, match=r"ind(ices|ptr)"):
        fit(held)


def test_corrupt_starts_without_stored_values():
    held = sparse.csc_array(X.shape)
    held.indptr[1] = 10**8
    with pytest.raises(ValueError, match="indptr"):
        fit(held)


@pytest.mark.parametrize(
    ("held", "params", "message"),
    [
        (frame(np.arange(400), "M8[s]"), {}, "Column 'c' of X: dtype datetime64"),
        (pl.DataFrame({"c": np.arange(400)}).cast(pl.Date), {}, "Column 'c' of X: dtype Date"),
        (pa.table({"c": np.arange(400).astype("m8[s]")}), {}, "Column 'c' of X: dtype duration"),
        (X.astype("M8[s]"), {}, "dtype datetime64"),
        (frame([1.5, "?"] * 200), {}, "Column 'c' of X: it is read as numbers"),
        (frame(WORDS), {"categorical_features": None}, "list it in categorical_features"),
        (frame(WORDS), {"categorical_features": ["d"]}, "not a valid feature name"),
        (sparse.csr_array(X), {"categorical_features": [0]}, "Sparse X cannot have categorical_features"),
        (pl.LazyFrame({"c": Y}), {}, "collect"),
        (pd.Series(Y), {}, "Expected 2D"),
    ],
)
def test_unreadable_x(held, params, message):
    with pytest.raises(ValueError, match=message):
        fit(held, **params)


@pytest.mark.parametrize(
    ("fitted", "asked", "message"),
    [
        (frame(WORDS), frame([1.0]), "were text in fit"),
        (frame(NUMBERS, "category"), frame(["1"]), "were numbers in fit"),
        (frame(NUMBERS), frame(["a"], "category"), "read as numbers"),
        (frame(NUMBERS), pl.DataFrame({"c": [1]}).cast(pl.Date), "Column 'c' of X: dtype Date"),
        (frame(NUMBERS), pl.DataFrame({"d": [1]}), "feature names should match"),
    ],
)
def test_column_that_changes_its_kind(fitted, asked, message):
    model = fit(fitted)
    with pytest.raises(ValueError, match=message):
        model.predict(asked)
    assert_array_equal(model.predict(frame([np.nan])), model.predict(frame([None])))


def test_names_are_forgotten_by_the_next_fit():
    model = fit(frame(NUMBERS))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X[:, :1])
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("n_rows", [100, 400])
@pytest.mark.parametrize(
    "labels",
    [
        np.array([9, 3], "u1"),
        np.array([-1.0, 1.0], "f4"),
        np.array([0.0, 2.0]),
        np.array([True, False]),
        np.array([2**63 + 1, 2**63], "u8"),
        np.array(["b", "a"], object),
        np.array(["2021-01-01", "2020-01-01"], "M8[D]"),
    ],
)
@pytest.mark.parametrize("hold", [np.asarray, pd.Series])
def test_labels_keep_their_dtype(labels, n_rows, hold):
    y = hold(labels[(X[:n_rows, 0] > 2).astype(int)])
    predicted = Classifier(max_iter=5).fit(X[:n_rows], y).predict(X[:n_rows])
    assert_array_equal(predicted, np.asarray(y), strict=True)


@pytest.mark.parametrize("labels", [[2, 0, 1], [("a", 1), ("a", 2), ("b", 1)]])
@pytest.mark.parametrize("n_rows", [1, 400])
def test_labels_that_are_not_names_must_keep_their_order(labels, n_rows):
    held = pd.DataFrame(X, columns=labels)
    model, expected = fit(held), fit(X).predict(X[:n_rows])
    for same in (held, X, pd.DataFrame(X, columns=[7, 8, 9])):
        assert_array_equal(model.predict(same[:n_rows]), expected)
    with pytest.raises(ValueError, match="another order"):
        model.predict(held.iloc[:n_rows, ::-1])


@pytest.mark.parametrize("cell", [datetime.date(2020, 1, 1), {"k": 1}, [1]])
def test_a_cell_of_another_type_is_a_value_error(cell):
    with pytest.raises(ValueError, match=f"Column 'c' of X: .*{type(cell).__name__}"):
        fit(frame([cell] * 400))


@pytest.mark.parametrize("held", CATEGORY_FRAMES)
@pytest.mark.parametrize("n_rows", [1, 60, 400])
def test_text_for_a_column_that_had_none(held, n_rows):
    first = WORDS.index("a")
    held = held[first : first + n_rows]
    with pytest.raises(ValueError, match="were numbers in fit"):
        fit(frame(NUMBERS, "category")).predict(held)
    with pytest.raises(ValueError, match="read as numbers"):
        fit(frame(NUMBERS)).predict(held)


@pytest.mark.parametrize("dtype", [pa.int64(), pa.string(), pa.string_view()])
def test_arrow_dictionaries_of_any_type(dtype):
    held = pa.table({"c": pa.array(NUMBERS).cast(dtype).dictionary_encode()})
    assert_same_model(held, HOLED[:, :1], TARGET, plain_params={"categorical_features": [0]})


def test_one_sparse_row_predicts_as_it_does_in_a_batch():
    rng = np.random.default_rng(0)
    rows = sparse.random_array((300, 9), density=0.2, format="csr", rng=rng)
    model = Regressor(max_iter=10, min_samples_leaf=2).fit(rows, rows @ np.arange(9.0))
    assert_array_equal([model.predict(rows[[i]])[0] for i in range(50)], model.predict(rows[:50]))
    repeated = sparse.csr_array(([0.4, 0.1, 0.5], [8, 2, 8], [0, 3]), shape=(1, 9))
    assert_array_equal(model.predict(repeated), model.predict(repeated.toarray()))
    for column in -1, 9:
        repeated.indices[0] = column
        with pytest.raises(ValueError, match="corrupt"):
            model.predict(repeated)
    repeated.indices = np.array([0], np.int32)  # fewer than its values
    with pytest.raises(ValueError, match="corrupt"):
        model.predict(repeated)
    with pytest.raises(ValueError, match="features"):
        model.predict(rows[[0]][:, :8])
