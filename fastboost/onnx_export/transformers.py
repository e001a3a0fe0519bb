"""The pipeline steps that skl2onnx converts wrongly, or in other arithmetic than scikit-learn's.

A tree makes a whole step of the last bit, since a value often lies midway between two that it was fitted on.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper
from skl2onnx.common import data_types
from skl2onnx.operator_converters.ordinal_encoder import convert_sklearn_ordinal_encoder
from skl2onnx.shape_calculators.one_hot_encoder import calculate_sklearn_one_hot_encoder_output_shapes
from sklearn import preprocessing
from sklearn.impute import SimpleImputer

from ..inputs.columns import is_missing
from .columns import FLOAT32, FLOAT64, TEXT
from .converters import dtype_of
from .graph import Graph


def tensor_type(dtype: np.dtype, width: int) -> Any:
    return data_types._guess_type_proto(helper.np_dtype_to_tensor_dtype(dtype), [None, width])


def _in_place(graph: Graph, X: str, dtype: np.dtype, *operations: tuple[str, Any]) -> str:
    """As NumPy's `X -= operand`, which works in the wider dtype. An operand of None is left out."""
    for kind, operand in operations:
        if operand is not None:
            wider = np.result_type(dtype, operand)
            X = graph.cast(graph.op(kind, graph.cast(X, wider), np.asarray(operand, wider)), dtype)
    return X


def _clipped(graph: Graph, X: str, dtype: np.dtype, bounds: Any) -> str:
    """NaN stays."""
    for kind, bound in zip(("Less", "Greater"), np.array(bounds, dtype), strict=True):
        X = graph.op("Where", graph.op(kind, X, bound), bound, X)
    return X


def _standard(graph: Graph, step: Any, X: str, dtype: np.dtype) -> str:
    mean = step.mean_.astype(dtype) if step.with_mean else None
    return _in_place(
        graph, X, dtype, ("Sub", mean), ("Div", step.scale_.astype(dtype) if step.with_std else None)
    )


def _robust(graph: Graph, step: Any, X: str, dtype: np.dtype) -> str:
    return _in_place(graph, X, dtype, ("Sub", step.center_), ("Div", step.scale_))


def _min_max(graph: Graph, step: Any, X: str, dtype: np.dtype) -> str:
    X = _in_place(graph, X, dtype, ("Mul", step.scale_), ("Add", step.min_))
    return _clipped(graph, X, dtype, step.feature_range) if step.clip else X


def _max_abs(graph: Graph, step: Any, X: str, dtype: np.dtype) -> str:
    X = _in_place(graph, X, dtype, ("Div", step.scale_))
    return _clipped(graph, X, dtype, (-1, 1)) if step.clip else X


def _binarized(graph: Graph, step: Any, X: str, dtype: np.dtype) -> str:
    wider = np.result_type(dtype, step.threshold)
    return graph.cast(graph.op("Greater", graph.cast(X, wider), np.array(step.threshold, wider)), dtype)


def _imputed(graph: Graph, step: Any, X: str, dtype: np.dtype) -> str:
    fills, is_nan = step.statistics_, is_missing(step.missing_values)
    if dtype == TEXT:
        if step.add_indicator or not all(isinstance(fill, str) or is_missing(fill) for fill in fills):
            raise ValueError("A SimpleImputer of text is exported to ONNX only if all that it gives is text.")
        spelled = "nan" if is_nan and step.missing_values is not None else str(step.missing_values)
        found = graph.op("LabelEncoder", X, keys_strings=[spelled], values_int64s=[1], default_int64=0)
        absent, fills = graph.cast(found, bool), np.array(list(map(str, fills)), TEXT)
    else:
        absent = graph.op("IsNaN", X) if is_nan else graph.op("Equal", X, dtype.type(step.missing_values))
    kept = np.flatnonzero([not is_missing(fill) for fill in step.statistics_.tolist()])
    X = graph.op("Gather", graph.op("Where", absent, fills.astype(dtype), X), kept, axis=1)
    if not step.add_indicator or not len(flagged := step.indicator_.features_):
        return X
    return graph.op("Concat", X, graph.op("Gather", graph.cast(absent, dtype), flagged, axis=1), axis=1)


_FORMULAS: dict[type, Callable[[Graph, Any, str, np.dtype], str]] = {
    preprocessing.StandardScaler: _standard,
    preprocessing.RobustScaler: _robust,
    preprocessing.MinMaxScaler: _min_max,
    preprocessing.MaxAbsScaler: _max_abs,
    preprocessing.Binarizer: _binarized,
    SimpleImputer: _imputed,
}


def _working_dtype(operator: Any) -> np.dtype:
    dtype = np.result_type(*map(dtype_of, operator.inputs))
    return dtype if dtype in (FLOAT32, TEXT) else FLOAT64


def _set_shape(operator: Any) -> None:
    width = len(operator.raw_operator.get_feature_names_out())
    operator.outputs[0].type = tensor_type(_working_dtype(operator), width)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    step, (output,), dtype = operator.raw_operator, operator.outputs, _working_dtype(operator)
    graph = Graph(scope.get_unique_variable_name)
    X = graph.op("Concat", *(graph.cast(given.full_name, dtype) for given in operator.inputs), axis=1)
    graph.cast(_FORMULAS[type(step)](graph, step, X, dtype), dtype_of(output), output.full_name)
    container.nodes += graph.nodes_for([output.full_name])


def _encode(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx gives a missing value the last code, where the encoder keeps it NaN."""
    convert_sklearn_ordinal_encoder(scope, operator, container)
    encoder, (encoded,) = operator.raw_operator, operator.outputs
    last_codes = [len(one) - 1 if one[-1] != one[-1] else np.nan for one in encoder.categories_]
    if np.isnan(encoder.encoded_missing_value) and not np.isnan(last_codes).all():
        graph = Graph(scope.get_unique_variable_name)
        container.nodes[-1].output[0] = codes = graph.new_name("codes")
        is_absent = graph.op("Equal", codes, np.array(last_codes, np.float32))
        graph.op("Where", is_absent, np.float32("nan"), codes, output=encoded.full_name)
        container.nodes += graph.nodes_for([encoded.full_name])


def _set_one_hot_shape(operator: Any) -> None:
    """skl2onnx misplaces rare categories beside NaN, and its graph fails on an unknown one unless ignored."""
    encoder = operator.raw_operator
    if any(rare is not None for rare in getattr(encoder, "infrequent_categories_", ())):
        raise ValueError("OneHotEncoder has grouped categories, by min_frequency or max_categories.")
    if encoder.handle_unknown not in ("error", "ignore"):
        raise ValueError(f'OneHotEncoder needs handle_unknown="ignore", not "{encoder.handle_unknown}".')
    calculate_sklearn_one_hot_encoder_output_shapes(operator)


SHAPES = dict.fromkeys(_FORMULAS, _set_shape) | {preprocessing.OneHotEncoder: _set_one_hot_shape}
CONVERTERS = dict.fromkeys(_FORMULAS, _convert) | {preprocessing.OrdinalEncoder: _encode}
