"""A stack of boosting, a forest and neighbours beside scikit-learn's; and selection beside a booster's fit.

Every library gets the same array, 100 rounds of 31 leaves, 100 trees, 5 folds and all cores.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from joblib import cpu_count
from scipy.special import softmax
from sklearn import ensemble
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import resample

import fastboost

from . import datasets
from .forests import INTELEX, SCIKIT_LEARN, adapt, make_model, predict
from .report import OURS

FASTEST = "LightGBM and intelex"
LIBRARIES = [OURS, FASTEST, SCIKIT_LEARN]
NEIGHBORS = {OURS: "fastboost", FASTEST: "sklearnex.neighbors", SCIKIT_LEARN: "sklearn.neighbors"}
STACKED = [
    "german_credit",
    "concrete",
    "segment",
    "wine_quality",
    "dense_10k_x20",
    "bike_sharing",
    "bank_marketing",
    "adult",
    "covertype_sample",
]
PREDICTED = ["german_credit", "wine_quality", "segment"]
BATCHES = {"100,000 rows": 100_000, "one row": 1}
N_MEMBERS, N_ROWS = 200, 100_000


def as_array(X):
    return pd.DataFrame(adapt(SCIKIT_LEARN, X)).fillna(0).to_numpy(np.float64)


def make_stack(library, data):
    kind = "Classifier" if data.n_classes else "Regressor"
    module = fastboost if library == OURS else ensemble
    if library == FASTEST:
        booster = getattr(pytest.importorskip("lightgbm"), "LGBM" + kind)(n_jobs=cpu_count(), verbose=-1)
    else:
        booster = getattr(module, "HistGradientBoosting" + kind)(early_stopping=False)
    near = getattr(pytest.importorskip(NEIGHBORS[library]), "KNeighbors" + kind)(n_jobs=cpu_count())
    members = [
        ("boosting", booster.set_params(random_state=0)),
        ("forest", make_model(INTELEX if library == FASTEST else library, "RandomForest", data, 100)),
        ("neighbors", make_pipeline(StandardScaler(), near)),
    ]
    return getattr(module, "Stacking" + kind)(members)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", STACKED)
def test_stack_fit(race, report, data, library):
    stack, X = make_stack(library, data), as_array(data.X)
    if library == OURS:  # loads kernels
        stack.fit(X, data.y)
    figures = race("Stack fit", library, lambda: stack.fit(X, data.y), 1)
    figures["loss"] = data.loss(predict(stack, as_array(data.X_test)))
    report.compare_losses("Stack fit", SCIKIT_LEARN)


@functools.cache
def fitted(library, source):
    data = datasets.load(*source)
    return make_stack(library, data).set_params(cv=2).fit(as_array(data.X), data.y)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", PREDICTED)
def test_stack_predict(race, source, data, library, batch):
    stack = fitted(library, source)
    X = resample(as_array(data.X_test), n_samples=BATCHES[batch], random_state=0)
    race(f"Stack predict, {batch}", library, lambda: predict(stack, X), 2 if BATCHES[batch] > 1 else 10)


@functools.lru_cache(maxsize=1)
def selection_case(n_classes):
    """Members of nearly equal skill, so that every round has to weigh them all."""
    rng = np.random.default_rng(n_classes)
    X = rng.standard_normal((N_ROWS, 28), np.float32)
    scores = X @ rng.standard_normal((28, n_classes or 1)) / 3
    noise = rng.standard_normal((N_ROWS + N_MEMBERS, n_classes or 1))
    members = (scores + noise[shift : shift + N_ROWS] for shift in range(N_MEMBERS))
    if not n_classes:
        return X, scores[:, 0] + rng.standard_normal(N_ROWS), [one[:, 0] for one in members]
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), [softmax(one, 1) for one in members]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("timed", ["selection", "booster"])
@pytest.mark.parametrize("name", ["regression", "2 classes", "5 classes"])
def test_selection(race, name, timed, is_weighted):
    X, y, predictions = selection_case(0 if name == "regression" else int(name[0]))
    weight = np.random.default_rng(0).uniform(0.5, 2, N_ROWS) if is_weighted else None
    kind = "HistGradientBoosting" + ("Regressor" if name == "regression" else "Classifier")
    library, call = {
        "selection": (OURS, lambda: fastboost.select_members(predictions, y, sample_weight=weight)),
        "booster": ("one fit", lambda: getattr(fastboost, kind)(early_stopping=False).fit(X, y, weight)),
    }[timed]
    race("Selection", library, call, 3, name + ", weighted" * is_weighted)
