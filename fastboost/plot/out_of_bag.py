"""A forest's or a bag's out-of-bag error as its members are added."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from ..bagging.asking import answers
from ..bagging.base import Bagging
from ..devices import CPU, to_host
from ..inputs.targets import per_row, read_labels, read_targets
from ..routing import routed
from ..sklearn_adapter import count_rows
from ..threads import recent_thread_count
from ..trees.forest import ForestModel
from ..trees.members import Origin
from ..trees.out_of_bag import absent_rows, checksum
from .display import Display, label, whole_ticks
from .within import final_model


class OutOfBagDisplay(Display):
    """The error of the first so many members, on each row by those of them that were not fitted on it.

    Parameters
    ----------
    errors : ndarray of shape (n_members,)
        For 1, 2, ... members.
    coverage : ndarray of shape (n_members,) or None, default=None
        The share of the rows that each error is of: those that any of these members left out.
    measure : str, default="out-of-bag error"
    unit : str, default="trees"

    Attributes
    ----------
    n_members : ndarray of shape (n_members,)
        1, 2 and so on.
    line_ : matplotlib Line2D
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self, errors: Any, *, coverage: Any = None, measure: str = "out-of-bag error", unit: str = "trees"
    ) -> None:
        self.errors, self.coverage, self.measure, self.unit = np.asarray(errors), coverage, measure, unit
        self.n_members = np.arange(len(self.errors)) + 1

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Self:
        """Draw the share of wrong labels, or the mean squared error. Each member predicts once.

        Parameters
        ----------
        estimator : fitted forest or bagging estimator of fastboost
            Or a pipeline or search that ends in one. It needs no `oob_score`.
        X, y : the rows that it was fitted on, in the same order
        ax : matplotlib Axes or None, default=None

        Returns
        -------
        OutOfBagDisplay
        """
        model, X = final_model(estimator, X)
        _refuse_leaks(getattr(estimator, "best_estimator_", estimator))
        origins, X, n_rows = _origins_of(model), to_host(X), count_rows(X)
        classes = getattr(model, "classes_", [])
        classes = classes if isinstance(classes, list) else [classes]
        y = _read_y(to_host(y), n_rows, classes)
        predictions = _predictions(model, X, _left_out(origins, y))
        errors, coverage = np.array(list(_running_errors(predictions, y, classes))).T
        measure = "out-of-bag " + ("error rate" if classes else "mean squared error")
        unit = "trees" if model._members.trees() else "members"
        return cls(errors, coverage=coverage, measure=measure, unit=unit).plot(ax)

    def _draw(self, ax: Axes) -> None:
        marker = "o" if len(self.errors) < 15 else None
        (self.line_,) = ax.plot(self.n_members, self.errors, marker=marker, markersize=4)
        whole_ticks(ax.xaxis)
        label(ax.xaxis, self.unit)
        label(ax.yaxis, self.measure)


def _refuse_leaks(estimator: Any) -> None:
    """The fit saw cross-fitted codes, but `transform` gives a training row codes that hold its own target."""
    steps = estimator[:-1].get_params().values() if isinstance(estimator, Pipeline) else ()
    if any(isinstance(step, TargetEncoder) for step in steps):
        raise ValueError(
            "A TargetEncoder has seen every row's target, which would flatter the error. Pass the final "
            "model, and the rows that the earlier steps' fit_transform gave it."
        )


def _origins_of(model: Any) -> list[Origin]:
    if not isinstance(model, ForestModel | Bagging):
        kind = type(model)
        raise ValueError(
            f"Out-of-bag errors need one of fastboost's forests or bagging estimators, not "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}. For boosting, use LearningCurveDisplay."
        )
    if getattr(model, "oob_pruning", False):
        raise ValueError(
            "oob_pruning fitted each tree to its out-of-bag rows, which would flatter the error."
        )
    origins = model._members.origins()
    if not all(origin and origin.recipe.sampling for origin in origins):
        raise ValueError("estimators_ has members that were fitted elsewhere, on unknown rows.")
    return origins


def _read_y(y: Any, n_rows: int, classes: list[np.ndarray]) -> np.ndarray:
    """(n_outputs, n_rows): class numbers or targets."""
    if not classes:
        return read_targets(y, n_rows, CPU, "y")
    outputs = per_row(y, n_rows, "y", warns_of_column=False).reshape(n_rows, -1).T
    if len(outputs) != len(classes):
        raise ValueError(f"y has {len(outputs)} column(s), but the model was fitted on {len(classes)}.")
    pairs = zip(outputs, classes, strict=True)
    return np.array([read_labels(output, n_rows, CPU, "y", known)[1] for output, known in pairs])


def _left_out(origins: list[Origin], y: np.ndarray) -> Iterator[np.ndarray]:
    """Each member's rows, as bits."""
    n_rows, own, has_any = y.shape[1], checksum(y), False
    for origin in origins:
        recipe: Any = origin.recipe
        if recipe.sampling.n_rows != n_rows or recipe.y_checksum not in (None, own):
            raise ValueError("X and y must be the rows that every member was fitted on, in the same order.")
        yield (bits := absent_rows([origin], n_rows, 1, recipe.y_checksum))
        has_any |= bool(bits.any())
    if not has_any:
        raise ValueError("Every member was fitted on every row, so none is out of bag. Pass bootstrap=True.")


def _predictions(model: Any, X: Any, left_out: Iterator[np.ndarray]) -> Iterator[tuple[np.ndarray, Any]]:
    """For each member, its left-out rows and its (n_rows, n_values) predictions of them."""
    if trees := model._members.trees():
        table, n_threads = trees.schema.table(X, model, CPU), recent_thread_count(model.n_jobs)
        for number, bits in enumerate(left_out):
            sums, counts = trees.part(number, number + 1).predictors[CPU].out_of_bag(table, bits, n_threads)
            yield (rows := np.flatnonzero(counts)), sums[rows]
        return
    X, parameters = model._read(X), routed(model, "predict", {})

    def ask(member: Any, part: Any) -> np.ndarray:
        return model._member_values(member, part, parameters)

    for pair, bits in zip(model._members.pairs(), left_out, strict=True):
        rows = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
        yield rows, next(answers(ask, [pair], X, 1, [rows])) if len(rows) else 0.0


def _running_errors(
    predictions: Iterator[tuple[np.ndarray, Any]], y: np.ndarray, classes: list[np.ndarray]
) -> Iterator[tuple[float, float]]:
    """The error and the coverage after each member."""
    n_rows, spans = y.shape[1], list(pairwise(accumulate(map(len, classes), initial=0)))
    sums = np.zeros((n_rows, spans[-1][1] if classes else len(y)))
    counts, losses = np.zeros(n_rows), np.zeros(n_rows)
    for rows, values in predictions:
        sums[rows] += values
        counts[rows] += 1
        means = sums[rows] / counts[rows, None]
        if classes:
            misses = np.array([means[:, first:stop].argmax(axis=1) for first, stop in spans]) != y[:, rows]
        else:
            misses = np.square(means.T - y[:, rows])
        losses[rows], n_judged = misses.mean(axis=0), np.count_nonzero(counts)
        yield losses.sum() / n_judged if n_judged else np.nan, n_judged / n_rows
