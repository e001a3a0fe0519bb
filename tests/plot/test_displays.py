"""Each display's numbers against a plain reference, and against what is drawn."""

import io
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, log_loss, mean_pinball_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, TargetEncoder

import fastboost as fb
from fastboost import plot
from fastboost.plot.text import shown, width_of

matplotlib.use("agg")
X, Y = make_friedman1(200, 5, noise=1, random_state=0)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [12, 17])]
NAMES = ["$ in $US", "_private", r"a\b $\frac{1}{$ \$", "доход", "\N{MATHEMATICAL SCRIPT CAPITAL A}"]
FRAME = pd.DataFrame(X, columns=NAMES)
SEED = {"random_state": 0}
MEMBERS = [(NAMES[0], Ridge()), ("gone", "drop"), (NAMES[1], fb.DecisionTreeRegressor(**SEED))]
curve_of = plot.LearningCurveDisplay.from_estimator
importances_of = plot.ImportanceDisplay.from_estimator
out_of_bag_of = plot.OutOfBagDisplay.from_estimator
weights_of = plot.MemberWeightsDisplay.from_estimator
correlation_of = plot.MemberCorrelationDisplay.from_estimator
parts_of = plot.BiasVarianceDisplay.from_estimator


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def targets_for(model):
    return LABELS if is_classifier(model) else Y


def fitted(model):
    return clone(model).fit(X, targets_for(model))


def ticks(display):
    return [text.get_text() for text in display.ax_.get_yticklabels()]


def test_matplotlib_loads_on_use_and_its_absence_names_the_extra():
    program = (
        "import sys, fastboost; assert 'matplotlib' not in sys.modules; sys.modules['matplotlib'] = None;"
        "fastboost.plot"
    )
    assert (
        'pip install ".[plot]"'
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )


def test_a_recorded_curve_marks_the_best_round_and_the_stop():
    model = fitted(fb.HistGradientBoostingRegressor(early_stopping=True, learning_rate=0.5, **SEED))
    display = curve_of(model)
    assert_array_equal(
        display.lines_["validation"].get_xydata().T, [range(model.n_iter_ + 1), -model.validation_score_]
    )
    assert (display.best_round, display.stopped_at) == (model.validation_score_.argmax(), model.n_iter_)
    assert [line.get_xdata()[0] for line in display.ax_.lines[2:]] == [display.best_round, model.n_iter_]


def test_classic_boostings_validation_curve_is_that_of_its_held_rows():
    model, held = (
        fb.GradientBoostingRegressor(n_iter_no_change=3, subsample=0.7, learning_rate=0.5, **SEED),
        {},
    )
    model.fit(X, Y, monitor=lambda i, _, values: held.update(X=values["X_val"], y=values["y_val"]))
    recorded, staged = curve_of(model), curve_of(model, X_test=held["X"], y_test=held["y"])
    assert_allclose(recorded.curves["validation"], staged.curves["test"])
    assert_array_equal(recorded.curves["out of bag"], model.oob_scores_)
    assert recorded.best_round == staged.best_round < recorded.stopped_at == len(model)


def pinball(y, predicted):
    return np.mean([mean_pinball_loss(y, predicted[:, k], alpha=q) for k, q in enumerate([0.1, 0.8])])


@pytest.mark.parametrize(
    ("model", "method", "metric"),
    [
        (fb.HistGradientBoostingClassifier(max_iter=4), "predict_proba", log_loss),
        (fb.HistGradientBoostingRegressor("quantile", quantile=[0.1, 0.8], max_iter=4), "predict", pinball),
        (fb.AdaBoostClassifier(n_estimators=4), "predict", accuracy_score),
        (fb.LogitBoostClassifier(n_estimators=4), "predict_proba", log_loss),
        (fb.L2BoostRegressor("linear", n_estimators=4), "predict", mean_squared_error),
        (ensemble.GradientBoostingRegressor(n_estimators=4), "predict", mean_squared_error),
    ],
)
def test_staged_curves_are_the_metric_of_each_stage(model, method, metric):
    model, y = fitted(model), targets_for(model)
    display = curve_of(model, X, y, X_test=X[:50], y_test=y[:50])
    assert_allclose(
        display.curves["test"], [metric(y[:50], one) for one in getattr(model, f"staged_{method}")(X[:50])]
    )
    assert display.rounds.tolist() == [1, 2, 3, 4] and display.stopped_at is None


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize(
    "model",
    [
        fb.RandomForestClassifier(**SEED),
        fb.ExtraTreesRegressor(bootstrap=True, **SEED),
        fb.BaggingRegressor(max_features=0.6, **SEED),
        fb.BaggingClassifier(GaussianNB(), max_features=0.6, **SEED),
    ],
)
def test_the_out_of_bag_curve_is_that_of_smaller_fits(model):
    y, display = (
        targets_for(model),
        out_of_bag_of(fitted(model.set_params(n_estimators=20)), X, targets_for(model)),
    )
    for size in 1, 3, 20:
        small = fitted(clone(model).set_params(n_estimators=size, oob_score=True))
        is_judged = np.any([~np.isin(np.arange(len(y)), rows) for rows in small.estimators_samples_], axis=0)
        if is_classifier(model):
            losses = small.classes_[small.oob_decision_function_.argmax(axis=1)] != y
        else:
            losses = (small.oob_prediction_ - y) ** 2
        assert_allclose(display.line_.get_xydata()[size - 1], [size, losses[is_judged].mean()])
        assert display.coverage[size - 1] == is_judged.mean()
    with pytest.raises(ValueError, match="in the same order"):
        out_of_bag_of(small, X[::-1], y[::-1])


