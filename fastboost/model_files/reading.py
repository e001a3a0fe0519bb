"""Blocks as a model. Each object is built from earlier ones only, and is checked before any other sees it."""

import json
from typing import Any

import numpy as np

from ..swap.classes import REPLACED
from ..swap.subclasses import _blank
from . import foreign
from .arrays import Block
from .catalogue import constant_named, kind_named, name_of
from .errors import UntrustedTypesError
from .requirements import require, require_count, require_type
from .versions import migrated

PLAIN = {type(None), bool, int, float, str}
_DEEPEST = 200  # hashing nested tuples uses the C stack, unchecked


def are_plain(items: Any) -> bool:
    return PLAIN.issuperset(map(type, items))


def reason(error: BaseException) -> str:
    return str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"


def model_of(blocks: list[np.ndarray], version: int, trusted: set[str] | None) -> Any:
    """With `trusted` None, everything is: the blocks were made by this process."""
    description = json.loads(blocks[0].tobytes())
    objects, needed = description["objects"], set()
    archives = {entry["fields"]["archive"]["block"] for entry in objects if entry["kind"] == "skops"}
    for number in archives:
        needed |= foreign.distrusted(blocks[number])
    if trusted is not None and needed - trusted:
        raise UntrustedTypesError(sorted(needed - trusted))
    reader = _Reader(blocks, version, needed, len(objects))
    for entry in objects:
        reader.add(entry)
    return reader.value(description["model"], 0)


class _Reader:
    def __init__(self, blocks: list[np.ndarray], version: int, trusted: set[str], n_objects: int) -> None:
        self._unused, self._version, self._trusted = dict(enumerate(blocks[1:], 1)), version, trusted
        # Each object, how deeply it nests, and how many objects a walk through it meets.
        self._built: list[tuple[Any, int, int]] = []
        self._depth = self._size = 0
        self._largest = n_objects**2 + 10**5  # objects that each hold the last one twice would double it

    def add(self, entry: dict[str, Any]) -> None:
        self._depth, self._size = 0, 1
        name = entry["kind"]
        fields = {
            key: held if type(held) in PLAIN else self.value(held, 1) for key, held in entry["fields"].items()
        }
        subclass = self.value(entry.get("class"), 1)
        require(self._size <= self._largest, "Its objects hold each other too many times over")
        try:
            built = self._build(name, fields, subclass)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"In a {name!r}: {reason(error)}") from error
        self._built.append((built, self._depth, self._size))

    def _build(self, name: str, fields: dict[str, Any], subclass: Any) -> Any:
        if name == "skops":
            return foreign.loaded(fields["archive"].data, fields["parts"], self._trusted)
        name, fields = migrated(name, fields, self._version)
        kind = kind_named(name)
        require(subclass is None or kind.has_subclasses, "It has no subclasses")
        built = kind.build(kind.type if subclass is None else _subclass(subclass, name), fields)
        kind.check(built)
        return built

    def value(self, written: Any, depth: int) -> Any:
        if type(written) in PLAIN:
            return written
        self._reach(depth)
        if type(written) is list:
            return written if are_plain(written) else [self.value(item, depth + 1) for item in written]
        ((tag, content),) = written.items()
        if tag == "object":
            require_count(content, "An object's number", 0, len(self._built) - 1)
            built, its_depth, its_size = self._built[content]
            self._reach(depth + its_depth)
            self._size += its_size
            return built
        if tag == "block":
            require(content in self._unused, f"Block {content} is missing, or is used twice")
            return Block(self._unused.pop(content))
        if tag == "constant":
            return constant_named(content)
        require_type(content, "A tuple's or dict's content", list)
        if tag == "tuple":
            return tuple(self.value(content, depth))
        require(tag == "dict", f"{tag!r} is not a kind of value")
        keys, items = self.value(content, depth)
        require(type(keys) is type(items) is list and self._size <= self._largest, "A dict must be two lists")
        return dict(zip(keys, items, strict=True))

    def _reach(self, depth: int) -> None:
        if depth > self._depth:
            require(depth <= _DEEPEST, f"Its values nest more than {_DEEPEST} deep")
            self._depth = depth


def _subclass(written: Any, name: str) -> type:
    """A program's own class. If it was patched when it saved and is not now, a twin on our engine."""
    require(isinstance(written, type), "class must be a class")
    ours = kind_named(name).type
    if not issubclass(written, ours) and issubclass(written, REPLACED.get(ours, ours)):
        written = type(_blank(written, ours))
    require(name_of(written) == name, f"{written.__name__} is not a subclass of {ours.__name__}")
    return written
