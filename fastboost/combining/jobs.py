"""How fits share the cores. Any back end that joblib is given takes over."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib
import sklearn
from joblib.parallel import get_active_backend
from sklearn.utils import parallel

from ..devices import device_for, get_config, set_config
from ..process_state import own_warning_filters
from ..progress.parallel import arriving
from ..progress.tasks import Progress
from ..threads import Share, share_of, sharing

Place = tuple[int, int]  # a group, and a job in it
_THREAD_SAFE = "sklearn.pipeline", "sklearn.preprocessing", "sklearn.impute", "sklearn.compose"


def runs_on_our_kernels(estimator: Any, X: Any) -> bool:
    """Whether it spends its time in our CPU kernels, which release the GIL and keep to a share of cores."""
    inner = estimator.get_params(deep=True).values()
    parts = [estimator, *(value for value in inner if hasattr(value, "fit"))]
    parts = [part for part in parts if not type(part).__module__.startswith(_THREAD_SAFE)]
    return bool(parts) and all(
        type(part).__module__.startswith("fastboost.")
        and not getattr(part, "_takes_turns", False)
        and hasattr(part, "n_jobs")
        and device_for(getattr(part, "device", "auto"), X) == "cpu"
        for part in parts
    )


def run_jobs(
    work: Callable[..., Any],
    groups: Sequence[Sequence[Any]],
    are_threaded: Sequence[bool],
    n_jobs: int | None,
    most_threads_at_once: int,
    data: Sequence[Any] = (),
    progress: Progress | None = None,
    with_links: Callable[[list[Any]], list[Any]] = list,
) -> list[list[Any]]:
    """`work(job, *data)` of each job, grouped as the jobs are. The jobs of a group take about equally long.

    Threaded jobs run side by side in full waves, and those that a group has left over split the cores among
    them: a lone job has all. Other jobs are joblib's `n_jobs` to run. A cluster is sent `data` once.

    Each job is a task of `progress`. `with_links` is given a wave's jobs in their tasks' order, and gives
    what `work` takes in their place. The jobs that a callback's stop leaves out give None.
    """
    backend, progress = get_active_backend(prefer="threads")[0], progress or Progress()
    is_local = getattr(backend, "uses_threads", False)
    width = backend.effective_n_jobs(min(share_of(n_jobs).default, most_threads_at_once))
    even: list[Place] = []
    others: list[Place] = []
    left_over = []
    for number, jobs in enumerate(groups):
        places = [(number, position) for position in range(len(jobs))]
        if are_threaded[number] and is_local:
            n_even = len(jobs) - len(jobs) % width
            even += places[:n_even]
            left_over.append(places[n_even:])
        else:
            others += places
    waves = [(places, min(width, len(places)), "threads") for places in (even, *left_over)]
    results: list[list[Any]] = [[None] * len(jobs) for jobs in groups]
    configs = get_config(), sklearn.get_config()
    for places, n_workers, prefer in [*waves, (others, joblib.effective_n_jobs(n_jobs), None)]:
        if places and not progress.has_stopped:
            share = share_of(n_jobs, min(n_workers, len(places)))
            # scikit-learn's wrapper rebuilds the warning filters in each job, which threads share.
            library = joblib if prefer else parallel
            wave = with_links([groups[i][j] for i, j in places])
            tasks = [(share, configs, work, job, *data) for job in wave]
            with (
                own_warning_filters(),  # members' own changes to the filters may overlap
                arriving(library, _within, tasks, progress, n_workers, prefer) as done,
            ):
                for at in progress.tasks(len(places)):
                    group, position = places[at]
                    results[group][position] = next(done)
    return results


def _within(share: Share, configs: tuple[Any, Any], work: Callable[..., Any], *arguments: Any) -> Any:
    ours, theirs = configs
    set_config(**ours)  # another process does not know it
    with sharing(share), sklearn.config_context(**theirs):
        return work(*arguments)
