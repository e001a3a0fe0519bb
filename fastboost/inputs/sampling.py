"""Which rows take part in a fit, chosen without touching X."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Rows

from .. import exact
from ..devices import Backend

_DRAWN_AT_ONCE = 2**18


def draw_members(counts: list[int], n_chosen: int, seed: int) -> Iterator[tuple[bool, Iterator[np.ndarray]]]:
    """For each class in turn: whether its drawn rows are the chosen ones or the others, and which they are.

    They come as ascending blocks of places within the class, all of which must be taken. A class's rows are
    cut into equal runs, and one is drawn from each, so nothing is shuffled.
    """
    rng = np.random.default_rng(seed)

    def blocks(count: int, n_drawn: int) -> Iterator[np.ndarray]:
        for first in range(0, n_drawn, _DRAWN_AT_ONCE):
            edges = np.arange(first, min(first + _DRAWN_AT_ONCE, n_drawn) + 1) * count // n_drawn
            yield rng.integers(edges[:-1], edges[1:])

    spare = np.cumsum(np.maximum(np.subtract(counts, 1), 0))
    shares = np.diff(spare * min(n_chosen, spare[-1]) // max(spare[-1], 1), prepend=0)
    for count, share in zip(counts, shares.tolist(), strict=True):
        n_drawn = min(share, count - share)  # runs of one row would leave nothing to chance
        yield n_drawn == share, blocks(count, n_drawn)


def choose_rows(n_rows: int, n_chosen: int, classes: Any, seed: int, backend: Backend) -> Any:
    """A mask of `n_chosen` rows, or as many as leave one row of each class. Classes keep their shares."""
    counts = [n_rows] if classes is None else exact.group_totals(classes, int(classes.max()) + 1)
    mask, start = backend.xp.zeros(n_rows, bool), 0
    for count, (are_chosen, blocks) in zip(counts, draw_members(counts, n_chosen, seed), strict=True):
        members, start = mask[start : start + count], start + count
        members[:] = not are_chosen
        for drawn in blocks:
            members[backend.put(drawn)] = are_chosen
    if classes is not None:
        mask[backend.xp.argsort(classes, kind="stable")] = mask.copy()
    return mask


def hold_out(
    n_rows: int, size: float, classes: Any, seed: int, backend: Backend, choose: Any = choose_rows
) -> Any:
    """A mask of the validation rows. `size` is their number or their share, of `n_rows` in all."""
    n_held = int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)
    if n_held < n_rows:
        mask = choose(n_rows, n_held, classes, seed, backend)
        if any(backend.pool.each(bool(mask.any()))):
            return mask
    raise ValueError(
        f"validation_fraction={size} of n_samples={n_rows} leaves no rows to train or to validate on. "
        "Change it, or pass early_stopping=False."
    )


def weighted_rows(table: Any, y: Any, weight: Any, backend: Backend) -> Rows:
    """The rows of positive weight."""
    rows = Rows(table, None, y, weight, backend.pool)
    return rows if weight is None or weight.min() > 0 else subset(rows, weight > 0, backend)


def subset(rows: Rows, mask: Any, backend: Backend) -> Rows:
    chosen = backend.xp.flatnonzero(mask)
    index = chosen.astype(np.int32) if rows.index is None else rows.index.take(chosen)
    weight = None if rows.weight is None else rows.weight.take(chosen)
    return Rows(rows.table, index, rows.y.take(chosen, axis=1), weight, rows.pool)


def with_float_targets(rows: Rows) -> Rows:
    """Class numbers stay narrow until the rows have been chosen."""
    return rows._replace(y=rows.y.astype(np.float64, copy=False))
