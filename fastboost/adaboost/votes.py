"""How learners answer together: SAMME's vote and AdaBoost.R2's weighted median. Nothing here is saved.

Each takes `X` as a back end's table if its learners are trees, and else on the CPU as the learners take it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastboost_kernels.forest import Forest
from fastboost_kernels.once import cached
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table

from ..boosting.model import apply_link
from ..devices import Backend, Twins
from ..trees.model import Trees

_VALUES_AT_ONCE = 2**22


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
        self._n_bits = others.bit_length()

    def scores(self, backend: Backend, X: Any, n_threads: int, link: Link) -> np.ndarray:
        sums: Any = sum(
            (share * self._codes).take(class_numbers(learner, X, self._classes), axis=0)
            for learner, share in zip(self._learners, self._shares, strict=True)
        )
        return apply_link(sums, link, backend, n_threads)

    def stages(
        self, backend: Backend, X: Any, n_threads: int, link: Link, scale: float = 1.0, labels: Any = None
    ) -> Iterator[np.ndarray]:
        """After each learner, `scores` times `scale` or the winners' int64 `labels`: a few stages at once."""
        counter = backend.kernels("ballots").Counter(X.shape[0], self._codes, self._shares, self._n_bits)
        for ballots, n_voters in self._ballots(backend, X, n_threads):
            yield from counter.results(ballots, n_voters, link, scale, labels, n_threads)

    def _ballots(self, backend: Backend, X: Any, n_threads: int) -> Iterator[tuple[np.ndarray, int]]:
        return ((class_numbers(learner, X, self._classes), 1) for learner in self._learners)


class TreeVote(Vote):
    def __init__(self, trees: Trees, says: np.ndarray, classes: np.ndarray) -> None:
        super().__init__(trees, says, classes)
        forest = trees.unpacked().forest
        self._forest = forest._replace(value=forest.value.argmax(axis=1))  # each node's choice
        self._n_columns, self._zeros = trees.schema.n_columns, np.zeros(self._codes.shape[1])

    def scores(self, backend: Backend, X: Table, n_threads: int, link: Link) -> np.ndarray:
        return self._predictors[backend].predict(X, self._zeros, link, n_threads)

    def _ballots(self, backend: Backend, X: Table, n_threads: int) -> Iterator[tuple[np.ndarray, int]]:
        for predictors, n_voters in self._ballot_predictors:
            yield predictors[backend].predict(X, self._zeros[:1], Link.RAW, n_threads).ravel(), n_voters

    @cached
    def _predictors(self) -> Twins:
        return self._adding(self._forest, self._codes.take(self._forest.value, axis=0), self._shares)

    @cached
    def _ballot_predictors(self) -> list[tuple[Twins, int]]:
        """Each adds up as many trees' choices as a float can hold side by side."""
        places, n_trees = 2.0 ** np.arange(0, 54 - self._n_bits, self._n_bits), self._forest.n_trees
        parts = [
            self._forest.trees(at, min(at + len(places), n_trees)) for at in range(0, n_trees, len(places))
        ]
        return [(self._adding(part, part.value[:, None], places), part.n_trees) for part in parts]

    def _adding(self, forest: Forest, values: np.ndarray, factors: np.ndarray) -> Twins:
        """A predictor of the nodes' values, each times its tree's factor."""
        values = values * factors[: forest.n_trees].repeat(np.diff(forest.tree_start))[:, None]
        return Twins("predict.Predictor", forest._replace(value=values), self._n_columns, values.shape[1])


class Median:
    def __init__(self, learners: Any, says: np.ndarray) -> None:
        self._learners, self._says = learners, says

    def predict(self, backend: Backend, X: Any, n_threads: int) -> np.ndarray:
        return next(self.stages(backend, X, n_threads, len(self._says)))

    def stages(self, backend: Backend, X: Any, n_threads: int, first: int = 1) -> Iterator[np.ndarray]:
        """The medians of the `first` learners, then of one more, and so on."""
        predictions = np.array([finite_predictions(learner, X) for learner in self._learners])
        for count in range(first, len(self._says) + 1):
            yield backend.kernels("weighted_median").weighted_median(predictions, self._says, count)


class TreeMedian(Median):
    def __init__(self, trees: Trees, says: np.ndarray) -> None:
        super().__init__(trees, says)
        forest, n_columns = trees.unpacked().forest, trees.schema.n_columns
        self._predictors = Twins("weighted_median.MedianPredictor", forest, n_columns, says)

    def stages(self, backend: Backend, X: Table, n_threads: int, first: int = 1) -> Iterator[np.ndarray]:
        counts = range(first, len(self._says) + 1)
        step = min(max(_VALUES_AT_ONCE // X.shape[0], 1), 64)  # the caller may not want the later ones
        for at in range(0, len(counts), step):
            medians = self._predictors[backend].medians(X, counts[at : at + step], n_threads)
            yield from map(backend.xp.ascontiguousarray, medians.T)
