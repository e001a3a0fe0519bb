"""A pipeline as a whole ONNX model: skl2onnx's work, with our inputs, outputs and float64."""

from typing import Any

import numpy as np
from onnx import ModelProto, helper
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..inputs.columns import is_missing
from ..sklearn_adapter import transformer_columns
from . import converters  # noqa: F401
from .columns import FLOAT64, TEXT, dtype_for
from .graph import Graph
from .layout import plan_inputs


def export_pipeline(pipeline: Pipeline, X: Any) -> ModelProto:
    check_is_fitted(pipeline)
    first, last = _first_step(pipeline), pipeline[-1]
    while isinstance(last, Pipeline):
        last = last[-1]
    apart = isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_")
    inputs = plan_inputs(first, X, _learned_dtypes(first), apart)
    types = [
        (name, data_types._guess_type_proto(helper.np_dtype_to_tensor_dtype(dtype), [None, width]))
        for name, dtype, width in inputs
    ]
    proto = convert_sklearn(
        pipeline,
        type(last).__name__,
        types,
        options={id(last): {"zipmap": False}} if hasattr(last, "classes_") else None,
        custom_conversion_functions={SimpleImputer: _impute},
    )
    _restore_names(proto, [one.name for one in inputs])
    return proto


def _first_step(step: Any) -> Any:
    if not isinstance(step, Pipeline):
        return step
    return _first_step(next(one for _, one in step.steps if one not in (None, "passthrough")))


def _learned_dtypes(step: Any) -> dict[int, np.dtype]:
    """Of the columns that an encoder or an imputer of text takes."""
    step = _first_step(step)
    if isinstance(step, ColumnTransformer):
        return {
            transformer_columns(step, name)[at]: dtype
            for name, part in step.named_transformers_.items()
            for at, dtype in _learned_dtypes(part).items()
        }
    if hasattr(step, "categories_"):
        return {
            at: np.dtype(np.int64) if values.dtype.kind in "iu" else dtype_for(values)
            for at, values in enumerate(step.categories_)
        }
    return {at: TEXT for at, value in enumerate(getattr(step, "statistics_", ())) if isinstance(value, str)}


def _impute(scope: Any, operator: Any, container: Any) -> None:
    """ONNX's own Imputer has no float64."""
    imputer, (imputed,) = operator.raw_operator, operator.outputs
    if not isinstance(imputed.type, data_types.DoubleTensorType):
        convert_sklearn_imputer(scope, operator, container)
        return
    graph = Graph(scope.get_unique_variable_name)
    X = graph.op("Concat", *(graph.cast(given.full_name, FLOAT64) for given in operator.inputs), axis=1)
    is_nan = is_missing(imputer.missing_values)
    absent = graph.op("IsNaN", X) if is_nan else graph.op("Equal", X, float(imputer.missing_values))
    graph.op("Where", absent, imputer.statistics_.astype(FLOAT64), X, output=imputed.full_name)
    container.nodes += graph.nodes_for([imputed.full_name])


def _restore_names(proto: ModelProto, names: list[str]) -> None:
    """skl2onnx makes identifiers of the inputs' names."""
    name_of = {given.name: name for given, name in zip(proto.graph.input, names, strict=True)}
    for given in proto.graph.input:
        given.name = name_of[given.name]
    for node in proto.graph.node:
        node.input[:] = [name_of.get(name, name) for name in node.input]
