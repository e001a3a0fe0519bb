"""What each family of tree models makes of its trees, as nodes of a graph."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastboost_kernels.forest import Forest
from fastboost_kernels.prediction import Link

from ..adaboost.base import AdaBoost
from ..adaboost.easy_ensemble import EasyEnsembleClassifier
from ..adaboost.votes import shares_of
from ..bagging.base import Bagging
from ..boosting.additive import Additive
from ..boosting.hist import HistBoosting
from ..boosting.model import Model
from ..devices import CPU
from ..trees.base import TreeModel
from ..trees.model import Trees
from ..trees.single import joined_learners
from .graph import Graph
from .tree_ensemble import SPLIT_BYTES, add_trees

_WORDS_AT_ONCE = 2**19  # unpacked trees are several times the size of packed ones

# Gives a batch of trees their `value` or `tree_output`. The slice is the batch's place among all the trees.
Revise = Callable[[Forest, slice], Forest]


class Answer(NamedTuple):
    """Names in the graph."""

    values: str  # (n_rows, n_values): the predictions, or each output's probabilities end to end
    merits: str | None = None  # if not the probabilities, what the predicted class has most of
    decisions: str | None = None  # `decision_function`, with one column for two classes


def add_model(graph: Graph, model: Any, columns: np.ndarray | None = None) -> Answer:
    """`columns` are those of the graph's X that the model takes. None is all."""
    add = family_of(model)
    check_is_fitted(model)
    return add(graph, model, np.arange(model.n_features_in_) if columns is None else columns)


def family_of(model: Any) -> Callable[[Graph, Any, np.ndarray], Answer]:
    """What adds it to a graph."""
    add = next((add for family, add in FAMILIES.items() if isinstance(model, family)), None)
    if add is None:
        kind = type(model)
        raise ValueError(
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__} cannot be exported to ONNX: only "
            "fastboost's tree models can, and ensembles and pipelines only as far as they are made of those."
        )
    for name in "predict", "predict_proba", "decision_function":
        if not getattr(type(model), name, add).__module__.startswith("fastboost."):
            raise ValueError(f"{type(model).__name__} has a {name} of its own, which ONNX cannot run.")
    return add


