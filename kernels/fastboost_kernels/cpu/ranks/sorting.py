"""Ranks columns that are laid end to end, with NumPy's vectorised sort.

A key holds, from the top, a column's number, a value's leading bits and the value's position. Values that
differ only in the bits left out are put in order afterwards.
"""

import numpy as np

from ...records import Pointer, Record, record, start_of
from ..arithmetic import SIZE_BITS
from ..compiler import helper, kernel
from ..memory import as_int, copy_items, pointer_to
from ..simd import bits_of, lane, load
from .features import Feature

SORTED_AT_ONCE = 2**15  # values and columns, unless one column is longer
_GROUP = 8  # values loaded before any is stored: a load waits for the addresses of earlier stores


@record
class Sorting(Record):
    x: Pointer[np.float64]
    start: Pointer[np.int64]  # of each column in `x`
    columns: Pointer[np.int64]  # their places in `features`
    features: Pointer[Feature]
    keys: Pointer[np.int64]
    ranks: Pointer[np.int32]
    values: Pointer[np.float64]
    n_values: int  # written so far
    n_rows: int  # a column with fewer values has zeros too
    first_infinite: int  # the lowest such column


@helper
def _whole(x: float) -> int:
    """Orders as the floats do, with one zero and NaN last."""
    size = bits_of(x) & SIZE_BITS
    return SIZE_BITS if x != x else -size if x < 0 else size


@kernel
def make_keys(job: Sorting, first: int, stop: int, column_bits: int, position_bits: int) -> None:
    x, keys = job.x + job.start[first], job.keys
    for column in range(first, stop):
        middle = (2 * (column - first) + 1) << (62 - column_bits)
        for i in range(job.start[column] - job.start[first], job.start[column + 1] - job.start[first]):
            keys[i] = (middle + (_whole(x[i]) >> (column_bits + 1))) >> position_bits << position_bits | i


@helper
def _heap_sort(keys: Pointer[np.int64], n: int) -> None:
    top = n >> 1
    while n > 1:
        if top:
            top -= 1
            key = keys[top]
        else:
            n -= 1
            key, keys[n] = keys[n], keys[0]
        place = top
        while 2 * place + 1 < n:
            child = 2 * place + 1
            child += keys[min(child + 1, n - 1)] > keys[child]
            if keys[child] < key:
                break
            keys[place], place = keys[child], child
        keys[place] = key


@kernel
def order_values(job: Sorting, first: int, stop: int, column_bits: int, position_bits: int) -> None:
    """Finish the sort. The values go to the far end of their room, which has two spares for each column."""
    x, keys, n = job.x + job.start[first], job.keys, job.start[stop] - job.start[first]
    ordered, mask = job.values + (job.n_values + 2 * (stop - first)), (1 << position_bits) - 1
    for i in range(n):
        ordered[i] = x[keys[i] & mask] + 0.0
    settled = 0
    for i in range(1, n):
        if ordered[i] < ordered[i - 1] and i > settled and (keys[i] ^ keys[i - 1]) <= mask:
            low, high = i - 1, i + 1
            while low > settled and (keys[i] ^ keys[low - 1]) <= mask:
                low -= 1
            while high < n and (keys[i] ^ keys[high]) <= mask:
                high += 1
            for j in range(low, high):
                left_out = _whole(ordered[j]) & ((2 << (column_bits + position_bits)) - 1)
                keys[j] = left_out << position_bits | keys[j] & mask
            _heap_sort(keys + low, high - low)
            for j in range(low, high):
                ordered[j] = x[keys[j] & mask] + 0.0
            settled = high


