"""Names load on first use, so a pickle or a program may import any module first."""

import subprocess
import sys

_EACH_FIRST = """
import importlib, sys
import fastboost
assert not {"sklearn", "numba", "numpy"} & set(sys.modules)
names = fastboost.__all__
modules = {getattr(getattr(fastboost, name), "__module__", f"fastboost.{name}") for name in names}
assert not {"numba", "torch", "matplotlib", "dask", "onnx", "cupy"} & set(sys.modules)
for first in modules:
    for name in [name for name in sys.modules if name.partition(".")[0] == "fastboost"]:
        del sys.modules[name]
    importlib.import_module(first)
"""


def test_importing_is_light_and_works_in_any_order():
    subprocess.run([sys.executable, "-c", _EACH_FIRST], check=True)
