"""Our tree models as steps of skl2onnx's graphs. Importing this registers them."""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx import _parse, update_registered_converter
from skl2onnx.common import _topology, data_types
from sklearn.base import ClassifierMixin

import fastboost

from .columns import FLOAT64, INT64, TEXT, Input, read_inputs
from .families import FAMILIES, Answer, add_model
from .graph import ML, OPSETS, Graph
from .layout import column_names
from .outputs import add_classes, label_tables, output_shapes

_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
    "raw_scores": [True, False],
}
_declare_opsets = _topology._update_domain_version


def _parse_classifier(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    if isinstance(model.classes_, list):  # several outputs have no ZipMap
        return _parse._parse_sklearn_simple_model(scope, model, inputs, custom_parsers)
    outputs = _parse._parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    if isinstance(outputs[1].type, data_types.SequenceType):  # a ZipMap has only float32
        outputs[1].type.element_type.value_type = data_types.FloatTensorType()
        outputs[1]._parent.inputs[1].set_type(data_types.FloatTensorType())
    return outputs


def _tables(model: Any, options: dict[str, Any]) -> list[np.ndarray]:
    """skl2onnx's labels are text or int64."""
    tables = [np.arange(len(table)) if options.get("nocl") else table for table in label_tables(model)]
    if tables[0].dtype == TEXT:
        return tables
    if not all(table.astype(INT64).tolist() == table.tolist() for table in tables):
        raise ValueError("skl2onnx takes only labels that are text or fit in int64.")
    return [table.astype(INT64) for table in tables]


def _shapes(operator: Any) -> None:
    last = operator.outputs[-1]  # if another node reads it, that has settled its type
    set_shapes(
        operator, any(dtype_of(one) == FLOAT64 for one in (operator.inputs if last.is_leaf else [last]))
    )


def set_shapes(operator: Any, is_double: bool = True) -> None:
    model, shapes = operator.raw_operator, output_shapes(operator.raw_operator)
    kinds = [data_types.DoubleTensorType if is_double else data_types.FloatTensorType]
    if isinstance(model, ClassifierMixin):
        is_text = _tables(model, operator.scope_inst.get_options(model, {}))[0].dtype == TEXT
        kinds.insert(0, data_types.StringTensorType if is_text else data_types.Int64TensorType)
    for output, kind, shape in zip(operator.outputs, kinds, shapes, strict=True):
        output.type = kind(shape)


def dtype_of(variable: Any) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)


def _parts(variable: Any) -> list[Any]:
    """skl2onnx joins text and numbers as text. These are the columns from before it did."""
    maker = variable._parent
    if maker is None or dtype_of(variable) != TEXT:
        return [variable]
    is_passthrough = maker.type == "SklearnFunctionTransformer" and maker.raw_operator.func is None
    if is_passthrough or maker.type == "SklearnConcat":
        return [part for given in maker.inputs for part in _parts(given)]
    return [variable]


def _inputs(operator: Any) -> list[Input]:
    model, parts = operator.raw_operator, [part for given in operator.inputs for part in _parts(given)]
    given = [part.raw_name for part in parts]
    if given != (names := column_names(model)) and set(given) == set(names):
        raise ValueError("The inputs are the columns that the model had in fit, but in another order.")
    if len(parts) == 1 and parts[0].type.shape[1:] in ([], [None]):  # a step may not tell its width
        return [Input(parts[0].full_name, dtype_of(parts[0]), model.n_features_in_)]
    return [Input(part.full_name, dtype_of(part), part.type.shape[1]) for part in parts]


def _raw_scores(graph: Graph, model: Any, answer: Answer) -> str:
    if answer.decisions is None:
        raise ValueError(f"The decision_function of {type(model).__name__} cannot be exported to ONNX.")
    return graph.op("Mul", answer.decisions, [-1.0, 1.0]) if len(model.classes_) == 2 else answer.decisions


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, Graph(scope.get_unique_variable_name)
    for domain, version in OPSETS.items():
        if container.target_opset_any_domain(domain) < version:
            raise ValueError(f"{type(model).__name__} needs a target_opset of at least {OPSETS}.")
    answer, options = add_model(graph, model), container.get_options(model, {})
    read_inputs(graph, _inputs(operator), column_names(model))
    results = [answer.values]
    if isinstance(model, ClassifierMixin):
        results = list(add_classes(graph, answer, _tables(model, options)))
        if options.get("raw_scores") and hasattr(model, "decision_function"):
            results[1] = _raw_scores(graph, model, answer)
    pairs = zip(results, operator.outputs, strict=True)
    for node in graph.nodes_for([graph.cast(name, dtype_of(to), to.full_name) for name, to in pairs]):
        container.check_white_black_list(node.op_type)
        container.nodes.append(node)
    container.node_domain_version_pair_sets.update([("", OPSETS[""]), (ML, 1)])


def _declare_opsets_with_ours(container: Any, onnx_model: Any, verbose: int = 0) -> bool:
    """skl2onnx stops at ai.onnx.ml 3. Graphs without a `TreeEnsemble` are left as they are."""
    has_main = _declare_opsets(container, onnx_model, verbose)
    kinds = {node.op_type for node in container.nodes}
    if "TreeEnsemble" in kinds:
        if kinds & {"TreeEnsembleClassifier", "TreeEnsembleRegressor"}:
            raise ValueError(
                "fastboost's trees cannot share an ONNX graph with another library's: ai.onnx.ml 5 has "
                "dropped the operators that those are written in."
            )
        for opset in onnx_model.opset_import:
            opset.version = OPSETS[ML] if opset.domain == ML else opset.version
    return has_main


def register(kind: type) -> None:
    own = {"parser": _parse_classifier, "options": _OPTIONS} if issubclass(kind, ClassifierMixin) else {}
    update_registered_converter(kind, f"Fastboost{kind.__name__}", _shapes, _convert, **own)


_topology._update_domain_version = _declare_opsets_with_ours
for _name in fastboost.__all__:
    if _name[0].isupper() and issubclass(getattr(fastboost, _name), tuple(FAMILIES)):
        register(getattr(fastboost, _name))
