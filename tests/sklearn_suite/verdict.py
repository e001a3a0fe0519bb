"""A pytest plugin that runs scikit-learn's installed tests on our classes: see `make sklearn-tests`.

A test function counts if it touches an instance of one of our classes, and passes if all of its cases do.
One whose subclass falls back on scikit-learn's engine counts as failed.
"""

import tomllib
from pathlib import Path

import pytest
import sklearn

import fastboost
from fastboost.swap.classes import REPLACED
from fastboost.swap.subclasses import OnSklearn

LEAST_SHARE = 0.85
_BY_CAUSE = tomllib.loads(Path(__file__).with_name("known_failures.toml").read_text())
KNOWN = {function: reason for functions in _BY_CAUSE.values() for function, reason in functions.items()}
touched = set()


def pytest_addoption(parser):
    parser.addoption("--whole", action="store_true", help="All the tests are run, so their share is judged.")


def pytest_configure(config):
    def noting(estimator, name):
        touched.add(type(estimator))
        return object.__getattribute__(estimator, name)

    def refusing(kind, *arguments, **options):
        touched.add(kind)
        pytest.fail(f"{kind.__name__} would run on scikit-learn's engine.")

    for kind in REPLACED:
        kind.__getattribute__ = noting
    OnSklearn.__new__ = refusing
    fastboost.patch_sklearn()
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Verdict(config.getoption("whole")))


def pytest_runtest_logstart():
    touched.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    module = item.path.relative_to(Path(sklearn.__file__).parent).with_suffix("").as_posix()
    module = module.replace("/tests/test_", "/").replace("_hist_gradient_boosting", "hist")
    report.function, report.is_ours = f"{module}::{item.originalname}", bool(touched)
    report.has_failed = report.failed
    if report.failed and report.function in KNOWN:
        report.outcome, report.wasxfail = "skipped", KNOWN[report.function]
    return report


class Verdict:
    def __init__(self, is_whole):
        self.is_whole, self.ours, self.failed = is_whole, set(), set()

    def pytest_runtest_logreport(self, report):
        if report.has_failed:
            self.failed.add(report.function)
        if report.is_ours and (report.has_failed or (report.when == "call" and report.passed)):
            self.ours.add(report.function)

    def complaints(self):
        passed = self.ours - self.failed
        yield from (f"{name} is a known failure, but it passes." for name in sorted(passed & KNOWN.keys()))
        if self.is_whole:
            yield from (f"{name} is a known failure, but did not run." for name in KNOWN.keys() - self.ours)
            if not passed or len(passed) < LEAST_SHARE * len(self.ours):
                yield f"Fewer than {LEAST_SHARE:.0%} pass."

    def pytest_sessionfinish(self, session):
        if any(self.complaints()):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        n_passed, n_ours = len(self.ours - self.failed), len(self.ours)
        share = n_passed / (n_ours or 1)
        terminalreporter.section("fastboost")
        terminalreporter.line(
            f"{n_passed} of the {n_ours} test functions that use our classes pass ({share:.1%})."
        )
        for complaint in self.complaints():
            terminalreporter.line(complaint, red=True)
