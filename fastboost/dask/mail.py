"""How the members of a fit pool numbers: by calls to Dask actors, over the workers' own connections."""

import asyncio
import operator
import pickle
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import distributed
import numpy as np
from distributed.core import Status
from distributed.protocol import to_serialize

from fastboost_kernels.pooling import Pool

_SECONDS_BETWEEN_LOOKS = 0.25  # at whether a letter can still come


class AbandonedError(RuntimeError):
    """The fit has failed elsewhere, or was interrupted."""


class Mailbox:
    """An actor. The member on its worker takes the letters without a copy."""

    def __init__(self) -> None:
        self._letters: dict[tuple[int, int], Any] = {}
        self._changed = threading.Condition()

    async def put(self, step: int, sender: int, letter: Any) -> None:
        with self._changed:
            self._letters[step, sender] = letter
            self._changed.notify()

    def take(self, step: int, sender: int) -> Any:
        """None if it has not come within a short time."""
        with self._changed:
            self._changed.wait_for(lambda: (step, sender) in self._letters, _SECONDS_BETWEEN_LOOKS)
            return self._letters.pop((step, sender), None)


class Traffic(NamedTuple):
    """What one member has sent. In an exchange, it waits for one letter from each of its partners."""

    n_exchanges: int = 0
    n_bytes: int = 0


class MailPool(Pool):
    """`peers` has each member's worker address and mailbox key. A letter is bytes or an array.

    Only the client holds the mailboxes, so the fit is abandoned once it lets go of them, or is gone itself.
    """

    def __init__(self, rank: int, peers: list[tuple[str, str]]) -> None:
        self.rank, self.size, self.traffic = rank, len(peers), Traffic()
        self._peers, self._key, self._step = peers, peers[rank][1], 0
        self._worker: Any = distributed.get_worker()
        self._own = cast(Mailbox, self._worker.state.actors[self._key])
        self._sends: deque[Any] = deque()

    def each(self, value: Any) -> list[Any]:
        def merged(ours: bytes, theirs: bytes) -> bytes:
            return pickle.dumps(pickle.loads(ours) | pickle.loads(theirs))

        by_rank = pickle.loads(self._combine(pickle.dumps({self.rank: value}), merged))
        return [by_rank[rank] for rank in range(self.size)]

    def add(self, numbers: np.ndarray) -> np.ndarray:
        return np.require(self._combine(numbers.copy(), operator.add), requirements=["C", "A"])

    def deal(self, values: Sequence[Any]) -> list[Any]:
        """Give each member its own of the values. Returns what each has given this one."""
        self._step += 1
        self._count(exchanges=1)
        for rank, value in enumerate(values):
            if rank != self.rank:
                self._send(rank, pickle.dumps(value))
        return [
            values[rank] if rank == self.rank else pickle.loads(self._receive(rank))
            for rank in range(self.size)
        ]

    def is_abandoned(self) -> bool:
        worker = self._worker
        return self._key not in worker.state.actors or worker.status in (Status.closing, Status.closed)

    def check_open(self) -> None:
        if self.is_abandoned():
            raise AbandonedError(AbandonedError.__doc__)

    def _combine(self, letter: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """By recursive doubling. A member beyond the last power of two leaves its part to another."""
        self.check_open()
        self._step += 1
        rank, n_doublings = self.rank, self.size.bit_length() - 1
        twin = rank ^ (1 << n_doublings)
        self._count(exchanges=n_doublings)
        if twin < rank:
            self._send(twin, letter)
            return self._receive(twin)
        if twin < self.size:
            letter = combine(letter, self._receive(twin))
        for doubling in range(n_doublings):
            self._send(partner := rank ^ (1 << doubling), letter)
            letter = combine(letter, self._receive(partner))
        if twin < self.size:
            self._send(twin, letter)
        return letter

    def _send(self, rank: int, letter: Any) -> None:
        self._count(n_bytes=memoryview(letter).nbytes)
        posting = self._post(*self._peers[rank], [self._step, self.rank, to_serialize(letter)])
        self._sends.append(asyncio.run_coroutine_threadsafe(posting, self._worker.loop.asyncio_loop))
        self.finish_sends(waits=False)

    async def _post(self, address: str, key: str, arguments: list[Any]) -> None:
        """What an `Actor` does, whose calls keep their letter and a future until a garbage collection."""
        reply = await self._worker.rpc(address).actor_execute(actor=key, function="put", args=arguments)
        if reply["status"] != "OK":
            raise reply["exception"]

    def _receive(self, rank: int) -> Any:
        while (letter := self._own.take(self._step, rank)) is None:
            self.check_open()
            self.finish_sends(waits=False)
        return letter

    def finish_sends(self, waits: bool) -> None:
        """Raises the error of any that failed, for whose letter another member would wait for ever."""
        while self._sends and (waits or self._sends[0].done()):
            self._sends.popleft().result()

    def _count(self, exchanges: int = 0, n_bytes: int = 0) -> None:
        self.traffic = Traffic(self.traffic.n_exchanges + exchanges, self.traffic.n_bytes + n_bytes)
