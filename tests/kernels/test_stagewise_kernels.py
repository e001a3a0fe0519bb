"""The kernels of classic boosting and AdaBoost: their sums, their bits, and the bounds of their arrays."""

import hashlib
import math
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from test_booster_safety import FencedNumPy
from test_grower_safety import fence_arrays
from tree_cases import contents, cut_at_random, plain_case, random_case

from fastboost_kernels.boosting import Loss, LossKind, Rows
from fastboost_kernels.cpu.packed.predict import PackedPredictor
from fastboost_kernels.cpu.packed.unpack import trees_of, unpack
from fastboost_kernels.cpu.ranks import sieve
from fastboost_kernels.cpu.ranks.adaboost import adaboost
from fastboost_kernels.cpu.ranks.booster import StageBooster
from fastboost_kernels.cpu.reweighting import Reweighter
from fastboost_kernels.cpu.totals import add_up
from fastboost_kernels.forest import LEAF
from fastboost_kernels.growing import Bags, Search
from fastboost_kernels.stagewise import LEAST_WEIGHT, Miss, Reweighting, Stages
from fastboost_kernels.tables import matrix_table, sparse_table

LOSSES = {
    "squared": Loss(LossKind.SQUARED),
    "quantile": Loss(LossKind.QUANTILE, 1, (0.8,)),
    "huber": Loss(LossKind.HUBER, 1, (0.9,)),
    "binomial": Loss(LossKind.BINOMIAL),
    "exponential": Loss(LossKind.EXPONENTIAL),
    "multinomial": Loss(LossKind.MULTINOMIAL, 5),
}
ADABOOST_TASKS = ["squared", "absolute", "binary_gini", "gini", "entropy"]
FITS = [*(f"stages-{name}" for name in LOSSES), *(f"adaboost-{task}" for task in ADABOOST_TASKS)]
N_ROUNDS = 4


def rows_of(case):
    table = sparse_table(csr_array(case.X)) if case.is_sparse else matrix_table(case.X)
    return Rows(table, None, case.y, case.weight)


def learner_case(rng, task, n_rows, **options):
    case = cut_at_random(rng, random_case(rng, task, n_rows, **options))
    return case.with_rules(n_points=0, prunes_out_of_bag=False, max_depth=int(rng.choice([1, 3, 9])))


