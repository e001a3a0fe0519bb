"""These tests run on a real GPU with FASTBOOST_TEST_GPU=1, and otherwise under emulation on the host."""

import importlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).parent.parent / "kernels"))  # for its jobs and references

ON_GPU = os.environ.get("FASTBOOST_TEST_GPU") == "1"
_MODULES = "booster", "launch", "layout", "predict", "transfer"


@pytest.fixture(scope="session")
def _modules():
    with pytest.MonkeyPatch.context() as patch:
        if not ON_GPU:
            patch.setitem(sys.modules, "cupy", importlib.import_module("emulated_cupy"))
        modules = {name: importlib.import_module(f"fastboost_kernels.cuda.{name}") for name in _MODULES}
        modules["xp"] = sys.modules["cupy"]
    if not ON_GPU:
        modules["launch"].GROWER_THREADS = 64
    return SimpleNamespace(**modules)


@pytest.fixture(params=["gpu" if ON_GPU else "emulated"])
def cuda(_modules):
    """The CUDA back end's modules, and CuPy or its stand-in as `xp`."""
    return _modules
