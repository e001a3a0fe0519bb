"""Other threads and processes, and too few cores, neither hang a model nor change it."""

import builtins
import os
import pickle
import threading
import warnings

import joblib
import pytest
from families import FAMILIES, THREADED_ROWS, answers, families
from hardships import in_child, on_linux, on_threads
from numpy.testing import assert_equal
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import fastboost
from fastboost import threads
from fastboost_kernels.cpu.team import Team


def fit_and_answer(family, **parameters):
    """Foreign members would get processes for a number of jobs, which take seconds to start."""
    with joblib.parallel_config("threading"):
        return answers(family.fitted(THREADED_ROWS, **parameters), family.table(2000, seed=1)[0])


@pytest.fixture
def team_sizes(monkeypatch):
    sizes, start = [1], Team.__init__
    monkeypatch.setattr(Team, "__init__", lambda team, n: (sizes.append(n), start(team, n))[1])
    monkeypatch.setattr(threads, "_count_during", threads._count_during.__wrapped__)
    return sizes


@pytest.fixture
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    yield
    os.sched_setaffinity(0, cores)


@families()
def test_eight_threads_make_a_loaded_models_first_predictions(family):
    model, tables = family.fitted(), [family.table(n_rows, seed=1)[0] for n_rows in (1, 3000, 7, 200) * 2]
    loaded = pickle.loads(pickle.dumps(model))
    assert_equal(on_threads(lambda n: answers(loaded, tables[n])), [answers(model, X) for X in tables])


@families()
def test_eight_threads_fit_their_own(family):
    def own(number):
        X, y = family.data(300, seed=number % 2)
        return answers(family.made().fit(X, y), X[:50])

    assert_equal(on_threads(own), [own(0), own(1)] * 4)


@pytest.mark.parametrize("model", [fastboost.GASENRegressor(n_estimators=1), FAMILIES["auto"].made()])
def test_fits_that_overlap_leave_the_process_as_it_was(monkeypatch, model):
    """The first to start ends first, while the other still needs its one BLAS thread."""
    first_began, second_began, first_ended, during = (
        threading.Event(),
        threading.Event(),
        threading.Event(),
        [],
    )

    def meet(*_, **__):
        warnings.filterwarnings("ignore", "of this fit")
        if not first_began.is_set():
            first_began.set()
            second_began.wait()
        else:
            second_began.set()
            first_ended.wait()
            during.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return []

    def fit(number):
        number and first_began.wait()
        model.fit(*FAMILIES["auto"].data())
        first_ended.set()

    def overlap():
        on_threads(lambda _: threadpool_limits(2, "blas"), 1)
        before = threadpool_info(), list(warnings.filters)
        on_threads(fit, 2)
        assert (threadpool_info(), warnings.filters) == before
        assert set(during) <= {1}

    monkeypatch.setattr(type(model), "_fit", meet)
    in_child(overlap)


@families()
def test_a_grid_search_on_all_cores(family):
    X, y = family.data(120)
    searches = [
        GridSearchCV(family.made(), {"n_jobs": [None]}, n_jobs=n_jobs, cv=2, refit=False, error_score="raise")
        for n_jobs in (-1, 1)
    ]
    assert_equal(*(search.fit(X, y).cv_results_["mean_test_score"] for search in searches))


@on_linux
@families()
def test_one_core_whether_it_is_known_or_taken_for_eight(monkeypatch, one_core, team_sizes, family):
    """The second is a busy machine: workers that wait for each other seldom run at once."""
    expected = fit_and_answer(family, n_jobs=1)
    assert_equal(fit_and_answer(family, n_jobs=8), expected)
    assert max(team_sizes) == 1
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert_equal(fit_and_answer(family, n_jobs=8), expected)


@families()
@pytest.mark.parametrize(
    "files",
    [{"cpu.max": "50000 100000"}, {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}],
    ids=["cgroup_2", "cgroup_1"],
)
def test_a_cpu_quota_of_one_core_is_kept_to(monkeypatch, tmp_path, team_sizes, family, files):
    def redirected(function):
        def call(path, *arguments, **options):
            path = path.replace("/sys/fs/cgroup", str(tmp_path)) if isinstance(path, str) else path
            return function(path, *arguments, **options)

        return call

    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    X = family.data()[0]
    expected = answers(family.fitted(n_jobs=1), X)
    monkeypatch.setattr(builtins, "open", redirected(open))
    monkeypatch.setattr(os.path, "exists", redirected(os.path.exists))
    assert_equal(answers(family.fitted(), X), expected)
    assert max(team_sizes) == 1
