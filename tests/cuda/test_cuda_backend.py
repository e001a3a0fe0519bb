"""`fastboost.backend` gives CuPy arrays the bits that it gives NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastboost import backend


def every_result(put, max_bins):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    X[:, 1], X[:, 2], X[::3, 3] = rng.integers(7, size=600), 1, np.nan
    y, used, classes = put(X[:, 0] + X[:, 1] % 2), put(X[:, 4] > 0), put(X[:, 1])
    points, hessian, X = put(X[:, [0, 1, 4]]), put(abs(X[:, 4])), put(X)
    binned = backend.bin_features(X, max_bins=max_bins, categorical=[1])
    yield binned.codes()
    for rows in None, used:
        yield from backend.build_histograms(binned, y, hessian, rows=rows)
        yield backend.find_split(binned, y, rows=rows).goes_left
        tree, values = backend.grow_tree(binned, y, hessian, rows=rows, max_leaf_nodes=6, max_features=0.6)
        yield from (values, backend.predict(tree, X, start=y))
    yield from backend.gradients("huber", y, hessian)
    yield from backend.gradients("log_loss", classes, put(rng.normal(size=(600, 7))))
    yield backend.adaboost_update(hessian, y, y + hessian)[0]
    yield from backend.nearest_neighbors(points, points[:9], 3)


@pytest.mark.parametrize("max_bins", [16, 500])
def test_results_stay_on_the_gpu_and_are_the_cpus(cuda, max_bins):
    pairs = zip(every_result(cuda.xp.asarray, max_bins), every_result(np.asarray, max_bins), strict=True)
    for got, expected in pairs:
        assert isinstance(got, cuda.xp.ndarray)
        assert_array_equal(cuda.xp.asnumpy(got), expected)
