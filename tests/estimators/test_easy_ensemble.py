"""EasyEnsemble: its bags, its members, and probabilities at the real class balance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import ensemble, tree
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss, recall_score
from sklearn.utils import estimator_checks

from fastboost import AdaBoostClassifier, EasyEnsembleClassifier
from fastboost.adaboost.calibration import calibrate, folds
from fastboost.adaboost.undersampling import plan_undersampling


def normals(counts, seed=0, gap=1.5):
    """Rows, classes, and Bayes' probabilities. Class k is centred on axis k."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = (rng.normal(size=(len(y), 4)) + gap * np.eye(4)[y]).astype(np.float32)
    return X, y, special.softmax(gap * X[:, : len(counts)] + np.log(counts), axis=1)


def easy(n_estimators=3, estimator=None, **parameters):
    return EasyEnsembleClassifier(n_estimators, estimator, random_state=0, **parameters)


X, Y, _ = normals([300, 40, 100])


@estimator_checks.parametrize_with_checks([easy(2, AdaBoostClassifier(n_estimators=5))])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_names_and_parameters_are_checked():
    estimator_checks.check_dataframe_column_names_consistency("EasyEnsembleClassifier", easy())
    estimator_checks.check_param_validation("EasyEnsembleClassifier", easy())


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("auto", [40, 40, 40]),
        ("all", [40, 40, 40]),
        ("majority", [40, 40, 100]),
        ("not majority", [300, 40, 40]),
        ({"a": 77, "b": 5}, [77, 5, 100]),
        (lambda y: {"c": (y == "c").sum() // 2}, [300, 40, 50]),
        (0.3, [133, 40]),
    ],
)
def test_bags(strategy, expected, replacement):
    x, y = X[len(expected) > Y], Y[len(expected) > Y]
    model = easy(sampling_strategy=strategy, replacement=replacement).fit(x, np.array(list("abc"))[y])
    bags = model.estimators_samples_
    assert [np.bincount(y[rows]).tolist() for rows in bags] == [expected] * 3
    assert any(len(set(rows)) < len(rows) for rows in bags) == replacement
    assert not np.array_equal(*bags[:2])


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("member", [ensemble.AdaBoostClassifier(n_estimators=6), LogisticRegression()])
def test_uncorrected_is_the_mean_of_members_fitted_to_the_bags(member, replacement):
    model = easy(3, member, correct_prior=False, replacement=replacement).fit(X, Y)
    shares, decisions = [], []
    for pipeline, rows in zip(model, model.estimators_samples_, strict=True):
        member.fit(X[rows], Y[rows])
        shares.append(member.predict_proba(X))
        decisions.append(member.decision_function(X))
        assert_allclose(pipeline.predict_proba(X), shares[-1], atol=1e-6)
    assert_allclose(model.predict_proba(X), np.mean(shares, axis=0), atol=1e-6)
    assert_allclose(model.predict_log_proba(X), np.log(np.mean(shares, axis=0)), atol=1e-5)
    assert_allclose(model.decision_function(X), np.mean(decisions, axis=0), atol=1e-5)
    assert_array_equal(model.predict(X), np.mean(shares, axis=0).argmax(axis=1))
    assert_array_equal(model.predict(X), model.set_params(correct_prior=True).fit(X, Y).predict(X))


@pytest.mark.parametrize(
    ("counts", "member", "strategy"),
    [
        ([5700, 300], None, "auto"),
        ([300, 5700], None, 0.25),
        ([5700, 300], AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=4)), "auto"),
        ([5700, 300], AdaBoostClassifier(LogisticRegression(C=1e4), n_estimators=5), "auto"),
        ([5700, 300], RidgeClassifier(), "auto"),
        ([4000, 300, 1000], RidgeClassifier(), "auto"),
        ([4000, 300, 1000], None, "auto"),
        ([4000, 300, 1000], None, "majority"),
        ([4000, 300, 1000], LogisticRegression(), {0: 500, 1: 200}),
    ],
)
def test_probabilities_are_calibrated(counts, member, strategy):
    model = easy(6, member, sampling_strategy=strategy).fit(*normals(counts)[:2])
    fresh, y, truth = normals(4 * np.array(counts), seed=1)
    shares = model.predict_proba(fresh)
    assert_allclose(shares.mean(axis=0), truth.mean(axis=0), rtol=0.25)
    assert log_loss(y, shares) < 1.25 * log_loss(y, truth)
    if strategy == "auto":
        assert np.ptp(recall_score(y, model.predict(fresh), average=None)) < 0.12