@kernel
def write_features(job: Sorting, first: int, stop: int, position_bits: int) -> None:
    """A feature comes with room for its ranks, and with `n_values` set if it is a category."""
    ordered = job.values + (job.n_values + 2 * (stop - first))
    keys, scattered, mask = job.keys, job.ranks, (1 << position_bits) - 1
    for column in range(first, stop):
        feature, values = job.features[job.columns[column]], job.values + job.n_values
        low, n = job.start[column] - job.start[first], job.start[column + 1] - job.start[column]
        end, last, previous, n_negative = low + n, -1, np.nan, 0
        while end > low and ordered[end - 1] != ordered[end - 1]:
            end -= 1
        if end > low and (ordered[low] == -np.inf or ordered[end - 1] == np.inf):
            job.first_infinite = min(job.first_infinite, job.columns[column])
        n_levels = feature.n_values
        for i in range(low, end, _GROUP):
            group, positions = load(ordered, i, _GROUP), load(keys, i, _GROUP) & mask
            for j in range(_GROUP):
                if i + j < end:
                    x = lane(group, j)
                    last, previous = last + (x != previous), x
                    values[last], scattered[lane(positions, j)] = x, as_int(x) if n_levels else last
        n_values, raised = n_levels, SIZE_BITS
        if not n_levels:
            n_values = last + 1
            for i in range(n_values):
                n_negative += values[i] < 0
            if n < job.n_rows:
                copy_items(values + (n_negative + 1), values + n_negative, n_values - n_negative)
                values[n_negative], raised = 0.0, n_negative
            feature.values = values
        for i in range(end, low + n):
            scattered[keys[i] & mask] = n_values
        n_values += raised < SIZE_BITS
        values[0 if n_levels else n_values] = np.nan
        job.n_values += 0 if n_levels else n_values + 1
        feature.n_values, feature.zero_rank, feature.has_missing = n_values, n_negative, end < low + n
        n_ranks, ranks, narrow = n_values + feature.has_missing, scattered + low, feature.ranks
        feature.rank_bytes = 4 if feature.rows or n_ranks > 2**16 else 2 if n_ranks > 2**8 else 1
        if feature.rank_bytes == 1:
            for i in range(n):
                narrow[i] = ranks[i]
        elif feature.rank_bytes == 2:
            for i in range(n):
                pointer_to(narrow, np.uint16)[i] = ranks[i]
        else:
            for i in range(n):
                pointer_to(narrow, np.int32)[i] = ranks[i] + (ranks[i] >= raised)


KERNELS = make_keys, order_values, write_features


class Sorter:
    """One thread's working memory, for columns of up to `longest` values."""

    def __init__(self, features: np.ndarray, n_rows: int, longest: int, stop: np.ndarray) -> None:
        room = max(longest, SORTED_AT_ONCE) + _GROUP
        self._features, self._keys, self._stop = features, np.empty(room, np.int64), stop
        self.job = Sorting(
            features=features,
            keys=self._keys,
            ranks=np.empty(room, np.int32),
            n_rows=n_rows,
            first_infinite=len(features),
        )
        self.memory: list[np.ndarray] = []

    def rank(self, columns: np.ndarray, x: np.ndarray, start: np.ndarray) -> None:
        """Fill in these features from `x[start[i] : start[i + 1]]`. A 2-D `x` has a row for each."""
        values = np.empty(start[-1] - start[0] + 2 * len(columns) + _GROUP)
        job, first, work = self.job, 0, start + np.arange(len(start))
        job.set(x=x, start=start, columns=columns, values=values, n_values=0)
        while first < len(columns) and not self._stop[0]:
            stop = max(int(work.searchsorted(work[first] + SORTED_AT_ONCE)) - 1, first + 1)
            keys = self._keys[: start[stop] - start[first]]
            bits = (stop - first - 1).bit_length(), len(keys).bit_length()
            make_keys(job, first, stop, *bits)
            (keys.reshape(stop - first, -1) if x.ndim == 2 else keys).sort()
            order_values(job, first, stop, *bits)
            write_features(job, first, stop, bits[1])
            first = stop
        if 2 * job.n_values < len(values):
            roomy, values = values, values[: job.n_values].copy()
            addresses = self._features["values_address"]
            addresses[columns] += (addresses[columns] != 0) * (start_of(values) - start_of(roomy))
        self.memory.append(values)
