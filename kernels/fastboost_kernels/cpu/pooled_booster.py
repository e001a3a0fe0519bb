"""The `Booster` of one process among several, each of which holds some of a fit's rows.

All run the same rounds, and pool integers wherever threads would. Each grows every tree, and the trees have
the bits that one process would give them.
"""

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from ..bins import Bins
from ..boosting import Job
from ..records import lined_up, start_of
from ..tables import Table
from .binning import BYTE_CODES, Binner, DenseColumns, bin_into
from .booster import Booster
from .grid import Grid, slot_bytes
from .layout import DenseLayout
from .pooled_steps import Common, PooledSteps
from .reading import read_column
from .state import Worker
from .team import Team
from .workers import make_meetings

_LEAST_SHARD_ROWS = 2**14


class Codes:
    """A process's columns of bin numbers, filled a table at a time. A column's memory can be given back."""

    def __init__(self, bins: Bins, n_rows: int) -> None:
        self.bins, self.n_rows = bins, n_rows
        kinds = [np.dtype(np.uint8 if n_bins < BYTE_CODES else np.uint16) for n_bins in bins.n_bins]
        sizes = [-(-(n_rows * kind.itemsize + 1) // mmap.PAGESIZE) * mmap.PAGESIZE for kind in kinds]
        starts = np.cumsum(sizes) - sizes
        self._memory = mmap.mmap(-1, sum(sizes), flags=mmap.MAP_PRIVATE)
        self.columns = [
            np.frombuffer(self._memory, kind, n_rows, start)
            for kind, start in zip(kinds, starts, strict=True)
        ]
        self._addresses = start_of(np.frombuffer(self._memory, np.uint8)) + starts
        self._spans = dict(
            zip(self._addresses.tolist(), zip(starts.tolist(), sizes, strict=True), strict=True)
        )
        self.has_missing = np.zeros((2, len(kinds)), np.uint8)  # in training rows, and in validation rows

    def fill(self, table: Table, index: np.ndarray, first_row: int, part: int, team: Team) -> None:
        binner = Binner(table=table.view, index=index, read=read_column, codes=self._addresses)
        binner.set(first_row=first_row, has_missing=self.has_missing[part])
        bin_into(binner, self.bins, len(index), team)

    def release(self, address: int) -> None:
        self._memory.madvise(mmap.MADV_DONTNEED, *self._spans[address])


class _LeanLayout(DenseLayout):
    """Keeps byte codes by row only. That halves their memory, and a split has further to reach for them."""

    def __init__(self, table: DenseColumns, job: Job, team: Team, release: Callable[[int], None]) -> None:
        super().__init__(table, job.n_rows, team, job.training.pool)
        self._release = release
        for address in set(map(start_of, table.codes)) - set(self.features["codes_address"].tolist()):
            release(address)

    def _fill_panel(self, addresses: np.ndarray, out: np.ndarray) -> None:
        super()._fill_panel(addresses, out)
        for place, address in enumerate(addresses.tolist()):
            moved = self.features["codes_address"] == address
            self.features["codes_address"][moved] = start_of(out) + place
            self.features["stride"][moved] = len(addresses)
            self._release(address)


class PooledBooster(Booster):
    """The job's rows have a pool and no tables: `codes` has their bins, the training rows' first.

    `row_numbers` are the training rows' places among all processes', needed only for a subsample.
    `histogram_bytes` is the same in all processes.
    """

    def __init__(
        self,
        job: Job,
        n_threads: int,
        codes: Codes,
        row_numbers: np.ndarray | None,
        histogram_bytes: int,
        is_lean: bool,
    ) -> None:
        self._codes, self._is_lean = codes, is_lean
        self._steps: list[PooledSteps] = []
        self._errors: list[BaseException] = []
        n_shards = int(np.clip(job.training.n_rows // _LEAST_SHARD_ROWS, 1, n_threads))
        super().__init__(job, n_threads, Grid(1, n_shards))
        runs = np.concatenate([share.runs for share in self._groups[0].shares])
        used = np.sort(np.concatenate([np.zeros(0, np.int64), *(first + np.arange(n) for first, n in runs)]))
        n_slots = min(2 * self._rules.max_leaves + 2, max(histogram_bytes // slot_bytes(self._layout), 4))
        common = Common(job.training.pool, [None] * (n_shards + 1), self._errors, self._team.stop)
        (barriers,) = make_meetings(1, n_shards, self._rules, common.stop)
        for worker, barrier in zip(self.workers, barriers, strict=True):
            worker.shard.row_numbers = row_numbers
            worker.histograms.set(
                n_others=0,  # the threads' cells are added up on their way out
                n_slots=n_slots,
                free_slots=np.empty(n_slots, np.int64),
                slots=lined_up(n_slots * worker.histograms.slot_size),
                stray_rows=lined_up(n_slots * worker.histograms.n_scanned, np.int32),
            )
            self._steps.append(PooledSteps(worker, barrier, common, used))

    def _lay_out(self) -> tuple[Any, DenseLayout]:
        job, codes, pool = self._job, self._codes, self._job.training.pool
        has_missing = np.max(pool.each(codes.has_missing[0]), axis=0)
        table = DenseColumns(codes.bins, has_missing, codes.columns)
        if self._is_lean:
            return table, _LeanLayout(table, job, self._team, codes.release)
        return table, DenseLayout(table, job.training.n_rows, self._team, pool)

    def _is_brief(self) -> bool:
        return False  # it waits for other processes

    def _on_each_worker(self, task: Callable[[Worker], Any]) -> list[Any]:
        results = super()._on_each_worker(task)
        if self._errors:
            raise self._errors.pop(0)
        return results

    def close(self) -> None:
        super().close()
        while self._steps:
            self._steps.pop().close()
