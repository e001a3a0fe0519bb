"""How fits share the cores. Everything goes through joblib, so any back end that it is given takes over."""

from collections.abc import Callable, Sequence
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ..devices import device_for, get_config, set_config
from ..threads import Share, share_of, sharing

_THREAD_SAFE = "sklearn.pipeline", "sklearn.preprocessing", "sklearn.impute", "sklearn.compose"


def runs_on_our_kernels(estimator: Any, X: Any) -> bool:
    """Whether it spends its time in our CPU kernels, which release the GIL and keep to a share of cores."""
    inner = estimator.get_params(deep=True).values()
    parts = [estimator, *(value for value in inner if hasattr(value, "fit"))]
    parts = [part for part in parts if not type(part).__module__.startswith(_THREAD_SAFE)]
    return bool(parts) and all(
        type(part).__module__.startswith("fastboost.")
        and hasattr(part, "n_jobs")
        and device_for(getattr(part, "device", "auto"), X) == "cpu"
        for part in parts
    )


def run_jobs(
    work: Callable[[Any], Any],
    groups: Sequence[Sequence[Any]],
    are_threaded: Sequence[bool],
    n_jobs: int | None,
    most_threads_at_once: int,
    verbose: int = 0,
) -> list[list[Any]]:
    """`work` of each job, grouped as the jobs are. The jobs of a group take about equally long.

    A threaded group has the cores to itself. Its jobs run side by side, which scales better than the kernels
    of one, and those left over split the cores among them. Other jobs are joblib's `n_jobs` to run.
    """
    backend = get_active_backend(prefer="threads")[0]
    is_local = getattr(backend, "uses_threads", False)
    results: dict[int, list[Any]] = {}
    for number, jobs in enumerate(groups):
        if are_threaded[number] and is_local and jobs:
            width = backend.effective_n_jobs(min(share_of(n_jobs, 1).default, most_threads_at_once))
            n_even = len(jobs) - len(jobs) % width
            results[number] = [
                result
                for wave in (jobs[:n_even], jobs[n_even:])
                for result in _run(work, wave, n_jobs, min(width, len(wave)), "threads", verbose)
            ]
    others = [number for number in range(len(groups)) if number not in results]
    jobs = [job for number in others for job in groups[number]]
    done = iter(_run(work, jobs, n_jobs, effective_n_jobs(n_jobs), None, verbose))
    results |= {number: [next(done) for _ in groups[number]] for number in others}
    return [results[number] for number in range(len(groups))]


def _run(
    work: Callable[[Any], Any],
    jobs: Sequence[Any],
    n_jobs: int | None,
    n_workers: int,
    prefer: str | None,
    verbose: int,
) -> list[Any]:
    if not jobs:
        return []
    share, config = share_of(n_jobs, min(n_workers, len(jobs))), get_config()
    parallel = Parallel(n_workers, prefer=prefer, verbose=verbose)
    return parallel(delayed(_within)(share, config, work, job) for job in jobs)


def _within(share: Share, config: dict[str, str], work: Callable[[Any], Any], job: Any) -> Any:
    set_config(**config)  # another process does not know it
    with sharing(share):
        return work(job)
