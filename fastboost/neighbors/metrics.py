"""What an estimator's metric parameters mean, and which metrics the kernels serve."""

import math
import warnings
from typing import Any

from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS_SPARSE

from fastboost_kernels.neighbors import Metric, Plan

_NAME_OF_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_KERNEL_METRICS = {
    **dict.fromkeys(("euclidean", "l2"), Metric.EUCLIDEAN),
    "sqeuclidean": Metric.SQUARED,
    **dict.fromkeys(("manhattan", "cityblock", "l1"), Metric.MANHATTAN),
    **dict.fromkeys(("chebyshev", "infinity"), Metric.CHEBYSHEV),
    "cosine": Metric.COSINE,
}
_TRUE_METRICS = "haversine", "seuclidean", "mahalanobis", "canberra", "minkowski", "p"
_MOST_TREE_COLUMNS = 15  # as in scikit-learn
_BRUTE_CELL, _TREE_CELL = 4096, 512  # rows. Smaller leaves cost more to reach than they save


def effective_metric(estimator: Any, is_sparse: bool) -> tuple[Any, dict[str, Any]]:
    """`effective_metric_` and `effective_metric_params_`, with scikit-learn's errors and warnings."""
    metric, parameters, algorithm = estimator.metric, dict(estimator.metric_params or {}), estimator.algorithm
    wants_tree = algorithm in ("kd_tree", "ball_tree")
    if metric == "minkowski":
        p, w = parameters.pop("p", estimator.p), parameters.pop("w", None)
        if p is None or not p > 0:
            raise ValueError(f"The Minkowski metric needs a power p above 0. Got {p!r} instead.")
        if w is None and p in _NAME_OF_POWER:
            metric = _NAME_OF_POWER[p]
        else:
            parameters |= {"p": p, "w": w}
        if p < 1 and wants_tree:
            raise ValueError(
                f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
                'To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        if p < 1:
            warnings.warn(
                "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
                "Continuing the execution with `algorithm='brute'`.",
                stacklevel=4,
            )
        if w is not None and algorithm == "kd_tree":
            raise ValueError(
                "algorithm='kd_tree' is not valid for metric='minkowski' with a weight parameter 'w'."
            )
    if is_sparse and wants_tree:
        warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=4)
    if is_sparse and isinstance(metric, str) and metric not in VALID_METRICS_SPARSE["brute"]:
        raise ValueError(
            f"Metric '{metric}' not valid for sparse input. Use {sorted(VALID_METRICS_SPARSE['brute'])}."
        )
    return metric, parameters


def plan_of(metric: str, p: float) -> Plan | None:
    """None if no kernel serves it."""
    if metric in ("minkowski", "p") and p >= 1:
        if p not in _NAME_OF_POWER:
            return Plan(Metric.MINKOWSKI, float(p))
        metric = _NAME_OF_POWER[p]
    return Plan(_KERNEL_METRICS[metric]) if metric in _KERNEL_METRICS else None


def kernel_plan(estimator: Any, metric: Any, parameters: dict[str, Any], is_sparse: bool) -> Plan | None:
    """None if the distances must come from scikit-learn."""
    if isinstance(metric, DistanceMetric) or callable(metric):
        return None
    if metric in ("minkowski", "p") and parameters.get("w") is not None:
        return None
    plan = plan_of(metric, parameters.get("p", 2))
    if plan is None or (is_sparse and plan.metric not in (Metric.EUCLIDEAN, Metric.COSINE)):
        return None
    used = ("p", "w") if metric in ("minkowski", "p") else ()
    if unused := [name for name, value in parameters.items() if name not in used and value is not None]:
        warnings.warn(
            f"The {metric} metric takes no {unused}: those metric_params are ignored.", stacklevel=5
        )
    tree_cell = min(max(int(estimator.leaf_size), _TREE_CELL), _BRUTE_CELL)
    cell_rows = {"auto": None, "brute": _BRUTE_CELL}.get(estimator.algorithm, tree_cell)
    return plan._replace(cell_rows=cell_rows)


def is_indexed_in_fit(estimator: Any, n_columns: int) -> bool:
    """Whether scikit-learn's fit would build a tree."""
    return (
        n_columns <= _MOST_TREE_COLUMNS if estimator.algorithm == "auto" else estimator.algorithm != "brute"
    )


def ball_leaf_size(estimator: Any, metric: Any, parameters: dict[str, Any], n_columns: int) -> int | None:
    """None for no ball tree. It needs the triangle inequality, which a user's function may lack."""
    if estimator.algorithm == "ball_tree" and (callable(metric) or metric == "pyfunc"):
        return estimator.leaf_size
    is_true = metric in _TRUE_METRICS and 1 <= parameters.get("p", 2) < math.inf
    return estimator.leaf_size if is_true and is_indexed_in_fit(estimator, n_columns) else None
