"""A pipeline as a whole ONNX model: skl2onnx's work, with our inputs, outputs and float64."""

from typing import Any

import numpy as np
from onnx import ModelProto, helper
from skl2onnx import convert_sklearn
from skl2onnx.common import data_types
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from skl2onnx.operator_converters.ordinal_encoder import convert_sklearn_ordinal_encoder
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

from ..inputs.columns import is_missing
from ..sklearn_adapter import transformer_columns
from .columns import FLOAT64, INT64, TEXT, Input, dtype_for
from .converters import set_shapes
from .families import family_of
from .graph import Graph
from .layout import plan_inputs, unused


def export_pipeline(pipeline: Pipeline, X: Any) -> ModelProto:
    check_is_fitted(pipeline)
    first, last = _first_step(pipeline), pipeline[-1]
    while isinstance(last, Pipeline):
        last = last[-1]
    family_of(last)
    apart = isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_")
    inputs, types = plan_inputs(first, X, learned := _learned_dtypes(first), apart), []
    for number, (name, dtype, width) in enumerate(inputs):
        # scikit-learn works on whole numbers in float64, and skl2onnx would in float32.
        is_widened = dtype.kind in "biu" and number not in learned
        code = helper.np_dtype_to_tensor_dtype(FLOAT64 if is_widened else dtype)
        types.append((name, data_types._guess_type_proto(code, [None, width])))
    proto = convert_sklearn(
        pipeline,
        type(last).__name__,
        types,
        options={id(last): {"zipmap": False}} if hasattr(last, "classes_") else None,
        custom_conversion_functions={SimpleImputer: _impute, OrdinalEncoder: _encode},
        custom_shape_calculators={type(last): set_shapes},
    )
    _restore_inputs(proto, inputs)
    _prune(proto, keeps_inputs=X is not None)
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
            at: INT64 if values.dtype.kind in "iu" else dtype_for(values)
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


def _restore_inputs(proto: ModelProto, inputs: list[Input]) -> None:
    """skl2onnx makes identifiers of their names. A cast leads from each to what it became."""
    graph, ours = proto.graph, {one.name for one in inputs}
    theirs = [one.name for one in (*graph.input, *graph.initializer)]
    theirs += [name for node in graph.node for name in node.output]
    taken, renamed = ours.union(theirs), {}
    for name in filter(ours.__contains__, theirs):
        renamed[name] = unused(name, taken)
        taken.add(renamed[name])
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [renamed.get(name, name) for name in names]
    for one in (*graph.input, *graph.initializer, *graph.output):
        one.name = renamed.get(one.name, one.name)
    for given, (name, dtype, _) in zip(graph.input, inputs, strict=True):
        tensor = given.type.tensor_type
        graph.node.insert(0, helper.make_node("Cast", [name], [given.name], to=tensor.elem_type))
        given.name, tensor.elem_type = name, helper.np_dtype_to_tensor_dtype(dtype)


def _prune(proto: ModelProto, keeps_inputs: bool) -> None:
    """Without example rows, the type of a column that no step reads is not known."""
    graph, needed = proto.graph, {output.name for output in proto.graph.output}
    for number, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[number]
        else:
            needed.update(node.input, *(inner.input for one in node.attribute for inner in one.g.node))
    for number, given in reversed(list(enumerate(graph.input))):
        if not keeps_inputs and given.name not in needed:
            del graph.input[number]
