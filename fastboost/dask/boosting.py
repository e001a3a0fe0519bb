"""Boosting on a cluster. Every member runs the ordinary fit on its own rows, and all grow the same trees."""

import copy
from typing import Any

import numpy as np

from fastboost_kernels.bins import Bins
from fastboost_kernels.boosting import Binning, Booster, Job, Rows
from fastboost_kernels.cpu.binning import read_values
from fastboost_kernels.cpu.edges import Edges, assemble_bins, dense_bins, sample_positions
from fastboost_kernels.cpu.grid import POOL_BYTES
from fastboost_kernels.cpu.pooled_booster import Codes, PooledBooster
from fastboost_kernels.cpu.team import Team

from ..boosting.loop import Judge
from ..boosting.model import Model
from ..boosting.reader import Reader
from ..devices import Backend
from ..fitting import forget
from ..inputs.sampling import hold_out
from ..inputs.schema import Schema
from ..inputs.source import Source
from ..progress.tasks import Progress
from .cluster import Cluster, Member
from .memory import make_room
from .partitions import Loaded, place
from .pieces import Pieces, open_load, positions_in
from .scoring import PooledJudge

_HISTOGRAMS, _BINS_KEPT_TWICE = 1 / 16, 1 / 8  # the most of a worker's memory limit
_COLUMNS_AT_ONCE = 8  # of the sample, for each member
_ROW_BYTES = 32  # a booster's, besides the bins and the scores


def fit_booster(cluster: Cluster, sets: list[Loaded], estimator: Any, progress: Progress) -> dict[str, Any]:
    """On the client. Returns the fitted attributes."""
    if not estimator.warm_start:
        forget(estimator, "_model")
    loads = list(map(list, zip(*[place(cluster, *arrays) for arrays in sets], strict=True)))
    n_fitted = estimator.n_iter_ if hasattr(estimator, "_model") else 0
    progress.expect(max(estimator.max_iter - n_fitted, 0), "round", stops=False)
    return cluster.run(boost_as_member, loads, progress, estimator)[0]


def boost_as_member(member: Member, loads: list[Any], estimator: Any) -> dict[str, Any] | None:
    """The first member speaks for all."""
    draft, is_first = copy.copy(estimator), member.pool.rank == 0
    draft.verbose *= is_first
    data, validation_data, *_ = *(open_load(member, load) for load in loads), (None, None, None)
    draft._fit(data, validation_data, member, member.progress(is_heard=is_first), _PiecesReader())
    return dict(vars(draft)) if is_first else None  # a copy, as in `drafted`


class _PiecesReader(Reader):
    """X is a member's `Pieces`, which also stand in for its source's matrix and for its table."""

    def open(self, X: Pieces, estimator: Any, earlier: Schema | None, backend: Backend) -> Source:
        return X.open(estimator, earlier)

    def hold_out(self, source: Source, rows: Rows, size: float, classes: Any, seed: int, backend: Any) -> Any:
        def choose(_: int, n_chosen: int, *__: Any) -> np.ndarray:
            return source.matrix.choose(rows, n_chosen, classes, seed)

        return hold_out(rows.count_pooled(), size, classes, seed, backend, choose)

    def learn(self, source: Source, categorical: Any, rows: Rows, max_levels: int) -> tuple[Schema, Any]:
        return source.matrix.learn(rows, max_levels), source.matrix

    def encode_warm(self, source: Source, schema: Schema, categorical: Any) -> Any:
        schema.encode_warm(source.matrix.source(0), categorical)
        return source.matrix

    def table(self, X: Pieces, estimator: Any, schema: Schema, backend: Backend) -> Any:
        return X.open(estimator, schema).matrix

    def scores(self, model: Model, parts: list[Rows], backend: Backend, n_threads: int) -> np.ndarray:
        scores = []
        for rows in parts:
            pieces: Any = rows.table
            for number, table in pieces.tables(model.schema):
                own = rows._replace(table=table, index=pieces.within(rows.index, number)[1])
                scores.append(model.scores_of([own], backend, n_threads))
        return np.concatenate(scores, axis=1)

    def judge(self, estimator: Any, parts: list[tuple[Any, Rows]], backend: Member) -> Judge:
        return PooledJudge(estimator, parts, backend)

    def booster(self, job: Job, schema: Schema, backend: Member, n_threads: int) -> Booster:
        training = job.training
        pieces: Any = training.table
        places = pieces.places(training.index)
        with Team(n_threads) as team:
            codes = Codes(_agree_on_bins(job, schema, places, backend, team), job.n_rows)
            for X in dict.fromkeys(rows.table for rows in job.parts):
                _fill(codes, job, X, schema, team)
        places = places if job.growth.subsample < 1 else None
        histogram_bytes = min(POOL_BYTES, int(_HISTOGRAMS * min(host.memory for host in backend.hosts)))
        is_lean = job.n_rows * schema.n_columns > _BINS_KEPT_TWICE * backend.host.memory
        row_bytes = _ROW_BYTES + 8 * job.loss.n_outputs + schema.n_columns * (not is_lean)
        make_room(job.n_rows * row_bytes)
        return PooledBooster(job, n_threads, codes, places, histogram_bytes, is_lean)


def _agree_on_bins(job: Job, schema: Schema, places: np.ndarray, member: Member, team: Team) -> Bins:
    """From the rows that one machine would sample. Each member finds the edges of some of the columns."""
    pool, training, n_rows = member.pool, job.training, job.training.count_pooled()
    pieces: Any = training.table
    wanted = sample_positions(n_rows)
    chosen = np.arange(len(places)) if wanted is None else positions_in(places, wanted)
    index = chosen if training.index is None else training.index[chosen]
    numeric = np.flatnonzero(job.binning.n_levels == 0)
    make_room(8 * len(numeric) * len(chosen))
    own = np.empty((len(numeric), len(chosen)))
    for number, table in pieces.tables(schema):
        first, within = pieces.within(index, number)
        own[:, first : first + len(within)] = read_values(table, within, len(within), numeric)
    weight = None if training.weight is None else np.concatenate(pool.each(training.weight[chosen]))
    whole = Rows(pieces, None, np.broadcast_to(0.0, (1, n_rows)), None)
    found, step = [], pool.size * max(_COLUMNS_AT_ONCE, team.n_threads)
    for first in range(0, len(own), step):
        sample = np.concatenate(pool.deal(np.array_split(own[first : first + step], pool.size)), axis=1)
        binning = Binning(job.binning.max_bins, np.zeros(len(sample), np.int64))
        bins = dense_bins(job._replace(training=whole, binning=binning), sample.__getitem__, weight, team)
        found += pool.each(Edges(bins.edges, bins.n_bins))
    return assemble_bins(job, numeric, found)


def _fill(codes: Codes, job: Job, X: Any, schema: Schema, team: Team) -> None:
    """Bin the job's rows that are of X, and let go of it."""
    parts = [(part, rows) for part, rows in enumerate(job.parts) if rows.table is X]
    for number, table in X.tables(schema, releases=True):
        for part, rows in parts:
            first, within = X.within(rows.index, number)
            codes.fill(table, within, part * job.training.n_rows + first, part, team)
