"""Histograms, split search and partition, each called alone from Python, over several shards."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jobs import JOBS, fit, matrix_of
from reference_losses import draw
from reference_predict import goes_left

from fastboost_kernels.cpu.booster import Booster
from fastboost_kernels.cpu.state import COUNT_BITS, COUNT_MASK, NO_FEATURE
from fastboost_kernels.forest import LEAF


def at(array, number):
    return array[number:].ctypes.data


class Steps:
    """A job's first tree, grown by hand. Each node's slot is its number."""

    def __init__(self, job, n_shards):
        self.booster, key = Booster(job, 1, (1, n_shards)), draw(job.growth.seed, 0)
        self.workers, self.tree = self.booster.workers, self.booster.workers[0].tree
        for worker in self.workers:
            worker.draw_rows(worker.shard, at(worker.tree.nodes, 0), job.growth.subsample, draw(key, 0))
            worker.tree.nodes[["key", "lower", "upper"]][0] = draw(key, 1), -np.inf, np.inf
            worker.tree.n_nodes, histograms = 1, worker.histograms
            histograms.slots = np.zeros(histograms.slot_size * len(worker.tree.nodes), np.int64)
            histograms.stray_rows = np.zeros(histograms.n_scanned * len(worker.tree.nodes), np.int32)
        with ThreadPoolExecutor(n_shards) as threads:  # the shards meet to agree on the scales
            assert not any(threads.map(lambda worker: worker.start_tree(worker, 0), self.workers))
        for worker in self.workers:
            root = worker.tree.nodes[0]
            root["value"] = -root["gradient"] / (root["hessian"] + worker.tree.l2)

    def histogram(self, number, sibling):
        for worker in self.workers:
            worker.tree.nodes["slot"][number] = number
            worker.accumulate(worker.histograms, worker.shard, at(worker.tree.nodes, number))
        for worker in self.workers:
            nodes = worker.tree.nodes
            worker.collect(worker.histograms, worker.tree, at(nodes, number), at(nodes, sibling))

    def find_split(self, number):
        """Gives every shard the best of their offers."""
        words = slice(number * self.tree.rules.n_words, (number + 1) * self.tree.rules.n_words)
        trees = [worker.tree for worker in self.workers]
        for worker, tree in zip(self.workers, trees, strict=True):
            worker.find_split(worker, at(tree.nodes, number), at(tree.splits, number), tree.words[words])
        best = max(trees, key=lambda tree: (tree.splits["gain"][number], -tree.splits["feature"][number]))
        for tree in trees:
            tree.splits[number], tree.words[words] = best.splits[number], best.words[words]

    def split(self, number):
        for worker in self.workers:
            left = worker.add_children(worker.tree, number)
            worker.partition(worker, number)
        return left, left + 1

    def rows(self, number, prefix=""):
        spans = (worker.tree.nodes[[f"{prefix}start", f"{prefix}stop"]][number] for worker in self.workers)
        lists = (worker.shard.passive if prefix else worker.shard.rows for worker in self.workers)
        return np.concatenate([rows[start:stop] for rows, (start, stop) in zip(lists, spans, strict=True)])


def check_histogram(steps, X, number):
    rows, bins = steps.rows(number), steps.booster._columns.bins
    gradient, packed = steps.workers[0].shard.pairs.reshape(-1, 2)[rows].T
    sums = np.column_stack([gradient, packed >> COUNT_BITS, np.ones_like(gradient)])
    node = steps.tree.nodes[number]
    assert node[["gradient", "hessian", "n_rows"]].tolist() == tuple(sums.sum(axis=0))
    for histograms in (worker.histograms for worker in steps.workers):
        slot = histograms.slots.reshape(-1, histograms.slot_size)[node["slot"]]
        gradients, packed, *apart = slot.reshape(-1, histograms.plane_size)
        counts = apart[0] if len(rows) > COUNT_MASK else packed & COUNT_MASK
        found = np.column_stack([gradients, (packed - counts) >> COUNT_BITS & 2**48 - 1, counts])
        strays = histograms.stray_rows[histograms.n_scanned * node["slot"] :]
        for feature, n_strays in zip(steps.tree.features[histograms.scanned], strays, strict=False):
            edges = bins.edges[bins.edge_start[feature["column"]] :][: feature["n_bins"]]
            cells = np.zeros((len(edges) + 1, 3), np.int64)
            np.add.at(cells, np.searchsorted(edges, X[rows, feature["column"]]), sums)
            assert n_strays == len(rows) - cells[feature["implied_bin"], 2]
            if n_strays < steps.tree.rules.min_rows:
                continue
            through = cells.cumsum(axis=0)
            passes = found[feature["first_candidate"] :][: feature["n_candidates"]].reshape(
                -1, feature["n_cells"], 3
            )
            for sums_found, expected in zip(passes, [through, through[:-1] + cells[-1]], strict=False):
                np.testing.assert_array_equal(sums_found[: len(expected)], expected)
                assert np.isin(sums_found[len(expected) :, 2], [0, len(rows)]).all()  # padding splits nothing


@pytest.mark.parametrize("n_shards", [1, 2])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ["weighted_binomial", "many_columns", "wide_bins", "bundled", "sparse"]),
        *(("large_nodes", {"n_rows": n_rows}) for n_rows in [65_535, 65_536, 100_000, 300_000]),
        ("large_nodes", {"columns": ("flag", "mostly_zero"), "is_sparse": True}),
    ],
)
def test_histograms_built_and_subtracted(name, options, n_shards):
    job = JOBS[name](**options)
    steps, X = Steps(job, n_shards), matrix_of(job)
    steps.histogram(0, 0)
    check_histogram(steps, X, 0)
    steps.find_split(0)
    smaller, larger = sorted(steps.split(0), key=lambda number: len(steps.rows(number)))
    for worker in steps.workers:
        worker.tree.nodes["slot"][larger] = 0
    steps.histogram(smaller, larger)
    check_histogram(steps, X, smaller)
    check_histogram(steps, X, larger)
    assert not any(worker.histograms.cells.any() for worker in steps.workers)


@pytest.mark.parametrize(
    "name", ["weighted_binomial", "monotonic", "max_features", "pairwise", "wide_bins", "bundled", "sparse"]
)
def test_steps_over_two_shards_give_the_fused_tree_and_its_rows(name):
    job = JOBS[name]()
    steps, fused, X = Steps(job, 2), fit(job, [1]).forest.trees(0, 1), matrix_of(job)
    tree, newest, waiting, in_fused = steps.tree, [0], [], [0]
    while tree.n_nodes < 2 * job.growth.max_leaves - 1:
        for number in newest:
            steps.histogram(number, number)
            steps.find_split(number)
        waiting += newest
        waiting.remove(number := max(waiting, key=tree.splits["gain"].__getitem__))
        assert tree.splits["feature"][number] != NO_FEATURE
        before = {prefix: np.sort(steps.rows(number, prefix)) for prefix in ("", "passive_")}
        newest, twin = steps.split(number), in_fused[number]
        in_fused += [fused.left[twin], fused.left[twin] + 1]
        for prefix, rows in before.items():
            is_left = goes_left(fused, twin, X[rows, fused.feature[twin]])
            for child, side in zip(newest, [is_left, ~is_left], strict=True):
                found = steps.rows(child, prefix)
                np.testing.assert_array_equal(np.sort(found) if prefix else found, rows[side])
    columns = np.where(tree.nodes["left"], tree.features["column"][tree.splits["feature"]], LEAF)
    values = job.growth.learning_rate * (tree.nodes["value"] * (tree.hessian_scale / tree.gradient_scale))
    np.testing.assert_array_equal(columns, fused.feature[in_fused])
    np.testing.assert_array_equal(values, fused.value[in_fused, 0])