def test_out_of_bag_errors_take_text_columns_and_several_outputs():
    frame, y = FRAME.assign(word=LABELS), np.c_[Y > 14, X[:, 0] > 0.5]
    forest = fb.RandomForestClassifier(30, oob_score=True, **SEED).fit(frame, y)
    expected = (forest.oob_decision_function_.argmax(axis=1) != y).mean()
    assert out_of_bag_of(forest, frame, y).errors[-1] == pytest.approx(expected)


def test_importances_of_each_kind_stand_beside_their_names():
    forest = fb.RandomForestRegressor(20, oob_importance=True, **SEED).fit(FRAME, Y)
    shuffled = permutation_importance(forest, FRAME, Y, **SEED).importances_mean
    for display, values in [
        (importances_of(forest, max_bars=3), forest.feature_importances_),
        (importances_of(forest, kind="out_of_bag", max_bars=3), forest.oob_importances_),
        (importances_of(forest, FRAME, Y, max_bars=3, **SEED), shuffled),
    ]:
        drawn = list(zip(display.bars_.datavalues, ticks(display), strict=True))
        assert drawn == sorted(zip(values, NAMES, strict=True), reverse=True)[:3]


def test_a_search_over_a_pipeline_stands_for_its_final_model():
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), fb.RandomForestRegressor(5, **SEED))
    search = GridSearchCV(pipeline, {}, cv=2).fit(FRAME, Y)
    steps, forest = search.best_estimator_[:-1], search.best_estimator_[-1]
    assert importances_of(search).feature_names == list(steps.get_feature_names_out())
    expected = out_of_bag_of(forest, steps.transform(FRAME), Y).errors
    assert_array_equal(out_of_bag_of(search, FRAME, Y).errors, expected)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (fb.VotingRegressor(MEMBERS, weights=[1, 9, 3]), lambda _: [0.25, 0.75]),
        (fb.VotingRegressor(MEMBERS, weights="validation"), lambda model: model.weights_),
        (fb.GreedyEnsembleRegressor(MEMBERS), lambda model: model.weights_),
        (fb.StackingRegressor(MEMBERS, passthrough=True), lambda model: model.final_estimator_.coef_[:2]),
    ],
)
def test_weights_stand_beside_their_members(model, expected):
    display = weights_of(model := fitted(model))
    drawn = dict(zip(ticks(display), display.bars_.datavalues, strict=True))
    assert drawn == dict(zip(NAMES[:2], expected(model), strict=True))


def test_weights_of_numbered_members_and_of_a_stack_of_classes():
    gasen = fitted(fb.GASENRegressor(Ridge(), n_estimators=6, n_generations=2, **SEED))
    assert [
        len(set(bar.get_facecolor()[:3])) > 1 for bar in weights_of(gasen).bars_
    ] == gasen.support_.tolist()
    perfect = fb.AdaBoostClassifier().fit(X, X[:, 0] > 0.5)
    assert weights_of(perfect).weights.tolist() == [1.0]
    members = [("bayes", GaussianNB()), ("line", make_pipeline(StandardScaler(), LogisticRegression()))]
    stack = fitted(fb.StackingClassifier(members, cv=2))
    assert weights_of(stack).weights[1] == pytest.approx(np.trace(stack.final_estimator_.coef_[:, 3:]) / 3)


def test_correlations_are_named_by_member_and_fold():
    vote = fitted(fb.VotingRegressor([*MEMBERS[:2], (NAMES[1], Ridge(50))]))
    display = correlation_of(vote, X, Y)
    assert_allclose(display.im_.get_array(), np.corrcoef(vote.transform(X).T - Y))
    assert ticks(display) == NAMES[:2]
    stack = fitted(fb.StackingRegressor(MEMBERS[:1], cv=2, refit=False))
    assert ticks(correlation_of(stack, X, Y)) == [f"{NAMES[0]}, fold 1", f"{NAMES[0]}, fold 2"]


def test_an_automatic_ensembles_members_are_drawn():
    class AfterThree:
        def on_fit_task_end(self, estimator, context):
            return context.task_id == 2

        def setup(self, estimator, context): ...

        teardown = on_fit_task_begin = setup

    auto = fb.AutoEnsembleRegressor(time_limit=None, **SEED).set_callbacks(AfterThree()).fit(FRAME, Y)
    assert ticks(weights_of(auto)) == ticks(correlation_of(auto, FRAME, Y)) == list(auto.named_estimators_)


