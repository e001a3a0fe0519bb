"""The models that are tried, the most useful for their cost first."""

import math
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from ..boosting.hist_classifier import HistGradientBoostingClassifier
from ..boosting.hist_regressor import HistGradientBoostingRegressor
from ..neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from ..trees import random_forests as forests
from .learners import BoostedLearner, ForestLearner, Learner, Recipe, SampledLearner, Task
from .stack import LinearStack, Mean
from .views import AddSlants, Bumps, Emphasise, Normalise, OneHot, PickTerms, Standardise, Step, TargetMeans

_MOST_ROUNDS = 5000
_ROWS_FOR_EACH_MEMBER, _FEWEST_MEMBERS = 15, 4  # a choice among many on few rows is a choice by luck
MOST_STACKS = 3  # in `second_layer`
_FEWEST_ROWS_FOR_BOOSTED_STACK = 3000
_ROWS_BEYOND_LINEAR = 50_000  # from here on, trees have the better claim to the time
_ROWS_FOR_LARGER_LEAVES = 150_000  # else a regression forest has a leaf for each row of each tree
_MOST_PAIRED_COLUMNS = 100
_MOST_TERMS_FOR_TREES = 5000  # a node weighs every column, however few its entries
_CLASSES_BEYOND_BOOSTING = 50  # a round has a tree for each