def test_noise_that_members_memorise_gives_the_prior():
    model = easy(6, AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=5)))
    shares = model.fit(*normals([1800, 200], gap=0)[:2]).predict_proba(normals([500, 500], 1, gap=0)[0])
    assert_allclose(shares[:, 1], 0.1, atol=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_tiny_classes_and_folds(seed):
    rng = np.random.default_rng(seed)
    counts = rng.choice([1, 2, 3, 5, 30], rng.integers(2, 5))
    x, y, _ = normals(counts, seed, gap=3)
    plan = plan_undersampling("auto", np.arange(len(counts)), y, bool(seed % 2))
    for rest, held in folds(plan, seed):
        assert not set(held) & set(np.concatenate(rest.class_rows))
        assert set(y[rest.draw(seed)]) == set(y)
    shares = easy(2, replacement=bool(seed % 2)).fit(x, y).predict_proba(x)
    assert (shares > 0).all()
    assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize("member", [None, LogisticRegression()])
def test_threads_warm_starts_pickles_and_sparse_change_nothing(member):
    expected = easy(4, member, n_jobs=1).fit(X, Y).predict_proba(X)
    warm = pickle.loads(pickle.dumps(easy(2, member, warm_start=True).fit(X, Y)))
    assert_array_equal(warm.set_params(n_estimators=4).fit(X, Y).predict_proba(X), expected)
    if member is None:
        assert_array_equal(easy(4, n_jobs=2).fit(X, Y).predict_proba(X), expected)
        for form in sparse.csr_array, lambda X: pd.DataFrame(X).astype({0: float}):
            assert_allclose(easy(4).fit(form(X), Y).predict_proba(form(X)), expected)
    with pytest.warns(UserWarning, match="without increasing"):
        warm.fit(X, Y)
    for x, y, message in (X[:, 1:], Y, "3 features"), (X, Y % 2, "lacks the classes"), (X, Y + 1, "not in"):
        with pytest.raises(ValueError, match=message):
            warm.set_params(n_estimators=5).fit(x, y)
    assert_array_equal(warm.predict_proba(X), expected)


def test_categories_are_learned_once():
    codes = np.random.default_rng(0).integers(12, size=600)
    frame, y = pd.DataFrame({"code": codes, "gap": np.where(codes % 2, np.nan, 0)}), np.isin(codes, [3, 8])
    for model, table in (easy(categorical_features=["code"]), frame), (easy(), frame.astype({"code": str})):
        assert_array_equal(model.fit(table, y).predict(table), y)
        assert_array_equal(model.feature_importances_, [1, 0])
        assert_array_equal(model[0].predict(table), y)
        assert len({id(member[-1]._learners.trees().schema) for member in model}) == 1


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({}, 0 * Y, "more than 1 class"),
        ({}, np.column_stack([Y, Y]), "1d array"),
        ({"sampling_strategy": 0.5}, Y, "binary"),
        ({"sampling_strategy": 0.01}, Y == 1, "4000 rows of class False"),
        ({"sampling_strategy": {7: 1}}, Y, "not present"),
        ({"sampling_strategy": {1: 41}}, Y, "41 rows of class 1, which has 40"),
        ({"sampling_strategy": {1: 0}}, Y, "from 1"),
        ({"estimator": AdaBoostClassifier(learning_rate=-1)}, Y, "learning_rate"),
        ({"estimator": LogisticRegression(), "categorical_features": [0]}, Y, "takes none"),
    ],
)
def test_bad_input(parameters, y, message):
    model = easy(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("counts", [[3000, 60], [900, 2, 200, 50]])
@pytest.mark.parametrize("gap", [-2, 0, 1.5, 50])
def test_the_correction_is_at_the_least_of_its_loss(counts, gap):
    X, y, _ = normals(counts, gap=gap)
    scores, n_classes = 1e3 * X[:, : len(counts)].astype(float), len(counts)
    best = calibrate(scores, y, plan_undersampling("auto", np.arange(n_classes), y, False))
    truth, shift = np.eye(n_classes)[y] + 1 / len(y), np.log(counts) - np.log(min(counts))

    def loss(scale, offsets):
        log_shares = special.log_softmax(scale * scores + offsets, axis=1)
        return ((offsets - shift) ** 2).sum() / 2 - (truth * log_shares).sum()

    nearby = [(best.scale * factor, best.offsets) for factor in [1.02, 0.98][: 1 + (gap > 0)]]
    moves = np.eye(n_classes)[shift > 0]
    nearby += [(best.scale, best.offsets + size * move) for size in (-0.02, 0.02) for move in moves]
    assert best.scale > 0
    assert loss(*best) < min(loss(*point) for point in nearby)


@pytest.mark.parametrize("is_boosted", [False, True])
def test_a_members_class_weight_takes_labels_or_numbers(is_boosted):
    X, y, _ = normals([150, 50])

    def shares(class_weight):
        member = tree.DecisionTreeClassifier(max_depth=2, class_weight=class_weight)
        model = easy(2, AdaBoostClassifier(member, n_estimators=3) if is_boosted else member)
        return model.fit(X, np.array(["no", "yes"])[y]).predict_proba(X)

    assert_array_equal(shares({"yes": 9}), shares({1: 9}))
    assert not np.allclose(shares({"yes": 9}), shares(None))
