"""Rows and queries as the kernels take them: as they are, and as float16 codes for the filter."""

import math
from typing import Any

import cupy
import numpy as np

from ...neighbors import Metric, Plan, length_ratio, rounding_of, smallest_length
from ...records import start_of
from ..launch import Gpu, current_gpu
from ..transfer import upload
from .state import SMALLEST_CODE, STEP_COLUMNS, TILE_ROWS, Codes, Matrix, Space

_SAMPLED_ROWS = 127
_MOST_FILTERED_COLUMNS = 2**20  # the bound on a float32 sum holds up to here
_LARGEST_EXPONENT = 1000  # so that a difference that overflows is beyond LARGEST_CODE in any case


def _bare_matrix(array: Any) -> Matrix:
    n_rows, n_columns = array.shape
    return Matrix(start=start_of(array), n_rows=n_rows, n_columns=n_columns, is_float32=array.itemsize == 4)


def is_finite(array: Any) -> bool:
    """Of a float32 or float64 matrix in C order."""
    flag = cupy.zeros(1, np.int32)
    current_gpu().over_rows("neighbors/encode.flag_not_finite", array.size, _bare_matrix(array), flag)
    return not flag.get()[0]


def matrix_of(gpu: Gpu, array: Any, metric: Metric) -> Matrix:
    """Valid while the array lives."""
    matrix = _bare_matrix(array)
    if metric == Metric.COSINE:
        divisors = cupy.empty(2 * len(array))
        gpu.over_rows("neighbors/encode.find_divisors", len(array), matrix, divisors)
        matrix.divisors = divisors
    return matrix


def encode(gpu: Gpu, matrix: Matrix, space: Space, count: int, are_queries: bool) -> Codes:
    """Of the first `count` positions."""
    width = -(-matrix.n_columns // STEP_COLUMNS) * STEP_COLUMNS
    codes = Codes(values=cupy.empty(count * width, np.uint16), n_rows=count, width=width)
    codes.terms = cupy.zeros(count + TILE_ROWS, np.float32)  # the last tile reads past the end
    if are_queries:
        codes.set(lengths=cupy.empty(count), points=cupy.empty(count * matrix.n_columns))
    gpu.over_rows("neighbors/encode.encode", 64 * count, matrix, space, codes)  # a warp for each
    return codes


def space_of(gpu: Gpu, rows: Matrix, count: int, plan: Plan) -> Space:
    """Centred on a sample's medians, and scaled so that a typical row's largest code is from 2 to 4."""
    n_columns = rows.n_columns
    norm = {Metric.MANHATTAN: 1, Metric.CHEBYSHEV: math.inf}.get(plan.metric, 2)
    space = Space(
        metric=plan.metric,
        p=plan.p,
        centre=cupy.zeros(n_columns),
        per_distance=rounding_of(n_columns) * max(1 / length_ratio(plan, n_columns), 1),
        floor=smallest_length(plan),
        flushed=1.01 * SMALLEST_CODE * n_columns ** (1 / norm),
        rounding=(n_columns + 8) * 2.0**-22 if n_columns <= _MOST_FILTERED_COLUMNS else math.inf,
    )
    points = encode(gpu, rows, space, min(count, _SAMPLED_ROWS), are_queries=True).points
    sample = cupy.asnumpy(points).reshape(-1, n_columns)
    centre = np.sort(sample, axis=0)[len(sample) // 2]
    spreads = np.sort(np.abs(sample / 2 - centre / 2).max(axis=1))
    spreads = spreads[spreads > 0] if spreads[-1] else np.ones(1)
    exponent = min(max(1 - math.frexp(spreads[len(spreads) // 2])[1], -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    space.set(centre=upload(centre), scale=2.0**exponent)
    return space
