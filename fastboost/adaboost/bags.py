"""Fits EasyEnsemble's bags side by side. A bag gives its member or, if it holds rows out, their scores."""

import contextlib
import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import parallel

from fastboost_kernels.boosting import Rows
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table, column_table, matrix_table, sparse_table

from ..devices import CPU, to_host
from ..progress.growth import Stopped
from ..progress.parallel import arriving
from ..progress.tasks import Progress, linked
from ..sklearn_adapter import seed_everything, take_rows
from ..trees.training import Training
from .base import UselessLearnerError
from .estimators import AdaBoostClassifier
from .undersampling import Undersampling


class Bag(NamedTuple):
    undersampling: Undersampling
    seed: int
    held: np.ndarray | None = None


class Outcomes:
    """What the bags gave. Those that hold rows out come first, and each of the others is a task."""

    def __init__(self, bags: list[Bag], progress: Progress) -> None:
        self.bags, self.progress, self._by_number = bags, progress, dict[int, Any]()
        self.n_held, self._n_in_order = sum(bag.held is not None for bag in bags), 0

    def add(self, number: int, outcome: Any) -> None:
        self._by_number[number] = outcome
        while self._n_in_order in self._by_number:
            self._n_in_order += 1
        self.progress.reach(self._n_in_order - self.n_held)

    def scores(self) -> list[np.ndarray]:
        return [self._by_number[number] for number in range(self.n_held)]

    def members(self, n_members: int) -> list[tuple[Bag, Any]]:
        return [(self.bags[at], self._by_number[at]) for at in range(self.n_held, self.n_held + n_members)]


def fit_trees(template: Any, tree: Any, training: Training, outcomes: Outcomes, n_threads: int) -> None:
    """Every bag is an index into the one table. A GPU takes them in turn."""
    table, y, backend = training.rows.table, training.rows.y, training.backend
    bags = outcomes.bags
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
            lambda: member._fit_trees(tree, own, share, Progress(), team.stop),
            lambda: to_host(
                member._together().scores(backend, _copy_rows(table, backend.put(bag.held)), share, Link.RAW)
            ),
        )

    def take(number: int, outcome: Any) -> None:
        outcomes.add(number, outcome)
        if outcomes.progress.has_stopped:
            raise Stopped

    with CPU.kernels("team").Team(n_threads) as team, contextlib.suppress(Stopped):
        team.each(lambda at: team.hand_over(take, at, fit(bags[at])), range(len(bags)), backend is CPU)


def fit_any(template: Any, X: Any, y: np.ndarray, outcomes: Outcomes, n_jobs: Any) -> None:
    bags, progress = outcomes.bags, outcomes.progress
    links = [None] * outcomes.n_held + progress.links([template] * (len(bags) - outcomes.n_held))
    jobs = [(template, X, y, *pair) for pair in zip(bags, links, strict=True)]
    with arriving(parallel, _fit_one, jobs, progress, n_jobs) as results:
        for number, outcome in enumerate(results):
            outcomes.add(number, outcome)
            if progress.has_stopped:
                break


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


def _fit_one(template: Any, X: Any, y: np.ndarray, bag: Bag, link: Any) -> Any:
    member, rows = clone(template), bag.undersampling.draw(bag.seed)
    seed_everything(member, bag.seed)
    with linked(link, member):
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