def staged_job(rng, name, n_rows, **options):
    """A case, and the rest of its `Stages`."""
    case, loss = learner_case(rng, "squared", n_rows, **options), LOSSES[name]
    is_log_loss = name in ("binomial", "multinomial")
    if is_log_loss or name == "exponential":
        case = case._replace(y=1.0 * (case.y.argsort().argsort() * max(loss.n_outputs, 2) // n_rows))
    n_training = n_rows - rng.choice([0, n_rows // 5]).item()
    return case, {
        "n_training": n_training,
        "loss": loss,
        "scores": np.zeros((loss.n_outputs, 1)),
        "n_in_bag": rng.choice([None, n_training // 2 + 1]),
        "max_response": rng.choice([0, 4.0 * is_log_loss]).item(),
        "seed": int(rng.integers(2**62)),
    }


def boosted(case, rest, n_threads):
    job = Stages(rows_of(case), n_levels=case.n_levels, rules=case.rules, **rest)
    with closing(StageBooster(job, n_threads)) as booster:
        return booster.boost(N_ROUNDS).losses, booster.grown[0]


def adaboosted(case, reweighting, n_threads):
    seeds = np.arange(N_ROUNDS)
    packed, verdicts = adaboost(rows_of(case), case.n_levels, case.rules, reweighting, seeds, n_threads)
    return np.array(verdicts), packed


def jobs(fit, sizes=(1, 2, 33, 700, 2049, 9000), **options):
    kind, name = fit.split("-")
    rng = np.random.default_rng([*fit.encode(), len(options)])
    for n_rows in sizes:
        if kind == "stages":
            yield staged_job(rng, name, n_rows, **options)
            continue
        case = learner_case(rng, name, n_rows, **options)
        reweighting = Reweighting(Miss(rng.integers(1, 4)), 0.5)
        if case.rules.n_classes:
            (n_classes,) = case.rules.n_classes
            factors = 1.5 * rng.integers(4, size=n_classes) + (np.arange(n_classes) == case.y[0, 0])
            reweighting = Reweighting(Miss.WRONG_CLASS, 0.5, n_classes, factors if n_rows % 2 else None)
        yield case, reweighting


def outcome(case, rest, n_threads=1):
    figures, packed = (boosted if isinstance(rest, dict) else adaboosted)(case, rest, n_threads)
    return [np.nan_to_num(figures).tobytes(), *(data for _, data in contents(packed))]


@pytest.mark.parametrize("n", [0, 1, 7, 64, 5000])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e300])
def test_a_total_is_close_and_in_any_order_the_same(n, scale):
    rng = np.random.default_rng(n)
    x = rng.normal(size=n) * scale
    bits = add_up(x, n)
    assert add_up(rng.permutation(x), n) == bits
    assert abs(np.int64(bits).view(np.float64) - math.fsum(x)) <= n * scale * 2.0**-46


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_total_of_anything_not_finite_is_infinite(bad):
    assert np.int64(add_up(np.array([1, bad, 2]), 3)).view(np.float64) == np.inf


@pytest.mark.parametrize("rate", [0.3, 60])
@pytest.mark.parametrize("miss", Miss)
def test_reweighting_is_the_papers(miss, rate):
    rng, n_classes = np.random.default_rng(miss), 2 if miss else 4
    y, weight = 1.0 * rng.integers(4, size=203), rng.uniform(0.1, 2, 203)
    factors = None if miss else rng.uniform(1, 9, 4)
    reweighter = Reweighter(y, weight, Reweighting(miss, rate, n_classes, factors))
    predicted = np.where(rng.random(203) < 0.3, rng.integers(4, size=203), y)
    size = abs(predicted - y) / abs(predicted - y).max()
    loss = [size > 0, size, size**2, 1 - np.exp(-size)][miss]
    error = np.average(loss, weights=weight)
    say = rate * np.log((1 - error) / error * (n_classes - 1))
    assert_allclose(reweighter.update(predicted), [error, say], rtol=1e-12)
    weight = weight * np.exp(say * loss)
    shares = (weight / weight.sum()).clip(LEAST_WEIGHT)
    assert_allclose(reweighter.weight, shares * (1 if miss else factors[y.astype(int)]), rtol=1e-10)


@pytest.mark.parametrize("task", ADABOOST_TASKS)
def test_verdicts_are_those_of_the_trees_own_predictions(task):
    """Rows that were not drawn, or whose class has no weight, included."""
    for case, reweighting in jobs(f"adaboost-{task}", [33, 701, 700]):
        verdicts, packed = adaboosted(case, reweighting, 1)
        reweighter = Reweighter(case.y[0], case.weight, reweighting._replace(class_factors=None))
        for number, verdict in enumerate(verdicts.T):
            predictor = PackedPredictor(trees_of(packed, number, number + 1), case.X.shape[1])
            values = predictor.predict(matrix_table(case.X), 1)
            predicted = values.argmax(axis=1) if case.rules.n_classes else values[:, 0]
            assert_array_equal(reweighter.update(predicted), verdict)


@pytest.mark.parametrize("task", ["squared", "poisson", "absolute"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_regressors_limits_count_repeated_rows(task, is_sparse):
    """Three rows take nearly all the draws, and each can fill a leaf."""
    case = plain_case(np.random.default_rng(0), task, 300, ["normal"])._replace(is_sparse=is_sparse)
    case = case._replace(weight=np.where(np.arange(300) < 3, 1, 1e-9)).with_rules(min_leaf_rows=60)
    _, packed = adaboosted(case, Reweighting(Miss.LINEAR, 1.0), 1)
    forest = unpack(trees_of(packed, 0, 1), case.n_levels).forest
    draws = forest.cover[forest.feature == LEAF]
    assert (len(draws), draws.sum(), draws.min() >= 60) == (3, 300, True)


def test_a_stop_from_outside_ends_adaboost():
    case = plain_case(np.random.default_rng(0), "binary_gini", 300).with_rules(max_depth=1)
    for flag, n_trees in (0, N_ROUNDS), (1, 1):
        reweighting = Reweighting(Miss.WRONG_CLASS, 1.0, stop=np.array([flag]))
        assert adaboosted(case, reweighting, 1)[1].n_trees == n_trees


def test_losses_are_those_of_the_trees_own_predictions():
    for case, rest in jobs("stages-squared", [33, 700, 2049, 5000], weights="fractional"):
        losses, packed = boosted(case, rest | {"n_in_bag": None}, 1)
        raw = 0.1 * N_ROUNDS * PackedPredictor(packed, case.X.shape[1]).predict(matrix_table(case.X), 1)[:, 0]
        halves, is_held = (case.y[0] - raw) ** 2 / 2, np.arange(len(raw)) >= rest["n_training"]
        means = [
            np.average(halves[rows], weights=case.weight[rows]) if rows.any() else np.nan
            for rows in (~is_held, is_held)
        ]
        assert_allclose(losses[-1], [*means, np.nan], rtol=1e-9)


@pytest.mark.parametrize("fit", FITS)
def test_threads_and_sparse_input_change_no_bit(fit):
    for case, rest in jobs(fit, has_levels=False):
        expected = outcome(case._replace(is_sparse=False), rest)
        for n_threads, is_sparse in (2, False), (4, False), (3, True):
            assert outcome(case._replace(is_sparse=is_sparse), rest, n_threads) == expected


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("fit", FITS)
def test_kernels_stay_within_their_arrays(monkeypatch, fit, at_end):
    """A fault here is a crash."""
    cases = list(jobs(fit))
    expected = [outcome(*job) for job in cases]
    fence_arrays(monkeypatch, at_end)
    for module in "ranks.adaboost", "ranks.batches", "ranks.booster", "ranks.sieve", "reweighting":
        monkeypatch.setattr(f"fastboost_kernels.cpu.{module}.np", FencedNumPy(at_end))
    assert [outcome(*job, 3) for job in cases] == expected


def wide_case(seed, n_rows, n_columns):
    """Sparse columns of either sign, with ties, NaN, twins and mirror images; some are empty or full."""
    rng = np.random.default_rng(seed)
    case = plain_case(rng, ["squared", "binary_gini"][seed % 2], n_rows, ["mostly_zero"] * n_columns)
    X = case.X
    X[:, 0::5], X[:, 1::5] = X[:, 0::5].round(), -abs(X[:, 1::5].round(1))
    X[:, 2::20], X[:, 3::20] = X[:, 0::20], -X[:, 0::20]
    X[:, 4], X[:, 9], X[:, 14] = 0, rng.normal(size=n_rows), 1 + abs(X[:, 14])
    X[rng.random(n_rows) < 0.1, 7::10] = np.nan
    case = case._replace(weight=rng.uniform(0.1, 2, n_rows) if seed % 8 in (4, 5) else None)
    return case._replace(bags=Bags(case.bags.seeds, seed // 2 % 2 * n_rows)).with_rules(
        search=[Search.EXACT, Search.FINE][rng.integers(2)],
        max_depth=6,
        max_features=rng.choice([None, n_columns * 2 // 3]),
        min_leaf_rows=int(rng.choice([1, 1, 25])),
        min_leaf_share=rng.choice([0, 0, 0.05]),
        monotonic=rng.integers(-1, 2, n_columns) if seed % 3 == 0 else None,
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_sieve_misses_no_split(monkeypatch, seed):
    is_shared = seed % 5 == 0
    case, sieves, make_sieve = (
        wide_case(seed, *(3000, 400) if is_shared else (500, 200)),
        [],
        sieve.make_sieve,
    )
    expected = contents(case.grow())
    monkeypatch.setattr(sieve, "make_sieve", lambda *given: sieves.append(make_sieve(*given)) or sieves[-1])
    fence_arrays(monkeypatch, at_end=seed % 4 < 2)
    monkeypatch.setattr(sieve, "np", FencedNumPy(seed % 4 < 2))
    assert contents(case._replace(is_sparse=True).grow(3 if is_shared else 1)) == expected
    assert sieves[0].n_blocks >= (sieve._FEWEST_SHARED_BLOCKS if is_shared else 3)


def digests():
    for fit in FITS:
        parts = [data for job in jobs(fit, [2, 33, 700, 2500]) for data in outcome(*job)]
        yield f"{fit}:{hashlib.sha256(b''.join(parts)).hexdigest()}"
    for seed in range(6):
        parts = [data for _, data in contents(wide_case(seed, 500, 200)._replace(is_sparse=True).grow())]
        yield f"sieve:{hashlib.sha256(b''.join(parts)).hexdigest()}"
