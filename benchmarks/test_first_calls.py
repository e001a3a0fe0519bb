"""What a new process waits for: the import, and each family's first fit and prediction."""

import statistics
import subprocess
import sys
import timeit

import pytest

import fastboost

from . import datasets
from .processes import new_process

FAMILIES = [
    "HistGradientBoostingClassifier",
    "RandomForestClassifier",
    "ExtraTreesClassifier",
    "GradientBoostingClassifier",
    "AdaBoostClassifier",
    "KNeighborsClassifier",
]
_IMPORTING = """
import time, numba, sklearn.ensemble, sklearn.neighbors
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def seconds_to_fit_and_predict(family):
    data, model = datasets.load("dense_10k_x20", None), getattr(fastboost, family)()
    calls = (lambda: model.fit(data.X, data.y)), (lambda: model.predict(data.X_test[:10_000]))
    return [timeit.timeit(call, number=1) for call in calls]


@pytest.mark.parametrize("family", FAMILIES)
def test_first_calls(report, family, tmp_path):
    row = {"family": family}
    for state in "empty cache", "filled cache":
        with new_process(NUMBA_CACHE_DIR=str(tmp_path)) as process:
            seconds = process.submit(seconds_to_fit_and_predict, family).result()
        row[f"{state}: fit"], row[f"{state}: predict"] = seconds
    report.add_row("Seconds for a process's first calls", row)


@pytest.mark.parametrize("line", ["import fastboost", f"from fastboost import {', '.join(FAMILIES)}"])
def test_import(report, line):
    runs = [float(subprocess.check_output([sys.executable, "-c", _IMPORTING.format(line)])) for _ in range(3)]
    row = {"import": "the six classes" if "," in line else "the package", "seconds": statistics.median(runs)}
    report.add_row("Importing, after scikit-learn and Numba", row)
