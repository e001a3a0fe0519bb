"""What the displays share: their axes, named ticks and ranked bars."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils import check_scalar

from .text import literal, shown, width_of

_INCHES_A_LETTER, _INCHES_A_BAR = 0.085, 0.25


class Display:
    """Subclasses supply `_draw(ax)`, and may supply `_size`."""

    ax_: Axes
    figure_: Any

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the numbers.

        Parameters
        ----------
        ax : matplotlib Axes or None, default=None
            None makes a new figure, of a size to suit.

        Returns
        -------
        self
            With the axes in `ax_` and the figure in `figure_`.
        """
        self.ax_ = pyplot.subplots(figsize=self._size(), layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(self.ax_)
        return self

    def _size(self) -> tuple[float, float]:
        return 6.4, 4.0

    def _draw(self, ax: Axes) -> None:
        raise NotImplementedError


def checked_names(names: Any, n_values: int, what: str) -> list[Any]:
    if len(names := list(names)) != n_values:
        raise ValueError(f"There are {len(names)} names for {n_values} {what}.")
    return names


def inches_for(names: Sequence[Any]) -> float:
    return _INCHES_A_LETTER * max(map(width_of, shown(names)), default=0)


def size_for_bars(names: Sequence[Any], n_bars: int) -> tuple[float, float]:
    return 5.5 + inches_for(names), 1.2 + _INCHES_A_BAR * n_bars


def name_ticks(axis: Any, names: Sequence[Any], order: Any = None, **style: Any) -> None:
    """At 0, 1 and so on."""
    texts = shown(names, order)
    axis.set_ticks(range(len(texts)), texts, **literal(texts), **style)


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def label(axis: Any, text: str) -> None:
    axis.set_label_text(text, **literal([text]))


def largest(values: np.ndarray, max_bars: int | None) -> np.ndarray:
    """The places of the values that are largest in size, by descending value."""
    if max_bars is not None:
        check_scalar(max_bars, "max_bars", Integral, min_val=1)
    chosen = np.argsort(-abs(values), kind="stable")[:max_bars]
    return chosen[np.argsort(-values[chosen], kind="stable")]


def ranked_bars(
    ax: Axes, names: Sequence[Any], values: np.ndarray, order: np.ndarray, what: str, errors: Any = None
) -> Any:
    """The values at `order`, from the top down."""
    bars = ax.barh(range(len(order)), values[order], xerr=None if errors is None else errors[order])
    name_ticks(ax.yaxis, names, order)
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.set_xlim(left=None if values[order].any() else 0)
    ax.axvline(0, color="0.3", linewidth=0.8)
    if len(order) < len(values):
        ax.set_title(f"The largest {len(order)} of {len(values):,} {what}", fontsize="medium")
    return bars
