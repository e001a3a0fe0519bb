"""Fits EasyEnsemble's bags side by side. A bag gives its member or, if it holds rows out, their scores."""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from fastboost_kernels.boosting import Rows
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table, column_table, matrix_table, sparse_table

from ..devices import CPU, to_host
from ..sklearn_adapter import seed_everything, take_rows
from ..trees.training import Training
from .base import UselessLearnerError
from .estimators import AdaBoostClassifier
from .undersampling import Undersampling


class Bag(NamedTuple):
    undersampling: Undersampling
    seed: int
    held: np.ndarray | None = None


def fit_trees(template: Any, tree: Any, training: Training, bags: list[Bag], n_threads: int) -> list[Any]:
    """Every bag is an index into the one table. A GPU takes them in turn."""
    table, y, backend = training.rows.table, training.rows.y, training.backend
    share = max(n_threads // len(bags), 1) if backend is CPU else n_threads

    def fit(bag: Bag) -> Any:
        index, weight = bag.undersampling.draw(bag.seed), None
        if bag.undersampling.replace:
            index, repeats = np.unique(index, return_counts=True)
            weight = repeats.astype(np.float64)
        index, weight = backend.put(index), backend.put(weight)
        member = copy.copy(template)
        member.random_state = bag.seed
        own = training._replace(rows=Rows(table, index, y.take(index, axis=1), weight))
        return _outcome(
            bag,
            member,
            lambda: member._fit_trees(tree, own, share, team.stop),
            lambda: to_host(
                member._together().scores(backend, _copy_rows(table, backend.put(bag.held)), share, Link.RAW)
            ),
        )

    with CPU.kernels("team").Team(n_threads) as team:
        return team.each(fit, bags, threaded=backend is CPU)


def fit_any(template: Any, X: Any, y: np.ndarray, bags: list[Bag], n_jobs: Any, verbose: int) -> list[Any]:
    return Parallel(n_jobs, verbose=verbose)(delayed(_fit_one)(template, X, y, bag) for bag in bags)


def needs_scale(member: Any) -> bool:
    """Whether it has a score for each class, but no probabilities to be taken at their word."""
    has_scores = (
        hasattr(member, "decision_function") and getattr(member, "decision_function_shape", "") != "ovo"
    )
    return isinstance(member, AdaBoostClassifier) or (has_scores and not hasattr(member, "predict_proba"))


def member_scores(member: Any, X: Any) -> np.ndarray:
    """(n_rows, n_classes), or (n_rows, 1) for two classes."""
    if isinstance(member, AdaBoostClassifier):
        return member._vote(X, Link.RAW)
    return member.decision_function(X).reshape(X.shape[0], -1)


def _copy_rows(table: Table, rows: Any) -> Table:
    if isinstance(table.source, list):
        return column_table([column._replace(values=column.values[rows]) for column in table.source])
    return (sparse_table if table.is_sparse else matrix_table)(table.source[rows])


def _fit_one(template: Any, X: Any, y: np.ndarray, bag: Bag) -> Any:
    member, rows = clone(template), bag.undersampling.draw(bag.seed)
    seed_everything(member, bag.seed)
    return _outcome(
        bag,
        member,
        lambda: member.fit(take_rows(X, rows), y[rows].astype(np.intp)),
        lambda: member_scores(member, take_rows(X, np.asarray(bag.held))),
    )


def _outcome(bag: Bag, member: Any, fit: Any, score: Any) -> Any:
    try:
        fit()
    except UselessLearnerError:
        if bag.held is None:
            raise
        n_classes = len(bag.undersampling.class_rows)  # a member that learned nothing favours no class
        return np.zeros((len(bag.held), n_classes if n_classes > 2 else 1))
    return member if bag.held is None else score()
