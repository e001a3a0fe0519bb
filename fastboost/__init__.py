"""Ensemble learning on compiled kernels, as a swap-in for scikit-learn."""

import importlib
import typing

from . import backend, diagnostics
from .adaboost.easy_ensemble import EasyEnsembleClassifier
from .adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor
from .auto.estimators import AutoEnsembleClassifier, AutoEnsembleRegressor
from .bagging.estimators import BaggingClassifier, BaggingRegressor
from .boosting.classic_estimators import GradientBoostingClassifier, GradientBoostingRegressor
from .boosting.hist_classifier import HistGradientBoostingClassifier
from .boosting.hist_regressor import HistGradientBoostingRegressor
from .boosting.least_squares import L2BoostRegressor, LogitBoostClassifier
from .combining.blending import BlendingClassifier, BlendingRegressor
from .combining.fold_ensemble import FoldEnsembleClassifier, FoldEnsembleRegressor
from .combining.gasen import GASENClassifier, GASENRegressor
from .combining.greedy import GreedyEnsembleClassifier, GreedyEnsembleRegressor
from .combining.selection import select_members
from .combining.stacking import StackingClassifier, StackingRegressor
from .combining.voting import VotingClassifier, VotingRegressor
from .devices import get_config, set_config
from .model_files import load, save
from .neighbors.supervised import KNeighborsClassifier, KNeighborsRegressor
from .neighbors.unsupervised import NearestNeighbors
from .onnx_export.entry import register_with_skl2onnx as _register_with_skl2onnx
from .onnx_export.entry import to_onnx
from .swap.patching import patch_sklearn, unpatch_sklearn
from .trees.decision_trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from .trees.random_forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from .versions import show_versions

if typing.TYPE_CHECKING:  # for editors
    from .neural import (  # noqa: F401
        AugmentedPredictor,
        DropoutEnsemble,
        FeatureFusionClassifier,
        SnapshotEnsembleClassifier,
        SnapshotEnsembleRegressor,
    )

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoEnsembleClassifier",
    "AutoEnsembleRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BlendingClassifier",
    "BlendingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "EasyEnsembleClassifier",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "FoldEnsembleClassifier",
    "FoldEnsembleRegressor",
    "GASENClassifier",
    "GASENRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "GreedyEnsembleClassifier",
    "GreedyEnsembleRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "L2BoostRegressor",
    "LogitBoostClassifier",
    "NearestNeighbors",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "StackingClassifier",
    "StackingRegressor",
    "VotingClassifier",
    "VotingRegressor",
    "backend",
    "diagnostics",
    "get_config",
    "load",
    "patch_sklearn",
    "save",
    "select_members",
    "set_config",
    "show_versions",
    "to_onnx",
    "unpatch_sklearn",
]

_register_with_skl2onnx()

# These need PyTorch, so they load on first use and are not in __all__.
_NEURAL = (
    "AugmentedPredictor",
    "DropoutEnsemble",
    "FeatureFusionClassifier",
    "SnapshotEnsembleClassifier",
    "SnapshotEnsembleRegressor",
)


def __getattr__(name: str) -> typing.Any:
    if name in _NEURAL:
        return getattr(importlib.import_module(".neural", __name__), name)
    if name == "plot":  # it needs matplotlib
        return importlib.import_module(".plot", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
