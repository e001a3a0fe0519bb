"""The steps of a round that need other processes' rows. Each thread runs its own; the first one travels."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..order_statistics import Run, quantiles_of
from ..pooling import Pool
from ..records import Record, lined_up, start_of
from ..rules import Rules
from . import grower, leaves, partition, survey
from .meeting import STOPPED, wait
from .state import Histograms, Meeting, Survey, Worker
from .workers import make_meetings, make_tree

# The scout makes at most this many splits for each that the tree may have. The last share is kept for splits
# that are sure to be in the tree.
_SCOUTED = 3
_MESSAGE_WORDS = 2**20


class Common(NamedTuple):
    """What the threads of one process share."""

    pool: Pool
    offers: list[Any]  # one for each thread, and then the answer
    errors: list[BaseException]
    stop: np.ndarray


class _Stopped(Exception):
    pass


class PooledSteps:
    """Puts its steps in place of a worker's. `used` lists the cells that rows are added to."""

    def __init__(self, worker: Worker, barrier: Meeting, common: Common, used: np.ndarray) -> None:
        self._worker, self._barrier, self._common = worker, barrier, common
        self._callbacks: list[Any] = []
        tree, rules = worker.tree, worker.tree.rules
        wider = _copy(rules, max_leaves=_SCOUTED * rules.max_leaves + 1)
        n_words = min(max(_MESSAGE_WORDS, 6 * len(used)), 6 * len(used) * rules.max_leaves)
        self._survey = Survey(
            tree=make_tree(wider, tree.features),
            twins=np.zeros(2 * rules.max_leaves, np.int64),
            wanted=np.empty(rules.max_leaves, np.int64),
            used=used,
            n_used=len(used),
            message=np.empty(n_words, np.int64),
            most_words=n_words,
            packed=np.empty(8 * rules.max_leaves, np.int64),
            pack=survey.pack,
            partition=partition.partition,
        )
        self._scout = _copy(worker, tree=self._survey.tree, meeting=barrier, survey=self._survey)
        self._replayer = _replayer(worker, rules, self._survey, common.stop)
        for kernel in survey.pack_root, survey.pack_children, survey.search_batch:
            kernel.compile()
        for meeting in worker.meeting, worker.assembly:
            meeting.wait = self._step(3, self._pool_notes, meeting)
        worker.grow = self._step(2, self._grow)
        if worker.refit_leaves_address:  # type: ignore[attr-defined]
            worker.refit_leaves = self._step(2, self._refit_leaves)
        if worker.find_delta_address:  # type: ignore[attr-defined]
            worker.find_delta = self._step(2, self._find_delta)

    def close(self) -> None:
        self._callbacks.clear()

    def _step(self, n_arguments: int, method: Callable[..., Any], *bound: Any) -> Any:
        """The address of a step that calls `method` with all but its first argument."""

        def step(_: int, *arguments: int) -> int:
            try:
                method(*bound, *arguments)
            except BaseException as error:  # none can pass through compiled code
                self._common.errors.extend([] if isinstance(error, _Stopped) else [error])
                self._common.stop[0] = 1
            return STOPPED * int(self._common.stop[0])

        self._callbacks.append(ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + n_arguments))(step))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value

    def _once(self, offer: Any, answer: Callable[[list[Any]], Any]) -> Any:
        """The first thread's `answer` to all threads' offers."""
        offers, me = self._common.offers, self._barrier.me
        offers[me] = offer
        _check(wait(self._barrier, 0, 0))
        if me == 0:
            offers[-1] = answer(offers[:-1])
        _check(wait(self._barrier, 0, 0))
        return offers[-1]

    def _add(self, numbers: np.ndarray) -> np.ndarray:
        return self._once(numbers, lambda offers: self._common.pool.add(sum(offers[1:], offers[0])))

    def _pool_notes(self, meeting: Any, n_largest: int, n_summed: int) -> None:
        _check(wait(meeting, n_largest, n_summed))
        notes = meeting.arrived[16 * meeting.me + 8 :][: n_largest + n_summed]
        if len(notes):
            each = np.array(self._once(None, lambda _: self._common.pool.each(notes.tolist())))
            notes[:n_largest], notes[n_largest:] = each[:, :n_largest].max(0), each[:, n_largest:].sum(0)

    def _grow(self, key: int) -> None:
        known: Any = self._survey
        scout, tree = self._scout, self._worker.tree
        survey.pack_root(scout, tree, key)
        while True:
            if known.n_packed:
                _check(survey.search_batch(scout, self._add(known.message[: known.n_words])))
            known.n_wanted = 0
            _check(grower.grow(self._replayer, key))
            if not known.n_wanted:
                return
            spare = (_SCOUTED - 1) * tree.rules.max_leaves - known.tree.n_nodes // 2
            survey.pack_children(scout, min(known.n_wanted, max(spare, 1)))

    def _quantiles(self, nodes: np.ndarray, output: int, mask: int, quantile: float) -> np.ndarray:
        """Of the residuals, under `mask`, of each of these nodes."""
        shard: Any = self._worker.shard
        leaves.list_residuals(self._worker, output, mask)
        values, units = shard.pairs.view(np.float64)[::2], shard.pairs[1::2]
        spans = map(slice, nodes["start"].tolist(), nodes["stop"].tolist())
        runs = [
            Run.of(values[span], units[span] if shard.training.weight_address else None) for span in spans
        ]
        return self._once(
            runs, lambda offers: quantiles_of(list(zip(*offers, strict=True)), quantile, self._common.pool)
        )

    def _find_delta(self, output: int) -> None:
        worker: Any = self._worker
        delta = self._quantiles(worker.tree.nodes[:1], output, 2**63 - 1, worker.shard.quantiles[output])
        worker.shard.delta = delta.item() or np.inf

    def _refit_leaves(self, output: int) -> None:
        worker: Any = self._worker
        nodes, delta, is_huber = worker.tree.nodes, worker.shard.delta, bool(worker.find_delta_address)
        if delta == np.inf:
            return
        numbers = np.flatnonzero(nodes["left"][: worker.tree.n_nodes] == 0)
        values = self._quantiles(
            nodes[numbers], output, -1, 0.5 if is_huber else worker.shard.quantiles[output]
        )
        if is_huber:
            sums = np.zeros((len(numbers), 2), np.int64)
            for number, median, out in zip(numbers, values.tolist(), sums, strict=True):
                leaves.sum_clipped(worker, output, start_of(nodes[number:]), median, out)
            weighted, total = self._add(sums).T
            values = values + delta * (weighted / np.maximum(total, 1))
        nodes["refitted"][numbers] = values
        _check(wait(self._barrier, 0, 0))
        leaves.settle_values(worker)


def _check(status: int) -> None:
    if status:
        raise _Stopped


def _copy(original: Record, **changes: Any) -> Any:
    """It points to what the original keeps alive."""
    copy = type(original).from_buffer_copy(original)
    copy.set(**changes)
    return copy


def _replayer(worker: Worker, rules: Rules, known: Survey, stop: np.ndarray) -> Worker:
    """Grows the worker's tree all by itself, and touches no histogram."""
    return _copy(
        worker,
        survey=known,
        meeting=make_meetings(1, 1, rules, stop)[0][0],
        histograms=Histograms(n_slots=4, free_slots=lined_up(4)),
        n_sources=0,
        collect=survey.recall_nothing,
        find_split=survey.recall_split,
        partition=survey.recall_partition,
    )
