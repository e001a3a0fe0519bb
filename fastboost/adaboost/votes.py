"""How learners answer together: SAMME's vote and AdaBoost.R2's weighted median. Nothing here is saved.

Each takes `X` as a table if its learners are trees, and else as the learners take it.
"""

import functools
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastboost_kernels.prediction import Link, Predictor
from fastboost_kernels.tables import Table

from ..boosting.model import apply_link
from ..devices import CPU
from ..trees.model import Trees

_VALUES_IN_CACHE = 2**15
_VALUES_AT_ONCE = 2**22
_FEWEST_TREES_A_PASS = 16  # each pass reads X again


def class_numbers(learner: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    labels = np.asarray(learner.predict(X)).reshape(X.shape[0])
    numbers = classes.searchsorted(labels)
    if (is_unknown := classes.take(numbers, mode="clip") != labels).any():
        raise ValueError(f"{type(learner).__name__} predicted {labels[is_unknown][0]}, which is not a class.")
    return numbers


def finite_predictions(learner: Any, X: Any) -> np.ndarray:
    predicted = np.asarray(learner.predict(X), np.float64).reshape(X.shape[0])
    if not np.isfinite(predicted).all():
        raise ValueError(f"{type(learner).__name__} predicted NaN or infinity.")
    return predicted


def shares_of(says: np.ndarray) -> np.ndarray:
    """They sum to 1. A regressor's only learner may have no say."""
    scaled = says / says.max() if says.any() else np.ones(len(says))
    return scaled / scaled.sum()


class Vote:
    """Scores are `decision_function` over K - 1, for K classes. Two classes share one score, class 1's."""

    def __init__(self, learners: Any, says: np.ndarray, classes: np.ndarray) -> None:
        self._learners, self._shares, self._classes = learners, shares_of(says), classes
        others = max(len(classes) - 1, 1)
        if len(classes) > 2:
            self._codes = np.where(np.eye(len(classes), dtype=bool), 1, -1 / others) / others
        else:
            self._codes = np.array([[-2.0], [2.0]] if len(classes) == 2 else [[0.0]])

    def scores(self, X: Any, n_threads: int, link: Link) -> np.ndarray:
        return apply_link(deque(self.stages(X, n_threads), 1)[0][-1], link, CPU, n_threads)

    def stages(self, X: Any, n_threads: int) -> Iterator[np.ndarray]:
        """The scores after each learner, in new arrays of shape (a few stages, n_rows, width)."""
        so_far, first = np.cumsum(self._shares), 0
        growth = (so_far[-1] / so_far)[:, None, None]
        before: Any = 0.0
        for sums in self._terms(X, n_threads):
            sums[0] += before
            if len(sums) > 1:
                np.cumsum(sums, axis=0, out=sums)
            yield sums * growth[first : first + len(sums)]
            before, first = sums[-1], first + len(sums)

    def _terms(self, X: Any, n_threads: int) -> Iterator[np.ndarray]:
        for learner, share in zip(self._learners, self._shares, strict=True):
            yield (share * self._codes).take(class_numbers(learner, X, self._classes), axis=0)[None]


class TreeVote(Vote):
    def __init__(self, trees: Trees, says: np.ndarray, classes: np.ndarray) -> None:
        super().__init__(trees, says, classes)
        forest = trees.unpacked().forest
        shares = self._shares.repeat(np.diff(forest.tree_start))[:, None]
        self._forest = forest._replace(value=shares * self._codes.take(forest.value.argmax(axis=1), axis=0))
        self._zeros = np.zeros(self._codes.shape[1])

    def scores(self, X: Table, n_threads: int, link: Link) -> np.ndarray:
        return self._predictor.predict(X, self._zeros, link, n_threads)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return CPU.predictor(self._forest, self._learners.schema.n_columns, len(self._zeros))

    def _terms(self, X: Table, n_threads: int) -> Iterator[np.ndarray]:
        n_rows, n_trees, values = X.shape[0], self._forest.n_trees, self._forest.value
        n_walked = max(_VALUES_AT_ONCE // n_rows, _FEWEST_TREES_A_PASS)
        n_summed = max(_VALUES_IN_CACHE // (n_rows * values.shape[1]), 1)
        for first in range(0, n_trees, n_walked):
            stop = min(first + n_walked, n_trees)
            trees = self._learners if n_walked >= n_trees else self._learners.part(first, stop)
            leaves, roots = trees.predictor.leaves(X, n_threads).T, self._forest.tree_start[first:stop, None]
            for at in range(0, len(leaves), n_summed):
                yield values.take(leaves[at : at + n_summed] + roots[at : at + n_summed], axis=0, mode="clip")


class Median:
    def __init__(self, learners: Any, says: np.ndarray) -> None:
        self._learners, self._says = learners, says

    def predict(self, X: Any, n_threads: int) -> np.ndarray:
        return next(self.stages(X, n_threads, len(self._says)))

    def stages(self, X: Any, n_threads: int, first: int = 1) -> Iterator[np.ndarray]:
        """The medians of the `first` learners, then of one more, and so on."""
        predictions = np.array([finite_predictions(learner, X) for learner in self._learners])
        for count in range(first, len(self._says) + 1):
            yield CPU.kernels("weighted_median").weighted_median(predictions, self._says, count)


class TreeMedian(Median):
    def __init__(self, trees: Trees, says: np.ndarray) -> None:
        super().__init__(trees, says)
        new_predictor = CPU.kernels("weighted_median").MedianPredictor
        self._predictor = new_predictor(trees.unpacked().forest, trees.schema.n_columns, says)

    def stages(self, X: Table, n_threads: int, first: int = 1) -> Iterator[np.ndarray]:
        counts = range(first, len(self._says) + 1)
        step = min(max(_VALUES_AT_ONCE // X.shape[0], 1), 64)  # the caller may not want the later ones
        for at in range(0, len(counts), step):
            medians = self._predictor.medians(X, counts[at : at + step], n_threads)
            yield from map(np.ascontiguousarray, medians.T)
