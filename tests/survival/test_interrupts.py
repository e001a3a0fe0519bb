"""Ctrl-C ends any call, and no failure leaves half a model. `benchmarks/test_survival.py` times the delay."""

import contextlib
import inspect
import pickle
import signal
import sys
import threading

import joblib
import numpy as np
import pytest
from families import FAMILIES, answers, families, families_with
from hardships import PATIENCE, ctrl_c_after
from llvmlite.binding import ExecutionEngine
from numpy.testing import assert_equal

import fastboost
from fastboost_kernels.cpu.cache import KernelCache
from fastboost_kernels.cpu.compiler import Kernel
from fastboost_kernels.cpu.team import Team


@families(lambda family: family.endless)
@pytest.mark.parametrize("n_jobs", [1, 6])
def test_ctrl_c_ends_a_refit_and_leaves_the_model(monkeypatch, family, n_jobs):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    model, X, large = family.fitted(), family.data()[0], family.table(100_000)
    expected, usual = answers(model, X), {name: model.get_params()[name] for name in family.endless}
    with joblib.parallel_config("threading"), ctrl_c_after(0.06):
        model.set_params(n_jobs=n_jobs, **family.endless).fit(*large)
    model.set_params(n_jobs=None, **usual)
    assert_equal(answers(model, X), expected)
    assert_equal(answers(model.fit(*family.data()), X), expected)


@families()
def test_ctrl_c_ends_a_models_first_answers_and_leaves_it_sound(family):
    model, X = family.fitted(), family.table(100_000)[0]
    expected, loaded = answers(model, X[:300]), pickle.loads(pickle.dumps(model))
    with ctrl_c_after(0.01):
        for _ in range(10_000):
            answers(loaded, X)
    assert_equal(answers(loaded, X[:300]), expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_searches_that_would_take_minutes(n_jobs):
    X = np.random.default_rng(2).normal(size=(50_000, 30))
    near = fastboost.KNeighborsRegressor(p=1.1, n_jobs=n_jobs)
    with joblib.parallel_config("threading"):
        models = near.fit(X, X[:, 0]), fastboost.BaggingRegressor(near, 2, n_jobs=n_jobs).fit(X, X[:, 0])
    for model in models:
        expected = model.predict(X[:3])
        with ctrl_c_after(0.05):
            model.predict(X)
        assert_equal(model.predict(X[:3]), expected)


def test_ctrl_c_within_a_callback_of_llvm_is_not_lost(monkeypatch):
    def twice(x: int) -> int:
        return 2 * x

    def interrupted(engine, module):
        signal.raise_signal(signal.SIGINT)
        return find_module(engine, module)

    monkeypatch.setattr("fastboost_kernels.cpu.compiler.KERNELS", [])
    monkeypatch.setattr(KernelCache, "save_overload", lambda *_: None)
    kernel, find_module = Kernel(twice), ExecutionEngine._find_module_ptr
    with monkeypatch.context() as patch, ctrl_c_after(3600):
        patch.setattr(ExecutionEngine, "_find_module_ptr", interrupted)
        kernel.compile()
    assert kernel(21) == 42


@contextlib.contextmanager
def interrupted_at(number):
    """At this thread's call of that number, among the estimators' own functions. Gives the calls made."""
    calls = []

    def count(frame, kind, _):
        is_ours = frame.f_globals["__name__"].startswith("fastboost.")
        if kind == "call" and is_ours and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            calls.append(frame.f_code.co_name)
            if len(calls) == number and frame.f_code.co_name != "__exit__":
                raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(count)
        try:
            yield calls
        finally:
            sys.setprofile(None)


def check_refits(model, X, y):
    """Wherever one ends, the model is all old or all new."""
    old, pickled = answers(model, X), pickle.dumps(model)
    with interrupted_at(None) as calls:
        model.fit(X, y)
    new = answers(model, X)
    for number in np.linspace(1, len(calls), 8, dtype=int):
        answers(model := pickle.loads(pickled), X)
        attributes = dict(vars(model))
        with interrupted_at(number):
            model.fit(X, y)
        is_old = vars(model).keys() == attributes.keys() and all(
            vars(model)[k] is v for k, v in attributes.items()
        )
        assert_equal(answers(model, X), old if is_old else new)


@families()
def test_a_refit_that_ends_anywhere_leaves_no_half_model(family):
    check_refits(family.fitted(80, n_jobs=1), *family.data(90, seed=1))


@families_with("warm_start")
def test_a_warm_start_that_ends_anywhere_leaves_no_half_model(family):
    more = {"max_iter" if family is FAMILIES["histogram"] else "n_estimators": 6, "warm_start": True}
    check_refits(family.fitted(80, n_jobs=1).set_params(**more), *family.data(90, seed=1))


def test_a_team_that_was_never_closed_takes_its_threads_with_it():
    team, before = Team(3), set(threading.enumerate())
    team.together(abs, 3)
    threads = set(threading.enumerate()) - before
    del team
    for thread in threads:
        thread.join(PATIENCE)
    assert [thread.is_alive() for thread in threads] == [False] * 3
