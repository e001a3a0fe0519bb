"""The two ways to compile a function. Neither compiles anything before it is needed."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, get_type_hints

import numba

from ..records import address_of
from .memory import numba_type
from .sources import digest_of

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


class Kernel:
    """One signature, read from the annotations, and cached on disk. A call from Python releases the GIL.

    Other kernels call it through a `Step` field, so its code is optimised once, not once for each caller.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = get_type_hints(function)
        self._result = self._parameters.pop("return")
        self.__doc__ = function.__doc__

    @functools.cached_property
    def _compiled(self) -> Any:
        self._function.__qualname__ = f"{self._function.__name__}_{digest_of(self._function.__module__)}"
        signature = numba_type(self._result)(*map(numba_type, self._parameters.values()))
        try:
            return numba.cfunc(signature, cache=True, **_OPTIONS)(self._function)
        except (RuntimeError, OSError):  # no folder for the cache is writable, or the disk is full
            return numba.cfunc(signature, **_OPTIONS)(self._function)

    def compile(self) -> None:
        """Call this before handing the kernel to other threads: only the main thread can take a Ctrl-C."""
        _ = self._compiled

    @functools.cached_property
    def address(self) -> int:
        return self._compiled.address

    @functools.cached_property
    def _foreign(self) -> Any:
        kinds = [self._result, *self._parameters.values()]
        result, *parameters = (ctypes.c_double if kind is float else ctypes.c_int64 for kind in kinds)
        return ctypes.CFUNCTYPE(None if self._result is type(None) else result, *parameters)(self.address)

    def __call__(self, *arguments: Any) -> Any:
        pairs = zip(arguments, self._parameters.values(), strict=True)
        return self._foreign(
            *[x if kind is int or kind is float else address_of(x, kind) for x, kind in pairs]
        )


def cache_folder() -> str | None:
    """Where this folder's kernels are cached, or None if nowhere is writable."""
    try:
        return numba.njit(cache_folder, cache=True).stats.cache_path
    except RuntimeError:
        return None


def kernel(function: Callable[..., Any]) -> Any:
    return Kernel(function)


def kernel_family(make: Callable[[int], Callable[..., Any]]) -> Callable[[int], Any]:
    """For a function that returns a kernel's body, in which its argument is then a constant."""

    @functools.cache
    def member(constant: int) -> Kernel:
        function = make(int(constant))
        function.__name__ = f"{make.__name__}_{int(constant)}"
        return Kernel(function)

    return member


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels only, inlined into them and specialised to its arguments' types."""
    options: dict[str, Any] = _OPTIONS | {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    dispatcher: Any = numba.njit(function, **options)
    specialise = dispatcher.get_call_template
    # Left alone, Numba compiles another copy for each constant argument.
    dispatcher.get_call_template = lambda args, kws: specialise(tuple(map(numba.types.unliteral, args)), kws)
    return dispatcher
