"""Which rows the time limit allows, and how they are split."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ..combining.folds import Fold, split_rows
from ..devices import to_host
from ..inputs.columns import is_missing
from ..inputs.targets import per_row
from ..sklearn_adapter import take_rows
from .clock import Clock
from .features import Features, Layout
from .learners import Task
from .portfolio import pilot
from .search import TURN, Problem

_FIRST_PILOT_ROWS, _PILOT_ROUNDS = 256, 8
_LONGEST_PILOT, _AFFORDABLE = 0.012, 0.2  # shares of the time
_PILOT_COLUMNS = 20_000  # times rounds: a wide table's round is slow however few its rows
_SPARSE_WIDTH = 200  # a wide sparse table's round costs about as much as one on this many dense columns
_STACK_FOLDS = 4
_FEWEST_ROUNDS, _UNHURRIED_ROUNDS, _MOST_HASTE = 50, 600, 6


def plan(X: Any, y: np.ndarray, order: np.ndarray, task: Task, clock: Clock) -> tuple[int, Task]:
    """How many of the rows in `order` can be afforded, and the task at the pace that they allow.

    It times the reading of ever more rows, and a few rounds of boosting on them.
    """
    if math.isinf(clock.limit):
        return len(order), task
    with clock.loading(), clock.attempt():
        pilot(task._replace(layout=Layout((0,), 0, False)), 1).fit(np.zeros((2, 1)), y[order[:2]])
    n_rounds = int(np.clip(_PILOT_COLUMNS // (_width(X) * max(task.n_classes - 1, 1)), 1, _PILOT_ROUNDS))
    size, overhead = min(max(_FIRST_PILOT_ROWS, 2 * task.n_classes), len(order)), None
    while True:
        seconds, budget = (
            _time_pilot(X, y, np.sort(order[:size]), task, n_rounds, clock),
            max(clock.budget, 1e-9),
        )
        # The first pilot is mostly fixed costs.
        marginal = seconds if overhead is None else np.maximum(seconds - overhead, seconds / 2)
        reading, one_round = marginal / size / [1, n_rounds] + 1e-12
        n_rows = int(np.clip(_AFFORDABLE * budget / (reading + _FEWEST_ROUNDS * one_round), size, len(order)))
        rounds_in_a_turn = TURN * budget / (one_round * n_rows)
        haste = float(np.clip(_UNHURRIED_ROUNDS / rounds_in_a_turn, 1, _MOST_HASTE))
        is_long = seconds.sum() > _LONGEST_PILOT * budget * (4 if overhead is None else 1)
        if is_long or size == len(order) or (n_rows == len(order) and haste == 1):
            return n_rows, task._replace(haste=haste, first_rounds=int(np.clip(rounds_in_a_turn / 3, 1, 200)))
        size, overhead = min(4 * size, len(order)), seconds if overhead is None else overhead


def _width(X: Any) -> int:
    return min(X.shape[1], _SPARSE_WIDTH) if sparse.issparse(X) else X.shape[1]


def _time_pilot(
    X: Any, y: np.ndarray, rows: np.ndarray, task: Task, n_rounds: int, clock: Clock
) -> np.ndarray:
    """The seconds to read the rows, and to boost on them."""
    started, features = clock.working, Features()
    matrix = features.fit_transform(take_rows(X, rows))
    read = clock.working
    with clock.attempt():
        pilot(task._replace(layout=features.layout), n_rounds).fit(matrix, y[rows])
    return np.array([read - started, clock.working - read])


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    groups = to_host(per_row(groups, n_rows, "groups"))
    if groups.ndim != 1 or (groups.dtype.kind in "fO" and any(map(is_missing, set(groups.tolist())))):
        raise ValueError("groups must hold one label for each row, and no missing value.")
    if groups.dtype.kind == "O" and len({isinstance(label, str) for label in groups}) > 1:
        raise ValueError("groups mixes strings with other labels. Make them all of one kind.")
    return groups


def folds_of(cv: Any, X: Any, y: np.ndarray, groups: Any, rows: np.ndarray, task: Task) -> list[Fold]:
    """As positions in `rows`. The fold that trains on the most rows comes first."""
    if _is_count(cv):
        return _shuffled_folds(
            5 if cv is None else int(cv), y[rows], None if groups is None else groups[rows], task
        )
    if not (folds := _within(split_rows(cv, X, y, groups, task.n_classes > 0), rows, len(y))):
        raise ValueError("No split of cv has both training and test rows of positive weight.")
    return folds


def _is_count(cv: Any) -> bool:
    return cv is None or isinstance(cv, Integral)


def _within(folds: list[Fold], rows: np.ndarray, n_rows: int) -> list[Fold]:
    place = np.full(n_rows, -1)
    place[rows] = np.arange(len(rows))
    moved = ([place[part] for part in fold] for fold in folds)
    kept = (Fold(train[train >= 0], test[test >= 0]) for train, test in moved)
    return sorted((fold for fold in kept if all(map(len, fold))), key=lambda fold: -len(fold.train))


def _shuffled_folds(n_folds: int, y: np.ndarray, groups: Any, task: Task) -> list[Fold]:
    order = np.random.default_rng(task.seed).permutation(len(y))
    if groups is None:
        folds = split_rows(min(n_folds, len(y)), order, y[order], None, task.n_classes > 0)
    else:  # keeping classes in proportion as well would take a tenth of a millisecond for each group
        folds = split_rows(n_folds, order, y[order], groups[order])
    return [Fold(*(np.flatnonzero(np.bincount(order[part])) for part in fold)) for fold in folds]


def draw_lots(folds: list[Fold], groups: Any, n_rows: int, seed: int) -> np.ndarray:
    """So that early stopping watches rows as the folds test them: the latest, whole groups, or any."""
    if _are_time_ordered(folds):
        return np.arange(n_rows)
    lots = np.random.default_rng([seed, 1]).random(n_rows)
    return lots if groups is None else lots[np.unique(groups, return_inverse=True)[1]]


def stack_folds(cv: Any, has_groups: bool, first: Problem, rows: np.ndarray) -> list[Fold]:
    """Any folds of `rows` for the second layer that keep apart what the first layer's did."""
    is_time_ordered, lots = _are_time_ordered(first.folds), first.lots[rows]
    if not (_is_count(cv) or is_time_ordered):  # only the splits know what they keep apart
        folds = _within(first.folds, rows, len(first.y))
        if folds or not has_groups:
            return folds
    part = np.quantile(lots, np.arange(1, _STACK_FOLDS) / _STACK_FOLDS).searchsorted(lots)
    masks = ((part < n if is_time_ordered else part != n, part == n) for n in reversed(range(_STACK_FOLDS)))
    return [
        Fold(np.flatnonzero(train), np.flatnonzero(test))
        for train, test in masks
        if train.any() and test.any()
    ]


def _are_time_ordered(folds: list[Fold]) -> bool:
    return all(fold.train.max() < fold.test.min() for fold in folds)
