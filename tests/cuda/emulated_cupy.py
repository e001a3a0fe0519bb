"""As much of CuPy as the launchers use, on NumPy and g++. Like CuPy, it refuses to mix in host arrays."""

import contextlib
import ctypes
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_GXX = [
    "g++",
    "-std=c++17",
    "-O1",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
]
_one_launch_at_a_time = threading.Lock()


def _unwrap(value):
    if type(value) is np.ndarray and value.ndim:
        raise TypeError("a host array met a device array")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value.view(np.ndarray) if isinstance(value, ndarray) else value


def _wrap(value):
    return value.view(ndarray) if isinstance(value, np.ndarray) else value


class ndarray(np.ndarray):
    device = SimpleNamespace(id=0)

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _wrap(getattr(ufunc, method)(*_unwrap(inputs), **{k: _unwrap(v) for k, v in options.items()}))

    def __setitem__(self, index, value):
        _unwrap(self)[index] = _unwrap(value)

    def set(self, host):
        assert (type(host), host.dtype, host.shape) == (np.ndarray, self.dtype, self.shape)
        _unwrap(self)[...] = host

    def get(self, out=None):
        return _unwrap(self).copy() if out is None else np.positive(_unwrap(self), out=out)


def __getattr__(name):
    function = getattr(np, name)
    return lambda *arguments, **options: _wrap(function(*_unwrap(arguments), **options))


def asarray(values, dtype=None):
    return _wrap(np.asarray(values, dtype))


def asnumpy(array):
    return np.array(array)


def empty(shape, dtype=float):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 0x5B  # so that reading what was never written shows
    return _wrap(array)


class _Context(contextlib.AbstractContextManager):
    """Stands for a device and for a stream."""

    id = 0
    attributes = {"MaxSharedMemoryPerBlockOptin": 2**17, "MultiProcessorCount": 3}  # noqa: RUF012

    def __init__(self, *arguments, **options):
        pass

    def __exit__(self, *error):
        pass

    def synchronize(self):
        pass


cuda = SimpleNamespace(
    Device=_Context,
    Stream=_Context,
    get_current_stream=_Context,
    alloc_pinned_memory=bytearray,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
)


def _by_value(argument):
    if argument is None or isinstance(argument, ndarray):
        return ctypes.c_void_p(None if argument is None else argument.ctypes.data)
    if isinstance(argument, np.ndarray):
        assert argument.size == 1
        return (ctypes.c_char * argument.nbytes).from_buffer_copy(argument)
    return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(argument)


class RawModule:
    def __init__(self, code, options):
        for name in re.findall(r"^KERNEL (?:__launch_bounds__\(.*?\) )?(\w+)", code, re.MULTILINE):
            code += f"""extern "C" int launch_{name}(int b, int t, int s, int c, void** a, int* n) {{
                return emulator::launch({name}, b, t, s, c, a, n); }}\n"""
        header = Path(__file__).with_name("emulator.h")
        with tempfile.TemporaryDirectory() as folder:
            command = [
                *_GXX,
                "-U_FORTIFY_SOURCE",
                "-include",
                header,
                "-x",
                "c++",
                "-",
                "-o",
                f"{folder}/k.so",
            ]
            subprocess.run(command, input=code, text=True, check=True)
            self._library = ctypes.CDLL(f"{folder}/k.so")

    def get_function(self, name):
        def kernel(grid, block, arguments, shared_bytes, stream, together):
            values = [_by_value(argument) for argument in arguments]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            sizes = (ctypes.c_int * (len(values) + 1))(*map(ctypes.sizeof, values))
            with _one_launch_at_a_time:
                status = self._library[f"launch_{name}"](
                    *grid, *block, shared_bytes, together, pointers, sizes
                )
            assert status == 0, f"{name}: " + ("wrong arguments" if status == 1 else "deadlock")

        return SimpleNamespace(kernel=kernel)
