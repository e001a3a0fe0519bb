"""The CPU's `Booster`: bins a job's rows, and runs batches of rounds on a grid of workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..bins import GrownNode
from ..boosting import Job, LossKind, Rounds, join_rounds
from ..records import dtype_of
from ..rules import rules_of, total_weights
from .binning import bin_dense
from .export import to_forest
from .gradients import sum_losses
from .grid import Grid, choose_grid
from .layout import DenseLayout, Layout, SparseLayout
from .losses import LOSS_KERNELS, normalise_softmax
from .meeting import NOT_FINITE
from .rounds import report_losses, run_rounds
from .sparse_binning import bin_sparse
from .state import Output, Worker
from .team import BRIEF, Team
from .workers import make_workers

_BATCH_NODES = 2**18


class Booster:
    _rounds_a_thread = 100  # roughly, from its start to its end

    def __init__(self, job: Job, n_threads: int, grid: tuple[Any, ...] | None = None) -> None:
        """`grid` has the fields of a `Grid`; by default the best is estimated."""
        self._job, self._team, self._next_round = job, Team(n_threads), job.first_round
        self._n_trees = job.loss.n_outputs  # in the batch at hand
        try:
            self._prepare(n_threads, grid)
        except BaseException:
            self.close()
            raise

    def _prepare(self, n_threads: int, grid: tuple[Any, ...] | None) -> None:
        job, team = self._job, self._team
        self._columns, self._layout = self._lay_out()
        self._rules = rules_of(job, self._columns.bins, self._layout.features["column"], np.asarray)
        self.grid = (
            Grid(*grid)
            if grid
            else choose_grid(job, self._layout, self._rules, n_threads, self._rounds_a_thread)
        )
        self._groups = self._layout.groups(self.grid.n_groups, self.grid.n_shards)
        self._total_weights = total_weights(job)
        self.workers = make_workers(job, self._layout, self._groups, self.grid, self._rules, team.stop)
        if self.workers[0].normalise_address:
            self._on_each_worker(
                lambda w: [normalise_softmax(w.scored, p) for p in (w.scored.training, w.scored.validation)]
            )
        if job.track_loss and job.loss.kind != LossKind.GIVEN:
            self._add_loss_steps(report_losses=report_losses)

    def _lay_out(self) -> tuple[Any, Layout]:
        job, team = self._job, self._team
        if len({(rows.table.is_sparse, rows.table.shape[1]) for rows in job.parts}) > 1:
            raise ValueError("the training and validation tables must be alike in sparseness and width")
        is_sparse = job.training.table.is_sparse
        columns: Any = (bin_sparse if is_sparse else bin_dense)(job, team)
        return columns, (SparseLayout if is_sparse else DenseLayout)(columns, job.training.n_rows, team)

    def _add_loss_steps(self, **steps: Any) -> None:
        for worker in self.workers:
            worker.set(
                row_losses=LOSS_KERNELS[self._job.loss.kind].row_losses, sum_losses=sum_losses, **steps
            )

    def _is_brief(self) -> bool:
        """Whether Ctrl-C can wait for a batch, even of the deepest trees, so that this thread may work."""
        layout = self._layout
        each_split = self._job.n_rows * (layout.updates_per_row + 10) + 10 * layout.n_cells + 3000
        return self._n_trees * (self._rules.max_leaves + 10) * each_split < 10 * BRIEF

    def _on_each_worker(self, task: Callable[[Worker], Any]) -> list[Any]:
        if self._team.stop[0]:
            raise RuntimeError("the booster was closed or interrupted")
        results = [None] * len(self.workers)
        self._team.together(
            lambda number: results.__setitem__(number, task(self.workers[number])),
            len(results),
            self._is_brief(),
        )
        return results

    def boost(self, n_rounds: int) -> Rounds:
        if self._job.loss.kind == LossKind.GIVEN and not self.workers[0].shard.given_address:
            raise RuntimeError("give_gradients must come before boost")
        most = max(_BATCH_NODES // (2 * self._rules.max_leaves * self._job.loss.n_outputs), 1)
        batches = [self._run_batch(min(most, n_rounds - done)) for done in range(0, n_rounds or 1, most)]
        return join_rounds(batches)

    def _run_batch(self, n_rounds: int) -> Rounds:
        n_outputs, max_leaves = self._job.loss.n_outputs, self._rules.max_leaves
        self._n_trees = n_rounds * n_outputs
        nodes = np.zeros(n_rounds * n_outputs * 2 * max_leaves, dtype_of(GrownNode))
        words = np.empty(n_rounds * n_outputs * max_leaves * self._rules.n_words, np.int64)
        tree_sizes, losses = np.full(n_rounds * n_outputs, 2 * max_leaves), np.full((n_rounds, 2), np.nan)
        out = Output(nodes=nodes, words=words, losses=losses)
        run_rounds.compile()
        if NOT_FINITE in self._on_each_worker(
            lambda worker: run_rounds(worker, self._next_round, n_rounds, out)
        ):
            raise FloatingPointError("a gradient or hessian is NaN or beyond 1e150")
        self._next_round += n_rounds
        forest = to_forest(nodes, words, tree_sizes, n_outputs, self._columns.bins)
        return Rounds(forest, losses / self._total_weights)

    def give_gradients(self, gradient: np.ndarray, hessian: np.ndarray) -> None:
        given = np.empty((2, self._job.loss.n_outputs, self._job.training.n_rows))
        given[0], given[1] = gradient, hessian
        for worker in self.workers:
            worker.shard.given = given

    def scores(self) -> Any:
        return self.workers[0].shard.scores

    def loss(self) -> tuple[float, float]:
        if self._job.loss.kind == LossKind.GIVEN:
            return np.nan, np.nan
        sums = np.empty(2)
        self._add_loss_steps()
        report_losses.compile()
        self._on_each_worker(lambda worker: report_losses(worker, sums))
        training, validation = (sums / self._total_weights).tolist()
        return training, validation

    def close(self) -> None:
        self._team.close()
