"""Saving and loading, beside each peer's own file, and beside pickle, joblib and skops.

The peers' files are synced to the disk too, as ours is. Loading reads from the page cache.
"""

import os
import pickle
import tracemalloc

import joblib
import lightgbm
import pytest
import skops.io
import xgboost
from sklearn import ensemble

import fastboost

from .report import OURS

BOOSTING_ROUNDS, FOREST_TREES = 1000, 100


def _pickle(model, path):
    with open(path, "wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def _unpickle(path):
    with open(path, "rb") as file:
        return pickle.load(file)


def _synced(write):
    def save(model, path):
        write(model, path)
        with open(path, "rb") as file:
            os.fsync(file.fileno())

    return save


FORMATS = {
    OURS: (fastboost.save, fastboost.load),
    "pickle": (_synced(_pickle), _unpickle),
    "joblib": (_synced(joblib.dump), joblib.load),
    "skops": (_synced(skops.io.dump), lambda path: skops.io.load(path, ["sklearn.tree._tree.Tree"])),
    "LightGBM": (_synced(lightgbm.Booster.save_model), lambda path: lightgbm.Booster(model_file=path)),
    "XGBoost": (_synced(xgboost.Booster.save_model), lambda path: xgboost.Booster(model_file=path)),
}


@pytest.fixture
def compare(best_of, report, name, tmp_path):
    def run(title, label, file_format, model, rounds):
        (save, load), path = FORMATS[file_format], tmp_path / "model.ubj"  # XGBoost's binary format
        row = {"model": f"{title}, {name}", "file": label}
        for verb, call in ("save", lambda: save(model, path)), ("load", lambda: load(path)):
            row[f"{verb} ms"] = 1e3 * best_of(f"{title}: {verb}", label, call, rounds)["seconds"]
            if file_format == OURS:
                tracemalloc.start()
                call()
                row[f"{verb} peak MB"] = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
        report.add_row("Model files", row | {"file MB": path.stat().st_size / 1e6})
        path.unlink()

    return run


@pytest.mark.parametrize("name", ["protein"])
def test_boosting(compare, data):
    X, y, title = data.X.to_numpy(), data.y, f"{BOOSTING_ROUNDS} rounds"
    ours = fastboost.HistGradientBoostingRegressor(max_iter=BOOSTING_ROUNDS, early_stopping=False).fit(X, y)
    compare(title, OURS, OURS, ours, 5)
    compare(title, f"{OURS} by pickle", "pickle", ours, 5)
    light = lightgbm.LGBMRegressor(n_estimators=BOOSTING_ROUNDS, verbose=-1).fit(X, y)
    compare(title, "LightGBM", "LightGBM", light.booster_, 5)
    leafwise = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    extreme = xgboost.XGBRegressor(n_estimators=BOOSTING_ROUNDS, **leafwise).fit(X, y)
    compare(title, "XGBoost", "XGBoost", extreme.get_booster(), 5)


@pytest.mark.parametrize("name", ["protein"])
def test_forest(compare, data):
    X, y, title = data.X.to_numpy(), data.y, f"{FOREST_TREES} extra trees"
    ours = fastboost.ExtraTreesRegressor(FOREST_TREES, random_state=0).fit(X, y)
    compare(title, OURS, OURS, ours, 3)
    compare(title, f"{OURS} by pickle", "pickle", ours, 3)
    theirs = ensemble.ExtraTreesRegressor(FOREST_TREES, random_state=0, n_jobs=-1).fit(X, y)
    for file_format in "pickle", "joblib", "skops":
        compare(title, f"scikit-learn by {file_format}", file_format, theirs, 2)
