"""`shap_values` beside LightGBM and XGBoost on their own like models, and beside `shap` on ours."""

import functools

import pytest
import shap
import xgboost
from sklearn.utils import resample

import fastboost

from .boosters import FITTERS
from .datasets import REGRESSION
from .report import OURS

BOOSTED = {
    "concrete": 2000,
    "adult": 2000,
    "protein": 2000,
    "segment": 500,
    "wide_2k_x500": 2000,
    "sms_spam": 1000,
}
FORESTS = {"concrete": 200, "segment": 200, "protein": 20, "dense_10k_x20": 50}


def rows_of(data, n_rows):
    return resample(data.X_test, n_samples=n_rows, random_state=0)


def explainers(data):
    ours, lightgbm, boosted = (
        FITTERS[name](data.n_classes).model.fit(data.X, data.y) for name in (OURS, "lightgbm", "xgboost")
    )
    yield OURS, ours.shap_values
    yield "lightgbm", functools.partial(lightgbm.booster_.predict, pred_contrib=True)
    yield (
        "xgboost",
        lambda X: boosted.get_booster().predict(
            xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True
        ),
    )
    if ours.is_categorical_ is None and not hasattr(data.X, "tocsr"):
        yield "shap", functools.partial(shap.TreeExplainer(ours).shap_values, check_additivity=False)


def time_each(timed, title, explain, data, n_rows):
    for library, call in explain:
        for size, rounds in (n_rows, 2), (1, 50):
            timed(
                f"{title}, {'a batch' if size > 1 else 'one row'}",
                library,
                functools.partial(call, rows_of(data, size)),
                rounds,
            )


@pytest.mark.parametrize("name", BOOSTED)
def test_shap_of_boosting(best_of, name, data):
    time_each(best_of, "SHAP of boosting", explainers(data), data, BOOSTED[name])


@pytest.mark.parametrize("name", FORESTS)
def test_shap_of_forests(best_of, name, data):
    kind = (
        fastboost.RandomForestRegressor if data.n_classes == REGRESSION else fastboost.RandomForestClassifier
    )
    model = kind(20, random_state=0).fit(data.X, data.y)
    theirs = functools.partial(shap.TreeExplainer(model).shap_values, check_additivity=False)
    time_each(best_of, "SHAP of forests", [(OURS, model.shap_values), ("shap", theirs)], data, FORESTS[name])
