"""The three ways in which a member fills its time: with more rounds, more trees or more rows."""

import copy
import math
import time
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from ..boosting.model import Model
from ..fitting import store_parameters
from ..threads import recent_thread_count
from .clock import StopAt, instalments
from .features import Layout
from .views import Lesson, Step

_WATCHED_SHARE, _MOST_WATCHED, _FEWEST_WATCHED = 0.1, 15_000, 4
_FIRST_CELLS, _FEWEST_ROWS, _PROBED_ROWS = 200_000, 100, 500
_MOST_FOREST_LEAVES = 4_000_000  # about 150 MB


class Task(NamedTuple):
    layout: Layout
    n_classes: int  # 0 in regression
    seed: int
    device: str = "cpu"
    haste: float = 1.0  # multiplies the boosters' learning rates
    first_rounds: int = 16  # that they can safely run before a look at the clock


class Recipe(NamedTuple):
    model: Any
    steps: tuple[Step, ...] = ()


class Learner(BaseEstimator):
    """A model behind its preprocessing, as large as `deadline` allows. A classifier's y is class numbers.

    `size` caps the rounds, trees or rows. `n_asked` rows are to be predicted before the deadline too.
    """

    size_: int
    is_complete_: bool  # False if the deadline cut it short

    def __init__(
        self,
        recipe: Recipe,
        task: Task,
        *,
        deadline: float = math.inf,
        size: int | None = None,
        n_asked: int = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None, lots: Any = None) -> Self:
        """Early stopping watches the rows whose `lots` are highest. Without lots there is none."""
        task = self.task
        self._fit(X, Lesson(task.layout, y, sample_weight, task.n_classes > 0, task.seed), lots)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.classes_

    def predict(self, X: Any) -> np.ndarray:
        return self.model_.predict(self._view(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model_.predict_proba(self._view(X))

    def _fit(self, X: Any, lesson: Lesson, lots: Any) -> None:
        raise NotImplementedError

    def _start(self, X: Any, lesson: Lesson) -> Any:
        """Makes a fresh model and fits the steps. Returns what the model takes."""
        self.model_, self.steps_ = copy.deepcopy(self.recipe)
        shared = {"random_state": self.task.seed, "device": self.device}
        self.model_.set_params(**{name: shared[name] for name in shared if hasattr(self.model_, name)})
        for step in self.steps_:
            X = step.fit_transform(X, lesson)
        return X

    def _view(self, X: Any) -> Any:
        for step in self.steps_:
            X = step.transform(X)
        return X


class BoostedLearner(Learner):
    def _fit(self, X: Any, lesson: Lesson, lots: Any) -> None:
        is_watched = np.zeros(X.shape[0], bool) if lots is None else _watched(lots, lesson)
        watched, X_watched = _of_rows(lesson, is_watched), X[is_watched]
        if len(watched.y):
            X, lesson = X[~is_watched], _of_rows(lesson, ~is_watched)
        X = self._start(X, lesson)
        model, given, rate = self.model_, {}, self.recipe.model.learning_rate
        most = self.size or (model.max_iter if len(watched.y) else round(3 / rate))
        model.set_params(warm_start=True, early_stopping=bool(len(watched.y)))
        if len(watched.y):
            given = {"X_val": self._view(X_watched), "y_val": watched.y, "sample_weight_val": watched.weight}
        if model.loss == "poisson" and not lesson.y.any():
            model.loss = "squared_error"
        for model.max_iter in instalments(self.task.first_rounds, most, self.deadline):
            model.fit(X, lesson.y, lesson.weight, **given)
            n_idle = model.n_iter_ - model.validation_score_.argmax() if given else 0
            if has_converged := model.n_iter_ < model.max_iter or n_idle >= model.n_iter_no_change:
                break
        self.is_complete_ = has_converged or model.n_iter_ == most
        self.size_ = max(int(model.validation_score_.argmax()), 1) if given else model.n_iter_
        whole = model._model
        best = whole.forest.trees(0, self.size_ * model.n_trees_per_iteration_)
        model._model = Model(whole.schema, whole.baseline, best)


class ForestLearner(Learner):
    def _fit(self, X: Any, lesson: Lesson, lots: Any) -> None:
        X = self._start(X, lesson)
        model = self.model_.set_params(warm_start=True)
        leaves = X.shape[0] / model.min_samples_leaf / (4 if self.task.n_classes else 1)
        most = self.size or int(min(max(_MOST_FOREST_LEAVES / leaves, 24), model.n_estimators))
        for model.n_estimators in instalments(recent_thread_count(None), most, self.deadline):
            model.fit(X, lesson.y, lesson.weight)
        self.size_, self.is_complete_ = model.n_estimators, model.n_estimators == most


class SampledLearner(Learner):
    """For a model that cannot be stopped and resumed: it is fitted anew to ever larger samples."""

    def _fit(self, X: Any, lesson: Lesson, lots: Any) -> None:
        n_rows, order = X.shape[0], sampling_order(lesson.y, self.task)
        cells = (X.size / n_rows + 50) * max(self.task.n_classes - 1, 1)
        size = min(self.size or n_rows, n_rows)
        first = max(_FIRST_CELLS / cells, 4 * _FEWEST_ROWS, 4 * self.task.n_classes)
        while size > first and not self.size and self.deadline < math.inf:
            size = -(-size // 4)
        while True:
            started, rows = time.time(), np.sort(order[:size])
            has_ended = self._fit_rows(X[rows], _of_rows(lesson, rows))
            self.size_, self.is_complete_ = size, has_ended and size == n_rows
            if size == n_rows or self.size or not has_ended:
                return
            fitted = time.time()
            (self.predict_proba if self.task.n_classes else self.predict)(X[order[-_PROBED_ROWS:]])
            cost = fitted - started + (time.time() - fitted) * self.n_asked / _PROBED_ROWS
            growth = min((self.deadline - time.time()) / max(cost, 1e-6), 16)
            if growth < 1.5:
                return
            size = n_rows if size * growth >= n_rows else int(size * min(growth, 4))

    def _fit_rows(self, X: Any, lesson: Lesson) -> bool:
        """Whether it ran to its end."""
        X = self._start(X, lesson)
        if hasattr(self.model_, "n_neighbors"):
            self.model_.n_neighbors = min(self.model_.n_neighbors, len(lesson.y))
        weight = None if lesson.weight is None else lesson.weight / lesson.weight.mean()
        stop, can_stop = StopAt(self.deadline), hasattr(self.model_, "set_callbacks")
        if can_stop and self.deadline < math.inf:
            self.model_.set_callbacks(stop)
        self.model_.fit(X, lesson.y, sample_weight=weight)
        if can_stop:
            self.model_.set_callbacks()
        return not stop.has_stopped


def sampling_order(y: np.ndarray, task: Task) -> np.ndarray:
    """The rows shuffled, but with one of each class in front."""
    order = np.random.default_rng(task.seed).permutation(len(y))
    if not task.n_classes:
        return order
    firsts = np.full(task.n_classes, len(y))
    np.minimum.at(firsts, y[order], np.arange(len(y)))
    firsts = firsts[firsts < len(y)]
    return np.r_[order[firsts], np.delete(order, firsts)]


def _watched(lots: np.ndarray, lesson: Lesson) -> np.ndarray:
    """A mask that leaves every class for training, and is empty if too few rows can be spared."""
    n_watched = min(int(_WATCHED_SHARE * len(lots)), _MOST_WATCHED)
    is_watched = lots >= np.partition(lots, -n_watched)[-n_watched]
    if lesson.is_classification:
        is_watched &= np.isin(lesson.y, lesson.y[~is_watched])
    return is_watched & (min(n_watched, is_watched.sum()) >= _FEWEST_WATCHED) & (is_watched.mean() <= 0.5)


def _of_rows(lesson: Lesson, rows: np.ndarray) -> Lesson:
    return lesson._replace(y=lesson.y[rows], weight=None if lesson.weight is None else lesson.weight[rows])
