"""The estimators' kernels as checked functions on NumPy or CuPy arrays, to build algorithms from.

A function runs where its first array lies, and returns its arrays there. Trees are always host arrays.
"""

from fastboost_kernels.forest import Forest

from .rows import adaboost_update, gradients, nearest_neighbors
from .trees import Binned, Histograms, Split, bin_features, build_histograms, find_split, grow_tree, predict

__all__ = [
    "Binned",
    "Forest",
    "Histograms",
    "Split",
    "adaboost_update",
    "bin_features",
    "build_histograms",
    "find_split",
    "gradients",
    "grow_tree",
    "nearest_neighbors",
    "predict",
]
