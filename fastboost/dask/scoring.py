"""Early stopping on a scorer, which needs its rows' scores in one place: the first member's."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Booster, Rows
from fastboost_kernels.forest import Forest

from ..boosting.scoring import SCORED_TRAINING_ROWS, ScorerJudge
from .cluster import Member
from .pieces import Pieces


class PooledJudge:
    """Gives the scores that a `ScorerJudge` gives on one machine. The scorer never sees X."""

    def __init__(self, estimator: Any, parts: list[tuple[Pieces, Rows]], member: Member) -> None:
        self._pool, self._columns, self._orders = member.pool, [], []
        gathered, first = [], 0
        for part, (pieces, rows) in enumerate(parts):
            chosen = np.arange(rows.n_rows)
            if not part and rows.count_pooled() > SCORED_TRAINING_ROWS:
                classes = rows.y[0] if hasattr(estimator, "classes_") else None
                chosen = chosen[pieces.choose(rows, SCORED_TRAINING_ROWS, classes, estimator._seed)]
            order = self._gather(
                pieces.places(chosen if rows.index is None else rows.index[chosen])
            ).argsort()
            y = self._gather(rows.y[:, chosen])[:, order]
            weight = None if rows.weight is None else self._gather(rows.weight[chosen])[order]
            gathered.append((np.arange(len(order)), Rows(rows.table, None, y, weight)))
            self._columns.append(first + chosen)
            self._orders.append(order)
            first += rows.n_rows
        self._judge = None if self._pool.rank else ScorerJudge(estimator, gathered, member)

    def __call__(self, booster: Booster, forests: list[Forest]) -> list[float]:
        pairs = zip(self._columns, self._orders, strict=True)
        raw = np.hstack([self._gather(booster.scores()[:, columns])[:, order] for columns, order in pairs])
        whole: Any = SimpleNamespace(scores=lambda: raw)
        return self._pool.each(self._judge and self._judge(whole, forests))[0]

    def _gather(self, values: np.ndarray) -> np.ndarray:
        """All members' for the first, and none for the others."""
        return np.concatenate(self._pool.deal([values, *[values[..., :0]] * (self._pool.size - 1)]), axis=-1)
