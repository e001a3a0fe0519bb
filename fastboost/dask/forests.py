"""Forests on a cluster. Each member grows some of the trees: on all rows, or on samples that fit it."""

import copy
import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastboost_kernels.boosting import MAX_ROWS
from fastboost_kernels.cpu.binning import read_values
from fastboost_kernels.tables import matrix_table

from ..devices import CPU
from ..fitting import forget
from ..inputs.sampling import weighted_rows, with_float_targets
from ..inputs.schema import Schema
from ..progress.tasks import Progress
from ..threads import count_threads
from ..trees.members import Members, Origin, members_to_add
from ..trees.model import Trees, join_trees
from ..trees.out_of_bag import OUT_OF_BAG_ATTRIBUTES
from ..trees.training import Examples, Training, examples_of, grow_members
from .cluster import Cluster, Host, Member
from .memory import make_room
from .partitions import Loaded, Partitioned, place
from .pieces import Pieces, open_load

LIBRARY_BYTES = 450_000_000  # what a worker takes before it holds any rows
MEMORY_SHARE = 0.4  # of the rest of its limit, for the rows that its trees are grown on
_RANK_BYTES, _ROW_BYTES, _THREAD_ROW_BYTES = 4, 32, 48

Grown = tuple[Trees, list[Origin]]


class Plan(NamedTuple):
    """Batch b is grown by member `b % n_members`, in wave `b // n_members`."""

    batches: list[range]  # of trees; a whole number of waves
    share: float  # of the rows, that each batch is grown on
    dtype: type
    earlier: Trees | None  # of a warm start, without its trees


def _bytes_for_rows(host: Host) -> float:
    return MEMORY_SHARE * max(host.memory - LIBRARY_BYTES, host.memory / 10)


def plan_forest(new: range, X: Partitioned, hosts: Sequence[Host], earlier: Trees | None) -> Plan:
    """There are enough samples to hold every row between them, if there are as many trees."""
    dtype = np.float32 if X.is_single and not any(X.mask) else np.float64
    row_bytes = len(X.mask) * (np.dtype(dtype).itemsize + _RANK_BYTES) + _ROW_BYTES
    room = min(_bytes_for_rows(host) / (row_bytes + _THREAD_ROW_BYTES * host.n_threads) for host in hosts)
    share = min(room / X.starts[-1], 1.0)
    n_batches = len(hosts) * math.ceil(max(min(1 / share, len(new)), 1) / len(hosts))
    cuts = [math.ceil(len(new) * batch / n_batches) for batch in range(n_batches + 1)]
    return Plan([new[a:b] for a, b in pairwise(cuts)], share, dtype, earlier)


def fit_forest(cluster: Cluster, sets: list[Loaded], forest: Any, progress: Progress) -> dict[str, Any]:
    """On the client. Returns the fitted attributes."""
    forest._check_out_of_bag_options()
    before = vars(forest).pop("_members", None)  # the members are sent none of its trees
    before = before if forest.warm_start else None
    grown: list[Grown] = [(before.trees(), before.origins())] if before else []
    new = members_to_add(len(before or ()), forest.n_estimators)
    plan = plan_forest(new, sets[0][0], cluster.hosts, before.trees().part(0, 0) if before else None)
    looks_out_of_bag = forest.oob_score or forest.oob_importance
    if plan.share < 1:
        facts = f"Only {plan.share:.1%} of the rows fit in a worker's memory"
        if looks_out_of_bag:
            raise ValueError(f"{facts}, but oob_score and oob_importance need all. Turn them off.")
        warnings.warn(f"{facts}, so each tree is grown on a random sample of that size.", stacklevel=4)
    if new:
        forget(forest, *OUT_OF_BAG_ATTRIBUTES)
    loads = place(cluster, *sets[0])
    progress.expect(len(new), "tree", stops=False)
    results = cluster.run(_grow_as_member, loads, progress, forest, plan, grown if looks_out_of_bag else None)
    attributes = results[0][0]
    if not looks_out_of_bag:
        attributes["_members"] = _joined(grown, [batches for _, batches in results])
    return attributes


def _joined(earlier: list[Grown], by_member: list[dict[int, Grown]]) -> Members:
    batches = {number: batch for own in by_member for number, batch in own.items()}
    new = [batches[number] for number in sorted(batches)]
    # One recipe will do, and each holds a copy of the rows' weights.
    origins = [Origin(new[0][1][0].recipe, origin.seed) for _, own in new for origin in own]
    return Members(
        join_trees([trees for trees, _ in earlier + new]), (earlier[0][1] if earlier else []) + origins
    )


