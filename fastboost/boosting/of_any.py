"""Boosted regressors of any kind, fitted and asked one by one."""

import copy
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fastboost_kernels.boosting import Rows
from fastboost_kernels.prediction import Link
from fastboost_kernels.stagewise import LEAST_HESSIAN

from ..devices import CPU, returned_like
from ..fitting import member_seeds
from ..inputs.for_members import read_for_members
from ..sklearn_adapter import log_loss_derivatives, seed_everything, take_rows
from ..trees.single import joined_learners
from .model import Finish, Model, apply_link
from .stages import member_table, summed


class Learners:
    """The raw scores are `baseline` plus the learners' predictions, shrunk."""

    def __init__(self, baseline: np.ndarray, rate: float, keeps_frames: bool) -> None:
        n_outputs = len(baseline)
        self._baseline, self._keeps_frames = baseline, keeps_frames
        self._rate = rate if n_outputs == 1 else rate * (n_outputs - 1) / n_outputs
        self._rounds: list[list[Any]] = []

    @property
    def n_rounds(self) -> int:
        return len(self._rounds)

    def rounds(
        self, template: Any, X: Any, rows: Rows, n_rounds: int, max_response: float, seed: int
    ) -> Iterator[list[Any]]:
        """Each round's learners: L2Boost's or, with a `max_response`, LogitBoost's."""
        X = X if rows.index is None else take_rows(X, rows.index)
        raw, n_outputs = np.tile(self._baseline, (rows.n_rows, 1)), len(self._baseline)
        for seeds in member_seeds(seed, range(n_rounds * n_outputs)).reshape(n_rounds, -1).tolist():
            tasks = zip(_working_targets(rows, raw, max_response), seeds, strict=True)
            learners = [_fit_learner(template, X, *task, seed) for task, seed in tasks]
            raw += self._step(learners, X)
            if not np.isfinite(raw).all():
                raise ValueError("Boosting overflowed, or a learner predicted NaN. Lower learning_rate.")
            yield learners

    def with_rounds(self, rounds: list[list[Any]]) -> "Learners":
        fitted = copy.copy(self)
        fitted._rounds = rounds.copy()
        return fitted

    def predict(self, estimator: Any, X: Any, link: Link, finish: Finish) -> Any:
        (raw,) = deque(self._scores(estimator, X), maxlen=1)
        return returned_like(finish(apply_link(raw, link, CPU, 1)), X)

    def staged(self, estimator: Any, X: Any, link: Link, finish: Finish) -> Iterator[Any]:
        return (returned_like(finish(apply_link(raw, link, CPU, 1)), X) for raw in self._scores(estimator, X))

    def members(self) -> np.ndarray:
        return member_table(
            [learner for learners in self._rounds for learner in learners], len(self._baseline)
        )

    @property
    def whole_model(self) -> Model:
        return summed(joined_learners(self.members().flat), self._baseline, self._rate)

    def importances(self) -> np.ndarray:
        """The mean of the learners' own, if they have them."""
        shares = np.sum([learner.feature_importances_ for learner in self.members().flat], axis=0)
        return shares / (shares.sum() or 1.0)

    def _scores(self, estimator: Any, X: Any) -> Iterator[np.ndarray]:
        X, raw = read_for_members(estimator, X, self._keeps_frames, reset=False), self._baseline
        for learners in self._rounds:
            yield (raw := raw + self._step(learners, X))

    def _step(self, learners: list[Any], X: Any) -> np.ndarray:
        return self._rate * np.column_stack([np.asarray(one.predict(X), np.float64) for one in learners])


def _working_targets(rows: Rows, raw: np.ndarray, max_response: float) -> list[tuple[np.ndarray, Any]]:
    """The targets and weights of each output's learner."""
    if not max_response:
        return [(rows.y[0] - raw[:, 0], rows.weight)]
    gradient, hessian = log_loss_derivatives(rows.y[0], raw)
    weight = np.maximum(hessian, abs(gradient) / max_response).clip(LEAST_HESSIAN)
    responses = -gradient / weight
    return list(zip(responses.T, weight.T * (1.0 if rows.weight is None else rows.weight), strict=True))


def _fit_learner(template: Any, X: Any, target: np.ndarray, weight: Any, seed: int) -> Any:
    """One that takes no weights is fitted to rows drawn by weight."""
    learner = clone(template)
    seed_everything(learner, seed)
    if weight is None:
        learner.fit(X, target)
    elif has_fit_parameter(learner, "sample_weight"):
        learner.fit(X, target, sample_weight=weight)
    else:
        drawn = np.random.default_rng(seed).choice(len(target), len(target), p=weight / weight.sum())
        learner.fit(take_rows(X, drawn), target[drawn])
    return learner