def _batches(trees: Trees, revise: Revise) -> Iterator[Forest]:
    n_trees, node_words = trees.packed.n_trees, trees.packed.n_values + trees.schema.n_levels.max() // 64
    step = max(int(_WORDS_AT_ONCE // (np.diff(trees.packed.tree_start).max() * node_words)), 1)
    for first in range(0, n_trees, step):
        stop = min(first + step, n_trees)
        yield revise(trees.part(first, stop).unpacked().forest, slice(first, stop))


def _sum(graph: Graph, schema: Any, columns: np.ndarray, forests: Iterable[Forest], n_outputs: int) -> str:
    return add_trees(graph, graph.matrix(schema, columns), forests, schema.n_levels, n_outputs)


def _packed_sum(graph: Graph, trees: Trees, columns: np.ndarray, revise: Revise, n_outputs: int) -> str:
    graph.require_room(SPLIT_BYTES * (len(trees.packed.nodes) // 2))
    return _sum(graph, trees.schema, columns, _batches(trees, revise), n_outputs)


def _averaged(graph: Graph, trees: Trees, columns: np.ndarray) -> Answer:
    """In the predictor's own steps, so that tied classes stay tied and huge sums finite."""
    n_trees, is_binary = trees.packed.n_trees, trees.packed.n_classes == (2,)
    scale = 0.5 ** (n_trees - 1).bit_length()

    def revise(forest: Forest, _: slice) -> Forest:
        return forest._replace(value=scale * forest.value[:, int(is_binary) :])

    sums = _packed_sum(graph, trees, columns, revise, trees.packed.n_values - is_binary)
    if is_binary:
        sums = graph.op("Concat", graph.op("Sub", scale * n_trees, sums), sums, axis=1)
    return Answer(graph.op("Div", sums, scale * n_trees))


def _forest(graph: Graph, model: Any, columns: np.ndarray) -> Answer:
    return _averaged(graph, model._fitted_trees(), columns)


def _by_class(graph: Graph, scores: str, n_classes: int, factor: float = 1.0) -> str:
    """Logits. Of two classes, the one score times `factor` is the log-odds."""
    return graph.op("Mul", scores, [-factor / 2, factor / 2]) if n_classes == 2 else scores


def _scored(graph: Graph, scores: str, n_classes: int, factor: float = 1.0) -> Answer:
    logits = _by_class(graph, scores, n_classes, factor)
    return Answer(graph.op("Softmax", logits, axis=1), logits, scores)


def _raw(graph: Graph, model: Model, columns: np.ndarray) -> str:
    graph.require_room(SPLIT_BYTES * (len(model.forest.feature) // 2))
    sums = _sum(graph, model.schema, columns, [model.forest], len(model.baseline))
    return graph.op("Add", sums, model.baseline)


def _histogram_boosting(graph: Graph, model: Any, columns: np.ndarray) -> Answer:
    raw = _raw(graph, model._model, columns)
    if is_classifier(model):
        answer = _scored(graph, raw, max(len(model.classes_), 2))
        return answer if len(model.classes_) > 1 else answer._replace(merits=raw)
    values = graph.op("Exp", raw) if model._link == Link.EXP else raw
    if model._listed_quantiles:
        ascending = graph.op("TopK", values, [len(model._listed_quantiles)], axis=1, largest=0)
        values = graph.op("Gather", ascending, model._quantile_ranks, axis=1)
    return Answer(values)


def _additive(graph: Graph, model: Any, columns: np.ndarray) -> Answer:
    raw = _raw(graph, model._whole_model(ValueError, "This model cannot be exported to ONNX"), columns)
    if not is_classifier(model):
        return Answer(raw)
    answer = _scored(graph, raw, model.n_classes_, 2.0 if model._objective.link == Link.RAW else 1.0)
    if model.n_classes_ > 2:
        return answer
    is_second = graph.cast(graph.op("GreaterOrEqual", raw, 0.0), np.float64)  # here a tie goes to class 1
    return answer._replace(merits=_by_class(graph, is_second, 2))


def _adaboost(graph: Graph, model: Any, columns: np.ndarray) -> Answer:
    model._together()  # checks an edited list against the weights
    trees = model._fitted_learners().trees() or joined_learners(model.estimators_)
    says = np.asarray(model.estimator_weights_, np.float64)[: trees.packed.n_trees]
    if not is_classifier(model):
        return Answer(_weighted_median(graph, trees, says, columns))
    shares, n_classes = shares_of(says), model.n_classes_
    codes = np.array([[-2.0], [2.0]]) if n_classes == 2 else np.eye(n_classes)
    codes = codes[model.classes_.searchsorted(trees.classes[0])]

    def revise(forest: Forest, batch: slice) -> Forest:
        share = shares[batch].repeat(np.diff(forest.tree_start))
        return forest._replace(value=codes[forest.value.argmax(axis=1)] * share[:, None])

    votes = _packed_sum(graph, trees, columns, revise, codes.shape[1])
    if n_classes == 2:
        return _scored(graph, votes, 2)
    others = max(n_classes - 1, 1)  # a vote for one class is also 1 / others against each of the rest
    decisions = graph.op("Div", graph.op("Sub", graph.op("Mul", votes, float(n_classes)), 1.0), float(others))
    return _scored(graph, graph.op("Div", decisions, float(others)), n_classes)._replace(decisions=decisions)


def _weighted_median(graph: Graph, trees: Trees, says: np.ndarray, columns: np.ndarray) -> str:
    def revise(forest: Forest, batch: slice) -> Forest:
        return forest._replace(tree_output=np.arange(batch.start, batch.stop))

    each = _packed_sum(graph, trees, columns, revise, len(says))
    ascending, order = graph.maker(graph.op("TopK", each, [len(says)], axis=1, largest=0)).output
    units = CPU.kernels("weighted_median").whole_says(says)
    so_far = graph.op("CumSum", graph.op("Gather", units, order), 1)
    falls_short = graph.cast(graph.op("Less", so_far, (units.sum() + 1) // 2), np.int64)
    return graph.op("GatherElements", ascending, graph.op("ReduceSum", falls_short, [1]), axis=1)


def _mean_values(graph: Graph, model: Any, members: list[Any], answers: list[Answer]) -> str:
    """A member's classes are positions in the ensemble's, and it may not have seen them all."""
    each = [answer.values for answer in answers]
    for number, member in enumerate(members):
        if is_classifier(member) != is_classifier(model):
            raise ValueError(f"{type(model).__name__} of {type(member).__name__} cannot be exported to ONNX.")
        if is_classifier(model):
            places = np.eye(model.n_classes_)[member.classes_.astype(np.intp)]
            each[number] = graph.op("MatMul", each[number], places)
    return graph.mean(each)


def _bagging(graph: Graph, model: Any, columns: np.ndarray) -> Answer:
    if trees := model._fitted_members().trees():
        return _averaged(graph, trees, columns)
    pairs = model._fitted_members().pairs()
    answers = [add_model(graph, member, columns if own is None else columns[own]) for member, own in pairs]
    return Answer(_mean_values(graph, model, [member for member, _ in pairs], answers))


def _easy_ensemble(graph: Graph, model: Any, columns: np.ndarray) -> Answer:
    members, n_classes = model._classifiers(), model.n_classes_
    answers: list[Any] = [add_model(graph, member, columns) for member in members]
    balanced = _mean_values(graph, model, members, answers)
    decisions: Any = answers[0].decisions and graph.mean([answer.decisions for answer in answers])
    if model._calibration is None:
        return Answer(balanced, None, decisions)
    if model._boosts:
        scores = _by_class(graph, graph.op("Div", decisions, n_classes - 1.0), n_classes)
    else:
        scores = graph.op("Log", balanced)
    scale, offsets = model._calibration
    logits = graph.op("Add", graph.op("Mul", scores, scale), offsets)
    return Answer(graph.op("Softmax", logits, axis=1), balanced, decisions)


FAMILIES: dict[type, Callable[[Graph, Any, np.ndarray], Answer]] = {
    HistBoosting: _histogram_boosting,
    Additive: _additive,
    TreeModel: _forest,
    AdaBoost: _adaboost,
    Bagging: _bagging,
    EasyEnsembleClassifier: _easy_ensemble,
}
