"""One fit's use of a cluster: a *member* runs on each worker, and the client watches for one that is lost."""

import asyncio
import concurrent.futures
import contextlib
import copy
import time
import uuid
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import distributed
from distributed.system import MEMORY_LIMIT

from fastboost_kernels.cpu.team import heeding

from ..devices import Backend
from ..progress.tasks import Progress
from ..threads import Share, sharing
from .mail import AbandonedError, Mailbox, MailPool
from .relay import Relay, listening

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_NOTICE = 1.0  # a connection breaks a little before the scheduler knows whose it was


class WorkerLostError(RuntimeError):
    """A worker left the cluster during a fit, and its rows with it. The estimator is as it was before."""


class Host(NamedTuple):
    address: str
    n_threads: int
    memory: int  # bytes


class Member(Backend):
    """The back end of a fit's work on one worker."""

    pool: MailPool

    def __init__(self, pool: MailPool, hosts: Sequence[Host], topic: str | None) -> None:
        self.pool, self.hosts, self.host, self._topic = pool, hosts, hosts[pool.rank], topic

    def progress(self, is_heard: bool = True) -> Progress:
        """All members' are followed or none is, so that they take their rounds in the same batches."""
        return Relay(self._topic if is_heard else None) if self._topic else Progress()


class Cluster:
    """The current client, and the workers that it has now."""

    def __init__(self) -> None:
        try:
            self.client: Any = distributed.get_client()
        except ValueError:
            raise RuntimeError(
                "A fit on Dask collections needs a client. Start one with distributed.Client() on this "
                "machine, or with distributed.Client(address) on a cluster."
            ) from None
        self.hosts = [
            Host(address, worker["nthreads"], worker["memory_limit"] or MEMORY_LIMIT)
            for address, worker in sorted(self.client.scheduler_info(n_workers=-1)["workers"].items())
        ]
        if not self.hosts:
            raise RuntimeError("The cluster has no workers yet. Call client.wait_for_workers(n) first.")
        self._held: list[Any] = []

    def hold(self, futures: list[Any]) -> list[Any]:
        """Until `close`. Garbage collection could leave rows on the workers for long after their use."""
        self._held += futures
        return futures

    def close(self) -> None:
        while self._held:
            self._held.pop().release()

    def submit(self, host: Host, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.hold([self.client.submit(function, *arguments, workers=[host.address], pure=False)])[0]

    def gather(self, futures: list[Any], meanwhile: Callable[[], None] = lambda: None) -> list[Any]:
        """Their results, or the first error of any. Dask would wait for ever for a lost worker's tasks."""
        coroutine = self.client.gather(futures, asynchronous=True)
        results = asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)
        while not concurrent.futures.wait([results], _SECONDS_BETWEEN_LOOKS).done:
            self._check_hosts()
            meanwhile()
        try:
            return results.result()
        except Exception as error:
            time.sleep(0 if isinstance(error, ValueError) else _SECONDS_TO_NOTICE)
            self._check_hosts()
            raise

    def run(self, work: Callable[..., Any], loads: list[Any], progress: Progress, *arguments: Any) -> Any:
        """`work(member, load, *arguments)` on each host, all at once. The loads' futures become theirs."""
        client, hosts = self.client, self.hosts
        fit = f"fastboost-{uuid.uuid4().hex}"
        names = _names(fit, hosts)
        topic = fit if progress.is_followed else None
        with contextlib.ExitStack() as stack:
            boxes = [
                client.submit(Mailbox, key=name, workers=[host.address], actor=True)
                for host, name in zip(hosts, names, strict=True)
            ]
            stack.callback(client.cancel, boxes, force=True)
            self.gather(boxes)
            for name, load in zip(names, loads, strict=True):
                stack.callback(client.unpublish_dataset, name)
                # A worker in this process would be handed the very futures that are released below.
                client.publish_dataset(copy.deepcopy(load), name=name)
            self.close()
            pass_on = stack.enter_context(listening(client, topic, progress))
            members = [
                self.submit(host, take_part, fit, rank, hosts, topic, work, *arguments)
                for rank, host in enumerate(hosts)
            ]
            return self.gather(members, pass_on)

    def _check_hosts(self) -> None:
        present = self.client.nthreads()
        if lost := [host.address for host in self.hosts if host.address not in present]:
            raise WorkerLostError(
                f"The fit was given up, because it lost the worker at {', '.join(lost)}. If Dask killed that "
                "worker for its memory, add workers, raise their memory_limit or make the partitions smaller."
            )


def _names(fit: str, hosts: list[Host]) -> list[str]:
    """Of each member's mailbox, and of the published futures of its load."""
    return [f"{fit}-{rank}" for rank in range(len(hosts))]


def take_part(
    fit: str, rank: int, hosts: list[Host], topic: str | None, work: Callable[..., Any], *arguments: Any
) -> Any:
    distributed.secede()  # or two fits could each hold one worker's only thread, and wait for the other's
    client = distributed.get_client()
    peers = [(host.address, name) for host, name in zip(hosts, _names(fit, hosts), strict=True)]
    load = client.get_dataset(name := peers[rank][1])
    with contextlib.ExitStack() as stack:
        for future in (futures := distributed.futures_of(load)):
            stack.callback(future.release)
        distributed.wait(futures)  # or an older scheduler forgets them before it hears of their new holder
        client.unpublish_dataset(name)
        pool = MailPool(rank, peers)
        alarm: Any = SimpleNamespace(is_set=pool.is_abandoned)
        stack.enter_context(heeding((alarm,)))
        stack.enter_context(sharing(Share(hosts[rank].n_threads, hosts[rank].n_threads)))
        try:
            result = work(Member(pool, hosts, topic), load, *arguments)
        except KeyboardInterrupt:  # from the alarm. Dask would take it for the worker's own
            raise AbandonedError from None
        pool.finish_sends(waits=True)
    distributed.get_worker().log_event("fastboost", pool.traffic._asdict() | {"rank": rank})
    return result
