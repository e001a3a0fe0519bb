"""Every family where nothing can be written. `tests/kernels/test_compile_cache.py` tries the cache itself."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from families import FAMILIES, answers
from hardships import PATIENCE
from numpy.testing import assert_equal

# Permissions do not stop root, so Python itself refuses every write.
_READ_ONLY = """
import errno, os, pickle, sys

def refuse(event, arguments):
    is_made = event == "os.mkdir" and not os.path.isdir(arguments[0])
    is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
    if is_made or (is_written and not isinstance(arguments[0], int)):
        raise OSError(errno.EROFS, "Read-only file system", arguments[0])

sys.addaudithook(refuse)
from families import FAMILIES, answers
from fastboost_kernels.cpu.compiler import KERNELS

said = {name: answers(family.fitted(), family.data()[0]) for name, family in FAMILIES.items()}
hits = [kernel._compiled.cache_hits for kernel in KERNELS if "_compiled" in vars(kernel)]
pickle.dump((said, hits), sys.stdout.buffer)
"""


@pytest.mark.skipif(bool(os.environ.get("NUMBA_CACHE_LOCATOR_CLASSES")), reason="these replace our locators")
def test_a_read_only_install_and_home_with_a_filled_cache():
    expected = {name: answers(family.fitted(), family.data()[0]) for name, family in FAMILIES.items()}
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", _READ_ONLY], env=os.environ | {"PYTHONPATH": path}, timeout=PATIENCE
    )
    said, hits = pickle.loads(output)
    assert_equal(said, expected)
    assert set(hits) == {1}