def test_bias_and_variance_are_the_diagnostics():
    models, rows = (
        {NAMES[2]: fb.DecisionTreeClassifier(), "bayes": GaussianNB()},
        (X[:150], LABELS[:150], X[150:], LABELS[150:]),
    )
    display = parts_of(models, *rows, n_rounds=5, **SEED)
    expected = [fb.diagnostics.bias_variance(model, *rows, n_rounds=5, **SEED) for model in models.values()]
    assert_array_equal([bars.datavalues for bars in display.bars_.values()], np.transpose(expected))
    assert ticks(display) == list(models)


@pytest.mark.parametrize(
    "display",
    [
        plot.ImportanceDisplay(range(5), NAMES),
        plot.MemberWeightsDisplay(range(5), NAMES),
        plot.MemberCorrelationDisplay(fb.diagnostics.MemberCorrelation(np.eye(5), 0, 0, 0), NAMES),
        plot.BiasVarianceDisplay(dict.fromkeys(NAMES, (3, 2, 1, 1))),
        plot.LearningCurveDisplay([1, 2], dict.fromkeys(NAMES, (2, 1))),
    ],
)
def test_names_are_drawn_as_text_on_the_axes_given(display):
    figure, ax = pyplot.subplots()
    assert display.plot(ax=ax) is display and (display.ax_, display.figure_) == (ax, figure)
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="error"):
        figure.savefig(picture := io.StringIO(), format="svg")  # it would warn of a letter that no font has
    assert all(f">{name}</text>" in picture.getvalue() for name in NAMES)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text("a字\n$ ", max_size=60), max_size=5, unique=True), st.integers(0, 40))
def test_shown_names_fit_on_a_line_and_stay_apart(middles, margin):
    texts = shown(["b" * margin + middle + "b" * margin for middle in middles])
    assert len(set(texts)) == len(texts)
    assert all("\n" not in text and width_of(text) <= 64 for text in texts)


@pytest.mark.parametrize(
    ("draw", "model", "rows", "message"),
    [
        (curve_of, fb.RandomForestRegressor(2), (), "use OutOfBagDisplay"),
        (curve_of, fb.HistGradientBoostingRegressor(max_iter=2), (), "Pass X and y.*early_stopping=True"),
        (curve_of, fb.L2BoostRegressor(n_estimators=2), (X,), "X needs its y"),
        (importances_of, fb.BaggingRegressor(Ridge(), 2), (), "no feature_importances_. Pass X and y"),
        (out_of_bag_of, fb.ExtraTreesRegressor(2), (X, Y), "bootstrap=True"),
        (
            out_of_bag_of,
            fb.RandomForestRegressor(2),
            (X[:50], Y[:50]),
            "rows that every member was fitted on",
        ),
        (out_of_bag_of, fb.RandomForestRegressor(2, oob_pruning=True), (X, Y), "flatter"),
        (out_of_bag_of, fb.AdaBoostRegressor(n_estimators=2), (X, Y), "use LearningCurveDisplay"),
        (weights_of, fb.RandomForestRegressor(2), (), "no weights of their own"),
        (weights_of, fb.StackingRegressor(MEMBERS, fb.DecisionTreeRegressor()), (), "has no coef_"),
        (correlation_of, fb.AdaBoostRegressor(n_estimators=2), (X, Y), "does not average"),
    ],
)
def test_what_is_missing_is_named_and_leaves_no_figure(draw, model, rows, message):
    with pytest.raises(ValueError, match=message):
        draw(fitted(model), *rows)
    if len(rows) != 1:
        with pytest.raises(NotFittedError):
            draw(model, *rows)
    assert not pyplot.get_fignums()


def test_counts_of_splits_are_not_called_a_share_of_the_gain():
    booster = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=3, verbose=-1).fit(X, Y)
    assert importances_of(booster).measure == "importance"


def test_names_reach_through_a_pipeline_in_a_pipeline():
    inner = make_pipeline(PolynomialFeatures(1, include_bias=False), fb.DecisionTreeRegressor())
    assert importances_of(make_pipeline(StandardScaler(), inner).fit(FRAME, Y)).feature_names == NAMES


def test_target_codes_cannot_flatter_the_out_of_bag_error():
    model = make_pipeline(TargetEncoder(), fb.RandomForestRegressor(3)).fit(X.round(2), Y)
    with pytest.raises(ValueError, match="TargetEncoder"):
        out_of_bag_of(model, X.round(2), Y)


def test_a_nameless_scorer_gives_a_score():
    model = fb.GradientBoostingRegressor(n_estimators=2).fit(X, Y)
    assert (
        curve_of(model, X, Y, scoring=lambda stage, X, y: -abs(stage.predict(X) - y).max()).measure == "score"
    )
