"""Classic boosting against Friedman's algorithms and scikit-learn, and what it does around a fit."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import reference_stagewise as reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from fastboost import DecisionTreeRegressor
from fastboost import GradientBoostingClassifier as Classifier
from fastboost import GradientBoostingRegressor as Regressor

RNG = np.random.default_rng(0)
X = RNG.integers(0, 8, (400, 4)).astype(float)
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 16 + RNG.normal(0, 0.4, 400)
TWO, THREE = (Y > 0.9).astype(int), np.digitize(Y, [0.3, 1.3])
WEIGHT = RNG.uniform(0.5, 2, 400)
REGRESSION_LOSSES = "squared_error", "absolute_error", "huber", "quantile"
CLASS_TASKS = [("log_loss", TWO), ("log_loss", THREE), ("exponential", TWO)]
TASKS = [(Regressor, loss, Y) for loss in REGRESSION_LOSSES] + [(Classifier, *task) for task in CLASS_TASKS]
SMOOTH_TASKS = [task for task in TASKS if task[1] not in ("absolute_error", "quantile")]


def raw(model, X=X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def theirs(model):
    kind = getattr(ensemble, type(model).__name__)
    return kind(**{name: getattr(model, name) for name in kind().get_params()})


@estimator_checks.parametrize_with_checks([Classifier(n_estimators=5), Regressor(n_estimators=5)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_parameters_are_scikit_learns(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind(n_estimators=2))
    estimator_checks.check_param_validation(kind.__name__, kind())
    replaced = getattr(ensemble, kind.__name__)
    assert issubclass(kind, replaced)
    assert replaced().get_params().items() < kind().get_params().items()
    public = [name for name, _ in inspect.getmembers(replaced, inspect.isfunction) if name[0] != "_"]
    assert not [name for name in public if getattr(kind, name).__module__ == replaced.__module__]


@pytest.mark.parametrize(("kind", "loss", "y"), TASKS)
def test_each_round_is_friedmans(kind, loss, y):
    model = kind(loss=loss, n_estimators=6, learning_rate=0.3, max_depth=2).fit(X, y, WEIGHT)
    if kind is Regressor:
        stages = model.staged_predict(X)
        expected = reference.friedman_regression(X, y, WEIGHT, loss, 0.9, 0.3, 2)
    else:
        stages = model.staged_decision_function(X)
        expected = reference.friedman_classification(X, y, WEIGHT, loss, 0.3, 2)
    for _ in range(6):
        assert_allclose(last := next(stages), next(expected), atol=1e-7)
    assert_array_equal(last.ravel(), raw(model).ravel())


@pytest.mark.parametrize(("kind", "loss", "y"), SMOOTH_TASKS)
@pytest.mark.parametrize(
    "params",
    [{}, {"max_depth": None, "max_leaf_nodes": 5}, {"min_impurity_decrease": 2e-3, "ccp_alpha": 3e-3}],
)
def test_few_distinct_values_give_scikit_learns_model(kind, loss, y, params):
    ours = kind(loss=loss, n_estimators=8, min_samples_leaf=0.05, **params).fit(X, y, WEIGHT)
    peer = theirs(ours).fit(X, y, WEIGHT)
    assert_allclose(raw(ours), raw(peer), atol=1e-7)
    assert_allclose(ours.train_score_, peer.train_score_, rtol=1e-6)
    assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=1e-6)
    assert ours.apply(X).shape == peer.apply(X).shape
    assert ours.init_.get_params() == peer.init_.get_params()
    assert_allclose(
        *(partial_dependence(model, X, [1, 2], method="recursion").average for model in (ours, peer)),
        atol=1e-6,
    )
    if kind is Classifier:
        assert_allclose(ours.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-7)
        assert_allclose(ours.init_.class_prior_, peer.init_.class_prior_)
        assert_array_equal(list(ours.staged_predict(X)), list(peer.staged_predict(X)))
        assert_allclose(list(ours.staged_predict_proba(X)), list(peer.staged_predict_proba(X)), atol=1e-7)
    else:
        assert_allclose(ours.init_.constant_, peer.init_.constant_)


@pytest.mark.parametrize(("kind", "loss", "y"), TASKS)
def test_members_add_up_to_the_model_and_are_not_saved(kind, loss, y):
    model = kind(loss=loss, n_estimators=5, init="zero", subsample=0.7, random_state=0).fit(X, y)
    saved, members = pickle.dumps(model), model.estimators_
    assert members.shape == (5, model.n_trees_per_iteration_) and type(members[0, 0]) is DecisionTreeRegressor
    steps = np.array([[tree.predict(X) for tree in trees] for trees in members])
    assert_allclose(0.1 * steps.sum(axis=0).T.squeeze(), raw(model), atol=1e-12)
    assert_array_equal(model.apply(X).reshape(400, 5, -1)[:, 3, -1], members[3, -1].apply(X))
    assert members[0, 0].tree_.n_node_samples[0] == 280
    assert len(pickle.dumps(model)) == len(saved)
    assert_array_equal(raw(pickle.loads(saved)), raw(model))
    model.estimators_ = members[:2]
    assert_allclose(0.1 * steps[:2].sum(axis=0).T.squeeze(), raw(model), atol=1e-12)
    with pytest.raises(ValueError, match="its own trees"):
        model.estimators_ = [[Ridge()]]


@pytest.mark.parametrize(("kind", "loss", "y"), TASKS)
@pytest.mark.parametrize("extra", [{}, {"n_iter_no_change": 6, "tol": 0.0}])
def test_warm_start_equals_one_longer_fit(kind, loss, y, extra):
    whole = kind(loss=loss, n_estimators=40, subsample=0.6, max_features=2, learning_rate=0.5, **extra)
    warm = clone(whole.set_params(random_state=1)).set_params(n_estimators=4, warm_start=True).fit(X, y)
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=40).fit(X, y)
    assert_array_equal(raw(warm), raw(whole.fit(X, y)))
    for name in "train_score_", "oob_scores_", "oob_improvement_", "oob_score_":
        assert_array_equal(getattr(warm, name), getattr(whole, name))


def test_out_of_bag_figures_split_the_whole_loss():
    model = Regressor(n_estimators=6, subsample=0.75, random_state=0).fit(X, Y)
    losses = [np.mean((Y - stage) ** 2) for stage in model.staged_predict(X)]
    assert_allclose(0.75 * model.train_score_ + 0.25 * model.oob_scores_, losses)
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert not hasattr(model.set_params(subsample=1.0).fit(X, Y), "oob_score_")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Regressor(init=Ridge()), Y),
        (Classifier(init=LogisticRegression()), THREE),
        (Classifier(init=LogisticRegression(), loss="exponential"), TWO),
        (Classifier(init="zero"), TWO),
    ],
)
def test_init_is_scikit_learns(model, y):
    model.set_params(n_estimators=3, min_samples_leaf=20, warm_start=True).fit(X, y, WEIGHT)
    assert not hasattr(model.init, "coef_")
    peer = theirs(model.set_params(n_estimators=6).fit(X, y, WEIGHT)).fit(X, y, WEIGHT)
    assert_allclose(raw(model), raw(peer), atol=1e-3)


@pytest.mark.parametrize("patience", [1, 3, 10])
def test_early_stopping_follows_scikit_learns_rule(patience):
    losses = []

    def monitor(i, model, values):
        assert values["i"] == i == len(model.estimators_) - 1 and len(values["y_val"]) == 40
        assert_allclose(model.train_score_[i], np.mean((values["y"] - values["raw_predictions"][:, 0]) ** 2))
        losses.append(np.mean((values["y_val"] - model.predict(values["X_val"])) ** 2))

    model = Regressor(
        n_estimators=300, learning_rate=0.3, n_iter_no_change=patience, tol=1e-3, random_state=0
    )
    watched = clone(model).fit(X, Y, monitor=monitor)
    stops = [i for i in range(patience, len(losses)) if losses[i] + 1e-3 >= max(losses[i - patience : i])]
    assert stops == [len(losses) - 1] == [model.fit(X, Y).n_estimators_ - 1]
    assert_array_equal(raw(watched), raw(model))
    assert_array_equal(watched.train_score_, model.train_score_)


def test_tiny_units_do_not_stop_the_fit():
    model = Regressor(n_iter_no_change=3, random_state=0)
    assert model.fit(X, Y * 2.0**-30).n_estimators_ == model.fit(X, Y / 4).n_estimators_ > 20


def test_a_monitor_can_stop_and_a_failed_fit_changes_nothing():
    model = Regressor(warm_start=True).fit(X, Y, monitor=lambda i, *_: i == 6)
    before = raw(model)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, Y, monitor=lambda i, *_: 1 / (i - 9) > 1)
    assert len(model) == len(model.train_score_) == 7
    assert_array_equal(raw(model), before)


@pytest.mark.parametrize(("verbose", "n_lines"), [(1, 12), (2, 26)])
def test_verbose_prints_scikit_learns_table(capsys, verbose, n_lines):
    model = Regressor(n_estimators=25, verbose=verbose, min_samples_leaf=20)
    model.fit(X, Y)
    ours = capsys.readouterr().out.splitlines()
    theirs(model).fit(X, Y)
    assert len(ours) == n_lines
    assert [line[:28] for line in ours] == [line[:28] for line in capsys.readouterr().out.splitlines()]


def test_validation_rows_teach_nothing():
    frame, held = pd.DataFrame({"x": X[:, 0], "word": X[:, 1].astype(str)}), []
    model = Regressor(n_estimators=3, n_iter_no_change=5, random_state=0)
    before = clone(model).fit(frame, Y, monitor=lambda i, _, values: held.append(values["X_val"].index))
    changed, y = frame.copy(), Y.copy()
    changed.loc[held[0], ["x", "word"]], y[held[0]] = [0.3, "0"], 1e6
    for probe in frame, changed:
        assert_array_equal(raw(model.fit(changed, y), probe), raw(before, probe))


@pytest.mark.parametrize("seed", range(14))
def test_form_threads_and_weightless_rows_change_no_bit(seed):
    rng, (kind, loss, _) = np.random.default_rng(seed), TASKS[seed % 7]
    n_rows = int(rng.choice([60, 700, 6000]))
    X = rng.normal(size=(n_rows, 5)) * (rng.random((n_rows, 5)) < 0.6)
    y = X[:, 0] * X[:, 1] + rng.normal(size=n_rows)
    y = y if kind is Regressor else np.digitize(y, [-0.5, 0.5] if seed % 7 == 5 else [0])
    X[rng.random(X.shape) < 0.05] = np.nan
    weight = rng.random(n_rows) * (rng.random(n_rows) < 0.8)
    model = kind(loss=loss, n_estimators=6, min_samples_leaf=0.04, n_jobs=1, random_state=seed)
    model.set_params(subsample=rng.choice([0.5, 1.0]), n_iter_no_change=[None, 2][seed % 2])
    expected = raw(model.fit(X[weight > 0], y[weight > 0], weight[weight > 0]), X)
    assert_array_equal(raw(model.set_params(n_jobs=2).fit(X, y, weight), X), expected)
    assert_allclose(raw(model.fit(sparse.csc_array(X), y, weight), sparse.csr_array(X)), expected, atol=1e-9)


def test_categories_and_missing_values_are_learned():
    words = np.array(["a", "b", "c", "d", None], object)[np.arange(400) % 5]
    labels = np.where(pd.isna(words) | (words == "b"), "yes", "no")
    model = Classifier(n_estimators=20, max_depth=1).fit(pd.DataFrame({"word": words}), labels)
    probe = pd.DataFrame({"word": pd.Categorical(["d", "b", None, "new", "a"])})
    assert model.predict(probe).tolist() == ["no", "yes", "yes", "yes", "no"]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Classifier(loss="exponential"), (X, THREE), "only suitable for a binary"),
        (Classifier(), (X, TWO, TWO), "1 class"),
        (Regressor(), (X, X), "1d array"),
        (Regressor(), (np.where(X == 3, np.inf, X), Y), "infinity, in column 0"),
        (Regressor(learning_rate=1e200), (X, Y), "overflowed"),
        (Regressor(n_iter_no_change=2), (X[:1], Y[:1]), "n_iter_no_change=None"),
        (Regressor(init=KNeighborsRegressor()), (X, Y, WEIGHT), "does not support sample weights"),
        (Regressor(init=make_pipeline(Ridge())), (X, Y, WEIGHT), "does not support sample weights"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("change", "y", "message"),
    [
        ({"n_estimators": 2}, TWO, "larger or equal"),
        ({"loss": "exponential"}, TWO, "cannot change"),
        ({}, THREE, "not in classes_"),
    ],
)
def test_a_warm_start_keeps_its_task(change, y, message):
    model = Classifier(n_estimators=3, warm_start=True).fit(X, TWO)
    with pytest.raises(ValueError, match=message):
        model.set_params(**change).fit(X, y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_each_stage_is_a_shorter_fit(form, monkeypatch):
    monkeypatch.setattr("fastboost_kernels.cpu.predict_stages._LEAVES_AT_ONCE", 4 * len(X))
    model = Classifier(n_estimators=3, init=LogisticRegression(), random_state=0).fit(form(X), THREE)
    stages = list(model.staged_predict_proba(form(X)))
    shorter = [model.set_params(n_estimators=n).fit(form(X), THREE).predict_proba(form(X)) for n in (1, 2, 3)]
    assert_array_equal(stages, shorter)


def test_a_warm_start_goes_on_from_the_rounds_that_were_kept():
    model = Regressor(n_estimators=6, subsample=0.5, warm_start=True, random_state=0).fit(X, Y)
    before, scores = raw(model), model.train_score_
    model.estimators_ = model.estimators_[:2]
    assert_array_equal(raw(model.fit(X, Y)), before)
    assert_array_equal(model.train_score_, scores)


@pytest.mark.parametrize("power", [-1070, -1000, 1015])
@pytest.mark.parametrize(("kind", "loss", "y"), TASKS)
def test_the_weights_scale_changes_nothing(kind, loss, y, power):
    weight, model = np.ceil(WEIGHT * 4), kind(loss=loss, n_estimators=5, random_state=0)
    assert_allclose(raw(clone(model).fit(X, y, np.ldexp(weight, power))), raw(model.fit(X, y, weight / 64)))
