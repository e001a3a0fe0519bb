"""AdaBoost against its papers and scikit-learn, and on awkward input."""

import copy
import inspect
import pickle
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import estimator_checks

import fastboost
from fastboost import AdaBoostClassifier, AdaBoostRegressor
from fastboost.adaboost import votes
from fastboost_kernels.cpu import ballots

KINDS = [AdaBoostClassifier, AdaBoostRegressor]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 4)).astype(np.float32).astype(float)
Y = np.sin(2 * X[:, 0]) + X[:, 1] + RNG.normal(0, 0.4, 200)
WEIGHT = RNG.uniform(0.5, 2, 200)
MISSES = {"linear": lambda r: r, "square": np.square, "exponential": lambda r: 1 - np.exp(-r)}


def labels(n_classes):
    return np.digitize(Y, np.quantile(Y, np.linspace(0, 1, n_classes + 1)[1:-1] ** 0.8))


def target_of(kind):
    return labels(3) if kind is AdaBoostClassifier else Y


def answers(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


def best_stump(X, y, weight):
    """Its predictions of the rows, by trying every split for the least Gini impurity."""
    by_class = np.eye(y.max() + 1)[y] * weight[:, None]
    sides = np.concatenate([column <= np.unique(column)[:-1, None] for column in X.T])
    left, right = sides @ by_class, ~sides @ by_class
    best = ((left**2).sum(1) / left.sum(1) + (right**2).sum(1) / right.sum(1)).argmax()
    return np.where(sides[best], left[best].argmax(), right[best].argmax())


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 1.0), (2, 0.3), (3, 1.0), (5, 0.7)])
def test_samme_round_by_round(n_classes, rate):
    y, weight, tally = labels(n_classes), WEIGHT / WEIGHT.sum(), np.zeros((len(X), n_classes))
    model = AdaBoostClassifier(n_estimators=25, learning_rate=rate).fit(X, y, WEIGHT)
    assert len(model) == 25
    for number, staged in enumerate(model.staged_predict(X)):
        predicted = best_stump(X, y, weight)
        error = weight[predicted != y].sum()
        say = rate * np.log((1 - error) / error * (n_classes - 1))
        weight *= np.exp(say * (predicted != y))
        weight /= weight.sum()
        tally[np.arange(len(X)), predicted] += say
        assert_array_equal(model[number].predict(X), predicted)
        assert_allclose([model.estimator_errors_[number], model.estimator_weights_[number]], [error, say])
        assert_array_equal(staged, tally.argmax(axis=1))


@pytest.mark.parametrize("loss", MISSES)
@pytest.mark.parametrize("learner", [None, LinearRegression()])
def test_r2_round_by_round(loss, learner):
    model = AdaBoostRegressor(learner, n_estimators=12, learning_rate=0.4, loss=loss, random_state=0)
    model.fit(X, Y, WEIGHT)
    weight, each, says = WEIGHT / WEIGHT.sum(), np.array([one.predict(X) for one in model]), []
    assert len(model) > 5
    for number, staged in enumerate(model.staged_predict(X)):
        miss = MISSES[loss](abs(each[number] - Y) / abs(each[number] - Y).max())
        beta = weight @ miss / (1 - weight @ miss)
        says.append(-0.4 * np.log(beta))
        assert_allclose(model.estimator_errors_[number], weight @ miss)
        weight *= beta ** (0.4 * (1 - miss))
        weight /= weight.sum()
        assert_array_equal(
            staged, np.quantile(each[: number + 1], 0.5, 0, method="inverted_cdf", weights=says)
        )
    assert_allclose(model.estimator_weights_[: len(says)], says)
    assert_array_equal(model.predict(X), staged)


