"""Export to ONNX, from a fitted model to bytes, beside skl2onnx and onnxmltools on their own models.

The table of files also has how long onnxruntime takes to load and to run each, and how far its answers are
from the model's own.
"""

import time

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType

import fastboost

from .forests import SCIKIT_LEARN, adapt, make_model, predict
from .report import OURS

TRAINING_ROWS, TEST_ROWS, N_TREES = 10_000, 10_000, 30
FORESTS = [
    (name, "RandomForest", peer) for name in ("protein", "covertype_sample") for peer in (OURS, SCIKIT_LEARN)
]
BOOSTERS = [("protein", "boosting", library) for library in (OURS, "LightGBM")]


def exporter(library, family, data, X):
    """An unfitted model, and what exports it."""
    if library == "LightGBM":
        types = [("X", FloatTensorType([None, X.shape[1]]))]
        model = lightgbm.LGBMRegressor(n_estimators=500, verbose=-1)
        return model, lambda: onnxmltools.convert_lightgbm(model, initial_types=types)
    if family == "boosting":
        model = fastboost.HistGradientBoostingRegressor(max_iter=500, early_stopping=False)
    else:
        model = make_model(library, family, data, N_TREES)
    if library == OURS:
        return model, lambda: fastboost.to_onnx(model, X)
    return model, lambda: skl2onnx.to_onnx(model, X, options={"zipmap": False} if data.n_classes else None)


@pytest.mark.parametrize(("name", "family", "library"), FORESTS + BOOSTERS)
def test_export(name, family, library, data, race, report):
    X, X_test = (
        np.asarray(adapt(SCIKIT_LEARN, part), np.float32) for part in (data.X, data.X_test[:TEST_ROWS])
    )
    model, export = exporter(library, family, data, X)
    model.fit(X[:TRAINING_ROWS], data.y[:TRAINING_ROWS])
    files, case = [], f"{family}, {name}"
    race(
        "ONNX export",
        library,
        lambda: files.append(export().SerializeToString()),
        1 + (library == OURS),
        case,
    )
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(files[-1])
    loaded = time.perf_counter()
    answers = session.run(None, {"X": X_test})[-1]
    ran, expected = time.perf_counter(), predict(model, X_test)
    report.add_row(
        "ONNX files",
        {
            "set": case,
            "library": library,
            "MB": len(files[-1]) / 1e6,
            "load ms": 1e3 * (loaded - start),
            "run ms": 1e3 * (ran - loaded),
            "largest error": float(abs(answers.reshape(expected.shape) - expected).max()),
        },
    )
