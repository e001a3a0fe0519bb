"""A program's own subclasses of the patched names.

The same source gives a class one base when patched and another when not, but a pickle names only the
subclass. So a model that is opened under the other base gets a twin class, with the engine that fitted it.
"""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator

from .classes import REPLACED

_ON_SKLEARN = "OnSklearn"
_OF_EVERY_CLASS = {"__dict__", "__weakref__", "__doc__", "__module__", "__init_subclass__", "__annotations__"}


def adapt_subclass(kind: Any, /, **options: Any) -> None:
    """The `__init_subclass__` of our classes while they are patched in."""
    stand_ins = [base for base in kind.__mro__ if base in REPLACED]
    ours = stand_ins[0]
    is_programs = ours in kind.__bases__ or issubclass(kind, Portable)
    if is_programs and not kind.__module__.startswith("fastboost.") and "_written_as" not in vars(kind):
        if not issubclass(kind, OnSklearn) and (private := _private_methods_used(kind, ours)):
            warnings.warn(
                f"{kind.__name__} overrides or calls the private {', '.join(sorted(private))}, "
                "so it runs on scikit-learn's engine and not on fastboost's.",
                stacklevel=3,
            )
            _insert_base(kind, _on_sklearn(ours), ours)
        elif not issubclass(kind, Portable):
            _insert_base(kind, _portable(ours), ours)
        if "__setstate__" in vars(kind):  # which need not call ours
            kind.__setstate__ = _on_fitting_engine(kind.__setstate__)
    super(stand_ins[-1], kind).__init_subclass__(**options)


def _insert_base(kind: type, base: type, ours: type) -> None:
    """After the program's own classes, and before ours."""
    bases = list(kind.__bases__)
    last = max(at for at, one in enumerate(bases) if issubclass(one, ours))
    bases.insert(last + (bases[last] is not ours), base)
    kind.__bases__ = tuple(bases)


def _private_methods_used(kind: type, ours: type) -> set[str]:
    """Those that `kind` defines or calls: steps that our engine never runs, or names that it needs."""
    names: set[str] = set()
    for base in kind.__mro__[: kind.__mro__.index(ours)]:
        for name, value in vars(base).items():
            names |= {name, *(value.__code__.co_names if inspect.isfunction(value) else ())}
    private = {name for name in names - set(dir(BaseEstimator)) if name[0] == "_" and name[-1] != "_"}
    return {name for name in private for one in (ours, REPLACED[ours]) if callable(getattr(one, name, None))}


def _on_fitting_engine(set_state: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """A fitted state that did not come by way of `_blank` is scikit-learn's."""

    def settle_and_set(model: Any, state: Any) -> None:
        is_settled = "_is_ours" in vars(model) or isinstance(model, OnSklearn)
        if not is_settled and isinstance(state, dict) and any(name.endswith("_") for name in state):
            model.__class__ = _twin(model.__class__, _on_sklearn(model._stand_in))
        set_state(model, state)
        vars(model).pop("_is_ours", None)

    return settle_and_set


class Portable:
    """Lets a subclass's pickles pass between patched and unpatched programs."""

    _stand_in: type

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced = super().__reduce_ex__(max(protocol, 2))
        if type(self).__reduce__ is not object.__reduce__:  # the program has its own way
            return reduced
        kind = vars(type(self)).get("_written_as", type(self))
        if isinstance(self, OnSklearn):
            return object.__new__, (kind,), *reduced[2:]
        return _blank, (kind, self._stand_in), *reduced[2:]

    @_on_fitting_engine
    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[misc]


class OnSklearn:
    """Marks a subclass of ours in which all that we override is scikit-learn's again."""


class _Absent:
    """Hides an inherited attribute, but not an instance's own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")


def _blank(kind: Any, ours: type) -> Any:
    """What a pickle of a model on our engine starts from."""
    model: Any = object.__new__(kind if issubclass(kind, Portable) else _twin(kind, _portable(ours)))
    model._is_ours = True
    return model


@functools.cache
def _twin(kind: Any, engine: type) -> type:
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "__doc__": kind.__doc__}
    if "__setstate__" in vars(kind):
        names["__setstate__"] = _on_fitting_engine(kind.__setstate__)
    return type(kind)(kind.__name__, (kind, engine), names | {"_written_as": kind})


@functools.cache
def _portable(ours: type) -> type:
    """It has defaults for the parameters that we add, which a subclass's constructor may never set."""
    added = inspect.signature(ours).parameters.copy()
    for name in inspect.signature(REPLACED[ours]).parameters:
        del added[name]
    defaults = {name: parameter.default for name, parameter in added.items()}
    return type(ours)(ours.__name__, (Portable, ours), defaults | {"_stand_in": ours, "__module__": __name__})


@functools.cache
def _on_sklearn(ours: type) -> type:
    replaced = REPLACED[ours]
    names = {name for base in set(ours.__mro__) - set(replaced.__mro__) for name in vars(base)}
    restored = {name: inspect.getattr_static(replaced, name, _Absent()) for name in names - _OF_EVERY_CLASS}
    bases = OnSklearn, _portable(ours)
    return type(ours)(ours.__name__ + _ON_SKLEARN, bases, restored | {"__module__": __name__})


def __getattr__(name: str) -> type:
    """joblib sends a script's class to a worker whole, but its bases by name."""
    for ours in REPLACED:
        if name.removesuffix(_ON_SKLEARN) == ours.__name__:
            return _on_sklearn(ours) if name.endswith(_ON_SKLEARN) else _portable(ours)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
