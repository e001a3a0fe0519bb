"""The CPU's `neighbors.Index`."""

from typing import Any

import numpy as np

from ...neighbors import Index, Plan
from .dense import DenseIndex
from .sparse import SparseIndex


def make_index(rows: Any, among: np.ndarray, plan: Plan, n_threads: int) -> Index:
    return (DenseIndex if isinstance(rows, np.ndarray) else SparseIndex)(rows, among, plan, n_threads)
