"""The grid that a fit picks for itself."""

from contextlib import closing

import numpy as np
import pytest
from jobs import JOBS, NUMERIC, make_job

from fastboost_kernels.boosting import Loss, LossKind
from fastboost_kernels.cpu.booster import Booster


def workers_of(job, n_threads):
    with closing(Booster(job, n_threads)) as booster:
        return booster.workers


@pytest.mark.parametrize("name", ["squared", "multinomial", "many_columns", "sparse", "no_features"])
@pytest.mark.parametrize("n_threads", [1, 2, 3, 16])
def test_no_more_workers_than_threads(name, n_threads):
    assert 1 <= len(workers_of(JOBS[name](n_rows=5000), n_threads)) <= n_threads


def test_a_tiny_fit_has_one_worker():
    assert len(workers_of(JOBS["squared"](n_rows=50, columns=NUMERIC), 16)) == 1


def test_many_outputs_on_few_rows_get_a_crew_for_each_thread():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    assert workers_of(make_job(X, X.T.copy(), Loss(LossKind.SQUARED, 8)), 4)[0].n_crews == 4


def test_threads_do_not_multiply_the_per_row_arrays_of_a_large_fit():
    X = np.random.default_rng(0).normal(size=(400_000, 12))
    workers = workers_of(make_job(X, X[:, 0].copy(), max_bins=4000), 16)
    assert len(workers) > 8
    assert len({worker.shard.pairs_address for worker in workers}) == 1
