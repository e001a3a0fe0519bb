"""How the workers of a fit wait for each other and pool numbers, without leaving compiled code."""

from typing import Any

import numpy as np
from numba import types

from ..records import Pointer
from .compiler import helper, kernel
from .memory import load_acquire, store_release
from .state import Meeting

STOPPED, NOT_FINITE = 1, 2  # why a kernel gave up; 0 means that it finished

_yield_core: Any = types.ExternalFunction("sched_yield", types.int32())
_sleep_microseconds: Any = types.ExternalFunction("usleep", types.int32(types.uint32))


@helper
def back_off(tries: int) -> None:
    """Spinning gives way to yielding and then sleeping, in case the cores are shared."""
    if tries > 8000:
        _sleep_microseconds(np.uint32(50))
    elif tries > 4000:
        _yield_core()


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
            back_off(tries)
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
