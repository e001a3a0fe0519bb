"""As much of CuPy as the product uses, on NumPy and g++.

Like CuPy's, its arrays are not NumPy's, do not mix with them and never become them unasked.
"""

import contextlib
import ctypes
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from builds import kept

_GXX = [
    "g++",
    "-std=c++17",
    "-O1",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-U_FORTIFY_SOURCE",
]
_GXX_VERSION = subprocess.check_output(["g++", "--version"])
_HEADERS = {path.name: path.read_text() for path in Path(__file__).parent.glob("*.h")}
_one_launch_at_a_time = threading.Lock()
# Of NumPy's functions, array members and keywords: some that CuPy 14 lacks.
_LACKING = {"block", "errstate", "geomspace", "insert", "nanquantile", "spacing", "unstack", "vecdot"}
_LACKING |= {"ctypes", "getfield", "resize", "setflags", "count", "initial", "mode", "stable"}


def _unwrap(value, allows_host=False):
    if isinstance(value, np.ndarray) and value.ndim and not allows_host:
        raise TypeError("a host array met a device array")
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, allows_host) for item in value)
    if isinstance(value, slice):
        return slice(*(None if end is None else int(end) for end in value.__reduce__()[1]))
    return value._values if isinstance(value, ndarray) else value


def _wrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_wrap, value)) if type(value) in (list, tuple) else tuple(map(_wrap, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function, allows_host=False):
    def call(*arguments, **options):
        assert not (_LACKING | {"where"}) & options.keys(), f"CuPy lacks one of {list(options)}"
        options = {name: _unwrap(value) for name, value in options.items()}
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(arguments, allows_host), **options))

    return call


class _Context(contextlib.AbstractContextManager):
    """Stands for a device and for a stream."""

    id = 0
    mem_info = 2**30, 2**31
    attributes = {"MaxSharedMemoryPerBlockOptin": 2**17, "MultiProcessorCount": 3}  # noqa: RUF012

    def __init__(self, *arguments, **options):
        pass

    def __exit__(self, *error):
        pass

    def synchronize(self):
        pass


class ndarray:
    __cuda_array_interface__ = __hash__ = None
    device = _Context()

    def __init__(self, values):
        assert values.dtype.kind in "biuf", f"CuPy has no arrays of {values.dtype}"
        self._values = values

    def __getattr__(self, name):
        if name in _LACKING or name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._values, name)
        if name in ("tolist", "tobytes", "item"):
            return lambda: member()
        return _on_device(member, allows_host=name == "take") if callable(member) else _wrap(member)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _on_device(getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        return __getattr__(function.__name__)(*arguments, **options)

    def __getitem__(self, index):
        index = _unwrap(index if isinstance(index, tuple) else (index,), allows_host=True)
        part = self._values[index]
        return ndarray(part if isinstance(part, np.ndarray) else self._values[*index, ...])

    def __setitem__(self, index, value):
        self._values[_unwrap(index, allows_host=True)] = _unwrap(value)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __reduce__(self):
        raise TypeError("a device array was pickled")

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    def set(self, host):
        assert (type(host), host.dtype, host.shape) == (np.ndarray, self.dtype, self.shape)
        assert self.flags.forc
        self._values[...] = host

    def get(self, out=None):
        if out is None:
            return self._values.copy()
        np.copyto(out, self._values, casting="no")
        return out


for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split():  # noqa: SIM905
    for _form in f"__{_name}__", f"__r{_name}__", f"__i{_name}__":
        setattr(ndarray, _form, _on_device(getattr(np.ndarray, _form)))
for _name in "lt le eq ne gt ge neg abs invert len bool int float repr".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _on_device(getattr(np.ndarray, f"__{_name}__")))


def __getattr__(name):
    if name in _LACKING or name.startswith("_"):
        raise AttributeError(name)
    member = getattr(np, name)
    if isinstance(member, type) or not callable(member):
        return member
    function = _on_device(member)
    for method in ("at", "reduce", "reduceat", "accumulate") if isinstance(member, np.ufunc) else ():
        setattr(function, method, _on_device(getattr(member, method)))
    return function


array = _on_device(np.array, allows_host=True)


def asarray(values, dtype=None, order=None):
    convert = _on_device(np.asarray) if isinstance(values, ndarray) else array
    return convert(values, dtype, order=order or "K")


def from_dlpack(tensor):
    assert not tensor.requires_grad
    return ndarray(tensor.numpy())


def asnumpy(values):
    return values.get() if isinstance(values, ndarray) else np.asarray(values)


def empty(shape, dtype=float):
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = 0x5B  # so that reading what was never written shows
    return ndarray(values)


cuda = SimpleNamespace(
    Device=_Context,
    Stream=_Context,
    get_current_stream=_Context,
    alloc_pinned_memory=bytearray,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
)


def _owner(values):
    base = values.obj if isinstance(values, memoryview) else getattr(values, "base", None)
    return values if base is None else _owner(base)


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0, get_limit=lambda: 0)


def _by_value(argument):
    """A Python integer goes as 8 bytes, but a bool or a NumPy number as its own size."""
    assert argument is not None, "not every CuPy passes None as a null pointer"
    if isinstance(argument, ndarray):
        return ctypes.c_void_p(argument.data.ptr)
    assert type(argument) in (int, float, bool) or argument.size == 1
    for name, value in getattr(_owner(argument), "__dict__", {}).items():  # a record's pointers
        is_on_host = isinstance(value, np.ndarray) and not isinstance(_owner(value), bytearray)
        assert not is_on_host, f"{name} points to host memory that is not pinned"
    raw = np.asarray(argument).tobytes()
    return ctypes.create_string_buffer(raw, len(raw))


@kept
def _compiled(code, command, headers, version):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {**headers, "k.cpp": code}.items():
            Path(folder, name).write_text(text)
        subprocess.run([*command, "-include", "emulator.h", "k.cpp", "-o", "k.so"], cwd=folder, check=True)
        return Path(folder, "k.so").read_bytes()


class RawModule:
    def __init__(self, code, options):
        for name in re.findall(r"^KERNEL (?:__launch_bounds__\(.*?\) )?(\w+)", code, re.MULTILINE):
            code += f"""extern "C" int launch_{name}(int b, int t, int s, int c, void** a, int* n) {{
                return emulator::launch({name}, b, t, s, c, a, n); }}\n"""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "k.so").write_bytes(_compiled(code, _GXX, _HEADERS, _GXX_VERSION))
            self._library = ctypes.CDLL(f"{folder}/k.so")

    def get_function(self, name):
        def kernel(grid, block, arguments, shared_bytes, stream, together):
            assert grid[0] > 0 and 0 < block[0] <= 1024, f"{name}: {grid} blocks of {block}"
            assert shared_bytes <= _Context.attributes["MaxSharedMemoryPerBlockOptin"]
            values = [_by_value(argument) for argument in arguments]
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            sizes = (ctypes.c_int * (len(values) + 1))(*map(ctypes.sizeof, values))
            with _one_launch_at_a_time:
                status = self._library[f"launch_{name}"](
                    *grid, *block, shared_bytes, together, pointers, sizes
                )
            assert status == 0, f"{name}: " + ("wrong arguments" if status == 1 else "deadlock")

        return SimpleNamespace(kernel=kernel)
