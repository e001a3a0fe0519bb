"""Finds a kind by its name in a file, or by its class. Only what is listed here is built without trust."""

import enum
import functools
import importlib
from typing import Any

import numpy as np

from ..swap.subclasses import OnSklearn
from . import arrays, own_kinds, sklearn_kinds, values
from .kind import Kind
from .requirements import require

_ALWAYS = arrays.KINDS | values.KINDS | sklearn_kinds.KINDS | own_kinds.KINDS
# By the first word of a name, or of a class's module. Their libraries are optional.
_ON_DEMAND = {"pandas": "pandas_kinds", "torch": "torch_kinds", "neural": "torch_kinds"}
_BY_BASE = {np.generic: "scalar", np.dtype: "dtype", np.memmap: "array", enum.Enum: "member"}
_TYPES = (
    *(bool, int, float, str, object, np.bool_, np.float16, np.float32, np.float64),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
)
_CONSTANTS = own_kinds.FUNCTIONS | {f"{kind.__module__}.{kind.__name__}": kind for kind in _TYPES}


def _module(word: str) -> Any:
    return importlib.import_module(f".{_ON_DEMAND[word]}", __package__)


def _table(word: str) -> dict[str, Kind]:
    return _module(word).KINDS if word in _ON_DEMAND else _ALWAYS


def _constants(word: str) -> dict[str, Any]:
    return _module(word).FUNCTIONS if word in ("torch", "neural") else _CONSTANTS


def _word_of(value: Any) -> str:
    return str(getattr(value, "__module__", "")).replace("fastboost.neural", "neural").partition(".")[0]


def kind_named(name: str) -> Kind:
    table = _table(name.partition(".")[0])
    require(name in table, f"It holds a {name!r}, which this release does not know")
    return table[name]


def _listed_name(of: type) -> str | None:
    return next((name for name, kind in _table(_word_of(of)).items() if kind.type is of), None)


@functools.lru_cache(maxsize=1024)
def name_of(of: type) -> str | None:
    """Of the kind that stores instances of this class. None if they are foreign."""
    if (name := _listed_name(of)) or issubclass(of, OnSklearn):
        return name
    for base in of.__mro__:
        if base in _BY_BASE:
            return _BY_BASE[base]
        if (name := _listed_name(base)) and kind_named(name).has_subclasses:
            return name
    return None


def constant_name(value: Any) -> str | None:
    """Of a class or function that is itself a value, such as a tree's class or a dtype."""
    if isinstance(value, type) and _is_inert(value) and (name := _listed_name(value)):
        return name
    return next((name for name, constant in _constants(_word_of(value)).items() if constant is value), None)


def constant_named(name: str) -> Any:
    if name in (constants := _constants(name.partition(".")[0])):
        return constants[name]
    require(_is_inert(of := kind_named(name).type), f"The class {name!r} cannot be a value")
    return of


def _is_inert(of: type) -> bool:
    """Whether calling it makes nothing that has to be checked."""
    return hasattr(of, "get_params") or hasattr(of, "get_n_splits")
