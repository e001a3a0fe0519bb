"""The booster's steps, for callers who bring their own gradients and loop. See `boosting.Steps`."""

from typing import Any

import cupy
import numpy as np

from ..bins import Bins
from ..boosting import Growth, Job, Loss, LossKind
from ..cpu.binning import BYTE_CODES
from ..forest import Forest
from ..records import start_of
from ..rules import Rules
from .booster import Booster
from .launch import current_gpu
from .state import Fit, Objective, Progress
from .transfer import DeviceRecords, upload


class Steps(Booster):
    def __init__(self, job: Job, n_threads: int) -> None:
        super().__init__(job, n_threads)
        self._growth: Growth | None = job.growth

    @property
    def bins(self) -> Bins:
        return self._binned.bins

    def codes(self, column: int) -> Any:
        dtype = np.dtype(np.uint8 if self.bins.n_bins[column] < BYTE_CODES else np.uint16)
        start = int(self._binned.addresses[column]) - start_of(self._binned.memory)
        return self._binned.memory[start : start + dtype.itemsize * self._job.n_rows].view(dtype)

    def grow(
        self, gradient: Any, hessian: Any, is_used: Any, growth: Growth, number: int
    ) -> tuple[Forest, Any]:
        if growth is not self._growth:
            self._allocate(self._job._replace(growth=growth))
        self._next_round, self._growth, self._is_used = number, None, is_used  # a failure may leave any state
        if is_used is not None:
            gradient, hessian = cupy.where(is_used, gradient, 0.0), cupy.where(is_used, hessian, 0.0)
        self.give_gradients(gradient, hessian)
        self._fit.scores[:] = 0.0
        tree, self._growth = self.boost(1).forest, growth
        return tree, self._fit.scores[0].copy()

    def root_cells(self) -> tuple[np.ndarray, tuple[float, float]]:
        fit, n_bins = self._fit, self.bins.n_bins
        slot, root = cupy.asnumpy(fit.slots[: 3 * fit.n_cells]).reshape(3, -1), fit.nodes.get(1)[0]
        cells = np.zeros((3, len(n_bins), n_bins.max() + 1), np.int64)
        cells[:, :, 0] = [[root["gradient"]], [root["hessian"]], [root["n_rows"]]]
        for feature in fit.features.get():
            lane, place = np.divmod(np.arange(feature["n_bins"] + 1), feature["bins_per_lane"])
            own = cells[:, feature["column"]]
            own[:, [*range(feature["n_bins"]), -1]] = slot[:, feature["first_cell"] + 32 * place + lane]
        progress = self._progress.get()
        return cells, (progress["gradient_scale"].item(), progress["hessian_scale"].item())

    def _grow(self, rules: Rules, round_number: int, output: int) -> None:
        fit = self._fit
        if self._is_used is not None:
            rows, progress = cupy.flatnonzero(self._is_used), fit.progress.get()
            fit.rows[: len(rows)], progress["n_drawn"] = rows, len(rows)
            fit.progress.set(progress)
            rules = Rules.from_buffer_copy(rules)
            rules.subsample = 0.0  # so that the root reads the list
        super()._grow(rules, round_number, output)
        self._progress = DeviceRecords(Progress, 1)  # the fit's own is cleared for the next tree
        self._progress.rows[:] = fit.progress.rows


def derivatives(loss: Loss, y: Any, raw: Any, delta: float, n_threads: int) -> Any:
    """(n_outputs, n_rows, 2), at raw scores (n_outputs, n_rows). `y` is (n_rows,), and `delta` is Huber's."""
    gpu, n_rows, out = current_gpu(), len(y), cupy.empty((*raw.shape, 2))
    fit = Fit(n_training=n_rows, n_rows=n_rows, scores=raw, progress=DeviceRecords(Progress, 1))
    objective = Objective(
        kind=int(loss.kind),
        y=y,
        n_rows=n_rows,
        n_outputs=len(raw),
        n_targets=1,
        quantiles=upload(np.array(loss.quantiles, np.float64)),
        slope=loss.slope,
        delta=delta,
    )
    if loss.kind == LossKind.MULTINOMIAL:
        objective.normalisers = cupy.empty(n_rows)
        gpu.over_rows("gradients.normalise_softmax", n_rows, fit, objective)
    for output in range(len(raw)):
        fit.derivatives = out[output]
        gpu.over_rows("gradients.find_derivatives", n_rows, fit, Rules(subsample=1.0), objective, 0, output)
    return out
