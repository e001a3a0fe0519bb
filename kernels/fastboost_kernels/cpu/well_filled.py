"""Which columns of a sparse table the growers also keep dense, to look a node's rows up in."""

import numpy as np

_FULL_SHARE = 8  # one in so many rows is stored
_FULL_ROWS = 2048  # a table counts as no shorter than it is wide, up to this: each column costs microseconds


def is_well_filled(n_stored: np.ndarray, n_rows: int) -> np.ndarray:
    return _FULL_SHARE * n_stored >= max(n_rows, min(len(n_stored), _FULL_ROWS))
