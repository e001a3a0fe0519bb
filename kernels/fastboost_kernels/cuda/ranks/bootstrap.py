"""Draws rows with replacement, as a count for each row."""

from typing import Any

import cupy
import numpy as np

from ..launch import Gpu
from ..transfer import upload


def count_draws(gpu: Gpu, seeds: np.ndarray, n_draws: int, units: Any, places: Any, counts: Any) -> None:
    """Fills a row of `counts` for each seed. `units` are whole weights, and `places` reorder the rows."""
    counts.fill(0)
    n_trees, null = len(seeds), 0  # CuPy 13 passes None as a wild pointer
    sizes = n_trees, int(n_draws), counts.shape[-1]
    arrays = null if units is None else cupy.cumsum(units), null if places is None else places, counts
    gpu.over_rows(
        "ranks/bootstrap.count_draws", n_trees * n_draws, upload(seeds.astype(np.int64)), *sizes, *arrays
    )
