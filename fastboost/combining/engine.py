"""The out-of-fold engine: it fits each member once on each fold, and keeps what it says of the other rows."""

import contextlib
import functools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags, indexable

from ..fitting import draw_seed, member_seeds
from ..progress.tasks import Progress, linked
from ..sklearn_adapter import take_columns, take_parameters, take_rows, timed_message
from .classes import fit_classes
from .folds import Fold
from .jobs import run_jobs, runs_on_our_kernels
from .members import answer, blamed, is_frozen

_MOST_CELLS_AT_ONCE = 2**26  # in the copies of X that folds hold side by side
_FIXED_BY_DEFAULT = "lightgbm", "xgboost", "catboost"  # their random_state=None is always the same seed


class Member(NamedTuple):
    name: str
    estimator: Any  # it is cloned for each fit
    method: str = "predict"  # as for `answer`
    classes: np.ndarray | None = None  # the ensemble's, if y holds their numbers
    parameters: Mapping[str, Any] = {}  # of `fit`. Those with a value for each row follow the rows
    announcement: tuple[str, str] | None = None  # printed with the time that its fit on all rows took


class Job(NamedTuple):
    member: Member
    train: np.ndarray | None = None  # None is all rows. Rows may repeat
    test: np.ndarray | None = None
    keeps_model: bool = True
    occasion: str = "in fit"
    link: Any = None  # to the callbacks of the ensemble's fit


class Outcome(NamedTuple):
    model: Any
    predictions: np.ndarray | None  # of the test rows
    seconds: float


class CrossFit(NamedTuple):
    predictions: np.ndarray  # for each row, the mean over the folds that test it; NaN if none does
    fold_models: list[Any]
    model: Any  # fitted on all rows
    seconds: float  # summed over the jobs, which may have run side by side


def cross_fit(
    members: Sequence[Member],
    X: Any,
    y: np.ndarray,
    folds: Sequence[Fold],
    *,
    n_jobs: int | None = None,
    refit: bool = False,
    keep_folds: bool = False,
    time_limit: float = math.inf,
    progress: Progress | None = None,
) -> list[CrossFit]:
    """One result for each member. Raises TimeoutError if a fit would start after `time_limit` seconds."""
    groups = [
        [Job(member)] * refit
        + [Job(member, *fold, keep_folds, f"on fold {number}") for number, fold in enumerate(folds, 1)]
        for member in members
    ]
    results = []
    done = fit_jobs(groups, X, y, n_jobs, time_limit, progress)
    for member in members:
        outcomes = done.pop(0)
        seconds = sum(outcome.seconds for outcome in outcomes)
        model = outcomes.pop(0).model if refit else None
        with blamed(member.name, "across folds"):
            predictions = gathered([outcome.predictions for outcome in outcomes], folds, len(y))
        fold_models = [outcome.model for outcome in outcomes if keep_folds]
        results.append(CrossFit(predictions, fold_models, model, seconds))
    return results


def fit_members(
    members: Sequence[Member], X: Any, y: np.ndarray, n_jobs: int | None, progress: Progress
) -> list[Any]:
    """Each on all rows."""
    done = fit_jobs([[Job(member)] for member in members], X, y, n_jobs, progress=progress)
    return [outcome.model for (outcome,) in done]


