"""Each loss, once: its derivatives, and its value. Kernels cover rows start:stop of a part, unweighted."""

from typing import Any, NamedTuple

import numpy as np

from ..boosting import LossKind
from ..records import Pointer
from .arithmetic import clip, exp, log
from .compiler import helper, kernel
from .memory import pointer_to
from .state import Part, Shard

Floats = Pointer[np.float64]
_NORMALISER_ROWS = 512


@helper
def targets_and_scores(shard: Shard, part: Part, output: int) -> tuple[Floats, Floats]:
    target = output % shard.n_targets
    return part.y + target * part.n_rows, shard.scores + (output * shard.n_rows + part.first_row)


@helper
def row_scratch(shard: Shard, part: Part) -> Floats:
    """Two floats for each of the shard's rows of this part, free between trees."""
    return pointer_to(shard.pairs, np.float64) + 2 * (part.first_row + part.start)


@kernel
def squared_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, shard.training, output)
    for i in range(start, stop):
        out[2 * i], out[2 * i + 1] = raw[i] - y[i], 1.0
    return 0


@kernel
def squared_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    for i in range(start, stop):
        out[i] += 0.5 * (y[i] - raw[i]) * (y[i] - raw[i])
    return 0


@kernel
def quantile_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    """A row that is fitted exactly pulls neither way, so that ties at the quantile cannot hide the rest."""
    y, raw = targets_and_scores(shard, shard.training, output)
    above, below = -shard.quantiles[output] * shard.slope, (1.0 - shard.quantiles[output]) * shard.slope
    for i in range(start, stop):
        excess = raw[i] - y[i]  # passed on if it is zero or NaN
        out[2 * i], out[2 * i + 1] = above if excess < 0 else below if excess > 0 else excess, 1.0
    return 0


@kernel
def quantile_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    above, below = shard.quantiles[output] * shard.slope, (shard.quantiles[output] - 1.0) * shard.slope
    for i in range(start, stop):
        out[i] += (y[i] - raw[i]) * (above if y[i] > raw[i] else below)
    return 0


@kernel
def huber_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, shard.training, output)
    delta = shard.delta
    for i in range(start, stop):
        out[2 * i], out[2 * i + 1] = clip(raw[i] - y[i], -delta, delta), 1.0
    return 0


@kernel
def huber_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    delta = shard.reported_deltas[output]
    for i in range(start, stop):
        clipped = clip(y[i] - raw[i], -delta, delta)
        out[i] += clipped * (y[i] - raw[i] - 0.5 * clipped)
    return 0


@kernel
def poisson_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, shard.training, output)
    for i in range(start, stop):
        mean = exp(raw[i])
        out[2 * i], out[2 * i + 1] = mean - y[i], mean
    return 0


@kernel
def poisson_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    for i in range(start, stop):
        out[i] += exp(raw[i]) - y[i] * raw[i]
    return 0


@kernel
def gamma_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, shard.training, output)
    for i in range(start, stop):
        ratio = y[i] * exp(-raw[i])
        out[2 * i], out[2 * i + 1] = 1.0 - ratio, ratio
    return 0


@kernel
def gamma_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    for i in range(start, stop):
        out[i] += raw[i] + y[i] * exp(-raw[i])
    return 0


@kernel
def binomial_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    """From the wrong class's probability, which keeps its digits when it is tiny."""
    y, raw = targets_and_scores(shard, shard.training, output)
    for i in range(start, stop):
        sign = 1.0 - 2.0 * y[i]
        wrong = 1.0 / (1.0 + exp(-sign * raw[i]))
        out[2 * i], out[2 * i + 1] = sign * wrong, wrong * (1.0 - wrong)
    return 0


@kernel
def binomial_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    for i in range(start, stop):
        margin = (1.0 - 2.0 * y[i]) * raw[i]
        out[i] += (margin if margin > 0 else 0.0) + log(1.0 + exp(-abs(margin)))
    return 0


@kernel
def exponential_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, shard.training, output)
    for i in range(start, stop):
        sign = 1.0 - 2.0 * y[i]
        out[2 * i + 1] = loss = exp(sign * raw[i])
        out[2 * i] = sign * loss
    return 0


@kernel
def exponential_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    for i in range(start, stop):
        out[i] += exp((1.0 - 2.0 * y[i]) * raw[i])
    return 0


@kernel
def normalise_softmax(shard: Shard, part: Part) -> int:
    """Each row's logsumexp, taken before any of a round's trees changes the scores."""
    start = part.start
    while start < part.stop:
        count = min(_NORMALISER_ROWS, part.stop - start)
        top, total = shard.normalisers + (part.first_row + start), row_scratch(shard, part)
        for i in range(count):
            top[i], total[i] = -np.inf, 0.0
        for output in range(shard.n_outputs):
            raw = shard.scores + (output * shard.n_rows + part.first_row + start)
            for i in range(count):
                top[i] = raw[i] if raw[i] > top[i] else top[i]
        for output in range(shard.n_outputs):
            raw = shard.scores + (output * shard.n_rows + part.first_row + start)
            for i in range(count):
                total[i] += exp(raw[i] - top[i])
        for i in range(count):
            top[i] += log(total[i])
        start += count
    return 0


@kernel
def multinomial_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, shard.training, output)
    normalisers = shard.normalisers
    for i in range(start, stop):
        probability = exp(raw[i] - normalisers[i])
        out[2 * i] = probability - 1.0 if y[i] == output else probability
        out[2 * i + 1] = probability * (1.0 - probability)
    return 0


@kernel
def multinomial_losses(shard: Shard, part: Part, output: int, start: int, stop: int, out: Floats) -> int:
    y, raw = targets_and_scores(shard, part, output)
    normalisers = shard.normalisers + part.first_row
    for i in range(start, stop):
        out[i] += normalisers[i] - raw[i] if y[i] == output else 0.0
    return 0


@kernel
def given_derivatives(shard: Shard, output: int, start: int, stop: int, out: Floats) -> int:
    gradient = shard.given + output * shard.training.n_rows
    hessian = gradient + shard.n_outputs * shard.training.n_rows
    for i in range(start, stop):
        out[2 * i], out[2 * i + 1] = gradient[i], 0.0 if hessian[i] < 0 else hessian[i]
    return 0


class LossKernels(NamedTuple):
    derivatives: Any
    row_losses: Any


LOSS_KERNELS = {
    LossKind.SQUARED: LossKernels(squared_derivatives, squared_losses),
    LossKind.QUANTILE: LossKernels(quantile_derivatives, quantile_losses),
    LossKind.HUBER: LossKernels(huber_derivatives, huber_losses),
    LossKind.POISSON: LossKernels(poisson_derivatives, poisson_losses),
    LossKind.GAMMA: LossKernels(gamma_derivatives, gamma_losses),
    LossKind.BINOMIAL: LossKernels(binomial_derivatives, binomial_losses),
    LossKind.MULTINOMIAL: LossKernels(multinomial_derivatives, multinomial_losses),
    LossKind.EXPONENTIAL: LossKernels(exponential_derivatives, exponential_losses),
    LossKind.GIVEN: LossKernels(given_derivatives, None),
}
