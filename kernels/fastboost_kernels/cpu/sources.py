"""Numba's cache misses a change to a helper in another file, so a kernel's name carries a digest of them."""

import functools
import hashlib
import importlib.util
import re
from pathlib import Path

from .simd import CPU_FEATURES

_ROOT = Path(__file__).parent.parent
# Read on import: by the first call, an upgrade may have replaced the files.
_SOURCES = {
    ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts): path.read_text("utf-8")
    for path in [*_ROOT.glob("*.py"), *_ROOT.glob("cpu/**/*.py")]
}
_IMPORT = re.compile(r"from ([\w.]+) import (\([^)]*\)|.*)")


@functools.cache
def digest_of(module: str) -> str:
    """Of the module, of all ours that it imports at any remove, and of the CPU's features.

    Unlike CPUs get files of their own: two that fill a shared cache at once could swap their entries.
    """
    reached, pending = set(), {module, __name__}
    while pending:
        reached |= pending
        pending = set().union(*map(_imported_by, pending)) - reached
    contents = [_SOURCES.get(name, "") for name in sorted(reached)]
    return hashlib.sha256("".join([*contents, *CPU_FEATURES]).encode()).hexdigest()[:16]


@functools.cache
def _imported_by(module: str) -> set[str]:
    names = set()
    for origin, items in _IMPORT.findall(_SOURCES.get(module, "")):
        origin = importlib.util.resolve_name(origin, module.rpartition(".")[0])
        names |= {origin, *(f"{origin}.{item}" for item in re.findall(r"\w+", items))}
    return names & _SOURCES.keys()
