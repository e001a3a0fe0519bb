"""The full text of a `.cu` file: constants and structs from their Python definitions, then its includes."""

import importlib
import re
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from .. import bins, forest, rules, tables
from ..boosting import LossKind
from ..prediction import Link
from ..records import Record, fields_of
from . import state

FOLDER = Path(__file__).parent
OPTIONS = ("--std=c++17", "--fmad=false")  # a fused multiply-add would round differently from the CPU


class Shape(NamedTuple):
    """What the grower's blocks look like on one GPU."""

    threads: int
    tile: int  # features whose histograms a block holds in shared memory

    @property
    def shared_bytes(self) -> int:
        return 16 * 256 * self.tile


_C_TYPES = {int: "i64", float: "double", np.float64: "double", np.float32: "float"}
_C_TYPES |= {np.int64: "i64", np.int32: "int", np.int16: "short", np.int8: "signed char"}
_C_TYPES |= {np.uint64: "u64", np.uint32: "unsigned", np.uint16: "unsigned short", np.uint8: "unsigned char"}


def _c_type(annotation: Any) -> str:
    if items := get_args(annotation):
        return f"{_c_type(items[0])}*"
    return _C_TYPES.get(annotation) or annotation.__name__


def _prelude(shape: Shape, declared: tuple[Any, ...]) -> str:
    """An enumeration's members are named like RAW_LINK. A module gives its constants and its own records."""
    constants: dict[str, Any] = {"THREADS": shape.threads, "TILE": shape.tile}
    lines = ["typedef long long i64;", "typedef unsigned long long u64;"]
    for item in declared:
        if isinstance(item, type) and issubclass(item, IntEnum):
            suffix = item.__name__.removesuffix("Kind").upper()
            constants |= {f"{member.name}_{suffix}": member.value for member in item}
            continue
        for name, value in vars(item).items():
            if name.isupper() and type(value) in (int, float):
                constants[name] = value
            elif Record in getattr(value, "__bases__", ()) and value.__module__ == item.__name__:
                fields = " ".join(f"{_c_type(kind)} {field};" for field, kind in fields_of(value).items())
                lines.append(f"struct {name} {{ {fields} }};")
    return "\n".join(lines + [f"#define {name} ({value!r})" for name, value in constants.items()]) + "\n"


def source_of(file_name: str, shape: Shape) -> str:
    """Includes are pasted in, so that CuPy's cache sees a change to any of them.

    A file in a subfolder also sees what that folder's `state.DECLARED` lists.
    """
    seen = set()

    def paste(path: Path) -> str:
        if (path := path.resolve()) in seen:
            return ""
        seen.add(path)
        text = path.read_text(encoding="utf-8")
        return re.sub(r'#include "(.+)"', lambda include: paste(path.parent / include[1]), text)

    declared: tuple[Any, ...] = (LossKind, Link, forest, tables, bins, rules, state)
    if folder := file_name.rpartition("/")[0]:
        declared += importlib.import_module(f"{__package__}.{folder}.state").DECLARED
    return _prelude(shape, declared) + paste(FOLDER / file_name)
