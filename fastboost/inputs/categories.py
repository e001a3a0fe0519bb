"""The levels 0, 1, 2, ... that a categorical column's values stand for. Values match by `==`."""

import heapq
import math
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, Self

import numpy as np

from fastboost_kernels.pooling import ALONE, Pool
from fastboost_kernels.tables import Column

from .. import exact
from ..devices import beside
from .columns import Coded, as_list, is_missing


class Levels:
    def __init__(self, level_of: dict[Any, int]) -> None:
        self.level_of = level_of
        self.n_levels = max(level_of.values(), default=0) + 1
        one_of_each_type = dict(zip(map(type, level_of), level_of, strict=True))
        self._kinds = {_sort_key(value)[0] for value in one_of_each_type.values()}
        self.has_numbers = "numbers" in self._kinds
        self._latest: tuple[Any, Any] = (None, None)

    def __reduce__(self) -> tuple[type, tuple[dict[Any, int]]]:
        return type(self), (self.level_of,)

    @classmethod
    def learn(cls, column: Coded, index: Any, weight: Any, max_levels: int, pool: Pool = ALONE) -> Self:
        """From rows `index`, in sorted order. If there are too many, the lightest share the last level."""
        values = as_list(column.values)
        codes = column.codes if index is None else column.codes.take(beside(index, column.codes))
        seen = _totals(codes, values, None, pool)
        own = list(seen)
        if len(seen) > max_levels:  # sorting millions of values would also keep Ctrl-C waiting
            totals = seen if weight is None else _totals(codes, values, beside(weight, codes), pool)
            least = min(heapq.nlargest(max_levels, map(totals.get, seen, repeat(0))))
            heavy = [value for value in seen if totals.get(value, 0) >= least]
            own = heapq.nsmallest(
                max_levels - 1, heavy, lambda value: (-totals.get(value, 0), _sort_key(value))
            )
        level_of = dict.fromkeys(seen, max_levels - 1)
        level_of.update((value, level) for level, value in enumerate(sorted(own, key=_sort_key)))
        return cls(level_of)

    def encode(self, column: Coded) -> Column:
        return Column(column.codes, beside(self.lookup(column.values), column.codes))

    def lookup(self, values: Any) -> np.ndarray:
        """The level of each of a `Coded` column's values, and then NaN for code -1."""
        latest, lookup = self._latest
        if values is not latest:  # the slices of a pandas column share one immutable Index
            listed = as_list(values)
            unseen = math.nan if "text" in self._kinds and _are_text(listed) else None
            levels: list[Any] = list(map(self.level_of.get, listed, repeat(unseen)))
            if None in levels:
                levels = list(map(self.level, listed))
            lookup = np.array([*levels, math.nan], np.float64)
            self._latest = values, lookup
        return lookup

    def of_text(self, words: list[Any]) -> np.ndarray:
        """The level of each. Every one is text or missing."""
        if "text" not in self._kinds:
            return self.lookup(words)[:-1]
        return np.fromiter(map(self.level_of.get, words, repeat(math.nan)), np.float64, len(words))

    def level(self, value: Any) -> float:
        """NaN for a value that was not learned."""
        if (level := self.level_of.get(value)) is not None:
            return level
        if self._kinds and not is_missing(value) and (kind := _sort_key(value)[0]) not in self._kinds:
            raise ValueError(
                f"its categories were {' and '.join(sorted(self._kinds))} in fit, such as "
                f"{next(iter(self.level_of))!r}, but it now holds {kind}, such as {value!r}."
            )
        return math.nan


def _are_text(values: Any) -> bool:
    return set(map(type, values)) == {str}


def _totals(codes: Any, values: Any, weight: Any, pool: Pool) -> dict[Any, int]:
    groups = codes.astype(np.int32)
    groups += 1
    totals: dict[Any, int] = {}
    are_text = _are_text(values)
    for value, total in zip(
        values, exact.group_totals(groups, len(values) + 1, weight, pool)[1:], strict=True
    ):
        if total and (are_text or not is_missing(value)):
            totals[value] = totals.get(value, 0) + total
    return totals


def _sort_key(value: Any) -> tuple[str, Any]:
    if isinstance(value, str):
        return "text", value
    if isinstance(value, int | float | Real | Decimal | np.bool_):
        return "numbers", value
    return "objects", str(value)
