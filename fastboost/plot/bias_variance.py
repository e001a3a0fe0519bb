"""Models' losses beside their bias and variance."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from ..diagnostics import BiasVariance, bias_variance
from ..fitting import draw_seed
from .display import Display, label, name_ticks, size_for_bars


class BiasVarianceDisplay(Display):
    """For each model, bars of its loss, bias and variance, and of its net variance if that differs.

    Parameters
    ----------
    results : dict of BiasVariance
        By name, from `fastboost.diagnostics.bias_variance`.
    measure : str, default="loss"

    Attributes
    ----------
    names : list
    loss, bias, variance, net_variance : ndarray of shape (n_models,)
    bars_ : dict of matplotlib BarContainer
        For each of those that is shown.
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(self, results: Mapping[Any, BiasVariance], *, measure: str = "loss") -> None:
        if not results:
            raise ValueError("There is no model to draw.")
        self.names, self.measure = list(results), measure
        self.loss, self.bias, self.variance, self.net_variance = np.array(list(results.values())).T

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_test: Any,
        y_test: Any,
        *,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Refit each model on the same resampled rows, and draw the parts of its test loss.

        Parameters
        ----------
        estimator : estimator, or a dict of them by name
            All classifiers, or all regressors. They need not be fitted.
        X, y : the rows to draw from
        X_test, y_test : the rows to judge on
        ax : matplotlib Axes or None, default=None
        **options : dict
            For `fastboost.diagnostics.bias_variance`, such as `n_rounds` and `random_state`.

        Returns
        -------
        BiasVarianceDisplay
        """
        if not isinstance(estimator, Mapping) and not hasattr(estimator, "fit"):
            raise TypeError(f"estimator must be one, or a dict of them. Got a {type(estimator).__name__}.")
        models = estimator if isinstance(estimator, Mapping) else {type(estimator).__name__: estimator}
        if len(kinds := set(map(is_classifier, models.values()))) > 1:
            raise ValueError("The models must all be classifiers, or all be regressors.")
        options["random_state"] = draw_seed(options.get("random_state"))
        results = {name: bias_variance(one, X, y, X_test, y_test, **options) for name, one in models.items()}
        return cls(results, measure="error rate" if any(kinds) else "mean squared error").plot(ax)

    @property
    def _parts(self) -> list[str]:
        return [
            "loss",
            "bias",
            "variance",
            *["net_variance"] * bool((self.net_variance != self.variance).any()),
        ]

    def _size(self) -> tuple[float, float]:
        return size_for_bars(self.names, len(self.names) * len(self._parts) + 1)

    def _draw(self, ax: Axes) -> None:
        parts, self.bars_ = self._parts, {}
        height = 0.8 / len(parts)
        for number, (part, colour) in enumerate(zip(parts, ("0.6", "C0", "C1", "C3"), strict=False)):
            places = np.arange(len(self.names)) + (number + 0.5) * height - 0.4
            self.bars_[part] = ax.barh(places, getattr(self, part), height, color=colour)
            ax.bar_label(self.bars_[part], fmt=_figure, padding=3, fontsize="small")
        name_ticks(ax.yaxis, self.names)
        ax.set_ylim(len(self.names) - 0.5, -0.5)
        ax.margins(x=0.22)
        label(ax.xaxis, self.measure)
        names = [part.replace("_", " ") for part in parts]
        ax.legend(
            self.bars_.values(), names, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False
        )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