def _grow_as_member(
    member: Member, load: Any, forest: Any, plan: Plan, judged: list[Grown] | None
) -> tuple[dict[str, Any], dict[int, Grown]]:
    """`judged` is None, or the earlier trees of a forest that the first member scores out of the bag."""
    forest = copy.copy(forest)  # workers that share a process may be given the same one
    pool, n_threads, earlier = member.pool, count_threads(forest.n_jobs), plan.earlier
    pieces, y, weight = open_load(member, load)
    source = pieces.open(forest, earlier.schema if earlier else None)
    own = examples_of(forest, source, y, weight, member, earlier)
    forest._describe(own)
    if earlier:
        earlier.schema.encode_warm(pieces.source(0), forest.categorical_features)
    rows = weighted_rows(None, own.y, own.weight, member)
    schema = earlier.schema if earlier else pieces.learn(rows, MAX_ROWS)
    max_samples, batches = forest.max_samples, {}
    for first in range(0, len(plan.batches), pool.size):
        training = examples = None  # the last wave's rows make room for these
        X, examples = _deal_rows(member, pieces, schema, own, plan, first, forest.random_state)
        training, examples = _training(forest, schema, X, examples)
        make_room(_RANK_BYTES * X.size)
        del X
        if trees := plan.batches[first + pool.rank]:
            if plan.share < 1:
                forest.max_samples = _capped(max_samples, plan.share, examples.y.shape[1])
            rules, bags, origins = forest._plan(training, examples, trees)
            batch = grow_members(training, rules, bags, n_threads, member.progress(), lambda *_: None)
            if plan.share < 1:  # their rows are not X's
                recipe = origins[0].recipe._replace(sampling=None, y_checksum=None)
                origins = [origin._replace(recipe=recipe) for origin in origins]
            batches[first + pool.rank] = batch, origins
    if judged is None:
        return dict(vars(forest)), batches  # a copy, as in `drafted`
    by_member = pool.deal([batches, *[{}] * (pool.size - 1)])
    if not pool.rank:
        forest._members = _joined(judged, by_member)
        forest._look_out_of_bag(training, examples, n_threads)
    return dict(vars(forest)), {}


def _training(forest: Any, schema: Schema, X: np.ndarray, examples: Examples) -> tuple[Training, Examples]:
    if not len(X) or (examples.weight is not None and not examples.weight.any()):
        raise ValueError("A sample that fits in a worker's memory has no row of positive weight.")
    examples = forest._weighted(examples)
    rows = with_float_targets(weighted_rows(matrix_table(X), examples.y, examples.weight, CPU))
    return Training(schema, examples.classes, rows), examples


def _capped(max_samples: Any, share: float, n_rows: int) -> Any:
    """`max_samples` speaks of all the rows, but a bag is no larger than the sample that it is drawn from."""
    if max_samples is None:
        return None
    return min(max_samples, n_rows) if isinstance(max_samples, Integral) else min(max_samples / share, 1.0)


def _deal_rows(
    member: Member, pieces: Pieces, schema: Schema, own: Examples, plan: Plan, first_batch: int, seed: int
) -> tuple[np.ndarray, Examples]:
    """The rows of this member's batch of a wave, from all members' pieces and in the order of X.

    Each row has a random point on a circle, and each batch an arc. The arcs start at even steps.
    """
    pool, columns = member.pool, np.arange(schema.n_columns)
    arcs = np.arange(first_batch, first_batch + pool.size) / len(plan.batches)

    def chosen(number: int) -> list[np.ndarray]:
        n_rows = pieces.starts[number + 1] - pieces.starts[number]
        stream = np.random.PCG64(seed).advance(int(pieces.first_rows[number]))  # however the rows are cut
        points = np.random.Generator(stream).random(n_rows)
        return [np.flatnonzero((points - start) % 1 <= plan.share).astype(np.int32) for start in arcs]

    counts = np.array([list(map(len, chosen(number))) for number in range(len(pieces))])
    coming = pool.deal([dict(zip(pieces.first_rows.tolist(), own, strict=True)) for own in counts.T])
    start_of, n_rows = {}, 0
    for first_row, count in sorted(item for theirs in coming for item in theirs.items()):
        start_of[first_row], n_rows = n_rows, n_rows + count
    X: np.ndarray = np.empty((len(columns), n_rows), plan.dtype)
    y = np.empty((len(own.y), n_rows), own.y.dtype)
    weight = None if own.weight is None else np.empty(n_rows)
    tables = pieces.tables(schema, releases=first_batch + pool.size == len(plan.batches))

    def parcels(number: int, table: Any) -> list[Any]:
        def parcel(index: np.ndarray) -> tuple[Any, ...]:
            values, rows = read_values(table, index, len(index), columns), pieces.starts[number] + index
            weights = None if own.weight is None else own.weight[rows]
            return pieces.first_rows[number], values.astype(plan.dtype, copy=False), own.y[:, rows], weights

        indices = chosen(number)
        return list(map(parcel, indices)) if plan.share < 1 else [parcel(indices[0])] * pool.size

    for _ in range(max(map(len, coming))):
        piece = next(tables, None)
        for first_row, values, targets, weights in filter(
            None, pool.deal(parcels(*piece) if piece else [None] * pool.size)
        ):
            span = slice(start_of[first_row], start_of[first_row] + values.shape[1])
            X[:, span], y[:, span] = values, targets
            if weight is not None:
                weight[span] = weights
    next(tables, None)  # releases the last piece
    return X.T, own._replace(y=y, weight=weight)
