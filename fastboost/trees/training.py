"""From a user's X, y and weights to the rows that the grower takes, and on to trees."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin

from fastboost_kernels.boosting import MAX_ROWS, Rows
from fastboost_kernels.growing import Bags, InfiniteValueError, TreeRules, Watch
from fastboost_kernels.packed import MAX_COLUMNS

from ..devices import Backend, holder_of, to_host
from ..inputs.sampling import weighted_rows, with_float_targets
from ..inputs.schema import Schema, categorical_mask, open_for_fit
from ..inputs.source import Source
from ..inputs.targets import (
    at_usable_scale,
    balancing_factors,
    check_class_count,
    per_row,
    read_labels,
    read_targets,
    read_weights,
    weigh_classes,
)
from ..progress.growth import Growth, Stopped
from ..progress.tasks import Progress
from .model import Trees


class Examples(NamedTuple):
    """Every row, checked. `y` and `weight` lie where the back end computes."""

    source: Source
    classes: list[np.ndarray]  # for each output; empty in regression
    y: np.ndarray  # (n_outputs, n_rows): class numbers or float64 targets
    weight: np.ndarray | None


class Training(NamedTuple):
    schema: Schema
    classes: list[np.ndarray]
    rows: Rows  # those of positive weight

    @property
    def backend(self) -> Backend:
        return holder_of(self.rows.y)


def read_examples(
    estimator: Any,
    X: Any,
    y: Any,
    weight: Any,
    backend: Backend,
    earlier: Trees | None = None,
    warns_of_column: bool = True,
) -> Examples:
    """Records X's columns on the estimator or, in a warm start, holds X and y to the `earlier` trees."""
    source = open_for_fit(X, estimator, earlier.schema if earlier else None, backend)
    return examples_of(estimator, source, y, weight, backend, earlier, warns_of_column)


def examples_of(
    estimator: Any,
    source: Source,
    y: Any,
    weight: Any,
    backend: Backend,
    earlier: Trees | None,
    warns_of_column: bool = True,
) -> Examples:
    n_rows, n_columns = source.shape
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, but trees take at most {MAX_COLUMNS:,}.")
    y = per_row(y, n_rows, "y", warns_of_column)
    outputs = y.reshape(n_rows, -1).T
    if earlier and len(outputs) != earlier.n_outputs:
        raise ValueError(f"y has {len(outputs)} output(s), but the warm start has {earlier.n_outputs}.")
    if isinstance(estimator, ClassifierMixin):
        known = earlier.classes if earlier else [None] * len(outputs)
        labels = [read_labels(output, n_rows, backend, "y", known[k]) for k, output in enumerate(outputs)]
        classes, y = [pair[0] for pair in labels], backend.xp.concatenate([pair[1][None] for pair in labels])
        check_class_count(max(classes, key=len))
    else:
        classes, y = [], read_targets(y, n_rows, backend, "y")
    return Examples(
        source,
        classes,
        y,
        at_usable_scale(read_weights(weight, n_rows, backend, "sample_weight"), backend.pool),
    )


def class_weighted(examples: Examples, class_weight: Any, balances_weights: bool = False) -> Examples:
    """A row's factors of all outputs multiply. "balanced" evens out the rows' numbers, or their weights."""
    if class_weight is None:
        return examples
    n_outputs, weight, backend = len(examples.y), examples.weight, holder_of(examples.y)
    if isinstance(class_weight, str):
        counted = weight if balances_weights or weight is None else weight > 0
        factors = backend.put(balancing_weights(to_host(examples.y), to_host(counted)))
        return examples._replace(weight=factors if weight is None else factors * weight)
    each = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(each) != n_outputs or not all(isinstance(one, dict) for one in each):
        raise ValueError(
            "The number of elements in class_weight should match number of outputs: "
            f"pass 'balanced' or a list of dicts, one for each of y's {n_outputs} outputs."
        )
    for by_label, classes, numbers in zip(each, examples.classes, examples.y, strict=True):
        weight = weigh_classes(by_label, classes, numbers, weight, backend)
    return examples._replace(weight=weight)


def balancing_weights(y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """For each row, the factor that gives the classes equal weight. On the host, which sums in order."""
    product = np.ones(y.shape[1])
    for numbers in y:
        product *= np.array(balancing_factors(np.bincount(numbers, weight).tolist())).take(numbers)
    return product


def learn_rows(examples: Examples, categorical_features: Any, earlier: Trees | None = None) -> Training:
    source, backend = examples.source, holder_of(examples.y)
    rows = weighted_rows(None, examples.y, examples.weight, backend)
    if earlier:
        schema, table = earlier.schema, earlier.schema.encode_warm(source, categorical_features)
    else:
        mask = categorical_mask(source, categorical_features)
        schema, table = Schema.learn(source, mask, rows.index, rows.weight, MAX_ROWS)
    return Training(
        schema, examples.classes, with_float_targets(rows._replace(table=backend.put_table(table)))
    )


@contextlib.contextmanager
def naming_infinite_columns(schema: Schema) -> Iterator[None]:
    """Around any kernel that ranks X."""
    try:
        yield
    except InfiniteValueError as error:
        name = schema.names[error.column] if schema.names else error.column
        raise ValueError(f"Input X contains infinity, in column {name!r}. Clip it, or make it NaN.") from None


def grow_trees(
    training: Training, rules: TreeRules, bags: Bags, n_threads: int, watch: Watch | None = None
) -> Trees:
    schema, new_grower = training.schema, training.backend.kernels("ranks.grower").Grower
    with (
        naming_infinite_columns(schema),
        contextlib.closing(new_grower(training.rows, schema.n_levels, n_threads)) as grower,
    ):
        return Trees(schema, training.classes, grower.grow(rules, bags, watch))


def grow_members(
    training: Training,
    rules: TreeRules,
    bags: Bags,
    n_threads: int,
    progress: Progress,
    adopt: Callable[[Any, Trees], None],
) -> Trees:
    """Each tree is a task, and a callback may stop at any. `adopt` gives an estimator the trees so far."""
    growth = Growth(progress)

    def so_far() -> Trees:
        return Trees(training.schema, training.classes, growth.reported_trees())

    progress.expect(len(bags.seeds), "tree", lambda estimator, _: adopt(estimator, so_far()))
    try:
        return grow_trees(training, rules, bags, n_threads, growth if progress.is_followed else None)
    except Stopped:
        return so_far()
