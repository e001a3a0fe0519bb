"""Ensemble learning on compiled kernels, as a swap-in for scikit-learn."""

import lazy_loader

from .onnx_export.entry import register_with_skl2onnx

# A name is imported on first use, from where `__init__.pyi` says.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
_NEED_EXTRAS = {
    *("dask", "neural", "plot", "AugmentedPredictor", "DropoutEnsemble", "FeatureFusionClassifier"),
    *("SnapshotEnsembleClassifier", "SnapshotEnsembleRegressor"),
}
__all__ = [name for name in _names if name not in _NEED_EXTRAS]


def __dir__() -> list[str]:
    return __all__


register_with_skl2onnx()
