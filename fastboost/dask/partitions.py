"""On the client: computes X, y and the weights, and shares their rows evenly among the workers."""

import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
from scipy import sparse

from fastboost_kernels.boosting import MAX_ROWS

from ..devices import CPU, is_on_gpu
from ..inputs.schema import categorical_mask
from ..inputs.source import as_array, open_source
from .cluster import Cluster, Host
from .memory import make_room

Data = tuple[Any, Any, Any]  # X, y and the weights
Loaded = list[Any]  # the same, each `Partitioned` unless it is None or a scalar


class Span(NamedTuple):
    """Rows `start:stop` of a partition, which are those from `first_row` on of the whole collection."""

    partition: int
    start: int
    stop: int
    first_row: int

    @property
    def n_rows(self) -> int:
        return self.stop - self.start


class Description(NamedTuple):
    n_rows: int
    mask: list[bool] | None = None  # of X's categorical columns
    is_single: bool = True  # whether float32 holds every number of X


class Partitioned(NamedTuple):
    futures: list[Any]
    starts: list[int]  # of each partition, and then the number of rows
    mask: list[bool]
    is_single: bool


def row_blocks(data: Any) -> Any:
    """A Dask array whose chunks are whole rows. A DataFrame or Series as it is."""
    if isinstance(data, dd.DataFrame | dd.Series):
        return data
    if not isinstance(data, da.Array):
        raise TypeError(f"Expected a Dask array, DataFrame or Series, got a {type(data).__name__}.")
    return data.rechunk(dict.fromkeys(range(1, data.ndim), -1))


def take_span(partition: Any, start: int, stop: int) -> Any:
    return getattr(partition, "iloc", partition)[start:stop]


def load(cluster: Cluster, sets: dict[str, Data], categorical_features: Any) -> list[Loaded]:
    """A set's key ends its arrays' names in errors.

    All are computed together and unoptimised. Dask would otherwise give X and y a copy each of the steps that
    they share, and a shuffle does not put rows in the same order twice.
    """
    client, arrays = cluster.client, [array for data in sets.values() for array in data]
    blocks = [_blocks(array) for array in arrays]
    running = iter(client.persist([block for own in blocks for block in own], optimize_graph=False))
    futures = [cluster.hold([distributed.futures_of(next(running))[0] for _ in own]) for own in blocks]
    described = [
        client.map(_describe_X, own, features=categorical_features, pure=False)
        if place % 3 == 0
        else client.map(_describe, own, pure=False)
        for place, own in enumerate(futures)
    ]
    found = iter(cluster.gather(cluster.hold([future for own in described for future in own])))
    loaded = [
        _summarise(own, [next(found) for _ in own]) if own else array
        for array, own in zip(arrays, futures, strict=True)
    ]
    groups = [loaded[first : first + 3] for first in range(0, len(loaded), 3)]
    for ending, group in zip(sets, groups, strict=True):
        _check_lengths(ending, *group)
    return groups


def computed_together(arrays: Sequence[Any]) -> list[Any]:
    """Here, as NumPy arrays whose rows match for the reason that `load` gives."""
    lazy = {place: _blocks(array) for place, array in enumerate(arrays) if dask.is_dask_collection(array)}
    (parts,) = dask.compute(lazy, optimize_graph=False)
    joined = {
        place: np.concatenate([as_array(one) for one in own if len(one)] or [[]])
        for place, own in parts.items()
    }
    return [joined.get(place, array) for place, array in enumerate(arrays)]


def _blocks(array: Any) -> list[Any]:
    if array is None or np.isscalar(array):
        return []
    if not dask.is_dask_collection(array):
        return [dask.delayed(array if hasattr(array, "shape") else as_array(array), traverse=False)]
    blocks = row_blocks(array).to_delayed(optimize_graph=False)
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _describe(partition: Any) -> Description:
    if sparse.issparse(partition) or is_on_gpu(partition):
        raise ValueError("A fit on Dask takes dense partitions in the workers' own memory.")
    return Description(len(partition))


def _describe_X(partition: Any, features: Any) -> Description:
    if not _describe(partition).n_rows:
        return Description(0)
    make_room()
    source = open_source(partition, CPU)
    _describe(partition if source.matrix is None else source.matrix)  # a frame of sparse columns
    mask = categorical_mask(source, features)
    numeric = (column for column, is_listed in zip(source.columns(), mask, strict=True) if not is_listed)
    is_single = all(np.can_cast(getattr(column, "dtype", object), np.float32) for column in numeric)
    return Description(len(partition), mask, is_single)


