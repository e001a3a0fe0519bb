"""The two ways in: `to_onnx`, and skl2onnx, which learns of our classes as soon as both are imported."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any, X: Any = None) -> "onnx.ModelProto":
    """Export a fitted tree model, or a pipeline that ends in one, to ONNX.

    Parameters
    ----------
    model : estimator or Pipeline
        Boosting, a tree, a forest, or AdaBoost, bagging or EasyEnsemble over trees. A pipeline's other
        steps are converted by skl2onnx.
    X : array or DataFrame, default=None
        Example rows, of which only the layout and dtypes count: an array makes one input, and a DataFrame
        one of shape (n_samples, 1) for each column. A pipeline's steps then round as they do on such rows.
        None makes one float64 input, "X", or if some
        categories are text, a float64 or string input for each column.

    Returns
    -------
    onnx.ModelProto
        Its outputs are "label" and "probabilities", or for a regressor "variable", (n_samples, n_outputs).

    Raises
    ------
    ValueError
        If ONNX cannot express the model, or the file would pass its limit of 2 GB.
    """
    try:
        from .whole import export

        return export(model, X)
    except ModuleNotFoundError as error:
        if error.name not in ("onnx", "skl2onnx"):
            raise
        message = f'to_onnx needs {error.name}. Install the onnx extra: pip install ".[onnx]"'
        raise ModuleNotFoundError(message, name=error.name) from error


def _register() -> None:
    importlib.import_module(".converters", __package__)


class _AfterSkl2onnx:
    """Waits for skl2onnx to be imported, which is too slow to do for every program."""

    _is_searching = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "skl2onnx" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # an archive's loader serves all its modules
                    _register()

            spec.loader.exec_module = execute_and_register
        return spec


def register_with_skl2onnx() -> None:
    if sys.modules.get("skl2onnx"):
        _register()
    else:
        sys.meta_path.insert(0, _AfterSkl2onnx())
