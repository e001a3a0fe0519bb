"""The GPU's `Predictor`."""

from typing import Any

import cupy
import numpy as np

from ..forest import LEAF, Forest, offsets
from ..prediction import Link
from ..tables import Table
from .launch import ROW_THREADS, current_gpu
from .state import Walker
from .transfer import DeviceColumns, upload


def _steps(forest: Forest, used: np.ndarray, column_bits: int) -> np.ndarray:
    is_split = forest.feature != LEAF
    roots = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
    distance = np.where(is_split, roots + forest.left - np.arange(len(roots)), 0)
    if len(roots) >= 2**32 or distance.max(initial=0) >= 2 ** (32 - column_bits):
        raise ValueError("This model's trees are too large for the CUDA predictor. Use device='cpu'.")
    steps = np.empty(len(roots), [("threshold", np.float32), ("packed", np.uint32)])
    with np.errstate(over="ignore"):
        numeric = np.where(np.diff(forest.category_start) > 0, np.nan, forest.threshold)
        steps["threshold"] = np.where(is_split, numeric, np.inf)
    steps["packed"] = distance << column_bits | np.searchsorted(used, forest.feature)
    return steps.view(np.int64)


class Predictor:
    def __init__(self, forest: Forest, n_columns: int, n_outputs: int) -> None:
        self._gpu = current_gpu()
        used = np.flatnonzero(np.bincount(forest.feature + 1, minlength=1)[1:])
        self._used = used if len(used) else np.zeros(1, np.int64)
        column_bits, leaf_width = len(self._used).bit_length(), forest.value.shape[1]
        tree, place = np.divmod(np.arange(forest.n_trees * leaf_width), leaf_width)
        output = forest.tree_output[tree] + place
        terms = np.column_stack([forest.tree_start[tree], place])[np.argsort(output, kind="stable")]
        self._walker = Walker(
            steps=upload(_steps(forest, self._used, column_bits)),
            column_bits=column_bits,
            threshold=upload(forest.threshold),
            missing_left=upload(forest.missing_left.view(np.uint8)),
            category_start=upload(forest.category_start),
            category_words=upload(forest.category_words.view(np.int64)),
            value=upload(forest.value.ravel()),
            leaf_width=leaf_width,
            terms=upload(terms.ravel()),
            term_start=upload(offsets(np.bincount(output, minlength=n_outputs))),
            n_outputs=n_outputs,
            n_used=len(self._used),
        )
        cupy.cuda.get_current_stream().synchronize()  # the next caller may be on another stream

    def predict(self, table: Table, start: Any, link: Link, n_threads: int) -> Any:
        gpu, n_rows, n_outputs = self._gpu, table.shape[0], self._walker.n_outputs
        columns = DeviceColumns(table, self._used, n_threads)
        start = cupy.ascontiguousarray(upload(start, n_threads))
        out = cupy.empty((n_rows, n_outputs + (link == Link.LOGISTIC)))
        n_blocks, spill = max(-(-n_rows // ROW_THREADS), 1), None
        cache_bytes = 4 * len(self._used) * ROW_THREADS
        if cache_bytes > gpu.shared_bytes // 2:
            n_blocks = min(n_blocks, 4 * gpu.n_processors)
            spill, cache_bytes = cupy.empty(n_blocks * cache_bytes, np.uint8), 0
        arguments = (
            self._walker,
            columns.rows(None, n_rows),
            start,
            n_outputs * (start.ndim == 2),
            int(link),
            out,
            spill,
        )
        gpu.launch("predict.predict", n_blocks, ROW_THREADS, cache_bytes, *arguments)
        # The forest and X may belong to other streams, which reuse their memory as soon as they are dropped.
        cupy.cuda.get_current_stream().synchronize()
        return out
