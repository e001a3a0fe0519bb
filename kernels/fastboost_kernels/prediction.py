"""What an estimator may ask of a back end's predictor."""

from enum import IntEnum
from typing import Any, Protocol

from .tables import Table


class Link(IntEnum):
    """What is made of a row's raw scores."""

    RAW = 0
    EXP = 1
    LOGISTIC = 2  # one raw score gives two columns: the probabilities of class 0 and class 1
    SOFTMAX = 3


class Predictor(Protocol):
    """A back end's `Predictor(forest, n_columns, n_outputs)`: a cache that threads may share."""

    def predict(self, table: Table, start: Any, link: Link, n_threads: int) -> Any:
        """A new float64 (n_rows, n_outputs) array, in C order, on the back end's device.

        `start` is float64, (n_outputs,) or (n_rows, n_outputs). The trees are added to it one by one in
        order, so a raw score has the bits that it had in training, whatever the batch, path or thread count.
        """


class PackedPredictor(Protocol):
    """A back end's `PackedPredictor(packed, n_columns)`, which threads may share.

    Sums run over the trees in order, so results do not depend on the batch or the thread count. `absent` is
    uint8 (n_trees, ceil(n_rows / 8)), packed with `bitorder="little"`: the rows that a tree did not see.
    Results by row lie on the back end's device. `absent`, `levels` and `weight` are host arrays.
    """

    def predict(self, table: Table, n_threads: int) -> Any:
        """The mean of the trees' values, float64 (n_rows, n_values)."""

    def leaves(self, table: Table, n_threads: int) -> Any:
        """The node that each row ends in, counted from its tree's root: int32 (n_rows, n_trees)."""

    def quantiles(self, table: Table, levels: Any, n_threads: int) -> Any:
        """(n_rows, len(levels)): of the targets in a row's leaves, each tree with an equal say."""

    def out_of_bag(self, table: Table, absent: Any, n_threads: int) -> tuple[Any, Any]:
        """For each row, the summed values (n_rows, n_values) and the number of the trees that lack it."""

    def permutation_losses(
        self, table: Table, y: Any, weight: Any, absent: Any, seed: int, n_threads: int
    ) -> Any:
        """(n_columns,): the rise in a tree's mean squared error on its absent rows, averaged over trees,
        when a column is shuffled among those rows. `y` is as in `Rows`; classes give the Brier score.
        """
