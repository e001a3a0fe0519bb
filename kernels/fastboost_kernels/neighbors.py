"""What a neighbour search returns, on any back end.

A distance is float64 arithmetic on the values as given, with no fused multiply-add:

- A *lane sum* of terms 0 to d - 1 adds term j to lane j % 8, in column order, for all but the last d % 8
  terms. It joins the lanes as ((0 + 1) + (2 + 3)) + ((4 + 5) + (6 + 7)), then adds those last terms in order.
  Up to 128 columns, that is also NumPy's order.
- Manhattan is the lane sum of |q - x|, Chebyshev their maximum, Euclidean the square root of the lane sum
  of (q - x)**2, and Minkowski the p-th root of the lane sum of |q - x|**p. Squared Euclidean takes no root.
- Where a sum under a root is below `SMALLEST_SUM` or above its inverse, the differences are first divided
  by the largest of them, and the root is multiplied by it.
- Cosine makes unit rows: it divides a row by its largest size, then by the root of its squares summed in
  column order. The distance is 1 less their products summed in column order, and at most 2. Where that is
  below `NEAR_COSINE`, it is half the lane sum of their squared differences. A row of zeros is at 1 from all.

A zero term changes no sum, so sparse rows give the bits of dense ones, with one exception. Where two sparse
rows' products sum to 0, as when they share no column, the Euclidean sum is that of each one's squares in
column order, added together. Minkowski's powers and root are our own arithmetic, so no host changes them.

Rows are ranked by distance, then by number. Nothing else, such as the batch, the threads or the shape of an
index, has a say in the answer.
"""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

SMALLEST_SUM = 2.0**-900
NEAR_COSINE = 2.0**-10
LARGEST_WHOLE_POWER = 64  # that is taken as a product


class Metric(IntEnum):
    EUCLIDEAN = 0
    MANHATTAN = 1
    CHEBYSHEV = 2
    MINKOWSKI = 3
    COSINE = 4
    SQUARED = 5  # Euclidean


class Plan(NamedTuple):
    metric: Metric
    p: float = 2.0  # Minkowski's, finite and at least 1
    cell_rows: int | None = None  # the most rows in a leaf of the tree; None fits the leaves to the data


def rounding_of(n_columns: int) -> float:
    """A factor that covers float64's rounding in any distance."""
    return 1 + (n_columns + 32) * 2.0**-40


def length_ratio(plan: Plan, n_columns: int) -> float:
    """A Minkowski length lies between the Euclidean one and this many times it."""
    return n_columns ** (1 / plan.p - 0.5) if plan.metric == Metric.MINKOWSKI else 1.0


def smallest_length(plan: Plan) -> float:
    """More than a length can lose to underflow."""
    return 1e-150 if plan.metric in (Metric.COSINE, Metric.SQUARED) else 1e-300


class NotFiniteError(ValueError):
    """A query holds NaN or infinity."""


class Index(Protocol):
    """What a back end's `make_index(rows, among, plan, n_threads)` returns: a cache that threads may share.

    `rows` is finite and must not change. It and the queries are both float32 or float64 matrices in C order,
    or both CSR matrices with sorted indices, for the Euclidean and cosine metrics only. Only the rows in
    `among`, which is int32 and ascending, can be found. A GPU takes no CSR matrices.
    """

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[Any, Any]:
        """float64 distances and int64 rows, (n_queries, k), nearest first. k is 1 to `len(among)`."""

    def within(self, queries: Any, radii: Any, n_threads: int) -> tuple[Any, Any]:
        """The distances and numbers of the rows at most each query's float64 radius away, by ascending
        number: two object arrays with an array for each query.
        """


def ragged(values: Any, stops: np.ndarray) -> np.ndarray:
    """An object array of the consecutive pieces of `values` that end at `stops`."""
    ends = stops.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, [0, *ends], ends)), object, len(ends))


class Ballots(NamedTuple):
    """What each training row votes for. A back end's `Voter(ballots)` counts them."""

    # (n_rows, n_outputs) in C order: float64 targets, or int32 numbers of the columns that the votes go to.
    values: Any
    n_columns: int  # of a result
    weight: Any  # float64 (n_rows,), or None


class Voter(Protocol):
    def vote(self, rows: Any, says: Any, by_distance: bool, n_threads: int) -> Any:
        """Weighted means, float64 (n_queries, n_columns), each summed in the order of `rows`.

        `rows` is (n_queries, k). A neighbour counts for its weight times its entry in `says`, if that is not
        None. `by_distance` makes those entries ascending distances: a neighbour then has the nearest one's
        distance over its own, and 1 if they are equal. Raises ZeroDivisionError if a query's sum to zero.
        """
