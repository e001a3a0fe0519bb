"""A classifier's labels and probabilities, laid out as skl2onnx lays them out."""

from typing import Any

import numpy as np

from fastboost_kernels.forest import offsets

from ..bagging.base import Bagging
from ..boosting.hist import HistBoosting
from .families import Answer
from .graph import Graph


def label_tables(model: Any) -> list[np.ndarray]:
    """Each output's classes, in a dtype that ONNX has: numbers, or text as objects."""
    each = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    labels = np.concatenate(each)
    if all(isinstance(label, str) for label in labels):
        labels = labels.astype(object)
    else:
        labels = np.array(labels.tolist()) if labels.dtype == object else labels
        if labels.dtype.kind not in "biuf" or labels.dtype.itemsize > 8:
            raise ValueError(f"ONNX has no type for labels such as {each[0][0]!r}. Use text or numbers.")
        labels = labels.astype(labels.dtype.newbyteorder("="))
    return np.split(labels, offsets([len(classes) for classes in each])[1:-1])


def add_classes(graph: Graph, answer: Answer, tables: list[np.ndarray]) -> tuple[str, str]:
    """For several outputs, (n_rows, n_outputs) and (n_outputs, n_rows, most classes), padded with zeros."""
    if len(tables) == 1:
        best = graph.op("ArgMax", answer.merits or answer.values, axis=1, keepdims=0)
        return graph.op("Gather", tables[0], best), answer.values
    sizes = np.array([len(table) for table in tables])
    firsts, places = offsets(sizes)[:-1], np.arange(sizes.max())
    is_class = places < sizes[:, None]
    by_output = graph.op("Gather", answer.values, (firsts[:, None] + places) * is_class, axis=1)
    by_output = graph.op("Mul", by_output, is_class.astype(np.float64))
    best = graph.op("Add", graph.op("ArgMax", by_output, axis=2, keepdims=0), firsts)
    return graph.op("Gather", np.concatenate(tables), best), graph.op("Transpose", by_output, perm=[1, 0, 2])


def output_shapes(model: Any) -> list[list[int | None]]:
    if not hasattr(model, "classes_"):
        return [[None, _n_targets(model)]]
    if isinstance(model.classes_, list):
        return [[None, len(model.classes_)], [len(model.classes_), None, max(map(len, model.classes_))]]
    return [[None], [None, max(len(model.classes_), 2 * isinstance(model, HistBoosting))]]


def _n_targets(model: Any) -> int:
    if isinstance(model, Bagging):
        trees = model._fitted_members().trees()
        return trees.n_outputs if trees else _n_targets(model.estimators_[0])
    return getattr(model, "n_outputs_", None) or getattr(model, "n_trees_per_iteration_", 1)
