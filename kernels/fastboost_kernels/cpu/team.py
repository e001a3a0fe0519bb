"""The threads of one call. They run kernels without the GIL and are gone when the call ends."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any, Self

import numpy as np

ALARMS: ContextVar[tuple[threading.Event, ...]] = ContextVar("alarms", default=())


@contextlib.contextmanager
def heeding(alarms: tuple[threading.Event, ...]) -> Iterator[None]:
    """Only the main thread takes a Ctrl-C. Within the block, this one's teams take an alarm for one."""
    token = ALARMS.set(alarms or ALARMS.get())
    try:
        yield
    finally:
        ALARMS.reset(token)


def heed_alarms() -> None:
    for alarm in ALARMS.get():
        if alarm.is_set():
            raise KeyboardInterrupt


class Team:
    """Threads start when first needed. `stop[0]` becomes 1 on an error or Ctrl-C; long kernels watch it."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self.stop = np.zeros(1, np.int64)
        self._threads: list[threading.Thread] = []
        self._tasks: SimpleQueue[Any] = SimpleQueue()
        self._outcomes: SimpleQueue[BaseException | Callable[[], Any] | None] = SimpleQueue()

    def together(self, task: Callable[[int], Any], n_tasks: int, is_brief: bool = False) -> None:
        """Run task(0) to task(n_tasks - 1) at once, while this thread waits and so can take a Ctrl-C.

        If they are brief, it runs the first itself, which spares the start of a thread.
        """
        others = range(is_brief, n_tasks)
        try:
            while len(self._threads) < len(others):
                self._start_thread()
            for number in others:
                self._tasks.put(lambda number=number: task(number))
            if is_brief:
                _heeded(task, 0)
            for _ in others:
                if error := self._next_outcome():
                    raise error
        except BaseException:
            self.close()
            raise

    def each(
        self, task: Callable[[Any], Any], items: Sequence[Any], threaded: bool = True, is_brief: bool = False
    ) -> list[Any]:
        """`task` of each item, in order. Ctrl-C is noticed between items, so keep them short."""
        n_threads = min(self.n_threads, len(items))
        if n_threads <= 1 or not threaded:
            return [_heeded(task, item) for item in items]
        results, positions = [None] * len(items), iter(range(len(items)))

        def drain(_: int) -> None:
            for position in positions:
                if not self.stop[0]:
                    results[position] = task(items[position])

        self.together(drain, n_threads, is_brief)
        return results

    def each_range(self, task: Callable[[int, int], Any], n_items: int, nanoseconds_each: float) -> list[Any]:
        """`task(start, stop)` over pieces of `range(n_items)`. Small work stays on the calling thread."""
        total = n_items * nanoseconds_each
        n_pieces = int(max(min(total / _SHORTEST_PIECE, 2 * self.n_threads), total / _LONGEST_PIECE, 1))
        size = max(-(-n_items // n_pieces), 1)
        starts, is_brief = range(0, n_items, size), bool(total < BRIEF)
        return self.each(lambda start: task(start, min(start + size, n_items)), starts, is_brief=is_brief)

    def hand_over(self, errand: Callable[..., Any], *arguments: Any) -> None:
        """Have the calling thread run it. A task does not wait for that, and an error in it ends them all."""
        if threading.current_thread() in self._threads:
            self._outcomes.put(lambda: errand(*arguments))
        elif not self.stop[0]:
            errand(*arguments)

    def close(self) -> None:
        self.stop[0] = 1
        threads, self._threads = self._threads, []
        for _ in threads:
            self._tasks.put(None)
        for thread in threads:
            if thread.is_alive():  # a Ctrl-C may have come while it was starting
                thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_thread(self) -> None:
        """Ctrl-C can come just outside the block that closes the team. Its threads then end with it."""
        shared = self._tasks, self._outcomes, self.stop, weakref.ref(self, self._tasks.put)
        self._threads.append(threading.Thread(target=_serve, args=shared, name="fastboost", daemon=True))
        self._threads[-1].start()

    def _next_outcome(self) -> BaseException | None:
        while True:
            heed_alarms()
            try:
                outcome = self._outcomes.get(timeout=_SECONDS_UNHEEDING if ALARMS.get() else None)
            except Empty:
                continue
            if outcome is None or isinstance(outcome, BaseException):
                return outcome
            outcome()


def _serve(
    tasks: SimpleQueue[Any], outcomes: SimpleQueue[Any], stop: np.ndarray, team: weakref.ref[Team]
) -> None:
    """Until it is sent None, or a reference to its team, which has then died."""
    while (task := tasks.get()) and not isinstance(task, type(team)):
        outcome = None
        try:
            task()
        except BaseException as error:
            outcome, stop[0] = error, 1
        del task  # an idle thread must not keep its arrays alive
        outcomes.put(outcome)


def _heeded(task: Callable[[Any], Any], item: Any) -> Any:
    heed_alarms()
    return task(item)


_SECONDS_UNHEEDING = 0.05
_SHORTEST_PIECE = 150e3  # nanoseconds: a few times the cost of waking a thread
_LONGEST_PIECE = BRIEF = 30e6
