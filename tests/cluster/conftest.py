from multiprocessing import forkserver

import dask
import distributed
import pytest

from .spread import loopback_cluster

_SETTINGS = {
    # Dask would set it in this process too, and every later test would run on one thread.
    "distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": None,
    "distributed.worker.multiprocessing-method": "forkserver",
    # These only feed the dashboard.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


@pytest.fixture(scope="package")
def three_workers():
    """Their number is no power of two. A scheduler that stayed would disturb the tests that count memory."""
    # Imports are most of a worker's start, and those that a test kills start again.
    forkserver.set_forkserver_preload(["dask.dataframe", "distributed", "fastboost.dask", "numba", "pytest"])
    forkserver.ensure_running()
    with dask.config.set(_SETTINGS), loopback_cluster(3, n_threads=2) as cluster:
        yield cluster


@pytest.fixture
def client(three_workers):
    with distributed.Client(three_workers) as client:
        yield client
