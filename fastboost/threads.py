"""What `n_jobs` means."""

import functools
import os
import time
from numbers import Integral

import joblib


def count_threads(n_jobs: int | None) -> int:
    """Never more than the cores that affinity and cgroup quota allow. Negatives count back, as in joblib."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0. Got {n_jobs!r} instead.")
    cores = joblib.cpu_count()
    if n_jobs is None:
        # This is also how joblib tells a worker process its share.
        share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        n_jobs = (share.isdecimal() and int(share)) or cores
    return int(min(n_jobs, cores) if n_jobs > 0 else max(cores + 1 + n_jobs, 1))


def recent_thread_count(n_jobs: int | None) -> int:
    """`count_threads` as of at most a second ago: counting takes longer than a small prediction."""
    return _count_during(int(time.monotonic()), n_jobs)


@functools.lru_cache(maxsize=8, typed=True)
def _count_during(second: int, n_jobs: int | None) -> int:
    return count_threads(n_jobs)
