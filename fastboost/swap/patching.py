"""Our classes under scikit-learn's public names, in this process and in those that it starts.

Pickles name the private modules that define scikit-learn's classes. Those are left alone.
"""

import functools
import importlib
import multiprocessing.spawn
import sys
from abc import ABCMeta
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, Protocol

import joblib.executor
from joblib.externals.loky.backend import spawn as loky_spawn

from .classes import HOMES, REPLACED
from .subclasses import adapt_subclass

# These build on private parts of scikit-learn's classes, or keep tables of them, so they get the real ones.
_UNPATCHED_PACKAGES = {
    "sklearn",
    "fastboost",
    "imblearn",
    "skl2onnx",
    "skops",
    "shap",
    "sklearnex",
    "daal4py",
}
_undo: list[Callable[[], None]] = []


def patch_sklearn() -> None:
    """Make `sklearn.ensemble`, `sklearn.tree` and `sklearn.neighbors` give fastboost's estimators.

    Call it before importing them: a name that is already imported keeps its class. It also holds in the
    processes that `multiprocessing` and joblib start afterwards. A second call does nothing.

    scikit-learn's other estimators, and imbalanced-learn's, go on using scikit-learn's classes.

    See Also
    --------
    unpatch_sklearn : Undoes it.
    """
    if _undo:
        return
    for ours, module in HOMES.items():
        _replace(module, ours.__name__, ours)
        _replace(ours, "__class__", _PatchedClass)
        ours.__init_subclass__ = classmethod(adapt_subclass)  # type: ignore[assignment]
        _undo.append(functools.partial(delattr, ours, "__init_subclass__"))
    for module in set(HOMES.values()):
        _replace(module, "__class__", _PatchedModule)
    for spawn in multiprocessing.spawn, loky_spawn:
        _replace(spawn, "get_preparation_data", _with_patch(spawn.get_preparation_data))
    multiprocessing.set_forkserver_preload([])  # the server would import the main script unpatched
    _retire_workers()
    _undo.append(_retire_workers)


def unpatch_sklearn() -> None:
    """Give scikit-learn's names their own classes back. Models and imported names stay as they are."""
    while _undo:
        _undo.pop()()


def _retire_workers() -> None:
    """joblib keeps its processes between calls, unless it last started them with other arguments."""
    joblib.executor._executor_args = {}


def _replace(owner: Any, name: str, value: Any) -> None:
    _undo.append(functools.partial(setattr, owner, name, getattr(owner, name)))
    setattr(owner, name, value)


class _PatchedModule(ModuleType):
    """Answers by who asks, so that the order of imports makes no difference to a library."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if isinstance(value, type) and value in REPLACED and _needs_real_classes(sys._getframe(1)):
            return REPLACED[value]
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        """joblib sends a function's modules along with it, but knows only plain ones."""
        return importlib.import_module, (self.__name__,)


class _PatchedClass(type(Protocol)):  # type: ignore[misc]
    """To a program, a model that scikit-learn fitted is still an instance of its name.

    Protocol's metaclass is an `ABCMeta`, so a subclass may mix in either kind of class.
    """

    def __instancecheck__(cls, model: Any) -> bool:
        if ABCMeta.__instancecheck__(cls, model):
            return True
        return isinstance(model, REPLACED.get(cls, ())) and not _needs_real_classes(sys._getframe(1))


def _needs_real_classes(frame: FrameType | None) -> bool:
    """The standard library asks for its caller, and a package's tests are programs like any other."""
    while frame:
        package, *modules = str(frame.f_globals.get("__name__")).split(".")
        if package not in sys.stdlib_module_names:
            return package in _UNPATCHED_PACKAGES and "tests" not in modules
        frame = frame.f_back
    return False


class _CallWhenUnpickled:
    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _with_patch(get_preparation_data: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """A new interpreter unpickles this data before it imports the main script."""

    def get(*arguments: Any, **options: Any) -> dict[str, Any]:
        data = get_preparation_data(*arguments, **options)
        find_fastboost = _CallWhenUnpickled(multiprocessing.spawn.prepare, {"sys_path": data["sys_path"]})
        return data | {"fastboost": (find_fastboost, _CallWhenUnpickled(patch_sklearn))}

    return get
