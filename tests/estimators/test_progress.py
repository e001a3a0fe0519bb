"""scikit-learn's callbacks and the bar of `verbose`, on every long fit."""

import io
import pickle
import re
import subprocess
import sys
import threading
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastboost as fb
from fastboost.progress.growth import Growth, Stopped
from fastboost.progress.tasks import reported

X, Y = make_friedman1(300, noise=1, random_state=0)
LABELS = np.where(np.quantile(Y, 0.7) < Y, "high", "low")
N = 6
SEED = {"random_state": 0}
MEMBERS = [("trees", fb.RandomForestRegressor(3, **SEED)), ("line", Ridge())]
GROWING = [
    fb.HistGradientBoostingRegressor(max_iter=N, early_stopping=True, subsample=0.7, **SEED),
    fb.HistGradientBoostingClassifier(max_iter=N, **SEED),
    fb.GradientBoostingRegressor(n_estimators=N, subsample=0.7, n_iter_no_change=9, **SEED),
    fb.LogitBoostClassifier(n_estimators=N, **SEED),
    fb.L2BoostRegressor("linear", n_estimators=N),
    fb.L2BoostRegressor(Ridge(), n_estimators=N),
    fb.RandomForestRegressor(N, **SEED),
    fb.ExtraTreesClassifier(N, **SEED),
    fb.BaggingRegressor(n_estimators=N, max_features=0.7, **SEED),
    fb.BaggingRegressor(Ridge(), N, max_features=0.7, **SEED),
    fb.AdaBoostClassifier(n_estimators=N, **SEED),
    fb.AdaBoostRegressor(n_estimators=N, **SEED),
    fb.AdaBoostRegressor(Ridge(), n_estimators=N, **SEED),
    fb.EasyEnsembleClassifier(N, fb.AdaBoostClassifier(n_estimators=4), **SEED),
    fb.EasyEnsembleClassifier(N, GaussianNB(), **SEED),
]
COMBINING = [  # with the most tasks
    (fb.VotingRegressor(MEMBERS), 2),
    (fb.VotingRegressor(MEMBERS, weights="validation", cv=2), 6),
    (fb.StackingRegressor(MEMBERS, cv=2), 7),
    (fb.BlendingRegressor(MEMBERS, **SEED), 3),
    (fb.GreedyEnsembleRegressor(MEMBERS, cv=2), 6),
    (fb.FoldEnsembleRegressor(MEMBERS[0][1], cv=3), 3),
]
EVERY = [*GROWING, *(model for model, _ in COMBINING), fb.GASENRegressor(Ridge(), n_estimators=N, **SEED)]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def fitted(model, *callbacks, **parameters):
    model = clone(model).set_params(**parameters).set_callbacks(*callbacks)
    return model.fit(X, LABELS if is_classifier(model) else Y)


def answers(model):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def sized(model, size):
    return fitted(model, **{"max_iter" if hasattr(model, "max_iter") else "n_estimators": size})


def path_of(context):
    return () if context.parent is None else (*path_of(context.parent), context.task_id)


class Recorder:
    def __init__(self, stop_after=None):
        self.stop_after, self.calls, self.threads, self.models = stop_after, [], set(), []

    def setup(self, estimator, context):
        self.calls.append("setup")

    def teardown(self, estimator, context):
        self.calls.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.calls.append(("begin", path_of(context)))

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.calls.append(("end", path_of(context)))
        self.threads.add(threading.get_ident())
        self.models.append(fitted_estimator)
        return len(self.models) == self.stop_after


class Spreading(Recorder):
    max_propagation_depth = None


def in_order(n_tasks):
    tasks = [(hook, (number,)) for number in range(n_tasks) for hook in ("begin", "end")]
    return ["setup", ("begin", ()), *tasks, ("end", ()), "teardown"]


@each(EVERY)
def test_following_a_fit_changes_nothing_and_silence_is_the_default(model, capsys):
    plain = fitted(model)
    assert capsys.readouterr() == ("", "")
    followed = fitted(model, recorder := Recorder(), verbose=1)
    assert_array_equal(answers(followed), answers(plain))
    n_tasks = len(recorder.models) - 1
    assert n_tasks > 1 and recorder.calls == in_order(n_tasks)
    assert recorder.threads == {threading.get_ident()}
    lines = capsys.readouterr().err.split("\n")
    assert re.fullmatch(
        rf"{type(model).__name__}: 100%\|.*\| \w+ {n_tasks}/{n_tasks}, .* 00:00 left", lines[-2]
    )
    assert "\r" not in "".join(lines)
    assert vars(followed.set_callbacks()).keys() == vars(plain).keys()


