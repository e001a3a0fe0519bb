"""Ensembles of PyTorch networks, as scikit-learn estimators."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastboost.neural needs PyTorch. Install the torch extra: pip install '.[torch]'", name="torch"
    ) from error

from .augmentation import AugmentedPredictor
from .dropout import DropoutEnsemble
from .fusion import FeatureFusionClassifier
from .snapshots import SnapshotEnsembleClassifier, SnapshotEnsembleRegressor
from .views import fixed_crops, flips, random_crops, scales

__all__ = [
    "AugmentedPredictor",
    "DropoutEnsemble",
    "FeatureFusionClassifier",
    "SnapshotEnsembleClassifier",
    "SnapshotEnsembleRegressor",
    "fixed_crops",
    "flips",
    "random_crops",
    "scales",
]
