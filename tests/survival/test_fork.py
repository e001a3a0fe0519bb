"""A child of `fork` fits and predicts, whatever the parent's other threads were doing."""

import contextlib
import threading

import numpy as np
import pytest
from families import THREADED_ROWS, answers, families
from hardships import in_child
from numba.core import event
from numpy.testing import assert_equal

import fastboost
from fastboost_kernels.cpu.cache import KernelCache
from fastboost_kernels.cpu.compiler import Kernel
from fastboost_kernels.once import cached

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@contextlib.contextmanager
def beside(work):
    thread = threading.Thread(target=work)
    thread.start()
    yield
    thread.join()


@families()
def test_a_fork_after_a_fit_and_during_another(family):
    model, X = family.fitted(THREADED_ROWS), family.table(500, seed=1)[0]
    expected, is_over = answers(model, X), threading.Event()

    def fit_on():
        while not is_over.wait(0.005):
            answers(family.fitted(), X)

    with beside(fit_on):
        try:
            found = in_child(lambda: [answers(model, X), answers(family.fitted(THREADED_ROWS), X)])
        finally:
            is_over.set()
    assert_equal(found, [expected] * 2)


def test_a_fork_while_a_thread_compiles(monkeypatch):
    def twice(x: int) -> int:
        return 2 * x

    class Compiling(event.Listener):
        def on_start(self, _):
            began.set()

        def on_end(self, _): ...

    monkeypatch.setattr("fastboost_kernels.cpu.compiler.KERNELS", [])
    monkeypatch.setattr(KernelCache, "save_overload", lambda *_: None)
    kernel, began = Kernel(twice), threading.Event()
    with event.install_listener("numba:run_pass", Compiling()), beside(kernel.compile):
        began.wait()
        assert in_child(lambda: kernel(21)) == 42


def test_a_fork_while_a_thread_builds_a_cache():
    class Model:
        @cached
        def layout(self):
            if not began.is_set():
                began.set()
                may_end.wait()
            return 42

    model, began, may_end = Model(), threading.Event(), threading.Event()
    with beside(lambda: model.layout):
        began.wait()
        try:
            assert in_child(lambda: model.layout) == 42
        finally:
            may_end.set()


def test_a_fork_while_a_thread_has_its_turn_at_a_ball_tree():
    def metric(a, b):
        if threading.current_thread() is not threading.main_thread() and not began.is_set():
            began.set()
            may_end.wait()
        return abs(a - b).sum()

    X, began, may_end = np.arange(40.0)[:, None], threading.Event(), threading.Event()
    model = fastboost.NearestNeighbors(n_neighbors=1, metric=metric, algorithm="ball_tree", n_jobs=1).fit(X)
    with beside(lambda: model.kneighbors(X)):
        began.wait()
        try:
            assert_equal(in_child(lambda: model.kneighbors(X)[1]), X)
        finally:
            may_end.set()
