"""Losses, early stopping, warm starts and the other parameters mean what they say."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import metrics
from sklearn._loss import loss as sklearn_losses
from sklearn.base import clone

from fastboost import HistGradientBoostingClassifier as Classifier
from fastboost import HistGradientBoostingRegressor as Regressor
from fastboost.boosting.loop import EarlyStopping

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 4))
SIGNAL = 2 * X[:, 0] + np.sin(3 * X[:, 1])
Y = SIGNAL + RNG.normal(size=1200)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
WEIGHT = RNG.integers(0, 4, 1200).astype(float)
VALIDATION = {"X_val": X[900:], "y_val": Y[900:]}


def squared(y, raw):
    return raw - y, np.ones_like(raw)


def logistic(y, raw):
    p = special.expit(raw)
    return p - y, p * (1 - p)


def softmax(y, raw):
    p = special.softmax(raw, axis=1)
    return p - np.eye(3)[y.astype(int)], p * (1 - p)


@pytest.mark.parametrize(
    "params", [{"loss": "absolute_error"}, {"loss": "huber"}, {"loss": "huber", "quantile": 0.5}]
)
def test_robust_losses_ignore_outliers(params):
    y = np.where(np.arange(1200) % 40, Y, 1e4)
    assert np.median(np.abs(Regressor(max_leaf_nodes=6, **params).fit(X, y).predict(X) - SIGNAL)) < 0.5


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"loss": "absolute_error"}, metrics.mean_absolute_error),
        ({"loss": "quantile", "quantile": 0.8}, lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8)),
        ({"loss": "huber"}, lambda y, p: special.huber(huber_delta(Y[:900]), y - p).mean()),
    ],
)
def test_validation_score_is_minus_the_loss(params, expected):
    model = Regressor(max_iter=5, early_stopping=True, **params).fit(X[:900], Y[:900], **VALIDATION)
    assert_allclose(
        -model.validation_score_[1:], [expected(Y[900:], p) for p in model.staged_predict(X[900:])]
    )


def huber_delta(y):
    return np.quantile(np.abs(y - np.median(y)), 0.9, method="averaged_inverted_cdf")


def test_quantiles_keep_their_order_and_never_cross():
    shares = [0.9, 0.1, 0.5, 0.52]
    model = Regressor(loss="quantile", quantile=shares, max_iter=60, max_leaf_nodes=6).fit(X, Y)
    assert_allclose((Y[:, None] <= model.predict(X)).mean(axis=0), shares, atol=0.04)
    for predicted in (model.predict(3 * X), *model.staged_predict(3 * X)):
        assert (np.diff(predicted[:, [1, 2, 3, 0]]) >= 0).all()
    assert model.set_params(quantile=[0.5]).fit(X, Y).predict(X).shape == (1200, 1)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson", squared])
def test_each_target_gets_the_model_it_would_alone(loss):
    y = np.abs(np.column_stack([Y, 1e6 * X[:, 2]]))
    model = Regressor(loss=loss, max_iter=5)
    alone = [clone(model).fit(X, target).predict(X) for target in y.T]
    assert_array_equal(model.fit(X, y).predict(X), np.transpose(alone))


@pytest.mark.parametrize(
    ("cls", "loss", "y"),
    [
        (Regressor, squared, Y - Y.mean()),
        (Classifier, logistic, np.median(Y) < Y),
        (Classifier, softmax, np.argsort(np.argsort(Y)) // 400),
    ],
)
def test_callable_loss_equals_the_built_in_one_from_a_zero_baseline(cls, loss, y):
    params = {"max_iter": 5, "max_leaf_nodes": 4, "early_stopping": True, "validation_fraction": None}
    custom, built_in = cls(loss=loss, **params).fit(X, y), cls(**params).fit(X, y)
    assert_allclose(custom._raw_predict(X), built_in._raw_predict(X), atol=1e-5)
    assert_allclose(custom.train_score_, built_in.train_score_ - built_in.train_score_[0], atol=1e-3)


def test_callable_loss_stops_early_and_cannot_change_the_fit():
    def careless(y, raw):
        raw -= y
        y[:] = 1
        return raw, y

    y = Y - Y[:900].mean()
    custom, built_in = (
        Regressor(loss=loss, early_stopping=True).fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])
        for loss in (careless, "squared_error")
    )
    assert custom.n_iter_ == built_in.n_iter_ < 100


def test_scikit_learn_loss_objects():
    y, params = np.exp(Y / 3), {"max_iter": 5, "max_leaf_nodes": 4, "early_stopping": True, "random_state": 0}
    for loss, named in [
        (sklearn_losses.PinballLoss(quantile=0.3), {"loss": "quantile", "quantile": 0.3}),
        (sklearn_losses.HalfTweedieLoss(power=1), {"loss": "poisson"}),
    ]:
        found, expected = Regressor(loss=loss, **params).fit(X, y), Regressor(**named, **params).fit(X, y)
        assert_allclose(found.predict(X), expected.predict(X), rtol=1e-5)
        assert_allclose(found.validation_score_, expected.validation_score_, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_tiny_weights_and_counts_still_fit(loss):
    y, model = np.exp(Y / 3), Regressor(loss=loss, max_iter=5)
    expected = model.fit(X, y).predict(X)
    assert_allclose(
        model.fit(X, y * 2.0**-40, np.full(1200, 2.0**-40)).predict(X) * 2.0**40, expected, rtol=1e-5
    )


@pytest.mark.parametrize(("cls", "y"), [(Regressor, Y), (Classifier, LABELS)])
def test_zero_weight_equals_dropping_the_row(cls, y):
    model, kept = cls(max_iter=10, early_stopping=True, random_state=0), WEIGHT > 0
    expected = clone(model).fit(X[kept], y[kept], WEIGHT[kept])
    assert_array_equal(model.fit(X, y, WEIGHT)._raw_predict(X), expected._raw_predict(X))
    assert_array_equal(model.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "gamma"])
def test_row_order_changes_no_bit(loss):
    order, y = RNG.permutation(1200), np.exp(Y)
    model = Regressor(loss=loss, max_iter=5)
    expected = clone(model).fit(X, y, WEIGHT / 7).predict(X)
    assert_array_equal(model.fit(X[order], y[order], WEIGHT[order] / 7).predict(X), expected)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=15), st.integers(1, 4), st.sampled_from([0, 1.5]))
def test_a_batch_of_rounds_never_passes_a_stop(scores, patience, tol):
    def stops(history):
        return len(history) > patience and max(history[-patience:]) <= history[-patience - 1] + tol

    soonest = next(n for n in range(patience + 1) if stops(scores + [-np.inf] * n))
    assert EarlyStopping(patience, tol, False, scores, []).rounds_left() == soonest


def test_batches_stop_where_single_rounds_do(capsys):
    model = Regressor(early_stopping=True, n_iter_no_change=4, random_state=0)
    batched, single = clone(model).fit(X, Y), model.set_params(verbose=2).fit(X, Y)
    assert_array_equal(batched.validation_score_, single.validation_score_)
    assert len(batched.train_score_) - 1 == batched.n_iter_ < 100
    assert batched.validation_score_[-4:].max() <= batched.validation_score_[-5] + 1e-7
    assert len(capsys.readouterr().out.splitlines()) == batched.n_iter_ + 1


@pytest.mark.parametrize("n_rows", [10_000, 10_001])
def test_auto_stops_early_above_ten_thousand_rows(n_rows):
    x = np.arange(n_rows)
    model = Classifier(max_iter=2, scoring="accuracy", validation_fraction=None).fit(x[:, None], x > 5000)
    assert model.do_early_stopping_ == (n_rows > 10_000) == (len(model.train_score_) == 3)


def test_validation_rows_teach_nothing():
    seen = []

    def scorer(model, X, y):
        seen.append(X.index)
        return len(seen)

    frame = pd.DataFrame({"x": X[:, 0], "id": [f"id {i % 700}" for i in range(1200)]})
    model = Regressor(max_iter=5, early_stopping=True, scoring=scorer, validation_fraction=0.4).fit(frame, Y)
    training, validation = seen[:2]
    assert len(validation) == 480 and sorted([*training, *validation]) == list(range(1200))
    alone = Regressor(max_iter=5).fit(frame.loc[training], Y[training])
    assert_array_equal(model.predict(frame), alone.predict(frame))


def test_split_keeps_a_class_of_one_row():
    y = np.where(np.arange(1200) == 7, "once", LABELS)
    for seed in range(5):
        model = Classifier(max_iter=1, early_stopping=True, validation_fraction=0.9, random_state=seed).fit(
            X, y
        )
        assert model.predict_proba(X)[:, list(model.classes_).index("once")].mean() > 1e-3


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_log_loss",
        "f1_macro",
        None,
        lambda model, X, y, sample_weight: model.predict_proba(X + 0.5)[:, 0].sum(),
    ],
)
def test_scorers_see_the_model_so_far(scoring):
    model = Classifier(max_iter=3, early_stopping=True, scoring=scoring)
    model.fit(
        X[:900],
        LABELS[:900],
        np.ones(900),
        X_val=X[900:],
        y_val=LABELS[900:],
        sample_weight_val=WEIGHT[900:] + 1,
    )
    for n_rounds in (1, 3):
        shorter = Classifier(max_iter=n_rounds).fit(X[:900], LABELS[:900])
        score = metrics.check_scoring(shorter, scoring)(
            shorter, X[900:], LABELS[900:], sample_weight=WEIGHT[900:] + 1
        )
        assert model.validation_score_[n_rounds] == pytest.approx(score)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize(
    ("cls", "y", "params"),
    [
        (Regressor, Y, {"subsample": 0.6, "max_features": 0.5}),
        (Regressor, Y, {"loss": "huber"}),
        (Regressor, Y, {"loss": "quantile", "quantile": [0.6, 0.4]}),
        (Regressor, Y, {"loss": squared}),
        (Classifier, LABELS, {"scoring": "neg_log_loss"}),
    ],
)
def test_warm_start_equals_one_long_fit(cls, y, params, early_stopping):
    frame = pd.DataFrame(X).assign(kind=np.sign(X[:, 1]).astype(str)).rename(columns=str)
    long = cls(max_iter=7, early_stopping=early_stopping, random_state=3, **params)
    warm = clone(long).set_params(warm_start=True)
    for max_iter in (2, 2, 7):
        warm.set_params(max_iter=max_iter).fit(frame, y, WEIGHT)
    assert_array_equal(warm._raw_predict(frame), long.fit(frame, y, WEIGHT)._raw_predict(frame))
    assert_array_equal(warm.train_score_, long.train_score_)
    assert_array_equal(warm.validation_score_, long.validation_score_)


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"max_iter": 2}, (X, LABELS), "max_iter=2"),
        ({}, (X[:, :3], LABELS), "3 features"),
        ({}, (X, np.char.upper(LABELS)), "not in classes_"),
        ({"categorical_features": [0]}, (X, LABELS), "categorical_features cannot change"),
        ({"warm_start": False, "monotonic_cst": [1]}, (X[:, :2], Y > 0), "monotonic_cst"),
    ],
)
def test_refused_fit_leaves_the_model_as_it_was(params, data, message):
    model = Classifier(max_iter=3, warm_start=True).fit(X, LABELS)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(*data)
    assert model.n_features_in_ == 4
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("y", [LABELS, Y > 0])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_stages_equal_shorter_fits(y, method):
    stages = getattr(Classifier(max_iter=3).fit(X, y), f"staged_{method}")(X)
    for n_rounds, stage in zip((1, 2, 3), stages, strict=True):
        assert_array_equal(stage, getattr(Classifier(max_iter=n_rounds).fit(X, y), method)(X))
        stage[:] = stage[0]


@pytest.mark.parametrize("params", [{"subsample": 0.5}, {"max_features": 0.5}, {"early_stopping": True}])
@pytest.mark.parametrize("seed", [int, np.random.RandomState])
def test_seed_decides_the_draws(params, seed):
    one, again, other = (
        Regressor(max_iter=5, random_state=seed(n), **params).fit(X, Y).predict(X) for n in (1, 1, 2)
    )
    assert_array_equal(one, again)
    assert not np.array_equal(one, other)


def test_importances():
    importances = Regressor(max_iter=10, max_leaf_nodes=6).fit(X, Y).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances[0] > importances[1] > importances[2:].sum()
    assert_array_equal(Regressor().fit(X, np.ones(1200)).feature_importances_, np.zeros(4))


def test_monotonic_constraint_by_name():
    frame = pd.DataFrame({"kind": LABELS, "x": X[:, 1]})
    model = Regressor(max_iter=20, monotonic_cst={"x": -1}).fit(frame, Y)
    curve = model.predict(pd.DataFrame({"kind": "mid", "x": np.linspace(-3, 3, 99)}))
    assert np.diff(curve).max() <= 0 < curve[0] - curve[-1]


def test_class_weight_is_keyed_by_label():
    y = np.where(Y > 0, 1, 2)
    expected = Classifier(max_iter=3).fit(X, y, np.where(y == 1, 5, 1)).predict_proba(X)
    assert_array_equal(Classifier(max_iter=3, class_weight={1: 5}).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("max_bins", [2, 600])
def test_max_bins(max_bins):
    x = np.arange(600.0)
    model = Regressor(max_iter=1, max_bins=max_bins, max_leaf_nodes=10**30, min_samples_leaf=1)
    assert len(set(model.fit(x[:, None], x).predict(x[:, None]))) == max_bins


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Regressor(), {"y": np.where(Y > 3, np.nan, Y)}, "y contains NaN"),
        (Regressor(), {"y": LABELS}, "y must hold real numbers"),
        (Regressor(), {"y": Y[1:]}, "inconsistent numbers of samples"),
        (Regressor(), {"y": np.sign(Y) * 1.7e308 * (X[:, 3] < 1)}, "overflowed"),
        (Regressor(), {"sample_weight": WEIGHT - 1}, "Negative values .*sample_weight"),
        (Regressor(), {"sample_weight": WEIGHT + np.inf}, "sample_weight contains infinity"),
        (Regressor(), {"X_val": X}, "y_val was not provided"),
        (Regressor(), {"sample_weight_val": WEIGHT}, "X_val was not provided"),
        (Regressor(), {"X_val": X[:, :2], "y_val": Y}, "2 features"),
        (Regressor(), {"X_val": X, "y_val": X}, "y_val has 4 target"),
        (Regressor(early_stopping=False), VALIDATION, "early_stopping is False"),
        (Regressor(early_stopping=True, validation_fraction=1200), {}, "validation_fraction"),
        (Regressor(early_stopping=True, scoring="best"), {}, "scoring"),
        (Regressor(loss="poisson"), {}, "non-negative y"),
        (Regressor(loss="poisson"), {"y": 0 * Y}, r"sum\(y\) > 0"),
        (Regressor(loss="gamma"), {"y": WEIGHT}, "strictly positive"),
        (Regressor(loss="quantile"), {}, "needs a quantile"),
        (Regressor(loss="quantile", quantile=[0.5, 1.0]), {}, "needs a quantile"),
        (Regressor(loss="quantile", quantile=[0.5]), {"y": X}, "can be a list only"),
        (Regressor(loss=lambda y, raw: raw - y), {}, "must return"),
        (Regressor(loss=lambda y, raw: (y[1:], y)), {}, "gradient of shape"),
        (Regressor(loss=lambda y, raw: (y, y * np.nan)), {}, "hessian that contains NaN"),
        (Regressor(loss=lambda y, raw: (y, -y * y)), {}, "no positive hessian"),
        (Regressor(max_bins=65_536), {}, "max_bins"),
        (Regressor(subsample=0), {}, "subsample"),
        (Regressor(interaction_cst=[0, 1]), {}, "interaction_cst"),
        (Regressor(interaction_cst=[[4]]), {}, "interaction_cst"),
        (Regressor(categorical_features=[1], monotonic_cst=[0, 1, 0, 0]), {}, "1 has one"),
        (Regressor(), {"X": np.broadcast_to(0.0, (2**31, 1))}, "at most 2,147,483,647 rows"),
        (Classifier(), {}, "continuous"),
        (Classifier(), {"y": [None, "a"] * 600}, "missing value"),
        (Classifier(), {"y": [np.nan, "a"] * 600}, "missing value"),
        (Classifier(), {"y": [np.nan, 1] * 600}, "NaN"),
        (Classifier(), {"y": np.array([1, "a"] * 600, object)}, "mixes"),
        (Classifier(class_weight={0: 2}), {"y": LABELS}, "not in class_weight"),
        (Classifier(class_weight={"low": -1}), {"y": LABELS}, "Negative values .*class_weight"),
        (Classifier(monotonic_cst=[1, 0, 0, 0]), {"y": LABELS}, "multiclass"),
        (Classifier(loss=sklearn_losses.HalfBinomialLoss()), {"y": LABELS}, "3 classes"),
    ],
)
def test_bad_input_names_its_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_a_target_in_small_units_does_not_stop_early(loss):
    usual, small = (
        Regressor(loss, early_stopping=True, random_state=0).fit(X, Y * unit) for unit in (1.0, 2.0**-40)
    )
    assert small.n_iter_ == usual.n_iter_ > 20
    assert_allclose(small.predict(X) * 2.0**40, usual.predict(X))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    ("training_form", "validation_form"),
    [
        (np.asarray, sparse.csr_array),
        (sparse.csr_array, np.asarray),
        (sparse.csc_array, lambda rows: pd.DataFrame(rows).astype({0: "category"})),
    ],
)
def test_validation_rows_may_be_sparse_when_the_training_rows_are_not_and_the_reverse(
    training_form, validation_form
):
    def scores(training, validation):
        model = Regressor(max_iter=5, early_stopping=True)
        return model.fit(training, Y[:900], X_val=validation, y_val=Y[900:]).validation_score_

    assert_array_equal(scores(training_form(X[:900]), validation_form(X[900:])), scores(X[:900], X[900:]))


@pytest.mark.parametrize(("scale", "scoring"), [(100, "loss"), (1, "neg_max_error")])
def test_warm_start_on_another_task_is_not_stopped_by_the_old_scores(scale, scoring):
    model = Regressor(max_iter=5, early_stopping=True, warm_start=True, learning_rate=0.02, random_state=0)
    before = model.fit(X, SIGNAL).validation_score_
    model.set_params(max_iter=40, scoring=scoring).fit(X, SIGNAL * scale)
    assert model.n_iter_ == 40
    assert len(model.train_score_) == len(model.validation_score_) == 41
    assert_array_equal(model.validation_score_[:5], before[:5])


def test_score_of_listed_quantiles():
    model = Regressor(loss="quantile", quantile=[0.9, 0.1], max_iter=9, early_stopping=True, scoring=None)
    high, low = model.fit(X[:900], Y[:900], **VALIDATION).predict(X).T
    scores = [
        metrics.d2_pinball_score(Y, p, sample_weight=WEIGHT, alpha=q) for p, q in ((high, 0.9), (low, 0.1))
    ]
    assert model.score(X, Y, WEIGHT) == pytest.approx(np.mean(scores))
    assert model.validation_score_[-1] == model.score(X[900:], Y[900:])


def test_rare_classes_and_skewed_targets_do_not_diverge():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(20_000, 8))
    signal = rows[:, 0] + np.sin(2 * rows[:, 1]) + rows[:, 2] * rows[:, 3] / 2
    amount = rng.gamma(2, np.exp(1.5 * signal))
    model = Regressor("gamma").fit(rows[::2], amount[::2])
    best = metrics.mean_gamma_deviance(amount[1::2], 2 * np.exp(1.5 * signal[1::2]))
    assert metrics.mean_gamma_deviance(amount[1::2], model.predict(rows[1::2])) < 1.5 * best
    labels = np.digitize(signal + rng.normal(size=len(rows)), [-1, 1, 4.6])
    assert (
        metrics.log_loss(labels[1::2], Classifier().fit(rows[::2], labels[::2]).predict_proba(rows[1::2]))
        < 0.82
    )
