"""Wide sparse rows, which enter chain-like trees where they leave the path of zeros."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from random_forests import random_rows
from reference_packed import random_packed
from reference_predict import predict_reference
from test_booster_safety import FencedNumPy
from test_packed_predict import check

from fastboost_kernels.cpu.packed.nodes import trees_in
from fastboost_kernels.cpu.packed.unpack import unpack
from fastboost_kernels.cpu.packed.zero_paths import long_zero_paths
from fastboost_kernels.cpu.predict_blocks import Runner
from fastboost_kernels.cpu.predict_walk import walk_method
from fastboost_kernels.packed import COLUMN_SHIFT
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import sparse_table

N_COLUMNS = 1100


def text_like(rng, leaf_counts, n_rows, n_classes=(), dtype=np.float64):
    """Chains whose thresholds send zero, on either side, to the child that is a split."""
    packed = random_packed(rng, leaf_counts, [0] * N_COLUMNS, n_classes, chain=True)
    nodes, roots = packed.nodes, packed.tree_start[:-1].repeat(np.diff(packed.tree_start))
    splits = np.flatnonzero(nodes["column"] >= 0)
    left = roots[splits] + nodes["link"][splits]
    sizes = np.ones(len(nodes))
    for split, child in zip(splits[::-1], left[::-1], strict=True):
        sizes[split] += sizes[child] + sizes[child + 1]
    goes_on_left = sizes[left] > sizes[left + 1]
    nodes["number"][splits] = np.where(goes_on_left, rng.choice([0, 0.5], len(splits)), -0.5)
    nodes["column"][splits] = rng.integers(N_COLUMNS, size=len(splits)) << COLUMN_SHIFT | splits % 2
    assert long_zero_paths(trees_in(packed))
    X = random_rows(rng, n_rows, [0] * N_COLUMNS)
    X[rng.random(X.shape) > rng.choice([0, 0.002, 0.02, 0.3], (n_rows, 1))] = 0
    with np.errstate(over="ignore"):
        X = X.astype(dtype)
    return packed, X.astype(np.float64), sparse_table(scipy.sparse.csr_array(X))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    leaf_counts=st.sampled_from([[150], [1, 150, 2], [90, 1, 60, 150, 70], [60] * 70]),
    n_rows=st.sampled_from([1, 2, 17, 513]),
    n_classes=st.sampled_from([(), (2,), (5,)]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_both_predictors_match_their_references(seed, leaf_counts, n_rows, n_classes, dtype):
    packed, X, table = text_like(np.random.default_rng(seed), leaf_counts, n_rows, n_classes, dtype)
    check(packed, X, [table])
    forest, start = unpack(packed).forest, np.zeros(packed.n_values)
    runner = Runner(walk_method(forest, N_COLUMNS, len(start), is_sparse=True))
    assert_array_equal(runner.run(table.view, start, Link.RAW, 2), predict_reference(forest, X, start))


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(("n_trees", "n_rows"), [(1, 1), (5, 33), (66, 512)])
def test_kernels_stay_inside_their_arrays(monkeypatch, at_end, n_trees, n_rows):
    for module in "predict", "rows", "zero_paths":
        monkeypatch.setattr(f"fastboost_kernels.cpu.packed.{module}.np", FencedNumPy(at_end))
    packed, X, table = text_like(np.random.default_rng(0), [90] * n_trees, n_rows)
    check(packed, X, [table])
