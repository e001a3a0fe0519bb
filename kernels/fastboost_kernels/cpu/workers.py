"""Picks the grid of workers for a fit, and gives each its memory and its steps."""

from typing import Any

import numpy as np

from ..boosting import Job, LossKind, Rows
from ..forest import offsets
from ..records import start_of
from ..rules import Rules
from . import categories, constraints, gradients, grower, histogram, leaves, losses, partition, rounds, split
from .layout import DenseLayout, Group, Share, SparseLayout
from .meeting import wait
from .state import Histograms, Meeting, Node, Part, Search, Shard, Split, Tree, Worker

POOL_BYTES = 512 * 2**20  # for the histograms that wait to be subtracted from
_COPY_BYTES = 8 * 2**20  # of per-row arrays, that further groups may always take

Layout = DenseLayout | SparseLayout


def choose_grid(job: Job, layout: Layout, rules: Rules, n_threads: int) -> tuple[int, int]:
    """The groups and shards with the least estimated nanoseconds a tree.

    More groups repeat the work on rows, and the arrays for them. More shards add cells to sum, and a wait.
    """
    n_rows, n_splits = job.training.n_rows, rules.max_leaves - 1
    filling, row_work = 1.0 * n_rows * layout.updates_per_row, 9.0 * job.n_rows
    scanning = 0.8 * n_splits * (layout.n_cells + 8 * len(layout.features))
    spare_bytes = _COPY_BYTES + n_rows * layout.updates_per_row
    max_groups = min(layout.n_pieces, 1 + spare_bytes // (job.n_rows * (32 + 8 * job.loss.n_outputs)))

    def cost(grid: tuple[int, int]) -> float:
        n_groups, n_shards = grid
        n_workers = n_groups * n_shards
        summing = n_splits * 0.6 * layout.n_cells / n_groups * (1 - 1 / n_shards)
        waiting = n_splits * (n_workers > 1) * (1 + (n_shards > 1)) * (400 + 40 * n_workers)
        return (filling + scanning) / n_workers + row_work / n_shards + summing + waiting

    groups = range(1, max(min(n_threads, int(max_groups)), 1) + 1)
    return min(((g, s) for g in groups for s in range(1, n_threads // g + 1)), key=cost)


def _lined_up(size: int, dtype: Any = np.int64) -> np.ndarray:
    """Zeros that start on a cache line and share none with another array."""
    n_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 128, np.uint8)
    skipped = -start_of(memory) % 64
    return memory[skipped : skipped + n_bytes].view(dtype)


def _part(rows: Rows | None, first_row: int, shard: int, n_shards: int) -> Part:
    if rows is None:
        return Part(first_row=first_row)
    start, stop = (rows.n_rows * edge // n_shards for edge in (shard, shard + 1))
    return Part(y=rows.y, weight=rows.weight, n_rows=rows.n_rows, first_row=first_row, start=start, stop=stop)


def _shards(job: Job, layout: Layout, n_shards: int) -> list[Shard]:
    loss = job.loss
    scores = np.empty((loss.n_outputs, job.n_rows))
    scores[:] = job.scores
    shared = {
        "n_rows": job.n_rows,
        "n_outputs": loss.n_outputs,
        "n_targets": len(job.training.y),
        "scores": scores,
        "pairs": _lined_up(2 * job.n_rows),
        "normalisers": np.empty(job.n_rows) if loss.kind == LossKind.MULTINOMIAL else None,
        "quantiles": np.array(loss.quantiles, np.float64),
        "reported_deltas": np.array(loss.reported_deltas, np.float64),
        "slope": loss.slope,
        "rows": np.zeros(job.training.n_rows + histogram.AHEAD, np.int32),
        "unpacked": np.zeros(job.n_rows, np.uint16) if isinstance(layout, SparseLayout) else None,
    }
    n_codes = 2 * int(layout.features["n_codes"].max(initial=0))
    shards = []
    for shard in range(n_shards):
        training = _part(job.training, 0, shard, n_shards)
        validation = _part(job.validation, job.training.n_rows, shard, n_shards)
        n_training, n_validation = training.stop - training.start, validation.stop - validation.start
        own = {
            "passive": np.empty(n_training * (job.growth.subsample < 1) + n_validation + 1, np.int32),
            "spare": np.empty(n_training + n_validation + 1, np.int32),
            "goes_right": _lined_up(n_codes, np.uint8),
        }
        shards.append(Shard(training=training, validation=validation, **shared, **own))
    return shards


def _histograms(
    group: Group, share: Share, features: np.ndarray, cells: list[np.ndarray], n_slots: int
) -> Histograms:
    is_categorical = features["is_categorical"][share.scanned]
    scanned = share.scanned[np.argsort(is_categorical, kind="stable")]
    starts, n_numeric = offsets(features["n_candidates"][scanned]), len(scanned) - int(is_categorical.sum())
    features["first_candidate"][scanned] = starts[:-1]
    plane_size = (int(starts[-1]) + 15) // 8 * 8  # a scan reads up to a vector past its end
    return Histograms(
        panels=group.panels,
        n_panels=len(group.panels),
        n_cells=group.n_cells,
        shard_cells=np.array([start_of(own) for own in cells]),
        n_shards=len(cells),
        runs=share.runs,
        n_runs=len(share.runs),
        collected=_lined_up(2 * (int(share.runs[:, 1].sum()) + share.n_unbundled)),
        n_unbundled=share.n_unbundled,
        folds=share.folds,
        n_folds=len(share.folds),
        scanned=scanned,
        n_numeric=n_numeric,
        n_scanned=len(scanned),
        n_numeric_candidates=starts[n_numeric],
        slots=_lined_up(3 * plane_size * n_slots),
        plane_size=plane_size,
        n_slots=n_slots,
        free_slots=np.empty(n_slots, np.int64),
    )


def _tree(rules: Rules, features: np.ndarray) -> Tree:
    max_nodes = 2 * rules.max_leaves - 1
    return Tree(
        rules=rules,
        features=features,
        nodes=np.zeros(max_nodes, Node),
        splits=np.zeros(max_nodes, Split),
        words=np.empty(max_nodes * rules.n_words, np.int64),
        queue=np.empty(rules.max_leaves + 1, np.int64),
    )


def _search(rules: Rules) -> Search:
    search = Search(scan=split.scan_candidates)
    if rules.n_words:
        search.scan_categories, search.level_plane_size = categories.scan_categories, 64 * rules.n_words + 16
        search.levels = _lined_up(categories.N_LEVEL_PLANES * search.level_plane_size)
    if rules.max_features < 1 or rules.max_interacting or rules.n_groups or rules.monotonic_address:
        search.allow_features, search.allowed = (
            constraints.allow_features,
            _lined_up(rules.n_features, np.uint8),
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
        "collect": histogram.collect,
        "find_split": split.find_split,
        "partition": partition.partition,
        "add_tree": rounds.add_tree,
    }
    if isinstance(layout, SparseLayout):
        steps["unpack_column"] = partition.unpack_column
    if kind == LossKind.MULTINOMIAL:
        steps["normalise"] = losses.normalise_softmax
    if kind in (LossKind.QUANTILE, LossKind.HUBER):
        steps |= {"refit_leaves": leaves.refit_leaves, "select_quantile": leaves.select_quantile}
    if kind == LossKind.HUBER:
        steps["find_delta"] = leaves.find_delta
    return steps


def make_workers(
    job: Job, layout: Layout, groups: list[Group], rules: Rules, stop: np.ndarray
) -> list[Worker]:
    n_shards, features, steps = len(groups[0].shares), layout.features, _steps(job, layout)
    n_workers = len(groups) * n_shards
    n_slots = min(
        rules.max_leaves + 2, max(POOL_BYTES // (24 * int(features["n_candidates"].sum()) + 512), 4)
    )
    boxes = {
        "arrived": _lined_up(16 * n_workers),
        "notes": _lined_up(2 * 8 * n_workers),
        "offers": _lined_up(2 * 2 * n_workers, Split),
        "offered_words": _lined_up(2 * 2 * n_workers * rules.n_words),
    }
    workers: list[Worker] = []
    for group in groups:
        trees = [_tree(rules, features) for _ in range(n_shards)]
        peer_trees = np.frombuffer(b"".join(map(bytes, trees)), Tree)
        cells, first_peer = [_lined_up(2 * 2 * group.n_cells) for _ in range(n_shards)], len(workers)
        for tree, shard, share, own_cells in zip(
            trees, _shards(job, layout, n_shards), group.shares, cells, strict=True
        ):
            histograms = _histograms(group, share, features, cells, n_slots)
            histograms.cells, histograms.stop = own_cells, stop
            meeting = Meeting(
                me=len(workers),
                n_workers=n_workers,
                first_peer=first_peer,
                n_peers=n_shards,
                stop=stop,
                wait=wait,
                **boxes,
            )
            worker = Worker(
                tree=tree, shard=shard, histograms=histograms, search=_search(rules), meeting=meeting, **steps
            )
            worker.peer_trees, worker.buckets = peer_trees, np.empty(leaves.N_BUCKETS + n_shards, np.int64)
            workers.append(worker)
    return workers
