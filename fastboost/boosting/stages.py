"""Boosted trees on value ranks: how they are grown, and the fitted model that keeps them packed."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Rows
from fastboost_kernels.growing import Search, TreeRules
from fastboost_kernels.once import cached
from fastboost_kernels.packed import PackedForest, join_packed
from fastboost_kernels.prediction import Link
from fastboost_kernels.stagewise import StageBooster, Stages
from fastboost_kernels.tables import matrix_table

from ..devices import CPU, holder_of, to_host
from ..inputs.schema import Schema
from ..trees.members import Origin, Recipe, member_trees
from ..trees.model import Trees, join_trees
from ..trees.rules import tree_rules
from ..trees.training import Training, naming_infinite_columns
from .initial import InitialModel
from .model import Finish, Model, gain_importances


def stage_rules(tree: Any, training: Training) -> TreeRules:
    """`tree` is an unfitted learner. Its shares of rows are of those that train, not of all in X."""
    tree, rows = copy.copy(tree), training.rows
    tree.n_features_in_ = training.schema.n_columns
    counted = training._replace(rows=rows._replace(table=matrix_table(rows.y.T)))
    return tree_rules(tree, counted, Search.RANDOM if tree.splitter == "random" else Search.FINE)


@contextlib.contextmanager
def open_booster(stages: Stages, schema: Schema, n_threads: int) -> Iterator[StageBooster]:
    new_booster = holder_of(stages.rows.y).kernels("ranks.booster").StageBooster
    try:
        with naming_infinite_columns(schema), contextlib.closing(new_booster(stages, n_threads)) as booster:
            yield booster
    except FloatingPointError as error:
        raise ValueError(f"Boosting overflowed ({error}). Scale y down, or lower learning_rate.") from error


class BoostedTrees:
    """Rounds of a tree for each output. Only the packed trees are saved: the rest is built when needed.

    The raw scores start from `initial`'s or, without one, from `baseline`.
    """

    def __init__(
        self,
        schema: Schema,
        baseline: np.ndarray,
        initial: InitialModel | None = None,
        trees: Any = None,
        rates: Sequence[float] = (),
        origins: Sequence[Origin] = (),
    ) -> None:
        self.schema, self.baseline, self.initial, self.trees = schema, baseline, initial, trees
        self._rates, self._origins = list(rates), list(origins)  # of each tree
        self._members: list[Any] = []  # the first trees, as estimators

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return BoostedTrees, (
            self.schema,
            self.baseline,
            self.initial,
            self.trees,
            self._rates,
            self._origins,
        )

    @property
    def n_rounds(self) -> int:
        return len(self._rates) // len(self.baseline)

    def extended(self, grown: list[PackedForest], n_rounds: int, rate: float, tree: Any) -> "BoostedTrees":
        """With as many of the trees that were grown to `tree`'s parameters as make `n_rounds` in all."""
        n_trees = n_rounds * len(self.baseline)
        n_new, origin = n_trees - len(self._rates), Origin(Recipe(type(tree), dict(vars(tree)), None), None)
        joined = Trees(self.schema, [], join_packed([self.trees.packed, *grown] if self.trees else grown))
        longer = self._with(
            joined.part(0, n_trees), self._rates + [rate] * n_new, self._origins + [origin] * n_new
        )
        longer._members = self._members.copy()
        return longer

    def of_members(self, members: Any) -> "BoostedTrees":
        """A choice of this model's own rounds, in any order."""
        members, n_outputs = np.asarray(members, object), len(self.baseline)
        number_of = {id(member): number for number, member in enumerate(self._members)}
        numbers = [number_of[id(member)] for member in members.flat if id(member) in number_of]
        if members.shape[1:] != (n_outputs,) or not 0 < len(numbers) == members.size:
            raise ValueError(
                f"estimators_ can only be set to rounds of its own trees, (n_rounds, {n_outputs})."
            )
        chosen = self._with(
            join_trees([self.trees.part(number, number + 1) for number in numbers]),
            [self._rates[number] for number in numbers],
            [self._origins[number] for number in numbers],
        )
        chosen._members = list(members.flat)
        return chosen

    def members(self) -> np.ndarray:
        if (n_built := len(self._members)) < len(self._rates):
            rest = self.trees.part(n_built, len(self._rates))
            self._members = self._members[:n_built] + member_trees(rest, self._origins[n_built:], np.float64)
        return self._member_table

    def predict(self, estimator: Any, X: Any, link: Link, finish: Finish) -> Any:
        return self.model.predict(estimator, X, link, finish, self.start(estimator, X))

    def staged(self, estimator: Any, X: Any, link: Link, finish: Finish) -> Iterator[Any]:
        return self.model.staged(estimator, X, link, finish, self.start(estimator, X))

    def start(self, estimator: Any, X: Any) -> np.ndarray:
        """(n_outputs,) or (n_rows, n_outputs)."""
        if self.initial is None:
            return self.baseline
        self.schema.table(X := to_host(X), estimator, CPU)  # so that other columns get the usual error
        return self.initial.scores(X)

    def scores_of(self, rows: Rows, X: Any, n_threads: int) -> Any:
        """The raw scores that boosting goes on from: (n_outputs, 1) or (n_outputs, n_rows)."""
        backend, scores = holder_of(rows.y), self.baseline
        if self.initial:
            scores = self.initial.scores(X, index := to_host(rows.index))
            if self.trees and index is not None:
                scores, chosen = np.zeros((rows.table.shape[0], len(self.baseline))), scores
                scores[index] = chosen
        if self.trees:
            scores = self.model.predictors[backend].predict(rows.table, scores, Link.RAW, n_threads)
            scores = scores if rows.index is None else scores[rows.index]
        return scores.reshape(-1, len(self.baseline)).T.copy()

    def importances(self) -> np.ndarray:
        """As in scikit-learn, a tree's gains are per unit of its rows' weight."""
        forest = self.model.forest
        tree_weight = forest.cover[forest.tree_start[:-1]].repeat(np.diff(forest.tree_start))
        return gain_importances(forest._replace(gain=forest.gain / tree_weight), self.schema.n_columns)

    @cached
    def model(self) -> Model:
        return summed(self.trees, self.baseline, self._rates)

    @cached
    def whole_model(self) -> Model:
        """With the start in its baseline, or a ValueError if that is not constant."""
        if self.initial is None:
            return self.model
        return Model(self.schema, self.initial.constant(self.schema.n_columns), self.model.forest)

    @cached
    def _member_table(self) -> np.ndarray:
        return member_table(self._members, len(self.baseline))

    def _with(self, trees: Trees, rates: list[float], origins: list[Origin]) -> "BoostedTrees":
        return BoostedTrees(self.schema, self.baseline, self.initial, trees, rates, origins)


def summed(trees: Trees, baseline: np.ndarray, rates: Any) -> Model:
    """Of rounds of a tree for each output, with one rate or one for each tree."""
    forest = trees.unpacked().forest
    rates = np.broadcast_to(rates, forest.n_trees).repeat(np.diff(forest.tree_start))
    outputs = np.arange(forest.n_trees, dtype=np.int32) % len(baseline)
    forest = forest._replace(value=forest.value * rates[:, None], tree_output=outputs)
    return Model(trees.schema, baseline, forest)


def member_table(members: list[Any], n_outputs: int) -> np.ndarray:
    """(n_rounds, n_outputs). Read-only, since an edit would not reach the model."""
    table = np.fromiter(members, object).reshape(-1, n_outputs)
    table.flags.writeable = False
    return table
