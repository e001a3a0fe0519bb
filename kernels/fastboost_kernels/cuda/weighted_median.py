"""The weighted median of trees' predictions."""

from typing import Any

import cupy
import numpy as np

from ..cpu.weighted_median import whole_says
from ..forest import Forest
from ..tables import Table
from .descent import batches, wait
from .predict import Predictor
from .transfer import upload


class MedianPredictor(Predictor):
    """The trees' values exist for only one batch of rows at a time."""

    def __init__(self, forest: Forest, n_columns: int, says: np.ndarray) -> None:
        self._says = upload(whole_says(says))
        super().__init__(forest, n_columns, 1)

    def medians(self, table: Table, counts: range, n_threads: int) -> Any:
        """(n_rows, len(counts)): for each count, the median of that many of the first trees."""
        columns, out = self.steps.columns(table, n_threads), cupy.empty((table.shape[0], len(counts)))
        for rows in batches(len(out), counts[-1]):
            values = self.values(columns, rows, range(counts[-1]))
            arguments = values, len(rows), self._says, counts.start, len(counts), out[rows.start :]
            self.steps.gpu.over_rows("weighted_median.take_medians", 2 * len(rows), *arguments)
        wait()
        return out
