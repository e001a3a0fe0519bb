"""The GPU's `neighbors.Voter`."""

from typing import Any

import cupy
import numpy as np

from ...neighbors import Ballots
from ...records import start_of
from ..launch import current_gpu
from ..transfer import upload
from .state import Count


class Voter:
    """The neighbours and their says may be on the host."""

    def __init__(self, ballots: Ballots) -> None:
        self._gpu, self._n_columns = current_gpu(), ballots.n_columns
        self._values, self._weight = upload(ballots.values.ravel()), upload(ballots.weight)
        self._n_outputs = ballots.values.shape[1]
        cupy.cuda.get_current_stream().synchronize()  # the next caller may be on another stream

    def vote(self, rows: Any, says: Any, by_distance: bool, n_threads: int) -> Any:
        n_queries, k = rows.shape
        count = Count(
            values=start_of(self._values),
            are_classes=self._values.itemsize == 4,
            n_outputs=self._n_outputs,
            n_columns=self._n_columns,
            weight=self._weight,
            rows=upload(rows.ravel(), n_threads),
            says=None if says is None else upload(says.ravel(), n_threads),
            by_distance=by_distance,
            n_queries=n_queries,
            k=k,
        )
        out, has_void = cupy.zeros((n_queries, self._n_columns)), cupy.zeros(1, np.int32)
        self._gpu.over_rows("neighbors/voting.vote", n_queries, count, out, has_void)
        if has_void.get()[0]:
            raise ZeroDivisionError
        return out