def fit_jobs(
    groups: Sequence[Sequence[Job]],
    X: Any,
    y: np.ndarray,
    n_jobs: int | None = None,
    time_limit: float = math.inf,
    progress: Progress | None = None,
) -> list[list[Outcome]]:
    """The jobs of a group are of one kind of estimator, and take about equally long."""
    are_ours = [runs_on_our_kernels(jobs[0].member.estimator, X) for jobs in groups]
    # Drawn in advance: threads take from NumPy's global generator in any order, and processes have their own.
    seeded = [
        [(job, draw_seed(None) if _unseeded(job.member.estimator) else 0) for job in jobs] for jobs in groups
    ]
    if any(job.train is not None for jobs in groups for job in jobs):
        (X,) = indexable(X)
    n_cells = X.nnz if hasattr(type(X), "nnz") else math.prod(getattr(X, "shape", (len(y),)))
    work = functools.partial(_fit, deadline=time.time() + time_limit)
    most_at_once = max(_MOST_CELLS_AT_ONCE // max(n_cells, 1), 1)
    followed = progress or Progress()

    def with_links(wave: list[tuple[Job, int]]) -> list[tuple[Job, int]]:
        links = followed.links([job.member.estimator for job, _ in wave])
        return [(job._replace(link=link), seed) for (job, seed), link in zip(wave, links, strict=True)]

    done = run_jobs(work, seeded, are_ours, n_jobs, most_at_once, (X, y), followed, with_links)
    for (job, *_), (outcome, *_) in zip(groups, done, strict=True):
        if job.train is None and job.member.announcement:
            followed.say(timed_message(*job.member.announcement, outcome.seconds))
    return done


def _unseeded(estimator: Any) -> list[Any]:
    """It and the estimators and splitters within, if they draw from NumPy's global generator."""
    parts = [estimator, *estimator.get_params(deep=True).values()]
    frozen = {id(part.estimator) for part in parts if isinstance(part, FrozenEstimator)}  # never cloned
    return [
        part
        for part in parts
        if getattr(part, "__dict__", {}).get("random_state", 0) is None
        and id(part) not in frozen
        and not type(part).__module__.startswith(_FIXED_BY_DEFAULT)
    ]


@contextlib.contextmanager
def _seeded_clone(estimator: Any, seed: int) -> Iterator[Any]:
    model = clone(estimator)
    parts = _unseeded(model)
    for part, own_seed in zip(parts, member_seeds(seed, range(len(parts))).tolist(), strict=True):
        part.random_state = own_seed
    yield model
    for part in parts:
        part.random_state = None


def _fit(seeded: tuple[Job, int], X: Any, y: np.ndarray, deadline: float) -> Outcome:
    (job, seed), started = seeded, time.time()
    member = job.member
    if started > deadline:
        raise TimeoutError(f"Time ran out before member {member.name!r} was fitted {job.occasion}.")
    with (
        blamed(member.name, job.occasion),
        _seeded_clone(member.estimator, seed) as model,
        linked(job.link, model),
    ):
        if job.train is None:
            fitted = fit_classes(model, X, y, member.classes, member.parameters)
        else:
            fitted = _fit_rows(model, member, X, y, job.train)
        predictions = None
        if job.test is not None:
            predictions = answer(fitted, take_rows(X, job.test), member.method, member.classes)
    return Outcome(fitted if job.keeps_model else None, predictions, time.time() - started)


def _fit_rows(model: Any, member: Member, X: Any, y: np.ndarray, rows: np.ndarray) -> Any:
    part, y = take_rows(X, rows), y[rows]
    if member.classes is not None and np.ptp(y) == 0 and not is_frozen(model):  # most refuse one class
        return DummyClassifier().fit(part, y)
    parameters = take_parameters(X, dict(member.parameters), rows)
    if not (hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise):
        return fit_classes(model, part, y, member.classes, parameters)
    own_columns = FunctionTransformer(take_columns, kw_args={"index": rows})  # they stand for training rows
    return make_pipeline(
        own_columns, fit_classes(model, own_columns.transform(part), y, member.classes, parameters)
    )


def gathered(parts: list[Any], folds: Sequence[Fold], n_rows: int) -> np.ndarray:
    """For each row, the mean of the folds' predictions of it; NaN if there are none."""
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"The shape of a row's prediction varies: {sorted(shapes)}.")
    total, counts = np.zeros((n_rows, *shapes.pop())), np.zeros(n_rows)
    for part, fold in zip(parts, folds, strict=True):
        total[fold.test] += part
        counts[fold.test] += 1
    counts[counts == 0] = np.nan
    np.divide(total.T, counts, out=total.T)
    return total
