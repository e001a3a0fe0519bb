import dask
import distributed
import pytest
from spread import loopback_cluster


@pytest.fixture(scope="module")
def three_workers():
    """Their number is no power of two. A scheduler that stayed would disturb the tests that count memory."""
    # Dask would set it in this process too, and every later test would run on one thread.
    unset = dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": None})
    with unset, loopback_cluster(3, n_threads=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(three_workers):
    with distributed.Client(three_workers) as client:
        yield client
