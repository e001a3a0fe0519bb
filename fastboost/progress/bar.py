"""The bar of `verbose`, on standard error. It is imported on use."""

import math
import sys

from tqdm.std import TqdmDefaultWriteLock, tqdm

_SHARE, _TIMES = "{desc}: {percentage:3.0f}%|{bar}| ", "{elapsed} elapsed, {remaining} left"
_SECONDS_BETWEEN_DRAWINGS, _SECONDS_BETWEEN_LINES = 0.1, 10


class _Log:
    """A file cannot be drawn over, so each drawing gets a line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


class Bar(tqdm):
    """It counts steps or, if the fit has a time limit, `seconds`."""

    total: float
    monitor_interval = 0  # or tqdm would leave a thread behind
    _lock = TqdmDefaultWriteLock.th_lock  # its lock between processes would fix their start method

    def __init__(self, title: str, task_name: str, n_steps: int, seconds: float) -> None:
        self._is_timed = math.isfinite(seconds)
        is_seen = getattr(sys.stderr, "isatty", bool)() or "ipykernel" in sys.modules
        super().__init__(
            desc=title,
            total=seconds if self._is_timed else n_steps,
            bar_format=_SHARE + ("" if self._is_timed else task_name + " {n}/{total}, ") + _TIMES,
            file=sys.stderr if is_seen else _Log(),
            mininterval=_SECONDS_BETWEEN_DRAWINGS if is_seen else _SECONDS_BETWEEN_LINES,
            miniters=0,
            position=None if is_seen else 0,  # or it would move the cursor past other bars
            smoothing=0 if self._is_timed else 0.3,  # so that the time spent compiling is soon forgotten
        )

    def count(self, n_steps: int) -> None:
        if self._is_timed:
            self.update(min(self.format_dict["elapsed"], self.total) - self.n)
        else:
            self.total = max(self.total, self.n + n_steps)
            self.update(n_steps)

    def complete(self) -> None:
        """A fit may end before its last task, or its limit."""
        self.total = self.n or self.total
