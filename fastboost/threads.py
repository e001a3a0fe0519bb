"""What `n_jobs` means."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple

import joblib


class Share(NamedTuple):
    """The cores of one of an ensemble's jobs."""

    default: int  # what `n_jobs=None` means
    most: int  # what a member that asks for more gets


_share: ContextVar[Share | None] = ContextVar("share", default=None)


def count_threads(n_jobs: int | None) -> int:
    """Never more than the cores that affinity and cgroup quota allow. Negatives count back, as in joblib."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0. Got {n_jobs!r} instead.")
    cores = joblib.cpu_count()
    if given := _share.get():
        cores, n_jobs = min(cores, given.most), n_jobs or given.default
    if n_jobs is None:
        # This is also how joblib tells a worker process its share.
        share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        n_jobs = (share.isdecimal() and int(share)) or cores
    return int(min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1))


def recent_thread_count(n_jobs: int | None) -> int:
    """`count_threads` as of at most a second ago: counting takes longer than a small prediction."""
    return _count_during(int(time.monotonic()), _share.get(), n_jobs)


def share_of(n_jobs: int | None, n_workers: int = 1) -> Share:
    """What each of `n_workers` that run side by side may use of an ensemble's `n_jobs`."""
    return Share(*(max(recent_thread_count(asked) // n_workers, 1) for asked in (n_jobs, -1)))


@contextlib.contextmanager
def sharing(share: Share) -> Iterator[None]:
    """Estimators that this thread calls within the block keep to the share."""
    token = _share.set(share)
    try:
        yield
    finally:
        _share.reset(token)


def within(share: Share, work: Callable[..., Any], *arguments: Any) -> Any:
    with sharing(share):
        return work(*arguments)


@functools.lru_cache(maxsize=32, typed=True)
def _count_during(second: int, share: Share | None, n_jobs: int | None) -> int:
    return count_threads(n_jobs)
