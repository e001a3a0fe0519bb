"""C structs declared as annotated classes: the state that Python shares with kernels.

A kernel takes a record as one pointer, so a call costs a microsecond however much state there is, and it
compiles several times faster than code over tuples of arrays. Every field is 8 bytes wide: an `int`, a
`float`, a `Pointer[...]`, another record (by reference) or a `Step`.
"""

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_type_hints

import numpy as np

Item = TypeVar("Item")
_store = ctypes.Structure.__setattr__
_integer_at, _OBJECT_HEADER = ctypes.c_int64.from_address, object.__basicsize__


class Pointer(Generic[Item]):
    """The address of a contiguous array. Indexing is unchecked and reads numbers as int64 or float64."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Any: ...
        def __setitem__(self, index: int, value: Any) -> None: ...
        def __add__(self, items: int) -> "Pointer[Item]": ...
        def __get__(self, record: Any, owner: Any) -> "Pointer[Item]": ...
        def __set__(self, record: Any, array: Any) -> None: ...


class Step:
    """The address of a kernel that returns an int. A step that a fit does not need is never compiled."""

    if TYPE_CHECKING:

        def __call__(self, *arguments: Any) -> int: ...


def address_of(value: Any, annotation: Any) -> int:
    """Where an array (on the host or a GPU), record or kernel lies. None is the null pointer."""
    if value is None or isinstance(value, int):
        return value or 0
    if not hasattr(value, "dtype"):
        return value.address
    if value.dtype != dtype_of(annotation.__args__[0]) or not value.flags.c_contiguous:
        raise TypeError(f"{annotation} cannot point to a {value.dtype} array with strides {value.strides}")
    return start_of(value)


def start_of(array: Any) -> int:
    if isinstance(array, np.ndarray):
        # NumPy's C ABI puts the data pointer right after the object's header. `array.ctypes` takes 1 µs.
        return _integer_at(id(array) + _OBJECT_HEADER).value
    return array.data.ptr


def lined_up(size: int, dtype: Any = np.int64, allocate: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line and shares none with another."""
    n_bytes = size * np.dtype(dtype).itemsize
    memory = allocate(n_bytes + 128, np.uint8)
    skipped = -start_of(memory) % 64
    return memory[skipped : skipped + n_bytes].view(dtype)


@functools.cache
def dtype_of(item: type) -> np.dtype:
    return np.dtype(item)


@functools.cache
def fields_of(record_class: type) -> dict[str, Any]:
    return get_type_hints(record_class)


class Record(ctypes.Structure):
    """Fields start at zero. A record keeps alive what it points to, and Python reads that back as given."""

    def set(self, **fields: Any) -> None:
        kinds, kept = fields_of(type(self)), self.__dict__  # type: ignore[arg-type]
        for name, value in fields.items():
            annotation = kinds[name]
            if annotation is int or annotation is float:
                _store(self, name, value)
            else:
                kept[name] = value
                _store(self, name + "_address", address_of(value, annotation))

    __init__ = set

    def __setattr__(self, name: str, value: Any) -> None:
        self.set(**{name: value})

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


def packer(record_class: type[Record]) -> Callable[..., bytes]:
    """The quickest way to a record's bytes: from all of its fields in order, as integers and addresses."""
    return struct.Struct(f"{len(record_class.__annotations__)}q").pack


RecordClass = TypeVar("RecordClass", bound=type[Record])


def record(record_class: RecordClass) -> RecordClass:
    """Lay out the annotated fields in order. `np.zeros(n, record_class)` makes an array of them."""
    numbers: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
    record_class._fields_ = [
        (name, numbers[kind]) if kind in numbers else (f"{name}_address", ctypes.c_int64)
        for name, kind in record_class.__annotations__.items()
    ]
    return record_class
