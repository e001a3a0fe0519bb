"""AdaBoost's round, after its learner has predicted: the error, the say and the next weights."""

import numpy as np

from ..records import Pointer, Record, Step, record
from ..stagewise import CHANCE_SLACK, LEAST_WEIGHT, Miss, Reweighting
from .arithmetic import exp, log
from .compiler import helper, kernel
from .memory import as_int, load_acquire
from .simd import bits_of, float_from_bits
from .totals import add_up

_WRONG_CLASS, _SQUARE, _EXPONENTIAL = int(Miss.WRONG_CLASS), int(Miss.SQUARE), int(Miss.EXPONENTIAL)


@record
class Weights(Record):
    n_rows: int
    y: Pointer[np.float64]
    shares: Pointer[np.float64]
    weight: Pointer[np.float64]  # the learner's: the same array, unless there are factors
    class_factors: Pointer[np.float64]
    stop: Pointer[np.int64]
    misses: Pointer[np.float64]  # the learner's predictions, until they are judged
    terms: Pointer[np.float64]
    miss: int
    n_classes: int
    learning_rate: float
    error: float
    say: float
    add_up: Step


@helper
def _judge(weights: Weights) -> float:
    """Turn predictions into misses. Returns the worst that a miss can be."""
    misses, y, n, largest = weights.misses, weights.y, weights.n_rows, 0
    if weights.miss == _WRONG_CLASS:
        weight = weights.weight
        for i in range(n):  # a tree gives a class of no weight no prediction, and never predicts it
            misses[i] = 1.0 if (misses[i] != y[i]) | (weight[i] == 0) else 0.0
        return 1.0
    for i in range(n):
        misses[i] = size = abs(0.5 * misses[i] - 0.5 * y[i])
        largest = max(largest, bits_of(size))
    unit, is_square = float_from_bits(largest) if largest else 1.0, weights.miss == _SQUARE
    for i in range(n):
        share = misses[i] / unit
        misses[i] = share * share if is_square else share
    if weights.miss != _EXPONENTIAL:
        return 1.0
    for i in range(n):
        misses[i] = 1.0 - exp(-misses[i])
    return 1.0 - exp(-1.0)


@kernel
def normalise(weights: Weights) -> int:
    shares, n, factors = weights.shares, weights.n_rows, weights.class_factors
    scale = 1 / float_from_bits(weights.add_up(shares, n))
    for i in range(n):
        shares[i] = shares[i] * scale if shares[i] * scale > LEAST_WEIGHT else LEAST_WEIGHT
    for i in range(n if factors else 0):
        weights.weight[i] = shares[i] * factors[as_int(weights.y[i])]
    return 0


@kernel
def reweight(weights: Weights, normalise: Step) -> int:
    """Returns 0 if this learner is the last. Weights only shrink, so none can overflow."""
    shares, misses, terms, n = weights.shares, weights.misses, weights.terms, weights.n_rows
    worst, total = _judge(weights), float_from_bits(weights.add_up(shares, n))
    for i in range(n):
        terms[i] = shares[i] * misses[i]
    weights.error = error = float_from_bits(weights.add_up(terms, n)) / total
    if error == 0 or error >= 1 - 1 / weights.n_classes - CHANCE_SLACK:
        weights.say = 1.0 if error == 0 else 0.0
        return 0
    weights.say = say = weights.learning_rate * log(
        (1 - error) / max(error, 1e-280) * (weights.n_classes - 1)
    )
    if weights.miss == _WRONG_CLASS:
        shrinkage = exp(-say)
        for i in range(n):
            shares[i] *= 1.0 if misses[i] else shrinkage
    else:
        for i in range(n):
            shares[i] *= exp(say * (misses[i] - worst))
    normalise(weights)
    return 0 if weights.stop and load_acquire(weights.stop, 0) else 1


class Reweighter:
    """See `stagewise.Reweighter`."""

    def __init__(self, y: np.ndarray, weight: np.ndarray | None, reweighting: Reweighting) -> None:
        shares = np.ones(len(y)) if weight is None else weight / weight.max()
        self.weight = shares if reweighting.class_factors is None else np.empty(len(y))
        self._predicted = np.empty(len(y))
        self.state = Weights(
            n_rows=len(y),
            y=np.ascontiguousarray(y, np.float64),
            shares=shares,
            weight=self.weight,
            misses=self._predicted,
            terms=np.empty(len(y)),
            add_up=add_up,
            **reweighting._asdict(),
        )
        normalise(self.state)

    def update(self, predicted: np.ndarray) -> tuple[float, float]:
        self._predicted[:] = predicted
        reweight(self.state, normalise)
        return self.state.error, self.state.say
