"""Turns either back end's grown stages into the boosting loop's rounds."""

import numpy as np

from ...boosting import Rounds
from ...forest import LEAF
from ...packed import PackedForest
from ...stagewise import Stages
from ..packed.unpack import unpack


def with_steps(
    job: Stages, packed: PackedForest, steps: np.ndarray, losses: np.ndarray
) -> tuple[PackedForest, Rounds]:
    """`steps`, one for each node, replace the leaves' means."""
    forest, impurity, _ = unpack(packed, job.n_levels)
    is_leaf, values = forest.feature == LEAF, forest.value[:, 0]
    packed.nodes["number"][is_leaf] = values[is_leaf] = steps[is_leaf]
    packed = packed._replace(inner=np.column_stack([impurity[~is_leaf], values[~is_leaf]]))
    outputs = np.arange(packed.n_trees, dtype=np.int32) % job.loss.n_outputs
    return packed, Rounds(
        forest._replace(tree_output=outputs, value=job.learning_rate * forest.value), losses
    )
