"""Times calls in a forked process, so that a slow one can be cut off and each starts from the same state."""

import contextlib
import ctypes
import math
import multiprocessing
import os
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_ENOUGH_SECONDS = 0.02
_ALARMS = -signal.SIGALRM, -signal.SIGPROF  # exit codes, when a timer of either clock runs out


class Timing(NamedTuple):
    seconds: float
    peak_bytes: int = 0  # beyond what the process held before
    score: float = math.nan
    is_cut_off: bool = False  # `seconds` is then a lower bound


def _status(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(field + ":")[2].split()[0])


def measure(call: Callable[[], Any], patience: float = 0) -> Timing:
    """The best of two or more runs, or one long run. The process dies if the first outlasts `patience`."""
    ctypes.CDLL(None).malloc_trim(0)  # or a small call would hide in memory that was freed earlier
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = _status("VmRSS"), []
    while sum(times[1:]) < _ENOUGH_SECONDS and sum(times[:1]) < 2:
        signal.setitimer(signal.ITIMER_REAL, 0 if times else patience)
        try:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return Timing(min(times), _status("VmHWM") - before)


def in_child(results: Callable[[], Iterator[Any]]) -> tuple[list[Any], bool, bool]:
    """What it yielded, whether it died, and whether that was for lack of patience."""
    receiver, sender = multiprocessing.Pipe(False)

    def work(folder: str) -> None:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.chdir(folder)
        warnings.simplefilter("ignore")
        for result in results():
            sender.send(result)
        os._exit(0)  # an ordinary exit waits minutes for joblib's idle workers

    received = []
    with tempfile.TemporaryDirectory() as folder:
        child = multiprocessing.get_context("fork").Process(target=work, args=[folder])
        child.start()
        sender.close()
        try:
            with contextlib.suppress(EOFError):
                while True:
                    received.append(receiver.recv())
            child.join()
        finally:  # the workers of a peer that was cut off would go on, and slow whatever is timed next
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)
    return received, child.exitcode != 0, child.exitcode in _ALARMS
