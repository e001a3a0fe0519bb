"""Settings of the whole process, which fits on several threads change and put back in any order."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


class _Shared:
    """The first to enter sets it, and the last to leave puts it back."""

    def __init__(self, setting: Callable[[], Any]) -> None:
        self._setting, self._undoing, self._n_within = setting, contextlib.ExitStack(), 0
        self._lock = lock = threading.RLock()
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_within:
                self._undoing.enter_context(self._setting())
            self._n_within += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_within -= 1
            if not self._n_within:
                self._undoing.close()


@contextlib.contextmanager
def _limited_by_a_keeper() -> Iterator[None]:
    """Only the thread that set OpenBLAS's limit can lift it, and the first fit's may be gone by then."""
    pools, is_set, may_end = _thread_pools(), threading.Event(), threading.Event()

    def keep() -> None:
        with contextlib.ExitStack() as limit:
            try:
                limit.enter_context(pools.limit(limits=1, user_api="blas"))
            finally:
                is_set.set()
            may_end.wait()

    keeper = threading.Thread(target=keep, name="fastboost", daemon=True)
    try:
        keeper.start()
        is_set.wait()
        yield
    finally:
        may_end.set()
        if keeper.is_alive():
            keeper.join()


_thread_pools = functools.cache(ThreadpoolController)
_filters, _blas_limit = _Shared(warnings.catch_warnings), _Shared(_limited_by_a_keeper)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Some libraries have a limit for the process, and others one for each thread."""
    with _blas_limit, _thread_pools().limit(limits=1, user_api="blas"):
        yield


@contextlib.contextmanager
def own_warning_filters(**first_filter: Any) -> Iterator[None]:
    """`warnings.catch_warnings`, after which no other thread's filters are left behind."""
    with _filters, warnings.catch_warnings(**first_filter):
        yield
