"""Seeded boosting jobs for the tests of any back end, and ways to run and compare them."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastboost_kernels.boosting import Binning, Growth, Job, Loss, LossKind, Rows
from fastboost_kernels.cpu.booster import Booster
from fastboost_kernels.forest import Forest, concatenate
from fastboost_kernels.tables import matrix_table, sparse_table

LOSSES = {
    "squared": Loss(LossKind.SQUARED),
    "two_targets": Loss(LossKind.SQUARED, 2),
    "absolute": Loss(LossKind.QUANTILE, quantiles=(0.5,), slope=2.0),
    "quantiles": Loss(LossKind.QUANTILE, 3, quantiles=(0.125, 0.5, 0.875)),
    "huber": Loss(LossKind.HUBER, quantiles=(0.75,), reported_deltas=(1.0,)),
    "two_hubers": Loss(LossKind.HUBER, 2, quantiles=(0.75, 0.5), reported_deltas=(1.0, 0.5)),
    "poisson": Loss(LossKind.POISSON),
    "gamma": Loss(LossKind.GAMMA),
    "binomial": Loss(LossKind.BINOMIAL),
    "multinomial": Loss(LossKind.MULTINOMIAL, 3),
    "given": Loss(LossKind.GIVEN, 2),
}

# Each kind of column: its number of levels (0 if numeric), and how to draw it.
COLUMNS = {
    "normal": (0, lambda rng, n: rng.normal(size=n)),
    "holed": (0, lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n))),
    "ordinal": (0, lambda rng, n: rng.integers(-2, 4, n)),
    "flag": (0, lambda rng, n: rng.random(n) < 0.3),
    "mostly_zero": (0, lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.15)),
    "extreme": (0, lambda rng, n: rng.choice([-np.inf, -1e308, -0.0, 0.0, 5e-324, np.inf, np.nan], n)),
    "constant": (0, lambda rng, n: np.full(n, 3.0)),
    "one_or_missing": (0, lambda rng, n: rng.choice([1.0, np.nan], n)),
    "all_missing": (0, lambda rng, n: np.full(n, np.nan)),
    "few_levels": (5, lambda rng, n: rng.choice([0, 1, 2, 4, np.nan], n)),
    "many_levels": (70, lambda rng, n: rng.integers(70, size=n)),
    "wide_levels": (900, lambda rng, n: np.where(rng.random(n) < 0.05, np.nan, rng.integers(900, size=n))),
}
MIXED = tuple(kind for kind in COLUMNS if kind != "wide_levels")
NUMERIC = "normal", "holed", "ordinal", "mostly_zero"


def make_job(
    X, y, loss="squared", *, weight=None, n_validation=0, n_levels=None, max_bins=255, scores=0.0, **growth
):
    """`X` is an array or CSR matrix whose last `n_validation` rows validate; `growth` goes to `Growth`."""
    loss = LOSSES[loss] if isinstance(loss, str) else loss
    table = sparse_table(X) if sparse.issparse(X) else matrix_table(X)
    y, n_training = np.atleast_2d(y).astype(np.float64), X.shape[0] - n_validation

    def rows(start, stop):
        index = np.arange(start, stop, dtype=np.int32) if n_validation else None
        return Rows(
            table, index, y[:, start:stop].copy(), None if weight is None else weight[start:stop].copy()
        )

    return Job(
        training=rows(0, n_training),
        validation=rows(n_training, X.shape[0]) if n_validation else None,
        binning=Binning(max_bins, np.zeros(X.shape[1], np.int64) if n_levels is None else np.array(n_levels)),
        loss=loss,
        growth=Growth(**growth),
        scores=np.zeros((loss.n_outputs, 1)) + scores,
        track_loss=loss.kind != LossKind.GIVEN,
    )


def random_targets(rng, X, loss):
    """Targets that suit the loss, and depend on every column and on where it is missing."""
    n_targets = 1 if loss.kind == LossKind.QUANTILE else loss.n_outputs
    effects = np.sin(2.0 * np.nan_to_num(X, nan=0.7).clip(-1000, 1000))
    signal = rng.normal(size=(n_targets, X.shape[1])) @ effects.T / np.sqrt(X.shape[1])
    signal += 0.3 * rng.normal(size=signal.shape)
    match loss.kind:
        case LossKind.POISSON:
            return rng.poisson(np.exp(signal))
        case LossKind.GAMMA:
            return np.exp(signal)
        case LossKind.BINOMIAL:
            return signal > 0
        case LossKind.MULTINOMIAL:
            return signal.argmax(axis=0)
    return signal


def random_job(
    loss="squared", n_rows=600, columns=MIXED, *, weighted=False, is_sparse=False, data_seed=0, **options
):
    """`n_rows` counts the training rows. `options` go to `make_job`."""
    rng, n_rows = np.random.default_rng(data_seed), n_rows + options.get("n_validation", 0)
    X = np.column_stack([COLUMNS[kind][1](rng, n_rows) for kind in columns]).astype(np.float64)
    y = random_targets(rng, X, LOSSES[loss])
    weight = rng.lognormal(size=n_rows) if weighted else None
    options = {"learning_rate": 0.3, "max_leaves": 12, "min_samples_leaf": 5} | options
    n_levels = [COLUMNS[kind][0] for kind in columns]
    return make_job(
        sparse.csr_array(X) if is_sparse else X, y, loss, weight=weight, n_levels=n_levels, **options
    )


_SIGNS = np.array([1, -1, 1, 0])
_GROUPS = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]], bool)
_SMALL_COLUMNS = ("flag", "ordinal", "few_levels", "one_or_missing", "extreme", "normal") * 2
_WIDE_COLUMNS = ("wide_levels", "ordinal", "holed") + ("normal",) * 9
_SETTINGS = {
    **{name: dict(loss=name) for name in LOSSES},
    **{f"weighted_{name}": dict(loss=name, weighted=True, n_validation=90, subsample=0.7) for name in LOSSES},
    "l2": dict(loss="binomial", l2=3.0, min_hessian=2.0),
    "short_steps": dict(loss="gamma", max_step=0.05),
    "shallow": dict(max_depth=2),
    "unlimited_leaves": dict(n_rows=150, max_leaves=None, min_samples_leaf=1),
    "max_features": dict(loss="multinomial", max_features=0.4, seed=2**63 - 1),
    "monotonic": dict(columns=NUMERIC, monotonic=_SIGNS, l2=0.5),
    "monotonic_with_levels": dict(columns=(*NUMERIC[:3], "many_levels"), monotonic=_SIGNS),
    "monotonic_quantiles": dict(loss="quantiles", columns=NUMERIC, monotonic=_SIGNS, max_leaves=40),
    "monotonic_huber": dict(loss="huber", columns=NUMERIC, monotonic=_SIGNS, max_leaves=40),
    "interaction_groups": dict(columns=NUMERIC, interaction_groups=_GROUPS, max_features=0.7),
    "pairwise": dict(max_interacting=2),
    "two_bins": dict(columns=NUMERIC, max_bins=2),
    "256_bins": dict(columns=NUMERIC, max_bins=256, min_samples_leaf=1),
    "wide_bins": dict(n_rows=3000, columns=_WIDE_COLUMNS, max_bins=1000, n_validation=200),
    "most_bins": dict(n_rows=66_000, columns=("normal", "holed"), max_bins=65_535, min_samples_leaf=1),
    "many_columns": dict(n_rows=200, columns=NUMERIC * 18),
    "bundled": dict(loss="binomial", n_rows=9000, columns=_SMALL_COLUMNS, n_validation=500),
    "large_nodes": dict(n_rows=150_000, columns=("holed", "few_levels", "flag"), weighted=True, max_leaves=6),
    "sparse": dict(loss="binomial", is_sparse=True, n_validation=90, subsample=0.7),
    "sparse_wide": dict(n_rows=2000, columns=_WIDE_COLUMNS[:4], is_sparse=True, max_bins=1000, weighted=True),
    "one_row": dict(loss="huber", n_rows=1, n_validation=1),
    "three_rows": dict(loss="absolute", n_rows=3, min_samples_leaf=1, subsample=0.4),
    "one_leaf": dict(max_leaves=1),
    "no_features": dict(columns=("constant",), n_validation=5),
    "sparse_no_features": dict(columns=("constant",), is_sparse=True),
}

# Every loss and option, and the shapes at the edges. `JOBS[name](**changes)` builds one.
JOBS = {name: partial(random_job, **settings) for name, settings in _SETTINGS.items()}


def matrix_of(job):
    """The training rows, then the validation rows, as a dense array."""
    source = job.training.table.source
    return source.toarray() if sparse.issparse(source) else source


def given_derivatives(y, raw):
    """A loss that no kernel knows, in arithmetic that has the same bits on every machine."""
    residual = raw - y
    return residual / (1.0 + abs(residual)), 1.0 / (1.0 + abs(residual))


class Fit(NamedTuple):
    forest: Forest
    losses: np.ndarray
    scores: np.ndarray


def run(booster, job, batches=(3,)):
    """Boost in batches of these many rounds and close the booster. Its `scores` must be host arrays."""
    with closing(booster):
        rounds = []
        for n_rounds in [1] * sum(batches) if job.loss.kind == LossKind.GIVEN else batches:
            if job.loss.kind == LossKind.GIVEN:
                raw = booster.scores()[:, : job.training.n_rows]
                booster.give_gradients(*given_derivatives(job.training.y, raw))
            rounds.append(booster.boost(n_rounds))
        forests, losses = zip(*rounds, strict=True)
        return Fit(concatenate(forests), np.concatenate(losses), booster.scores().copy())


def fit(job, batches=(3,), grid=(1, 1)):
    """On the CPU."""
    return run(Booster(job, int(np.prod(grid[:3])), grid), job, batches)


def assert_same_forest(actual, expected):
    for name in Forest._fields:
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name, strict=True)


def assert_same_fit(actual, expected):
    assert_same_forest(actual.forest, expected.forest)
    np.testing.assert_array_equal(actual.scores, expected.scores, "scores")
    np.testing.assert_array_equal(actual.losses, expected.losses, "losses")
