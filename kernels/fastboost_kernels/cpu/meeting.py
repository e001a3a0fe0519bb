"""How the workers of a fit wait for each other and pool numbers, without leaving compiled code."""

from typing import Any

import numpy as np
from numba import types

from ..records import Pointer
from .compiler import helper, kernel
from .memory import load_acquire, numba_type, store_release
from .state import Meeting

STOPPED, NOT_FINITE = 1, 2  # why a kernel gave up; 0 means that it finished

_yield_core: Any = types.ExternalFunction("sched_yield", types.int32())
_sleep_microseconds: Any = types.ExternalFunction("usleep", types.int32(types.uint32))
_read_clock: Any = types.ExternalFunction(
    "clock_gettime", types.int32(types.int32, numba_type(Pointer[np.int64]))
)
_CLOCK, _CROWDED_UNTIL = 2, 4  # among a worker's words of `arrived`


@helper
def back_off(tries: int) -> None:
    """Spinning gives way to yielding and then sleeping, in case the cores are shared."""
    if tries > 8000:
        _sleep_microseconds(np.uint32(50))
    elif tries > 4000:
        _yield_core()


@helper
def _nanoseconds(meeting: Meeting) -> int:
    at = 16 * meeting.me + _CLOCK
    _read_clock(np.int32(0), meeting.arrived + at)
    return load_acquire(meeting.arrived, at) * 10**9 + load_acquire(meeting.arrived, at + 1)


@helper
def _pause(meeting: Meeting, tries: int) -> None:
    """A yield to a busy process loses a whole time slice. After one such, spin and sleep for a while."""
    at = 16 * meeting.me + _CROWDED_UNTIL
    if meeting.epoch < meeting.arrived[at]:
        if tries > 150_000:
            _sleep_microseconds(np.uint32(20))
    else:
        before = _nanoseconds(meeting)
        back_off(tries)
        if tries <= 8000 and _nanoseconds(meeting) - before > 1_000_000:
            meeting.arrived[at] = meeting.epoch + 2000


@kernel
def wait(meeting: Meeting, n_largest: int, n_summed: int) -> int:
    """Wait for all workers; then pool the peers' notes: first the maxima, then the sums, as `pooled`."""
    notes = meeting.notes + 8 * (meeting.epoch & 1) * meeting.n_workers
    meeting.epoch += 1
    store_release(meeting.arrived, 16 * meeting.me, meeting.epoch)
    for other in range(meeting.n_workers):
        tries = 0
        while not load_acquire(meeting.stop, 0) and load_acquire(meeting.arrived, 16 * other) < meeting.epoch:
            tries += 1
            if tries > 4000:
                _pause(meeting, tries)
    pooled = pooled_notes(meeting)
    for i in range(n_largest + n_summed):
        total = 0
        for peer in range(meeting.first_peer, meeting.first_peer + meeting.n_peers):
            note = notes[8 * peer + i]
            total = note if i < n_largest and note > total else total + note * (i >= n_largest)
        pooled[i] = total
    return load_acquire(meeting.stop, 0)


@helper
def my_box(meeting: Meeting) -> int:
    """Where to leave notes and offers before the next wait."""
    return (meeting.epoch & 1) * meeting.n_workers + meeting.me


@helper
def pooled_notes(meeting: Meeting) -> Pointer[np.int64]:
    return meeting.arrived + (16 * meeting.me + 8)
