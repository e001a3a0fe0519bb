"""A loss that the user computes, called once a round on the training rows and on any validation rows."""

import math
from typing import Any

import numpy as np

from fastboost_kernels.boosting import Booster, Rows

from .. import exact
from ..devices import Backend, to_host
from ..inputs.source import as_array
from .objectives import Objective


class CustomLoss:
    """Follows one set of rows, whose raw scores are columns `first:` of the booster's.

    A callable gives only derivatives. But a round moves each score along a line, and the change in loss is
    the gradient's integral along it. The trapezoid rule gives that, exactly if the loss is quadratic.
    """

    def __init__(self, objective: Objective, rows: Rows, first: int, backend: Backend, on_gpu: bool) -> None:
        self._objective, self._rows, self._backend = objective, rows, backend
        self._columns = slice(first, first + rows.n_rows)
        self._on_gpu = on_gpu and not objective.loss_object
        self._raw: Any = None
        self._gradient: Any = None
        self._hessian: Any = None
        self._fresh = self._started = False

    def give_gradients(self, booster: Booster) -> None:
        if not self._fresh:
            self._differentiate(booster)
        if not self._started and not self._any(self._hessian) and self._any(self._gradient):
            raise ValueError("The loss returned no positive hessian. Return ones if it has no curvature.")
        self._fresh, self._started = False, True
        booster.give_gradients(self._gradient, self._hessian)

    def mean_loss(self, booster: Booster, previous: float) -> float:
        """The loss now, given what this returned a round ago."""
        if loss_object := self._objective.loss_object:
            return self._mean(loss_object.row_losses(*self._arguments(booster.scores()[:, self._columns])))
        raw, gradient = self._raw, self._gradient
        self._differentiate(booster)
        if raw is None:
            return previous
        changes = (gradient + self._gradient) * (self._raw - raw) / 2
        return previous + math.fsum(map(self._mean, changes)) / len(self._rows.y)

    def _any(self, values: Any) -> bool:
        return any(self._rows.pool.each(bool(values.any())))

    def _mean(self, values: Any) -> float:
        values = self._backend.put(values)
        if not self._backend.xp.isfinite(values).all():
            raise FloatingPointError("the loss is not finite")
        return exact.mean(values, self._rows.weight, self._rows.pool)

    def _arguments(self, raw: Any) -> list[Any]:
        """Copies, so that the callable cannot change the fit's own arrays."""
        pair = [(array[0] if len(array) == 1 else array.T).copy() for array in (self._rows.y, raw)]
        return pair if self._on_gpu else list(map(to_host, pair))

    def _differentiate(self, booster: Booster) -> None:
        xp, raw = self._backend.xp, booster.scores()[:, self._columns].copy()
        y, shaped_raw = self._arguments(raw)
        assert self._objective.derivatives
        result = self._objective.derivatives(y, shaped_raw)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError(f"The loss must return (gradient, hessian), not {type(result).__name__}.")
        pair = []
        for name, values in zip(("gradient", "hessian"), map(as_array, result), strict=True):
            if values.shape != shaped_raw.shape or values.dtype.kind not in "biuf":
                raise ValueError(
                    f"The loss returned a {name} of shape {values.shape} and dtype {values.dtype}. "
                    f"It must be real numbers in the shape of the raw scores, {shaped_raw.shape}."
                )
            values = xp.array(self._backend.put(values).T.reshape(raw.shape), np.float64, order="C")
            if not xp.isfinite(values).all():
                raise ValueError(f"The loss returned a {name} that contains NaN or infinity.")
            pair.append(values)
        # A Newton step along negative curvature would go uphill.
        self._raw, self._gradient, self._hessian, self._fresh = raw, pair[0], xp.maximum(pair[1], 0.0), True
