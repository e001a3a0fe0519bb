"""A pipeline as a whole ONNX model: skl2onnx's work, with our inputs, outputs and float64."""

import copy
from typing import Any

import numpy as np
from onnx import ModelProto, checker, helper, shape_inference
from skl2onnx import convert_sklearn
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..sklearn_adapter import transformer_columns
from .columns import FLOAT32, FLOAT64, INT64, TEXT, Input, dtype_for
from .converters import register, set_shapes
from .families import family_of
from .layout import plan_inputs, unused
from .transformers import CONVERTERS, SHAPES, tensor_type

_REFUSALS = ValueError, RuntimeError, AssertionError, checker.ValidationError, shape_inference.InferenceError


def export_pipeline(pipeline: Pipeline, X: Any) -> ModelProto:
    check_is_fitted(pipeline)
    pipeline = _active(pipeline)
    first, last = _step_at(pipeline, 0), _step_at(pipeline, -1)
    family_of(last)
    register(type(last))  # it may be a subclass
    if not hasattr(first, "n_features_in_"):
        raise ValueError(
            f"{type(first).__name__} takes no table of known width, so to_onnx cannot plan its inputs. "
            "Describe them to skl2onnx.convert_sklearn, in initial_types."
        )
    apart = isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_")
    inputs = plan_inputs(first, X, learned := _learned_dtypes(first), apart)
    dtypes = _working_dtypes(first, inputs, learned)
    try:
        proto = convert_sklearn(
            pipeline,
            type(last).__name__,
            [(one.name, tensor_type(dtype, one.width)) for one, dtype in zip(inputs, dtypes, strict=True)],
            options={id(last): {"zipmap": False}} if hasattr(last, "classes_") else None,
            custom_conversion_functions=CONVERTERS,
            custom_shape_calculators={**SHAPES, type(last): set_shapes},
        )
        _restore_inputs(proto, inputs)
        _prune(proto, keeps_inputs=X is not None)
        checker.check_model(proto, full_check=True)  # skl2onnx can write what no runtime loads
    except _REFUSALS as error:
        raise ValueError(f"skl2onnx cannot convert this pipeline: {error}") from error
    return proto


def _active(step: Any) -> Any:
    """Without a pipeline's idle steps, which skl2onnx does not know."""
    if isinstance(step, Pipeline):
        step = copy.copy(step)
        step.steps = [(name, _active(one)) for name, one in step.steps if one not in (None, "passthrough")]
    return step


def _step_at(step: Any, end: int) -> Any:
    return _step_at(_active(step)[end], end) if isinstance(step, Pipeline) else step


def _working_dtypes(first: Any, inputs: list[Input], learned: dict[int, np.dtype]) -> list[np.dtype]:
    """scikit-learn works on a step's numbers in float32 if they have that in common, and else in float64."""
    numeric = {at for at, one in enumerate(inputs) if one.dtype != TEXT and at not in learned}
    groups, dtypes = [numeric], [one.dtype for one in inputs]
    if isinstance(first, ColumnTransformer) and len(inputs) > 1:
        parts = [name for name, part in first.named_transformers_.items() if part != "drop"]
        groups = [numeric.intersection(transformer_columns(first, name)) for name in parts]
    narrow = [group for group in groups if np.result_type(bool, *(dtypes[at] for at in group)) == FLOAT32]
    is_narrow = set().union(*narrow)  # a column of two steps is widened again where it joins wider ones
    for at, dtype in enumerate(dtypes):
        if at in numeric:
            dtypes[at] = FLOAT32 if at in is_narrow else FLOAT64
        elif dtype.kind in "biu" and np.can_cast(dtype, INT64):  # its encoders take few types
            dtypes[at] = INT64
    return dtypes


def _learned_dtypes(step: Any) -> dict[int, np.dtype]:
    """Of the columns that an encoder or an imputer of text takes."""
    step = _step_at(step, 0)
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
