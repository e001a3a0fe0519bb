"""What the kernels on packed trees share."""

import sys

import numpy as np

from ... import packed
from ...records import Pointer, Record, record


@record
class Points(Record):
    point_start: Pointer[np.int64]  # of each row of details
    points: Pointer[np.uint32]
    targets: Pointer[np.float64]
    tree_weight: int
    most_points: int  # for one row


@record
class Shuffle(Record):
    """One tree's absent rows, in the order that they are shuffled in."""

    tree: int
    rows: Pointer[np.int64]
    n_rows: int
    key: int
    used: Pointer[np.int64]  # the table's number for each used column
    y: Pointer[np.float64]
    n_outputs: int
    class_start: Pointer[np.int64]  # of each output among the values; null in regression
    weight: Pointer[np.float64]


DECLARED = packed, sys.modules[__name__]
