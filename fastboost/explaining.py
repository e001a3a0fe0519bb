"""Exact TreeSHAP, for the estimators whose raw prediction is a sum or a mean of trees."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fastboost_kernels.forest import LEAF, Forest
from fastboost_kernels.once import cached

from .devices import CPU, returned_like, to_host
from .inputs.schema import Schema
from .threads import recent_thread_count


class TreeSum:
    """The raw prediction is `start` plus the trees, over `divisor`. They come a batch at a time.

    If `is_binary`, there is one output: the second of two probabilities.
    """

    def __init__(
        self,
        schema: Schema,
        start: np.ndarray,
        batches: Callable[[], Iterable[Forest]],
        divisor: int = 1,
        is_binary: bool = False,
    ) -> None:
        self._schema, self._start, self._batches = schema, start, batches
        self._divisor, self._is_binary = divisor, is_binary
        self._kept: list[Any] = []

    def shap_values(self, estimator: Any, X: Any) -> np.ndarray:
        """(n_rows, n_columns, n_outputs)."""
        table, n_threads = self._schema.table(X, estimator, CPU), recent_thread_count(estimator.n_jobs)
        values = np.zeros((*table.shape, len(self._start)))
        for explainer in self._kept or self._explainers():
            explainer.add(table, values, n_threads)
        if self._divisor != 1:
            values /= self._divisor
        return values * [-1.0, 1.0] if self._is_binary else values

    @cached
    def mean(self) -> np.ndarray:
        sums = np.zeros(len(self._start))
        for forest in self._forests():
            roots, cover = forest.tree_start[:-1], forest.cover * (forest.feature == LEAF)
            totals = np.add.reduceat(cover, roots).repeat(np.diff(forest.tree_start))
            # A tree whose subsample had no rows is one leaf.
            shares = np.divide(cover, totals, out=np.ones(len(cover)), where=totals > 0)
            means = np.add.reduceat(forest.value * shares[:, None], roots)
            np.add.at(sums, forest.tree_output[:, None] + np.arange(means.shape[1]), means)
        mean = self._start + sums / self._divisor
        return np.append(1 - mean, mean) if self._is_binary else mean

    def _forests(self) -> Iterator[Forest]:
        for forest in self._batches():
            yield forest._replace(value=forest.value[:, 1:]) if self._is_binary else forest

    def _explainers(self) -> Iterator[Any]:
        """Only a lone batch's is kept: those of a large forest would outweigh it."""
        make = CPU.kernels("explainer").Explainer
        for number, forest in enumerate(self._forests()):  # noqa: B007
            yield (explainer := make(forest, self._schema.n_columns, len(self._start)))
        self._kept = [] if number else [explainer]


class Explained:
    _tree_sum: Callable[[], TreeSum]

    def shap_values(self, X: Any) -> Any:
        """How much each feature adds to each row's raw prediction: exact, path-dependent TreeSHAP.

        The raw prediction is `predict_proba` in a tree or forest classifier, the score before any link in
        boosting, and else `predict`. The values are worked out on the CPU.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            Summed over features and added to `expected_value_`, they give the raw prediction.
        """
        values = self._tree_sum().shap_values(self, to_host(X))
        return returned_like(values[:, :, 0] if values.shape[2] == 1 else values, X)

    @property
    def expected_value_(self) -> Any:
        """The trees' mean over the rows that they learned from: a float, or one for each output."""
        mean = self._tree_sum().mean
        return mean.copy() if len(mean) > 1 else mean[0]
