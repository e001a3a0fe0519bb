"""Carries the members' progress to the client, where the bar and the callbacks are, as Dask's events."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import distributed

from ..progress.tasks import Progress


class Relay(Progress):
    """An event is a line to print, or None for a task that is done. With no topic, nothing is sent."""

    def __init__(self, topic: str | None) -> None:
        super().__init__()
        self.is_followed, self._topic, self._worker = True, topic, distributed.get_worker()

    def say(self, line: str | None) -> None:
        if self._topic:
            self._worker.log_event(self._topic, line)

    @contextlib.contextmanager
    def _followed_task(self, n_steps: int = 1) -> Iterator[None]:
        yield
        self.n_done += 1
        self.say(None)


@contextlib.contextmanager
def listening(client: Any, topic: str | None, progress: Progress) -> Iterator[Callable[[], None]]:
    """Gives what passes the events so far on to `progress`, on the thread that calls it."""
    events: deque[Any] = deque()

    def pass_on() -> None:
        while events:
            if (line := events.popleft()[1]) is None:
                progress.reach(progress.n_done + 1)
            else:
                progress.say(line)

    with contextlib.ExitStack() as stack:
        if topic:
            client.subscribe_topic(topic, events.append)
            stack.callback(client.unsubscribe_topic, topic)
        yield pass_on
    pass_on()
