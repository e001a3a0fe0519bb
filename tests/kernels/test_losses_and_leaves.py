"""Derivatives, loss values, their fixed-point range, and refitted leaves."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import JOBS, LOSSES, NUMERIC, fit, make_job, matrix_of
from reference_boosting import check_fit
from reference_losses import derivatives, huber_delta, huber_leaf, mean_loss, weighted_quantile
from reference_predict import predict_reference

from fastboost_kernels.boosting import Loss, LossKind
from fastboost_kernels.cpu.booster import Booster

BUILT_IN = [name for name in LOSSES if name != "given"]


def scattered(name, spread, **options):
    job = JOBS[name](**options)
    return job._replace(
        scores=spread * np.random.default_rng(1).normal(size=(job.loss.n_outputs, job.n_rows))
    )


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("spread", [0, 1, 30])
def test_derivatives(name, spread):
    job, out = scattered(name, spread), np.full((600, 2), np.nan)
    with closing(Booster(job, 1)) as booster:
        (worker,) = booster.workers
        worker.shard.delta = 0.4
        for output in range(job.loss.n_outputs):
            worker.derivatives(worker.shard, output, 3, 590, out)
            expected = np.transpose(derivatives(job.loss, job.training.y, job.scores, output, 0.4))
            np.testing.assert_allclose(out[3:590], expected[3:590], rtol=1e-12, atol=2e-14)
            assert np.isnan(out[:3]).all() and np.isnan(out[590:]).all()


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("spread", [1, 30])
def test_loss_values(name, spread):
    job = scattered(name, spread, n_rows=2500, n_validation=1100, weighted=True)._replace(track_loss=False)
    parts = zip(job.parts, np.split(job.scores, [2500], axis=1), strict=True)
    with closing(Booster(job, 2, (1, 2))) as booster:
        assert booster.loss() == pytest.approx(
            [mean_loss(job.loss, p.y, raw, p.weight) for p, raw in parts], 1e-10
        )


def test_outputs_take_the_targets_in_turn():
    X = matrix_of(JOBS["squared"](columns=NUMERIC))
    job = make_job(X, X[:, [0, 2]].T, Loss(LossKind.QUANTILE, 4, (0.25, 0.25, 0.75, 0.75)), max_leaves=4)
    check_fit(job, fit(job, [1]))


def group_values(y, group, weight=None, loss="squared", grid=(1, 2), **options):
    """What one full step predicts for each group, when the group is the only column."""
    options = {"learning_rate": 1.0, "min_samples_leaf": 1, "min_hessian": 0.0} | options
    forest = fit(make_job(group[:, None] * 1.0, y, loss, weight=weight, **options), [1], grid).forest
    return predict_reference(forest, np.unique(group)[:, None] * 1.0, np.zeros(1))[:, 0]


@pytest.mark.parametrize("n_rows", [400, 200_000])
@pytest.mark.parametrize("huge", ["target", "weight"])
def test_one_huge_row_does_not_flatten_the_others(n_rows, huge):
    group = np.append(np.arange(n_rows) % 4, 4)
    y, weight = group + np.random.default_rng(0).normal(size=len(group)), np.ones(len(group))
    (y if huge == "target" else weight)[-1] = 1e12
    expected = np.bincount(group, y) / np.bincount(group)
    np.testing.assert_allclose(group_values(y, group, weight), expected, rtol=1e-9, atol=1e-3)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_one_huge_weight_leaves_the_others_their_say_in_a_refit(loss):
    rng, group = np.random.default_rng(0), np.arange(300_000) == 0
    weight = np.where(group, 1e12, rng.uniform(0.01, 0.2, len(group)))
    y = np.where(group, 9.0, 10 * weight + rng.exponential(size=len(group)))
    light = y[1:], weight[1:]
    expected = huber_leaf(*light, 9.0) if loss == "huber" else weighted_quantile(*light, 0.5)
    assert group_values(y - 18 * group, group, weight, loss)[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", ["squared", "absolute", "huber"])
@pytest.mark.parametrize(("y_power", "weight_power"), [(400, 0), (-800, 0), (0, 400), (0, -800), (400, -800)])
def test_the_units_of_targets_and_weights_do_not_matter(name, y_power, weight_power):
    job = JOBS[name](weighted=True, min_hessian=0.0)
    rows = job.training._replace(
        y=job.training.y * 2.0**y_power, weight=job.training.weight * 2.0**weight_power
    )
    np.testing.assert_array_equal(fit(job._replace(training=rows)).scores, fit(job).scores * 2.0**y_power)


@pytest.mark.parametrize("n_rows", [65_535, 65_536, 131_071, 262_143])
def test_sums_at_the_top_of_their_range(n_rows):
    top, group = np.nextafter(1, 0), np.arange(n_rows) == 5
    values = group_values(np.where(group, -1.0, 1.0), group, np.full(n_rows, top))
    np.testing.assert_allclose(values, [1, -1], rtol=1e-8)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.floats(-1e300, 1e300) | st.integers(-2, 2), st.integers(1, 4)), min_size=1, max_size=40
    ),
    st.sampled_from([0.5, 0.25, 0.875, 2.0**-30, 0.0, 1.0]),
    st.integers(1, 3),
)
def test_a_quantile_leaf(rows, quantile, n_shards):
    y, weight = np.array(rows, np.float64).T
    (value,) = group_values(
        y, np.zeros(len(y)), weight, Loss(LossKind.QUANTILE, 1, (quantile,)), (1, n_shards)
    )
    assert value == pytest.approx(weighted_quantile(y, weight, quantile), rel=1e-15, abs=1e-320)


@pytest.mark.parametrize("n_rows", [1, 2, 1025, 70_000])
def test_median_and_huber_leaves_of_heavy_tails(n_rows):
    y, ones = np.random.default_rng(0).standard_cauchy(n_rows) ** 3, np.ones(n_rows)
    assert group_values(y, ones, loss="absolute")[0] == np.median(y)
    expected = huber_leaf(y, ones, huber_delta(y, ones, 0.75))
    assert group_values(y, ones, loss="huber")[0] == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("hessian", [0.0, -1.0])
def test_without_curvature_no_step_is_taken(hessian):
    with closing(Booster(JOBS["given"](), 1)) as booster:
        booster.give_gradients(np.full((2, 600), 1e30), np.full((2, 600), hessian))
        assert booster.boost(1).forest.value.tolist() == [[0], [0]]


def test_huber_still_learns_when_most_residuals_are_zero():
    group = np.arange(100) >= 90
    assert group_values(5.0 * group, group, loss="huber").tolist() == [0, 5]
