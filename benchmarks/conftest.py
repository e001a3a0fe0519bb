"""What every model family's benchmarks share: the data, the timing rule and the report."""

import os
import time
import timeit
from pathlib import Path

import pytest

from . import datasets
from .report import Report

_REPORT = pytest.StashKey[Report]()


def pytest_addoption(parser):
    default = os.environ.get("FASTBOOST_DATA", Path(__file__).parents[2] / "shared" / "data")
    parser.addoption("--data", type=Path, default=default, help="folder of the real sets' Parquet files")


def pytest_configure(config):
    config.stash[_REPORT] = Report()


def pytest_terminal_summary(terminalreporter, config):
    for line in ("", *config.stash[_REPORT].lines()):
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def report(pytestconfig):
    return pytestconfig.stash[_REPORT]


@pytest.fixture
def source(name, pytestconfig):
    """What `datasets.load` takes, for a test with a `name` parameter."""
    folder = pytestconfig.getoption("data")
    if name in datasets.REAL and not (folder / f"{name}.parquet").exists():
        pytest.skip(f"{folder} has no {name}.parquet")
    return name, folder


@pytest.fixture
def data(source):
    return datasets.load(*source)


@pytest.fixture
def race(benchmark, report, name):
    """Report a call's best time, and return its figures, to be added to. `case` labels the row."""

    def run(title, library, call, rounds, case=None):
        benchmark.group = f"{title}: {case or name}"
        time.sleep(0.1)  # lets the last library's idle threads stop spinning
        benchmark.pedantic(call, rounds=rounds)
        benchmark.extra_info["seconds"] = benchmark.stats["min"]
        report.add_result(title, case or name, library, benchmark.extra_info)
        return benchmark.extra_info

    return run


@pytest.fixture
def best_of(report, name):
    """As `race`, for a test that times several calls. The first round may load kernels."""

    def run(title, library, call, rounds, case=None):
        time.sleep(0.1)
        figures = {"seconds": min(timeit.repeat(call, number=1, repeat=rounds))}
        report.add_result(title, case or name, library, figures)
        return figures

    return run
