"""Counts a weighted vote learner by learner. The twin of cpu/ballots.py, in CuPy's own arithmetic."""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from ..prediction import Link
from .predict import linked
from .transfer import upload


class Counter:
    def __init__(self, n_rows: int, codes: np.ndarray, shares: np.ndarray, n_bits: int) -> None:
        so_far = shares.cumsum()
        self._learners = zip(shares.tolist(), (so_far[-1] / so_far).tolist(), strict=True)
        self._codes, self._n_bits = upload(codes), n_bits
        self._sums = cupy.zeros((n_rows, codes.shape[1]))

    def results(
        self, ballots: Any, n_voters: int, link: Link, scale: float, labels: Any, n_threads: int
    ) -> Iterator[Any]:
        ballots, labels = ballots.astype(np.int64), upload(labels)
        for voter in range(n_voters):
            share, growth = next(self._learners)
            choices = ballots >> voter * self._n_bits & (1 << self._n_bits) - 1
            self._sums += (self._codes * share).take(choices, axis=0)
            scores = self._sums * growth
            if labels is not None:
                winners = (
                    (scores[:, 0] > 0).astype(np.int64) if link == Link.LOGISTIC else scores.argmax(axis=1)
                )
                yield labels.take(winners).view(np.float64).reshape(1, -1, 1)
            else:
                yield (scores * scale if link == Link.RAW else linked(scores, link))[None]
