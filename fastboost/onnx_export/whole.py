"""One tree model as a whole ONNX model."""

import itertools
from typing import Any

import numpy as np
from onnx import ModelProto, helper
from sklearn.pipeline import Pipeline

from .columns import FLOAT64, dtype_for, read_inputs
from .families import add_model
from .graph import OPSETS, Graph
from .layout import column_names, plan_inputs, unused
from .outputs import add_classes, label_tables, output_shapes

_IR_VERSION = 10  # the first with these opsets


def export(model: Any, X: Any) -> ModelProto:
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        if len(steps) == 1:
            return export(steps[0], X)
        from .pipelines import export_pipeline

        return export_pipeline(model, X)
    taken, counter = set(getattr(model, "feature_names_in_", ())), itertools.count()
    graph = Graph(lambda kind: unused(f"{kind}_{next(counter)}", taken))
    answer = add_model(graph, model)
    inputs = plan_inputs(model, X, learned_dtypes(graph))
    read_inputs(graph, inputs, column_names(model))
    results = [("variable", answer.values, FLOAT64)]
    if hasattr(model, "classes_"):
        labels, probabilities = add_classes(graph, answer, tables := label_tables(model))
        results = [("label", labels, tables[0].dtype), ("probabilities", probabilities, FLOAT64)]
    proto = ModelProto(ir_version=_IR_VERSION, producer_name="fastboost")
    proto.opset_import.extend(itertools.starmap(helper.make_opsetid, OPSETS.items()))
    proto.graph.name = type(model).__name__
    proto.graph.input.extend(_described(name, dtype, [None, width]) for name, dtype, width in inputs)
    for (name, result, dtype), shape in zip(results, output_shapes(model), strict=True):
        output = graph.op("Identity", result, output=unused(name, taken))
        proto.graph.output.append(_described(output, dtype, shape))
    for node in graph.nodes_for(output.name for output in proto.graph.output):
        proto.graph.node.add().CopyFrom(node)  # `extend` would serialise it
    return proto


def learned_dtypes(graph: Graph) -> dict[int, np.dtype]:
    """Of the categorical columns."""
    categories: dict[int, dict[Any, int]] = {}
    for _, schema, columns in graph.requests:
        for column, levels in zip(columns.tolist(), schema.levels, strict=True):
            if levels:
                categories.setdefault(column, {}).update(levels.level_of)
    return {column: dtype_for(values) for column, values in categories.items()}


def _described(name: str, dtype: np.dtype, shape: list[int | None]) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
