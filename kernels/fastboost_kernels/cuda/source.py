"""The full text of a `.cu` file: constants and structs from their Python definitions, then its includes."""

import re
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


_C_TYPES = {int: "i64", float: "double", np.float64: "double", np.int64: "i64", np.int32: "int"}
_C_TYPES |= {np.int8: "signed char", np.uint8: "unsigned char"}


def _c_type(annotation: Any) -> str:
    if items := get_args(annotation):
        return f"{_c_type(items[0])}*"
    return _C_TYPES.get(annotation) or annotation.__name__


def _prelude(shape: Shape) -> str:
    constants: dict[str, Any] = {"THREADS": shape.threads, "TILE": shape.tile}
    constants |= {f"{kind.name}_LOSS": kind.value for kind in LossKind}
    constants |= {f"{link.name}_LINK": link.value for link in Link}
    lines = ["typedef long long i64;", "typedef unsigned long long u64;"]
    for module in forest, tables, bins, rules, state:
        for name, value in vars(module).items():
            if name.isupper() and type(value) in (int, float):
                constants[name] = value
            elif Record in getattr(value, "__bases__", ()) and value.__module__ == module.__name__:
                fields = " ".join(f"{_c_type(kind)} {field};" for field, kind in fields_of(value).items())
                lines.append(f"struct {name} {{ {fields} }};")
    return "\n".join(lines + [f"#define {name} ({value!r})" for name, value in constants.items()]) + "\n"


def source_of(file_name: str, shape: Shape) -> str:
    """Includes are pasted in, so that CuPy's cache sees a change to any of them."""
    seen = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (FOLDER / name).read_text(encoding="utf-8")
        return re.sub(r'#include "(.+)"', lambda include: paste(include[1]), text)

    return _prelude(shape) + paste(file_name)
