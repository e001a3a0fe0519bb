"""Members of any kind, asked one by one through joblib."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.dummy import DummyClassifier
from sklearn.utils import parallel

from ..combining.members import both_sides, spread
from ..combining.pooling import one_hot
from ..progress.parallel import arriving
from ..progress.tasks import Progress
from ..sklearn_adapter import take_columns, take_rows
from ..threads import share_of, within

Pair = tuple[Any, np.ndarray | None]  # a member and its columns
Ask = Callable[[Any, Any], Any]  # of a member and its part of X


def answers(ask: Ask, pairs: list[Pair], X: Any, n_jobs: int | None, rows: Any = None) -> Iterator[Any]:
    """In the members' order, so that sums do not depend on `n_jobs`. `rows` are each member's, or all."""

    def answer(member: Any, columns: np.ndarray | None, chosen: np.ndarray | None) -> Any:
        return ask(member, part_of(X, chosen, columns))

    tasks = ((*pair, chosen) for pair, chosen in zip(pairs, rows or [None] * len(pairs), strict=True))
    if effective_n_jobs(n_jobs) == 1:  # joblib takes as long over a task as a member over a row
        yield from starmap(partial(within, share_of(n_jobs), answer), tasks)
        return
    with arriving(parallel, answer, list(tasks), Progress(), n_jobs, "threads", streams=True) as results:
        yield from results


def class_shares(member: Any, X: Any, n_classes: int, parameters: Any) -> np.ndarray:
    """A member's probabilities, or its vote. A class that it never saw gets 0."""
    if hasattr(member, "predict_proba"):
        shares = member.predict_proba(X, **_given(member, parameters["predict_proba"]))
        return spread(shares, member.classes_, n_classes, 0.0)
    return one_hot(member.predict(X, **parameters["predict"]), n_classes)


def log_class_shares(member: Any, X: Any, n_classes: int, parameters: Any) -> np.ndarray:
    with np.errstate(divide="ignore"):
        if not hasattr(member, "predict_log_proba"):
            return np.log(class_shares(member, X, n_classes, parameters))
        logarithms = member.predict_log_proba(X, **_given(member, parameters["predict_log_proba"]))
    return spread(logarithms, member.classes_, n_classes, -np.inf)


def mean_decision(
    pairs: list[Pair], X: Any, n_classes: int, n_jobs: int | None, parameters: Any
) -> np.ndarray:
    """Each class's score over the members that saw it and another; -inf if there is none."""

    def decide(member: Any, part: Any) -> np.ndarray:
        scores = member.decision_function(part, **parameters)
        if len(getattr(member, "classes_", range(n_classes))) == n_classes:
            return scores
        return spread(both_sides(scores), member.classes_, n_classes, np.nan)

    deciding = [pair for pair in pairs if not isinstance(pair[0], DummyClassifier)]
    if not deciding:
        raise ValueError("No member has a decision_function, since each drew only one class.")
    sums: Any = 0.0
    counts: Any = 0
    for scores in answers(decide, deciding, X, n_jobs):
        known = ~np.isnan(scores)
        sums, counts = sums + np.where(known, scores, 0.0), counts + known
    return np.divide(sums, counts, out=np.full_like(sums, -np.inf), where=counts > 0)


def _given(member: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    return {} if isinstance(member, DummyClassifier) else parameters


def part_of(X: Any, rows: np.ndarray | None, columns: np.ndarray | None) -> Any:
    X = X if rows is None else take_rows(X, rows)
    return X if columns is None else take_columns(X, np.array(columns))
