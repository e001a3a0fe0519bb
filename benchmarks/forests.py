"""Each library's trees, forests and bags of trees, with their defaults and the same threads."""

import importlib
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from .datasets import REGRESSION, Dataset
from .report import OURS

INTELEX, SCIKIT_LEARN = "intelex", "scikit-learn"
MODULES = {OURS: "fastboost", INTELEX: "sklearnex.ensemble", SCIKIT_LEARN: "sklearn.ensemble"}


def make_model(library: str, family: str, data: Dataset, n_trees: int, seed: int = 0) -> Any:
    """`family` is a class's name up to "Classifier" or "Regressor"."""
    name = family + ("Regressor" if data.n_classes == REGRESSION else "Classifier")
    if family == "DecisionTree":
        module = importlib.import_module(MODULES[library].replace("ensemble", "tree"))
        return getattr(module, name)(random_state=seed)
    module = importlib.import_module(MODULES[library])
    return getattr(module, name)(n_estimators=n_trees, n_jobs=cpu_count(), random_state=seed)


def adapt(library: str, X: Any) -> Any:
    """Peers get a category's ordinal codes, with one for a missing level. That time is not counted."""
    if library == OURS or not isinstance(X, pd.DataFrame):
        return X
    return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})


def predict(model: Any, X: Any) -> np.ndarray:
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
