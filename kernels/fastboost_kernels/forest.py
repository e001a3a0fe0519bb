"""The one tree format. It speaks of the table's own columns and values, never of bins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEAF = -1


class Forest(NamedTuple):
    """Trees laid end to end, in host arrays. A tree's root is its first node; children follow their parent.

    A split is categorical if its node owns any category words. Such a column holds levels 0, 1, 2, ... and
    level c goes left if bit `c % 64` of the node's word `c // 64` is set. In a numeric split, x goes left if
    `x <= threshold`. NaN, and a level past the node's words, goes where `missing_left` says.
    """

    tree_start: np.ndarray  # int64 (n_trees + 1,): tree t is nodes tree_start[t]:tree_start[t + 1]
    tree_output: np.ndarray  # int32 (n_trees,): the first output that the tree's leaf vectors add to
    feature: np.ndarray  # int32 (n_nodes,), or LEAF
    threshold: np.ndarray  # float64 (n_nodes,); may be infinite
    missing_left: np.ndarray  # bool (n_nodes,)
    left: np.ndarray  # int32 (n_nodes,), counted from the tree's root; the right child is left + 1
    value: np.ndarray  # float64 (n_nodes, leaf width), with the learning rate applied
    gain: np.ndarray  # float64 (n_nodes,); 0 in a leaf
    cover: np.ndarray  # float64 (n_nodes,): training rows that reached the node
    category_start: np.ndarray  # int64 (n_nodes + 1,): node i owns words category_start[i]:[i + 1]
    category_words: np.ndarray  # uint64

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    def trees(self, first: int, stop: int) -> "Forest":
        """Trees first:stop, sharing this forest's memory."""
        nodes = slice(self.tree_start[first], self.tree_start[stop])
        category_start = self.category_start[nodes.start : nodes.stop + 1]
        return Forest(
            self.tree_start[first : stop + 1] - nodes.start,
            self.tree_output[first:stop],
            *(getattr(self, name)[nodes] for name in _NODE_FIELDS),  # type: ignore[misc, call-arg]
            category_start - category_start[0],
            self.category_words[category_start[0] : category_start[-1]],
        )


_NODE_FIELDS = Forest._fields[2:-2]


def offsets(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where pieces of these sizes start when laid end to end, followed by the total."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def concatenate(forests: Sequence[Forest]) -> Forest:
    def join(name: str) -> np.ndarray:
        parts = [getattr(forest, name) for forest in forests]
        if name.endswith("_start"):
            return offsets(np.concatenate([np.diff(part) for part in parts]))
        return np.concatenate(parts)

    return Forest(*map(join, Forest._fields))
