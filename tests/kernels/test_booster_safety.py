"""Errors, Ctrl-C, and the bounds of arrays."""

import ctypes
import gc
import mmap
import signal
import threading
import weakref
from contextlib import closing

import numpy as np
import pytest
from jobs import JOBS, LOSSES, assert_same_fit, fit, make_job, run

from fastboost_kernels.boosting import Loss, LossKind
from fastboost_kernels.cpu import workers
from fastboost_kernels.cpu.booster import Booster
from fastboost_kernels.cpu.meeting import STOPPED
from fastboost_kernels.cpu.team import Team
from fastboost_kernels.records import Pointer, Record, record


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("grid", [(1, 1), (2, 3)])
def test_a_nan_score_in_one_shard_is_an_error(loss, grid):
    job = JOBS[loss]()
    scores = np.where(np.arange(job.n_rows) == 7, np.nan, 0.0)
    with pytest.raises(FloatingPointError):
        fit(job._replace(scores=scores), grid=grid)


def test_an_error_in_one_crew_releases_the_others():
    job = make_job(np.arange(50.0)[:, None], np.ones((3, 50)), Loss(LossKind.SQUARED, 3))
    with pytest.raises(FloatingPointError):
        fit(job._replace(scores=np.array([[0], [np.nan], [0]])), grid=(1, 2, 3))


def test_a_gradient_too_large_to_square_is_an_error():
    with pytest.raises(FloatingPointError):
        fit(JOBS["squared"](scores=1e151))


def test_calls_out_of_turn():
    booster = Booster(JOBS["given"]()._replace(track_loss=True), 1)
    assert np.isnan(booster.loss()).all()
    with pytest.raises(RuntimeError, match="give_gradients"):
        booster.boost(1)
    booster.give_gradients(np.ones((2, 600)), np.ones((2, 600)))
    assert booster.boost(1).forest.n_trees == 2
    booster.close()
    with pytest.raises(RuntimeError, match="closed"):
        booster.boost(1)


@pytest.mark.parametrize("other", [{"is_sparse": True}, {"columns": ["normal"]}])
def test_unlike_tables_are_refused(other):
    with pytest.raises(ValueError, match="alike"):
        Booster(JOBS["squared"]()._replace(validation=JOBS["squared"](**other).training), 2)


@pytest.mark.parametrize("name", ["squared", "weighted_huber", "sparse"])
@pytest.mark.parametrize("grid", [(1, 1), (2, 2)])
def test_ctrl_c_ends_a_fit_that_would_take_days(monkeypatch, name, grid):
    monkeypatch.setattr("fastboost_kernels.cpu.booster._BATCH_NODES", 2**22)
    booster = Booster(JOBS[name](n_rows=20_000), 4, grid)
    booster.boost(1)
    timer = threading.Timer(0.05, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        booster.boost(10**9)
    timer.join()


def test_one_worker_s_error_releases_those_that_wait_for_it():
    booster, outcomes = Booster(JOBS["squared"](), 3, (1, 3)), []

    def meet(worker):
        if worker.meeting.me == 1:
            raise KeyError("lost")
        outcomes.append(worker.meeting.wait(worker.meeting, 0, 0))

    with pytest.raises(KeyError, match="lost"):
        booster._on_each_worker(meet)
    assert outcomes == [STOPPED] * 2


def test_a_stop_is_seen_before_a_histogram_is_filled():
    with closing(Booster(JOBS["squared"](), 1)) as booster:
        booster.boost(1)
    (worker,) = booster.workers
    worker.accumulate(worker.histograms, worker.shard, worker.tree.nodes.ctypes.data)
    assert not worker.histograms.cells.any()


@pytest.mark.parametrize("n_items", [0, 1, 1000])
def test_a_team_covers_a_range_once_and_in_order(n_items):
    with Team(3) as team:
        assert [i for piece in team.each_range(range, n_items, 1e6) for i in piece] == list(range(n_items))


def test_an_idle_team_keeps_nothing_of_its_last_task():
    array = np.zeros(2)
    reference = weakref.ref(array)
    with Team(2) as team:
        team.each(array.__getitem__, [0, 1])
        del array
        assert reference() is None


def test_a_record_checks_and_keeps_what_it_points_to():
    @record
    class Box(Record):
        items: Pointer[np.int32]

    box = Box(items=np.arange(3, dtype=np.int32))
    assert box.items_address == box.items.ctypes.data
    for wrong in np.arange(3.0), np.arange(6, dtype=np.int32)[::2]:
        with pytest.raises(TypeError, match="cannot point"):
            box.items = wrong


class FencedNumPy:
    """NumPy whose arrays touch an unreadable page, hold rubbish if empty, and are unmapped when freed."""

    def __init__(self, at_end):
        self.at_end = at_end

    def __getattr__(self, name):
        return getattr(np, name)

    def zeros(self, shape, dtype=float):
        size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
        room = -(-size // page) * page
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for fence in 0, page + room:
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
        return np.ndarray(shape, dtype, memory, page + (room - size) * self.at_end)

    def empty(self, shape, dtype=float):
        array = self.zeros(shape, dtype)
        array.view(np.uint8).fill(0x7F)
        return array

    def array(self, *arguments):
        source = np.array(*arguments)
        array = self.zeros(source.shape, source.dtype)
        array[...] = source
        return array

    def full(self, *arguments):
        return self.array(np.full(*arguments))


@pytest.mark.parametrize("at_end", [True, False])
def test_kernels_stay_within_live_arrays(monkeypatch, at_end):
    """A fault here is a crash."""
    jobs, fenced = [build() for build in JOBS.values()], FencedNumPy(at_end)
    expected = [fit(job, [2]) for job in jobs]
    for module in "binning", "booster", "bundling", "edges", "layout", "sparse_binning", "workers":
        monkeypatch.setattr(f"fastboost_kernels.cpu.{module}.np", fenced)
    monkeypatch.setattr(workers, "lined_up", lambda size, dtype=np.int64: fenced.zeros(size, dtype))
    for job, result in zip(jobs, expected, strict=True):
        for grid, full_share in ((1, 1), 8), ((2, 3), 0), ((2, 1, 2, True), 3):
            monkeypatch.setattr("fastboost_kernels.cpu.well_filled._FULL_SHARE", full_share)
            booster = Booster(job, 2, grid)
            gc.collect(1)
            assert_same_fit(run(booster, job, [2]), result)
