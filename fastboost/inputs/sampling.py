"""Which rows take part in a fit, chosen without touching X."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Rows

from .. import exact
from ..devices import Backend


def choose_rows(n_rows: int, n_chosen: int, classes: Any, seed: int, backend: Backend) -> Any:
    """A mask of `n_chosen` rows, or as many as leave one row of each class. Classes keep their shares.

    A class's rows are cut into equal runs, and one is drawn from each, so nothing is shuffled.
    """
    xp, rng = backend.xp, np.random.default_rng(seed)
    counts = np.array([n_rows] if classes is None else exact.group_totals(classes, int(classes.max()) + 1))
    spare = np.cumsum(np.maximum(counts - 1, 0))
    shares = np.diff(spare * min(n_chosen, spare[-1]) // max(spare[-1], 1), prepend=0)
    mask = xp.zeros(n_rows, bool)
    for count, share, stop in zip(counts, shares, np.cumsum(counts), strict=True):
        n_drawn = min(share, count - share)  # runs of one row would leave nothing to chance
        edges = np.arange(n_drawn + 1) * count // max(n_drawn, 1)
        members = mask[stop - count : stop]
        members[:] = n_drawn != share
        members[backend.put(rng.integers(edges[:-1], edges[1:]))] = n_drawn == share
    if classes is not None:
        mask[xp.argsort(classes, kind="stable")] = mask.copy()
    return mask


def hold_out(n_rows: int, size: float, classes: Any, seed: int, backend: Backend) -> Any:
    """A mask of the validation rows. `size` is their number or their share."""
    n_held = int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)
    if n_held < n_rows and (mask := choose_rows(n_rows, n_held, classes, seed, backend)).any():
        return mask
    raise ValueError(
        f"validation_fraction={size} of n_samples={n_rows} leaves no rows to train or to validate on. "
        "Change it, or pass early_stopping=False."
    )


def weighted_rows(table: Any, y: Any, weight: Any, backend: Backend) -> Rows:
    """The rows of positive weight."""
    rows = Rows(table, None, y, weight)
    return rows if weight is None or weight.min() > 0 else subset(rows, weight > 0, backend)


def subset(rows: Rows, mask: Any, backend: Backend) -> Rows:
    chosen = backend.xp.flatnonzero(mask)
    index = chosen.astype(np.int32) if rows.index is None else rows.index.take(chosen)
    weight = None if rows.weight is None else rows.weight.take(chosen)
    return Rows(rows.table, index, rows.y.take(chosen, axis=1), weight)


def with_float_targets(rows: Rows) -> Rows:
    """Class numbers stay narrow until the rows have been chosen."""
    return rows._replace(y=rows.y.astype(np.float64, copy=False))
