"""scikit-learn's tree parameters, as the grower takes them."""

import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np

from fastboost_kernels.boosting import MAX_ROWS
from fastboost_kernels.growing import Search, TreeRules
from fastboost_kernels.packed import Criterion

from ..inputs.constraints import read_monotonic
from .training import Training

_CRITERIA = {
    "gini": Criterion.GINI,
    "entropy": Criterion.ENTROPY,
    "log_loss": Criterion.ENTROPY,
    "squared_error": Criterion.SQUARED,
    "absolute_error": Criterion.ABSOLUTE,
    "poisson": Criterion.POISSON,
}


def tree_rules(tree: Any, training: Training, search: Search, n_columns: int | None = None) -> TreeRules:
    """`tree` has the parameters and `n_features_in_`. Each tree sees `n_columns`, by default all."""
    n_rows, n_columns = training.rows.table.shape[0], n_columns or training.schema.n_columns
    n_classes, criterion = tuple(map(len, training.classes)), _CRITERIA[tree.criterion]
    if criterion == Criterion.POISSON:
        _check_counts(training.rows.y, is_forest=hasattr(tree, "n_estimators"))
    min_leaf_rows = _count_rows(tree.min_samples_leaf, n_rows)
    return TreeRules(
        criterion,
        n_classes,
        search,
        max_features=min(count_features(tree.max_features, n_columns), n_columns),
        max_depth=tree.max_depth and int(min(tree.max_depth, MAX_ROWS)),
        max_leaves=tree.max_leaf_nodes and int(min(tree.max_leaf_nodes, MAX_ROWS)),
        min_split_rows=max(_count_rows(tree.min_samples_split, n_rows), 2),
        min_leaf_rows=min_leaf_rows,
        min_leaf_share=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
        monotonic=None if tree.monotonic_cst is None else _monotonic(tree, training),
        ccp_alpha=float(tree.ccp_alpha),
    )


def count_features(max_features: Any, n_columns: int) -> int:
    if max_features is None:
        return n_columns
    if isinstance(max_features, str):
        return max(int((math.sqrt if max_features == "sqrt" else math.log2)(n_columns)), 1)
    return max(int(max_features if isinstance(max_features, Integral) else max_features * n_columns), 1)


def current_criterion(criterion: Any) -> Any:
    """scikit-learn's regressors replace the deprecated name when they are constructed."""
    if not isinstance(criterion, str) or criterion != "friedman_mse":
        return criterion
    message = 'Value `"friedman_mse"` for `criterion` is deprecated. Use "squared_error", which is the same.'
    warnings.warn(message, FutureWarning, stacklevel=3)
    return "squared_error"


def _count_rows(size: Any, n_rows: int) -> int:
    return min(int(size), n_rows + 1) if isinstance(size, Integral) else math.ceil(size * n_rows)


def _check_counts(y: np.ndarray, is_forest: bool) -> None:
    """In the words of scikit-learn's trees, or of its forests."""
    if y.min() < 0:
        raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
    if y.max() == 0:
        positive = "strictly positive" if is_forest else "positive"
        raise ValueError(f"Sum of y is not {positive} which is necessary for Poisson regression.")


def _monotonic(tree: Any, training: Training) -> np.ndarray | None:
    if len(training.rows.y) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if training.classes and len(training.classes[0]) > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if not isinstance(tree.monotonic_cst, dict):
        _check_directions(np.atleast_1d(tree.monotonic_cst), training.schema.n_columns)
    return read_monotonic(tree, training.schema)


def _check_directions(given: np.ndarray, n_columns: int) -> None:
    """In the words of scikit-learn's trees, which are not those of its boosting."""
    if len(given) != n_columns:
        raise ValueError(
            f"monotonic_cst has shape {len(given)} but the input data X has {n_columns} features."
        )
    if not set(given.ravel().tolist()) <= {-1, 0, 1}:
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1. Got {given}.")
