"""`HistGradientBoosting*` beside LightGBM, XGBoost, scikit-learn and CatBoost."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import resample

from fastboost_kernels.cpu.simd import CPU_FEATURES
from fastboost_kernels.cpu.workers import make_workers

from . import datasets
from .boosters import FITTERS, PREDICTORS, Fastboost
from .processes import AVX2_ONLY, new_process, seconds_to_fit

FIT = "Boosting fit"
PREDICTED = [
    "dense_10k_x20",
    "dense_100k_x100",
    "classes5_100k_x30",
    "categorical_200k_x20",
    "sparse_100k_x1000",
    "protein",
    "adult",
    "covertype_sample",
]
_THROUGH_ESTIMATORS = "one row, through each scikit-learn class"
BATCHES = {"200,000 rows": 200_000, "100 rows": 100, "one row": 1, _THROUGH_ESTIMATORS: 1}
PREDICTOR_TRAINING_ROWS = 20_000
MEASURED_FOR_MEMORY = [
    "dense_1m_x28",
    "dense_5m_x8",
    "wide_20k_x1000",
    "one_hot_100k_x200",
    "sparse_100k_x1000",
    "classes5_100k_x30",
    "beijing_pm25",
    "covertype",
]


def fit_rounds(data):
    """Small fits are noisy, and cheap to repeat."""
    n_trees = data.n_classes if data.n_classes > 2 else 1
    return int(np.clip(4e6 // (data.X.size * n_trees), 1, 5))


def load_kernels(data):
    Fastboost(data.n_classes).model.set_params(max_iter=1).fit(data.X, data.y)


@pytest.mark.parametrize("library", FITTERS)
@pytest.mark.parametrize("name", datasets.NAMES)
def test_fit(race, report, data, library):
    booster = FITTERS[library](data.n_classes)
    if not booster.accepts(data.X):
        pytest.skip(f"{library} takes no such table")
    if library == "fastboost":
        load_kernels(data)
    adapt = booster.adapter(data.X)
    X = adapt(data.X)
    figures = race(FIT, library, lambda: booster.model.fit(X, data.y), fit_rounds(data))
    leaves = booster.leaf_counts()
    figures.update(
        loss=data.loss(booster.predictor()(adapt(data.X_test))), trees=len(leaves), leaves=sum(leaves)
    )
    report.compare_losses(FIT, "lightgbm")


@pytest.fixture(scope="module")
def avx2_process():
    if "+avx2" not in CPU_FEATURES:
        pytest.skip("this CPU has no AVX2")
    with new_process(**AVX2_ONLY) as process:
        yield process


@pytest.mark.parametrize("name", datasets.NAMES)
def test_fit_avx2(race, avx2_process, source, data):
    avx2_process.submit(seconds_to_fit, *source, max_iter=1).result()
    race(
        FIT, "fastboost AVX2", lambda: avx2_process.submit(seconds_to_fit, *source).result(), fit_rounds(data)
    )


@pytest.fixture(scope="module")
def predictors():
    """Fitted once for all batch sizes."""
    return {}


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("library", PREDICTORS)
@pytest.mark.parametrize("name", PREDICTED)
def test_predict(race, predictors, name, data, library, batch):
    booster = PREDICTORS[library](data.n_classes)
    if not booster.accepts(data.X):
        pytest.skip(f"{library} takes no such table")
    adapt = booster.adapter(data.X)
    if (name, library) not in predictors:
        booster.model.fit(adapt(data.X[:PREDICTOR_TRAINING_ROWS]), data.y[:PREDICTOR_TRAINING_ROWS])
        predictors[name, library] = booster
    booster = predictors[name, library]
    predict = Fastboost.predictor(booster) if batch == _THROUGH_ESTIMATORS else booster.predictor()
    X = adapt(resample(data.X_test, n_samples=BATCHES[batch], random_state=0))
    assert len(predict(X)) == BATCHES[batch]
    race(f"Boosting predict, {batch}", library, lambda: predict(X), 2 if BATCHES[batch] > 100 else 100)


@pytest.mark.parametrize("name", MEASURED_FOR_MEMORY)
def test_memory(report, monkeypatch, name, data):
    """Kernels allocate nothing, so tracemalloc sees all: even pages that are never touched."""
    sizes = {}

    def watch_workers(*arguments):
        sizes["the rest"] = tracemalloc.get_traced_memory()[1]  # binning may have been the peak
        workers = make_workers(*arguments)
        sizes["histograms"] = sum(w.histograms.slots.nbytes + w.histograms.cells.nbytes for w in workers)
        return workers

    load_kernels(data)
    monkeypatch.setattr("fastboost_kernels.cpu.booster.make_workers", watch_workers)
    tracemalloc.start()
    Fastboost(data.n_classes).model.set_params(max_iter=3).fit(data.X, data.y)
    sizes["the rest"] = max(sizes["the rest"], tracemalloc.get_traced_memory()[1] - sizes["histograms"])
    tracemalloc.stop()
    row_bytes = 48 + 24 * (data.n_classes - 1 if data.n_classes > 2 else 0)
    sizes["its budget"] = data.X.size * (12 if sparse.issparse(data.X) else 3) + len(data.y) * row_bytes
    row = {key: sizes[key] / 1e6 for key in ("histograms", "the rest", "its budget")}
    report.add_row("Boosting fit: peak extra memory in MB", {"set": name} | row)
