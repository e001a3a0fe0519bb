"""How the processes that each hold some rows of one fit arrive at the same figures."""

from typing import Any

import numpy as np


class Pool:
    """The pool of a process that holds every row. A subclass with more members supplies `each` and `add`.

    All members make the same calls in the same order, and each call returns once all have made it.
    """

    def each(self, value: Any) -> list[Any]:
        """Every member's value, in an order that never changes."""
        return [value]

    def add(self, numbers: np.ndarray) -> np.ndarray:
        """The sum of the members' int64 arrays, to be read only."""
        return numbers

    def total(self, number: Any) -> Any:
        return sum(self.each(number))

    def largest(self, values: Any) -> float:
        """Of all members' values. A member may have none."""
        return max(self.each(float(values.max()) if len(values) else -np.inf))

    def smallest(self, values: Any) -> float:
        return min(self.each(float(values.min()) if len(values) else np.inf))


ALONE = Pool()
