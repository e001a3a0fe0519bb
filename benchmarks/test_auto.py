"""`AutoEnsemble*` beside FLAML, AutoGluon and the boosting libraries' defaults.

Each library is imported when it is used: AutoGluon needs older packages, and so an environment of its own.
"""

import os
import time

import numpy as np
import pytest
from joblib import cpu_count

from . import datasets

FIT = "AutoEnsemble"
SECONDS = float(os.environ.get("FASTBOOST_AUTO_SECONDS", 60))
NAMES = [name for name in datasets.REAL if name != "covertype_sample"]


def _predictor(model, data):
    return model.predict_proba if data.n_classes else model.predict


def fit_fastboost(data, folder):
    import fastboost

    kind = fastboost.AutoEnsembleClassifier if data.n_classes else fastboost.AutoEnsembleRegressor
    return _predictor(kind(time_limit=SECONDS, random_state=0).fit(data.X, data.y), data)


def fit_lightgbm(data, folder):
    import lightgbm

    kind = lightgbm.LGBMClassifier if data.n_classes else lightgbm.LGBMRegressor
    return _predictor(kind(n_jobs=cpu_count(), random_state=0, verbose=-1).fit(data.X, data.y), data)


def fit_xgboost(data, folder):
    import xgboost

    kind = xgboost.XGBClassifier if data.n_classes else xgboost.XGBRegressor
    model = kind(enable_categorical=True, n_jobs=cpu_count(), random_state=0)
    return _predictor(model.fit(data.X, data.y), data)


def fit_catboost(data, folder):
    import catboost

    names = list(data.X.select_dtypes("category")) if hasattr(data.X, "columns") else []

    def coded(X):
        """It refuses a missing level."""
        return X.assign(**{name: X[name].cat.codes for name in names}) if names else X

    kind = catboost.CatBoostClassifier if data.n_classes else catboost.CatBoostRegressor
    model = kind(cat_features=names, random_seed=0, verbose=False, allow_writing_files=False)
    predict = _predictor(model.fit(coded(data.X), data.y), data)
    return lambda X: predict(coded(X))


def fit_flaml(data, folder):
    import flaml

    task, metric = ("classification", "log_loss") if data.n_classes else ("regression", "mse")
    model = flaml.AutoML(task=task, metric=metric, n_jobs=cpu_count(), seed=0, verbose=0)
    model.fit(data.X.copy(), data.y, time_budget=2 * SECONDS)
    return _predictor(model, data)


def fit_autogluon(data, folder):
    tabular = pytest.importorskip("autogluon.tabular")
    task = {datasets.REGRESSION: "regression", 2: "binary"}.get(data.n_classes, "multiclass")
    metric = "log_loss" if data.n_classes else "mean_squared_error"
    model = tabular.TabularPredictor("target", task, metric, path=str(folder / "models"), verbosity=0)
    model.fit(data.X.assign(target=data.y), time_limit=SECONDS, num_cpus=cpu_count())
    return _predictor(model, data)


FITTERS = {
    "fastboost": fit_fastboost,
    "lightgbm": fit_lightgbm,
    "xgboost": fit_xgboost,
    "catboost": fit_catboost,
    "flaml": fit_flaml,
    "autogluon": fit_autogluon,
}
TAKE_TEXT = {"fastboost", "autogluon"}


@pytest.mark.parametrize("library", FITTERS)
@pytest.mark.parametrize("name", NAMES)
def test_fit(race, report, source, library, tmp_path):
    data = (datasets.read if library in TAKE_TEXT else datasets.load)(*source)
    fitted = []
    figures = race(FIT, library, lambda: fitted.append(FITTERS[library](data, tmp_path)), 1)
    start = time.perf_counter()
    predictions = np.asarray(fitted[0](data.X_test))
    figures.update(predict_seconds=time.perf_counter() - start, loss=data.loss(predictions))
    report.compare_losses(FIT, "catboost")
