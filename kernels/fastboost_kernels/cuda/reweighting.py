"""AdaBoost's round, after its learner has predicted: the error, the say and the next weights."""

from typing import Any

import cupy
import numpy as np

from ..stagewise import Reweighting
from .launch import current_gpu
from .ranks.state import Weights
from .ranks.task import launch_teams, make_desks
from .transfer import upload


class Reweighter:
    """See `stagewise.Reweighter`."""

    def __init__(self, y: Any, weight: Any, reweighting: Reweighting) -> None:
        self._gpu, self.goes_on, weight = current_gpu(), True, upload(weight)
        shares = cupy.ones(len(y)) if weight is None else weight / weight.max()
        self.weight = shares if reweighting.class_factors is None else cupy.empty(len(y))
        self._predicted, self._verdict = cupy.empty(len(y)), cupy.empty(3)
        self._state = Weights(
            n_rows=len(y),
            y=cupy.ascontiguousarray(upload(y), np.float64),
            shares=shares,
            weight=self.weight,
            class_factors=upload(reweighting.class_factors),
            misses=self._predicted,
            miss=reweighting.miss,
            n_classes=reweighting.n_classes,
            learning_rate=reweighting.learning_rate,
            verdict=self._verdict,
            desks=make_desks(self._gpu),
        )
        launch_teams(self._gpu, "ranks/reweighting.begin", self._state)

    def update(self, predicted: Any) -> tuple[float, float]:
        self._predicted[:] = upload(predicted)
        launch_teams(self._gpu, "ranks/reweighting.reweight", self._state)
        error, say, self.goes_on = cupy.asnumpy(self._verdict).tolist()
        return error, say
