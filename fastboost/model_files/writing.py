"""A model as blocks: a description in JSON, and then its arrays' bytes."""

import json
from typing import Any

import numpy as np

from . import foreign, reading
from .arrays import Block
from .catalogue import constant_name, kind_named, name_of
from .errors import UnsavableError
from .requirements import require
from .versions import current_version


def blocks_of(model: Any) -> list[Any]:
    """They are read back first, so that whatever `load` would refuse is refused now."""
    writer = _Writer()
    try:
        root = writer.value(model)
    except MemoryError:
        raise
    except Exception as error:
        where = "model" + "".join(writer.trail[:20])
        raise UnsavableError(f"{where} cannot be saved: {reading.reason(error)}") from error
    description = json.dumps({"objects": writer.objects, "model": root}, separators=(",", ":")).encode()
    blocks: list[Any] = [
        np.frombuffer(one, np.uint8) if type(one) is bytes else one for one in (description, *writer.blocks)
    ]
    try:
        reading.model_of(blocks, current_version(), trusted=None)
    except MemoryError:
        raise
    except Exception as error:
        raise UnsavableError(
            f"The model could not be restored from a file: {reading.reason(error)}"
        ) from error
    return blocks


class _Writer:
    """An object comes after those that it holds, and is written once however often it is held."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.blocks: list[Any] = []
        self.trail: list[str] = []  # the way from the model to the value at hand
        self._numbers: dict[int, int | None] = {}
        self._alive: list[Any] = []  # so that no id is used again

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind in reading.PLAIN:
            return value
        if kind is list:
            return self._items(value)
        if kind is tuple:
            return {"tuple": self._items(value)}
        if kind is dict:
            return {"dict": [self._items(list(value)), self._items(list(value.values()), list(value))]}
        if kind is Block:
            self.blocks.append(value.data)
            return {"block": len(self.blocks)}
        if callable(value) and (name := constant_name(value)):
            return {"constant": name}
        if id(value) not in self._numbers:
            self._numbers[id(value)] = None
            self._alive.append(value)
            self.objects.append(self._object(value))
            self._numbers[id(value)] = len(self.objects) - 1
        require(self._numbers[id(value)] is not None, "It holds itself")
        return {"object": self._numbers[id(value)]}

    def _items(self, items: Any, keys: list[Any] | None = None) -> Any:
        if reading.are_plain(items):
            return list(items)
        return [
            self._at(f"[{key!r}]", item) for key, item in zip(keys or range(len(items)), items, strict=True)
        ]

    def _at(self, step: str, value: Any) -> Any:
        if type(value) in reading.PLAIN:
            return value
        self.trail.append(step)
        written = self.value(value)
        self.trail.pop()
        return written

    def _object(self, value: Any) -> dict[str, Any]:
        if type(value).__module__ == "fastboost.dask.estimators" and value.__sklearn_is_fitted__():
            value = value.to_local()  # as in a pickle: it opens without Dask
        of: type = type(value)
        if (name := name_of(of)) is None:
            archive, parts = foreign.dumped(value)
            return {
                "kind": "skops",
                "fields": {"archive": self.value(Block(archive)), "parts": self.value(parts)},
            }
        kind = kind_named(name)
        written = {
            "kind": name,
            "fields": {key: self._at(f".{key}", held) for key, held in kind.fields_of(value).items()},
        }
        if kind.has_subclasses and of is not kind.type:
            written["class"] = self._at(".__class__", vars(of).get("_written_as", of))
        return written