@pytest.mark.parametrize("learner", [None, DummyRegressor()])
def test_r2_draws_rows_by_their_weights(learner):
    y = np.tile(np.repeat([0.0, 1.0, 4.0], [14, 5, 1]), 1000)
    weight = 1 + (y == 1.0)
    model = AdaBoostRegressor(learner, n_estimators=4, learning_rate=0.5, random_state=0)
    model.fit(np.zeros((len(y), 1)), y, weight)
    assert len(model) > 1
    for one, say in zip(model, model.estimator_weights_, strict=False):
        mean = one.predict([[0.0]])[0]
        assert mean == pytest.approx(np.average(y, weights=weight), abs=0.05)
        weight = weight * np.exp(say * abs(y - mean) / abs(y - mean).max())


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "learner",
    [
        None,
        tree.DecisionTreeClassifier(max_depth=2, criterion="entropy", min_samples_leaf=0.15),
        tree.DecisionTreeClassifier(max_depth=1, class_weight={"a": 1.2, "b": 0.9}),
        tree.DecisionTreeClassifier(max_depth=1, class_weight="balanced"),
        GaussianNB(),
    ],
)
def test_equals_scikit_learn(learner, n_classes):
    y, fresh = np.array(list("abcd"))[labels(n_classes)], X[::-1, ::-1]
    ours, theirs = (
        kind(learner, n_estimators=8, learning_rate=0.5).fit(X, y, WEIGHT)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, name, 0), getattr(theirs, name, 0), atol=1e-6)
    for name in "decision_function", "predict_proba", "predict_log_proba":
        assert_allclose(getattr(ours, name)(fresh), getattr(theirs, name)(fresh), atol=1e-9)
    for name in "staged_decision_function", "staged_predict_proba":
        assert_allclose(list(getattr(ours, name)(fresh)), list(getattr(theirs, name)(fresh)), atol=1e-9)
    assert_array_equal(ours.predict(fresh), theirs.predict(fresh))
    assert_array_equal(ours[-1].predict(fresh), theirs[-1].predict(fresh))
    assert list(ours.staged_score(X, y, WEIGHT)) == list(theirs.staged_score(X, y, WEIGHT))
    assert isinstance(ours[0], fastboost.DecisionTreeClassifier | GaussianNB)


@pytest.mark.parametrize("n_classes", [2, 3, 9])
@pytest.mark.parametrize("dtype", [np.int64, np.int8, np.float64, ">i8", str])
def test_stages_are_the_shorter_fits(n_classes, dtype):
    y, fresh = (3 - labels(n_classes)).astype(dtype), np.tile(X, (20, 1))
    model = AdaBoostClassifier(n_estimators=110, random_state=0).fit(X, y)
    for n_rounds in 1, 13, 27, 53, 54, 110:  # on both sides of a ballot's end
        short = copy.copy(model).set_params(n_estimators=n_rounds).fit(X, y)
        for name in "decision_function", "predict_proba":
            staged = next(islice(getattr(model, f"staged_{name}")(fresh), n_rounds - 1, None))
            assert_allclose(staged, getattr(short, name)(fresh), atol=1e-12)
        staged = next(islice(model.staged_predict(fresh), n_rounds - 1, None))
        assert_array_equal(staged, short.predict(fresh), strict=True)
    assert_array_equal(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


def expected_failures(estimator):
    if isinstance(estimator, AdaBoostClassifier):
        return {}
    reason = "a round draws as many rows as there are, whatever they weigh"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@estimator_checks.parametrize_with_checks(
    [kind(n_estimators=5) for kind in KINDS], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_signature_and_attributes_extend_scikit_learns(kind):
    replaced = getattr(ensemble, kind.__name__)
    added = {"n_jobs": None, "device": "auto", "verbose": 0, "categorical_features": "from_dtype"}
    assert issubclass(kind, replaced)
    assert kind().get_params() == replaced().get_params() | added
    assert all(f"\n{name} : " in inspect.getdoc(kind) for name in kind().get_params())
    ours, theirs = (one(n_estimators=3).fit(X, target_of(kind)) for one in (kind, replaced))
    assert not [name for name in vars(theirs) if not hasattr(ours, name)]
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(n_estimators=3))
    estimator_checks.check_param_validation(kind.__name__, kind())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("n_rounds", "rate"), [(3000, 1.0), (300, 6.0), (50, 1e6), (50, 1e300), (50, 1e-300)]
)
@pytest.mark.filterwarnings("ignore:Sample weights have reached infinite values")
def test_long_fits_and_extreme_rates(kind, n_rounds, rate):
    model = kind(n_estimators=n_rounds, learning_rate=rate, random_state=0).fit(X, target_of(kind))
    staged = model.staged_predict_proba if kind is AdaBoostClassifier else model.staged_predict
    for values in model.estimator_weights_, model.estimator_errors_, answers(model, X), list(staged(X[:2])):
        assert np.isfinite(values).all()
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_training_error_falls_to_zero():
    model = AdaBoostClassifier(fastboost.DecisionTreeClassifier(max_depth=3), n_estimators=3000)
    assert model.fit(X, labels(2)).score(X, labels(2)) == 1
    assert len(model) == 3000


@pytest.mark.parametrize("kind", KINDS)
def test_a_perfect_learner_is_the_last(kind):
    y = X[:, 2] > 0
    model = kind(n_estimators=3, random_state=0).fit(y[:, None], y)
    assert len(model) == 1
    assert_array_equal([model.estimator_weights_, model.estimator_errors_], [[1, 0, 0], [0, 1, 1]])
    assert_array_equal(model.predict(y[:, None]), y)


