"""The fitted models, in one layer or two, and their prediction."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..combining.members import answer, blamed
from ..combining.pooling import mean_of
from .features import Layout
from .search import Search
from .stack import stack_matrix

_ROWS_AT_ONCE, _CELLS_AT_ONCE = 2**16, 2**24  # in a prediction


class Layer(NamedTuple):
    models: dict[str, Any]
    weights: list[float]

    @classmethod
    def of(cls, search: Search) -> "Layer":
        return cls({trial.name: trial.model for trial in search.chosen}, [t.weight for t in search.chosen])

    def answers(self, X: Any, classes: np.ndarray | None) -> list[np.ndarray]:
        answers = []
        for name, model in self.models.items():
            with blamed(name, "in predict"):
                answers.append(answer(model, X, "predict" if classes is None else "predict_proba", classes))
        return answers


def predict_layers(
    first: Layer, second: Layer | None, matrix: Any, layout: Layout, classes: np.ndarray | None
) -> np.ndarray:
    def predict(block: Any) -> np.ndarray:
        answers = first.answers(block, classes)
        if second is None:
            return mean_of(answers, first.weights)
        stacked = stack_matrix(answers, first.weights, block, layout)
        return mean_of(second.answers(stacked, classes), second.weights)

    n_values = len(first.weights) * (1 if classes is None else len(classes))
    step = min(_ROWS_AT_ONCE, math.ceil(_CELLS_AT_ONCE / n_values))
    return np.concatenate([predict(matrix[at : at + step]) for at in range(0, matrix.shape[0], step)])
