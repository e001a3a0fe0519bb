"""Speed on one core and on a busy machine, and how long a Ctrl-C waits."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
import timeit

import numpy as np
import pytest

import fastboost as fb

_MEMBERS = [
    ("boosting", fb.HistGradientBoostingRegressor(max_iter=20)),
    ("forest", fb.ExtraTreesRegressor(4)),
]
MODELS = {
    "histogram boosting": fb.HistGradientBoostingRegressor(early_stopping=False),
    "classic boosting": fb.GradientBoostingRegressor(n_estimators=30),
    "one tree": fb.DecisionTreeRegressor(),
    "forest": fb.RandomForestRegressor(4),
    "AdaBoost": fb.AdaBoostRegressor(n_estimators=20),
    "neighbours": fb.KNeighborsRegressor(),
    "stacking": fb.StackingRegressor(_MEMBERS, cv=2),
}


def table(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 8))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(size=n_rows)


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        time.sleep(1)  # the cores are counted once a second
        yield
    finally:
        os.sched_setaffinity(0, cores)
        time.sleep(1)


@contextlib.contextmanager
def busy_machine():
    """Another process spins for each core."""
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for other in others:
            other.kill()
            other.wait()


def test_speed_without_the_cores(report):
    X, y = table(50_000)

    def seconds(*settings):
        """The mean of runs that take turns: a busy machine's scheduler makes a best time a matter of luck."""

        def run(model, n_jobs):
            return timeit.timeit(lambda: model.set_params(n_jobs=n_jobs).fit(X, y).predict(X), number=1)

        times = [[[run(model, n_jobs) for n_jobs in settings] for model in MODELS.values()] for _ in range(7)]
        return np.mean(times[1:], axis=0).T

    with one_core():
        alone, confined = seconds(1, 8)
        confined /= alone
    with busy_machine():
        crowded = np.divide(*seconds(None, 1))
    for name, *figures in zip(MODELS, 1e3 * alone, confined, crowded, strict=True):
        headings = "one thread ms", "one core: n_jobs=8 over 1", "busy: default over n_jobs=1"
        report.add_row(
            "Fit and predict without the cores", {"model": name} | dict(zip(headings, figures, strict=True))
        )


@pytest.mark.parametrize("name", MODELS)
def test_ctrl_c(request, report, name):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start with none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    (X, y), model, delays = table(3_000_000), MODELS[name].set_params(n_jobs=None), []
    model.fit(X[:50_000], y[:50_000]).predict(X[:50_000])
    for seconds in 0.1, 0.4, 1.2:
        timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
        with contextlib.suppress(KeyboardInterrupt):
            due = time.perf_counter() + seconds
            timer.start()
            while True:
                model.fit(X, y).predict(X)
        delays.append(time.perf_counter() - due)
    report.add_row("Ctrl-C on 3,000,000 rows", {"model": name, "longest wait ms": 1e3 * max(delays)})
