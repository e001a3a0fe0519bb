"""Tables, and the comparison of an ONNX model under onnxruntime with the estimator that it came from."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnx import numpy_helper

import fastboost


def table(n_rows=300, seed=0):
    """Numbers with NaN, and a signal."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 4))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(n_rows)
    X[:, :3][rng.random((n_rows, 3)) < 0.1] = np.nan
    return X, signal


def frame(n_rows=400, seed=0, n_levels=6):
    """Numbers, text and integer categories, all with gaps."""
    rng = np.random.default_rng(seed)
    X, signal = table(n_rows, seed)
    words, codes = rng.integers(n_levels, size=(2, n_rows))
    columns = {"a": X[:, 0], "word": [f"wörd {n}" for n in words], "b": X[:, 1], "code": 7 * codes - 14}
    X = pd.DataFrame(columns).astype({"code": "category"}).mask(rng.random((n_rows, 4)) < 0.05)
    return X, signal + np.sin(5 * words) + np.cos(3 * codes)


def classes_of(signal, n_classes):
    return np.quantile(signal, np.arange(1, n_classes) / n_classes).searchsorted(signal)


def run(proto, X):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    feed = {}
    for number, given in enumerate(proto.graph.input):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
        if given.name in getattr(X, "columns", ()):
            feed[given.name] = np.array(X[given.name].to_list(), dtype)[:, None]
        elif len(proto.graph.input) == 1:
            feed[given.name] = np.asarray(X, dtype)
        else:
            column = X[:, number] if isinstance(X, np.ndarray) else X[X.columns[number]].to_list()
            feed[given.name] = np.array(column, dtype)[:, None]
    return session.run(None, feed)


def assert_same(model, X, proto=None, tolerance=1e-12):
    results = run(fastboost.to_onnx(model) if proto is None else proto, X)
    predicted, last = model.predict(X), results[-1]
    if hasattr(model, "predict_proba"):
        assert results[0].tolist() == predicted.tolist()
        predicted = model.predict_proba(X)
    else:
        predicted = predicted.reshape(len(predicted), -1)
    assert last.shape == np.shape(predicted)
    np.testing.assert_allclose(last, predicted, rtol=tolerance, atol=tolerance)


def awkward_rows(proto, X, dtype=np.float64):
    """Rows of X whose cells are often at a threshold, one step beside it, NaN or infinite."""
    rng, X = np.random.default_rng(0), np.tile(X, (4, 1)).astype(dtype)
    nodes = [node for node in proto.graph.node if node.op_type == "TreeEnsemble"]
    fields = [{attribute.name: attribute for attribute in node.attribute} for node in nodes]
    columns = np.concatenate([one["nodes_featureids"].ints for one in fields])
    splits = np.concatenate([numpy_helper.to_array(one["nodes_splits"].t) for one in fields])
    for column in range(X.shape[1]):
        at = splits[columns == column].astype(dtype)
        pool = np.r_[at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)]
        X[:, column] = np.where(rng.random(len(X)) < 0.6, rng.choice([*pool, 0.0], len(X)), X[:, column])
    odd = rng.random(X.shape) < 0.05
    X[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    return X
