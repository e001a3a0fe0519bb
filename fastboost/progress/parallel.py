"""joblib's jobs as a fit's tasks."""

import contextlib
import warnings
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from joblib.parallel import get_active_backend

from .tasks import Progress


@contextlib.contextmanager
def arriving(
    parallel: Any, jobs: Iterable[Any], progress: Progress, n_jobs: Any, prefer: str | None = None
) -> Iterator[Iterator[Any]]:
    """The results of a kind of `Parallel`, in order: as they come, if anybody follows the fit."""
    streams = progress.is_followed and get_active_backend(prefer=prefer)[0].supports_return_generator
    results = parallel(n_jobs, prefer=prefer, return_as="generator" if streams else "list")(jobs)
    try:
        yield iter(results)
        if not progress.has_stopped:
            next(iter(results), None)  # joblib ends its workers if it is not read to the end
    finally:
        if isinstance(results, Generator):
            with warnings.catch_warnings(action="ignore"):  # of the jobs that a stop has made needless
                results.close()
