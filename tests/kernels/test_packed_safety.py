"""The bounds of the walker's arrays and counters, and its results on each instruction set."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from random_forests import random_rows
from reference_packed import leaves_of_tree, random_packed, with_points
from test_booster_safety import FencedNumPy
from test_packed_predict import MIXED, check, random_absent, tables_of
from test_zero_paths import text_like

from fastboost_kernels.cpu.packed.cells import MOST_ROWS
from fastboost_kernels.cpu.packed.paths import DecisionPaths, preorder, pruning_path
from fastboost_kernels.cpu.packed.predict import PackedPredictor
from fastboost_kernels.cpu.packed.unpack import trees_of, unpack
from fastboost_kernels.tables import matrix_table, sparse_table


def every_result(n_classes, n_rows, place):
    rng = np.random.default_rng(0)
    packed = with_points(rng, random_packed(rng, [40, 1, 300], MIXED, n_classes), 300, 4)
    packed = packed._make(place(field) if isinstance(field, np.ndarray) else field for field in packed)
    X, y = random_rows(rng, n_rows, MIXED), place(rng.integers(2, size=(1, n_rows)).astype(float))
    tables = [matrix_table(place(X.astype(dtype))) for dtype in (np.float32, np.float64)]
    tables.append(matrix_table(place(rng.integers(9, size=X.shape, dtype=np.int8))))
    for n_columns in 5, 10**4:
        rows = scipy.sparse.csr_array(X)
        rows.resize(n_rows, n_columns)
        rows.data, rows.indices, rows.indptr = (
            place(rows.data),
            place(rows.indices),
            place(rows.indptr.astype(np.int64)),
        )
        tables.append(sparse_table(rows))
    absent = place(random_absent(rng, 3, n_rows)[1])
    for table in tables:
        predictor = PackedPredictor(packed, table.shape[1])
        yield predictor.predict(table, 1)
        yield from predictor.out_of_bag(table, absent, 1)
        yield from DecisionPaths(packed, preorder(packed)).to(predictor.leaves(table, 1))
        yield predictor.permutation_losses(table, y, None, absent, 0, 1)
        if not n_classes:
            yield predictor.quantiles(table, [0, 0.5, 1], 1)
    yield from pruning_path(unpack(trees_of(packed, 2, 3)))


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(("n_classes", "n_rows"), [((), 1), ((2,), 49), ((11,), 1537), ((), 12_001)])
def test_kernels_stay_inside_their_arrays(monkeypatch, at_end, n_classes, n_rows):
    expected, fenced = list(every_result(n_classes, n_rows, np.copy)), FencedNumPy(at_end)
    for module in "predict", "rows", "permutation", "unpack", "paths":
        monkeypatch.setattr(f"fastboost_kernels.cpu.packed.{module}.np", fenced)

    def place(array):
        copy = fenced.empty(array.shape, array.dtype)
        copy[...] = array
        return copy

    for found, wanted in zip(every_result(n_classes, n_rows, place), expected, strict=True):
        assert_array_equal(found, wanted)


@pytest.mark.parametrize("side", [0, 1])
def test_a_full_block_follows_a_long_spine(side):
    """Each split takes one row off, so the rows' stack grows as high as it can."""
    packed = random_packed(np.random.default_rng(0), [201], [0])
    splits = np.append(0, 1 + side + 2 * np.arange(199))
    packed.nodes["column"], packed.nodes["link"] = -1, -1
    packed.nodes["column"][splits], packed.nodes["link"][splits] = 0, 1 + 2 * np.arange(200)
    packed.nodes["number"][splits] = np.arange(200) if side else MOST_ROWS - np.arange(200)
    X = np.arange(MOST_ROWS + 1.0)[:, None]
    predictor = PackedPredictor(packed, 1)
    predictor._row_nanoseconds = 0  # all rows in one call
    leaves = predictor.leaves(matrix_table(X), 1)
    assert len(np.unique(leaves)) >= 200
    assert_array_equal(leaves[:, 0], leaves_of_tree(packed, 0, X))


def test_cells_may_lie_further_apart_than_32_bits_count(tmp_path):
    rng, gap = np.random.default_rng(0), 2**32 + 64
    memory = np.memmap(tmp_path / "holes", mode="w+", shape=2 * gap + 4096)  # only three pages are written
    X = np.ndarray((60, 3), np.float32, memory, strides=(4, gap))
    X[:] = random_rows(rng, 60, [0] * 3)
    check(random_packed(rng, [30] * 3, [0] * 3), X.astype(np.float64), [matrix_table(X)])


def check_each_way_of_reading():
    rng = np.random.default_rng(0)
    for n_levels in MIXED, MIXED * 300:
        X = random_rows(rng, 700, n_levels)
        tables = [matrix_table(X.astype(np.float32)), *tables_of(X)]
        check(random_packed(rng, [90, 1, 30], n_levels, (11,)), X, tables)
    packed, X, table = text_like(rng, [90] * 5, 700)
    check(packed, X, [table])
