"""A fitted boosting model: host arrays, and a cache of each device's predictor that is never saved."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Rows
from fastboost_kernels.forest import LEAF, Forest
from fastboost_kernels.once import cached
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table, matrix_table

from ..answering import answer, answer_in_stages
from ..devices import CPU, Backend, Twins
from ..explaining import TreeSum
from ..inputs.schema import Schema

# Makes the user's answer of an (n_rows, n_outputs) array, which it may overwrite.
Finish = Callable[[Any], Any]

NO_TREES = Forest(
    tree_start=np.zeros(1, np.int64),
    tree_output=np.zeros(0, np.int32),
    feature=np.zeros(0, np.int32),
    threshold=np.zeros(0),
    missing_left=np.zeros(0, bool),
    left=np.zeros(0, np.int32),
    value=np.zeros((0, 1)),
    gain=np.zeros(0),
    cover=np.zeros(0),
    category_start=np.zeros(1, np.int64),
    category_words=np.zeros(0, np.uint64),
)


class Model:
    """The raw scores are `baseline` plus the trees, which come in rounds of one for each output."""

    def __init__(self, schema: Schema, baseline: np.ndarray, forest: Forest, *_: bool) -> None:
        """Pickles up to 0.2.0 pass a flag too."""
        self.schema, self.baseline, self.forest = schema, baseline, forest

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Model, (self.schema, self.baseline, self.forest)

    @cached
    def predictors(self) -> Twins:
        return Twins("predict.Predictor", self.forest, self.schema.n_columns, len(self.baseline))

    @cached
    def tree_sum(self) -> TreeSum:
        return TreeSum(self.schema, self.baseline, [self.forest].copy)

    @property
    def n_rounds(self) -> int:
        return self.forest.n_trees // len(self.baseline)

    def predict(self, estimator: Any, X: Any, link: Link, finish: Finish, start: Any = None) -> Any:
        """`start`, (n_rows, n_outputs), replaces the baseline."""
        start = self.baseline if start is None else start

        def ask(backend: Backend, table: Table, n_threads: int) -> Any:
            return finish(self.predictors[backend].predict(table, start, link, n_threads))

        return answer(self.schema, estimator, X, ask)

    def staged(self, estimator: Any, X: Any, link: Link, finish: Finish, start: Any = None) -> Iterator[Any]:
        start = self.baseline if start is None else start

        def ask(backend: Backend, table: Table, n_threads: int) -> Iterator[Any]:
            staged = backend.kernels("predict_stages").staged
            return map(finish, staged(self.forest, self.schema.n_columns, table, start, link, n_threads))

        return answer_in_stages(self.schema, estimator, X, ask)

    def partial_dependence(self, columns: Sequence[int], grid: Any) -> np.ndarray:
        """The sum of the trees, (n_outputs, n_points), at the grid's rows."""
        points = self.schema.points(columns, grid)
        return CPU.kernels("dependence").partial_dependence(self.forest, len(self.baseline), points)

    def scores_of(self, parts: list[Rows], backend: Backend, n_threads: int) -> Any:
        """The raw scores, (n_outputs, the rows of all the parts), that a warm start goes on from."""
        predictor, pieces, table = self.predictors[backend], [], None
        for rows in parts:
            if rows.table is not table:
                table = rows.table
                raw = predictor.predict(table, self.baseline, Link.RAW, n_threads)
            pieces.append((raw if rows.index is None else raw[rows.index]).T)
        return backend.xp.ascontiguousarray(backend.xp.concatenate(pieces, axis=1))


def apply_link(raw: Any, link: Link, backend: Backend, n_threads: int) -> Any:
    """A new array, with the bits that a prediction of these (n_rows, n_outputs) raw scores would have."""
    if link == Link.RAW:
        return raw.copy()
    unread = matrix_table(backend.xp.zeros((len(raw), 1), np.uint8))
    predictor = backend.kernels("predict").Predictor(NO_TREES, 1, raw.shape[1])
    return predictor.predict(unread, backend.xp.ascontiguousarray(raw), link, n_threads)


def gain_importances(forest: Forest, n_columns: int) -> np.ndarray:
    """Each column's share of the splits' total gain; zeros if nothing was split."""
    splits = (forest.feature != LEAF) & np.isfinite(forest.gain)  # an absurd penalty can overflow a gain
    gains = np.bincount(forest.feature[splits], forest.gain[splits], n_columns).astype(np.float64)
    return gains / (gains.sum() or 1.0)
