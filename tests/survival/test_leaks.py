"""Hundreds of fits and predictions leave no memory, thread or open file behind."""

import ctypes
import gc
import os
import sys
import threading

import numpy as np
import pytest
from families import THREADED_ROWS, answers, families

_ask_malloc = getattr(ctypes.CDLL(None), "mallinfo2", None)
pytestmark = pytest.mark.skipif(not _ask_malloc, reason="asks glibc what is allocated")


class _Heap(ctypes.Structure):
    _fields_ = tuple((f"field_{number}", ctypes.c_size_t) for number in range(10))


def holdings():
    """Threads, files, Python's small objects, and the bytes of everything else."""
    for thread in threading.enumerate():
        if type(thread).__name__ == "DummyProcess":  # joblib tells its threads to end, and does not wait
            thread.join(30)
    gc.collect()
    _ask_malloc.restype = _Heap
    heap = _ask_malloc()
    n_bytes = heap.field_4 + heap.field_7  # mapped, and in use on the heaps
    return np.array([threading.active_count(), len(os.listdir("/dev/fd")), sys.getallocatedblocks(), n_bytes])


def check_growth(call, n_calls, most_objects, most_bytes):
    """For each call. Bounded caches grow at first, so one of a few runs in a row must pass."""
    call(0)
    gc.freeze()  # or each collection would take longer than the calls
    try:
        for first in range(1, 8 * n_calls, n_calls):
            before = holdings()
            for number in range(first, first + n_calls):
                call(number)
            growth = (holdings() - before) / n_calls
            if (growth <= [0, 0, most_objects, most_bytes]).all():
                return
    finally:
        gc.unfreeze()
    pytest.fail(f"Each call keeps (threads, files, objects, bytes) = {growth}")


@families()
def test_fits_keep_nothing(family):
    """Each has a table of its own, whose one column of 400 rows would pass the limit."""

    def fit_and_answer(number):
        X, y = family.data(400, seed=number)
        answers(family.made().fit(X, y), X[:50])

    check_growth(fit_and_answer, 12, most_objects=10, most_bytes=2000)


@families()
def test_predictions_keep_nothing(family):
    model, X = family.fitted(), family.table(THREADED_ROWS)[0]
    sizes = [1, 50, 1, 7] * 5 + [THREADED_ROWS]
    check_growth(
        lambda n: model.predict(X[n % 9 :][: sizes[n % len(sizes)]]), 42, most_objects=0.9, most_bytes=100
    )
