"""MAPIE's conformal intervals around our regressors."""

import numpy as np
import pandas as pd
import pytest
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor, SplitConformalRegressor

import fastboost as fb

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # MAPIE's probe


def rows(n_rows, seed):
    """With text, NaN, and noise that grows with x."""
    rng = np.random.default_rng(seed)
    x, is_east = rng.random(n_rows), rng.random(n_rows) < 0.5
    X = pd.DataFrame(
        {"x": x, "side": np.where(is_east, "east", "west"), "gaps": np.where(x < 0.1, np.nan, 1)}
    )
    return X, 3 * is_east + (0.1 + 2 * x) * rng.standard_normal(n_rows)


TRAINING, HELD_OUT, (X_TEST, Y_TEST) = rows(400, 0), rows(2000, 1), rows(4000, 2)


def coverage(low, high):
    return np.mean((low <= Y_TEST) & (high >= Y_TEST))


def bounds(conformalized):
    return conformalized.predict_interval(X_TEST)[1][:, :, 0].T


@pytest.mark.parametrize(
    "model",
    [
        fb.HistGradientBoostingRegressor(max_iter=20),
        fb.GradientBoostingRegressor(n_estimators=20),
        fb.RandomForestRegressor(10, random_state=0),
        fb.AdaBoostRegressor(n_estimators=5, random_state=0),
        fb.BaggingRegressor(fb.L2BoostRegressor(n_estimators=5), 2, random_state=0),
        fb.VotingRegressor([("tree", fb.DecisionTreeRegressor(max_depth=3))]),
    ],
    ids=type,
)
def test_split_conformal(model):
    conformal = SplitConformalRegressor(model.fit(*TRAINING), 0.9).conformalize(*HELD_OUT)
    assert coverage(*bounds(conformal)) == pytest.approx(0.9, abs=0.025)


def test_the_automatic_ensemble_with_text_and_dates():
    X, y = rows(200, 0)
    X["day"] = pd.to_datetime(np.arange(200), unit="D")
    model = fb.AutoEnsembleRegressor(time_limit=1).fit(X, y)
    predicted, _ = SplitConformalRegressor(model).conformalize(X, y).predict_interval(X)
    assert predicted.tolist() == model.predict(X).tolist()


def test_cross_conformal():
    conformal = CrossConformalRegressor(
        fb.HistGradientBoostingRegressor(max_iter=20), 0.9, cv=3, random_state=0
    )
    assert coverage(*bounds(conformal.fit_conformalize(*HELD_OUT))) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("kind", [fb.HistGradientBoostingRegressor, fb.GradientBoostingRegressor])
def test_conformalized_quantiles_follow_the_noise(kind):
    conformal = ConformalizedQuantileRegressor(kind(loss="quantile", random_state=0), 0.9)
    low, high = bounds(conformal.fit(*TRAINING).conformalize(*HELD_OUT))
    assert coverage(low, high) == pytest.approx(0.9, abs=0.025)
    assert (high - low)[X_TEST.x > 0.7].mean() > 1.5 * (high - low)[X_TEST.x < 0.3].mean()


def test_only_the_probe_may_have_numbers_for_text():
    model = fb.DecisionTreeRegressor(max_depth=3).fit(*TRAINING)
    unknown = pd.DataFrame({"x": [0.0], "side": ["north"], "gaps": [0.0]})
    assert model.predict(np.zeros((1, 3))) == model.predict(unknown)
    for codes in np.zeros((2, 3)), np.array([[0.5, 0, 1]]), unknown.assign(side=0.0):
        with pytest.raises(ValueError, match="categories were text"):
            model.predict(codes)
