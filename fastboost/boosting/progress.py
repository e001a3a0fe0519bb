"""What classic boosting does between rounds: keep the losses, report, ask the monitor and decide to stop."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fastboost_kernels.boosting import Loss, LossKind

from .loop import Judge

DEFAULT_TOL = 1e-4
_ROUNDS_BETWEEN_LOOKS = 8  # any round can be the last; the few that are grown beyond it are dropped


@dataclass
class History:
    """scikit-learn's figures for each round. A round without a bag has zeros out of the bag."""

    training: list[float] = field(default_factory=list)
    out_of_bag: list[float] = field(default_factory=list)
    improvement: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)  # since the task last changed, from before a round
    has_bags: bool = False

    def first(self, n_rounds: int) -> "History":
        """A copy with one entry for each round of a model whose `estimators_` may have been set."""
        lists = self.training, self.out_of_bag, self.improvement
        training, out_of_bag, improvement = ((figures + [0.0] * n_rounds)[:n_rounds] for figures in lists)
        return History(training, out_of_bag, improvement, self.validation.copy(), self.has_bags)


class Bookkeeper:
    """A `loop.Watcher`. `monitor` is given a round's number, and says whether to stop."""

    judge: Judge | None = None

    def __init__(
        self,
        earlier: History,
        loss: Loss,
        rounds: range,
        has_bags: bool,
        patience: int | None,
        tol: float,
        verbose: int,
        say: Callable[[str], None],
    ) -> None:
        self.history = earlier.first(rounds.start)
        self.monitor: Callable[[int], bool] | None = None
        self.history.has_bags |= has_bags
        self._rounds, self._has_bags, self._patience, self._tol = rounds, has_bags, patience, tol
        self._kind, self._verbose, self._has_stopped = loss.kind, verbose, False
        self.n_rounds, self._say = rounds.start, say

    @property
    def watched(self) -> list[float]:
        return self.history.validation

    def start(self, scores: Sequence[float]) -> None:
        _, validation, self._last_out_of_bag = self._losses(scores)
        if self.history.out_of_bag and self.history.out_of_bag[-1]:
            self._last_out_of_bag = self.history.out_of_bag[-1]
        if self.watched[-1:] != [validation]:
            self.watched[:] = [validation]
        if self._tol == DEFAULT_TOL and self._kind in (LossKind.SQUARED, LossKind.QUANTILE, LossKind.HUBER):
            self._tol *= min(1.0, self.watched[0])  # or a target in small units would never seem to improve
        if self._verbose:
            titles = ["Train Loss", *["OOB Improve"] * self._has_bags, "Remaining Time"]
            self._say(f"{'Iter':>10} " + "".join(f"{title:>16} " for title in titles))
        self._started = time.perf_counter()

    def record(self, scores: Sequence[float]) -> None:
        if self._has_stopped:
            return
        history, (training, validation, out_of_bag) = self.history, self._losses(scores)
        history.training.append(training)
        history.out_of_bag.append(out_of_bag if self._has_bags else 0.0)
        history.improvement.append(self._last_out_of_bag - out_of_bag if self._has_bags else 0.0)
        self._last_out_of_bag = out_of_bag
        self.n_rounds += 1
        if self._patience:
            is_due = len(self.watched) > self._patience
            self._has_stopped = is_due and not validation + self._tol < max(self.watched[-self._patience :])
            self.watched.append(validation)
        if self._verbose:
            self._report()
        if self.monitor is not None and self.monitor(self.n_rounds - 1):
            self._has_stopped = True

    def rounds_left(self) -> int:
        if self._has_stopped:
            return 0
        if self.monitor is not None:
            return 1
        return _ROUNDS_BETWEEN_LOOKS if self._patience else len(self._rounds)

    def _losses(self, scores: Sequence[float]) -> list[float]:
        """scikit-learn reports the whole squared error and the binomial deviance."""
        factor = 2 if self._kind in (LossKind.SQUARED, LossKind.BINOMIAL) else 1
        return [-factor * score for score in scores]

    def _report(self) -> None:
        """With `verbose=1`, each of the first ten rounds, then every tenth up to a hundred, and so on."""
        n_done = self.n_rounds - self._rounds.start
        if self._verbose == 1 and n_done % 10 ** (len(str(n_done)) - 1):
            return
        seconds = (time.perf_counter() - self._started) * (self._rounds.stop - self.n_rounds) / n_done
        figures = [self.history.training[-1], *self.history.improvement[-1:] * self._has_bags]
        remaining = f"{seconds / 60:.2f}m" if seconds > 60 else f"{seconds:.2f}s"
        self._say(
            f"{self.n_rounds:>10} " + "".join(f"{figure:>16.4f} " for figure in figures) + f"{remaining:>16}"
        )
