"""The ways out. Each takes a fitted model and the data, and returns the call to time."""

import collections
import functools
import os
import pickle
from pathlib import Path

import lightgbm
import shap
import skops.io
import xgboost
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import fastboost

_PATH = Path("model.ubj")
_MOST_EXPLAINED = 200  # rows
WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "grid search": lambda model: GridSearchCV(model, {}, cv=3),
}


def _as_categories(X):
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def casting_text(model):
    """No peer reads text, so its user makes categories first."""
    return make_pipeline(FunctionTransformer(_as_categories), model)


def answer(model, X):
    if isinstance(model, xgboost.Booster):
        return model.inplace_predict(X)
    return model.predict(X) if hasattr(model, "predict") else model.kneighbors(X)


def _is_ours(model):
    return type(model).__module__.startswith("fastboost")


def _shap(model, X):
    X = X[:_MOST_EXPLAINED]
    if _is_ours(model):
        return functools.partial(model.shap_values, X)
    return functools.partial(shap.TreeExplainer(model).shap_values, X, check_additivity=False)


def _files(model):
    """How each library saves and loads without running code."""
    path = _PATH
    if _is_ours(model):
        return lambda: fastboost.save(model, path), lambda: fastboost.load(path)
    if isinstance(model, lightgbm.LGBMModel):
        return lambda: model.booster_.save_model(path), lambda: lightgbm.Booster(model_file=path)
    if isinstance(model, xgboost.XGBModel):
        return lambda: model.save_model(path), lambda: xgboost.Booster(model_file=path)
    skops.io.dump(model, path)
    trusted = skops.io.get_untrusted_types(file=path)
    return lambda: skops.io.dump(model, path), lambda: skops.io.load(path, trusted)


def _save(model, X):
    """Ours returns once the file is on the disk, so the others' are synced too."""
    save, _ = _files(model)

    def save_and_sync():
        save()
        with _PATH.open("ab") as file:
            os.fsync(file.fileno())

    return save if _is_ours(model) else save_and_sync


def _load(model, X):
    save, load = _files(model)
    save()
    return lambda: answer(load(), X[:1])


def _staged(model, X):
    stages = model.staged_predict
    return lambda: collections.deque(stages(X), 0)


# Whatever opens a model also answers one row, since a library may put off work until then.
WAYS_OUT = {
    "predict": lambda model, X: functools.partial(answer, model, X),
    "one row": lambda model, X: functools.partial(answer, model, X[:1]),
    "probabilities": lambda model, X: functools.partial(model.predict_proba, X),
    "staged": _staged,
    "SHAP": _shap,
    "pickle": lambda model, X: lambda: answer(pickle.loads(pickle.dumps(model)), X[:1]),
    "save": _save,
    "load": _load,
}
