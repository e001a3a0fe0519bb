"""Predictions after each round. Many rounds' values are found at once, so that X is seldom read."""

from collections.abc import Iterator
from typing import Any

import cupy

from ..forest import Forest
from ..prediction import Link
from ..tables import Table
from .descent import batches
from .predict import Predictor, linked
from .transfer import upload


def staged(
    forest: Forest, n_columns: int, table: Table, start: Any, link: Link, n_threads: int
) -> Iterator[Any]:
    """What a `Predictor` of each round and those before it gives. A round has a tree for each output."""
    n_rows, n_outputs = table.shape[0], start.shape[-1]
    predictor, raw = Predictor(forest, n_columns, n_outputs), cupy.empty((n_rows, n_outputs))
    raw[...], columns = upload(start, n_threads), predictor.steps.columns(table, n_threads)
    for rounds in batches(forest.n_trees // n_outputs, raw.size):
        trees = range(rounds.start * n_outputs, rounds.stop * n_outputs)
        for values in predictor.values(columns, range(n_rows), trees).reshape(-1, n_outputs, n_rows):
            raw += values.T
            yield linked(raw, link)
