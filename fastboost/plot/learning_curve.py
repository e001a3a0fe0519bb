"""A booster's loss round by round, and where it stopped."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn import ensemble
from sklearn.base import is_classifier

from ..combining.scoring import scorer_of
from ..devices import CPU, to_host
from ..inputs.targets import read_labels, read_targets
from ..sklearn_adapter import count_rows
from ..trees.outputs import squeezed
from .display import Display, label, whole_ticks
from .text import literal, shown
from .within import final_model

_HELD_OUT = "test", "validation"  # the rows out of a round's bag have taught earlier rounds


class LearningCurveDisplay(Display):
    """The loss or score after each round of boosting, with the best round and the stopping point.

    Parameters
    ----------
    rounds : ndarray of shape (n_points,)
        The model's size at each point.
    curves : dict of ndarray of shape (n_points,)
        By name, such as "training", "validation", "out of bag" or "test". NaN where a round has no value.
    measure : str, default="loss"
        What the values are.
    best_round : int or None, default=None
        Where the test or validation curve is best.
    stopped_at : int or None, default=None
        The last round, if the fit ended before its limit.
    unit : str, default="round"

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        For each curve.
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        rounds: Any,
        curves: Mapping[str, Any],
        *,
        measure: str = "loss",
        best_round: int | None = None,
        stopped_at: int | None = None,
        unit: str = "round",
    ) -> None:
        self.rounds, self.curves = np.asarray(rounds), {name: np.asarray(one) for name, one in curves.items()}
        self.measure, self.best_round, self.stopped_at, self.unit = measure, best_round, stopped_at, unit

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        X_test: Any = None,
        y_test: Any = None,
        scoring: Any = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the curves that the fit recorded or, given any rows, those of the staged predictions.

        Parameters
        ----------
        estimator : fitted booster or snapshot ensemble
            Or a pipeline or search that ends in one.
        X, y : the rows of the "training" curve, default=None
        X_test, y_test : the rows of the "test" curve, default=None
        scoring : str, callable or None, default=None
            A scikit-learn scorer for those rows; one named "neg_..." is shown as a loss. None is log loss or
            squared error, but accuracy for AdaBoost's classes and the pinball loss for quantiles.
        ax : matplotlib Axes or None, default=None

        Returns
        -------
        LearningCurveDisplay
        """
        if (X is None) != (y is None) or (X_test is None) != (y_test is None):
            raise ValueError("X needs its y, and X_test its y_test.")
        model, X, X_test = final_model(estimator, X, X_test)
        parts = {"training": (X, y), "test": (X_test, y_test)}
        if given := {name: rows for name, rows in parts.items() if rows[0] is not None}:
            n_rounds, scores, measure, is_loss = _staged(model, given, scoring)
        elif scoring is not None:
            raise ValueError("scoring needs rows to score: pass X and y, or X_test and y_test.")
        else:
            n_rounds, scores, measure, is_loss = _recorded(model)
        n_points = max(map(len, scores.values()))
        rounds = np.arange(n_rounds - n_points, n_rounds) + 1
        scores = {name: np.r_[np.full(n_points - len(one), np.nan), one] for name, one in scores.items()}
        held_out = [scores[name] for name in _HELD_OUT if name in scores and not np.isnan(scores[name]).all()]
        unit = "epoch" if hasattr(model, "n_epochs") else "round"
        most = next(
            getattr(model, name) for name in ("n_estimators", "n_epochs", "max_iter") if hasattr(model, name)
        )
        return cls(
            rounds,
            {name: -one if is_loss else one for name, one in scores.items()},
            measure=measure,
            best_round=int(rounds[np.nanargmax(held_out[0])]) if held_out else None,
            stopped_at=n_rounds if n_rounds < most else None,
            unit=unit,
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        marker, self.lines_ = "o" if len(self.rounds) < 15 else None, {}
        for name, values in self.curves.items():
            (self.lines_[name],) = ax.plot(self.rounds, values, marker=marker, markersize=4)
        lines, names = list(self.lines_.values()), shown(list(self.curves))
        for number, words, style in (self.best_round, "best", ":"), (self.stopped_at, "stopped", "--"):
            if number is not None:
                lines.append(ax.axvline(number, color="0.3", linestyle=style, linewidth=1.2))
                names.append(f"{words} at {self.unit} {number}")
        for text in ax.legend(lines, names).get_texts():
            text.set(**literal(names))
        whole_ticks(ax.xaxis)
        label(ax.xaxis, self.unit)
        label(ax.yaxis, self.measure)


# The model's rounds; the curves' scores, which end with the last round; their name; and if it is a loss's.
_Curves = tuple[int, dict[str, Any], str, bool]


def _recorded(model: Any) -> _Curves:
    if hasattr(model, "loss_curve_"):
        return len(model.loss_curve_), {"training": -np.array(model.loss_curve_)}, "loss", True
    if getattr(model, "do_early_stopping_", False):
        scores = {"training": model.train_score_, "validation": model.validation_score_}
        measure = ("loss", True) if model.scoring == "loss" else _measure(model.scoring)
        return model.n_iter_, {name: one for name, one in scores.items() if len(one)}, *measure
    if hasattr(model, "n_estimators_") and len(getattr(model, "train_score_", ())) == model.n_estimators_:
        scores = {"training": -model.train_score_}
        if model.n_iter_no_change and hasattr(model, "_history") and len(model._history.validation) > 1:
            scores["validation"] = -np.array(model._history.validation[-model.n_estimators_ :])
        if hasattr(model, "oob_scores_"):  # a round without a bag has a zero
            scores["out of bag"] = -np.where(model.oob_scores_ == 0, np.nan, model.oob_scores_)
        return model.n_estimators_, scores, "loss", True
    _require_stages(model)
    hint = ", or fit it with early_stopping=True" * hasattr(model, "early_stopping")
    raise ValueError(
        f"This {type(model).__name__} recorded no losses. Pass X and y, or X_test and y_test{hint}."
    )


def _staged(model: Any, given: dict[str, tuple[Any, Any]], scoring: Any) -> _Curves:
    _require_stages(model)
    if scoring is None and isinstance(model, ensemble.AdaBoostClassifier):
        scoring = "accuracy"  # its probabilities stay close to even
    stages = model.staged_predict_proba if is_classifier(model) else model.staged_predict
    scores = {}
    for name, (X, y) in given.items():
        score, measure = _judge(model, y, count_rows(X), scoring)
        scores[name] = np.array([score(to_host(stage)) for stage in stages(X)])
    return len(scores[name]), scores, *measure


def _judge(model: Any, y: Any, n_rows: int, scoring: Any) -> tuple[Callable[[Any], float], tuple[str, bool]]:
    if is_classifier(model):
        classes, numbers = read_labels(y, n_rows, CPU, "y", model.classes_)
        return scorer_of(scoring, numbers, classes), _measure("neg_log_loss" if scoring is None else scoring)
    targets = read_targets(y, n_rows, CPU, "y").T
    if scoring is None and getattr(model, "loss", None) == "quantile":
        levels = np.asarray(model.quantile if hasattr(model, "quantile") else model.alpha)

        def score(predicted: np.ndarray) -> float:
            errors = targets - predicted.reshape(n_rows, -1)
            return -np.maximum(levels * errors, (levels - 1) * errors).mean()

        return score, ("pinball loss", True)
    scoring = "neg_mean_squared_error" if scoring is None else scoring
    return scorer_of(scoring, squeezed(targets)), _measure(scoring)


def _measure(scoring: Any) -> tuple[str, bool]:
    if not isinstance(scoring, str):
        return getattr(scoring, "__name__", "score").replace("<lambda>", "score"), False
    return scoring.removeprefix("neg_").replace("_", " "), scoring.startswith("neg_")


def _require_stages(model: Any) -> None:
    if hasattr(model, "staged_predict"):
        return
    advice = "For a forest or a bag, use OutOfBagDisplay."
    if hasattr(model, "loss_curve_"):
        advice = "Without any rows, its recorded training loss is drawn."
    raise ValueError(f"{type(model).__name__} has no staged_predict to draw a learning curve from. {advice}")
