"""What must never change a model, down to its last bit."""

import hashlib
import itertools
from functools import partial

import numpy as np
import pytest
from jobs import JOBS, LOSSES, assert_same_fit, assert_same_forest, fit, make_job, matrix_of, run
from scipy.sparse import csr_array
from test_predict import by_each_method

from fastboost_kernels.cpu import booster, bundling, sparse_binning
from fastboost_kernels.cpu.booster import Booster
from fastboost_kernels.forest import concatenate
from fastboost_kernels.tables import Column, column_table, matrix_table

GRIDS = [*itertools.product([1, 2, 3], repeat=2), (7, 1), (1, 7), (3, 1, 1, True), (2, 2, 1, True)]
LARGE = {"most_bins", "large_nodes"}


def with_training(job, **fields):
    return job._replace(training=job.training._replace(**fields))


@pytest.mark.parametrize("name", JOBS)
def test_grid(name):
    job = JOBS[name]()
    expected = fit(job, [2])
    for grid in [(2, 1), (1, 3), (2, 2, 1, True)] if name in LARGE else GRIDS:
        assert_same_fit(fit(job, [2], grid), expected)
    assert_same_fit(run(Booster(job, 16), job, [2]), expected)


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("fills_in", [False, True])
def test_dense_or_sparse(monkeypatch, name, fills_in):
    monkeypatch.setattr("fastboost_kernels.cpu.well_filled._FULL_SHARE", 10**6 * fills_in)
    assert_same_fit(fit(JOBS[name](is_sparse=True), grid=(2, 2)), fit(JOBS[name](is_sparse=False)))


@pytest.mark.parametrize(("shape", "n_filled"), [((60, 600), 0), ((600, 4), 3)])
def test_well_filled_columns_are_filled_in_unless_many_and_short(shape, n_filled):
    """Their commonest values are NaN, a negative number and zero."""
    rng = np.random.default_rng(0)
    shares, commonest = np.tile([[0.1, 0.1, 0.3, 0.05], [np.nan, -3, 0, 0]], shape[1] // 4)
    X = np.where(rng.random(shape) < shares, rng.normal(size=shape), commonest)
    y, options = np.nan_to_num(X, nan=1).sum(axis=1), {"n_validation": 9, "min_samples_leaf": 2}
    mixed = Booster(job := make_job(csr_array(X), y, **options), 4, (2, 2))
    assert (mixed._layout.features["stored_rows_address"] == 0).sum() == n_filled
    assert_same_fit(run(mixed, job), fit(make_job(X, y, **options)))


@pytest.mark.parametrize(
    "name", [name for name in JOBS if name not in LARGE and JOBS[name]().loss.n_outputs > 1]
)
@pytest.mark.parametrize("grid", [(1, 1, 2), (1, 1, 7), (2, 2, 2), (2, 1, 2, True)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_crews(name, grid, is_sparse):
    job = JOBS[name](is_sparse=is_sparse)
    assert_same_fit(fit(job, [2, 1], grid), fit(job))


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_rows_in_pieces(monkeypatch, weighted):
    job = JOBS["sparse"](weighted=weighted, n_validation=400)
    expected = fit(job)
    monkeypatch.setattr(sparse_binning, "_LEAST_PIECE", 1)
    assert_same_fit(run(Booster(job, 5), job), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_dense_or_sparse_where_edges_come_from_a_sample(weighted):
    job = partial(
        JOBS["squared"], n_rows=230_000, columns=("holed", "mostly_zero"), weighted=weighted, n_validation=9
    )
    assert_same_fit(fit(job(is_sparse=True)), fit(job(is_sparse=False)))


def test_grid_where_gains_overflow():
    job = JOBS["squared"](columns=("few_levels", "many_levels", "normal"), l2=1e135)
    assert_same_fit(fit(job, grid=(3, 1)), fit(job))


def test_matrix_or_columns():
    job = JOBS["squared"]()
    columns = column_table([Column(values) for values in matrix_of(job).T])
    assert_same_fit(fit(with_training(job, table=columns)), fit(job))


@pytest.mark.parametrize("n_rows", [9000, 70_000])
def test_bundled_or_not(monkeypatch, n_rows):
    job = JOBS["bundled"](n_rows=n_rows)
    bundled = Booster(job, 2, (1, 2))
    monkeypatch.setattr(bundling, "_ROWS_PER_CODE", job.n_rows)
    plain = Booster(job, 1)
    assert bundled.workers[0].tree.features["bin_of_code_address"].any()
    assert not plain.workers[0].tree.features["bin_of_code_address"].any()
    assert_same_fit(run(bundled, job), run(plain, job))


@pytest.mark.parametrize("name", ["unlimited_leaves", "sparse", "large_nodes", "monotonic_quantiles"])
@pytest.mark.parametrize("grid", [(1, 1), (2, 2), (2, 2, 1, True)])
def test_histogram_pool(monkeypatch, name, grid):
    job = JOBS[name](max_leaves=40)
    expected = fit(job)
    monkeypatch.setattr("fastboost_kernels.cpu.grid.POOL_BYTES", 1)
    starved = Booster(job, 4, grid)
    assert starved.workers[0].histograms.n_slots == 4
    assert_same_fit(run(starved, job), expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_batches(monkeypatch, loss):
    job = JOBS[f"weighted_{loss}"](max_features=0.5)
    expected = fit(job, [5])
    assert_same_fit(fit(job, [1, 0, 3, 1], (1, 2)), expected)
    monkeypatch.setattr(booster, "_BATCH_NODES", 50)
    assert_same_fit(fit(job, [5]), expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_warm_start(loss):
    job = JOBS[f"weighted_{loss}"](max_features=0.5)
    first = fit(job, [2])
    rest = fit(job._replace(scores=first.scores, first_round=2), [2])
    assert_same_forest(concatenate([first.forest, rest.forest]), fit(job, [4]).forest)


@pytest.mark.parametrize("name", [*LOSSES, "monotonic", "max_features", "large_nodes", "256_bins"])
def test_row_order(name):
    job = JOBS[name](weighted=True)
    order = np.random.default_rng(0).permutation(job.n_rows)
    table, y, weight = (
        matrix_table(matrix_of(job)[order]),
        job.training.y.take(order, 1),
        job.training.weight[order],
    )
    shuffled, expected = fit(with_training(job, table=table, y=y, weight=weight)), fit(job)
    assert_same_fit(shuffled, expected._replace(scores=expected.scores[:, order]))


@pytest.mark.parametrize("name", [*(f"weighted_{loss}" for loss in LOSSES), "huber", "sparse", "bundled"])
def test_validation_rows(name):
    job = JOBS[name](n_validation=20_000)
    alone, watched = fit(job._replace(validation=None)), fit(job, grid=(1, 2))
    assert_same_forest(watched.forest, alone.forest)
    np.testing.assert_allclose(watched.losses[:, 0], alone.losses[:, 0], rtol=1e-12)


def digests():
    for name, build in JOBS.items():
        job = build()
        forest, losses, scores = fit(job, [2], (1, 2))
        for raw in by_each_method(forest, job.training.table, job.scores[:, 0].copy()):
            np.testing.assert_array_equal(raw, scores.T)
        contents = b"".join(np.nan_to_num(part).tobytes() for part in [*forest, losses, scores])
        yield f"{name}:{hashlib.sha256(contents).hexdigest()}"
