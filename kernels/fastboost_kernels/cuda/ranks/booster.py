"""The GPU's `StageBooster`. A round's trees grow side by side."""

from typing import Any

import cupy
import numpy as np

from ...boosting import LossKind, Rounds
from ...cpu.ranks.stage_rounds import with_steps
from ...packed import PackedForest, join_packed
from ...rules import weight_scale
from ...stagewise import IN_BAG, LOSS_BLOCK_ROWS, VALIDATION, Refit, Stages
from ...tree_plan import whole_limit, whole_total
from ..launch import current_gpu
from ..leaves import Residuals, find_delta
from ..state import Fit, Objective
from ..transfer import upload
from .batches import add_steps, describe_trees, grow_batch
from .ranking import rank_rows
from .state import SHARED_HEAD, Bag
from .task import make_task, team_threads


class StageBooster:
    """See `stagewise.StageBooster`."""

    def __init__(self, job: Stages, n_threads: int) -> None:
        self.grown: list[PackedForest] = []
        self._gpu, self._job, self._n_threads, self._next_round = (
            current_gpu(),
            job,
            n_threads,
            job.first_round,
        )
        self._ranked = rank_rows(job.rows, job.n_levels, job.rules, n_threads)
        rows, loss = self._ranked.rows, job.loss
        self._scores, self._failed = cupy.empty((loss.n_outputs, rows.n_rows)), cupy.zeros(1, np.int64)
        self._scores[:] = upload(job.scores, n_threads)
        self._fit = Fit(n_rows=rows.n_rows, scores=self._scores)
        self._objective: Any = Objective(
            kind=loss.kind,
            n_outputs=loss.n_outputs,
            n_targets=1,
            y=rows.y,
            n_rows=rows.n_rows,
            normalisers=cupy.empty(rows.n_rows) if loss.kind == LossKind.MULTINOMIAL else None,
            quantiles=upload(np.array(loss.quantiles, np.float64)),
            reported_deltas=cupy.zeros(1),
            slope=loss.slope,
        )
        self._bag = self._first_bag()
        self._task = task = make_task(self._gpu, self._ranked, job.rules, len(job.n_levels), loss.n_outputs)
        task.set(is_walked=1, refit=job.refit, step_scale=job.step_scale, max_step=job.longest_step)
        if job.refit in (Refit.QUANTILE, Refit.HUBER):
            task.set(quantile=loss.quantiles[0], weight_scale=weight_scale(rows))
        total, shape = (
            rows.n_rows if rows.weight is None else whole_total(rows.weight),
            (task.n_trees, rows.n_rows),
        )
        self._trees = {
            "y": cupy.empty(shape),
            "weight": cupy.empty(shape) if job.max_response else self._bag.bag_weight,
            "hessians": cupy.empty(shape) if job.refit == Refit.NEWTON else None,
            "is_whole": not job.max_response and total < whole_limit(task),
        }
        self._normalise()

    def _first_bag(self) -> Any:
        job, weight, n_rows = self._job, self._ranked.rows.weight, self._job.rows.n_rows
        bag: Any = Bag(n_rows=n_rows, n_training=job.n_training, n_in_bag=job.n_in_bag or job.n_training)
        bag.set(weight=weight, bag_weight=weight)
        if bag.n_in_bag < n_rows:
            bag.set(group=cupy.full(n_rows, IN_BAG, np.uint8), bag_weight=cupy.empty(n_rows))
            bag.group[job.n_training :] = VALIDATION
            self._gpu.over_rows("ranks/stages.weigh_bag", n_rows, bag)
        return bag

    def boost(self, n_rounds: int) -> Rounds:
        job, gpu, task, grown, losses = self._job, self._gpu, self._task, [], []
        n_outputs, size = job.loss.n_outputs, len(task.trees.rows)
        for _ in range(n_rounds):
            keys = self._begin_round()
            for first in range(0, n_outputs, size):
                describe_trees(task, min(size, n_outputs - first), **self._trees)
                state = task, self._fit, self._objective, self._bag, first, *keys, float(job.max_response)
                gpu.over_rows("ranks/stages.aim_trees", task.n_trees * task.n_rows, *state, self._failed)
                grown.append(grow_batch(gpu, task, job.rules, self._n_threads))
                add_steps(gpu, task, job.learning_rate, self._scores[first:])
            if int(self._failed[0]):
                raise FloatingPointError("a gradient is NaN or beyond 1e150")
            self._normalise()
            losses.append(self._mean_losses())
            self._next_round += 1
        forests, steps = zip(*grown, strict=True)
        packed, rounds = with_steps(job, join_packed(forests), np.concatenate(steps), np.array(losses))
        self.grown.append(packed)
        return rounds

    def loss(self) -> tuple[float, float, float]:
        self._begin_round()
        in_bag, validation, out_of_bag = self._mean_losses().tolist()
        return in_bag, validation, out_of_bag

    def close(self) -> None:
        """Device memory goes back to CuPy's pool with the booster."""

    def _begin_round(self) -> tuple[int, int]:
        """Draws its bag and finds its residuals. Returns what keys its draws."""
        job, gpu, task, bag, rows = self._job, self._gpu, self._task, self._bag, self._ranked.rows
        keys = int(job.seed), int(self._next_round)
        if bag.n_in_bag < job.n_training:
            gpu.launch("ranks/stages.draw_bag", 1, team_threads(gpu), SHARED_HEAD, bag, *keys)
            gpu.over_rows("ranks/stages.weigh_bag", rows.n_rows, bag)
        if job.refit in (Refit.QUANTILE, Refit.HUBER):
            task.residuals = rows.y[0] - self._scores[0]
        if job.refit == Refit.HUBER:
            residuals = Residuals.of(task.residuals, rows.weight, task.weight_scale, slice(job.n_training))
            task.delta = self._objective.delta = find_delta(residuals, task.quantile)
            self._objective.reported_deltas.fill(task.delta)
        return keys

    def _normalise(self) -> None:
        if self._job.loss.kind == LossKind.MULTINOMIAL:
            self._gpu.over_rows("gradients.normalise_softmax", self._fit.n_rows, self._fit, self._objective)

    def _mean_losses(self) -> np.ndarray:
        if not self._job.track_loss:
            return np.full(3, np.nan)
        n_rows = self._fit.n_rows
        row_losses, sums = cupy.empty(n_rows), cupy.empty((-(-n_rows // LOSS_BLOCK_ROWS), 2, 3))
        state = self._fit, self._objective, self._bag
        self._gpu.over_rows("ranks/stages.sum_losses", 64 * len(sums), *state, row_losses, sums)
        losses, weights = cupy.asnumpy(sums).cumsum(axis=0)[-1]
        return losses / np.where(weights > 0, weights, np.nan)
