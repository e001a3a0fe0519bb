"""The CPU's `StageBooster`."""

from typing import Any

import numpy as np

from ...boosting import LossKind, Rounds, join_rounds
from ...packed import PackedForest, join_packed, reorder_trees
from ...records import dtype_of
from ...rules import weight_scale
from ...stagewise import LOSS_BLOCK_ROWS, VALIDATION, Refit, Stages
from ...tree_plan import whole_limit, whole_total
from .. import totals
from ..losses import LOSS_KERNELS, normalise_softmax
from ..state import Part, Shard
from ..team import Team
from . import stages
from .batches import emptied, make_batch, trees_at_once
from .crew import count_helpers, is_long, run_crew, seat_together, shares_each_tree
from .pruning import route
from .ranked import Ranked, rank_rows
from .stage_rounds import with_steps
from .stages import Bench, Boosting
from .state import Worker
from .task import add_scoring, make_task
from .workers import make_crew

_USUAL_ROUNDS = 50


def _in_a_row(records: list[Any]) -> np.ndarray:
    """Copies, for a pointer to index. The originals keep what they point to alive."""
    return np.frombuffer(bytearray().join(map(bytes, records)), dtype_of(records[0].__class__))


def _boosting(job: Stages, everyone: Part) -> Any:
    kind, n_rows, weight = job.loss.kind, job.rows.n_rows, job.rows.weight
    blocks = _in_a_row([everyone]).repeat(-(-n_rows // LOSS_BLOCK_ROWS))
    blocks["start"] = LOSS_BLOCK_ROWS * np.arange(len(blocks))
    blocks["stop"] = np.minimum(blocks["start"] + LOSS_BLOCK_ROWS, n_rows)
    boosting = Boosting(
        blocks=blocks,
        n_blocks=len(blocks),
        block_sums=np.zeros((len(blocks), 6)),
        weight=weight,
        bag_weight=weight,
        n_training=job.n_training,
        n_in_bag=job.n_in_bag or job.n_training,
        learning_rate=job.learning_rate,
        step_scale=job.step_scale,
        max_step=job.longest_step,
        max_response=job.max_response,
        seed=job.seed,
        failed=np.zeros(1, np.int64),
        derivatives=LOSS_KERNELS[kind].derivatives,
        row_losses=LOSS_KERNELS[kind].row_losses if job.track_loss else None,
        normalise=normalise_softmax if kind == LossKind.MULTINOMIAL else None,
        is_huber=kind == LossKind.HUBER,
        aim_block=stages.aim_block,
        settle_block=stages.settle_block,
        settle=stages.settle,
        work_bench=stages.work_bench,
    )
    if boosting.n_in_bag < n_rows:
        is_held = np.arange(n_rows) >= job.n_training
        boosting.group = is_held * np.uint8(VALIDATION)
        boosting.bag_weight = np.where(is_held, 0.0, 1.0 if weight is None else weight)
    if boosting.n_in_bag < job.n_training:
        boosting.draw_bag = stages.draw_bag
    if job.refit in (Refit.QUANTILE, Refit.HUBER):
        boosting.set(
            refit=stages.quantile_step,
            select_quantile=totals.select_quantile,
            weight_scale=weight_scale(job.rows),
        )
    elif job.refit == Refit.NEWTON:
        boosting.refit = stages.newton_step
    return boosting


class StageBooster:
    """See `stagewise.StageBooster`. A thread takes a whole tree if a round has enough of them."""

    def __init__(self, job: Stages, n_threads: int) -> None:
        self._job, self._team, self._next_round = job, Team(n_threads), job.first_round
        self.grown: list[PackedForest] = []
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        job, rows, n_outputs = self._job, self._job.rows, self._job.loss.n_outputs
        self._ranked = ranked = rank_rows(rows, job.n_levels, job.rules, self._team)
        everyone = Part(y=ranked.y, weight=rows.weight, n_rows=rows.n_rows, stop=rows.n_rows)
        self._boosting = boosting = _boosting(job, everyone)
        self._shared: dict[str, Any] = dict(
            training=everyone,
            n_rows=rows.n_rows,
            n_outputs=n_outputs,
            n_targets=1,
            scores=np.zeros((n_outputs, rows.n_rows)),
            normalisers=np.empty(rows.n_rows * (job.loss.kind == LossKind.MULTINOMIAL)),
            quantiles=np.array(job.loss.quantiles, np.float64),
            reported_deltas=np.zeros(1),
            slope=job.loss.slope,
        )
        self._shared["scores"][:] = job.scores
        task = self._task(ranked)
        n_threads = 1 + count_helpers(task, n_outputs, self._team.n_threads, _USUAL_ROUNDS)
        if n_threads == 1 or shares_each_tree(n_outputs, n_threads):
            self._workers = make_crew(task, ranked, n_threads, never_regrows=True)
            growers = self._workers[:1]
        else:
            tasks = [task, *(self._task(ranked) for _ in range(1, min(n_threads, n_outputs)))]
            growers = [make_crew(own, ranked, 1, never_regrows=True)[0] for own in tasks]
            self._workers = seat_together([Worker(task=own) for own in tasks])
        outputs_each = -(-n_outputs // len(growers))
        self._batch_rounds = max(min(trees_at_once(growers[0]) // outputs_each, 256), 1)
        self._benches = [self._bench(worker, self._batch_rounds * outputs_each) for worker in growers]
        boosting.set(leader=self._workers[0], benches=_in_a_row(self._benches), n_benches=len(growers))
        if boosting.normalise is not None:
            self.loss()

    def _task(self, ranked: Ranked) -> Any:
        job = self._job
        task = make_task(ranked._replace(y=np.empty_like(ranked.y)), len(ranked.features), self._team.stop)
        total = task.n_rows if ranked.weight is None else whole_total(ranked.weight)
        self._is_whole = not job.max_response and total < whole_limit(task)
        add_scoring(task, *[total if self._is_whole else np.inf] * 2)
        if self._boosting.n_in_bag < task.n_rows:
            task.route = route
        return task

    def _bench(self, worker: Worker, n_trees: int) -> Any:
        job, n_rows, batch = self._job, self._job.rows.n_rows, make_batch(worker, self._job.rules, n_trees)
        worker.tree.is_whole = self._is_whole
        return Bench(
            boosting=self._boosting.address,
            worker=worker,
            shard=Shard(pairs=np.empty(2 * n_rows, np.int64), **self._shared),
            batch=batch,
            steps=np.empty(len(batch.nodes) // 2),
            weight=np.empty(n_rows) if job.max_response else None,
            buckets=np.empty(totals.N_BUCKETS + 2, np.int64),
        )

    def _run(self, n_rounds: int) -> np.ndarray:
        if self._team.stop[0]:
            raise RuntimeError("the booster was closed or interrupted")
        losses, boosting = np.empty((max(n_rounds, 1), 3)), self._boosting
        stages.run_rounds.compile()
        run_crew(
            self._team,
            self._workers,
            lambda: stages.run_rounds(boosting, self._next_round, n_rounds, losses),
            is_long(self._workers[0].task, n_rounds * self._job.loss.n_outputs),
        )
        if boosting.failed[0]:
            raise FloatingPointError("a gradient is NaN or beyond 1e150")
        self._next_round += n_rounds
        return losses

    def boost(self, n_rounds: int) -> Rounds:
        most = self._batch_rounds
        batches = [self._run_batch(min(most, n_rounds - done)) for done in range(0, n_rounds, most)]
        self.grown.append(join_packed([packed for packed, _ in batches]))
        return join_rounds([rounds for _, rounds in batches])

    def _run_batch(self, n_rounds: int) -> tuple[PackedForest, Rounds]:
        job, losses, n_outputs = self._job, self._run(n_rounds), self._job.loss.n_outputs
        steps = np.concatenate([bench.steps[: bench.batch.n_nodes] for bench in self._benches])
        packed = join_packed([emptied(bench.batch, self._ranked) for bench in self._benches])
        if len(self._benches) > 1:
            order = (
                np.tile(np.arange(n_outputs) % len(self._benches), n_rounds).argsort(kind="stable").argsort()
            )
            packed, nodes = reorder_trees(packed, order)
            steps = steps.take(nodes)
        return with_steps(job, packed, steps, losses)

    def loss(self) -> tuple[float, float, float]:
        in_bag, validation, out_of_bag = self._run(0)[0].tolist()
        return in_bag, validation, out_of_bag

    def close(self) -> None:
        self._team.close()
