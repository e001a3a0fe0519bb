"""The steps of a histogram boosting fit that read X. On a cluster, `fastboost.dask` replaces each."""

from typing import Any

from fastboost_kernels.boosting import Booster, Job, Rows
from fastboost_kernels.tables import Table

from ..devices import Backend
from ..inputs.sampling import hold_out
from ..inputs.schema import Schema, categorical_mask, open_for_fit
from ..inputs.source import Source
from .loop import Judge
from .model import Model
from .scoring import ScorerJudge


class Reader:
    """Of an X that is all in this process."""

    def open(self, X: Any, estimator: Any, earlier: Schema | None, backend: Backend) -> Source:
        return open_for_fit(X, estimator, earlier, backend)

    def hold_out(self, source: Source, rows: Rows, size: float, classes: Any, seed: int, backend: Any) -> Any:
        return hold_out(rows.n_rows, size, classes, seed, backend)

    def learn(self, source: Source, categorical: Any, rows: Rows, max_levels: int) -> tuple[Schema, Table]:
        mask = categorical_mask(source, categorical)
        return Schema.learn(source, mask, rows.index, rows.weight, max_levels)

    def encode_warm(self, source: Source, schema: Schema, categorical: Any) -> Table:
        return schema.encode_warm(source, categorical)

    def table(self, X: Any, estimator: Any, schema: Schema, backend: Backend) -> Table:
        return schema.table(X, estimator, backend)

    def scores(self, model: Model, parts: list[Rows], backend: Backend, n_threads: int) -> Any:
        return model.scores_of(parts, backend, n_threads)

    def judge(self, estimator: Any, parts: list[tuple[Any, Rows]], backend: Any) -> Judge:
        return ScorerJudge(estimator, parts, backend)

    def booster(self, job: Job, schema: Schema, backend: Any, n_threads: int) -> Booster:
        return backend.kernels("booster").Booster(job, n_threads)


WHOLE = Reader()
