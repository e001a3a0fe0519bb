"""Trees that a back end grows in one call, as a fit's tasks."""

from fastboost_kernels.packed import PackedForest, join_packed, without_unused_targets

from ..devices import CPU
from .tasks import Progress


class Stopped(Exception):
    """Ends a back end's call at a callback's wish."""


class Growth:
    """A `growing.Watch`. A tree is reported once all before it are, so a stop does not depend on threads."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.n_trees = progress, 0
        self._in_order: list[PackedForest] = []
        self._early: dict[int, PackedForest] = {}

    def __call__(self, first: int, batch: PackedForest) -> None:
        self._early[first] = batch
        while self.n_trees in self._early:
            self._in_order.append(self._early.pop(self.n_trees))
            self.n_trees += self._in_order[-1].n_trees
        self.progress.reach(self.n_trees)
        if self.progress.has_stopped:
            raise Stopped

    def reported_trees(self) -> PackedForest:
        trees_of = CPU.kernels("packed.unpack").trees_of
        return without_unused_targets(trees_of(join_packed(self._in_order), 0, self.progress.n_done))
