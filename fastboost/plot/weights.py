"""How much say each member of an ensemble has."""

from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn import ensemble

from ..auto.base import AutoEnsemble
from ..combining.gasen import GASENClassifier, GASENRegressor
from ..combining.greedy import GreedyEnsemble
from ..sklearn_adapter import stacked_widths
from .display import Display, checked_names, label, largest, ranked_bars, size_for_bars, whole_ticks
from .within import final_model


class MemberWeightsDisplay(Display):
    """A bar for each member: the heaviest first if they have names, and else all in their own order.

    Parameters
    ----------
    weights : ndarray of shape (n_members,)
    member_names : sequence of shape (n_members,) or None, default=None
    support : ndarray of bool of shape (n_members,) or None, default=None
        The members that were kept. The others are grey.
    measure : str, default="weight"
    max_bars : int or None, default=20
        Of members that have names.

    Attributes
    ----------
    order : ndarray
        The members that are shown, in the bars' order.
    bars_ : matplotlib BarContainer
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        weights: Any,
        member_names: Any = None,
        *,
        support: Any = None,
        measure: str = "weight",
        max_bars: int | None = 20,
    ) -> None:
        self.weights, self.measure = np.asarray(weights, np.float64), measure
        self.support = None if support is None else np.asarray(support, bool)
        self.member_names: Any = None
        self.order = np.arange(len(self.weights))
        if member_names is not None:
            self.member_names = checked_names(member_names, len(self.weights), "members")
            self.order = largest(self.weights, max_bars)

    @classmethod
    def from_estimator(cls, estimator: Any, *, max_bars: int | None = 20, ax: Axes | None = None) -> Self:
        """Draw the weights of a fitted ensemble.

        Parameters
        ----------
        estimator : fitted voting, greedy, automatic, GASEN, AdaBoost, stacking or blending estimator
            Or a pipeline or search that ends in one. A stack's weights are its final estimator's `coef_`.
            Where a member has a column for each class, it is their mean coefficient for their own class.
        max_bars : int or None, default=20
        ax : matplotlib Axes or None, default=None

        Returns
        -------
        MemberWeightsDisplay
        """
        return cls(**_weights_of(*final_model(estimator)), max_bars=max_bars).plot(ax)

    def _size(self) -> tuple[float, float]:
        if self.member_names is None:
            return super()._size()
        return size_for_bars([self.member_names[number] for number in self.order], len(self.order))

    def _draw(self, ax: Axes) -> None:
        if self.member_names is None:
            self.bars_ = ax.bar(self.order, self.weights, 0.8 if len(self.order) <= 60 else 1.0)
            whole_ticks(ax.xaxis)
            label(ax.xaxis, "member")
        else:
            self.bars_ = ranked_bars(ax, self.member_names, self.weights, self.order, "members")
        label(ax.yaxis if self.member_names is None else ax.xaxis, self.measure)
        if self.support is not None:
            examples = {}
            for bar, is_kept in zip(self.bars_, self.support[self.order], strict=True):
                examples["kept" if is_kept else "dropped"] = bar
                if not is_kept:
                    bar.set_facecolor("0.75")
            names = sorted(examples, reverse=True)
            handles = [examples[name] for name in names]
            ax.legend(handles, names, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), frameon=False)


def _weights_of(model: Any) -> dict[str, Any]:
    if isinstance(model, ensemble.AdaBoostClassifier | ensemble.AdaBoostRegressor):
        return {"weights": model.estimator_weights_[: len(model.estimators_)], "measure": "say in the vote"}
    if isinstance(model, GASENClassifier | GASENRegressor):
        return {"weights": model.weights_, "support": model.support_, "measure": "evolved weight"}
    if isinstance(model, AutoEnsemble):
        return {"weights": model.weights_, "member_names": list(model.named_estimators_)}
    if isinstance(model, GreedyEnsemble):
        return {"weights": model.weights_, "member_names": _names(model)}
    if isinstance(model, ensemble.VotingClassifier | ensemble.VotingRegressor):
        return {"weights": _votes(model), "member_names": _names(model), "measure": "share of the vote"}
    if isinstance(model, ensemble.StackingClassifier | ensemble.StackingRegressor):
        measure = "coefficient in the final estimator"
        return {"weights": _coefficients(model), "member_names": _names(model), "measure": measure}
    raise ValueError(
        f"{type(model).__name__} gives its members no weights of their own. Voting, greedy, automatic, "
        "GASEN, AdaBoost, stacking and blending ensembles do."
    )


def _names(model: Any) -> list[str]:
    return [name for name, member in model.estimators if member != "drop"]


def _votes(model: Any) -> np.ndarray:
    if isinstance(model.weights, str):
        return model.weights_
    weights = np.ones(len(model.estimators)) if model.weights is None else np.asarray(model.weights, float)
    weights = weights[[member != "drop" for _, member in model.estimators]]
    return weights / weights.sum()


def _coefficients(stack: Any) -> list[float]:
    final = stack.final_estimator_
    if not hasattr(final, "coef_"):
        raise ValueError(f"The final {type(final).__name__} has no coef_, so the members have no weights.")
    table = np.atleast_2d(final.coef_)
    blocks = [table[:, first:stop] for first, stop in pairwise(accumulate(stacked_widths(stack), initial=0))]
    if any(block.shape[1] != len(table) for block in blocks):
        raise ValueError(
            "A member has one weight only if it has a column for each of the final estimator's outputs. "
            "See final_estimator_.coef_."
        )
    return [block.diagonal().mean() for block in blocks]
