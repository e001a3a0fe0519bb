"""The GPU predicts the CPU's bits."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_forests import random_forest, random_rows

from fastboost_kernels.cpu.predict import Predictor
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Column, column_table, matrix_table


def check(cuda, forest, table, start, link=Link.RAW):
    shape = table.shape[1], start.shape[-1]
    actual = cuda.predict.Predictor(forest, *shape).predict(table, start, link, 2).get()
    assert_array_equal(actual, Predictor(forest, *shape).predict(table, start, link, 1), strict=True)


@pytest.mark.parametrize("seed", range(24))
def test_random_forests(cuda, seed):
    rng = np.random.default_rng(seed)
    n_levels, width = rng.choice([0, 0, 0, 2, 64, 700], rng.integers(1, 6)), rng.integers(1, 3)
    n_outputs, n_rows = int(width + rng.integers(3)), rng.choice([0, 1, 33, 700])
    forest = random_forest(
        rng, rng.choice([1, 2, 31, 300], seed // 2), n_levels, n_outputs, width, chain=seed % 3 == 0
    )
    start = rng.normal(size=(n_rows, n_outputs) if seed % 2 else n_outputs)
    check(cuda, forest, matrix_table(random_rows(rng, n_rows, n_levels)), start)


@pytest.mark.parametrize(("link", "n_outputs"), [(Link.EXP, 2), (Link.LOGISTIC, 1), (Link.SOFTMAX, 5)])
def test_links(cuda, link, n_outputs):
    rng = np.random.default_rng(0)
    start = rng.normal(size=(300, n_outputs)) * 10.0 ** rng.integers(-3, 4, (300, 1))
    check(
        cuda,
        random_forest(rng, [4] * 5, [0], n_outputs),
        matrix_table(random_rows(rng, 300, [0])),
        start,
        link,
    )


@pytest.mark.parametrize("first", [1.0, 1e-42, -1e-310, 1e300])
def test_values_that_float32_cannot_tell_apart(cuda, first):
    forest = random_forest(np.random.default_rng(0), [2] * 20, [0])
    values = first + np.arange(21) * np.spacing(first)
    forest.threshold[::3] = values[:-1]
    check(cuda, forest, matrix_table(values[:, None]), np.zeros(1))


def test_any_value_in_a_categorical_column(cuda):
    levels = np.array([0, 7, 65_534, 65_536, -1, -0.5, 0.5, 2.0**32, 1e300, np.inf, -np.inf])
    check(
        cuda,
        random_forest(np.random.default_rng(0), [8] * 9, [65_535]),
        matrix_table(levels[:, None]),
        np.zeros(1),
    )


def test_more_columns_than_shared_memory_holds(cuda):
    rng = np.random.default_rng(0)
    X = random_rows(rng, 600, [0] * 400)
    check(cuda, random_forest(rng, [200] * 5, [0] * 400), column_table([*map(Column, X.T)]), np.zeros(1))


def test_a_predictor_leaves_no_work_queued(cuda, monkeypatch):
    stream, launch, events = cuda.xp.cuda.get_current_stream(), cuda.launch.Gpu.launch, []
    watched = SimpleNamespace(synchronize=lambda: (stream.synchronize(), events.append("wait")))
    monkeypatch.setattr(cuda.xp.cuda, "get_current_stream", lambda: watched)
    monkeypatch.setattr(cuda.launch.Gpu, "launch", lambda *given: (launch(*given), events.append("launch")))
    rng = np.random.default_rng(0)
    check(cuda, random_forest(rng, [4], [0]), matrix_table(random_rows(rng, 9, [0])), np.zeros(1))
    assert events == ["wait", "launch", "wait"]


@pytest.mark.parametrize("order", ["C", "F", "strided"])
def test_large_arrays_cross_in_pieces(cuda, monkeypatch, order):
    monkeypatch.setattr(cuda.transfer, "PIECE_BYTES", 1000)
    X = np.random.default_rng(0).normal(size=(999, 7))
    X = X[::-2, 1:] if order == "strided" else X.copy(order)
    assert_array_equal(cuda.transfer.download(cuda.transfer.upload(X, 3), 3), X)
