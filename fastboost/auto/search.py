"""One layer of the ensemble: a race on the first fold, the other folds for the best, selection and refits."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..combining.engine import Job, Member, Outcome, fit_jobs, gathered
from ..combining.folds import Fold, predicted_rows
from ..combining.pooling import mean_of
from ..combining.scoring import scorer_of
from ..combining.selection import select_members
from ..progress.tasks import Progress
from .clock import Clock
from .learners import BoostedLearner, Learner, SampledLearner

# Shares of the layer's time. Only the race meets costs that are not known, so most time is left after it.
_RACE, _SELECTION = 0.42, 0.03
TURN = 0.08
TASKS_A_MEMBER = 3  # at most: the first fold, the others and the refit
_MARGIN = 1.2  # on a measured cost
_GROWTH = 4  # a member that the race cut short is owed this many turns for its refit
_PICKS = 25
_FEWEST_THREADED_CELLS = 5_000


class Problem(NamedTuple):
    X: Any
    y: np.ndarray
    classes: np.ndarray | None  # of which y holds the numbers
    weight: np.ndarray | None
    lots: np.ndarray  # early stopping watches the training rows whose lots are highest
    folds: list[Fold]
    scoring: Any
    n_jobs: int | None


@dataclass(eq=False)
class Trial:
    name: str
    learner: Learner
    model: Any = None  # of the first fold, and in the end of all rows if there was time
    cost: float = 0.0  # seconds for one fold on all cores
    seconds: float = 0.0
    predictions: list[Any] = field(default_factory=list)  # for each fold so far
    sizes: list[int] = field(default_factory=list)
    score: float = math.nan
    weight: float = 0.0
    is_refitted: bool = False

    @property
    def loss(self) -> float:
        return -self.score if math.isfinite(self.score) else math.inf

    @property
    def was_cut_short(self) -> bool:
        return not getattr(self.model, "is_complete_", True)

    def record(self, outcomes: list[Outcome]) -> None:
        self.predictions += [outcome.predictions for outcome in outcomes]
        self.sizes += [outcome.model.size_ for outcome in outcomes if hasattr(outcome.model, "size_")]


class Search:
    """Ends before `clock` shows `end` seconds. The portfolio's first member must cost next to nothing."""

    def __init__(
        self, problem: Problem, portfolio: dict[str, Learner], clock: Clock, end: float, progress: Progress
    ) -> None:
        self._progress = progress
        self._problem, self._clock, self._end, self._start = problem, clock, end, clock.working
        self.trials: list[Trial] = []
        self.n_folds, self.scoring_seconds = 1, 0.0  # of the longest scoring
        self._race(portfolio)
        self._select()
        self._cross_validate()
        for trial in self.trials:
            trial.model = trial.model if trial.weight else None
        self._refit()

    @property
    def chosen(self) -> list[Trial]:
        return sorted((trial for trial in self.trials if trial.weight), key=lambda trial: -trial.weight)

    def out_of_fold(self, trials: list[Trial], n_folds: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The rows that the first folds test, and each trial's predictions of them."""
        folds = self._problem.folds[:n_folds]
        rows = predicted_rows(folds, len(self._problem.y))
        places = [Fold(fold.train, rows.searchsorted(fold.test)) for fold in folds]
        return rows, [gathered(trial.predictions[:n_folds], places, len(rows)) for trial in trials]

    def improves_on_first(self, share: float) -> bool:
        """Whether the mean of the chosen takes more than this share off the first member's loss."""
        first, chosen = self.trials[0], self.chosen
        if len(first.predictions) != self.n_folds or math.isinf(first.loss):
            return chosen != [first]
        goal = first.loss - share * abs(first.loss)
        if any(trial.loss < goal for trial in chosen):
            return True
        rows, predictions = self.out_of_fold(chosen, self.n_folds)
        return -score_of(self._problem, rows, mean_of(predictions, [t.weight for t in chosen])) < goal

    @property
    def _left(self) -> float:
        return 0.0 if self._progress.has_stopped else self._end - self._clock.elapsed

    @property
    def _budget(self) -> float:
        return self._end - self._clock.compiling - self._start

    def _race(self, portfolio: dict[str, Learner]) -> None:
        for name, learner in portfolio.items():
            is_over = self._clock.working - self._start > _RACE * self._budget
            if self.trials and (is_over or self._progress.has_stopped):
                return
            with self._progress.task():
                self._try(name, learner)

    def _try(self, name: str, learner: Learner) -> None:
        clock, fold = self._clock, self._problem.folds[0]
        while True:
            trial, turn = Trial(name, learner), TURN * self._budget
            started, compiling = clock.working, clock.compiling
            with clock.attempt():
                [outcome] = self._fit(trial, [fold], turn, None)
                trial.model = outcome.model
                trial.record([outcome])
                self._score(trial)
            trial.cost = trial.seconds = clock.working - started
            lost_turn_to_compiler = trial.was_cut_short and clock.compiling - compiling > turn / 2
            if not lost_turn_to_compiler or self._left < (1 - _RACE) * self._budget:
                break
        if trial.predictions:
            self.trials.append(trial)

    def _cross_validate(self) -> None:
        """As many folds as the chosen can afford, and the same for as many others as time then allows."""
        chosen, folds = self.chosen, self._problem.folds
        reserve = sum(map(self._refit_cost, chosen)) + min(
            _SELECTION * self._budget, sum(t.cost for t in self.trials)
        )
        cost = _MARGIN * sum(trial.cost for trial in chosen)
        n_folds = 1 + int(np.clip((self._left - reserve) / max(cost, 1e-9), 0, len(folds) - 1))
        if n_folds == 1:
            return
        others = sorted((trial for trial in self.trials if not trial.weight), key=lambda trial: trial.loss)
        for trial in chosen + others:
            if self._progress.has_stopped:
                break
            if trial.weight or self._left - reserve > _MARGIN * trial.cost * (n_folds + 1):
                with self._progress.task(n_folds - 1):
                    self._continue(trial, folds[1:n_folds], self._left - reserve / 2)
        if all(len(trial.predictions) == n_folds for trial in chosen):
            self.n_folds = n_folds
            self._select()

    def _continue(self, trial: Trial, folds: list[Fold], seconds: float) -> None:
        size = trial.sizes[0] if trial.was_cut_short else self._full_size(trial)
        try:
            with self._clock.attempt():
                trial.record(self._fit(trial, folds, seconds, size))
                self._score(trial)
        except TimeoutError:
            return

    def _select(self) -> None:
        problem, finished = self._problem, [t for t in self.trials if len(t.predictions) == self.n_folds]
        scored = [trial for trial in finished if math.isfinite(trial.score)]
        finished = sorted(scored or finished, key=lambda trial: trial.loss)
        if problem.scoring is not None:  # selection's first round scores each one, and cannot be stopped
            n_affordable = self._left / max(2 * self.scoring_seconds, 1e-9)
            finished = finished[: int(np.clip(n_affordable, 1, len(finished)))]
        rows, predictions = self.out_of_fold(finished, self.n_folds)
        weights = np.arange(len(finished)) == 0
        with self._clock.attempt():
            weights = select_members(
                predictions,
                problem.y[rows] if problem.classes is None else problem.classes[problem.y[rows]],
                scoring=problem.scoring if scored else None,
                n_rounds=_PICKS,
                sample_weight=None if problem.weight is None else problem.weight[rows],
                classes=problem.classes,
                n_jobs=problem.n_jobs,
                time_limit=_SELECTION * self._budget,
            )
        weight_of = dict(zip(finished, weights.tolist(), strict=True))
        for trial in self.trials:
            trial.weight = float(weight_of.get(trial, 0))

    def _refit(self) -> None:
        """On all rows. Those that were cut short come last, and share out the time to grow further."""
        queue = sorted(self.chosen, key=lambda trial: trial.was_cut_short)
        while queue and not self._progress.has_stopped:
            trial, seconds, size = queue.pop(0), self._left, None
            least = _MARGIN * trial.cost * self._row_ratio
            if trial.was_cut_short:
                seconds = min(
                    max(seconds * trial.weight / sum(t.weight for t in [trial, *queue]), least), seconds
                )
            elif isinstance(trial.learner, BoostedLearner) and trial.sizes:
                size = math.ceil(np.mean(trial.sizes) * self._row_ratio)
            else:
                size = self._full_size(trial)
            if seconds < least:
                continue
            with self._progress.task(), self._clock.attempt():
                model = self._fit(trial, [(None, None)], seconds, size)[0].model
                if model.is_complete_ or model.size_ >= 0.8 * np.mean(trial.sizes or 0):
                    trial.model, trial.is_refitted = model, True

    @property
    def _row_ratio(self) -> float:
        return len(self._problem.y) / len(self._problem.folds[0].train)

    def _refit_cost(self, trial: Trial) -> float:
        return trial.cost * self._row_ratio * (_GROWTH if trial.was_cut_short else _MARGIN**2)

    def _full_size(self, trial: Trial) -> int | None:
        """A member that is known to manage all rows need not work up to them."""
        return len(self._problem.y) if isinstance(trial.learner, SampledLearner) else None

    def _fit(self, trial: Trial, folds: list[Any], seconds: float, size: int | None) -> list[Outcome]:
        """A fold of two Nones is all rows. With those, a booster whose size is given holds none back."""
        problem, started = self._problem, self._clock.working
        settings = {"deadline": time.time() + seconds, "size": size, "n_asked": len(problem.folds[0].test)}
        learner, stops_early = (
            clone(trial.learner).set_params(**settings),
            folds[0][1] is not None or size is None,
        )
        method = "predict" if problem.classes is None else "predict_proba"
        given = {"sample_weight": problem.weight, "lots": problem.lots if stops_early else None}
        member = Member(trial.name, learner, method, problem.classes, given)
        keeps_models = len(folds) == 1 or isinstance(learner, BoostedLearner)
        jobs = [Job(member, train, test, keeps_models) for train, test in folds]
        n_jobs = problem.n_jobs if problem.X.size >= _FEWEST_THREADED_CELLS else 1
        [outcomes] = fit_jobs([jobs], problem.X, problem.y, n_jobs, seconds if len(jobs) > 1 else math.inf)
        trial.seconds += self._clock.working - started
        return outcomes

    def _score(self, trial: Trial) -> None:
        rows, [predictions] = self.out_of_fold([trial], len(trial.predictions))
        started, trial.score = self._clock.working, score_of(self._problem, rows, predictions)
        self.scoring_seconds = max(self.scoring_seconds, self._clock.working - started)


def score_of(problem: Problem, rows: np.ndarray, predictions: np.ndarray) -> float:
    """NaN where the metric is not defined: for rows that lack a class, or predictions out of its range."""
    weight = None if problem.weight is None else problem.weight[rows]
    try:
        return float(scorer_of(problem.scoring, problem.y[rows], problem.classes, weight)(predictions))
    except ValueError:
        return math.nan
