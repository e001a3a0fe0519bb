"""What the boosting loop hands to a back end, and what it may ask of one."""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from .bins import Bins
from .forest import Forest, concatenate
from .pooling import ALONE, Pool
from .tables import Table

MAX_ROWS = 2**31 - 1
MAX_BINS = 65_535


class Rows(NamedTuple):
    """Some rows of a table. `y` and `weight` follow `index`, and are host or device arrays."""

    table: Table
    index: Any  # ascending int32 row numbers, or None for every row
    y: Any  # float64 (n_targets, n_rows), C order; class numbers for the log losses
    weight: Any  # positive float64 (n_rows,), or None
    pool: Pool = ALONE  # the processes that hold the rest of these rows

    @property
    def n_rows(self) -> int:
        return self.y.shape[1]

    def count_pooled(self) -> int:
        return self.pool.total(self.n_rows)


class LossKind(IntEnum):
    """Per-row losses, as scikit-learn reports them; r is y - raw."""

    SQUARED = 0  # r^2 / 2
    QUANTILE = 1  # pinball; absolute error is twice that of the median
    HUBER = 2  # r^2 / 2 up to delta, linear beyond
    POISSON = 3  # exp(raw) - y raw
    GAMMA = 4  # raw + y exp(-raw)
    BINOMIAL = 5  # log(1 + exp(raw)) - y raw
    MULTINOMIAL = 6  # logsumexp(raw) - raw[y]
    GIVEN = 7  # the caller supplies the gradients of each round
    EXPONENTIAL = 8  # exp(-raw) for class 1, exp(raw) for class 0


class Loss(NamedTuple):
    """Output k is fitted to target `k % n_targets`, with one tree a round.

    QUANTILE leaves are refitted to the residuals' weighted quantile `quantiles[k]`. HUBER takes, each round,
    that quantile of the absolute residuals as its delta, and refits leaves as in Friedman (2001). It reports
    its loss at the fixed `reported_deltas[k]`, so that rounds can be compared. A quantile is the smallest
    value whose cumulative weight reaches the target, averaged with the next value on an exact tie.
    """

    kind: LossKind
    n_outputs: int = 1
    quantiles: tuple[float, ...] = ()
    reported_deltas: tuple[float, ...] = ()
    slope: float = 1.0  # multiplies QUANTILE's gradient and loss: 2 gives absolute error

    @property
    def n_terms(self) -> int:
        """How many losses a row has."""
        return 1 if self.kind == LossKind.MULTINOMIAL else self.n_outputs


class Growth(NamedTuple):
    learning_rate: float = 0.1
    max_step: float = np.inf  # the most that one tree's Newton step may move a raw score
    max_leaves: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    min_hessian: float = 1e-3  # the least weighted hessian sum of a child
    l2: float = 0.0
    max_features: float = 1.0  # share of the allowed features drawn at each node
    subsample: float = 1.0  # chance that a row is in a round's trees
    monotonic: np.ndarray | None = None  # -1, 0 or 1 for each column
    interaction_groups: np.ndarray | None = None  # bool (n_groups, n_columns): a branch stays within one
    max_interacting: int | None = None  # the most distinct columns on a branch; excludes the groups
    seed: int = 0  # below 2**63


class Binning(NamedTuple):
    max_bins: int
    n_levels: np.ndarray  # for each column: 0 if numeric, else it holds NaN or levels below this <= max_bins


class Job(NamedTuple):
    """`scores` are the starting raw scores: (n_outputs, 1) or (n_outputs, training + validation rows)."""

    training: Rows
    validation: Rows | None
    binning: Binning
    loss: Loss
    growth: Growth
    scores: Any
    first_round: int = 0  # keys the random draws, so that a warm start continues a fit exactly
    track_loss: bool = False

    @property
    def parts(self) -> list[Rows]:
        return [self.training] if self.validation is None else [self.training, self.validation]

    @property
    def n_rows(self) -> int:
        return sum(rows.n_rows for rows in self.parts)


class Rounds(NamedTuple):
    forest: Forest
    losses: np.ndarray  # (n_rounds, 2): what `Booster.loss` gives after each round, if the job tracks it


def join_rounds(batches: list[Rounds]) -> Rounds:
    if len(batches) == 1:
        return batches[0]
    return Rounds(concatenate([b.forest for b in batches]), np.concatenate([b.losses for b in batches]))


class Booster(Protocol):
    """Owns the rows of one fit. A back end's `Booster(job, n_threads)` bins them; `close` frees threads."""

    def boost(self, n_rounds: int) -> Rounds:
        """For each round and output: compute gradients, grow a tree, refit its leaves, add it to the scores.

        Raises FloatingPointError if a gradient is not finite.
        """

    def give_gradients(self, gradient: Any, hessian: Any) -> None:
        """Set the next round's unweighted derivatives, (n_outputs, training rows), for LossKind.GIVEN."""

    def scores(self) -> Any:
        """The raw scores, (n_outputs, training + validation rows), valid until the next `boost`."""

    def loss(self) -> tuple[float, float]:
        """Training and validation rows' weighted mean loss (or NaN), averaged over regression outputs."""

    def close(self) -> None: ...


class Steps(Protocol):
    """A back end's `Steps(job, n_threads)` bins the rows of a dense job of LossKind.GIVEN with one output."""

    @property
    def bins(self) -> Bins: ...

    def codes(self, column: int) -> Any:
        """Each row's bin. It may not be a copy."""

    def grow(
        self, gradient: Any, hessian: Any, is_used: Any, growth: Growth, number: int
    ) -> tuple[Forest, Any]:
        """The tree of round `number`, from the rows that a mask picks or all, and every row's value in it.

        A `growth` other than the last one allocates afresh. Errors are those of `Booster.boost`.
        """

    def root_cells(self) -> tuple[np.ndarray, tuple[float, float]]:
        """After a tree of one leaf with a `min_samples_leaf` of 1: the gradients, hessians and counts as
        int64 (3, n_columns, most bins + 1), with NaN's last, and what the first two were multiplied by.
        """
