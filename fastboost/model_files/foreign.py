"""Other libraries' objects, and a program's own, go through skops. Ours are lifted out of them first."""

import contextvars
import copy
import io
import pickle
import zipfile
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..sklearn_adapter import CALLBACK_ATTRIBUTES
from . import own_kinds
from .catalogue import name_of
from .requirements import require

_parts: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("parts")
_LEFT_TO_SKOPS = "builtins", "collections", "functools", "numpy", "scipy.sparse"


class Part:
    """Where a part was lifted out. skops restores it by calling this class, which gives the part itself.

    Files hold this class's module and name.
    """

    number: int

    def __new__(cls, number: int) -> Any:
        return _parts.get()[number]

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Part, (self.number,)


class _Scan(pickle.Pickler):
    """Visits all that an object holds. It fails on a function or class that cannot be found by name."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.parts: dict[int, Any] = {}
        self.uncopied: dict[int, Any] = {}  # arrays, and what will be left out
        self.followed: dict[int, Any] = {}  # estimators that have callbacks

    def persistent_id(self, value: Any) -> int | None:
        kind: type = type(value)
        if id(value) in self.uncopied or (kind is np.ndarray and not value.dtype.hasobject):
            self.uncopied[id(value)] = value
        elif _is_lifted(value):
            self.parts[id(value)] = value
        else:
            require(kind.__name__ != "deque", "skops would empty a deque")
            for held in filter(None, map(getattr(value, "__dict__", {}).get, CALLBACK_ATTRIBUTES)):
                self.uncopied[id(held)], self.followed[id(value)] = held, value
            return None
        return 0


def _is_lifted(value: Any) -> bool:
    if type(value) is dict:  # skops makes text of keys, and reads False back as True
        return set(map(type, value)) not in (set(), {str}, {int})
    if isinstance(value, np.dtype):  # every imputer holds one, which skops distrusts
        return value.kind in "biufO"
    kind: type = type(value)
    if kind is np.ma.MaskedArray:  # a search's candidates, which may be ours
        return value.dtype.hasobject
    return not str(kind.__module__).startswith(_LEFT_TO_SKOPS) and name_of(kind) is not None


def dumped(value: Any) -> tuple[bytes, list[Any]]:
    """skops' archive, and the parts that were lifted out of it."""
    import skops.io

    is_ours = str(type(value).__module__).startswith(("fastboost.", "fastboost_kernels."))
    is_class = isinstance(value, type)  # under the patch, its metaclass may be ours
    require(is_class or not is_ours, f"A {type(value).__name__} has no place in a file")
    (scan := _Scan()).dump(value)
    if scan.parts or scan.followed:
        value = _emptied(value, scan)
    return skops.io.dumps(value), list(scan.parts.values())


def _emptied(value: Any, scan: _Scan) -> Any:
    """A copy without callbacks, and with a `Part` for each part."""
    copies = scan.uncopied.copy()
    for number, key in enumerate(scan.parts):
        copies[key] = object.__new__(Part)
        copies[key].number = number
    value = copy.deepcopy(value, copies)
    for key in scan.followed.keys() & copies.keys():
        for name in CALLBACK_ATTRIBUTES:
            vars(copies[key]).pop(name, None)
    (rest := _Scan()).dump(value)
    for kind in map(type, rest.parts.values()):  # skops would store it, and nothing would check it
        claim = f"A {kind.__name__} cannot be taken out of what holds it. Keep it in a list or a dict"
        require(name_of(kind) not in own_kinds.KINDS, claim)
    return value


def distrusted(archive: np.ndarray) -> set[str]:
    import skops.io

    data = archive.tobytes()
    with zipfile.ZipFile(io.BytesIO(data)) as opened:
        require(sum(entry.file_size for entry in opened.infolist()) <= len(data), "An archive must be plain")
    return set(skops.io.get_untrusted_types(data=data)) - names_of([Part])


def loaded(archive: np.ndarray, parts: list[Any], trusted: set[str]) -> Any:
    import skops.io

    context = contextvars.copy_context()
    context.run(_parts.set, parts)
    return context.run(skops.io.loads, archive.tobytes(), [*trusted, *names_of([Part])])


def names_of(trusted: Iterable[str | Callable[..., Any]] | None) -> set[str]:
    if trusted is None:
        return set()
    listed: Any = [trusted] if isinstance(trusted, str | type) else trusted
    try:
        return {one if isinstance(one, str) else f"{one.__module__}.{one.__name__}" for one in listed}
    except (TypeError, AttributeError):
        raise TypeError(f"trusted must be a list of names, classes or functions. Got {trusted!r}.") from None
