"""The GPU grows the CPU's trees, bit for bit."""

from contextlib import closing

import numpy as np
import pytest
from jobs import COLUMNS, JOBS, LOSSES, Fit, assert_same_fit, fit, given_derivatives, make_job, random_job

from fastboost_kernels.boosting import LossKind
from fastboost_kernels.forest import concatenate
from fastboost_kernels.tables import Column, column_table, matrix_table

DENSE_JOBS = [name for name in JOBS if "sparse" not in name]


def fit_on_gpu(cuda, job, batches=(1, 2)):
    with closing(cuda.booster.Booster(job, 2)) as booster:
        rounds = []
        for n_rounds in [1] * sum(batches) if job.loss.kind == LossKind.GIVEN else batches:
            if job.loss.kind == LossKind.GIVEN:
                raw = booster.scores().get()[:, : job.training.n_rows]
                booster.give_gradients(*given_derivatives(job.training.y, raw))
            rounds.append(booster.boost(n_rounds))
        forests, losses = zip(*rounds, strict=True)
        np.testing.assert_array_equal(booster.loss(), losses[-1][-1])
        return Fit(concatenate(forests), np.concatenate(losses), booster.scores().get())


@pytest.mark.parametrize("name", DENSE_JOBS)
def test_same_fit_as_the_cpu(cuda, name):
    job = JOBS[name]()
    assert_same_fit(fit_on_gpu(cuda, job), fit(job))


