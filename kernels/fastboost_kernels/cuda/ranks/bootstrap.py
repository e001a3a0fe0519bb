"""Draws rows with replacement, as a count for each row."""

from typing import Any

import cupy
import numpy as np

from ..launch import Gpu
from ..transfer import upload


def count_draws(gpu: Gpu, seeds: np.ndarray, n_draws: int, units: Any, places: Any, counts: Any) -> None:
    """Fills a row of `counts` for each seed. `units` are whole weights, and `places` reorder the rows."""
    counts.fill(0)
    seeds, cumulative = upload(seeds.astype(np.int64)), None if units is None else cupy.cumsum(units)
    sizes = len(seeds), int(n_draws), counts.shape[-1]
    gpu.over_rows(
        "ranks/bootstrap.count_draws", len(seeds) * n_draws, seeds, *sizes, cumulative, places, counts
    )
