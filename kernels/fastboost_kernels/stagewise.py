"""What classic boosting and AdaBoost may ask of a back end. Their trees grow on value ranks."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from .boosting import Loss, LossKind, Rounds, Rows
from .growing import TreeRules
from .packed import PackedForest


class Refit(IntEnum):
    """What a leaf adds to its rows' scores."""

    MEAN = 0
    NEWTON = 1
    QUANTILE = 2
    HUBER = 3


class Stages(NamedTuple):
    """Friedman's boosting: a least-squares tree for each output's negative gradient, with refitted leaves.

    Leaves take a Newton step, a quantile or Huber's step, as the loss calls for. With K > 2 classes a step is
    (K - 1) / K of that. Huber's loss is reported at each round's own delta.
    """

    rows: Rows  # the training rows and then the validation rows, so `index` need not ascend
    n_training: int
    n_levels: np.ndarray  # as in `Binning`, with no upper limit
    loss: Loss  # SQUARED, QUANTILE, HUBER, BINOMIAL, MULTINOMIAL or EXPONENTIAL, of one target
    rules: TreeRules  # of a regression tree with one output
    scores: Any  # to start from: (n_outputs, 1) or (n_outputs, n_rows)
    learning_rate: float = 0.1
    max_step: float = np.inf  # as in `Growth`
    n_in_bag: int | None = None  # each round's trees see exactly this many of the training rows
    # LogitBoost, if not 0: a tree is fitted to -gradient / h with weights h, and its leaves are only scaled
    # by (K - 1) / K. h is the hessian, raised to LEAST_HESSIAN and until the response is no larger than this.
    # Clipping the response alone would drive the probabilities of rare events to zero.
    max_response: float = 0.0
    seed: int = 0
    first_round: int = 0  # keys the random draws, so that a warm start continues a fit exactly
    track_loss: bool = True

    @property
    def step_scale(self) -> float:
        return 1 - 1 / self.loss.n_outputs if self.loss.kind == LossKind.MULTINOMIAL else 1.0

    @property
    def longest_step(self) -> float:
        """Before the learning rate."""
        return self.max_step / self.learning_rate if self.learning_rate else np.inf

    @property
    def refit(self) -> Refit:
        if self.loss.kind in (LossKind.QUANTILE, LossKind.HUBER):
            return Refit[self.loss.kind.name]
        return Refit.MEAN if self.loss.kind == LossKind.SQUARED or self.max_response else Refit.NEWTON


LEAST_HESSIAN = 2.0**-51
FLAT_CURVATURE = 1e-150  # a leaf of less takes no Newton step
IN_BAG, VALIDATION, OUT_OF_BAG = range(3)
LOSS_BLOCK_ROWS = 2048  # losses are summed by blocks, and the blocks in order


class StageBooster(Protocol):
    """A back end's `StageBooster(stages, n_threads)`. The boosting loop drives it like a `Booster`.

    Losses come in threes: the weighted means of the rows in the round's bag, the validation rows and the
    rows out of the bag, or NaN where there are none. Errors are those of `Booster` and `Grower`.
    """

    grown: list[PackedForest]  # from each `boost`: the same trees, with leaves that lack the learning rate

    def boost(self, n_rounds: int) -> Rounds: ...

    def loss(self) -> tuple[float, float, float]:
        """At the present scores, with the bag of the next round."""

    def close(self) -> None: ...


class Miss(IntEnum):
    """AdaBoost's loss of a row, from 0 to 1. In regression, r is its error over the largest error."""

    WRONG_CLASS = 0
    LINEAR = 1  # r
    SQUARE = 2  # r^2
    EXPONENTIAL = 3  # 1 - exp(-r)


class Reweighting(NamedTuple):
    """SAMME and AdaBoost.R2. Row weights sum to 1, and none falls below LEAST_WEIGHT."""

    miss: Miss
    learning_rate: float
    n_classes: int = 2  # 2 in regression
    # For each class, what multiplies its rows' weights for a learner, but not in its error. Zero is allowed.
    class_factors: np.ndarray | None = None
    stop: np.ndarray | None = None  # int64 (1,): once another thread sets it, the round in hand is the last


LEAST_WEIGHT = 2.0**-52
CHANCE_SLACK = 1e-12  # a learner that is at chance but for rounding is useless


class Verdicts(NamedTuple):
    """For each round, the learner's weighted error and its say in the vote.

    A perfect learner (error 0, say 1) or a useless one (say 0) is the last, and is listed like the others.
    """

    errors: np.ndarray
    says: np.ndarray


class Reweighter(Protocol):
    """A back end's `Reweighter(y, weight, reweighting)`, for learners that are fitted elsewhere.

    `y` is float64 (n_rows,): targets or class numbers. `weight` is positive, or None.
    """

    weight: Any  # for the next learner; overwritten by `update`

    def update(self, predicted: Any) -> tuple[float, float]:
        """From a learner's finite float64 predictions of all the rows: its error and its say."""


# Is given each round's number, tree, error and say, on the calling thread. It may raise.
RoundWatch = Callable[[int, PackedForest, float, float], None]


class AdaBoost(Protocol):
    """A back end's `adaboost`: a tree for each seed until one is perfect or useless.

    A classification tree is fitted to the weights, and predicts the first of its leaf's largest shares (with
    two classes, class 1 if its share is over a half). A regression tree is fitted to `n_rows` rows drawn by
    weight, and its limits on rows count repeats.
    """

    def __call__(
        self,
        rows: Rows,
        n_levels: np.ndarray,
        rules: TreeRules,
        reweighting: Reweighting,
        seeds: np.ndarray,
        n_threads: int,
        watch: RoundWatch | None = None,
    ) -> tuple[PackedForest, Verdicts]: ...
