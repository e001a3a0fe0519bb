"""The GPU's `Predictor`."""

from typing import Any

import cupy
import numpy as np

from ..forest import LEAF, Forest, offsets
from ..prediction import Link
from ..tables import Table
from .descent import Steps, wait
from .launch import current_gpu
from .state import Walker
from .transfer import DeviceColumns, upload


def _steps_of(forest: Forest, child: np.ndarray) -> Steps:
    """A child too far away for a step is found from the node itself."""
    steps = Steps(np.bincount(forest.feature + 1, minlength=1)[1:], len(child))
    is_split, distance = forest.feature != LEAF, child - np.arange(len(child))
    is_plain = (np.diff(forest.category_start) == 0) & (distance < 2 ** (32 - steps.column_bits))
    fields = np.empty(len(child), [("threshold", np.float32), ("packed", np.uint32)])
    with np.errstate(over="ignore"):
        fields["threshold"] = np.where(is_split, np.where(is_plain, forest.threshold, np.nan), np.inf)
    packed = np.where(is_plain, distance, 1) << steps.column_bits | steps.used.searchsorted(forest.feature)
    fields["packed"] = packed * is_split
    steps.array.set(fields.view(np.int64))
    return steps


class Predictor:
    def __init__(self, forest: Forest, n_columns: int, n_outputs: int) -> None:
        child = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start)) + forest.left
        self.steps, leaf_width = _steps_of(forest, child), forest.value.shape[1]
        tree, place = np.divmod(np.arange(forest.n_trees * leaf_width), leaf_width)
        output = forest.tree_output[tree] + place
        terms = np.column_stack([forest.tree_start[tree], place])[np.argsort(output, kind="stable")]
        self._walker = Walker(
            tree_start=upload(forest.tree_start),
            child=upload(child),
            threshold=upload(forest.threshold),
            missing_left=upload(forest.missing_left.view(np.uint8)),
            category_start=upload(forest.category_start),
            category_words=upload(forest.category_words.view(np.int64)),
            value=upload(forest.value.ravel()),
            leaf_width=leaf_width,
            terms=upload(terms.ravel()),
            term_start=upload(offsets(np.bincount(output, minlength=n_outputs))),
            n_outputs=n_outputs,
        )
        wait()

    def predict(self, table: Table, start: Any, link: Link, n_threads: int) -> Any:
        n_rows, n_outputs = table.shape[0], self._walker.n_outputs
        columns, start = (
            self.steps.columns(table, n_threads),
            cupy.ascontiguousarray(upload(start, n_threads)),
        )
        out = cupy.empty((n_rows, n_outputs + (link == Link.LOGISTIC)))
        arguments = self._walker, start, n_outputs * (start.ndim == 2), int(link), out
        self.steps.launch("predict.predict", columns, range(n_rows), *arguments)
        wait()
        return out

    def values(self, columns: DeviceColumns, rows: range, trees: range) -> Any:
        """(trees, rows), of trees whose leaves hold one number."""
        values = cupy.empty((len(trees), len(rows)))
        self.steps.launch("predict.write_values", columns, rows, self._walker, trees.start, trees[-1], values)
        wait()
        return values


def linked(raw: Any, link: Link) -> Any:
    """A new array, of raw scores (n_rows, n_outputs) in C order."""
    out = cupy.empty((len(raw), raw.shape[1] + (link == Link.LOGISTIC)))
    current_gpu().over_rows("predict.link_scores", len(raw), raw, *raw.shape, int(link), out)
    return out
