"""LogitBoost and L2Boost against their papers' algorithms, with each kind of learner."""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference_stagewise as reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils import estimator_checks

from fastboost import DecisionTreeRegressor, L2BoostRegressor, LogitBoostClassifier
from fastboost.boosting import linear

RNG = np.random.default_rng(0)
X = RNG.integers(0, 8, (400, 4)).astype(float)
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 16 + RNG.normal(0, 0.4, 400)
TWO, THREE = (Y > 1.5).astype(int), np.digitize(Y, [0.3, 1.3])
WEIGHT = RNG.uniform(0.5, 2, 400)


class OtherTree(tree.DecisionTreeRegressor):
    """A subclass may do anything, so it is fitted like any regressor."""


TREE_KINDS = [DecisionTreeRegressor, tree.DecisionTreeRegressor, OtherTree]
SMALL_TREE = DecisionTreeRegressor(max_depth=2)
CHECKED = [
    LogitBoostClassifier(),
    L2BoostRegressor(),
    LogitBoostClassifier(SMALL_TREE, n_estimators=5),
    LogitBoostClassifier(LinearRegression(), n_estimators=2, learning_rate=1.0),
    L2BoostRegressor(SMALL_TREE, n_estimators=10),
    L2BoostRegressor("linear"),
    L2BoostRegressor(Ridge(tol=1e-12), n_estimators=2, learning_rate=0.8),
]


@estimator_checks.parametrize_with_checks(CHECKED)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", CHECKED)
def test_names_and_parameters_are_checked(model):
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)
    estimator_checks.check_param_validation(type(model).__name__, model)


@pytest.mark.parametrize("kind", TREE_KINDS)
@pytest.mark.parametrize("y", [TWO, THREE])
@pytest.mark.parametrize("max_response", [2.0, 1e9])
def test_each_round_is_logit_boosts(kind, y, max_response):
    model = LogitBoostClassifier(
        kind(max_depth=2), n_estimators=4, learning_rate=0.5, max_response=max_response
    )
    stages = model.fit(X, y, WEIGHT).staged_decision_function(X)
    expected = reference.logit_boost(X, y, WEIGHT, reference.tree_learner(2), 0.5, max_response)
    for _ in range(4):
        scores = next(stages).reshape(400, -1)
        assert_allclose(scores - scores.mean(axis=1, keepdims=True) * (y is THREE), next(expected), atol=1e-6)
    assert_array_equal(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))
    assert model.estimators_.shape == (4, scores.shape[1])
    assert type(model.estimators_[0, 0]) is (OtherTree if kind is OtherTree else DecisionTreeRegressor)


@pytest.mark.parametrize("learner", [*(kind(max_depth=2) for kind in TREE_KINDS), "linear"])
def test_each_round_is_l2_boosts(learner):
    model = L2BoostRegressor(learner, n_estimators=8, learning_rate=0.5).fit(X, Y, WEIGHT)
    plain = reference.line_learner if learner == "linear" else reference.tree_learner(2)
    expected = reference.l2_boost(X, Y, WEIGHT, plain, 0.5)
    assert_allclose(list(model.staged_predict(X)), [next(expected) for _ in range(8)], atol=1e-7)
    steps = sum(member.predict(X) for member in model.estimators_)
    assert_allclose(model.predict(X), np.average(Y, weights=WEIGHT) + 0.5 * steps, atol=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert model.feature_importances_.sum() == pytest.approx(1) and model.feature_importances_.argmin() == 3
    assert hasattr(model, "coef_") == (learner == "linear")


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, OtherTree])
def test_rare_events_keep_their_probability(kind):
    group = np.arange(1000) // 500
    y = np.arange(1000) % np.where(group, 100, 20) == 0
    model = LogitBoostClassifier(kind(max_depth=1), n_estimators=40, learning_rate=1.0).fit(group[:, None], y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.05, 0.01], rtol=0.01)


def test_logit_boost_of_linear_models_reaches_a_zero_gradient():
    model = LogitBoostClassifier(LinearRegression(), n_estimators=60, learning_rate=1.0).fit(X, TWO)
    assert_allclose((TWO - model.predict_proba(X)[:, 1]) @ X, 0, atol=1e-6)


