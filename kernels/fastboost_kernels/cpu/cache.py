"""What Numba's cache lacks: it misses a change to a helper in another file, and reads no read-only folder."""

import contextlib
import functools
import hashlib
import importlib.util
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numba
from numba.core import caching

from .simd import CPU_FEATURES

_ROOT = Path(__file__).parent.parent
# Read on import: by the first call, an upgrade may have replaced the files.
_SOURCES = {
    ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts): path.read_text("utf-8")
    for path in [*_ROOT.glob("*.py"), *_ROOT.glob("cpu/**/*.py")]
}
_UNREADABLE = OSError, EOFError, pickle.UnpicklingError  # another user's file, or one that a crash cut short
_IMPORT = re.compile(r"from ([\w.]+) import (\([^)]*\)|.*)")


class _ContentToRead:
    """A locator for which a folder that holds the kernel already need not be writable."""

    def __init__(self, function: Any, path: str) -> None:
        super().__init__(function, path)  # type: ignore[call-arg]
        self._index = f"*.{function.__qualname__}-*.nbi"

    def ensure_cache_path(self) -> None:
        if not any(Path(self.get_cache_path()).glob(self._index)):  # type: ignore[attr-defined]
            super().ensure_cache_path()  # type: ignore[misc]


class _Files(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [  # type: ignore[misc]
        type(kind.__name__, (_ContentToRead, kind), {})  # type: ignore[misc]
        for kind in caching.CompileResultCacheImpl._locator_classes  # type: ignore[attr-defined]
    ]


class KernelCache(caching.FunctionCache):
    """Raises RuntimeError if no folder holds the kernel and none is writable."""

    _impl_class = _Files

    def __init__(self, function: Callable[..., Any]) -> None:
        function.__qualname__ = f"{function.__name__}_{_digest_of(function.__module__)}"
        super().__init__(function)

    def load_overload(self: Any, sig: Any, target_context: Any) -> Any:
        """Numba's would first spend a quarter of a second on setting up its compiler."""
        try:
            return self._load_overload(sig, target_context)
        except _UNREADABLE:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(*_UNREADABLE):  # or the disk is full
            super().save_overload(sig, data)


def writable_folder() -> str | None:
    """Where newly compiled kernels of this folder go."""
    with contextlib.suppress(RuntimeError):
        return KernelCache(lambda: None).cache_path
    return None


@functools.cache
def _digest_of(module: str) -> str:
    """Of the module, of all ours that it imports at any remove, of Numba's version and the CPU's features.

    Unlike CPUs get files of their own: two that fill a shared cache at once could swap their entries.
    """
    reached, pending = set(), {module, __name__}
    while pending:
        reached |= pending
        pending = set().union(*map(_imported_by, pending)) - reached
    contents = [_SOURCES.get(name, "") for name in sorted(reached)]
    return hashlib.sha256("".join([*contents, numba.__version__, *CPU_FEATURES]).encode()).hexdigest()[:16]


@functools.cache
def _imported_by(module: str) -> set[str]:
    names = set()
    for origin, items in _IMPORT.findall(_SOURCES.get(module, "")):
        origin = importlib.util.resolve_name(origin, module.rpartition(".")[0])
        names |= {origin, *(f"{origin}.{item}" for item in re.findall(r"\w+", items))}
    return names & _SOURCES.keys()
