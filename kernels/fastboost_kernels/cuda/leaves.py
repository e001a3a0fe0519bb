"""Quantile and Huber leaves, and Huber's delta. The twin of cpu/leaves.py, on CuPy's radix sort."""

from typing import Any, NamedTuple

import cupy
import numpy as np


class Residuals(NamedTuple):
    """Of the rows that a tree was grown on."""

    values: Any
    units: Any  # their weights as integers

    @classmethod
    def of(cls, residuals: Any, weight: Any, weight_scale: float, rows: Any) -> "Residuals":
        values = residuals[rows]
        weight = cupy.ones(len(values)) if weight is None else weight[rows]
        return cls(values, cupy.maximum(cupy.rint(weight * weight_scale), 1).astype(np.int64))


def _running_sums(units: Any) -> Any:
    return cupy.concatenate([cupy.zeros(1, np.int64), cupy.cumsum(units, dtype=np.int64)])


def _quantiles(ordered: Residuals, leaves: Any, starts: Any, quantile: float) -> Any:
    """Of each leaf, whose values ascend over starts[leaf]:starts[leaf + 1]. An empty one gives anything."""
    values, through = ordered.values, _running_sums(ordered.units)
    before, last = through[starts[:-1]], cupy.maximum(starts[1:] - 1, 0)
    target = quantile * (through[starts[1:]] - before)
    n_short = cupy.diff(_running_sums(through[1:] - before[leaves] < target[leaves])[starts])
    chosen = cupy.minimum(starts[:-1] + n_short, last)
    low, following = values[chosen], values[cupy.minimum(chosen + 1, last)]
    is_tie = (through[chosen + 1] - before == target) & (following > low)
    return cupy.where(is_tie, 0.5 * low + 0.5 * following, low) + 0.0


def find_delta(residuals: Residuals, quantile: float) -> float:
    sizes = abs(residuals.values)
    if not len(sizes):
        return np.inf
    order = cupy.argsort(sizes)
    ordered = Residuals(sizes[order], residuals.units[order])
    return (
        float(_quantiles(ordered, cupy.zeros(1, np.int32), cupy.asarray([0, len(sizes)]), quantile)[0])
        or np.inf
    )


def refitted_values(residuals: Residuals, leaves: Any, n_nodes: int, quantile: float, delta: float) -> Any:
    """For each node that is a leaf: the quantile of its residuals or, with a `delta`, Huber's step."""
    if not len(leaves):
        return cupy.zeros(n_nodes)
    order = cupy.argsort(residuals.values)
    order = order[cupy.argsort(leaves[order], kind="stable")]
    ordered, leaves = Residuals(residuals.values[order], residuals.units[order]), leaves[order]
    starts = cupy.searchsorted(leaves, cupy.arange(n_nodes + 1, dtype=leaves.dtype))
    if not delta:
        return _quantiles(ordered, leaves, starts, quantile)
    medians = _quantiles(ordered, leaves, starts, 0.5)
    shares = cupy.clip((ordered.values - medians[leaves]) / delta, -1.0, 1.0)
    weighted = cupy.diff(_running_sums(cupy.rint(shares * ordered.units).astype(np.int64))[starts])
    return medians + delta * (weighted / cupy.maximum(cupy.diff(_running_sums(ordered.units)[starts]), 1))
