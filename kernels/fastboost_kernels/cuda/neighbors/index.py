"""The GPU's `neighbors.Index`, for dense rows.

A batch of queries meets the rows in rounds. Each round filters against the k-th distance so far, and
since the rows come in a scattered order, a round that multiplies the rows seen by g leaves about (g - 1) k
to measure.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from ...neighbors import Metric, NotFiniteError, Plan, ragged
from ..launch import current_gpu
from ..transfer import download, upload
from .codes import encode, is_finite, matrix_of, space_of
from .state import (
    FILTER_THREADS,
    MEASURE_THREADS,
    MOST_STAGES,
    QUEUE_BYTES,
    QUEUE_ROWS,
    STAGE_BYTES,
    TILE_QUERIES,
    TILE_ROWS,
    WORD_ROWS,
    Best,
    Codes,
    Found,
    Matrix,
    Round,
)

LARGEST_BATCH = 4096  # queries: enough to fill a GPU, and their codes stay in its L2 cache
LONGEST_ROUND = 2**20  # rows
_UNASKED_BYTES = 2**24  # a batch this small is not worth asking the driver for the free memory
_FOUND_EACH = 256  # rows within a radius that there is room for at first
_FILTERS = {Metric.MANHATTAN: "gaps.mark_manhattan", Metric.CHEBYSHEV: "gaps.mark_chebyshev"}


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _scattered(among: np.ndarray, n_threads: int) -> Any:
    """By golden-ratio steps, so that the first few are spread over all, however the rows are sorted."""
    count = len(among)
    step = next(n for n in itertools.count(int(count * 0.6180339887498949)) if math.gcd(n, count) == 1)
    return upload(among, n_threads).take(cupy.arange(count, dtype=np.int64) * step % count)


class DenseIndex:
    """The rows and queries may be on the host. `nearest` answers on the device, and `within` on the host."""

    def __init__(self, rows: Any, among: np.ndarray, plan: Plan, n_threads: int) -> None:
        self._gpu, self._metric, self._n_rows = current_gpu(), plan.metric, len(among)
        self._array = cupy.ascontiguousarray(upload(rows, n_threads))
        self._rows = matrix_of(self._gpu, self._array, plan.metric)
        self._rows.order = _scattered(among, n_threads)
        self._space = space_of(self._gpu, self._rows, len(among), plan)
        self._codes = encode(self._gpu, self._rows, self._space, len(among), are_queries=False)
        self._n_words = _rounded_up(min(len(among), LONGEST_ROUND), TILE_ROWS) // WORD_ROWS
        cupy.cuda.get_current_stream().synchronize()  # the next caller may be on another stream

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[Any, Any]:
        distances, rows = cupy.empty((len(queries), k)), cupy.empty((len(queries), k), np.int64)
        for batch in self._batches(len(queries), 2 * k + QUEUE_ROWS):
            distances[batch], rows[batch] = self._nearest(upload(queries[batch], n_threads), k)
        cupy.cuda.get_current_stream().synchronize()  # another stream may reuse the queries' memory
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = np.full(len(queries), None), np.full(len(queries), None)
        for batch in self._batches(len(queries), 4 * _FOUND_EACH):
            found = self._within(upload(queries[batch], n_threads), upload(radii[batch]))
            near, keys = (download(array, n_threads) for array in found)
            stops = keys.searchsorted(np.arange(1, len(radii[batch]) + 1) << 32)
            distances[batch], rows[batch] = ragged(near, stops), ragged(keys & (2**32 - 1), stops)
        return distances, rows

    def _batches(self, n_queries: int, n_listed: int) -> Iterator[slice]:
        """Each takes at most half of the free memory, or is one query."""
        query_bytes = 18 * self._codes.width + 8 * self._n_words + 12 * n_listed
        size = min(n_queries, LARGEST_BATCH)
        if size * query_bytes > _UNASKED_BYTES:
            size = min(size, max(self._gpu.free_bytes() // (2 * query_bytes), 1))
        return (slice(first, first + size) for first in range(0, n_queries, size))

    def _prepare(self, queries: Any) -> tuple[Matrix, Codes, Round]:
        if not is_finite(queries):  # this also waits for the last batch, so that Ctrl-C is heard
            raise NotFiniteError
        source = matrix_of(self._gpu, queries, self._metric)
        codes = encode(self._gpu, source, self._space, len(queries), are_queries=True)
        marks = cupy.empty(len(queries) * self._n_words, np.uint64)
        return source, codes, Round(marks=marks, n_words=self._n_words)

    def _nearest(self, queries: Any, k: int) -> tuple[Any, Any]:
        source, codes, later = self._prepare(queries)
        shape = len(queries), 2 * k + QUEUE_ROWS
        distances, rows = cupy.empty(shape), cupy.empty(shape, np.int32)
        best = Best(distances=distances, rows=rows, k=k, room=shape[1])
        stop = min(_rounded_up(2 * k, WORD_ROWS), self._n_rows)
        self._measure("keep_nearest", source, codes, Round(stop=stop), best)
        growth = 4 if len(queries) * k > 8192 else 16  # a GPU that is not full does better with fewer rounds
        while stop < self._n_rows:
            start, stop = stop, min(growth * stop, stop + LONGEST_ROUND, self._n_rows)
            self._mark(codes, later, start, stop)
            self._measure("keep_nearest", source, codes, later, best)
        return distances[:, :k], rows[:, :k]

    def _within(self, queries: Any, radii: Any) -> tuple[Any, Any]:
        """The distances and keys of `Found`, by ascending key."""
        source, codes, marked = self._prepare(queries)
        self._gpu.over_rows("neighbors/measure.set_limits", len(queries), self._space, codes, radii)
        parts = []
        for start in range(0, self._n_rows, LONGEST_ROUND):
            self._mark(codes, marked, start, min(start + LONGEST_ROUND, self._n_rows))
            capacity, count = 0, _FOUND_EACH * len(queries)
            while count > capacity:  # twice, if the first list was too short
                capacity, counter = count, cupy.zeros(1, np.int64)
                distances, keys = cupy.empty(capacity), cupy.empty(capacity, np.int64)
                found = Found(radii=radii, distances=distances, keys=keys, capacity=capacity, count=counter)
                self._measure("list_within", source, codes, marked, found)
                count = int(counter.get()[0])
            parts.append((distances[:count], keys[:count]))
        distances, keys = map(cupy.concatenate, zip(*parts, strict=True))
        if not len(keys):
            return distances, keys
        order = keys.argsort()
        return distances.take(order), keys.take(order)

    def _mark(self, queries: Codes, marked: Round, start: int, stop: int) -> None:
        marked.set(start=start, stop=stop)
        n_tiles = -(-queries.n_rows // TILE_QUERIES) * -(-(stop - start) // TILE_ROWS)
        name = f"neighbors/{_FILTERS.get(self._metric, 'products.mark')}"
        shared_bytes = min(MOST_STAGES * STAGE_BYTES, self._gpu.shared_bytes)
        self._gpu.launch(name, n_tiles, FILTER_THREADS, shared_bytes, self._codes, queries, marked)

    def _measure(self, name: str, source: Matrix, queries: Codes, marked: Round, out: Best | Found) -> None:
        arguments = self._rows, source, self._space, queries, marked, out
        self._gpu.launch(
            f"neighbors/measure.{name}", queries.n_rows, MEASURE_THREADS, QUEUE_BYTES, *arguments
        )


make_index = DenseIndex
