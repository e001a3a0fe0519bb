"""A fit that cannot end well ends at once, and leaves nothing on the cluster."""

import os
import signal
import subprocess
import sys
import threading
import time

import distributed
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastboost import dask as ours
from fastboost.dask.partitions import share_rows

from .spread import ANY_LOOPBACK_PORT, cut, loopback_cluster, table

X, Y = table()
ENDLESS = {"max_iter": 10**6, "early_stopping": False}


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def once_members_run(client, action, function="_run_batch"):
    """When every worker is within that function."""

    def watch():
        wait_until(lambda: sum(f"in {function}" in str(own) for own in client.call_stack().values()) == 3)
        action()

    threading.Thread(target=watch, daemon=True).start()


def assert_left_clean(client):
    wait_until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    wait_until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.active_threads)).values()))
    assert not client.list_datasets()


def test_a_fit_needs_a_client():
    with pytest.raises(RuntimeError, match="needs a client"):
        ours.RandomForestRegressor().fit(cut(X), Y)


def test_ctrl_c(client):
    once_members_run(client, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        ours.HistGradientBoostingRegressor(**ENDLESS).fit(cut(X, 1000), Y)
    assert_left_clean(client)


FITS_FOR_EVER = f"""
import sys, dask.array, distributed, fastboost.dask
client = distributed.Client(sys.argv[1])
X = dask.array.random.default_rng(0).random((3000, 3), chunks=(1000, 3))
fastboost.dask.HistGradientBoostingRegressor(**{ENDLESS}).fit(X, X[:, 0])
"""


def test_the_workers_stop_when_the_client_is_killed(client):
    with subprocess.Popen([sys.executable, "-c", FITS_FOR_EVER, client.scheduler.address]) as other:
        once_members_run(client, other.kill)
    assert other.returncode == -signal.SIGKILL
    assert_left_clean(client)


def test_an_error_in_a_partition(client):
    with pytest.raises(ZeroDivisionError):
        ours.RandomForestRegressor().fit(cut(X, 1000).map_blocks(lambda block: 1 / 0, meta=X[:0]), Y)


def test_a_worker_that_dies_while_the_rows_are_computed(client):
    first = min(client.run(os.getpid).values())
    rows = cut(X, 1000).map_blocks(lambda block: os.kill(first, signal.SIGKILL), meta=X[:0])
    with pytest.raises(ours.WorkerLostError):
        ours.RandomForestRegressor().fit(rows, Y)
    client.wait_for_workers(3)


@pytest.mark.parametrize(
    ("model", "function"),
    [
        (ours.HistGradientBoostingRegressor(**ENDLESS), "_run_batch"),
        (ours.RandomForestRegressor(10**5, max_depth=8), "grow_trees"),
    ],
    ids=["boosting", "forest"],
)
def test_a_killed_worker(client, model, function):
    address, process = min(client.run(os.getpid).items())
    once_members_run(client, lambda: os.kill(process, signal.SIGKILL), function)
    with pytest.raises(ours.WorkerLostError, match=address):
        model.fit(cut(X, 1000), Y)
    assert not hasattr(model, "n_features_in_")
    client.wait_for_workers(3)
    assert_left_clean(client)


def test_fits_side_by_side(client):
    models = [ours.HistGradientBoostingRegressor(max_iter=n) for n in (3, 4, 5)]
    threads = [threading.Thread(target=model.fit, args=(cut(X, 1000), Y)) for model in models]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert [model.n_iter_ for model in models] == [3, 4, 5]
    assert_left_clean(client)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 3))), st.lists(st.integers(1, 9), min_size=4))
def test_every_row_goes_to_one_member_and_every_member_has_its_share(partitions, threads):
    sizes, holders = zip((len(threads), None), *partitions, strict=True)
    starts = [sum(sizes[:number]) for number in range(len(sizes) + 1)]
    members = share_rows(starts, holders, threads)
    rows = [
        [row for span in own for row in range(span.first_row, span.first_row + span.n_rows)]
        for own in members
    ]
    assert sorted(row for own in rows for row in own) == list(range(starts[-1]))
    for own, spans, n_threads in zip(rows, members, threads, strict=True):
        assert own == sorted(own)
        assert abs(len(own) - 1 - (starts[-1] - len(threads)) * n_threads / sum(threads)) < 1
        assert all(starts[span.partition] + span.start == span.first_row for span in spans)


class LoopbackWorker(distributed.Worker):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options | ANY_LOOPBACK_PORT)


def test_workers_that_are_threads_of_the_clients_process(monkeypatch):
    """As with `Client(processes=False)`, where messages are handed over without a copy."""
    monkeypatch.setattr(distributed.comm.inproc.global_manager, "_ip", "127.0.0.1")
    cluster = loopback_cluster(2, processes=False, host=None, worker_class=LoopbackWorker)
    with cluster, distributed.Client(cluster) as client:
        for model in ours.HistGradientBoostingRegressor(max_iter=2), ours.RandomForestRegressor(2):
            whole = model.set_params(random_state=0).to_local().fit(X, Y)
            assert (model.fit(cut(X, 1000), Y).predict(X) == whole.predict(X)).all()
        assert_left_clean(client)
