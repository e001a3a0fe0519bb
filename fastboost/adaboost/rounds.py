"""AdaBoost's rounds: of trees on rows that are ranked once, or of any learner."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from fastboost_kernels.stagewise import Reweighting, RoundWatch, Verdicts

from ..boosting.stages import stage_rules
from ..devices import CPU, to_host
from ..inputs.source import Source
from ..inputs.targets import at_usable_scale
from ..sklearn_adapter import seed_everything, take_rows
from ..trees.bags import Sampling
from ..trees.model import Trees
from ..trees.training import Examples, Training, class_weighted, naming_infinite_columns
from .votes import class_numbers, finite_predictions


def boost_trees(
    tree: Any,
    training: Training,
    reweighting: Reweighting,
    seeds: np.ndarray,
    n_threads: int,
    watch: RoundWatch | None,
) -> tuple[Trees, Verdicts]:
    (schema, classes, rows), rules = training, stage_rules(tree, training)
    if tree.class_weight is not None:
        reweighting = reweighting._replace(class_factors=_class_factors(training, tree.class_weight))
    adaboost = training.backend.kernels("ranks.adaboost").adaboost
    with naming_infinite_columns(schema):
        packed, verdicts = adaboost(rows, schema.n_levels, rules, reweighting, seeds, n_threads, watch)
    return Trees(schema, classes, packed), verdicts


def boost_any(
    template: Any, X: Any, y: np.ndarray, weight: Any, classes: Any, reweighting: Reweighting, seeds: Any
) -> Iterator[tuple[Any, tuple[float, float]]]:
    """Each learner, with its error and say. `y` is float64: targets, or positions in `classes`."""
    labels = None if classes is None else classes.take(y.astype(np.intp))
    reweighter = CPU.kernels("reweighting").Reweighter(y, weight, reweighting)
    for seed in seeds.tolist():
        learner = clone(template)
        seed_everything(learner, seed)
        if classes is not None:
            learner.fit(X, labels, sample_weight=reweighter.weight.copy())
            predicted = class_numbers(learner, X, classes)
        else:
            drawn = Sampling(len(y), reweighter.weight, len(y), True).rows(seed)
            # A learner may hold out its last rows, or learn row by row.
            drawn = np.random.default_rng(seed).permutation(drawn)
            learner.fit(take_rows(X, drawn), y[drawn])
            predicted = finite_predictions(learner, X)
        yield learner, reweighter.update(predicted)


def _class_factors(training: Training, class_weight: Any) -> np.ndarray:
    numbers, factors = to_host(training.rows.y).astype(np.intp), np.zeros(len(training.classes[0]))
    examples = Examples(Source(training.rows.table.shape, None), training.classes, numbers, None)
    factors[numbers[0]] = class_weighted(examples, class_weight).weight
    return at_usable_scale(factors)
