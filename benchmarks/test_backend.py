"""The example's booster, written with `fastboost.backend`, beside the built-in one."""

import numpy as np
import pytest

from examples.custom_booster import PseudoHuberBooster
from fastboost import HistGradientBoostingRegressor

from .report import OURS


@pytest.mark.parametrize(
    "name", ["dense_1k_x8", "dense_10k_x20", "protein", "dense_100k_x100", "dense_1m_x28"]
)
def test_custom_booster(best_of, report, name, data):
    title, X, y = "A booster from the backend", np.asarray(data.X), data.y.astype(float)
    for library, model in (
        (OURS, PseudoHuberBooster()),
        ("built-in", HistGradientBoostingRegressor(early_stopping=False)),
    ):
        figures = best_of(title, library, lambda model=model: model.fit(X, y), 3)
        figures["loss"] = np.mean((model.predict(np.asarray(data.X_test)) - data.y_test) ** 2)
    report.compare_losses(title, "built-in")