@each(GROWING)
def test_each_task_offers_the_model_of_that_size_and_a_stop_keeps_it(model):
    fitted(model, recorder := Recorder())
    for size, offered in enumerate(recorder.models[:-1], 1):
        assert_array_equal(answers(pickle.loads(pickle.dumps(offered))), answers(sized(model, size)))
    stopped = fitted(model, recorder := Recorder(stop_after=2))
    assert recorder.calls == in_order(2)
    assert_array_equal(answers(stopped), answers(sized(model, 2)))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@each([fb.RandomForestRegressor(**SEED), fb.BaggingRegressor(**SEED), fb.BaggingRegressor(Ridge(), **SEED)])
def test_a_stopped_bag_is_scored_out_of_bag_and_can_go_on(model):
    stopped = fitted(model, Recorder(stop_after=5), oob_score=True, n_estimators=12)
    assert stopped.oob_score_ == fitted(model, oob_score=True, n_estimators=5).oob_score_
    stopped.set_callbacks(recorder := Recorder()).set_params(warm_start=True, oob_score=False).fit(X, Y)
    assert recorder.calls == in_order(7)
    assert_array_equal(answers(recorder.models[0]), answers(sized(model, 6)))
    assert_array_equal(answers(stopped), answers(sized(model, 12)))


@each([fb.RandomForestRegressor(400, **SEED), fb.AdaBoostRegressor(n_estimators=400, **SEED)])
def test_trees_grown_on_threads_stop_at_the_same_tree(model):
    rows, targets = make_friedman1(20_000, random_state=0)
    stopped = clone(model).set_params(n_jobs=2).set_callbacks(recorder := Recorder(3)).fit(rows, targets)
    assert recorder.calls == in_order(3) and recorder.threads == {threading.get_ident()}
    assert_array_equal(answers(stopped), answers(model.set_params(n_estimators=3).fit(rows, targets)))
    assert "fastboost" not in {thread.name for thread in threading.enumerate()}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations(range(N)), st.integers(1, N))
def test_trees_are_reported_in_order_however_they_arrive(order, stop_after):
    forest = fitted(fb.RandomForestRegressor(N, **SEED))
    trees = forest._members.trees()
    with reported(forest.set_callbacks(recorder := Recorder(stop_after)), X, Y) as (_, progress):
        progress.expect(N, "tree")
        growth = Growth(progress)
        with pytest.raises(Stopped):
            for number in order:
                growth(number, trees.part(number, number + 1).packed)
    assert recorder.calls == in_order(stop_after)
    assert growth.reported_trees().nodes.tobytes() == trees.part(0, stop_after).packed.nodes.tobytes()


@pytest.mark.parametrize(("model", "most"), COMBINING)
def test_a_combiner_counts_its_fits_and_says_that_it_cannot_stop(model, most, capsys):
    with pytest.warns(UserWarning, match="cannot stop"):
        finished = fitted(model, Recorder(stop_after=1), verbose=1)
    assert f"fit 0/{most}," in capsys.readouterr().err
    assert_array_equal(answers(finished), answers(fitted(model)))


def test_a_stopped_gasen_selects_among_the_members_so_far():
    model = fitted(fb.GASENRegressor(Ridge(), **SEED), Recorder(stop_after=4))
    assert len(model.weights_) == 4 and len(model.estimators_) == model.support_.sum()


def test_a_stopped_automatic_ensemble_mixes_the_members_so_far(capsys):
    model = fitted(fb.AutoEnsembleRegressor(time_limit=600, **SEED), recorder := Recorder(2), verbose=1)
    assert recorder.calls == in_order(2) and len(model.leaderboard_) == 2
    assert model.score(X, Y) > 0.5
    assert "AutoEnsembleRegressor: 100%" in capsys.readouterr().err


@each(EVERY)
def test_an_error_in_a_callback_leaves_the_estimator_as_it_was(model):
    class Failing(Recorder):
        def on_fit_task_end(self, estimator, context):
            raise KeyError("mine")

    model = fitted(model).set_callbacks(failing := Failing())
    before = vars(model).copy()
    with pytest.raises(KeyError, match="mine"):
        model.fit(X[:200], LABELS[:200] if is_classifier(model) else Y[:200])
    assert failing.calls[-1] == "teardown"
    assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before)


def test_early_stopping_ends_the_tasks_and_a_full_warm_start_has_none():
    model = fb.HistGradientBoostingRegressor(early_stopping=True, learning_rate=0.8, warm_start=True, **SEED)
    model = fitted(model, recorder := Recorder())
    assert model.n_iter_ < 100 and recorder.calls == in_order(model.n_iter_)
    model = fitted(fb.GradientBoostingRegressor(n_estimators=2, warm_start=True))
    model.set_callbacks(recorder := Recorder()).fit(X, Y)
    assert recorder.calls == in_order(0)


def test_an_offered_model_holds_nothing_of_an_earlier_fit():
    model = fitted(fb.RandomForestRegressor(30, oob_score=True, **SEED))
    model.set_params(oob_score=False).set_callbacks(recorder := Recorder(1)).fit(X[:, :2], Y)
    assert not hasattr(recorder.models[0], "oob_score_") and recorder.models[0].n_features_in_ == 2


