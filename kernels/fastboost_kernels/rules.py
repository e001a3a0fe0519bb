"""The numbers that define a tree, for the kernels of both back ends. docs/architecture.md explains them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .bins import Bins
from .boosting import Job, Rows
from .pooling import ALONE, Pool
from .records import Pointer, Record, record

# A tree's scales leave the sizes of its gradients, and its hessians, summing to less than 2 to these powers.
GRADIENT_BITS, HESSIAN_BITS = 50, 47
ROUGH_BITS = 31  # of the first, rough sums that find those scales: 2**31 rows cannot overflow them
# A whole weight up to this multiplies a row's derivatives once they are rounded, and so equals repeated rows.
MOST_REPEATS = 255.0
HESSIAN_ROOM = 1 + 2.0**-8  # for the roundings of so many repeats
LARGEST_DERIVATIVE = 1e150  # a gain is a square

CATEGORY_SMOOTHING = 10.0  # rows of no gradient added to each level before the levels are ordered
CATEGORY_FLOOR = 2.0**-10  # the share of a categorical gain that the penalty for many levels always leaves


@record
class Rules(Record):
    """`Growth` with its limits made finite, and its columns renumbered as features."""

    learning_rate: float
    max_step: float
    max_leaves: int
    max_depth: int
    min_rows: int
    min_hessian: float
    l2: float
    max_features: float
    subsample: float
    seed: int
    n_features: int
    n_words: int  # of the largest category set
    monotonic: Pointer[np.int8]  # null without constraints
    groups: Pointer[np.uint8]  # (n_groups, n_features), or null
    n_groups: int
    max_interacting: int  # 0 for no limit
    weight_scale: float  # turns weights into integers that all the training rows can sum
    sum_bits: int  # what a per-row integer may take so that all rows can be summed


def weight_scale(rows: Rows) -> float:
    """Keeps each weight below 2**50 and their sum below 2**61: a huge weight spares the others' digits."""
    heaviest_bits, total_bits = 1, rows.count_pooled().bit_length()
    if rows.weight is not None:
        units, unit = weight_units(rows.weight, rows.pool)
        heaviest_bits = math.frexp(rows.pool.largest(rows.weight))[1]
        total_bits = rows.pool.total(int(units.sum())).bit_length() + math.frexp(unit)[1] - 1
    return math.ldexp(1.0, min(50 - heaviest_bits, 61 - total_bits, 1000))


def rules_of(job: Job, bins: Bins, columns: np.ndarray, to_device: Callable[[np.ndarray], Any]) -> Rules:
    growth, n_rows = job.growth, job.training.count_pooled()
    min_rows = min(growth.min_samples_leaf, n_rows)
    max_depth = min(growth.max_depth or n_rows, n_rows)
    rules = Rules(
        learning_rate=growth.learning_rate,
        max_step=growth.max_step,
        max_leaves=min(growth.max_leaves or n_rows, n_rows // min_rows, 2 ** min(max_depth, 30)),
        max_depth=max_depth,
        min_rows=min_rows,
        min_hessian=growth.min_hessian,
        l2=growth.l2,
        max_features=growth.max_features,
        subsample=growth.subsample,
        seed=growth.seed,
        n_features=len(columns),
        n_words=-(-int(bins.n_bins[bins.is_categorical].max(initial=0)) // 64),
        max_interacting=growth.max_interacting or 0,
        weight_scale=weight_scale(job.training),
        sum_bits=min(50, 62 - job.training.pool.total(job.n_rows).bit_length()),
    )
    if growth.monotonic is not None and growth.monotonic[columns].any():
        rules.monotonic = to_device(growth.monotonic[columns].astype(np.int8))
    if growth.interaction_groups is not None:
        rules.groups = to_device(np.ascontiguousarray(growth.interaction_groups[:, columns], np.uint8))
        rules.n_groups = len(growth.interaction_groups)
    return rules


def weight_units(weight: Any, pool: Pool = ALONE) -> tuple[Any, float]:
    """Host or device weights as int64 that sum exactly, and what one unit weighs."""
    n_bits = math.frexp(pool.largest(weight))[1] + pool.total(len(weight)).bit_length()
    unit = math.ldexp(1.0, max(n_bits - 62, -1000))
    return (weight / unit).round().clip(1, None).astype(np.int64), unit


def total_weights(job: Job) -> np.ndarray:
    """What divides the loss sums of the training and validation rows; the same in any row order."""
    totals = np.full(2, np.nan)
    for part, rows in enumerate(job.parts):
        totals[part] = rows.count_pooled()
        if rows.weight is not None:
            units, unit = weight_units(rows.weight, rows.pool)
            totals[part] = rows.pool.total(int(units.sum())) * unit
    return totals * job.loss.n_terms
