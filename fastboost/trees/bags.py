"""Which rows each member of an ensemble is fitted on. They are drawn again from its seed when asked for."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from fastboost_kernels.boosting import MAX_ROWS
from fastboost_kernels.once import cached

from ..devices import CPU


class Sampling:
    """How one fit draws its bags. A row's chance follows its weight, and rows of no weight are left out."""

    def __init__(self, n_rows: int, weight: np.ndarray | None, n_draws: int, replace: bool) -> None:
        self.n_rows, self.n_draws, self.replace = n_rows, n_draws, replace
        self._weight = None if weight is None else weight.copy()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Sampling, (self.n_rows, self._weight, self.n_draws, self.replace)

    def counts(self, seed: int) -> np.ndarray:
        """How often each row of positive weight is drawn, as float64."""
        if self.replace:
            return self._bootstrap.counts(seed)
        weight = self._positive_weight()
        n_rows = self.n_rows if weight is None else len(weight)
        if self.n_draws >= n_rows:
            return np.ones(n_rows)
        counts, chances = np.zeros(n_rows), None if weight is None else weight / weight.sum()
        counts[np.random.default_rng(seed).choice(n_rows, self.n_draws, False, chances, shuffle=False)] = 1
        return counts

    def all_counts(self, seed: int) -> np.ndarray:
        """How often each of all the rows is drawn."""
        if self._weight is None:
            return self.counts(seed)
        counts = np.zeros(self.n_rows)
        counts[self._weight > 0] = self.counts(seed)
        return counts

    def rows(self, seed: int) -> np.ndarray:
        """The rows drawn, ascending, with their repeats."""
        return np.arange(self.n_rows, dtype=np.int32).repeat(self.all_counts(seed).astype(np.intp))

    @cached
    def _bootstrap(self) -> Any:
        weight = self._positive_weight()
        n_rows = self.n_rows if weight is None else len(weight)
        return CPU.kernels("ranks.bootstrap").Bootstrap(n_rows, weight, self.n_draws)

    def _positive_weight(self) -> np.ndarray | None:
        return None if self._weight is None else self._weight[self._weight > 0]


def count_draws(max_samples: Any, n_rows: int, weight: np.ndarray | None) -> int:
    """scikit-learn's rule: None is the number of rows, but a share is one of their total weight."""
    if max_samples is None:
        return n_rows
    is_share, total = not isinstance(max_samples, Integral), n_rows if weight is None else float(weight.sum())
    n_draws = max(max_samples * total, 1) if is_share else max_samples
    if n_draws > MAX_ROWS:
        raise ValueError(
            f"max_samples={max_samples!r} with a total weight of {total} makes bags of over {MAX_ROWS:,} "
            "rows. Pass a smaller integer, or None."
        )
    if is_share and int(n_draws) < max(10, n_rows ** (1 / 3)):
        what = "number of samples" if weight is None else "total sum of sample weights"
        message = (
            f"Using the fractional value max_samples={max_samples!r} when the {what} is {total} results in a "
            f"low number ({int(n_draws)}) of bootstrap samples. "
            "We recommend passing `max_samples` as an integer."
        )
        warnings.warn(message, UserWarning, stacklevel=2)
    return int(n_draws)
