"""The bar of `verbose`, on standard error. It is imported on use."""

import math
import sys

from tqdm import tqdm

_SHARE, _TIMES = "{desc}: {percentage:3.0f}%|{bar}| ", "{elapsed} elapsed, {remaining} left"
_SECONDS_BETWEEN_DRAWINGS, _SECONDS_BETWEEN_LINES = 0.1, 10


class _Log:
    """A file cannot be drawn over, so each drawing gets a line."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


class Bar(tqdm):
    """It counts tasks or, if the fit has a time limit, `seconds`."""

    total: float
    monitor_interval = 0  # or tqdm would leave a thread behind

    def __init__(self, title: str, task_name: str, n_tasks: int, seconds: float) -> None:
        self._is_timed = math.isfinite(seconds)
        is_seen = sys.stderr.isatty() or "ipykernel" in sys.modules
        super().__init__(
            desc=title,
            total=seconds if self._is_timed else n_tasks,
            bar_format=_SHARE + ("" if self._is_timed else task_name + " {n}/{total}, ") + _TIMES,
            file=sys.stderr if is_seen else _Log(),
            mininterval=_SECONDS_BETWEEN_DRAWINGS if is_seen else _SECONDS_BETWEEN_LINES,
            miniters=0,
            smoothing=0 if self._is_timed else 0.3,  # so that the time spent compiling is soon forgotten
        )

    def count_task(self) -> None:
        self.update(min(self.format_dict["elapsed"], self.total) - self.n if self._is_timed else 1)

    def complete(self) -> None:
        """A fit may end before its last task, or its limit."""
        self.total = self.n or self.total
