"""The inner loop: integer scores of a block of rows for a tile of queries, kept only where some are low."""

from typing import Any

import numpy as np

from ...records import Pointer
from ..compiler import helper, kernel
from ..memory import pointer_to
from ..simd import load, store
from .distances import larger
from .state import BLOCK, CHEBYSHEV, EUCLIDEAN, MANHATTAN, TILE, Query, Search
from .vectors import PANEL, add_products, add_twice_larger, any_at_most, keep_widest


@helper
def _step(norm: int, sums: Any, rows: Any, pair: int) -> Any:
    if norm == EUCLIDEAN:
        return add_products(sums, rows, pair)
    if norm == MANHATTAN:  # |q - x| = 2 max(q, x) - q - x
        return add_twice_larger(sums, rows, pair)
    return keep_widest(sums, rows, pair)


@helper
def _start(norm: int, panel: Pointer[np.int32], query: Query) -> Any:
    return load(panel, 0, PANEL) >> query.shift if norm == EUCLIDEAN else load(panel, 0, PANEL)


@helper
def _keep(norm: int, search: Search, slot: int, query: Query, number: int, scores: Any) -> None:
    if norm == CHEBYSHEV:
        scores = larger(scores & 0xFFFF, scores >> 16)
    if any_at_most(scores, query.limit):
        store(search.scores + slot * BLOCK, query.n_hits * PANEL, scores)
        search.hit_panels[slot * 64 + query.n_hits] = number
        query.n_hits += 1


@helper
def _member(search: Search, tile: Pointer[np.int32], slot: int) -> tuple[Query, Pointer[np.int32]]:
    return search.queries[tile[slot]], pointer_to(search.codes + tile[slot] * search.tree.width, np.int32)


@helper
def _scan(norm: int, search: Search, panels: Any, n_panels: int, tile: Any, size: int) -> int:
    n_pairs = search.tree.n_pairs
    if size < TILE:
        for slot in range(size):
            query, codes = _member(search, tile, slot)
            for number in range(n_panels):
                panel = panels + number * (n_pairs + 1) * PANEL
                sums = _start(norm, panel, query)
                for j in range(n_pairs):
                    sums = _step(norm, sums, load(panel, (j + 1) * PANEL, PANEL), codes[j])
                _keep(norm, search, slot, query, number, sums)
        return 0
    (q0, c0), (q1, c1), (q2, c2) = (
        _member(search, tile, 0),
        _member(search, tile, 1),
        _member(search, tile, 2),
    )
    (q3, c3), (q4, c4), (q5, c5) = (
        _member(search, tile, 3),
        _member(search, tile, 4),
        _member(search, tile, 5),
    )
    for number in range(n_panels):
        panel = panels + number * (n_pairs + 1) * PANEL
        s0, s1, s2 = _start(norm, panel, q0), _start(norm, panel, q1), _start(norm, panel, q2)
        s3, s4, s5 = _start(norm, panel, q3), _start(norm, panel, q4), _start(norm, panel, q5)
        for j in range(n_pairs):
            rows = load(panel, (j + 1) * PANEL, PANEL)
            s0, s1 = _step(norm, s0, rows, c0[j]), _step(norm, s1, rows, c1[j])
            s2, s3 = _step(norm, s2, rows, c2[j]), _step(norm, s3, rows, c3[j])
            s4, s5 = _step(norm, s4, rows, c4[j]), _step(norm, s5, rows, c5[j])
        _keep(norm, search, 0, q0, number, s0)
        _keep(norm, search, 1, q1, number, s1)
        _keep(norm, search, 2, q2, number, s2)
        _keep(norm, search, 3, q3, number, s3)
        _keep(norm, search, 4, q4, number, s4)
        _keep(norm, search, 5, q5, number, s5)
    return 0


@kernel
def scan_euclidean(
    search: Search, panels: Pointer[np.int32], n_panels: int, tile: Pointer[np.int32], size: int
) -> int:
    return _scan(EUCLIDEAN, search, panels, n_panels, tile, size)


@kernel
def scan_manhattan(
    search: Search, panels: Pointer[np.int32], n_panels: int, tile: Pointer[np.int32], size: int
) -> int:
    return _scan(MANHATTAN, search, panels, n_panels, tile, size)


@kernel
def scan_chebyshev(
    search: Search, panels: Pointer[np.int32], n_panels: int, tile: Pointer[np.int32], size: int
) -> int:
    return _scan(CHEBYSHEV, search, panels, n_panels, tile, size)
