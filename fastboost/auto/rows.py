"""Which rows the time limit allows, and how they are split."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..combining.folds import Fold, split_rows
from ..sklearn_adapter import take_rows
from .clock import Clock
from .features import Features
from .learners import Task
from .portfolio import pilot
from .search import TURN

_FIRST_PILOT_ROWS, _PILOT_ROUNDS = 256, 8
_LONGEST_PILOT, _AFFORDABLE = 0.012, 0.2  # shares of the time
_PILOTS_IN_A_FIT = 8
_UNHURRIED_ROUNDS, _MOST_HASTE = 1200, 6


class Plan(NamedTuple):
    n_rows: int
    haste: float  # multiplies the boosters' learning rates


def plan_rows(X: Any, y: np.ndarray, order: np.ndarray, task: Task, device: str, clock: Clock) -> Plan:
    """Times the reading of ever more of the rows in `order`, and a few rounds of boosting on them."""
    size, overhead = min(max(_FIRST_PILOT_ROWS, 2 * task.n_classes), len(order)), None
    if math.isinf(clock.limit):
        return Plan(len(order), 1.0)
    while True:
        rows, started, features = np.sort(order[:size]), clock.working, Features()
        matrix = features.fit_transform(take_rows(X, rows))
        read = clock.working
        with clock.attempt():
            pilot(task._replace(layout=features.layout), device, _PILOT_ROUNDS).fit(matrix, y[rows])
        seconds = np.array([read - started, clock.working - read])
        # The first pilot is mostly fixed costs. It may also have loaded kernels, so most of a pilot is kept.
        reading, boosting = (
            seconds if overhead is None else np.maximum(seconds - overhead, seconds / 2)
        ) / size
        n_rows = min(_AFFORDABLE * clock.budget / (reading + _PILOTS_IN_A_FIT * boosting + 1e-12), len(order))
        haste = _UNHURRIED_ROUNDS * (boosting / _PILOT_ROUNDS / 2 * n_rows) / (TURN * max(clock.budget, 1e-9))
        is_long = overhead is not None and seconds.sum() > _LONGEST_PILOT * clock.budget
        is_settled = (n_rows == len(order) and haste <= 1) or size == len(order)
        if is_settled or is_long or clock.working > _AFFORDABLE * clock.budget:
            return Plan(int(max(n_rows, size)), float(np.clip(haste, 1, _MOST_HASTE)))
        size, overhead = min(4 * size, len(order)), seconds if overhead is None else overhead


def folds_of(cv: Any, X: Any, y: np.ndarray, groups: Any, rows: np.ndarray, task: Task) -> list[Fold]:
    """As positions in `rows`. The fold that trains on the most rows comes first."""
    if cv is None or isinstance(cv, Integral):
        return _shuffled_folds(
            5 if cv is None else int(cv), y[rows], None if groups is None else groups[rows], task
        )
    place = np.full(len(y), -1)
    place[rows] = np.arange(len(rows))
    moved = ([place[part] for part in fold] for fold in split_rows(cv, X, y, groups, task.n_classes > 0))
    folds = [Fold(train[train >= 0], test[test >= 0]) for train, test in moved]
    if not (folds := [fold for fold in folds if len(fold.train) and len(fold.test)]):
        raise ValueError("No split of cv has both training and test rows of positive weight.")
    return sorted(folds, key=lambda fold: -len(fold.train))


def _shuffled_folds(n_folds: int, y: np.ndarray, groups: Any, task: Task) -> list[Fold]:
    order = np.random.default_rng(task.seed).permutation(len(y))
    if groups is None:
        folds = split_rows(min(n_folds, len(y)), order, y[order], None, task.n_classes > 0)
    else:  # keeping classes in proportion as well would take a tenth of a millisecond for each group
        folds = split_rows(n_folds, order, y[order], groups[order])
    return [Fold(*(np.flatnonzero(np.bincount(order[part])) for part in fold)) for fold in folds]


def draw_lots(folds: list[Fold], groups: Any, n_rows: int, seed: int) -> np.ndarray:
    """So that early stopping watches rows as the folds test them: the latest, whole groups, or any."""
    if are_time_ordered(folds):
        return np.arange(n_rows)
    lots = np.random.default_rng([seed, 1]).random(n_rows)
    return lots if groups is None else lots[np.unique(groups, return_inverse=True)[1]]


def folds_by_lot(lots: np.ndarray, n_folds: int, is_time_ordered: bool) -> list[Fold]:
    """Folds for the second layer that keep apart what the first layer's did."""
    part = np.quantile(lots, np.arange(1, n_folds) / n_folds).searchsorted(lots)
    masks = ((part < n if is_time_ordered else part != n, part == n) for n in reversed(range(n_folds)))
    return [
        Fold(np.flatnonzero(train), np.flatnonzero(test))
        for train, test in masks
        if train.any() and test.any()
    ]


def are_time_ordered(folds: list[Fold]) -> bool:
    return all(fold.train.max() < fold.test.min() for fold in folds)
