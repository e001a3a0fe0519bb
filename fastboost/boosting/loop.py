"""The one boosting loop. It touches no rows: a back end's booster owns them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fastboost_kernels.boosting import Booster
from fastboost_kernels.forest import LEAF, Forest

from ..progress.tasks import Progress

# The (training, validation) scores now, given the trees so far. Higher is better.
Judge = Callable[[Booster, list[Forest]], Sequence[float]]
DEFAULT_TOL = 1e-7


class Watcher(Protocol):
    """Is given the scores before the first round and after each, and says how long to go on."""

    judge: Judge | None

    @property
    def watched(self) -> list[float]: ...

    def start(self, scores: Sequence[float]) -> None: ...

    def record(self, scores: Sequence[float]) -> None: ...

    def rounds_left(self) -> int:
        """The most rounds for the next batch: 0 to stop now."""


@dataclass
class EarlyStopping:
    """Stops once `patience` rounds in a row fail to beat, by more than `tol`, the score just before them."""

    patience: int
    tol: float
    validates: bool
    training_scores: list[float]
    validation_scores: list[float]
    judge: Judge | None = None  # None if the score is minus the loss that the booster tracks
    first: int = 0  # earlier scores are of other data or another measure, and so say nothing of progress

    @property
    def watched(self) -> list[float]:
        return self.validation_scores if self.validates else self.training_scores

    def start(self, scores: Sequence[float]) -> None:
        """Take the scores before the first round. A warm start on the same task has them already."""
        if self.watched and self.watched[-1] == scores[self.validates]:
            return
        del self.training_scores[-1:], self.validation_scores[-1:]
        self.first = len(self.watched)
        self.record(scores)

    def record(self, scores: Sequence[float]) -> None:
        self.training_scores.append(scores[0])
        if self.validates:
            self.validation_scores.append(scores[1])

    def rounds_left(self) -> int:
        """How many more rounds must pass before a stop is possible: 0 to stop now."""
        best = -np.inf  # of the scores after the one in hand
        left, tol = self.patience, self.tol
        if tol == DEFAULT_TOL and self.watched:  # or a target in small units would never seem to improve
            tol *= min(1.0, abs(self.watched[self.first]))
        recent = self.watched[max(self.first, len(self.watched) - self.patience - 1) :]
        for age, score in enumerate(reversed(recent)):
            if not best > score + tol:
                left = self.patience - age
            best = max(best, score)
        return left


def boost(
    booster: Any,
    rounds: range,
    forests: list[Forest],
    stopping: Watcher | None,
    give_gradients: Callable[[Booster], None] | None,
    progress: Progress,
    prints_rounds: bool = False,
) -> None:
    """Append the rounds' trees to `forests`, in batches as long as nothing needs to come between them.

    `booster` is a `Booster` or a `StageBooster`.
    """
    one_by_one = give_gradients or progress.is_followed or (stopping and stopping.judge)
    if stopping:
        stopping.start(
            stopping.judge(booster, forests) if stopping.judge else [-loss for loss in booster.loss()]
        )
    done = rounds.start
    while done < rounds.stop:
        started = time.perf_counter()
        n_rounds = 1 if one_by_one else rounds.stop - done
        if stopping:
            n_rounds = min(n_rounds, max(stopping.rounds_left(), 1))
        with progress.task():
            if give_gradients:
                give_gradients(booster)
            forest, losses = booster.boost(n_rounds)
            if not np.isfinite(forest.value).all():
                raise FloatingPointError("a leaf's value is not finite")
            forests.append(forest)
            done += n_rounds
            if stopping:
                for scores in [stopping.judge(booster, forests)] if stopping.judge else (-losses).tolist():
                    stopping.record(scores)
        if prints_rounds:
            score = f", score {stopping.watched[-1]:.5f}" if stopping else ""
            progress.say(
                f"[{done}/{rounds.stop}] {describe(forest)}{score}, in {time.perf_counter() - started:.3f} s"
            )
        if progress.has_stopped or (stopping and not stopping.rounds_left()):
            return


def describe(forest: Forest) -> str:
    return f"{forest.n_trees} tree(s), {np.count_nonzero(forest.feature == LEAF)} leaves"
