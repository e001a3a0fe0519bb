"""Work that is done once and kept, whatever other threads, a `fork` or Ctrl-C do meanwhile."""

import contextlib
import functools
import importlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

_loading = threading.RLock()
_building: dict[tuple[int, str | None], Any] = {}

# A child has none of the other threads, so it could never take a lock that they held.
os.register_at_fork(
    before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
)
os.register_at_fork(after_in_child=_building.clear)


class _Cached(functools.cached_property):
    """One thread builds the value and the others wait. Python's own has a lock for the class, or none."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        key, values = (id(instance), self.attrname), vars(instance)
        with _building.setdefault(key, threading.RLock()):
            try:
                if self.attrname not in values:
                    values[self.attrname] = self.func(instance)
                return values[self.attrname]
            finally:
                _building.pop(key, None)


if TYPE_CHECKING:
    cached = functools.cached_property
else:
    cached = _Cached


@contextlib.contextmanager
def loading() -> Iterator[Callable[[], None]]:
    """Around an import or a compilation, which a `fork` waits for.

    A Ctrl-C is held until the block ends, or calls what it is given. Raised just anywhere, it leaves half a
    module, or is lost in a callback of LLVM's.
    """
    handler = signal.getsignal(signal.SIGINT)
    held: list[tuple[Any, ...]] = []

    def is_main() -> bool:
        return threading.current_thread() is threading.main_thread()

    def deliver() -> None:
        if held and is_main() and callable(handler):
            handler(*held.pop())

    with _loading:
        if holds := is_main() and callable(handler):
            signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
        try:
            yield deliver
        finally:
            if holds:
                signal.signal(signal.SIGINT, handler)
                deliver()


@functools.cache
def imported(name: str) -> ModuleType:
    with loading():
        return importlib.import_module(name)
