"""A fitted boosting model: host arrays, and a cache of each device's predictor that is never saved."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Rows
from fastboost_kernels.forest import Forest
from fastboost_kernels.prediction import Link, Predictor
from fastboost_kernels.tables import matrix_table

from ..devices import CPU, Backend, DeviceError, backend_of, device_for, is_on_gpu, returned_like
from ..inputs.schema import Schema
from ..threads import recent_thread_count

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

    def __init__(self, schema: Schema, baseline: np.ndarray, forest: Forest, loaded: bool = False) -> None:
        self.schema, self.baseline, self.forest, self._loaded = schema, baseline, forest, loaded
        self._engines: dict[str, tuple[Backend, Predictor]] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Model, (self.schema, self.baseline, self.forest, True)

    @property
    def n_rounds(self) -> int:
        return self.forest.n_trees // len(self.baseline)

    def predict(self, estimator: Any, X: Any, link: Link, finish: Finish, start: Any = None) -> Any:
        """`start`, (n_rows, n_outputs), replaces the baseline."""
        start = self.baseline if start is None else start
        backend, predictor = self.engine(device_for(estimator.device, X))
        n_threads = recent_thread_count(estimator.n_jobs)
        if backend is CPU and not is_on_gpu(X):
            return finish(predictor.predict(self.schema.table(X, estimator, CPU), start, link, n_threads))
        with backend.active():
            table = self.schema.table(X, estimator, backend)
            return returned_like(finish(predictor.predict(table, start, link, n_threads)), X)

    def staged(self, estimator: Any, X: Any, link: Link, finish: Finish, start: Any = None) -> Iterator[Any]:
        backend, _ = self.engine(device_for(estimator.device, X))
        start, n_threads = self.baseline if start is None else start, recent_thread_count(estimator.n_jobs)
        with backend.active():
            table = self.schema.table(X, estimator, backend)
        if backend is CPU:
            staged = CPU.kernels("predict_stages").staged
            results = map(finish, staged(self.forest, self.schema.n_columns, table, start, link, n_threads))
            yield from (returned_like(result, X) for result in results) if is_on_gpu(X) else results
            return
        raw, n_outputs = start, len(self.baseline)
        for first in range(0, self.forest.n_trees, n_outputs):
            with backend.active():
                trees = self.forest.trees(first, first + n_outputs)
                predictor = backend.predictor(trees, self.schema.n_columns, n_outputs)
                raw = predictor.predict(table, raw, Link.RAW, n_threads)
                result = returned_like(finish(apply_link(raw, link, backend, n_threads)), X)
            yield result

    def scores_of(self, parts: list[Rows], backend: Backend, n_threads: int) -> Any:
        """The raw scores, (n_outputs, the rows of all the parts), that a warm start goes on from."""
        predictor = backend.predictor(self.forest, self.schema.n_columns, len(self.baseline))
        pieces, table = [], None
        for rows in parts:
            if rows.table is not table:
                table = rows.table
                raw = predictor.predict(table, self.baseline, Link.RAW, n_threads)
            pieces.append((raw if rows.index is None else raw[rows.index]).T)
        return backend.xp.ascontiguousarray(backend.xp.concatenate(pieces, axis=1))

    def engine(self, device: str) -> tuple[Backend, Predictor]:
        if device not in self._engines:
            try:
                backend = backend_of(device)
            except DeviceError as error:
                if not self._loaded:
                    raise
                warnings.warn(f"This loaded model predicts on the CPU. {error}", UserWarning, stacklevel=2)
                backend = CPU
            with backend.active():
                predictor = backend.predictor(self.forest, self.schema.n_columns, len(self.baseline))
            self._engines[device] = backend, predictor
        return self._engines[device]


def apply_link(raw: Any, link: Link, backend: Backend, n_threads: int) -> Any:
    """A new array, with the bits that a prediction of these (n_rows, n_outputs) raw scores would have."""
    if link == Link.RAW:
        return raw.copy()
    unread = matrix_table(backend.xp.zeros((len(raw), 1), np.uint8))
    predictor = backend.predictor(NO_TREES, 1, raw.shape[1])
    return predictor.predict(unread, backend.xp.ascontiguousarray(raw), link, n_threads)
