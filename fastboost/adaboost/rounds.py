"""AdaBoost's rounds: of trees on rows that are ranked once, or of any learner."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from fastboost_kernels.growing import Bags, Grower, Search, TreeRules
from fastboost_kernels.packed import join_packed
from fastboost_kernels.stagewise import Miss, Reweighting, Verdicts
from fastboost_kernels.tables import matrix_table

from ..devices import CPU
from ..inputs.source import Source
from ..sklearn_adapter import seed_everything, take_rows
from ..trees.bags import Sampling
from ..trees.model import Trees
from ..trees.rules import tree_rules
from ..trees.training import Examples, Training, class_weighted, open_grower
from .votes import class_numbers, finite_predictions

# From a seed and the rows' weights: a fitted learner, and its predictions of the rows.
Learn = Callable[[int, np.ndarray], tuple[Any, np.ndarray]]


def boost_trees(
    tree: Any, training: Training, reweighting: Reweighting, seeds: np.ndarray, n_threads: int
) -> tuple[Trees, Verdicts]:
    """`tree` has the parameters and `n_features_in_`."""
    rows, schema = training.rows, training.schema
    # A limit that is a share of the rows speaks of those that take part, not of the whole table.
    counted = training._replace(rows=rows._replace(table=matrix_table(rows.y.T)))
    rules = tree_rules(tree, counted, Search.RANDOM if tree.splitter == "random" else Search.FINE)
    with open_grower(training, n_threads) as grower:
        if tree.class_weight is None:
            adaboost = CPU.kernels("ranks.adaboost").adaboost
            packed, verdicts = adaboost(rows, schema.n_levels, rules, reweighting, seeds, n_threads)
        else:
            learn = _class_weighted_trees(grower, rules, training, tree.class_weight, n_threads)
            parts, verdicts = _boost(learn, rows.y[0], rows.weight, reweighting, seeds)
            packed = join_packed(parts)
    return Trees(schema, training.classes, packed), verdicts


def boost_any(
    template: Any, X: Any, y: np.ndarray, weight: Any, classes: Any, reweighting: Reweighting, seeds: Any
) -> tuple[list[Any], Verdicts]:
    """`y` is float64: targets, or positions in `classes`. `weight` is positive, or None."""
    labels = None if classes is None else classes.take(y.astype(np.intp))

    def learn(seed: int, shares: np.ndarray) -> tuple[Any, np.ndarray]:
        learner = clone(template)
        seed_everything(learner, seed)
        if reweighting.miss == Miss.WRONG_CLASS:
            learner.fit(X, labels, sample_weight=shares.copy())
            return learner, class_numbers(learner, X, classes)
        # Shuffled, since a learner may hold out its last rows, or learn row by row.
        drawn = np.random.default_rng(seed).permutation(Sampling(len(y), shares, len(y), True).rows(seed))
        learner.fit(take_rows(X, drawn), y[drawn])
        return learner, finite_predictions(learner, X)

    return _boost(learn, y, weight, reweighting, seeds)


def _boost(
    learn: Learn, y: np.ndarray, weight: Any, reweighting: Reweighting, seeds: np.ndarray
) -> tuple[list[Any], Verdicts]:
    reweighter = CPU.kernels("reweighting").Reweighter(y, weight, reweighting)
    learners, verdicts = [], []
    for seed in seeds.tolist():
        learner, predicted = learn(seed, reweighter.weight)
        error, say = reweighter.update(np.ascontiguousarray(predicted, np.float64))
        learners.append(learner)
        verdicts.append((error, say))
        if error == 0 or say == 0:
            break
    return learners, Verdicts(*np.array(verdicts).T)


def _class_weighted_trees(
    grower: Grower, rules: TreeRules, training: Training, class_weight: Any, n_threads: int
) -> Learn:
    """The classes' weights shape each tree, but play no part in its error."""
    rows = training.rows
    examples = Examples(Source(rows.table.shape, None), training.classes, rows.y.astype(np.intp), None)
    factors = class_weighted(examples, class_weight).weight

    def learn(seed: int, shares: np.ndarray) -> tuple[Any, np.ndarray]:
        packed = grower.grow(rules, Bags(np.array([seed]), weights_of=lambda _: shares * factors))
        values = Trees(training.schema, training.classes, packed).predictor.predict(rows.table, n_threads)
        return packed, (values if rows.index is None else values[rows.index]).argmax(axis=1)

    return learn
