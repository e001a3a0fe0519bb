"""What can be read off a forest without any rows."""

import numpy as np

from fastboost_kernels.forest import LEAF, Forest


def gain_importances(forest: Forest, n_columns: int) -> np.ndarray:
    """Each column's share of the splits' total gain; zeros if nothing was split."""
    splits = (forest.feature != LEAF) & np.isfinite(forest.gain)  # an absurd penalty can overflow a gain
    gains = np.bincount(forest.feature[splits], forest.gain[splits], n_columns).astype(np.float64)
    return gains / (gains.sum() or 1.0)
