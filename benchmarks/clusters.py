"""A cluster of two workers on this machine, and each library's boosting on it."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import distributed
import lightgbm.dask
import xgboost.collective
import xgboost.dask
from joblib import cpu_count

import fastboost.dask

from .boosters import Fastboost, LightGBM, XGBoost

LOOPBACK, N_WORKERS = "127.0.0.1", 2
N_THREADS = max(cpu_count() // N_WORKERS, 1)


@contextmanager
def two_workers(**options: Any) -> Iterator[distributed.Client]:
    options |= {"host": LOOPBACK, "dashboard_address": None}
    with (
        mock.patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS=1 here too, which would slow later races
        distributed.Client(n_workers=N_WORKERS, threads_per_worker=N_THREADS, **options) as client,
    ):
        yield client


def classifier_on_dask(library: str) -> Any:
    """With the parameters that it has on one machine. LightGBM takes its addresses from the workers'."""
    if library == "fastboost":
        return fastboost.dask.HistGradientBoostingClassifier.from_local(Fastboost(2).model)
    if library == "LightGBM":
        warnings.filterwarnings("ignore", "Parameter (n_jobs|num_threads) will be ignored")
        return lightgbm.dask.DaskLGBMClassifier(**LightGBM(2).model.get_params())
    tracker = xgboost.collective.Config(tracker_host_ip=LOOPBACK)
    return xgboost.dask.DaskXGBClassifier(
        coll_cfg=tracker, **XGBoost(2).model.get_params() | {"n_jobs": N_THREADS}
    )
