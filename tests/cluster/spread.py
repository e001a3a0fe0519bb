"""Tables, and ways to spread them over a cluster."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

ANY_LOOPBACK_PORT = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # for Dask's status pages


def loopback_cluster(n_workers, n_threads=1, **options):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": ANY_LOOPBACK_PORT,
    } | options
    return distributed.LocalCluster(n_workers=n_workers, threads_per_worker=n_threads, **options)


def table(n_rows=3000, seed=0):
    """X has NaN, and columns of few values that share a byte. y is a number."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    X[:, 3:5] = rng.integers(0, 3, (n_rows, 2))
    y = X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.3 * rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.1 * (np.arange(n_rows) < n_rows // 5), 1] = np.nan
    return X, y


def frame(n_rows=3000):
    """Sorted by label. One town and one label are in the last rows only."""
    (X, y), rng = table(n_rows), np.random.default_rng(1)
    X = pd.DataFrame(X, columns=list("abcdef")).astype({"a": "float32", "d": "int64", "e": "Int8"})
    towns = rng.zipf(1.3, n_rows) % 60
    X["town"] = pd.Series(towns).map("town {}".format).where(towns != 7)
    X["size"] = pd.Categorical(rng.choice(["small", "large", "huge"], n_rows))
    order = np.argsort(y := y + np.sin(towns))
    X, labels = X.iloc[order].reset_index(drop=True), np.array(["high", "low"], object)[(y[order] < 0) * 1]
    X.loc[n_rows - 40 :, "town"], labels[-25:] = "far away", "extreme"
    return X, pd.Series(labels, dtype="str")


def cut(data, *cuts):
    """Partitioned at these rows. Sizes are unknown, and a partition has only the categories it uses."""
    spans = pairwise([0, *cuts, len(data)])
    if isinstance(data, np.ndarray):
        shape = np.nan, *data.shape[1:]
        parts = [da.from_delayed(dask.delayed(data[a:b]), shape, data.dtype) for a, b in spans]
        return da.concatenate(parts, allow_unknown_chunksizes=True)
    parts = [data.iloc[a:b] for a, b in spans]
    if isinstance(data, pd.DataFrame):
        names = data.select_dtypes("category")
        parts = [part.assign(**{c: part[c].cat.remove_unused_categories() for c in names}) for part in parts]
    return dd.from_delayed(list(map(dask.delayed, parts)), dd.utils.clear_known_categories(data.iloc[:0]))


def assert_same_arrays(ours, theirs):
    for name, one, other in zip(ours._fields, ours, theirs, strict=True):
        assert_array_equal(one, other, name)
