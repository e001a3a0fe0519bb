"""From `cv` or `holdout` to lists of training and test rows."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, StratifiedGroupKFold, check_cv
from sklearn.utils import check_random_state, indexable


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def split_rows(cv: Any, X: Any, y: np.ndarray, groups: Any = None, has_classes: bool = False) -> list[Fold]:
    """Drawn once, for all members. A number of folds keeps classes in proportion and any groups whole."""
    X, y, groups = indexable(X, y, groups)
    if cv is None or isinstance(cv, Integral):
        n_folds = 5 if cv is None else int(cv)
        is_stratified = has_classes and y.ndim == 1 and np.bincount(y).max(initial=0) >= n_folds
        if groups is not None:
            cv = (StratifiedGroupKFold if is_stratified else GroupKFold)(n_folds)
        elif not is_stratified:
            cv = KFold(n_folds)
    splitter = check_cv(cv, y, classifier=has_classes)
    splits = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
    if not (folds := [_checked(train, test, len(y)) for train, test in splits]):
        raise ValueError("cv gave no splits. If it is a generator, it may have been used up.")
    return folds


def hold_out(
    holdout: Any, X: Any, y: np.ndarray, groups: Any, has_classes: bool, random_state: Any
) -> list[Fold]:
    """`holdout` is a share or number of the rows (of the groups, if there are any), or a splitter."""
    if not isinstance(holdout, Real):
        return split_rows(holdout, X, y, groups, has_classes)
    if groups is not None:
        return split_rows(GroupShuffleSplit(1, test_size=holdout, random_state=random_state), X, y, groups)
    n_held = int(holdout) if isinstance(holdout, Integral) else math.ceil(round(float(holdout) * len(y), 9))
    if n_held >= len(y):
        raise ValueError(f"holdout={holdout} leaves none of the n_samples={len(y)} rows to train on.")
    order = check_random_state(random_state).permutation(len(y))
    if has_classes and y.ndim == 1:  # even steps through the classes keep their shares, however rare one is
        order = order[np.argsort(y[order], kind="stable")]
    is_held = np.zeros(len(y), bool)
    is_held[order[(2 * np.arange(n_held) + 1) * len(y) // (2 * n_held)]] = True
    return split_rows([(~is_held, is_held)], X, y)


def predicted_rows(folds: list[Fold], n_rows: int) -> np.ndarray:
    """Those that some fold tests, in order."""
    return np.flatnonzero(np.bincount(np.concatenate([fold.test for fold in folds]), minlength=n_rows))


def _checked(train: Any, test: Any, n_rows: int) -> Fold:
    if not len(train) or not len(test):
        raise ValueError(f"A split has {len(train)} training and {len(test)} test rows. It needs both.")
    rows, is_trained_on = np.arange(n_rows), np.zeros(n_rows, bool)
    fold = Fold(rows[np.asarray(train)], rows[np.asarray(test)])
    is_trained_on[fold.train] = True
    if is_trained_on[fold.test].any():
        raise ValueError("A split tests rows that it trains on, which would leak their targets.")
    return fold