def test_a_useless_learner_is_dropped_unless_it_is_a_regressors_first():
    blank, y = np.zeros((40, 1)), np.arange(40) % 2
    for learner in None, DummyClassifier():
        with pytest.raises(ValueError, match="worse than random"):
            AdaBoostClassifier(learner).fit(blank, y)
    constant = DummyClassifier(strategy="constant", constant=0)
    model = AdaBoostClassifier(constant, n_estimators=3, learning_rate=2).fit(blank, np.arange(40) // 30)
    assert len(model) == 1
    assert_allclose([model.estimator_weights_, model.estimator_errors_], [[np.log(9), 0, 0], [0.25, 1, 1]])
    for learner in None, DummyRegressor():
        model = AdaBoostRegressor(learner, n_estimators=2, random_state=0).fit(blank, y)
        assert_array_equal([model.estimator_weights_, model.estimator_errors_], [[0, 0], [1, 1]])
        assert_array_equal(model.predict(blank), model[0].predict(blank))


def test_one_class():
    model = AdaBoostClassifier().fit(X, ["only"] * len(X))
    assert_array_equal(model.predict(X[:2]), ["only"] * 2)
    assert_array_equal([model.predict_proba(X[:2]), model.decision_function(X[:2]) + 1], np.ones((2, 2, 1)))


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2, min_samples_leaf=0.2)),
        AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2, class_weight="balanced")),
        AdaBoostClassifier(LogisticRegression()),
        AdaBoostRegressor(),
        AdaBoostRegressor(LinearRegression()),
    ],
)
def test_rows_of_no_weight_leave_no_trace(model):
    y, is_kept = target_of(type(model)), WEIGHT > 1
    model.set_params(n_estimators=6, random_state=0)
    clean = copy.copy(model).fit(X[is_kept], y[is_kept], WEIGHT[is_kept])
    model.fit(X, np.where(is_kept, y, 10**9), WEIGHT * is_kept)
    assert_allclose(model.estimator_weights_, clean.estimator_weights_, rtol=1e-12)
    assert_array_equal(model.predict(X), clean.predict(X))


@pytest.mark.parametrize("seed", range(12))
def test_any_table_gives_what_the_listed_learners_give(seed, monkeypatch):
    rng, kind = np.random.default_rng(seed), KINDS[seed % 2]
    n_rows, level = int(rng.integers(100, 1500)), "category" if seed % 3 else object
    numbers = np.where(rng.random((n_rows, 3)) < 0.1, np.nan, rng.normal(size=(n_rows, 3)).round(1))
    codes = rng.integers(rng.integers(2, 90), size=n_rows)
    frame = pd.DataFrame(numbers, columns=list("abc")).assign(d=pd.Series(codes.astype(str), dtype=level))
    y = np.nan_to_num(numbers[:, 0]) + np.sin(codes) + rng.normal(0, 0.3, n_rows)
    y = y if kind is AdaBoostRegressor else np.digitize(y, [0, 1][: 1 + seed % 4 // 2])
    learner = type(kind()._default_learner())(
        max_depth=int(rng.integers(1, 6)), splitter=rng.choice(["best", "random"]).item()
    )
    model = kind(learner, n_estimators=20, learning_rate=0.5, random_state=seed).fit(frame, y)
    frame["d"] = frame["d"].astype(object).mask(rng.random(n_rows) < 0.1, "unseen")
    together, size = answers(model, frame), len(pickle.dumps(model))
    stages = getattr(model, "staged_decision_function", model.staged_predict)
    at_once = list(stages(frame))
    assert_array_equal(at_once[-1], together)
    assert_array_equal(answers(model, frame[:1]), together[:1])
    monkeypatch.setattr(votes, "_VALUES_AT_ONCE", 1)
    monkeypatch.setattr(ballots, "_VALUES_AT_ONCE", 7 * n_rows)
    assert_array_equal(list(stages(frame)), at_once)
    importances, listed = model.feature_importances_, model.estimators_
    assert len(pickle.dumps(model)) < 1.05 * size
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), frame), together)
    model.estimators_ = listed
    assert_array_equal(answers(model, frame), together)
    assert_allclose(model.feature_importances_, importances)


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_follow_edits(kind):
    model, short = (kind(n_estimators=n, random_state=0).fit(X, target_of(kind)) for n in (9, 4))
    whole, other = answers(model, X), copy.deepcopy(model)
    del model.estimators_[4:]
    other.estimator_weights_[4:] = 0
    for edited in model, other, pickle.loads(pickle.dumps(model)):
        assert_allclose(answers(edited, X), answers(short, X), atol=1e-12)
    assert not np.allclose(whole, answers(short, X))
    model.estimators_.clear()
    with pytest.raises(ValueError, match="must be a learner"):
        model.predict(X)


