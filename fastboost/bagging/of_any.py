"""Members of any kind, fitted and asked one by one through joblib."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils import parallel

from ..combining.members import both_sides, spread
from ..combining.pooling import one_hot
from ..progress.parallel import arriving
from ..progress.tasks import Progress, linked
from ..routing import takes_sample_weight
from ..sklearn_adapter import seed_everything, take_columns, take_parameters, take_rows
from ..threads import share_of, within
from ..trees.members import Origin

Pair = tuple[Any, np.ndarray | None]  # a member and its columns
Ask = Callable[[Any, Any], Any]  # of a member and its part of X
_COUNT_ROWS = KNeighborsClassifier, KNeighborsRegressor  # a repeated row is several of the k neighbours
_SIZED_BY_ROWS = CategoricalNB  # it must see every category, if only at weight zero


def on_own_rows(template: Any, origin: Origin) -> Origin:
    """For a member of precomputed kernels or distances, whose columns stand for its training rows."""
    if origin.columns is not None:
        raise ValueError(
            "The columns of a precomputed matrix follow the rows drawn, so max_features must be 1.0 and "
            "bootstrap_features False."
        )
    return origin._replace(columns=_drawn(template, origin)[0])


def fit_member(
    template: Any, origin: Origin, X: Any, y: np.ndarray, has_classes: bool, parameters: Any, link: Any
) -> Any:
    (rows, counts), member = _drawn(template, origin), clone(template)
    seed_everything(member, origin.seed)
    if has_classes and np.ptp(y[rows]) == 0:  # which most classifiers refuse
        member, parameters, link = DummyClassifier(), {}, None
    elif counts is not None:
        parameters = {**parameters, "sample_weight": counts}
    with linked(link, member):
        member.fit(_part(X, rows, origin.columns), y[rows], **take_parameters(X, parameters, rows))
    return member


def answers(ask: Ask, pairs: list[Pair], X: Any, n_jobs: int | None, rows: Any = None) -> Iterator[Any]:
    """In the members' order, so that sums do not depend on `n_jobs`. `rows` are each member's, or all."""

    def answer(member: Any, columns: np.ndarray | None, chosen: np.ndarray | None) -> Any:
        return ask(member, _part(X, chosen, columns))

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


def _drawn(template: Any, origin: Origin) -> tuple[np.ndarray, np.ndarray | None]:
    """A member's rows: once each, with all rows' counts as weights or, if it takes none, repeated."""
    sampling = origin.recipe.sampling
    assert sampling
    if not takes_sample_weight(template) or isinstance(template, _COUNT_ROWS):
        return sampling.rows(origin.seed), None
    counts = sampling.all_counts(origin.seed).astype(np.intp)
    return np.arange(len(counts)) if isinstance(template, _SIZED_BY_ROWS) else np.flatnonzero(counts), counts


def _given(member: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    return {} if isinstance(member, DummyClassifier) else parameters


def _part(X: Any, rows: np.ndarray | None, columns: np.ndarray | None) -> Any:
    X = X if rows is None else take_rows(X, rows)
    return X if columns is None else take_columns(X, np.array(columns))
