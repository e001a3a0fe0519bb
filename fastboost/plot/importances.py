"""Which columns a model relies on."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.inspection import permutation_importance
from sklearn.utils.validation import check_is_fitted

from .display import Display, checked_names, label, largest, ranked_bars, size_for_bars
from .within import final_column_names, final_model

_MEASURES = {
    "gain": "share of the gain",
    "out_of_bag": "rise in out-of-bag squared error when shuffled",
    "permutation": "fall in score when shuffled",
}


class ImportanceDisplay(Display):
    """A bar for each of the most important columns.

    Parameters
    ----------
    importances : ndarray of shape (n_features,)
    feature_names : sequence of shape (n_features,) or None, default=None
        None is "x0", "x1" and so on.
    spread : ndarray of shape (n_features,) or None, default=None
        The half-length of each error bar.
    measure : str, default="importance"
    max_bars : int or None, default=20

    Attributes
    ----------
    order : ndarray
        The columns that are shown, from the top down.
    bars_ : matplotlib BarContainer
    ax_, figure_ : matplotlib Axes and Figure
    """

    def __init__(
        self,
        importances: Any,
        feature_names: Any = None,
        *,
        spread: Any = None,
        measure: str = "importance",
        max_bars: int | None = 20,
    ) -> None:
        self.importances, self.measure = np.asarray(importances, np.float64), measure
        n_columns = len(self.importances)
        names = (f"x{number}" for number in range(n_columns)) if feature_names is None else feature_names
        self.feature_names = checked_names(names, n_columns, "columns")
        self.spread = None if spread is None else np.asarray(spread)
        self.order = largest(self.importances, max_bars)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        kind: str | None = None,
        feature_names: Any = None,
        max_bars: int | None = 20,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted model's importances.

        Parameters
        ----------
        estimator : fitted estimator
            Or a pipeline or search that ends in one.
        X, y : rows that it was not fitted on, default=None
        kind : "gain", "out_of_bag", "permutation" or None, default=None
            `feature_importances_`; a forest's `oob_importances_`; or scikit-learn's `permutation_importance`
            of the columns of X, which suits any model. None is the last if X is given, and else the first.
        feature_names : sequence or None, default=None
            None takes the names from the data.
        max_bars : int or None, default=20
        ax : matplotlib Axes or None, default=None
        **options : dict
            For `permutation_importance`, such as `scoring` and `random_state`.

        Returns
        -------
        ImportanceDisplay
        """
        check_is_fitted(estimator)
        kind = kind or ("gain" if X is None else "permutation")
        if kind not in _MEASURES:
            raise ValueError(f"kind must be one of {list(_MEASURES)} or None. Got {kind!r} instead.")
        if kind == "permutation":
            if X is None or y is None:
                raise ValueError("Permutation importances need X and y.")
            found = permutation_importance(estimator, X, y, **options)
            values, spread, names = found.importances_mean, found.importances_std, getattr(X, "columns", None)
        elif options:
            raise TypeError(f"{sorted(options)} are for permutation importances, which need X and y.")
        else:
            values, spread, names = _own(final_model(estimator)[0], kind), None, final_column_names(estimator)
        names = names if feature_names is None else feature_names
        are_counts = kind == "gain" and np.sum(values) > 1.001  # as LightGBM's are
        measure = "importance" if are_counts else _MEASURES[kind]
        return cls(values, names, spread=spread, measure=measure, max_bars=max_bars).plot(ax)

    def _size(self) -> tuple[float, float]:
        return size_for_bars([self.feature_names[number] for number in self.order], len(self.order))

    def _draw(self, ax: Axes) -> None:
        self.bars_ = ranked_bars(ax, self.feature_names, self.importances, self.order, "columns", self.spread)
        label(ax.xaxis, self.measure)


def _own(model: Any, kind: str) -> np.ndarray:
    name = "feature_importances_" if kind == "gain" else "oob_importances_"
    if (values := getattr(model, name, None)) is None:
        advice = "Fit a forest with oob_importance=True, or pass" if kind == "out_of_bag" else "Pass"
        raise ValueError(
            f"This {type(model).__name__} has no {name}. {advice} X and y to shuffle their columns."
        )
    return values
