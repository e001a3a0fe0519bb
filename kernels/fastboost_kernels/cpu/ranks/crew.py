"""Lets other threads help with one tree. The leader never waits for a thread that has taken no work."""

from ...records import Step
from ..compiler import helper, kernel
from ..meeting import back_off
from ..memory import fetch_add, load_acquire, store_release
from .state import Worker

_LEFT, _DONE, DISMISSED = 0, 16, 32


@helper
def _take_item(worker: Worker) -> bool:
    crew = worker.crew
    left = fetch_add(crew.counters, _LEFT, -1) if load_acquire(crew.counters, _LEFT) > 0 else 0
    if left > 0:
        crew.job(worker, crew.seats[0].worker, crew.n_items - left)
        fetch_add(crew.counters, _DONE, 1)
    return left > 0


@kernel
def share(leader: Worker, job: Step, n_items: int) -> int:
    """Run `job(worker, leader, item)` for every item, on whichever workers are free."""
    crew, tries = leader.crew, 0
    crew.job, crew.n_items = job, n_items
    store_release(crew.counters, _DONE, 0)
    store_release(crew.counters, _LEFT, n_items)
    while load_acquire(crew.counters, _DONE) < n_items:
        tries = 0 if _take_item(leader) else tries + 1
        back_off(tries)
    return 0


@kernel
def assist(worker: Worker) -> int:
    tries = 0
    while not load_acquire(worker.crew.counters, DISMISSED) and not load_acquire(worker.task.stop, 0):
        tries = 0 if _take_item(worker) else tries + 1
        back_off(tries)
    return 0
