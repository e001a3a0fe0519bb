"""The memory of a tree under growth, and of each thread that works on it."""

import ctypes
import functools
from typing import Any, get_args

import numpy as np

from ...growing import Search
from ...packed import Criterion
from ...records import Record, dtype_of, fields_of, start_of
from ...tree_plan import most_nodes, words_per_row
from .by_rows import MOST_FOUND
from .crew import seat_together
from .excerpts import add_excerpts, enter_excerpt, excerpt_sizes
from .growth import MOST_DEFERRED, grow_deferred
from .ranked import Ranked
from .search import search_shared
from .sieve import CHUNK
from .small import BATCH, SMALL_ROWS
from .state import QUAD_LIMIT, Cuts, Sample, Task, Tree, Worker
from .sums import MOST_COPIED_CUTS
from .tallies import N_SLOTS

_MARGIN = 320  # bytes on either side of an array, for vectors that overhang


@functools.cache
def _item_size(record_class: type, name: str) -> int:
    (item,) = get_args(fields_of(record_class)[name])
    return ctypes.sizeof(item) if issubclass(item, Record) else np.dtype(item).itemsize


def furnish(record: Any, **lengths: int) -> None:
    """Point fields at zeroed, aligned arrays of these lengths. Pages that are never touched cost nothing."""
    sizes = {
        name: n * _item_size(record.__class__, name) + _MARGIN + 63 & -64 for name, n in lengths.items() if n
    }
    memory = np.zeros(sum(sizes.values()) + _MARGIN, np.uint8)
    vars(record).setdefault("memory", []).append(memory)
    address = start_of(memory) + 127 & -64
    for name, size in sizes.items():
        ctypes.Structure.__setattr__(record, f"{name}_address", address)
        address += size


def make_room_for_sets(tree: Tree, n_entries: int) -> None:
    tree.set_room = n_entries
    furnish(tree, sets=n_entries)


def _make_tree(task: Task, ranked: Ranked, n_seats: int, never_regrows: bool) -> Tree:
    n, n_nodes = task.n_rows, most_nodes(task)
    tree = Tree(
        set_size=np.zeros(1, np.int64),
        deferred_rows=max(n // (8 * n_seats), 256) if task.max_depth > 5 else 0,
    )
    furnish(
        tree,
        rows=n,
        words=task.stride * words_per_row(task),
        place=n * ranked.is_sparse,
        passive=n,
        passive_span=2 * n_nodes * bool(task.route_address),
        nodes=n_nodes,
        bounds=2 * n_nodes * bool(task.monotonic_address),
        listed=n_nodes,
        list_place=n_nodes,
        costs=n_nodes,
        branches=n_nodes if task.is_best_first else min(MOST_DEFERRED, n) * (n_seats > 1),
        heap=n_nodes * task.is_best_first,
        counts=n,
        ordered_counts=n * (ranked.origin is not None),
    )
    if ranked.has_categories:
        make_room_for_sets(tree, n_nodes // 2 * (2 + ranked.most_levels // 32 if never_regrows else 4))
    return tree


def _make_worker(task: Task, ranked: Ranked, tree: Tree) -> Worker:
    n_planes, n_columns = task.n_values + 1, len(ranked.features)
    is_median = task.criterion == Criterion.ABSOLUTE
    n, has_levels = task.n_rows + n_planes, ranked.has_categories
    n_values = ranked.features["n_values"]
    n_ranks = max(int(n_values.max()), n) + 3
    n_levels = ranked.most_levels + 1 if has_levels else 0
    n_tallied = int(task.tally_start[n_columns]) if task.tally_start_address else 0
    n_cuts = n_ranks if task.search == Search.EXACT or is_median else 4 * MOST_COPIED_CUTS
    n_cuts = max(min(max(n_cuts, n_levels), n_ranks), 2 * SMALL_ROWS, min(n, 256)) + 32
    sifts, collects = bool(task.sieve_address), bool(task.collect_stored_address)
    sizes = [] if ranked.is_sparse else excerpt_sizes(task, ranked.features)
    cuts, worker = Cuts(), Worker(task=task, tree=tree, features=ranked.features, rows=tree.rows_address)
    furnish(
        cuts,
        items=n,
        cells=n_cuts + 7 * min(n_cuts, MOST_COPIED_CUTS + 32),
        left=2 * n_cuts,
        mass=2 * n_cuts,
        first=(4 if is_median else 2) * n_cuts,
        second=(4 if is_median else 2) * n_cuts,
    )
    furnish(
        worker,
        planes=n_planes,
        digest_planes=n_planes + 1,
        digest_words=(ranked.is_sparse or has_levels) * n * words_per_row(task),
        quads=task.may_group * min(n, QUAD_LIMIT),
        tallies=N_SLOTS * n_tallied,
        stamps=N_SLOTS * n_columns * bool(n_tallied),
        terms=n,
        found=2 * min(MOST_FOUND, task.n_columns * n + 1) * collects,
        found_spans=2 * n_columns * collects,
        row_words=2 * n * sifts,
        block_gains=task.sieve.n_blocks if sifts else 0,
        is_promising=n_columns * sifts,
        places=max(sizes, default=0),
        best=1,
        stack=40,
        drawn=task.n_columns,
        picks=task.n_columns,
        luck=task.n_columns,
        constant=2 * n_columns,
        ranks=n,
        kept_ranks=n,
        small=max(BATCH * SMALL_ROWS, 2 * CHUNK),
        sides=n // 64 + 1,
        spare=n,
        units=max(n, n_levels),
        dense_ranks=n,
        originals=n,
        present=n_ranks // 64 + 1,
        present_words=n_ranks // 4096 + 1,
        present_before=n_ranks // 64 + 1,
        level_keys=n_levels,
        level_places=2 * n_levels,
        members=n_levels,
        is_member=n_levels,
        target_ranks=is_median * n * task.n_outputs,
        ordered=n * (is_median or ranked.is_sparse or has_levels),
        group_ranks=is_median * n,
        partial_sums=is_median * (5 * n + 256),
        values=task.n_values + 2,
    )
    samples = np.zeros(2, dtype_of(Sample))
    for name in "planes", "drawn", "luck", "tallies", "stamps":
        samples[f"{name}_address"] = getattr(worker, f"{name}_address")
    samples["n_outputs"] = task.n_outputs
    worker.set(cuts=cuts, samples=samples, columns=np.arange(task.n_columns, dtype=np.int32))
    if sizes:
        add_excerpts(worker, ranked.features, sizes)
        task.enter_excerpt = enter_excerpt
    return worker


def make_crew(task: Task, ranked: Ranked, n_seats: int, never_regrows: bool = False) -> list[Worker]:
    """Workers that share one tree. Unless it `never_regrows`, its sets get less room than they might need."""
    tree = _make_tree(task, ranked, n_seats, never_regrows)
    if n_seats > 1:
        task.set(search_shared=search_shared, grow_deferred=grow_deferred)
    return seat_together([_make_worker(task, ranked, tree) for _ in range(n_seats)])
