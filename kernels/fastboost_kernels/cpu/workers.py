"""Gives each worker of a grid its memory and its steps."""

from typing import Any

import numpy as np

from ..boosting import Job, LossKind, Rows
from ..forest import offsets
from ..records import dtype_of, lined_up, start_of
from ..rules import Rules
from . import (
    candidates,
    categories,
    constraints,
    gradients,
    grower,
    histogram,
    leaves,
    losses,
    partition,
    rounds,
    split,
    totals,
)
from .grid import Grid, slots_for
from .layout import Group, Layout, Share, SparseLayout
from .meeting import wait
from .state import COUNT_MASK, Histograms, Meeting, Node, Part, Search, Shard, Split, Tree, Worker


def _parts(job: Job, shard: int, n_shards: int) -> dict[str, Part]:
    def part(rows: Rows | None, first_row: int) -> Part:
        if rows is None:
            return Part(first_row=first_row)
        start, stop = (rows.n_rows * edge // n_shards for edge in (shard, shard + 1))
        return Part(
            y=rows.y, weight=rows.weight, n_rows=rows.n_rows, first_row=first_row, start=start, stop=stop
        )

    return {"training": part(job.training, 0), "validation": part(job.validation, job.training.n_rows)}


def _scoring(job: Job) -> dict[str, Any]:
    """The fields of `Shard` that all crews share."""
    loss = job.loss
    scores = np.empty((loss.n_outputs, job.n_rows))
    scores[:] = job.scores
    return {
        "n_rows": job.n_rows,
        "n_outputs": loss.n_outputs,
        "n_targets": len(job.training.y),
        "scores": scores,
        "normalisers": np.empty(job.n_rows) if loss.kind == LossKind.MULTINOMIAL else None,
        "quantiles": np.array(loss.quantiles, np.float64),
        "reported_deltas": np.array(loss.reported_deltas, np.float64),
        "slope": loss.slope,
    }


def _shards(job: Job, layout: Layout, scoring: dict[str, Any], n_shards: int) -> list[Shard]:
    shared = {
        "pairs": lined_up(2 * job.n_rows),
        "rows": np.zeros(job.training.n_rows + histogram.AHEAD, np.int32),
        "unpacked": np.zeros(job.n_rows, np.uint16) if isinstance(layout, SparseLayout) else None,
    }
    n_codes = 2 * int(layout.features["n_codes"].max(initial=0))
    shards = [Shard(**_parts(job, shard, n_shards), **scoring, **shared) for shard in range(n_shards)]
    for shard in shards:
        n_training, n_validation = (part.stop - part.start for part in (shard.training, shard.validation))
        shard.passive = np.empty(n_training * (job.growth.subsample < 1) + n_validation + 1, np.int32)
        shard.spare = np.empty(n_training + n_validation + 1, np.int32)
        shard.goes_right = lined_up(n_codes, np.uint8)
    return shards


def _histograms(
    group: Group,
    share: Share,
    features: np.ndarray,
    other_cells: list[np.ndarray],
    n_slots: int,
    n_planes: int,
) -> Histograms:
    is_categorical = features["is_categorical"][share.scanned]
    scanned = share.scanned[np.argsort(is_categorical, kind="stable")]
    starts = 8 + offsets(features["n_candidates"][scanned])  # searches read a little before the first
    n_numeric = len(scanned) - int(is_categorical.sum())
    features["first_candidate"][scanned] = starts[:-1]
    plane_size = (int(starts[-1]) + 15) // 8 * 8  # a scan reads up to a vector past its end
    return Histograms(
        panels=group.panels,
        n_panels=len(group.panels),
        n_cells=group.n_cells,
        other_cells=np.array([start_of(cells) for cells in other_cells], np.int64),
        n_others=len(other_cells),
        runs=share.runs,
        n_runs=len(share.runs),
        n_bundled_runs=share.n_bundled_runs,
        folds=share.folds,
        n_folds=len(share.folds),
        scanned=scanned,
        n_numeric=n_numeric,
        n_scanned=len(scanned),
        stray_rows=lined_up(n_slots * len(scanned), np.int32),
        slots=lined_up(n_planes * plane_size * n_slots),
        slot_size=n_planes * plane_size,
        plane_size=plane_size,
        n_slots=n_slots,
        free_slots=np.empty(n_slots, np.int64),
    )


def make_tree(rules: Rules, features: Any) -> Tree:
    max_nodes = 2 * rules.max_leaves - 1
    return Tree(
        rules=rules,
        features=features,
        nodes=np.zeros(max_nodes, dtype_of(Node)),
        splits=np.zeros(max_nodes, dtype_of(Split)),
        words=np.empty(max_nodes * rules.n_words, np.int64),
        queue=np.empty(rules.max_leaves + 1, np.int64),
    )


def _search(rules: Rules) -> Search:
    search = Search(scan=split.scan_candidates, spans=lined_up(3 * (rules.n_features + 1)))
    if rules.n_words:
        search.scan_categories, search.level_plane_size = categories.scan_categories, 64 * rules.n_words + 16
        search.levels = lined_up(categories.N_LEVEL_PLANES * search.level_plane_size)
    if rules.max_features < 1 or rules.max_interacting or rules.n_groups or rules.monotonic_address:
        search.allow_features, search.allowed = (
            constraints.allow_features,
            lined_up(rules.n_features, np.uint8),
        )
    return search


def _steps(job: Job, layout: Layout) -> dict[str, Any]:
    kind = job.loss.kind
    steps = {
        "draw_rows": gradients.draw_rows,
        "derivatives": losses.LOSS_KERNELS[kind].derivatives,
        "start_tree": gradients.start_tree,
        "grow": grower.grow,
        "add_children": grower.add_children,
        "choose_splits": grower.choose_splits,
        "accumulate": histogram.accumulate,
        "collect": candidates.collect,
        "find_split": split.find_split,
        "partition": partition.partition,
        "add_tree": rounds.add_tree,
    }
    if isinstance(layout, SparseLayout):
        steps["unpack_column"] = partition.unpack_column
    if kind == LossKind.MULTINOMIAL:
        steps["normalise"] = losses.normalise_softmax
    if kind in (LossKind.QUANTILE, LossKind.HUBER):
        steps |= {"refit_leaves": leaves.refit_leaves, "select_quantile": totals.select_quantile}
    if kind == LossKind.HUBER:
        steps["find_delta"] = leaves.find_delta
    return steps


def make_meetings(n_copies: int, n_peers: int, rules: Rules, stop: np.ndarray) -> list[list[Meeting]]:
    n_workers = n_copies * n_peers
    shared = {
        "n_workers": n_workers,
        "n_peers": n_peers,
        "stop": stop,
        "wait": wait,
        "arrived": lined_up(16 * n_workers),
        "notes": lined_up(2 * 8 * n_workers),
        "offers": lined_up(2 * 2 * n_workers, dtype_of(Split)),
        "offered_words": lined_up(2 * 2 * n_workers * rules.n_words),
    }
    return [
        [Meeting(me=first + peer, first_peer=first, **shared) for peer in range(n_peers)]
        for first in range(0, n_workers, n_peers)
    ]


def _peers(job: Job, layout: Layout, groups: list[Group], rules: Rules, n_slots: int) -> list[Worker]:
    """The workers of one crew that have one copy of the per-row arrays between them."""
    n_shards, n_planes = len(groups[0].shares), 3 if job.training.count_pooled() > COUNT_MASK else 2
    trees = [make_tree(rules, layout.features) for _ in range(n_shards * len(groups))]
    cells = [[lined_up(2 * 2 * group.n_cells) for _ in range(n_shards)] for group in groups]
    shared = _steps(job, layout) | {"peer_trees": np.frombuffer(b"".join(map(bytes, trees)), dtype_of(Tree))}
    workers = []
    for tree, (shard, number) in zip(trees, np.ndindex(n_shards, len(groups)), strict=True):
        group, others = groups[number], cells[number][:shard] + cells[number][shard + 1 :]
        worker = Worker(tree=tree, search=_search(rules), **shared)
        worker.histograms = _histograms(
            group, group.shares[shard], layout.features, others, n_slots, n_planes
        )
        worker.histograms.cells = cells[number][shard]
        worker.first_source, worker.n_sources = shard * len(groups), len(groups)
        worker.buckets = np.empty(totals.N_BUCKETS + 2 * len(trees), np.int64)
        workers.append(worker)
    return workers


def make_workers(
    job: Job, layout: Layout, groups: list[Group], grid: Grid, rules: Rules, stop: np.ndarray
) -> list[Worker]:
    copies = [groups] if grid.shares_rows else [[group] for group in groups]
    n_peers, n_crews = len(copies[0]) * grid.n_shards, grid.n_crews
    crew_meetings = [make_meetings(len(copies), n_peers, rules, stop) for _ in range(n_crews)]
    assembly = make_meetings(len(copies), n_crews * n_peers, rules, stop)
    workers: list[Worker] = []
    for number, copy in enumerate(copies):
        scoring, first = _scoring(job), len(workers)
        for crew, meetings in enumerate(crew_meetings):
            peers = _peers(job, layout, copy, rules, slots_for(layout, rules, n_crews))
            shards = _shards(job, layout, scoring, n_peers)
            for worker, shard, meeting in zip(peers, shards, meetings[number], strict=True):
                worker.set(crew=crew, n_crews=n_crews, shard=shard, meeting=meeting)
                worker.histograms.stop = stop
            workers += peers
        for place, worker in enumerate(workers[first:]):
            worker.scored = Shard(
                **_parts(job, place, n_crews * n_peers), **scoring, pairs=worker.shard.pairs
            )
            worker.assembly = assembly[number][place]
    return workers
