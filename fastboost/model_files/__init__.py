"""Model files: versioned, checked, and opened without running code."""

import os
from collections.abc import Iterable
from typing import Any

from .errors import ModelFileError, UnsavableError, UntrustedTypesError

__all__ = ["ModelFileError", "UnsavableError", "UntrustedTypesError", "load", "save"]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that `load` opens, in this release and in later ones.

    The file is replaced in one step: if saving fails or is cut short, the earlier one is left whole.

    Parameters
    ----------
    model : estimator
        Fitted or not. It may hold other libraries' estimators, or be held by one, such as a pipeline.
    path : str or path-like
        A symbolic link is followed, and a file that is already there keeps its permissions.

    Raises
    ------
    UnsavableError
        If some part, such as a lambda, could not be restored. Nothing is written.
    """
    from . import container, writing

    path = os.fsdecode(path)
    container.write(path, writing.blocks_of(model))


def load(path: str | os.PathLike[str], trusted: Iterable[Any] | None = None) -> Any:
    """Open a file that `save` wrote.

    Parameters
    ----------
    path : str or path-like
        The file.
    trusted : list of str, types or functions, default=None
        Other libraries' or your own classes and functions that the file may use, beyond those that skops
        trusts. A name is written "module.Name". Their code may run.

    Returns
    -------
    model : estimator

    Raises
    ------
    UntrustedTypesError
        If the file needs more than is trusted. Its `types` lists the names.
    ModelFileError
        If the file is truncated, altered, inconsistent or from a newer release.
    """
    from . import container, foreign, reading

    path, names = os.fsdecode(path), foreign.names_of(trusted)
    version, blocks = container.read(path)
    try:
        return reading.model_of(blocks, version, names)
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:
        raise ModelFileError(f"{path!r} does not hold a usable model: {reading.reason(error)}") from error
