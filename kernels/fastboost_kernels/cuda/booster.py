"""The GPU's `Booster`. It queues the kernels of a batch of rounds, and only then reads anything back."""

import time
from typing import Any

import cupy
import numpy as np

from ..bins import GrownNode
from ..boosting import Job, LossKind, Rounds, join_rounds
from ..cpu.arithmetic import INFINITY_BITS
from ..cpu.export import to_forest
from ..cpu.team import Team
from ..rules import Rules, rules_of, total_weights
from .binning import bin_job
from .launch import ROW_THREADS, current_gpu
from .layout import make_fit
from .leaves import Residuals, find_delta, refitted_values
from .state import LossSum, Objective, Output
from .transfer import DeviceRecords, upload, upload_rows

_BATCH_NODES = 2**20
_BATCH_SECONDS = 0.25  # Ctrl-C waits for the batch


class Booster:
    def __init__(self, job: Job, n_threads: int) -> None:
        self._gpu, self._next_round, self._batch_rounds = current_gpu(), job.first_round, 1
        job = job._replace(
            training=upload_rows(job.training, n_threads),
            validation=upload_rows(job.validation, n_threads),
            scores=upload(job.scores, n_threads),
        )
        with Team(n_threads) as team:
            self._binned = bin_job(job, self._gpu, team)
        self._allocate(job)

    def _allocate(self, job: Job) -> None:
        self._job, columns = job, self._binned.bins.usable_columns(self._binned.has_missing)
        self._rules = rules_of(job, self._binned.bins, columns, upload)
        fit: Any = make_fit(job, self._binned, columns, self._rules, self._gpu)
        self._fit, self._hops = fit, cupy.empty((len(fit.nodes.rows), 2), np.int64)
        self._total_weights = total_weights(job)
        shared = {
            "kind": int(job.loss.kind),
            "n_outputs": job.loss.n_outputs,
            "n_targets": len(job.training.y),
            "normalisers": cupy.empty(job.n_rows) if job.loss.kind == LossKind.MULTINOMIAL else None,
            "quantiles": upload(np.array(job.loss.quantiles, np.float64)),
            "reported_deltas": upload(np.array(job.loss.reported_deltas, np.float64)),
            "slope": job.loss.slope,
        }
        self._objectives = [
            Objective(y=rows.y, weight=rows.weight, n_rows=rows.n_rows, first_row=first_row, **shared)
            for rows, first_row in zip(job.parts, (0, job.training.n_rows), strict=False)
        ]
        self._normalise()

    def boost(self, n_rounds: int) -> Rounds:
        if self._job.loss.kind == LossKind.GIVEN and not self._objectives[0].given_address:
            raise RuntimeError("give_gradients must come before boost")
        most = max(_BATCH_NODES // (len(self._hops) * self._job.loss.n_outputs), 1)
        batches: list[Rounds] = []
        while n_rounds or not batches:
            size, started = min(n_rounds, most, self._batch_rounds), time.perf_counter()
            batches.append(self._run_batch(size))
            self._batch_rounds = max(int(size * _BATCH_SECONDS / (time.perf_counter() - started)), 1)
            n_rounds -= size
        return join_rounds(batches)

    def _run_batch(self, n_rounds: int) -> Rounds:
        n_outputs, max_nodes = self._job.loss.n_outputs, len(self._hops)
        nodes = DeviceRecords(GrownNode, n_rounds * n_outputs * max_nodes)
        tree_sizes = cupy.empty(n_rounds * n_outputs, np.int64)
        words = cupy.empty(n_rounds * n_outputs * self._rules.max_leaves * self._rules.n_words, np.int64)
        counters, loss_sums = cupy.zeros(4, np.int64), DeviceRecords(LossSum, 2 * n_rounds)
        out = Output(nodes=nodes, words=words, tree_sizes=tree_sizes, counters=counters)
        for number in range(n_rounds):
            for output in range(n_outputs):
                self._add_tree(self._next_round, output)
                self._gpu.launch("rounds.write_tree", 1, ROW_THREADS, 0, self._fit, self._rules, out)
            self._normalise()
            if self._job.track_loss:
                self._sum_losses(loss_sums.rows[2 * number :])
            self._next_round += 1
        n_nodes, n_words, _, n_failed = cupy.asnumpy(counters).tolist()
        if n_failed:
            raise FloatingPointError("a gradient or hessian is NaN or beyond 1e150")
        grown = nodes.get(n_nodes), cupy.asnumpy(words[:n_words]), cupy.asnumpy(tree_sizes)
        return Rounds(to_forest(*grown, n_outputs, self._binned.bins), self._mean_losses(loss_sums))

    def _add_tree(self, round_number: int, output: int) -> None:
        gpu, fit, rules, loss = self._gpu, self._fit, self._rules, self._job.loss
        objective, drawn = self._objectives[0], slice(None)
        if rules.subsample < 1:
            gpu.over_rows("gradients.draw_rows", fit.n_training // 16, fit, rules, round_number)
        if is_refitted := loss.kind in (LossKind.QUANTILE, LossKind.HUBER):
            if rules.subsample < 1:
                drawn = fit.rows[: fit.progress.get()["n_drawn"].item()].copy()
            y, weight = self._job.training.y, self._job.training.weight
            residuals = Residuals.of(
                y[output % len(y)] - fit.scores[output, : fit.n_training], weight, rules.weight_scale, drawn
            )
            if loss.kind == LossKind.HUBER:
                objective.delta = find_delta(residuals, loss.quantiles[output])
        gpu.over_rows(
            "gradients.find_derivatives", fit.n_training, fit, rules, objective, round_number, output
        )
        gpu.over_rows("gradients.sum_roughly", fit.n_training, fit)
        if self._job.training.weight is not None:
            gpu.over_rows(
                "gradients.round_repeats", fit.n_training, fit, rules, objective, round_number, output
            )
        self._grow(rules, round_number, output)
        gpu.over_rows("rounds.list_hops", len(self._hops), fit, self._hops)
        if is_refitted and objective.delta < np.inf:
            leaves = cupy.empty(fit.n_training, np.int32)
            gpu.over_rows("rounds.find_leaves", fit.n_training, fit, rules, self._hops, leaves)
            values = refitted_values(
                residuals, leaves[drawn], len(self._hops), loss.quantiles[output], objective.delta
            )
            gpu.launch("rounds.set_leaves", 1, 1, 0, fit, rules, values)
        gpu.over_rows("rounds.add_tree", fit.n_rows, fit, rules, self._hops, output)

    def _grow(self, rules: Rules, round_number: int, output: int) -> None:
        launch = self._gpu.n_processors, self._gpu.shape.threads, self._gpu.shape.shared_bytes
        self._gpu.launch("grower.grow", *launch, self._fit, rules, round_number, output, together=True)

    def _normalise(self) -> None:
        if self._job.loss.kind == LossKind.MULTINOMIAL:
            self._gpu.over_rows(
                "gradients.normalise_softmax", self._fit.n_rows, self._fit, self._objectives[0]
            )

    def _sum_losses(self, out: Any) -> None:
        for part, objective in enumerate(self._objectives if self._job.loss.kind != LossKind.GIVEN else ()):
            self._gpu.over_rows("gradients.find_losses", objective.n_rows, self._fit, objective, out[part:])
            self._gpu.over_rows(
                "gradients.sum_losses", objective.n_rows, self._fit, self._rules, objective, out[part:]
            )

    def _mean_losses(self, loss_sums: DeviceRecords) -> np.ndarray:
        sums = loss_sums.get().reshape(-1, 2)
        totals = sums["total"] / np.where(sums["scale"] > 0, sums["scale"], np.nan)
        return np.where(sums["largest"] < INFINITY_BITS, totals, np.inf) / self._total_weights

    def give_gradients(self, gradient: Any, hessian: Any) -> None:
        given = cupy.empty((2, self._job.loss.n_outputs, self._job.training.n_rows))
        given[0], given[1] = upload(gradient), upload(hessian)
        self._objectives[0].given = given

    def scores(self) -> Any:
        return self._fit.scores

    def loss(self) -> tuple[float, float]:
        loss_sums = DeviceRecords(LossSum, 2)
        self._sum_losses(loss_sums.rows)
        training, validation = self._mean_losses(loss_sums)[0].tolist()
        return training, validation

    def close(self) -> None:
        """Device memory goes back to CuPy's pool with the booster."""
