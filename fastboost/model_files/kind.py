"""How the objects of one class become named fields, and back."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ..sklearn_adapter import CALLBACK_ATTRIBUTES
from .requirements import require

Fields = dict[str, Any]


def _unchecked(built: Any) -> None: ...


class Kind(NamedTuple):
    """`check` raises if a kernel could be led astray by what was built."""

    type: Any
    fields_of: Callable[[Any], Fields]
    build: Callable[[Any, Fields], Any]  # of the class, which may be a program's subclass, and the fields
    check: Callable[[Any], None] = _unchecked
    has_subclasses: bool = False


def _call(kind: Any, fields: Fields) -> Any:
    return kind(**fields)


def by_arguments(kind: Any, names: str, check: Any = _unchecked) -> Kind:
    """Its constructor takes these attributes, by position."""
    listed = names.split()
    return Kind(
        kind,
        lambda value: {name: getattr(value, name) for name in listed},
        lambda _, fields: kind(*(fields[name] for name in listed)),
        check,
    )


def by_reduction(kind: Any, names: str, check: Any = _unchecked) -> Kind:
    """These name the arguments that its `__reduce__` gives. Any that it leaves out are None."""
    listed = names.split()

    def fields_of(value: Any) -> Fields:
        arguments = value.__reduce__()[1]
        return dict(zip(listed, (*arguments, *[None] * (len(listed) - len(arguments))), strict=True))

    return by_arguments(kind, names, check)._replace(fields_of=fields_of)


def by_fields(kind: Any, check: Any = _unchecked) -> Kind:
    """A named tuple."""
    return Kind(kind, operator.methodcaller("_asdict"), _call, check)


def by_name(kind: Any) -> Kind:
    """An enumeration, whose numbers may change."""
    return Kind(kind, lambda member: {"name": member.name}, lambda _, fields: kind[fields["name"]])


def by_attributes(kind: Any, check: Any = _unchecked, has_subclasses: bool = False) -> Kind:
    """All that an object holds, less its caches and callbacks."""
    return Kind(kind, _attributes_of, _with_attributes, check, has_subclasses)


def made(kind: Any, fields_of: Callable[[Any], Fields], make: Callable[..., Any]) -> Kind:
    """`make` takes the fields as keywords."""
    return Kind(kind, fields_of, lambda _, fields: make(**fields))


@functools.cache
def _names_of(kind: type, is_wanted: Callable[[Any], bool]) -> frozenset[str]:
    return frozenset(name for name in dir(kind) if is_wanted(inspect.getattr_static(kind, name, None)))


def _is_cache(attribute: Any) -> bool:
    return isinstance(attribute, functools.cached_property)


def _is_code(attribute: Any) -> bool:
    return callable(attribute) or _is_cache(attribute)


def _attributes_of(value: Any) -> Fields:
    state, caches = value.__getstate__() or {}, _names_of(value.__class__, _is_cache)
    return {
        name: held for name, held in state.items() if name not in caches and name not in CALLBACK_ATTRIBUTES
    }


def _with_attributes(kind: Any, fields: Fields) -> Any:
    hidden = sorted(_names_of(kind, _is_code).intersection(fields))
    require(not hidden, f"Its attributes {hidden} would hide methods")
    built = object.__new__(kind)
    if hasattr(kind, "_stand_in"):  # a patched program's subclass, which ran on our engine
        built._is_ours = True
    if hasattr(kind, "__setstate__"):
        built.__setstate__(fields)
    else:
        vars(built).update(fields)
    return built
