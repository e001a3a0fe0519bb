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