def test_a_learner_without_weights_gets_rows_drawn_by_weight():
    y, weight = np.arange(400) % 2, np.tile([1, 9], 200)
    model = L2BoostRegressor(KNeighborsRegressor(300), n_estimators=3, learning_rate=1.0, random_state=0)
    assert_allclose(model.fit(X, y, weight).predict(X), 0.9, atol=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_linear_learners_on_any_layout_and_scale(seed, monkeypatch):
    monkeypatch.setattr(linear, "_COLUMNS_A_PASS", [2, 32][seed % 2])
    monkeypatch.setattr(linear, "_MOST_CACHED", 0)
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([20, 80]), rng.choice([5, 50])
    X = rng.integers(1, 99, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6) * 1.0
    X[:, 0], X[:, 1], X[:, 2] = 0.1, 0.0, rng.integers(1, 99, n_rows)
    y, weight = X @ rng.normal(size=n_columns), rng.random(n_rows) * (rng.random(n_rows) < 0.9)
    expected = reference.l2_boost(X, y, weight, reference.line_learner, 0.6)
    expected = [next(expected) for _ in range(25)]
    X[:, 2] += 1e9
    X *= 2.0 ** rng.choice([-600, 0, 600], n_columns)
    for form in np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.csc_matrix:
        model = L2BoostRegressor("linear", n_estimators=25, learning_rate=0.6).fit(form(X), y, weight)
        assert_allclose(list(model.staged_predict(form(X))), expected, atol=1e-4)
        assert_allclose(model.predict(form(X)), expected[-1], atol=1e-4)
        assert_allclose(X @ model.coef_ + model.intercept_, expected[-1], atol=1e-4)
        assert not model.coef_[:2].any()


def test_linear_learners_reach_least_squares():
    model, best = L2BoostRegressor("linear", n_estimators=600).fit(X, Y), LinearRegression().fit(X, Y)
    assert_allclose([*model.coef_, model.intercept_], [*best.coef_, best.intercept_], atol=1e-5)


@pytest.mark.parametrize(("kind", "y"), [(LogitBoostClassifier, THREE), (L2BoostRegressor, Y)])
def test_trees_take_frames_and_give_the_same_bits_on_any_threads(kind, y):
    frame = pd.DataFrame(np.tile(X, (15, 1))).astype({0: str}).mask(RNG.random((6000, 4)) < 0.02)
    one, two = (kind(n_estimators=30, n_jobs=n_jobs).fit(frame, np.tile(y, 15)) for n_jobs in (1, 2))
    method = "predict_proba" if y is THREE else "predict"
    assert_array_equal(getattr(one, method)(frame), getattr(two, method)(frame))
    assert one.score(frame, np.tile(y, 15)) > 0.75


@pytest.mark.parametrize(
    "learner",
    [
        tree.ExtraTreeRegressor(max_depth=3),
        tree.DecisionTreeRegressor(criterion="absolute_error", max_depth=3),
    ],
)
def test_other_trees_are_seeded_and_learn(learner):
    first, second = (L2BoostRegressor(learner, n_estimators=40, random_state=0).fit(X, Y) for _ in range(2))
    assert_array_equal(first.predict(X), second.predict(X))
    assert first.score(X, Y) > 0.6


@pytest.mark.parametrize(("kind", "y"), [(LogitBoostClassifier, TWO), (L2BoostRegressor, Y)])
def test_a_trees_monotonic_constraint_holds(kind, y):
    model = kind(DecisionTreeRegressor(max_depth=4, monotonic_cst=[-1, 0, 0, 0]), n_estimators=20).fit(X, y)
    raw = model.decision_function if y is TWO else model.predict
    assert (raw(X + np.eye(4)[0]) <= raw(X)).all()


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (LogitBoostClassifier(tree.DecisionTreeClassifier()), (X, TWO), "must be a regressor"),
        (LogitBoostClassifier("linear"), (X, TWO), "'estimator' parameter"),
        (LogitBoostClassifier(), (X, 0 * TWO), "1 class"),
        (L2BoostRegressor(), (X, X), "1d array"),
        (L2BoostRegressor(Ridge(), categorical_features=[0]), (X, Y), "is for boosted trees"),
        (L2BoostRegressor(Ridge(), device="cuda"), (X, Y), "only on the CPU"),
        (L2BoostRegressor("linear"), (pd.DataFrame(X).astype("category"), Y), "no categorical"),
        (L2BoostRegressor("linear"), (sparse.csr_array(np.where(X == 3, np.nan, X)), Y), "NaN"),
        (L2BoostRegressor("linear", learning_rate=2.0), (X, Y), "diverges"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("learner", [None, OtherTree(max_depth=1)])
def test_a_narrow_integer_counts_rounds(learner):
    assert LogitBoostClassifier(learner, n_estimators=np.int8(43)).fit(X, THREE).estimators_.shape == (43, 3)


@pytest.mark.parametrize("power", [-1070, -1000, 1015])
@pytest.mark.parametrize("learner", [DecisionTreeRegressor(min_samples_leaf=10), LinearRegression()])
def test_the_weights_scale_changes_nothing(learner, power):
    model, weight = LogitBoostClassifier(learner, n_estimators=5, random_state=0), np.ceil(WEIGHT * 4)
    expected = model.fit(X, THREE, weight).predict_proba(X)
    assert_allclose(model.fit(X, THREE, np.ldexp(weight, power)).predict_proba(X), expected)


@pytest.mark.parametrize("huge", [1.0, 1e7, 1e7 + 0.5])
def test_default_leaves_hold_ten_rows_beside_any_weight(huge):
    x = np.arange(200.0)[:, None]
    weight = np.append(huge, np.ones(199))
    model = L2BoostRegressor(n_estimators=1).fit(x, x[:, 0] > 196, weight)
    assert np.count_nonzero(model.predict(x) == model.predict(x[-1:])) == 10
