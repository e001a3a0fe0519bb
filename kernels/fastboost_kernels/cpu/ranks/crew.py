"""Lets other threads help with one tree. The leader never waits for a thread that has taken no work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...records import Step, dtype_of
from ..compiler import helper, kernel
from ..meeting import back_off
from ..memory import fetch_add, load_acquire, store_release
from ..team import Team, heed_alarms
from .state import Crew, Seat, Task, Worker

_LEFT, _DONE, _DISMISSED = 0, 16, 32
# In visits of a row in a column: what is worth handing over, starting a thread for, and waiting on.
_SHARED_WORK, _THREAD_WORK, _LONG_WORK = 50_000, 700_000, 50_000_000


@helper
def _take_item(worker: Worker) -> bool:
    crew = worker.crew
    left = fetch_add(crew.counters, _LEFT, -1) if load_acquire(crew.counters, _LEFT) > 0 else 0
    if left > 0:
        crew.job(worker, crew.subject, crew.n_items - left)
        fetch_add(crew.counters, _DONE, 1)
    return left > 0


@kernel
def share(leader: Worker, job: Step, subject: Seat, n_items: int) -> int:
    """Run `job(worker, subject, item)` for every item, on free workers. `subject` is any record."""
    crew, tries = leader.crew, 0
    crew.job, crew.subject, crew.n_items = job, subject, n_items
    store_release(crew.counters, _DONE, 0)
    store_release(crew.counters, _LEFT, n_items)
    while load_acquire(crew.counters, _DONE) < n_items:
        tries = 0 if _take_item(leader) else tries + 1
        back_off(tries)
    return 0


@kernel
def assist(worker: Worker) -> int:
    tries = 0
    while not load_acquire(worker.crew.counters, _DISMISSED) and not load_acquire(worker.task.stop, 0):
        tries = 0 if _take_item(worker) else tries + 1
        back_off(tries)
    return 0


def _work(task: Task, n_trees: int, depth: int) -> int:
    n_values = task.column_length * min(task.max_features, task.n_columns)
    return n_trees * max(n_values, task.n_rows) * min(task.max_depth, depth)


def count_helpers(task: Task, n_trees: int, n_threads: int, n_rounds: int = 1) -> int:
    """For rounds of trees that can be grown at once. Small work stays on the calling thread."""
    work = _work(task, n_trees, 16)
    return min(n_threads - 1, work // _SHARED_WORK, n_rounds * work // _THREAD_WORK)


def is_long(task: Task, n_trees: int) -> bool:
    """At worst, when each split takes off one row."""
    return _work(task, n_trees, task.n_rows) > _LONG_WORK


def shares_each_tree(n_trees: int, n_threads: int) -> bool:
    """A tree for each thread is quicker, unless that would leave many idle."""
    return n_trees < 0.7 * n_threads * -(-n_trees // n_threads)


def seat_together(workers: list[Worker]) -> list[Worker]:
    seats = np.array([(worker.address,) for worker in workers], dtype_of(Seat))
    crew = Crew(seats=seats, n_seats=len(workers), counters=np.zeros(_DISMISSED + 16, np.int64))
    for worker in workers:
        worker.crew = crew
    return workers


def run_crew(team: Team, workers: list[Worker], lead: Callable[[], Any], is_long: bool) -> None:
    """The first worker leads and the rest assist. Long work leaves this thread free to take a Ctrl-C."""
    counters = workers[0].crew.counters

    def work(seat: int) -> None:
        try:
            assist(workers[seat]) if seat else lead()
        finally:
            counters[_DISMISSED] = 1

    counters[_DISMISSED] = 0
    if len(workers) > 1:
        assist.compile()
    if len(workers) > 1 or is_long:
        team.together(work, len(workers))
    else:
        heed_alarms()
        lead()
