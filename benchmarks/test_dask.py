"""`fastboost.dask` beside `lightgbm.dask`, `xgboost.dask` and our own threads; its traffic and its memory."""

import re
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

from .boosters import Fastboost
from .clusters import N_THREADS, N_WORKERS, classifier_on_dask, two_workers

FIT, THREADS = "Boosting fit on two workers", "fastboost threads"
N_PARTITIONS = 16
MEMORY_LIMIT, PARQUET_COLUMNS, PARQUET_FILES = 1_500_000_000, 100, 200


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


def persisted(X, y):
    """Half of the partitions are on each worker. The time that this takes is not counted."""
    client = distributed.get_client()
    workers = sorted(client.nthreads())

    def spread(array):
        blocks = []
        for number, part in enumerate(np.array_split(array, N_PARTITIONS)):
            future = client.scatter(part, workers[number % N_WORKERS], hash=False)
            blocks.append(da.from_delayed(future, part.shape, part.dtype))
        return da.concatenate(blocks).persist()

    distributed.wait(arrays := (spread(X), spread(y)))
    return arrays


@pytest.mark.parametrize("library", ["fastboost", THREADS, "LightGBM", "XGBoost"])
@pytest.mark.parametrize("name", ["dense_5m_x28"])
def test_fit(race, report, client, data, library):
    is_local = library == THREADS
    threaded = Fastboost(2).model.set_params(n_jobs=N_WORKERS * N_THREADS)
    model = threaded if is_local else classifier_on_dask(library)
    place = (lambda *pair: pair) if is_local else persisted
    model.fit(*place(data.X[:2000], data.y[:2000]))  # loads the code
    X, y = place(data.X, data.y)
    figures = race(FIT, library, lambda: model.fit(X, y), rounds=1)
    X_test = data.X_test if is_local else da.from_array(data.X_test)
    figures["loss"] = data.loss(np.asarray(model.predict_proba(X_test)))
    report.compare_losses(FIT, "LightGBM")


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("name", ["dense_5m_x28"])
def test_traffic(report, client, data, name, early_stopping):
    """A long fit's, less that of a fit of one round."""
    X, y, sent = *persisted(data.X, data.y), []
    for n_rounds in 1, 51:
        model = classifier_on_dask("fastboost").set_params(max_iter=n_rounds, early_stopping=early_stopping)
        n_events = len(client.get_events("fastboost"))
        assert model.fit(X, y).n_iter_ == n_rounds
        while len(events := client.get_events("fastboost")) < n_events + N_WORKERS:
            time.sleep(0.01)
        sent.append(np.array([events[-1][1]["n_exchanges"], events[-1][1]["n_bytes"] / 1e6]))
    (n_first, first_mb), (n_each, each_mb) = sent[0], (sent[1] - sent[0]) / 50
    row = {
        "set": name,
        "early stopping": str(early_stopping),
        "exchanges a tree": n_each,
        "MB a tree": each_mb,
    }
    report.add_row("What each of two workers sends", row | {"exchanges first": n_first, "MB first": first_mb})


def parquet_rows(number, n_rows):
    """Values of a few digits, as in most real tables, keep the files small."""
    rng = np.random.default_rng(number)
    X = rng.integers(-200, 201, (PARQUET_COLUMNS, n_rows), np.int16) / 100
    rows = pd.DataFrame(X.T).add_prefix("x")
    return rows.assign(target=X[0] + X[1] * X[2] + np.sin(2 * X[3]) + rng.logistic(0, 0.5, n_rows) > 0)


def peak_bytes():
    """Linux's own count. `getrusage` would include what the process's parent had held."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.parametrize("name", ["parquet"])
def test_three_times_the_memory(race, report, tmp_path, name):
    n_rows = 3 * N_WORKERS * MEMORY_LIMIT // (8 * PARQUET_COLUMNS)
    with two_workers(memory_limit=MEMORY_LIMIT) as client:
        sizes = [n_rows // PARQUET_FILES] * PARQUET_FILES
        dd.from_map(parquet_rows, range(PARQUET_FILES), sizes).to_parquet(tmp_path, write_index=False)
        client.restart()
        rows, model = dd.read_parquet(tmp_path), classifier_on_dask("fastboost").set_params(max_iter=20)
        X, y = rows.drop(columns="target"), rows["target"]
        figures = race("Boosting from Parquet", "fastboost", lambda: model.fit(X, y), rounds=1)
        peak = max(client.run(peak_bytes).values())
    test = parquet_rows(PARQUET_FILES, 50_000)
    report.add_row(
        f"Three times the memory of two workers of {MEMORY_LIMIT / 1e9:g} GB",
        {"rows": n_rows, "columns": PARQUET_COLUMNS, "seconds": figures["seconds"], "peak GB": peak / 1e9}
        | {"test accuracy": model.score(test.drop(columns="target"), test["target"])},
    )
