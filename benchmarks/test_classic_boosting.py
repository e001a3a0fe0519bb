"""Classic gradient boosting beside scikit-learn, which has one thread and no accelerator."""

import importlib
import pickle

import pytest
from sklearn.utils import resample

from .datasets import REGRESSION
from .forests import MODULES, SCIKIT_LEARN, adapt, predict
from .report import OURS

LIBRARIES = [OURS, SCIKIT_LEARN]
# The set, rounds and other parameters. Large sets get few rounds, which scikit-learn takes seconds each over.
FITS = [
    ("sms_spam", 100, {}),
    ("wine_quality", 100, {}),
    ("dense_10k_x20", 100, {}),
    ("dense_10k_x20", 100, {"subsample": 0.5, "max_depth": 5}),
    ("bike_sharing", 100, {}),
    ("bike_sharing", 100, {"loss": "huber"}),
    ("classes26_20k_x16", 5, {}),
    ("protein", 50, {}),
    ("protein", 50, {"loss": "absolute_error"}),
    ("adult", 100, {}),
    ("covertype_sample", 20, {}),
    ("diabetes130", 30, {}),
    ("dense_100k_x100", 8, {}),
    ("sparse_100k_x1000", 15, {}),
    ("dense_1m_x28", 5, {}),
]
PREDICTED = ["dense_10k_x20", "protein", "adult", "segment", "sms_spam"]
PREDICTOR_TRAINING_ROWS = 5_000
BATCHES = {"100,000 rows": 100_000, "100 rows": 100, "one row": 1}


def make_model(library, data, **parameters):
    name = "GradientBoosting" + ("Regressor" if data.n_classes == REGRESSION else "Classifier")
    return getattr(importlib.import_module(MODULES[library]), name)(random_state=0, **parameters)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("name", "n_rounds", "parameters"), FITS)
def test_classic_fit(race, report, name, data, library, n_rounds, parameters):
    title, X = "Classic boosting fit", adapt(library, data.X)
    case = ", ".join([name, f"{n_rounds} rounds", *(f"{key}={value}" for key, value in parameters.items())])
    model = make_model(library, data, n_estimators=n_rounds, **parameters)
    if library == OURS:  # loads kernels
        model.fit(X, data.y)
    figures = race(title, library, lambda: model.fit(X, data.y), 3 if library == OURS else 1, case)
    figures["loss"] = data.loss(predict(model, adapt(library, data.X_test)))
    report.compare_losses(title, SCIKIT_LEARN)


@pytest.fixture(scope="module")
def models():
    """Fitted once for all batches and sizes."""
    return {}


@pytest.fixture
def model_of(models, name, data):
    def fitted(library):
        if (name, library) not in models:
            X, y = adapt(library, data.X[:PREDICTOR_TRAINING_ROWS]), data.y[:PREDICTOR_TRAINING_ROWS]
            models[name, library] = make_model(library, data).fit(X, y)
        return models[name, library]

    return fitted


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", PREDICTED)
def test_classic_predict(race, model_of, data, library, batch):
    model, n_rows = model_of(library), BATCHES[batch]
    X = adapt(library, resample(data.X_test, n_samples=n_rows, random_state=0))
    assert len(predict(model, X)) == n_rows
    race(f"Classic boosting predict, {batch}", library, lambda: predict(model, X), 3 if n_rows > 100 else 100)


@pytest.mark.parametrize("name", PREDICTED)
def test_classic_size(report, model_of, name):
    own, peer = (len(pickle.dumps(model_of(library))) / 1e3 for library in LIBRARIES)
    row = {"set": name, OURS: own, SCIKIT_LEARN: peer, "share": own / peer}
    report.add_row("Classic boosting of 100 rounds: kB pickled", row)