@pytest.mark.parametrize("seed", range(16))
def test_random_mixes_of_options(cuda, monkeypatch, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    columns = rng.choice(list(COLUMNS), pick(2, 4, 7))
    n_levels = np.array([COLUMNS[kind][0] for kind in columns])
    monkeypatch.setattr(cuda.layout, "POOL_BYTES", pick(1, 2**18, 2**31))
    monkeypatch.setattr(cuda.layout, "WAVE_SIZE", pick(3, 1024))
    job = random_job(
        pick(*LOSSES),
        pick(33, 100, 257),
        columns,
        data_seed=seed,
        seed=seed,
        weighted=pick(False, True),
        n_validation=pick(0, 9),
        max_bins=max(pick(31, 32, 255, 256), int(n_levels.max())),
        max_leaves=pick(3, 12, 31, 10**9),
        max_depth=pick(None, 3, 6),
        min_samples_leaf=pick(1, 3),
        l2=pick(0.0, 2.0),
        max_features=pick(1.0, 0.5),
        subsample=pick(1.0, 0.6),
        monotonic=pick(None, rng.integers(-1, 2, len(columns)) * (n_levels == 0)),
        **pick({}, {"max_interacting": 2}, {"interaction_groups": rng.random((2, len(columns))) < 0.6}),
    )
    assert_same_fit(fit_on_gpu(cuda, job, (2,)), fit(job, (2,)))


def test_the_most_levels_take_sorting_room_only_for_the_warps_that_search(cuda):
    rng = np.random.default_rng(0)
    X = rng.choice([0, 1, 40_000, 65_534, np.nan], (200, 1))
    job = make_job(X, np.cos(np.nan_to_num(X.T, nan=2)), n_levels=[65_535], max_bins=65_535, max_leaves=2)
    assert cuda.booster.Booster(job, 1)._fit.level_keys.nbytes == 4 * 2**16 * 8
    assert_same_fit(fit_on_gpu(cuda, job, (1,)), fit(job, (1,)))


@pytest.mark.parametrize("max_leaves", [2, 3, 25, None])
@pytest.mark.parametrize(
    "limit", [("POOL_BYTES", 1), ("WAVE_SIZE", 2), ("_EAGER_CELLS", 0)], ids=lambda x: x[0]
)
def test_scarce_slots_and_narrow_waves_change_nothing(cuda, monkeypatch, limit, max_leaves):
    monkeypatch.setattr(cuda.layout, *limit)
    job = random_job(n_rows=300, columns=("holed", "few_levels", "normal"), max_leaves=max_leaves)
    assert_same_fit(fit_on_gpu(cuda, job), fit(job))


def test_tied_gains_are_broken_as_in_best_first_order(cuda):
    X = (np.arange(256)[:, None] >> np.arange(5) & 1).astype(float)
    y = X @ 2.0 ** np.arange(5)  # all nodes of one depth gain the same
    for max_leaves in 3, 6, 11, 21:
        job = make_job(X, y, max_leaves=max_leaves, min_samples_leaf=1)
        assert_same_fit(fit_on_gpu(cuda, job), fit(job))


def test_whole_weights_among_others(cuda):
    job = random_job("binomial", 400, ("holed", "flag"), weighted=True, subsample=0.8, max_leaves=6)
    job.training.weight[:300] = np.random.default_rng(0).choice([1, 3, 255, 256], 300)
    assert_same_fit(fit_on_gpu(cuda, job), fit(job))


def test_equal_inexact_weights_tie_at_the_median(cuda):
    X = np.random.default_rng(0).normal(size=(8192, 1))
    job = make_job(X, X[:, 0] ** 3, "absolute", weight=np.full(len(X), 0.1), max_leaves=8)
    assert_same_fit(fit_on_gpu(cuda, job), fit(job))


@pytest.mark.parametrize("tile", [16, 8])
def test_gpus_with_less_shared_memory(cuda, monkeypatch, tile):
    gpu = cuda.launch.current_gpu()
    monkeypatch.setattr(
        cuda.booster, "current_gpu", lambda: gpu._replace(shape=gpu.shape._replace(tile=tile))
    )
    job = JOBS["many_columns"](max_leaves=4)
    assert_same_fit(fit_on_gpu(cuda, job), fit(job))


def test_more_rows_than_the_sample_and_than_one_piece(cuda, monkeypatch):
    monkeypatch.setattr(cuda.transfer, "PIECE_BYTES", 2**18)
    job = random_job("binomial", 210_000, ("holed", "flag"), weighted=True, n_validation=50, max_leaves=3)
    assert_same_fit(fit_on_gpu(cuda, job, (1,)), fit(job, (1,)))


@pytest.mark.parametrize("dtype", list("dfqihbQIHB?"))
def test_tables_of_any_dtype_and_layout(cuda, dtype):
    rng = np.random.default_rng(0)
    X = (rng.integers(-100, 100, (200, 6)) * (1e-42 if dtype == "f" else 1)).astype(dtype)[:, ::2]
    job = make_job(X, rng.normal(size=200), max_leaves=4)
    expected = fit(job, (1,))
    lookup = Column(np.arange(200, dtype=np.int16), X[:, 2].astype(float))
    for table in (
        matrix_table(X),
        matrix_table(np.asfortranarray(X)),
        matrix_table(cuda.xp.asarray(X[::-1].copy())[::-1]),
        column_table([Column(X[:, 0]), Column(X[:, 1]), lookup]),
    ):
        assert_same_fit(
            fit_on_gpu(cuda, job._replace(training=job.training._replace(table=table)), (1,)), expected
        )


def test_gradients_that_are_not_finite_are_an_error(cuda):
    job = make_job(np.arange(50.0)[:, None], np.append(np.zeros(49), 1e300))
    with pytest.raises(FloatingPointError):
        fit_on_gpu(cuda, job)


def test_sparse_rows_are_refused_by_name(cuda):
    with pytest.raises(ValueError, match="Sparse X"):
        fit_on_gpu(cuda, JOBS["sparse"]())


def test_huge_gradients_without_hessians_leave_the_scores_alone(cuda):
    with closing(cuda.booster.Booster(random_job("given", 50), 1)) as booster:
        booster.give_gradients(np.full((2, 50), 1e30), np.zeros((2, 50)))
        assert booster.boost(1).forest.value.tolist() == [[0.0], [0.0]]
