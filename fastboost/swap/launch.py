"""Start a program as the interpreter itself would, so that it cannot tell the difference."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any, NoReturn

_USAGE = """\
usage: python -m fastboost (script.py | -m module | -c code) [argument ...]

Runs a program with fastboost's estimators in place of scikit-learn's."""
# What `python -m` calls. Unlike runpy's public functions, it leaves the program as `__main__` for its
# threads and exit handlers.
_run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


def main(prepare: Callable[[], None]) -> None:
    """Run the program that the command line names, after `prepare`."""
    target, *arguments = sys.argv[1:] or _refuse(_USAGE)
    if target in ("-h", "--help"):
        print(_USAGE)
        return
    if target.startswith("-") and not (target in ("-m", "-c") and arguments):
        _refuse(_USAGE)
    prepare()
    # What a spawned child sends back names the program's classes by the second name.
    program = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    vars(program).update(__builtins__=builtins, __annotations__={})
    try:
        _run(target, arguments, vars(program))
    except SystemExit:
        raise
    except BaseException as error:
        _report_from(error.__traceback__)
        raise


def _run(target: str, arguments: list[str], names: dict[str, Any]) -> None:
    path = os.path.join(os.getcwd(), target)
    sys.argv[:] = target, *arguments[target.startswith("-") :]
    if target == "-m":
        _run_as_main(arguments[0])
    elif target == "-c":
        _search_first("")
        exec(compile(arguments[0], "<string>", "exec"), names)
    elif pkgutil.get_importer(path):  # a folder or a zip file
        sys.path[: not sys.flags.safe_path] = [path]
        _run_as_main("__main__", alter_argv=False)
    else:
        _search_first(os.path.dirname(os.path.realpath(path)))
        names.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        exec(compile(_source(path), path, "exec"), names)


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _source(path: str) -> bytes:
    try:
        with open(path, "rb") as script:
            return script.read()
    except OSError as error:
        _refuse(f"{sys.executable}: can't open file {path!r}: [Errno {error.errno}] {error.strerror}")


def _report_from(traceback: TracebackType | None) -> None:
    """The interpreter still reports the error and sets the exit status, but without our frames."""
    while traceback and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    report = sys.excepthook

    def report_once(kind: type[BaseException], error: BaseException, _: Any) -> None:
        sys.excepthook = report
        report(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = report_once


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)
