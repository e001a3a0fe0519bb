import datetime
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from fastboost import AutoEnsembleClassifier, AutoEnsembleRegressor
from fastboost.auto import portfolio
from fastboost.auto.features import Features, Layout, indexable_table
from fastboost.auto.views import AddSlants, Lesson, Normalise, OneHot, PickTerms, Standardise, TargetMeans


def encode(X):
    features = Features()
    return features.fit_transform(indexable_table(X)[0]), features


def messy_frame(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"row{number}" for number in range(n_rows)],
            "same": 1,
            "empty": np.nan,
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows)),
            "wild": rng.choice([np.inf, -1e308, 0, 1, 2.5], n_rows),
            "flag": pd.array(rng.choice([True, False, None], n_rows), "boolean"),
            "colour": rng.choice(["red", "green", "blue", None], n_rows),
            "when": pd.Timestamp("2020-01-01", tz="UTC")
            + pd.to_timedelta(rng.integers(9000, size=n_rows), "h"),
            "wait": pd.to_timedelta(rng.integers(100, size=n_rows), "s"),
            "note": [
                " ".join(rng.choice(["good", "an", "ox", "ate", "my", "hat", "on", "it", "by"], 5))
                for _ in range(n_rows)
            ],
        }
    )
    causes = X.amount.fillna(0.5), X.colour == "red", X.when.dt.day_of_week > 4, X.note.str.contains("good")
    return X, sum(cause.to_numpy(float) for cause in causes)


@pytest.mark.parametrize(
    "name", ["id", "Id", "user_ID", "PassengerId", "index", "RowNumber", "Unnamed: 0", ""]
)
def test_a_numeric_id_is_dropped(name):
    numbers = np.random.default_rng(0).permutation(60)
    for values, is_kept in [
        (numbers, False),
        (numbers * 1.0, False),
        (numbers.astype(str), False),
        (numbers // 2, True),
        (numbers / 7, True),
    ]:
        matrix, features = encode(pd.DataFrame({name: values, "size": numbers % 5}))
        assert (matrix.shape[1], features.ids) == ((2, ()) if is_kept else (1, (name,)))


@pytest.mark.parametrize("name", ["day", "paid", "ACID", "price_index", 0])
def test_a_measurement_that_never_repeats_is_kept(name):
    assert encode(pd.DataFrame({name: np.arange(60)}))[0].ravel().tolist() == list(range(60))


def test_the_ids_of_sorted_rows_do_not_decide():
    y = np.repeat([0, 1], 30)
    X = pd.DataFrame({"Id": np.arange(60), "size": np.random.default_rng(0).normal(2 * y)})
    with pytest.warns(UserWarning, match=r"Columns \['Id'\] of X are named as IDs"):
        model = AutoEnsembleClassifier(time_limit=None, cv=2, random_state=0).fit(X, y)
    assert model.predict(pd.DataFrame({"Id": [60, 61], "size": [-1, 3]})).tolist() == [0, 1]


def test_every_kind_of_column_is_learned_from():
    X, y = messy_frame()
    model = AutoEnsembleRegressor(time_limit=None, cv=2, random_state=0).fit(X[:320], y[:320])
    assert np.mean((model.predict(X[320:]) - y[320:]) ** 2) < 0.04  # the least cause has a variance of 0.075
    assert model.predict(X[399:]) == pytest.approx(model.predict(X)[399:])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="Column 'when' of X: it held dates"):
        model.predict(X.assign(when="soon"))


@pytest.mark.parametrize("n_rows", [100, 400])
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.assign(when=X.when.dt.tz_convert("Asia/Tokyo")),
        lambda X: X.assign(when=X.when.astype(str), amount=X.amount.astype(str)),
        lambda X: X.assign(colour=pd.Categorical(X.colour, ["red", "unused", "green", "blue"])),
        lambda X: X.assign(when=X.when.dt.strftime("%Y/%m/%d %H:%M")),
        lambda X: X.assign(wait=pd.Series(list(X.wait.to_numpy("m8[ns]")), dtype=object)),
        lambda X: X.astype(object),
        lambda X: X.to_numpy(),
    ],
)
def test_the_container_makes_no_difference(convert, n_rows):
    X = messy_frame(n_rows)[0]
    expected, features = encode(X)
    table = indexable_table(convert(X))[0]
    for matrix in encode(table)[0], features.transform(table):
        np.testing.assert_allclose(matrix.toarray(), expected.toarray(), rtol=1e-12)


def test_columns_that_say_nothing_are_dropped():
    matrix, features = encode(messy_frame()[0][["id", "same", "empty", "colour"]])
    assert matrix.shape == (400, 1) and features.layout.n_levels == (4,)


def test_numerals_are_amounts_and_a_word_among_them_is_missing():
    X = pd.DataFrame({"price": [*(f"{number}.5" for number in range(20)), "?"]})
    matrix, features = encode(X)
    np.testing.assert_array_equal(matrix[:, 0], [*np.arange(20) + 0.5, np.nan])
    new = pd.DataFrame({"price": pd.Categorical(["7", "n/a"], ["n/a", "7", "unused"])})
    np.testing.assert_array_equal(features.transform(new), [[7], [np.nan]])
    assert encode(pd.DataFrame({"postcode": ["10115", "80331"] * 2}))[1].layout.n_levels == (0, 3)


def test_dates_by_hand():
    days = [datetime.datetime(2024, 3, 1, 6), datetime.datetime(1969, 12, 31), None]
    expected = [[19783.25, 60, 0, 4, 21600], [-1, 364, 30, 2, 0], [np.nan] * 5]
    np.testing.assert_array_equal(encode(pd.DataFrame({"day": days}))[0], expected)
    np.testing.assert_array_equal(encode(np.array(days, "M8[s]")[:, None])[0], expected)


