"""From a graph's inputs to the float64 matrices that its trees read, with levels for categories."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastboost_kernels.forest import offsets

from ..inputs.categories import Levels
from .graph import Graph, Request
from .tree_ensemble import FIRST_LEVEL

TEXT, FLOAT32, FLOAT64, INT64 = map(np.dtype, ("O", "f4", "f8", "i8"))


class Input(NamedTuple):
    """A matrix of the next `width` columns."""

    name: str
    dtype: np.dtype
    width: int


def dtype_for(categories: Iterable[Any]) -> np.dtype:
    """Of an input that can hold them. Numbers are float64 where that is exact, since it has NaN."""
    values = list(categories)
    if any(isinstance(value, str) for value in values):
        return TEXT
    return (
        INT64 if any(isinstance(value, int) and not _holds(FLOAT64, value) for value in values) else FLOAT64
    )


def read_inputs(graph: Graph, inputs: Sequence[Input], names: Sequence[Any]) -> None:
    """Make every matrix that was asked for. `names` are the columns', for errors."""
    starts = offsets([one.width for one in inputs])
    if starts[-1] != len(names):
        raise ValueError(f"The inputs have {starts[-1]} columns, but the model takes {len(names)}.")
    numbers = [None if one.dtype == TEXT else graph.cast(one.name, FLOAT64) for one in inputs]
    for request in graph.requests:
        _read(graph, request, inputs, numbers, starts, names)


def _read(
    graph: Graph,
    request: Request,
    inputs: Sequence[Input],
    numbers: list[Any],
    starts: np.ndarray,
    names: Sequence[Any],
) -> None:
    """The inputs with numeric columns are joined whole, the levels follow, and then columns are picked."""
    owner = starts.searchsorted(request.columns, "right") - 1
    within, is_numeric = request.columns - starts[owner], request.schema.n_levels == 0
    whole = np.unique(owner[is_numeric])
    for number in whole:
        if numbers[number] is None:
            name = names[request.columns[is_numeric & (owner == number)][0]]
            raise ValueError(f"Column {name!r} was numeric in fit, but its ONNX input is text.")
    pieces, firsts = [numbers[number] for number in whole], offsets(np.diff(starts)[whole])
    places = firsts[whole.searchsorted(owner)] + within
    places[~is_numeric] = firsts[-1] + np.arange(np.count_nonzero(~is_numeric))
    for at in np.flatnonzero(~is_numeric):
        given = inputs[owner[at]]
        column = given.name if given.width == 1 else graph.op("Gather", given.name, within[[at]], axis=1)
        levels: Any = request.schema.levels[at]
        pieces.append(_levels(graph, column, given.dtype, levels, names[request.columns[at]]))
    joined = graph.op("Concat", *pieces, axis=1) if len(pieces) > 1 else pieces[0]
    if np.array_equal(places, np.arange(firsts[-1] + len(pieces) - len(whole))):
        graph.op("Identity", joined, output=request.name)
    else:
        graph.op("Gather", joined, places, axis=1, output=request.name)


def _levels(graph: Graph, column: str, given: np.dtype, levels: Levels, name: Any) -> str:
    """NaN for a value that was not learned."""
    dtype = TEXT if given == TEXT else INT64 if given.kind in "biu" else FLOAT64
    level_of = levels.level_of
    if dtype == INT64:  # which never holds a fraction
        level_of = {key: at for key, at in level_of.items() if not isinstance(key, float) or key.is_integer()}
    for value in level_of:
        if not _holds(dtype, value):
            raise ValueError(
                f"Column {name!r} has the category {value!r}, which its ONNX input of "
                f"{'text' if dtype == TEXT else given} cannot hold. Categories must be all text or all "
                "numbers. For a pipeline, pass example rows as X."
            )
    keys = np.array(list(level_of) or ["" if dtype == TEXT else 0], dtype)
    values = np.array([float(FIRST_LEVEL + level) for level in level_of.values()] or [np.nan])
    column = column if dtype == given else graph.cast(column, dtype)
    return graph.op(
        "LabelEncoder", column, keys_tensor=keys, values_tensor=values, default_tensor=np.array([np.nan])
    )


def _holds(dtype: np.dtype, value: Any) -> bool:
    if dtype == TEXT:
        return isinstance(value, str)
    try:
        return isinstance(value, Real | Decimal | np.bool_) and dtype.type(value).item() == value
    except OverflowError:
        return False
