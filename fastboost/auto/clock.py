"""The time that a fit has left, and how a model is grown to fill a part of it."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from typing import Any

# No kernel is compiled in this last share of the limit, or in its last seconds if those are fewer.
_CLOSING_SHARE, _CLOSING_SECONDS = 0.35, 4


class StillCompiling(BaseException):
    """Like Ctrl-C, it passes through the compiler's own handlers. Finished kernels stay cached."""


class Clock:
    def __init__(self, limit: float | None) -> None:
        self.limit, self._start = math.inf if limit is None else float(limit), time.time()
        self.compiling = 0.0  # seconds so far
        self.cut_compiling_short = False

    @property
    def elapsed(self) -> float:
        return time.time() - self._start

    @property
    def left(self) -> float:
        return self.limit - self.elapsed

    @property
    def working(self) -> float:
        """The seconds so far, without the compiler's: they say nothing of what a model costs."""
        return self.elapsed - self.compiling

    @property
    def budget(self) -> float:
        return self.limit - self.compiling

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """The whole block counts as the compiler's time."""
        working = self.working
        yield
        self.compiling += self.working - working

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Abandons the block if this thread is compiling a kernel when the limit draws near."""
        from numba.core import event  # importing fastboost does not import a compiler

        clock, thread = self, threading.get_ident()
        closing = min(_CLOSING_SHARE * self.limit, _CLOSING_SECONDS)

        class Guard(event.Listener):
            def on_start(self, _: Any) -> None:
                if threading.get_ident() == thread and clock.left < closing:
                    raise StillCompiling

            def on_end(self, _: Any) -> None: ...

        timer = event.TimingListener()
        try:
            with (
                event.install_listener("numba:run_pass", Guard()),
                event.install_listener("numba:compiler_lock", timer),
            ):
                yield
        except StillCompiling:
            self.cut_compiling_short = True
        finally:
            self.compiling += timer.duration if timer.done else 0.0


class StopAt:
    """A scikit-learn callback that ends a solver's iterations at a deadline."""

    def __init__(self, deadline: float) -> None:
        self.deadline, self.has_stopped = deadline, False

    def on_fit_task_end(self, estimator: Any, context: Any, *, X: Any = None) -> None:
        # scikit-learn ignores a returned request to stop. Its call after the last iteration has no X.
        if context.task_name == "lbfgs-iter" and X is not None and time.time() > self.deadline:
            self.has_stopped = True
            raise StopIteration

    def _ignore(self, estimator: Any, context: Any) -> None: ...

    setup = teardown = on_fit_task_begin = _ignore


def instalments(first: int, most: int, deadline: float) -> Iterator[int]:
    """Growing sizes for a model that keeps its earlier work, for as long as their pace says they fit."""
    done, size = 0, most if math.isinf(deadline) else min(first, most)
    while True:
        started = time.time()
        yield size
        now = time.time()
        affordable = 0.8 * (deadline - now) * (size - done) / max(now - started, 1e-6)
        if size == most or affordable < max(min(size / 4, most - size), 1):
            return
        done, size = size, int(min(size + affordable, 32 * size, most))
