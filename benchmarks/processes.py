"""Fits in a new process, for what is fixed when one starts: the compile cache and the instruction set."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from . import datasets
from .boosters import Fastboost

AVX2_ONLY = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2,+popcnt"}


@contextmanager
def new_process(**environment: str) -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with mock.patch.dict(os.environ, environment):
            process.submit(os.getpid).result()
        yield process


def seconds_to_fit(name: str, folder: Path, **parameters: int) -> float:
    data = datasets.load(name, folder)
    model = Fastboost(data.n_classes).model.set_params(**parameters)
    start = time.perf_counter()
    model.fit(data.X, data.y)
    return time.perf_counter() - start
