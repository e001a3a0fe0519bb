"""Adds a forest's trees to rows' scores, by the quicker of two methods that give the same bits."""

import math

import numpy as np

from ..forest import Forest
from ..once import cached
from ..prediction import Link
from ..tables import Table
from .predict_bins import BLOCK
from .predict_blocks import Runner, check_width
from .predict_layout import sweep_method, sweep_nanoseconds
from .predict_sweep import MAX_LEAVES
from .predict_walk import walk_method, walk_nanoseconds


class Predictor:
    """See `prediction.Predictor`. A method's layout is built, and its kernels compiled, when first used."""

    def __init__(self, forest: Forest, n_columns: int, n_outputs: int) -> None:
        self._forest, self._n_columns, self._n_outputs = forest, n_columns, n_outputs
        self._runners: dict[tuple[bool, bool], Runner] = {}

    @cached
    def _fewest_rows_to_sweep(self) -> float:
        if np.diff(self._forest.tree_start).max(initial=0) >= 2 * MAX_LEAVES:
            return math.inf
        n_rows = sweep_nanoseconds(self._forest) / walk_nanoseconds(self._forest)
        return max(n_rows, 2) if n_rows < BLOCK else math.inf

    def predict(self, table: Table, start: np.ndarray, link: Link, n_threads: int) -> np.ndarray:
        view = table.view
        n_rows, start = view.n_rows, np.ascontiguousarray(start, np.float64)
        check_width(table, self._n_columns)
        if start.shape != (self._n_outputs,) and start.shape != (n_rows, self._n_outputs):
            raise ValueError(
                f"Scores of shape {start.shape} do not suit {n_rows} rows and {self._n_outputs} outputs."
            )
        sweeps, is_sparse = key = n_rows >= self._fewest_rows_to_sweep, table.is_sparse
        runner = self._runners.get(key)
        if runner is None:
            if sweeps:
                method = sweep_method(self._forest, self._n_outputs, is_sparse)
            else:
                method = walk_method(self._forest, self._n_columns, self._n_outputs, is_sparse)
            runner = self._runners[key] = Runner(method)
        return runner.run(view, start, link, n_threads)
