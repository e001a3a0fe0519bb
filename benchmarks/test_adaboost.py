"""AdaBoost beside scikit-learn, and EasyEnsemble beside imbalanced-learn.

A loss is the log loss or the squared error, averaged over the seeds whose best time is shown.
"""

import functools
from collections import deque

import numpy as np
import pytest
from joblib import cpu_count
from sklearn import ensemble
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils import resample

import fastboost

from . import datasets
from .forests import SCIKIT_LEARN, adapt, predict
from .report import OURS

IMBALANCED_LEARN = "imbalanced-learn"
# The set, rounds and seeds. Large sets get few rounds, though ranking the rows then counts for more.
FITS = [
    ("sms_spam", 50, 3),
    ("wine_quality", 50, 10),
    ("dense_10k_x20", 50, 1),
    ("bike_sharing", 50, 5),
    ("classes26_20k_x16", 50, 1),
    ("protein", 50, 2),
    ("adult", 50, 1),
    ("covertype_sample", 50, 1),
    ("diabetes130", 50, 1),
    ("sparse_100k_x1000", 20, 1),
    ("classes5_100k_x30", 20, 1),
    ("beijing_pm25", 20, 1),
    ("dense_1m_x28", 8, 1),
]
PREDICTED = ["dense_10k_x20", "classes26_20k_x16", "protein", "adult", "sms_spam"]
PREDICTOR_TRAINING_ROWS = 5_000
BATCHES = {"20,000 rows": 20_000, "one row": 1}
IMBALANCED = [  # with seeds: the error on a few rare rows varies by several percent between them
    ("german_credit", 10),
    ("sms_spam", 3),
    ("bank_marketing", 2),
    ("adult", 2),
    ("covertype_sample", 10),
    ("diabetes130", 1),
]


def tables(library, data):
    """The peers' AdaBoost refuses NaN, so they get it filled in. That time is not counted."""
    X, X_test = adapt(library, data.X), adapt(library, data.X_test)
    if library == OURS or not hasattr(X, "isna") or not X.isna().any(axis=None):
        return X, X_test
    imputer = SimpleImputer().set_output(transform="pandas")
    return imputer.fit_transform(X), imputer.transform(X_test)


def make_model(library, data, n_rounds, seed=0):
    name = "AdaBoostRegressor" if data.n_classes == datasets.REGRESSION else "AdaBoostClassifier"
    return getattr(fastboost if library == OURS else ensemble, name)(n_estimators=n_rounds, random_state=seed)


@pytest.mark.parametrize("library", [OURS, SCIKIT_LEARN])
@pytest.mark.parametrize(("name", "n_rounds", "n_seeds"), FITS)
def test_adaboost_fit(race, report, name, data, library, n_rounds, n_seeds):
    X, X_test = tables(library, data)
    if library == OURS:  # loads kernels
        make_model(library, data, 2).fit(X, data.y)
    models = [make_model(library, data, n_rounds, seed) for seed in range(n_seeds)]
    waiting, case = iter(models), f"{name}, {n_rounds} rounds"
    figures = race("AdaBoost fit", library, lambda: next(waiting).fit(X, data.y), n_seeds, case)
    figures["loss"] = np.mean([data.loss(predict(model, X_test)) for model in models])
    report.compare_losses("AdaBoost fit", SCIKIT_LEARN)


@functools.cache
def fitted(library, source):
    data, head = datasets.load(*source), slice(PREDICTOR_TRAINING_ROWS)
    X, X_test = tables(library, data)
    return make_model(library, data, 50).fit(X[head], data.y[head]), X_test


@pytest.mark.parametrize("method", ["predict", "staged predict"])
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("library", [OURS, SCIKIT_LEARN])
@pytest.mark.parametrize("name", PREDICTED)
def test_adaboost_predict(race, source, library, batch, method):
    model, X_test = fitted(library, source)
    X = resample(X_test, n_samples=BATCHES[batch], random_state=0)
    stages = getattr(model, "staged_predict_proba", model.staged_predict)

    def call():
        return predict(model, X) if method == "predict" else deque(stages(X), 1)[0]

    if library == OURS:
        assert len(call()) == BATCHES[batch]
    race(f"AdaBoost {method}, {batch}", library, call, 2 if BATCHES[batch] > 1 else 10)


@pytest.mark.parametrize("library", [OURS, IMBALANCED_LEARN])
@pytest.mark.parametrize(("name", "n_seeds"), IMBALANCED)
def test_easy_ensemble_fit(race, report, name, data, library, n_seeds):
    """Ours includes the calibration of its probabilities. The loss is the balanced error rate."""
    kind = (fastboost if library == OURS else pytest.importorskip("imblearn.ensemble")).EasyEnsembleClassifier
    X, X_test = tables(library, data)
    first = np.concatenate([np.flatnonzero(data.y == label)[:20] for label in range(data.n_classes)])
    sample = X.iloc[first] if hasattr(X, "iloc") else X[first]
    kind(2, n_jobs=cpu_count()).fit(sample, data.y[first])  # loads kernels, or starts workers
    models = [kind(n_jobs=cpu_count(), random_state=seed) for seed in range(n_seeds)]
    waiting = iter(models)
    figures = race("EasyEnsemble fit", library, lambda: next(waiting).fit(X, data.y), n_seeds)
    figures["loss"] = 1 - np.mean(
        [balanced_accuracy_score(data.y_test, one.predict(X_test)) for one in models]
    )
    report.compare_losses("EasyEnsemble fit", IMBALANCED_LEARN)
    row = {"set": name, "library": library, "log loss": data.loss(models[0].predict_proba(X_test))}
    report.add_row("EasyEnsemble's probabilities", row)
