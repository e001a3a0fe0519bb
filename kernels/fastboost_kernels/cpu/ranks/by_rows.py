"""In a small node of a sparse table, one pass over its rows finds all the drawn columns' stored values."""

import numpy as np

from ...forest import offsets
from ...records import Pointer
from ..compiler import kernel
from ..memory import pointer_to, prefetch
from .features import Feature
from .sparse import SEARCH_COST
from .state import Ints, RowLists, Sample, Worker

MOST_FOUND = 2**20
_AHEAD = 4  # rows


@kernel
def _count_by_row(features: Pointer[Feature], n_columns: int, counts: Ints) -> int:
    for column in range(n_columns):
        for i in range(features[column].n_stored):
            counts[features[column].rows[i]] += 1
    return 0


@kernel
def _list_by_row(features: Pointer[Feature], n_columns: int, lists: RowLists, places: Ints) -> int:
    for column in range(n_columns):
        rows, ranks = features[column].rows, pointer_to(features[column].ranks, np.int32)
        for i in range(features[column].n_stored):
            place = places[rows[i]]
            lists.entries[2 * place], lists.entries[2 * place + 1], places[rows[i]] = (
                column,
                ranks[i],
                place + 1,
            )
    return 0


def list_by_row(features: np.ndarray, n_rows: int) -> RowLists:
    counts = np.zeros(n_rows, np.int64)
    _count_by_row(features, len(features), counts)
    start = offsets(counts)
    lists = RowLists(
        start=start, entries=np.empty(2 * start[-1], np.int32), length=int(start[-1]) // n_rows + 8
    )
    _list_by_row(features, len(features), lists, start.copy())
    return lists


@kernel
def collect_stored(worker: Worker, sample: Sample, n_drawn: int) -> int:
    """Fill `found` if that is quicker than searching each column."""
    task, lists, n = worker.task, worker.task.row_lists, sample.n_rows
    spans, found = worker.found_spans, worker.found
    rows, room, n_visits = worker.tree.rows + sample.start, 1, 0
    for order in range(n_drawn):
        feature = task.features[sample.drawn[order]]
        n_visits += 8 + min(feature.n_stored, n if feature.row_ranks else SEARCH_COST * n)
        room += min(feature.n_stored, n)
    if n_visits < n * lists.length or room > MOST_FOUND:
        return 0
    room = 1
    for order in range(n_drawn):
        column = sample.drawn[order]
        spans[2 * column] = spans[2 * column + 1] = room
        room += min(task.features[column].n_stored, n)
    for place in range(n):
        prefetch(lists.entries, 2 * lists.start[rows[place + _AHEAD]])
        for at in range(lists.start[rows[place]], lists.start[rows[place] + 1]):
            column = lists.entries[2 * at]
            stop = spans[2 * column + 1]
            if stop:
                found[2 * stop], found[2 * stop + 1] = place, lists.entries[2 * at + 1]
                spans[2 * column + 1] = stop + 1
    return 0
