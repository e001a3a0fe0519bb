"""Seeded fits for the grower on value ranks."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastboost_kernels.boosting import Rows
from fastboost_kernels.cpu.ranks.bootstrap import Bootstrap
from fastboost_kernels.cpu.ranks.grower import Grower
from fastboost_kernels.growing import Bags, Search, TreeRules
from fastboost_kernels.packed import Criterion
from fastboost_kernels.tables import matrix_table, sparse_table

# The criterion, and each output's number of classes or 0.
TASKS = {
    "squared": (Criterion.SQUARED, [0]),
    "squared_outputs": (Criterion.SQUARED, [0, 0, 0]),
    "poisson": (Criterion.POISSON, [0]),
    "poisson_outputs": (Criterion.POISSON, [0, 0]),
    "absolute": (Criterion.ABSOLUTE, [0]),
    "absolute_outputs": (Criterion.ABSOLUTE, [0, 0]),
    "binary_gini": (Criterion.GINI, [2]),
    "gini": (Criterion.GINI, [5]),
    "many_gini": (Criterion.GINI, [37]),
    "gini_outputs": (Criterion.GINI, [2, 1, 4]),
    "binary_entropy": (Criterion.ENTROPY, [2]),
    "entropy": (Criterion.ENTROPY, [9]),
    "entropy_outputs": (Criterion.ENTROPY, [3, 2]),
}
MONOTONIC_TASKS = ["squared", "poisson", "absolute", "binary_gini", "binary_entropy"]
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "holed": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
    "steps": lambda rng, n: rng.integers(-3, 9, n) / 4,
    "holed_steps": lambda rng, n: rng.choice([*range(7), np.nan], n),
    "flag": lambda rng, n: 1.0 * (rng.random(n) < 0.3),
    "mostly_zero": lambda rng, n: np.where(rng.random(n) < 0.85, 0, rng.normal(size=n)),
    "adjacent": lambda rng, n: 1 + rng.integers(9, size=n) * 2.0**-52,
    "constant": lambda rng, n: np.full(n, rng.choice([0, 3, np.nan])),
    "one_or_missing": lambda rng, n: rng.choice([1, np.nan], n),
}
TARGETS = {
    "plain": lambda rng, y: y,
    "counts": lambda rng, y: np.floor(y),
    "huge": lambda rng, y: y * 1e100,
    "tiny": lambda rng, y: y * 1e-100,
    "offset": lambda rng, y: y + 1e6,
    "outliers": lambda rng, y: np.where(rng.random(len(y)) < 0.03, 1e12, y),
    "skewed": lambda rng, y: y**9,
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "whole": lambda rng, n: 1.0 * rng.integers(1, 5, n),
    "heavy": lambda rng, n: 1.0 * rng.integers(1, 2 ** rng.choice([17, 22, 29]) // n + 2, n),
    "fractional": lambda rng, n: rng.uniform(0.1, 2, n) * rng.choice([1e-60, 1, 1e60]),
    "wild": lambda rng, n: 10 ** rng.uniform(-12, 12, n),
}


class Case(NamedTuple):
    X: np.ndarray
    n_levels: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    rules: TreeRules
    bags: Bags
    is_sparse: bool = False

    def with_rules(self, **rules):
        return self._replace(rules=self.rules._replace(**rules))

    def weight_in(self, tree):
        if self.bags.weights_of:
            return self.bags.weights_of(tree)
        if self.bags.n_draws:
            return Bootstrap(len(self.X), self.weight, self.bags.n_draws).counts(int(self.bags.seeds[tree]))
        return np.ones(len(self.X)) if self.weight is None else self.weight

    def grow(self, n_threads=1):
        table = sparse_table(csr_array(self.X)) if self.is_sparse else matrix_table(self.X)
        with closing(Grower(Rows(table, None, self.y, self.weight), self.n_levels, n_threads)) as grower:
            return grower.grow(self.rules, self.bags)


def plain_case(rng, task, n_rows, columns=("normal", "holed", "steps"), weights="none", targets="plain"):
    """A column is one of `COLUMNS`, or a number of levels."""
    criterion, outputs = TASKS[task]
    n_levels = np.array([0 if isinstance(kind, str) else kind for kind in columns])
    X = np.column_stack(
        [
            np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(n, size=n_rows))
            if n
            else COLUMNS[kind](rng, n_rows)
            for kind, n in zip(columns, n_levels, strict=True)
        ]
    )
    signal = np.sin(np.nan_to_num(X, nan=1)) @ rng.normal(size=(len(columns), len(outputs)))
    scores = signal.T / np.sqrt(len(columns)) + 0.5 * rng.normal(size=(len(outputs), n_rows))
    y = [
        np.floor((np.tanh(score) * 0.499 + 0.5) * n) if n else TARGETS[targets](rng, np.exp(score))
        for score, n in zip(scores, outputs, strict=True)
    ]
    rules, bags = TreeRules(criterion, tuple(n for n in outputs if n)), Bags(rng.integers(2**31, size=1))
    return Case(X, n_levels, np.array(y), WEIGHTS[weights](rng, n_rows), rules, bags)


def random_case(rng, task, n_rows, weights=None, has_levels=True):
    """Anything but pruning and a limit on the leaves."""

    def pick(*options):
        return options[rng.integers(len(options))]

    columns = [pick("normal", *COLUMNS) for _ in range(pick(1, 3, 5, 40 if n_rows < 40 else 4))]
    levels = [pick(1, 2, 7, 90, 5000) for _ in range(pick(0, 0, 2) * has_levels)]
    case = plain_case(rng, task, n_rows, columns + levels, weights or pick(*WEIGHTS), pick(*TARGETS))
    n_columns, seeds = case.X.shape[1], case.bags.seeds
    monotonic = rng.integers(-1, 2, n_columns) * (case.n_levels == 0)
    own = rng.integers(3, size=n_rows) * pick(1.0, 0.3) + (np.arange(n_rows) == 0)
    bags = pick(Bags(seeds), Bags(seeds), Bags(seeds, n_rows), Bags(seeds, weights_of=lambda _: own))
    subset = rng.integers(n_columns, size=(1, n_columns // 2 + 1), dtype=np.int32)
    case = case._replace(bags=bags._replace(columns=pick(None, None, subset)))
    weight = case.weight_in(0)
    impurity = 1 if case.rules.n_classes else np.ptp(case.y[:, weight > 0])
    return case._replace(is_sparse=not levels and pick(False, True)).with_rules(
        search=pick(Search.EXACT, *Search),
        max_features=pick(None, None, 1, 2),
        max_depth=pick(None, None, 2, 7),
        min_split_rows=pick(2, 2, 9),
        min_leaf_rows=pick(1, 1, 2, 5),
        min_leaf_share=pick(0, 0, 0, 0.07),
        min_impurity_decrease=pick(0, 0, 0, 1e-3)
        * impurity ** (1 + (task in ("squared", "squared_outputs"))),
        monotonic=pick(None, monotonic) if task in MONOTONIC_TASKS else None,
        n_points=pick(0, 1, 6) if TASKS[task][1] == [0] else 0,
    )


def cut_at_random(rng, case):
    """Any of the rules that `random_case` leaves out."""
    is_cut = rng.random(3) < 0.25
    return case.with_rules(
        max_leaves=int(rng.integers(2, 300)) if is_cut[0] else None,
        ccp_alpha=1e-4 * is_cut[1],
        prunes_out_of_bag=bool(is_cut[2] and case.bags.n_draws),
    )


def contents(packed):
    return [(part.dtype.str, part.tobytes()) for part in packed if isinstance(part, np.ndarray)]
