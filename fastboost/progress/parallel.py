"""joblib's jobs as a fit's tasks."""

import contextlib
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from queue import SimpleQueue
from typing import Any

import joblib
from joblib.parallel import ThreadingBackend, effective_n_jobs, get_active_backend

from fastboost_kernels.cpu.team import ALARMS, heed_alarms, heeding

from ..process_state import own_warning_filters
from ..threads import recent_thread_count, share_of, within
from .tasks import Progress

_SECONDS_TO_END = 1.0  # another library's member takes no notice of an alarm


@contextlib.contextmanager
def arriving(
    library: Any,
    work: Callable[..., Any],
    jobs: Sequence[Sequence[Any]],
    progress: Progress,
    n_jobs: Any,
    prefer: str | None = None,
    streams: bool = False,
) -> Iterator[Iterator[Any]]:
    """`work(*job)` of each, in order: as they come, if anybody follows the fit or it `streams`.

    `library` is joblib, or scikit-learn's wrapping of it. A job has its share of the cores.
    """
    backend = get_active_backend(prefer=prefer)[0]
    streams = (streams or progress.is_followed) and backend.supports_return_generator
    if n_jobs and n_jobs > max(len(jobs), 2):  # joblib would start them all
        n_jobs = min(n_jobs, max(len(jobs), recent_thread_count(-1), 2))
    n_workers = min(effective_n_jobs(n_jobs), max(len(jobs), 1))
    share = share_of(n_jobs, n_workers)
    if library is joblib and type(backend) is ThreadingBackend and n_workers > 1:
        with _on_threads(backend, n_workers, [(share, work, *job) for job in jobs]) as results:
            yield results
        return
    run = library.Parallel(n_jobs, prefer=prefer, return_as="generator" if streams else "list")
    manner: Any = _ended if getattr(backend, "uses_threads", False) else contextlib.nullcontext
    with manner(within) as task:
        results = run(library.delayed(task)(share, work, *job) for job in jobs)
        try:
            yield iter(results)
            if not progress.has_stopped:
                next(iter(results), None)  # joblib ends its workers if it is not read to the end
        finally:
            if isinstance(results, Generator):
                with own_warning_filters(action="ignore"):  # of the jobs that a stop has made needless
                    results.close()


@contextlib.contextmanager
def _on_threads(backend: Any, n_workers: int, jobs: Sequence[Sequence[Any]]) -> Iterator[Iterator[Any]]:
    """In place of joblib's threading back end, which looks for results only every 10 ms.

    `ThreadPoolExecutor` would hold up the program's exit for a job that heeds no alarm.
    """
    numbers = iter(range(len(jobs)))
    outcomes: SimpleQueue[tuple[int, Any] | BaseException] = SimpleQueue()

    def serve() -> None:
        try:
            with joblib.parallel_config(backend.get_nested_backend()[0]):
                for number in numbers:
                    outcomes.put((number, task(*jobs[number])))
        except BaseException as error:
            outcomes.put(error)

    def in_order() -> Iterator[Any]:
        results: dict[int, Any] = {}
        for number in range(len(jobs)):
            while number not in results:
                if isinstance(outcome := outcomes.get(), BaseException):
                    raise outcome
                results.update([outcome])
            yield results.pop(number)

    threads = [threading.Thread(target=serve, name="fastboost", daemon=True) for _ in range(n_workers)]
    with _ended(within, threads) as task:
        for thread in threads:
            thread.start()
        yield in_order()


@contextlib.contextmanager
def _ended(work: Callable[..., Any], own: Sequence[threading.Thread] = ()) -> Iterator[Callable[..., Any]]:
    """`work` for a pool's threads or our `own`, which would be left running after an error or Ctrl-C."""
    alarms, busy = (*ALARMS.get(), abandoned := threading.Event()), set()

    def heeding_work(*arguments: Any) -> Any:
        busy.add(threading.current_thread())
        try:
            with heeding(alarms):
                heed_alarms()
                return work(*arguments)
        finally:
            busy.discard(threading.current_thread())

    try:
        yield heeding_work
    finally:
        abandoned.set()
        deadline = time.monotonic() + _SECONDS_TO_END
        for thread in busy.union(own) - {threading.current_thread()}:
            if thread.is_alive():  # a Ctrl-C may have come before it started
                thread.join(deadline - time.monotonic())
