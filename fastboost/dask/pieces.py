"""On a worker: its member's rows of X. They are read a piece at a time, so that Dask may spill the rest."""

from collections.abc import Iterator
from typing import Any

import distributed
import numpy as np

from fastboost_kernels.boosting import Rows
from fastboost_kernels.forest import offsets
from fastboost_kernels.tables import Table

from ..inputs.categories import Levels
from ..inputs.columns import Coded, as_coded, as_list, compact, is_missing
from ..inputs.sampling import draw_members
from ..inputs.schema import Schema, open_for_fit
from ..inputs.source import Source, map_columns, open_source
from .cluster import Member
from .memory import make_room
from .partitions import Span, take_span


class Pieces:
    """It stands in for a `Table` in `Rows`, whose index counts this member's rows from 0."""

    is_sparse = False

    def __init__(self, member: Member, futures: list[Any], spans: list[Any], mask: list[bool]) -> None:
        self._member, self._futures, self.mask = member, futures, mask
        self._spans = [Span(*span) for span in spans]
        self.starts = offsets(np.array([span.n_rows for span in self._spans]))
        self.first_rows = np.array([span.first_row for span in self._spans])
        self.shape = int(self.starts[-1]), len(mask)
        self._order = np.argsort(np.concatenate(firsts := member.pool.each(self.first_rows)))
        self._first = sum(map(len, firsts[: member.pool.rank]))  # of its pieces among all members'

    def __len__(self) -> int:
        return len(self._spans)

    def open(self, estimator: Any, schema: Schema | None) -> Source:
        """Records the columns on the estimator, or holds them to the schema."""
        source = open_for_fit(self._read(0), estimator, schema, self._member)
        self._names = self._member.pool.each(source.names)[0]
        return Source(self.shape, source.names, self)

    def source(self, number: int) -> Source:
        source = open_source(self._read(number), self._member)
        if source.names != self._names:
            raise ValueError(
                f"The partitions of X differ in their columns: {self._names} and {source.names}."
            )
        return source

    def tables(self, schema: Schema, releases: bool = False) -> Iterator[tuple[int, Table]]:
        """With `releases`, Dask may forget each piece once it has been used."""
        for number in range(len(self)):
            yield number, schema.encode(self.source(number))
            if releases:
                self._futures[number].release()

    def within(self, index: np.ndarray | None, number: int) -> tuple[int, np.ndarray]:
        """Where in an ascending index the rows of a piece begin, and their numbers within the piece."""
        start, stop = self.starts[number : number + 2].tolist()
        if index is None:
            return start, np.arange(stop - start, dtype=np.int32)
        first, last = index.searchsorted(np.array([start, stop], index.dtype)).tolist()
        return first, (index[first:last] - start).astype(np.int32, copy=False)

    def places(self, index: np.ndarray | None) -> np.ndarray:
        """Where each of these rows comes among those that all members name, in the order of X."""
        cuts = self.starts if index is None else index.searchsorted(self.starts.astype(index.dtype))
        counts = np.concatenate(self._member.pool.each(np.diff(cuts)))
        before = np.empty_like(counts)
        before[self._order] = offsets(counts[self._order])[:-1]
        places = np.repeat((before[self._first :][: len(self)] - cuts[:-1]).astype(np.int32), np.diff(cuts))
        places += np.arange(len(places), dtype=np.int32)
        return places

    def choose(self, rows: Rows, n_chosen: int, classes: np.ndarray | None, seed: int) -> np.ndarray:
        """This member's part of the mask that `choose_rows` gives for all members' rows."""
        pool, mask = rows.pool, np.zeros(rows.n_rows, bool)
        classes = np.zeros(rows.n_rows, np.uint8) if classes is None else classes.astype(np.int32)
        n_classes = int(pool.largest(classes)) + 1
        counts = pool.total(np.bincount(classes, minlength=n_classes)).tolist()
        for label, (are_chosen, blocks) in enumerate(draw_members(counts, n_chosen, seed)):
            own = np.flatnonzero(classes == label).astype(np.int32)
            places = self.places(own if rows.index is None else rows.index[own])
            mask[own] = not are_chosen
            for drawn in blocks:
                mask[own[positions_in(places, drawn)]] = are_chosen
        return mask

    def learn(self, rows: Rows, max_levels: int) -> Schema:
        """The schema that one machine learns from all members' rows."""
        columns = np.flatnonzero(self.mask).tolist()
        names = [self._names[column] for column in columns] if self._names else None
        coded = []
        for number in range(len(self) if columns else 0):
            own = list(self.source(number).columns())
            coded.append(map_columns(_coded, names, [own[column] for column in columns]))
        levels: list[Levels | None] = [None] * len(self.mask)
        for column, parts in zip(columns, zip(*coded, strict=True), strict=True):
            levels[column] = Levels.learn(self._joined(parts), rows.index, rows.weight, max_levels, rows.pool)
        return Schema(self._names, levels)

    def _joined(self, parts: tuple[Coded, ...]) -> Coded:
        """One column of this member's rows, with the values that every member gives it."""
        own = dict.fromkeys(value for part in parts for value in part.values if not is_missing(value))
        values = list(dict.fromkeys(value for seen in self._member.pool.each(list(own)) for value in seen))
        code_of = {value: code for code, value in enumerate(values)}
        recoded = (
            compact(np.array([*(code_of.get(value, -1) for value in part.values), -1]), values).codes[
                part.codes
            ]
            for part in parts
        )
        return Coded(np.concatenate(list(recoded)), values)

    def _read(self, number: int) -> Any:
        self._member.pool.check_open()
        make_room()
        span = self._spans[number]
        return take_span(distributed.get_client().gather(self._futures[number]), span.start, span.stop)


def open_load(member: Member, load: dict[str, Any]) -> tuple[Pieces, Any, Any]:
    """X, y and the weights, from what `partitions.place` made for this member."""
    y, weight = distributed.get_client().gather(columns := load.pop("columns"))
    for future in distributed.futures_of(columns):
        future.release()
    return Pieces(member, **load), y, weight


def positions_in(places: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of those of the wanted places that are there. Both ascend."""
    found = places.searchsorted(wanted.astype(places.dtype))
    found = found[found < len(places)]
    return found[places[found] == wanted[: len(found)]]


def _coded(column: Any) -> Coded:
    """Its codes are no view, which would keep the piece in memory."""
    codes, values = as_coded(column)
    return Coded(compact(codes, values).codes.copy(), as_list(values))