class Maker:
    """Makes the learners of one task."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def boost(self, *steps: Step, rate: float = 0.05, leaves: int | None = 31, **settings: Any) -> Learner:
        rate = min(rate * self._task.haste, 0.3)
        defaults = {
            "learning_rate": rate,
            "max_iter": _MOST_ROUNDS,
            "max_leaf_nodes": leaves,
            "min_samples_leaf": 10,
            "l2_regularization": 1.0,
            "max_features": 0.5,
            "subsample": 0.8,
            "n_iter_no_change": math.ceil(2 / rate),
            "categorical_features": self._categorical(steps),
        }
        model = self._of(HistGradientBoostingClassifier, HistGradientBoostingRegressor)(**defaults | settings)
        return BoostedLearner(Recipe(model, self._for_trees(steps)), self._task, device=self._task.device)

    def forest(self, *steps: Step, **settings: Any) -> Learner:
        return self._trees(
            self._of(forests.RandomForestClassifier, forests.RandomForestRegressor), steps, settings
        )

    def extra_trees(self, *steps: Step, **settings: Any) -> Learner:
        return self._trees(
            self._of(forests.ExtraTreesClassifier, forests.ExtraTreesRegressor), steps, settings
        )

    def neighbors(self, count: int, *steps: Step) -> Learner:
        model = self._of(KNeighborsClassifier, KNeighborsRegressor)(count, weights="distance")
        return self.sampled(model, PickTerms(), TargetMeans(), *steps).set_params(device=self._task.device)

    def linear(self, penalty: float, *steps: Step) -> Learner:
        return self.sampled(self._of(LogisticRegression(C=1 / penalty), Ridge(penalty, max_iter=200)), *steps)

    def kernel(self, penalty: float, *steps: Step) -> Learner:
        return self.linear(penalty, PickTerms(), TargetMeans(), *steps)

    def constant(self) -> Learner:
        return self.sampled(self._of(DummyClassifier(), DummyRegressor()))

    def sampled(self, model: Any, *steps: Step) -> Learner:
        return SampledLearner(Recipe(model, steps), self._task)

    def _trees(self, kind: type, steps: tuple[Step, ...], settings: dict[str, Any]) -> Learner:
        model = kind(categorical_features=self._categorical(steps), **settings)
        return ForestLearner(Recipe(model, self._for_trees(steps)), self._task, device=self._task.device)

    def _of(self, classifier: Any, regressor: Any) -> Any:
        return classifier if self._task.n_classes else regressor

    def _categorical(self, steps: tuple[Step, ...]) -> list[int] | None:
        are_encoded = any(isinstance(step, TargetMeans) for step in steps)
        return None if are_encoded else self._task.layout.categorical or None

    def _for_trees(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        """Trees read a sparse X as it is, but not one that also holds categories."""
        if steps or self._task.layout.n_levels:
            return PickTerms(), *steps
        is_wide = self._task.layout.n_terms > _MOST_TERMS_FOR_TREES
        return (PickTerms(_MOST_TERMS_FOR_TREES, stays_sparse=True),) if is_wide else ()


def pilot(task: Task, n_rounds: int) -> Learner:
    return Maker(task).boost().set_params(size=n_rounds)


def first_layer(task: Task, y: np.ndarray, has_kernels: bool) -> dict[str, Learner]:
    make = Maker(task)
    leaves = int(np.clip(math.sqrt(len(y)) / 2, 24, 512))
    least = 1 if task.n_classes else 1 + len(y) // _ROWS_FOR_LARGER_LEAVES
    has_categories, is_count = bool(task.layout.categorical), not task.n_classes and y.min() >= 0
    scaled, ranked = (Standardise(),), (Normalise(), Standardise())
    candidates = {
        "constant": make.constant(),
        "boosting": make.boost(leaves=leaves, min_samples_leaf=3, max_features=0.4),
        "slanted extra trees": make.extra_trees(AddSlants(), max_features=0.4, min_samples_leaf=least),
        "linear": make.linear(1, OneHot()),
        "neighbours": make.neighbors(5, *scaled, Emphasise(0.5)),
        "shallow boosting": make.boost(rate=0.07, leaves=8),
        "slanted deep boosting": make.boost(
            AddSlants(), leaves=2 * leaves, min_samples_leaf=5, max_features=0.3
        ),
        "smooth kernel": make.kernel(0.005, *scaled, Emphasise(0.15, 64), Bumps(0.2)),
        "finely binned boosting": make.boost(leaves=16, max_bins=1023, subsample=1.0, max_features=0.4),
        "target-encoded boosting": has_categories and make.boost(TargetMeans(), leaves=16, max_features=0.3),
        "Poisson boosting": is_count and make.boost(loss="poisson", leaves=leaves),
        "Huber boosting": not task.n_classes and make.boost(loss="huber", leaves=leaves),
        "coarsely binned boosting": make.boost(leaves=24, max_bins=24, min_samples_leaf=5, max_features=0.3),
        "strongly penalised linear": make.linear(30, OneHot()),
        "nearest ranks": make.neighbors(3, *ranked, Emphasise(0.25)),
        "extra trees": make.extra_trees(max_features=0.7, min_samples_leaf=least),
        "penalised kernel": make.kernel(0.1, *scaled, Emphasise(0.25, 64), Bumps(0.2)),
        "deep boosting": make.boost(leaves=3 * leaves, min_samples_leaf=5, max_features=0.6),
        "random forest": make.forest(max_features=0.25, min_samples_leaf=4 + least),
        "level-wise boosting": make.boost(leaves=None, max_depth=4, min_samples_leaf=3, max_features=0.15),
        "slanted boosting": make.boost(AddSlants(), max_features=0.3),
        "pairwise boosting": 0 < len(task.layout.n_levels) <= _MOST_PAIRED_COLUMNS
        and make.boost(rate=0.1, leaves=8, min_samples_leaf=5, interaction_cst="pairwise"),
        "kernel on ranks": make.kernel(0.1, *ranked, Emphasise(0.25, 64), Bumps(0.6)),
        "lightly penalised linear": make.linear(0.05, OneHot()),
        "many neighbours": make.neighbors(30, *ranked, Emphasise(0.25)),
    }
    members: dict[str, Learner] = {
        name: learner for name, learner in candidates.items() if isinstance(learner, Learner)
    }
    if not has_kernels:
        members = {name: members[name] for name in members if name.endswith(("constant", "linear"))}
    elif task.n_classes > _CLASSES_BEYOND_BOOSTING:
        members = dict(sorted(members.items(), key=lambda pair: isinstance(pair[1], BoostedLearner)))
    elif len(y) > _ROWS_BEYOND_LINEAR and not task.layout.n_terms:
        members["linear"] = members.pop("linear")
    n_members = 1 if task.n_classes == 1 else max(len(y) // _ROWS_FOR_EACH_MEMBER, _FEWEST_MEMBERS)
    return dict(list(members.items())[:n_members])


def second_layer(task: Task, n_members: int, n_rows: int) -> dict[str, Learner]:
    make = Maker(task)
    stacks = {
        "weighted mean": make.sampled(Mean(task.n_classes)),
        "linear stack": make.sampled(LinearStack(n_members, task.n_classes)),
    }
    if n_rows >= _FEWEST_ROWS_FOR_BOOSTED_STACK:
        stacks["boosted stack"] = make.boost(rate=0.07, leaves=16, min_samples_leaf=40, l2_regularization=5)
    return stacks
