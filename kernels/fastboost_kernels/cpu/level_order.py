"""Putting a category's levels in order, and what a split pays for that. Both growers use these."""

import numpy as np

from ..records import Pointer
from ..rules import CATEGORY_FLOOR
from .compiler import helper
from .memory import copy_items
from .simd import LANES, count_true, load, splat, store

_MOST_COUNTED = 400


@helper
def sort_keys(keys: Pointer[np.int64], n: int, out: Pointer[np.int64]) -> None:
    """Distinct keys. Counting the smaller ones has no branch; long lists are cut into runs and merged."""
    n_runs = (n + _MOST_COUNTED - 1) // _MOST_COUNTED
    store(keys, n, splat(2**63 - 1, LANES))
    for run in range(n_runs):
        start = run * _MOST_COUNTED
        stop = min(start + _MOST_COUNTED, n)
        for i in range(start, stop):
            key, place, j = keys[i], start, start
            while j < stop:
                place += count_true(load(keys, j, LANES) < key)
                j += LANES
            out[place] = key
    width = _MOST_COUNTED
    while width < n:
        copy_items(keys, out, n)
        for pair in range((n + 2 * width - 1) // (2 * width)):
            i = 2 * pair * width
            j = middle = min(i + width, n)
            stop = min(j + width, n)
            for place in range(i, stop):
                takes_first = j == stop or (i < middle and keys[i] < keys[j])
                out[place] = keys[i] if takes_first else keys[j]
                i, j = i + takes_first, j + 1 - takes_first
        width *= 2


@helper
def charged(gain: float, n_present: int, noise: float) -> float:
    return max(gain - noise * (n_present - 2), gain * CATEGORY_FLOOR)