def _summarise(futures: list[Any], found: list[Description]) -> Partitioned:
    masks = [one.mask for one in found if one.mask]
    if len(widths := set(map(len, masks))) > 1:
        raise ValueError(f"The partitions of X differ in their number of columns: {sorted(widths)}.")
    starts = list(accumulate((one.n_rows for one in found), initial=0))
    mask = list(map(all, zip(*masks, strict=True)))
    return Partitioned(futures, starts, mask, all(one.is_single for one in found))


def _check_lengths(ending: str, X: Partitioned, y: Any, weight: Any) -> None:
    n_rows = X.starts[-1]
    if not 0 < n_rows <= MAX_ROWS:
        raise ValueError(f"X{ending} has {n_rows:,} sample(s), but a fit takes from 1 to {MAX_ROWS:,}.")
    for name, array in ("y", y), ("sample_weight", weight):
        if isinstance(array, Partitioned) and array.starts[-1] != n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"{n_rows} rows, {array.starts[-1]} in {name}{ending}."
            )


def share_rows(
    starts: Sequence[int], holders: Sequence[int | None], shares: Sequence[int]
) -> list[list[Span]]:
    """Each member's rows, in order: at least one, and in proportion to its share. Few leave their holder."""
    spare = starts[-1] - len(shares)
    room = (1 + np.diff(np.cumsum([0, *shares]) * spare // sum(shares))).tolist()
    spans: list[list[Span]] = [[] for _ in shares]
    given = [0] * len(holders)

    def give(partition: int, member: int) -> None:
        start = given[partition]
        if n_rows := min(room[member], starts[partition + 1] - starts[partition] - start):
            spans[member].append(Span(partition, start, start + n_rows, starts[partition] + start))
            room[member], given[partition] = room[member] - n_rows, start + n_rows

    for partition, holder in enumerate(holders):
        if holder is not None:
            give(partition, holder)
    for partition in range(len(holders)):
        while starts[partition] + given[partition] < starts[partition + 1]:
            give(partition, room.index(max(room)))
    return [sorted(own) for own in spans]


def place(cluster: Cluster, X: Partitioned, y: Any, weight: Any) -> list[dict[str, Any]]:
    """What each host's member needs of one set: the arguments of `Pieces`, and its rows' y and weights."""
    hosts, who_has = cluster.hosts, cluster.client.who_has(X.futures)
    rank_of = {host.address: rank for rank, host in enumerate(hosts)}
    holders = [rank_of.get(min(who_has[future.key], default="")) for future in X.futures]
    loads = []
    for rank, spans in enumerate(share_rows(X.starts, holders, [host.n_threads for host in hosts])):
        futures = [X.futures[span.partition] for span in spans]
        for number, span in enumerate(spans):
            if holders[span.partition] != rank:
                futures[number] = cluster.submit(
                    hosts[rank], _copy_span, futures[number], span.start, span.stop
                )
                spans[number] = span._replace(start=0, stop=span.n_rows)
        columns = [_beside(cluster, hosts[rank], array, spans) for array in (y, weight)]
        loads.append(
            {"futures": futures, "spans": np.array(spans).tolist(), "mask": X.mask, "columns": columns}
        )
    return loads


def _beside(cluster: Cluster, host: Host, array: Any, spans: list[Span]) -> Any:
    """The rows of y or of the weights that go with these spans of X, however they are partitioned."""
    if not isinstance(array, Partitioned):
        return array
    cuts, starts = [], array.starts
    for span in spans:
        row, stop = span.first_row, span.first_row + span.n_rows
        while row < stop:
            number = bisect.bisect_right(starts, row) - 1
            end = min(stop, starts[number + 1])
            cuts.append([array.futures[number], row - starts[number], end - starts[number]])
            row = end
    return cluster.submit(host, _join, cuts)


def _copy_span(partition: Any, start: int, stop: int) -> Any:
    """A view would keep all of the partition in memory."""
    piece = take_span(partition, start, stop)
    return piece if len(piece) == len(partition) else piece.copy()


def _join(cuts: list[Any]) -> np.ndarray:
    return np.concatenate([as_array(take_span(*cut)) for cut in cuts])
