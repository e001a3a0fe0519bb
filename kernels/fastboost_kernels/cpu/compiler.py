"""The two ways to compile a function. Neither compiles anything before it is needed."""

import contextlib
import ctypes
import gc
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_type_hints

import numba
from numba.core import event
from numba.core.ccallback import CFunc

from ..once import cached, loading
from ..records import address_of
from .cache import KernelCache
from .memory import numba_type
from .pipelines import HelperPipeline, KernelPipeline
from .team import heed_alarms

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
KERNELS: list["Kernel"] = []  # of the modules that have been imported


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler's many short-lived objects would set off passes over all of the process's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _BetweenPasses(event.Listener):
    """Where the compiler can safely be interrupted."""

    def __init__(self, take_ctrl_c: Callable[[], None]) -> None:
        self._take_ctrl_c = take_ctrl_c

    def on_start(self, _: Any) -> None:
        self._take_ctrl_c()
        heed_alarms()

    def on_end(self, _: Any) -> None: ...


class Kernel:
    """One signature, read from the annotations, and cached on disk. A call from Python releases the GIL.

    Other kernels call it through a `Step` field, so its code is optimised once, not once for each caller.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = get_type_hints(function)
        self._result = self._parameters.pop("return")
        self.__doc__ = function.__doc__
        KERNELS.append(self)

    @cached
    def _compiled(self) -> Any:
        with loading() as take_ctrl_c, event.install_listener("numba:run_pass", _BetweenPasses(take_ctrl_c)):
            signature = tuple(map(numba_type, self._parameters.values())), numba_type(self._result)
            compiled: Any = CFunc(self._function, signature, {}, _OPTIONS, KernelPipeline)
            with contextlib.suppress(RuntimeError):
                compiled._cache = KernelCache(self._function)
            with _collector_paused():
                compiled.compile()
        return compiled

    def compile(self) -> None:
        """Call this before handing the kernel to other threads: only the main thread can take a Ctrl-C."""
        _ = self._compiled

    @cached
    def address(self) -> int:
        return self._compiled.address

    @cached
    def _foreign(self) -> Any:
        kinds = [self._result, *self._parameters.values()]
        result, *parameters = (ctypes.c_double if kind is float else ctypes.c_int64 for kind in kinds)
        return ctypes.CFUNCTYPE(None if self._result is type(None) else result, *parameters)(self.address)

    def __call__(self, *arguments: Any) -> Any:
        pairs = zip(arguments, self._parameters.values(), strict=True)
        return self._foreign(
            *[x if kind is int or kind is float else address_of(x, kind) for x, kind in pairs]
        )


def kernel(function: Callable[..., Any]) -> Any:
    return Kernel(function)


def kernel_family(constants: Iterable[int]) -> Callable[[Callable[[int], Any]], dict[int, Any]]:
    """Makes a kernel for each constant, of a function that returns a body in which it is one."""

    def member(make: Callable[[int], Any], constant: int) -> Kernel:
        function = make(constant)
        function.__name__ = f"{make.__name__}_{constant}"
        return Kernel(function)

    return lambda make: {constant: member(make, constant) for constant in constants}


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels only, inlined into them and specialised to its arguments' types."""
    options: dict[str, Any] = _OPTIONS | {
        "forceinline": True,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    dispatcher: Any = numba.njit(function, pipeline_class=HelperPipeline, **options)
    specialise = dispatcher.get_call_template
    # Left alone, Numba compiles another copy for each constant argument.
    dispatcher.get_call_template = lambda args, kws: specialise(tuple(map(numba.types.unliteral, args)), kws)
    return dispatcher
