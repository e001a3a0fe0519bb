"""How alike the errors of each pair of members are."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ..diagnostics import MemberCorrelation, member_correlation
from .display import Display, checked_names, inches_for, name_ticks, whole_ticks
from .within import final_model

_MOST_NAMED, _MOST_WRITTEN = 30, 8


class MemberCorrelationDisplay(Display):
    """The correlations of members' errors as a heat map. Past 30 members, numbers stand for their names.

    Parameters
    ----------
    correlation : MemberCorrelation
        From `fastboost.diagnostics.member_correlation`.
    member_names : sequence of shape (n_members,) or None, default=None

    Attributes
    ----------
    matrix : ndarray of shape (n_members, n_members)
        NaN, and grey, for a member whose error is constant.
    im_ : matplotlib AxesImage
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, correlation: MemberCorrelation, member_names: Any = None) -> None:
        self.correlation, self.matrix, self.member_names = correlation, correlation.matrix, member_names
        if member_names is not None:
            self.member_names = checked_names(member_names, len(self.matrix), "members")

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, member_names: Any = None, ax: Axes | None = None
    ) -> Self:
        """Draw the correlations on rows that the members were not fitted on.

        Parameters
        ----------
        estimator : fitted averaging ensemble, or a list or dict of fitted estimators
            Or a pipeline or search that ends in such an ensemble.
        X, y : the rows
        member_names : sequence or None, default=None
            None takes the ensemble's own names, or the dict's keys.
        ax : matplotlib Axes or None, default=None

        Returns
        -------
        MemberCorrelationDisplay
        """
        names = None
        if isinstance(estimator, Mapping):
            names, estimator = list(estimator), list(estimator.values())
        elif hasattr(estimator, "fit"):
            estimator, X = final_model(estimator, X)
            names = _names_within(estimator) or None
        correlation = member_correlation(estimator, X, y)
        return cls(correlation, names if member_names is None else member_names).plot(ax)

    @property
    def _named(self) -> list[Any]:
        return self.member_names if self.member_names and len(self.matrix) <= _MOST_NAMED else []

    def _size(self) -> tuple[float, float]:
        side, margin = max(4.2, 0.2 * len(self._named)), inches_for(self._named)
        return side + 1.6 + margin, side + 0.5 + 0.7 * margin

    def _draw(self, ax: Axes) -> None:
        colours = colormaps["RdBu_r"].with_extremes(bad="0.6")
        self.im_ = ax.imshow(self.matrix, colours, vmin=-1, vmax=1, interpolation="nearest")
        ax.figure.colorbar(self.im_, cax=ax.inset_axes((1.04, 0, 0.04, 1)), label="correlation of errors")
        if self._named:
            name_ticks(ax.yaxis, self._named)
            name_ticks(ax.xaxis, self._named, rotation=45, ha="right", rotation_mode="anchor")
        else:
            whole_ticks(ax.xaxis)
            whole_ticks(ax.yaxis)
            ax.set(xlabel="member", ylabel="member")
        if len(self.matrix) <= _MOST_WRITTEN:
            for (row, column), value in np.ndenumerate(self.matrix):
                text, colour = (
                    "" if np.isnan(value) else f"{value:.2f}",
                    "white" if abs(value) > 0.6 else "black",
                )
                ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
        ax.set_title(f"Mean correlation {self.correlation.mean:.2f}", fontsize="medium")


def _names_within(ensemble: Any) -> list[str]:
    """A member that is kept as its folds' models has a name for each."""
    names = []
    for name, member in getattr(ensemble, "named_estimators_", {}).items():
        if isinstance(member, list) and len(member) > 1:
            names += [f"{name}, fold {number}" for number in range(1, len(member) + 1)]
        elif not isinstance(member, str):
            names.append(name)
    return names