@pytest.mark.parametrize("kind", KINDS)
def test_same_bits_at_any_thread_count_and_from_sparse(kind):
    rng = np.random.default_rng(1)
    big = rng.normal(size=(30_000, 6)) * (rng.random((30_000, 6)) < 0.5)
    y = big[:, 0] * 2 + big[:, 1] + rng.normal(size=len(big))
    y = y > 0 if kind is AdaBoostClassifier else y
    one, two = (kind(n_estimators=8, random_state=0, n_jobs=n).fit(big, y) for n in (1, 2))
    assert_array_equal(one.estimator_weights_, two.estimator_weights_)
    assert_array_equal(answers(one, big), answers(two, sparse.csc_array(big)))
    dense, thin = (
        kind(n_estimators=8, random_state=0).fit(form(big[:400]), y[:400])
        for form in (np.array, sparse.coo_array)
    )
    assert_allclose(answers(dense, big[:400]), answers(thin, big[:400]), atol=1e-9)


class Recorder(RegressorMixin, BaseEstimator):
    def __init__(self, answer=0.0):
        self.answer = answer

    def fit(self, X, y):
        self.kind_ = type(X)
        return self

    def predict(self, X):
        assert type(X) is self.kind_
        return np.full(X.shape[0], self.answer)


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csc_matrix, lambda X: X.reshape(-1, 2, 2)])
def test_other_learners_get_x_as_it_was_given(form):
    model = AdaBoostRegressor(Recorder(), n_estimators=2).fit(form(X), Y)
    assert model[0].kind_ is type(form(X))
    assert_array_equal(model.predict(form(X)), 0)


@pytest.mark.parametrize(
    ("kind", "parameters", "arguments", "message"),
    [
        (AdaBoostClassifier, {"estimator": KNeighborsClassifier()}, {}, "doesn't support sample_weight"),
        (AdaBoostClassifier, {"estimator": LinearRegression()}, {}, "not a class"),
        (AdaBoostClassifier, {"estimator": GaussianNB(), "categorical_features": [0]}, {}, "boosted trees"),
        (AdaBoostClassifier, {"estimator": tree.DecisionTreeClassifier(max_depth=-1)}, {}, "max_depth"),
        (AdaBoostClassifier, {}, {"y": Y}, "continuous"),
        (AdaBoostClassifier, {}, {"X": np.where(X > 2, np.inf, X)}, "infinity, in column"),
        (AdaBoostRegressor, {"estimator": Recorder(np.nan)}, {}, "predicted NaN"),
        (AdaBoostRegressor, {"learning_rate": 1.7e308}, {"y": X[:, 0]}, "say overflow"),
        (AdaBoostRegressor, {}, {"y": X}, "1d array"),
        (AdaBoostRegressor, {"estimator": Recorder()}, {"y": X}, "1d array"),
        (AdaBoostRegressor, {}, {"sample_weight": -WEIGHT}, "Negative values"),
        (AdaBoostRegressor, {}, {"sample_weight": 0 * WEIGHT}, "zero"),
    ],
)
def test_a_failed_fit_names_its_cause_and_changes_nothing(kind, parameters, arguments, message):
    model = kind(n_estimators=3).fit(X[:, :2], target_of(kind))
    before, usual = answers(model, X[:, :2]), model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**parameters).fit(**{"X": X, "y": target_of(kind)} | arguments)
    assert_array_equal(answers(model.set_params(**usual), X[:, :2]), before)


def test_unfitted_and_routed():
    with pytest.raises(NotFittedError):
        next(AdaBoostClassifier().staged_predict_proba(X))
    with sklearn.config_context(enable_metadata_routing=True), pytest.raises(NotImplementedError):
        AdaBoostRegressor().fit(X, Y, WEIGHT)


@pytest.mark.parametrize("scale", [2.0**-1070, 1, 2.0**1020])
def test_a_trees_class_weight_may_be_zero_and_of_any_scale(scale):
    def fitted(kind, scale):
        learner = tree.DecisionTreeClassifier(
            max_depth=2, class_weight={0: scale, 1: 0, 2: 2 * scale, 3: scale}
        )
        return kind(learner, n_estimators=4, learning_rate=0.3).fit(X, labels(4), WEIGHT)

    ours, theirs = fitted(AdaBoostClassifier, scale), fitted(ensemble.AdaBoostClassifier, 1)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)
