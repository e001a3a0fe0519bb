"""These tests run on a real GPU with FASTBOOST_TEST_GPU=1, and otherwise under emulation on the host."""

import importlib
import os
import pkgutil
import sys
from types import SimpleNamespace

import pytest

from fastboost import devices

pytest.register_assert_rewrite("ensemble_cases")

ON_GPU = os.environ.get("FASTBOOST_TEST_GPU") == "1"


@pytest.fixture(scope="session")
def _modules():
    with pytest.MonkeyPatch.context() as patch:
        if not ON_GPU:
            patch.setitem(sys.modules, "cupy", importlib.import_module("emulated_cupy"))
        package = importlib.import_module("fastboost_kernels.cuda")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
        modules = SimpleNamespace(**vars(package), xp=sys.modules["cupy"])
    if not ON_GPU:
        modules.launch.GROWER_THREADS = 64
    return modules


@pytest.fixture(params=["gpu" if ON_GPU else "emulated"])
def cuda(_modules, monkeypatch):
    """The CUDA back end's modules, and CuPy or its stand-in as `xp`. Estimators take `device="cuda"`."""
    monkeypatch.setitem(sys.modules, "cupy", _modules.xp)
    yield _modules
    devices.backend_of.cache_clear()


@pytest.fixture
def tensor(cuda, monkeypatch):
    """Makes a CUDA tensor. Under emulation, that is a host tensor that says it is one."""
    torch = pytest.importorskip("torch")
    if ON_GPU:
        return lambda array: torch.tensor(array, device="cuda")

    class Tensor(torch.Tensor):
        is_cuda, device = True, torch.device("cuda:0")

        def __array__(self, *arguments, **options):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

    monkeypatch.setattr(
        torch, "from_dlpack", lambda array: torch.from_numpy(array._values).as_subclass(Tensor)
    )
    return lambda array: torch.tensor(array).as_subclass(Tensor)


@pytest.fixture
def launched(cuda, monkeypatch):
    """The names of the kernels that have run."""
    names, launch = [], cuda.launch.Gpu.launch
    monkeypatch.setattr(
        cuda.launch.Gpu,
        "launch",
        lambda gpu, name, *more, **how: (names.append(name), launch(gpu, name, *more, **how)),
    )
    return names
