import gc
import os
import signal

import pytest

# A shell's background job ignores Ctrl-C, and the tests that send one would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Idle threads of BLAS and OpenMP would spin on the cores of the other test processes.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """Or each full collection would pass over all libraries and thousands of tests."""
    gc.collect()
    gc.freeze()
