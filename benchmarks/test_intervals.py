"""Coverage and width of 90% prediction intervals on beijing_pm25, with rows split at random and by time."""

import numpy as np
import pandas as pd
import pytest
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor

from fastboost import HistGradientBoostingRegressor

LEVEL = 0.9


def split(X, order):
    """60% of the rows to train on, 20% to conformalize and 20% to test."""
    if order == "random":
        rows = np.random.default_rng(0).permutation(len(X))
    else:
        rows = np.lexsort([X[name] for name in ("hour", "day", "month", "year")])
    return np.split(rows, [len(X) * 3 // 5, len(X) * 4 // 5])


def intervals(training, held_out, X_test):
    """Each method's name and its (n_rows, 2) bounds."""
    tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    own = HistGradientBoostingRegressor("quantile", quantile=tails, random_state=0)
    yield "quantile boosting", own.fit(*training).predict(X_test)
    methods = {
        "split conformal": (SplitConformalRegressor, "squared_error"),
        "conformalized quantiles": (ConformalizedQuantileRegressor, "quantile"),
    }
    for method, (wrap, loss) in methods.items():
        model = wrap(HistGradientBoostingRegressor(loss, random_state=0), LEVEL, prefit=False)
        yield method, model.fit(*training).conformalize(*held_out).predict_interval(X_test)[1][:, :, 0]


@pytest.mark.parametrize("name", ["beijing_pm25"])
@pytest.mark.parametrize("order", ["random", "by time"])
def test_coverage(source, order, report):
    name, folder = source
    X = pd.read_parquet(folder / f"{name}.parquet")
    y = X.pop("target").to_numpy(np.float64)
    training, held_out, (X_test, y_test) = ((X.iloc[rows], y[rows]) for rows in split(X, order))
    for method, bounds in intervals(training, held_out, X_test):
        low, high = bounds.T
        is_covered = pd.Series((low <= y_test) & (y_test <= high), X_test.index)
        report.add_row(
            f"{LEVEL:.0%} intervals on {name}",
            {
                "split": order,
                "method": method,
                "coverage": f"{is_covered.mean():.1%}",
                "worst month": f"{is_covered.groupby(X_test.month).mean().min():.1%}",
                "mean width": float((high - low).mean()),
            },
        )
