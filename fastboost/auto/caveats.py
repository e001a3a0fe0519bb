"""The ways in which a fit can end with less than was asked of it."""

import math
from collections.abc import Iterator

import numpy as np

from .clock import Clock
from .features import Features
from .search import Problem, Search

_LEAST_GAIN = 0.01  # of a constant's loss


def caveats(features: Features, search: Search, problem: Problem, clock: Clock) -> Iterator[str]:
    """The text of each warning. `search` is the first layer's."""
    if features.formatted:
        yield (
            f"Columns {list(features.formatted)} of X look like amounts, dates or times, but their format "
            "cannot be read safely, so their order is lost. Convert them to numbers or datetimes."
        )
    if features.ids:
        yield (
            f"Columns {list(features.ids)} of X are named as IDs and never repeat, so they were left out: an "
            "ID gives y away if the rows were sorted by it. Rename one to keep it, or drop it yourself."
        )
    if clock.cut_compiling_short:
        yield (
            f"time_limit={clock.limit:g} ran out while kernels were being compiled, so members were "
            "left out. Compiled kernels are kept: a longer fit on such a table compiles the rest."
        )
    if all(math.isinf(trial.loss) for trial in search.chosen):
        yield (
            f"scoring={problem.scoring!r} is not defined for any member on the rows tested, which may lack a "
            "class. The members were mixed by log loss or squared error instead."
        )
    if np.ptp(problem.y) and not search.improves_on_first(_LEAST_GAIN):
        yield (
            f"The ensemble scores hardly better than a constant prediction, with {len(search.trials) - 1} "
            "other members tried. X may say little about y, or time_limit may be too short."
        )
