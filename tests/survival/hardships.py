"""What the survival tests put a model through."""

import contextlib
import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

PATIENCE = 240  # seconds, after which a wait counts as a hang; a cold cache must be filled within it
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and CPU affinity")


def in_child(call):
    """What `call` returns in a fork of this process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        try:
            sender.send((call(), None))
        except BaseException:
            sender.send((None, traceback.format_exc()))

    (child := context.Process(target=run)).start()
    sender.close()
    try:
        assert receiver.poll(PATIENCE), "the child hangs"
        result, error = receiver.recv()
    finally:
        child.kill()
        child.join()
    assert not error, error
    return result


def under_memory_cap(call, spare_bytes=2**30):
    def capped():
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + spare_bytes,) * 2)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # each thread maps a stack and a heap
        return call()

    return in_child(capped)


def on_threads(call, n_threads=8):
    """`call(number)` of each thread. They start together, and take turns as often as Python lets them."""
    start, interval = threading.Barrier(n_threads), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(n_threads) as pool:
            return list(
                pool.map(lambda number: (start.wait(), call(number))[1], range(n_threads), timeout=PATIENCE)
            )
    finally:
        sys.setswitchinterval(interval)


def places_of_work():
    """The functions of fastboost that other threads are within, apart from where an idle one waits."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return [
        frame.f_code.co_name
        for innermost in frames.values()
        for frame, _ in traceback.walk_stack(innermost)
        if frame.f_globals["__name__"].startswith("fastboost") and frame.f_code.co_name != "_serve"
    ]


@contextlib.contextmanager
def ctrl_c_after(seconds):
    """The block must end by it, and leave no thread at work."""
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    earlier = set(threading.enumerate())
    gc.disable()  # Python drops a Ctrl-C that comes within a finaliser
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            timer.start()
            yield
        assert not places_of_work()
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "fastboost" and thread.is_alive():  # it may have come during the joining
                traceback.clear_frames(caught.tb)  # or just outside the block that closes the team
                gc.collect()
                thread.join(PATIENCE)
                assert not thread.is_alive()
    finally:
        gc.enable()
        timer.cancel()
        timer.join()
