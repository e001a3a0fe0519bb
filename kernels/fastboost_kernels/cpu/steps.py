"""The booster's steps, for callers who bring their own gradients and loop. See `boosting.Steps`."""

from typing import Any

import numpy as np

from ..bins import Bins
from ..boosting import Growth, Job, Loss, LossKind
from ..forest import Forest
from ..rules import rules_of
from .booster import Booster
from .compiler import kernel
from .losses import LOSS_KERNELS, normalise_softmax
from .state import COUNT_BITS, COUNT_MASK, Node, Part, Shard, Worker
from .team import Team
from .workers import make_workers


@kernel
def _leave_rows(shard: Shard, root: Node, subsample: float, key: int) -> int:
    """Stands for `draw_rows` where the rows are listed already."""
    return 0


def _list_rows(worker: Worker, is_used: np.ndarray) -> None:
    shard: Any = worker.shard
    start, is_used = shard.training.start, is_used[shard.training.start : shard.training.stop]
    used, others = np.flatnonzero(is_used), np.flatnonzero(~is_used)
    shard.rows[start : start + len(used)], shard.passive[: len(others)] = used + start, others + start
    root = worker.tree.nodes[0]
    root["start"], root["stop"] = start, start + len(used)
    root["passive_start"], root["passive_stop"] = 0, len(others)


class Steps(Booster):
    """No thread outlives a call."""

    _rounds_a_thread = 1

    def __init__(self, job: Job, n_threads: int) -> None:
        super().__init__(job, n_threads)
        self._given = np.empty((2, job.n_rows))
        self._growth: Growth | None = None
        self.close()

    @property
    def bins(self) -> Bins:
        return self._columns.bins

    def codes(self, column: int) -> np.ndarray:
        layout: Any = self._layout
        for bundle in layout.bundles:
            if len(bundle.features) > 1 and column in (members := layout.features["column"][bundle.features]):
                return bundle.bin_of_code[members == column][0].take(bundle.codes)
        return self._columns.codes[column]

    def grow(
        self, gradient: Any, hessian: Any, is_used: Any, growth: Growth, number: int
    ) -> tuple[Forest, Any]:
        if growth is not self._growth:
            self._follow(growth)
        self._given[0], self._given[1] = gradient, hessian
        self._next_round, self._growth, self._team.stop[0] = number, None, 0  # a failure may leave any state
        for worker in self.workers:
            if worker.meeting.me == worker.meeting.first_peer:
                worker.shard.scores.fill(0.0)  # type: ignore[attr-defined]
            worker.draw_rows = self._draw_rows if is_used is None else _leave_rows
            if is_used is not None:
                _list_rows(worker, is_used)
        try:
            tree = self.boost(1).forest
        finally:
            self.close()
        self._growth = growth
        return tree, self.scores()[0].copy()

    def root_cells(self) -> tuple[np.ndarray, tuple[float, float]]:
        tree: Any = self.workers[0].tree
        root, n_bins = tree.nodes[0], self.bins.n_bins
        total = np.array([[root["gradient"]], [root["hessian"]], [root["n_rows"]]])
        cells = np.zeros((3, len(n_bins), n_bins.max() + 1), np.int64)
        cells[:, :, 0] = total
        for worker in self.workers:
            histograms: Any = worker.histograms
            gradients, packed, *apart = histograms.slots[: histograms.slot_size].reshape(
                -1, histograms.plane_size
            )
            counts = apart[0] if root["n_rows"] > COUNT_MASK else packed & COUNT_MASK
            through = np.array(
                [gradients, ((packed - counts).view(np.uint64) >> COUNT_BITS).view(np.int64), counts]
            )
            for feature, n_strays in zip(
                tree.features[histograms.scanned], histograms.stray_rows, strict=False
            ):
                own, first, count = cells[:, feature["column"]], feature["first_candidate"], feature["n_bins"]
                if n_strays:
                    own[:, :count] = np.diff(through[:, first : first + count], prepend=0)
                    own[:, -1] = total[:, 0] - through[:, first + count - 1]
                else:  # a feature that cannot split is left out of the slot
                    own[:, [0, feature["implied_bin"]]] = total * [0, 1]
        return cells, (tree.gradient_scale, tree.hessian_scale)

    def _follow(self, growth: Growth) -> None:
        job = self._job._replace(growth=growth)
        self._team = Team(self._team.n_threads)  # one that was interrupted has outcomes left over
        self._rules = rules_of(job, self.bins, self._layout.features["column"], np.asarray)
        self.workers = make_workers(job, self._layout, self._groups, self.grid, self._rules, self._team.stop)
        self._draw_rows = self.workers[0].draw_rows
        for worker in self.workers:
            training = worker.shard.training
            worker.shard.set(
                given=self._given, passive=np.empty(training.stop - training.start + 1, np.int32)
            )


def derivatives(loss: Loss, y: np.ndarray, raw: np.ndarray, delta: float, n_threads: int) -> np.ndarray:
    """(n_outputs, n_rows, 2), at raw scores (n_outputs, n_rows). `y` is (n_rows,), and `delta` is Huber's."""
    n_rows, out = len(y), np.empty((*raw.shape, 2))
    is_softmax, differentiate = loss.kind == LossKind.MULTINOMIAL, LOSS_KERNELS[loss.kind].derivatives
    shared = {
        "n_rows": n_rows,
        "n_outputs": len(raw),
        "n_targets": 1,
        "scores": raw,
        "normalisers": np.empty(n_rows) if is_softmax else None,
        "pairs": out.view(np.int64),  # scratch for the normalisers, before it is filled
        "quantiles": np.array(loss.quantiles, np.float64),
        "slope": loss.slope,
        "delta": delta,
    }

    def fill(start: int, stop: int) -> None:
        shard = Shard(training=Part(y=y, n_rows=n_rows, start=start, stop=stop), **shared)
        if is_softmax:
            normalise_softmax(shard, shard.training)
        for output, pairs in enumerate(out):
            differentiate(shard, output, start, stop, pairs)

    for step in [differentiate] + [normalise_softmax] * is_softmax:
        step.compile()
    with Team(n_threads) as team:
        team.each_range(fill, n_rows, 2.0 * len(raw))
    return out