@pytest.mark.parametrize(("n_days", "mark"), [(3, ""), (30, ""), (30, "unknown"), (30, "0000-00-00")])
def test_a_mark_among_dates_is_missing(n_days, mark):
    days = pd.date_range("2024-01-01", periods=n_days)
    written, typed = pd.DataFrame({"day": [*days.astype(str), mark]}), pd.DataFrame({"day": [*days, None]})
    np.testing.assert_array_equal(encode(written)[0], encode(typed)[0])


KINDS = {"numbers": [1, 2], "dates": np.array([1, 2], "M8[ns]"), "durations": np.array([1, 2], "m8[ns]")}


@pytest.mark.parametrize(("before", "after"), list(itertools.permutations(KINDS, 2)))
def test_a_column_cannot_change_its_kind(before, after):
    features = encode(pd.DataFrame({"c": KINDS[before]}))[1]
    with pytest.raises(ValueError, match=f"Column 'c' of X: it held {before} in fit"):
        features.transform(pd.DataFrame({"c": KINDS[after]}))


def test_a_column_that_was_empty_may_hold_anything():
    features = encode(pd.DataFrame({"remark": np.nan, "size": [1, 2]}))[1]
    assert features.transform(pd.DataFrame({"remark": ["late"], "size": 3})).tolist() == [[3]]


def test_columns_in_a_countrys_format_are_named_in_a_warning():
    numbers, days = np.arange(30), pd.date_range("2024-01-01", periods=30)
    X = pd.DataFrame(
        {
            "size": numbers,
            "id": [f"row{number}" for number in numbers],
            "price": [f"${number * 137:,}" for number in numbers],
            "day": days.strftime("%m/%d/%Y"),
            "branch": pd.Categorical(numbers),
        }
    )
    with pytest.warns(UserWarning, match=r"Columns \['price', 'day'\] of X look like amounts"):
        AutoEnsembleRegressor(time_limit=None, cv=2).fit(X, numbers)


def test_text_without_spaces_is_text():
    letters = np.random.default_rng(0).choice(list("的一是不了人我在有他"), (40, 12))
    assert encode(pd.DataFrame({"note": list(map("".join, letters))}))[1].layout.n_terms > 10


def test_every_class_has_a_say_in_the_terms_picked():
    y = np.arange(400) % 10
    X = sparse.csr_array(np.c_[np.random.default_rng(0).random((400, 100)) < 0.1, np.eye(10)[y]])
    picked = PickTerms(9).fit_transform(X, Lesson(Layout((), 110, False), y, None, True, 0))
    assert len(np.unique(picked, axis=0)) == 10


def test_trees_get_the_best_of_many_sparse_columns(monkeypatch):
    monkeypatch.setattr(portfolio, "_MOST_TERMS_FOR_TREES", 5)
    X = sparse.random_array((60, 50), density=0.5, format="csr", rng=0)
    y = X.toarray()[:, 40] > 0
    model = AutoEnsembleClassifier(time_limit=None, cv=2, random_state=0).fit(X, y)
    assert model.named_estimators_["boosting"].model_.n_features_in_ == 5 and model.score(X, y) == 1


def test_a_table_with_nothing_in_it_predicts_the_shares():
    X, y = pd.DataFrame({"id": [f"row{number}" for number in range(60)]}), [0, 0, 1] * 20
    with pytest.warns(UserWarning, match="hardly better than a constant"):
        model = AutoEnsembleClassifier(time_limit=None, random_state=0).fit(X, y)
    assert model.predict_proba(X[:1])[0] == pytest.approx([2 / 3, 1 / 3], abs=0.05)


def test_a_wide_sparse_table_is_not_made_dense():
    rng = np.random.default_rng(0)
    columns = np.c_[rng.integers(2, size=200), rng.integers(2, 3_000_000, size=(200, 3))]
    X = sparse.coo_array((np.ones(800), (np.repeat(np.arange(200), 4), columns.ravel())), (200, 3_000_000))
    model = AutoEnsembleClassifier(time_limit=None, cv=2, random_state=0).fit(X, columns[:, 0])
    assert model.score(X, columns[:, 0]) == 1


def test_sparse_frames_and_dense_rows_are_read_like_the_sparse_matrix():
    X = sparse.random_array((30, 5), density=0.3, format="csr", rng=0)
    expected, features = encode(X)
    frame = pd.DataFrame(X.toarray()).astype(pd.SparseDtype(float, 0.0))
    for matrix in encode(frame)[0], features.transform(X.toarray()):
        np.testing.assert_array_equal(matrix.toarray(), expected.toarray())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(np.float64, st.tuples(st.integers(1, 30), st.integers(1, 3))))
def test_any_numbers_become_bounded_ones(X):
    matrix, features = encode(X)
    lesson = Lesson(features.layout, np.arange(len(X), dtype=float), None, False, 0)
    for step in Standardise(), OneHot():
        assert np.abs(step.fit_transform(matrix, lesson)).max() <= 8
    assert np.isnan(Normalise().fit_transform(matrix, lesson)).tolist() == np.isnan(matrix).tolist()
    assert np.isfinite(AddSlants().fit_transform(matrix, lesson)[:, matrix.shape[1] :]).all()


def test_a_rows_category_mean_is_blind_to_its_own_target():
    codes, y = np.arange(2000.0)[:, None], np.random.default_rng(0).standard_normal(2000)
    step = TargetMeans()
    assert not step.fit_transform(codes, Lesson(Layout((2000,), 0, False), y, None, False, 0)).any()
    assert step.transform(codes).ravel() == pytest.approx((y - y.mean()) / y.std() / 11)