def test_the_scoring_monitor_sees_the_staged_weighted_scores():
    monitor, weight = ScoringMonitor(scoring="neg_mean_squared_error"), np.arange(len(Y)) % 3
    model = fb.GradientBoostingRegressor(n_estimators=N).set_callbacks(monitor).fit(X, Y, weight)
    scores = [row["neg_mean_squared_error"] for row in monitor.get_logs().data if row["task_name"] == "round"]
    assert_allclose(scores, [-np.average((one - Y) ** 2, weights=weight) for one in model.staged_predict(X)])


def test_a_members_own_monitor_logs_all_its_fits_as_one_run():
    monitor = ScoringMonitor(scoring="r2")
    fb.FoldEnsembleRegressor(fb.RandomForestRegressor(2).set_callbacks(monitor), cv=3).fit(X, Y)
    (run,) = monitor.get_logs(select="all")
    assert sum(row["task_name"] == "tree" for row in run.data) == 6


@pytest.mark.parametrize(
    ("model", "n_tasks"),
    [
        (make_pipeline(StandardScaler(), fb.RandomForestRegressor(N)), 1 + 2 + N),
        (GridSearchCV(fb.AdaBoostRegressor(n_estimators=2), {"loss": ["square"]}, cv=2), 1 + 1 + 3 * 3),
        (fb.StackingRegressor(MEMBERS, fb.L2BoostRegressor(n_estimators=2), cv=2), 1 + 7 + 3 * 3 + 2),
        (fb.BaggingRegressor(fb.L2BoostRegressor(n_estimators=2), 3), 1 + 3 * 3),
        (fb.EasyEnsembleClassifier(2, fb.LogitBoostClassifier(n_estimators=2)), 1 + 2 * 3),
    ],
)
def test_callbacks_propagate_and_each_task_is_heard_of_once(model, n_tasks):
    model = fitted(model, recorder := Spreading())
    begun, ended = (
        [call[1] for call in recorder.calls[1:-1] if call[0] == hook] for hook in ("begin", "end")
    )
    assert sorted(begun) == sorted(ended) and len(ended) == len(set(ended)) == n_tasks
    assert b"Spreading" not in pickle.dumps(model.set_callbacks())


def test_the_progress_bar_follows_members_in_other_processes(capsys):
    model = fb.BaggingClassifier(LogisticRegression(), 2, n_jobs=2, **SEED)
    assert_array_equal(answers(fitted(model, ProgressBar())), answers(fitted(model)))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3 and all("100%" in line for line in lines)


def test_a_back_end_that_cannot_stream_results_is_followed_afterwards():
    with joblib.parallel_config("multiprocessing"):
        fitted(fb.BaggingRegressor(Ridge(), N, n_jobs=1), recorder := Recorder())
    assert recorder.calls == in_order(N)


def test_a_terminal_is_drawn_over(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    fitted(fb.AdaBoostClassifier(n_estimators=N), verbose=1)
    assert terminal.getvalue().count("\n") == 1 and f"round {N}/{N}" in terminal.getvalue().split("\r")[-1]


@pytest.mark.parametrize("stream", [None, SimpleNamespace(write=len, flush=int)])
def test_streams_may_be_missing_or_no_files(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(sys, "stdout", stream)
    assert fitted(fb.HistGradientBoostingRegressor(max_iter=N), verbose=2).n_iter_ == N


def test_a_bar_within_a_bar_leaves_no_cursor_codes_in_a_log(capsys):
    fitted(
        fb.FoldEnsembleRegressor(fb.L2BoostRegressor("linear", n_estimators=N, verbose=1), cv=2), verbose=1
    )
    titles = {line.partition(":")[0] for line in capsys.readouterr().err.splitlines()}
    assert titles == {"FoldEnsembleRegressor", "L2BoostRegressor"}


def test_a_program_may_choose_its_start_method_after_a_bar():
    program = (
        "import multiprocessing; from fastboost.progress.bar import Bar;"
        "Bar('', '', 1, 1).close(); multiprocessing.set_start_method('spawn')"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@each([*EVERY, fb.AutoEnsembleRegressor()])
def test_a_bad_verbose_is_named(model):
    with pytest.raises(ValueError, match="verbose"):
        fitted(model, verbose="yes")


def test_an_untimed_search_expects_about_as_many_fits_as_it_makes(capsys):
    model = fb.AutoEnsembleRegressor(time_limit=None, cv=3, verbose=1, **SEED).fit(X[:120], Y[:120])
    expected, *_, made = map(int, re.findall(r"fit \d+/(\d+),", capsys.readouterr().err))
    assert 3 < made / len(model.leaderboard_) <= 4  # three folds, and some refits
    assert made == pytest.approx(expected, rel=0.3)  # so few rows are not stacked
