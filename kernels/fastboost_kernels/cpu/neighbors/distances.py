"""The distances that `fastboost_kernels.neighbors` defines, from one point to a list of dense rows."""

import math
from typing import Any

import numpy as np

from ...neighbors import LARGEST_WHOLE_POWER, NEAR_COSINE, SMALLEST_SUM
from ...records import Pointer
from ..arithmetic import SIZE_BITS, exp, log
from ..compiler import helper, kernel
from ..memory import as_int, pointer_to, prefetch
from ..simd import bits_of, float_from_bits, load, splat, store, where
from .roots import root_of
from .state import Matrix, Tree
from .vectors import lane_max, lane_sum, load_floats

AHEAD = 8  # rows between a prefetch and its use
_FETCHED_BYTES = 1024


@helper
def larger(a: Any, b: Any) -> Any:
    return where(a > b, a, b)


@helper
def smaller(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


@helper
def _some_of(matrix: Matrix, at: int, count: int) -> Any:
    if matrix.is_float32:
        return load_floats(pointer_to(matrix.start, np.float32), at, count)
    return load_floats(pointer_to(matrix.start, np.float64), at, count)


@helper
def eight_of(matrix: Matrix, row: int, column: int) -> Any:
    """The values from this column on, and zeros past the row's end."""
    return _some_of(matrix, row * matrix.n_columns + column, matrix.n_columns - column)


@helper
def value_of(matrix: Matrix, row: int, column: int) -> float:
    at = row * matrix.n_columns + column
    if matrix.is_float32:
        return pointer_to(matrix.start, np.float32)[at]
    return pointer_to(matrix.start, np.float64)[at]


@helper
def fetch(matrix: Matrix, row: int) -> None:
    """Start to load a row. The processor follows the rest of a long one by itself."""
    size = matrix.n_columns << (3 - matrix.is_float32)
    start, last = pointer_to(matrix.start + row * size, np.uint8), min(size, _FETCHED_BYTES) - 1
    for at in range(0, last, 64):
        prefetch(start, at)
    prefetch(start, last)


@helper
def fetch_value(matrix: Matrix, row: int, column: int) -> None:
    prefetch(pointer_to(matrix.start, np.uint8), (row * matrix.n_columns + column) << (3 - matrix.is_float32))


@helper
def _sum(rows: Matrix, point: Pointer[np.float64], row: int, n_columns: int, is_squared: bool) -> float:
    """The lane sum of the differences' squares or sizes."""
    lanes, whole = splat(0.0, 8), n_columns & -8
    for j in range(0, whole, 8):
        gaps = load(point, j, 8) - _some_of(rows, row * rows.n_columns + j, 8)
        lanes = lanes + (gaps * gaps if is_squared else larger(gaps, 0.0 - gaps))
    total = lane_sum(lanes) if whole else 0.0
    for j in range(whole, n_columns):
        gap = point[j] - value_of(rows, row, j)
        total += gap * gap if is_squared else abs(gap)
    return total


@helper
def _widest(rows: Matrix, point: Pointer[np.float64], row: int) -> float:
    lanes = splat(0.0, 8)
    for j in range(0, rows.n_columns, 8):
        gaps = load(point, j, 8) - eight_of(rows, row, j)
        lanes = larger(larger(gaps, 0.0 - gaps), lanes)
    return lane_max(lanes)


@helper
def _sum_of_powers(
    rows: Matrix, point: Pointer[np.float64], row: int, p: float, unit: float, terms: Any
) -> Any:
    """Whole powers are products, so that whole numbers tie exactly. `terms` is a scratch point."""
    n_columns = rows.n_columns
    n_factors = as_int(p) if p <= LARGEST_WHOLE_POWER and p == as_int(p) else 1
    for j in range(0, n_columns, 8):
        gaps = (load(point, j, 8) - eight_of(rows, row, j)) / unit
        power = size = larger(gaps, 0.0 - gaps)
        for _ in range(1, n_factors):
            power = power * size
        store(terms, j, power)
    if n_factors != p:
        for j in range(n_columns):
            exponent = p * log(terms[j])
            terms[j] = 0.0 if terms[j] < 1e-307 or exponent < -708 else exp(exponent)
    lanes = splat(0.0, 8)
    for j in range(0, n_columns & -8, 8):
        lanes = lanes + load(terms, j, 8)
    total = lane_sum(lanes)
    for j in range(n_columns & -8, n_columns):
        total += terms[j]
    return total


@helper
def is_safe(total: float) -> bool:
    return SMALLEST_SUM <= total <= 1 / SMALLEST_SUM


@kernel
def euclidean(
    tree: Tree, point: Pointer[np.float64], rows: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    """As in every kernel here, `out` has room for a point after the `count` distances."""
    matrix = tree.rows
    for i in range(count):
        fetch(matrix, rows[min(i + AHEAD, count - 1)])
        total, unit = _sum(matrix, point, rows[i], matrix.n_columns, True), 1.0
        if not is_safe(total):
            unit, total = _widest(matrix, point, rows[i]), 1.0
            if 0 < unit < math.inf:
                total = _sum_of_powers(matrix, point, rows[i], 2.0, unit, out + count)
        out[i] = math.sqrt(total) * unit
    return 0


@kernel
def squared(
    tree: Tree, point: Pointer[np.float64], rows: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    for i in range(count):
        fetch(tree.rows, rows[min(i + AHEAD, count - 1)])
        out[i] = _sum(tree.rows, point, rows[i], tree.rows.n_columns, True)
    return 0


@kernel
def manhattan(
    tree: Tree, point: Pointer[np.float64], rows: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    for i in range(count):
        fetch(tree.rows, rows[min(i + AHEAD, count - 1)])
        out[i] = _sum(tree.rows, point, rows[i], tree.rows.n_columns, False)
    return 0


@kernel
def chebyshev(
    tree: Tree, point: Pointer[np.float64], rows: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    for i in range(count):
        fetch(tree.rows, rows[min(i + AHEAD, count - 1)])
        out[i] = _widest(tree.rows, point, rows[i])
    return 0


@kernel
def minkowski(
    tree: Tree, point: Pointer[np.float64], rows: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    """The roots are taken together, as vectors. Until then, a distance that is finished is held negated."""
    p = tree.p
    for i in range(count):
        out[i] = _sum_of_powers(tree.rows, point, rows[i], p, 1.0, out + count)
        if not is_safe(out[i]):
            unit, total = _widest(tree.rows, point, rows[i]), 1.0
            if 0 < unit < math.inf:
                total = _sum_of_powers(tree.rows, point, rows[i], p, unit, out + count)
            out[i] = -(root_of(total, p) * unit)
    for i in range(count):
        root = root_of(out[i], p)
        out[i] = root if out[i] > 0 else -out[i]
    return 0


@kernel
def cosine(
    tree: Tree, point: Pointer[np.float64], rows: Pointer[np.int32], count: int, out: Pointer[np.float64]
) -> int:
    """Of what `unit_rows` makes."""
    n_columns, values = tree.rows.n_columns, pointer_to(tree.rows.start, np.float64)
    for i in range(0, count, 4):  # four sums at once, since each waits for its last addition
        a, b = values + rows[i] * n_columns, values + rows[min(i + 1, count - 1)] * n_columns
        c, d = (
            values + rows[min(i + 2, count - 1)] * n_columns,
            values + rows[min(i + 3, count - 1)] * n_columns,
        )
        s0 = s1 = s2 = s3 = 0.0
        for j in range(n_columns):
            s0, s1, s2, s3 = (
                s0 + point[j] * a[j],
                s1 + point[j] * b[j],
                s2 + point[j] * c[j],
                s3 + point[j] * d[j],
            )
        out[i], out[i + 1], out[i + 2], out[i + 3] = s0, s1, s2, s3
    for i in range(count):
        is_near = 1 - out[i] < NEAR_COSINE
        out[i] = (
            0.5 * _sum(tree.rows, point, rows[i], n_columns - 2, True) if is_near else min(1 - out[i], 2.0)
        )
    return 0


@helper
def make_unit(values: Pointer[np.float64], count: int) -> bool:
    """False for a row of zeros, which stays so."""
    top_bits, total = 0, 0.0
    for j in range(count):
        top_bits = max(top_bits, bits_of(values[j]) & SIZE_BITS)
    if top_bits == 0:
        return False
    for j in range(count):
        values[j] /= float_from_bits(top_bits)
    for j in range(count):
        total += values[j] * values[j]
    length = math.sqrt(total)
    for j in range(count):
        values[j] /= length
    return True


@kernel
def unit_rows(source: Matrix, first: int, stop: int, spare: int, out: Pointer[np.float64]) -> None:
    """`out` has two more columns. A row of zeros points along the one numbered `spare`: training rows take
    one and queries the other, so that it is at a right angle to all that it meets.
    """
    n_columns = source.n_columns
    for row in range(first, stop):
        values = out + row * (n_columns + 2)
        for j in range(n_columns):
            values[j] = value_of(source, row, j)
        values[n_columns] = values[n_columns + 1] = 0.0
        values[n_columns + spare] = 0.0 if make_unit(values, n_columns) else 1.0
