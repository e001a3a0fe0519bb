"""Where GPU arrays lie and whether they can be read, with a stand-in for a CuPy that has two GPUs."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from fastboost import devices


class Array(np.ndarray):
    __cuda_array_interface__ = device = None


class Device(contextlib.AbstractContextManager):
    current = 0

    def __init__(self, number=None):
        self.id = Device.current if number is None else number

    def __enter__(self):
        self._previous, Device.current = Device.current, self.id

    def __exit__(self, *error):
        Device.current = self._previous


def asarray(values):
    """Like CuPy's, it gives an array on the current GPU."""
    assert not isinstance(values, Array) or values.device.id == Device.current, "a copy that does not wait"
    array = values.view(Array)
    array.device = Device()
    return array


def download(array, n_threads):
    assert array.device.id == Device.current, "a copy that does not wait"
    return np.array(array)


@pytest.fixture(autouse=True)
def _two_gpus(monkeypatch):
    cuda = SimpleNamespace(Device=Device, runtime=SimpleNamespace(getDeviceCount=lambda: 2))
    transfer = SimpleNamespace(download=download, upload=lambda array, n_threads: asarray(array))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array, asarray=asarray, cuda=cuda))
    monkeypatch.setitem(sys.modules, "fastboost_kernels.cuda.transfer", transfer)
    yield
    devices.backend_of.cache_clear()


def test_work_and_results_go_to_the_gpu_that_holds_the_rows():
    with Device(1):
        X = asarray(np.zeros((3, 2)))
    assert devices.device_for("auto", X) == "cuda:1"
    assert devices.returned_like(np.zeros(3), X).device.id == 1


def test_arrays_reach_another_gpu_only_once_they_are_written():
    with Device(1):
        X = asarray(np.arange(6.0).reshape(3, 2))
    moved = devices.backend_of("cuda:0").put(devices.as_cupy(X))
    returned = devices.returned_like(moved, X)
    assert (moved.device.id, returned.device.id, returned.tolist()) == (0, 1, X.tolist())


def test_a_host_array_of_a_class_that_also_lives_on_gpus_is_not_on_one():
    class AsInJax:
        @property
        def __cuda_array_interface__(self):
            raise AttributeError("only defined for GPU buffers")

    assert devices.device_for("auto", AsInJax()) == "cpu"


@pytest.mark.parametrize(("offset", "strides"), [(4, (16, 8)), (0, (20, 8)), (40, (-20, 8))])
def test_unaligned_arrays_are_refused(offset, strides):
    X = asarray(np.ndarray((3, 2), np.float64, np.zeros(16), offset, strides))
    with pytest.raises(ValueError, match="multiples of 8 bytes"):
        devices.as_cupy(X)


def test_reversed_and_repeated_rows_are_read_in_place():
    X = np.zeros((3, 2))
    for view in X[::-1, ::-1], np.broadcast_to(X[0], (5, 2)), X[:1, 1:]:
        assert np.shares_memory(devices.as_cupy(asarray(view)), X)
