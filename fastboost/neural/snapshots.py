"""Snapshot ensembles (Huang et al., 2017): several networks for the price of one training run."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn import functional

from ..devices import CPU
from ..fitting import member_seeds
from ..inputs.targets import read_targets
from ..progress.tasks import Progress, Reporting, reported
from ..threads import count_threads
from .passes import Passes, Run, for_each_head, label_columns, name_columns, stacked
from .running import Feed, check_counts, check_module, check_option, copied, copies, heads_of, host, seeded
from .training import SCHEDULES, plan_run, tabular_network, train

_ROWS_SCALED_AT_ONCE = 4096
_SECTIONS = """

    Parameters
    ----------
    module : torch.nn.Module, callable or None, default=None
        A copy of a module is trained, from its present weights and on its device. A callable builds one,
        under the seed. None is two hidden layers of 128 units, on standardised X and regression targets.
    n_snapshots : int, default=5
    n_epochs : int, default=50
        Of the whole run.
    schedule : "cyclic", "cosine" or "constant", default="cyclic"
        "cyclic" lowers the rate along half a cosine, keeps a snapshot and starts again. The others keep the
        last epochs of an ordinary run: one half cosine, or one rate.
    learning_rate : float, default=0.01
        The highest.
    loss : callable or None, default=None
        `loss(head, target)`, summed over the heads. None is {loss}.
    augment : callable or None, default=None
        Transforms each training batch, a tensor.
    optimizer : callable or None, default=None
        Called as `optimizer(parameters, lr=learning_rate)`. None is Adam.
    batch_size, predict_batch_size : int, default=64 and 256
        The most rows in a training step, and in a pass when predicting.
    n_jobs : int or None, default=None
        PyTorch's threads while predicting. None leaves its own setting, which training always follows.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Above 0, show a bar with the time left.

    Attributes
    ----------
    snapshots_ : list of torch.nn.Module
        Independent copies, in evaluation mode.
    learning_rates_ : ndarray of shape (n_epochs, n_batches)
    loss_curve_ : list of float
        Each epoch's mean training loss.
    """


@dataclass(eq=False, repr=False)
class _SnapshotEnsemble(Reporting, Passes):
    module: nn.Module | Callable[[], nn.Module] | None = None
    _: KW_ONLY
    n_snapshots: int = 5
    n_epochs: int = 50
    schedule: str = "cyclic"
    learning_rate: float = 0.01
    loss: Callable[[Tensor, Tensor], Tensor] | None = None
    augment: Callable[[Tensor], Tensor] | None = None
    optimizer: Callable[..., torch.optim.Optimizer] | None = None
    batch_size: int = 64
    predict_batch_size: int = 256
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Train, and keep the snapshots. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, tensor, sparse matrix or DataFrame of shape (n_samples, ...)
            Finite numbers.
        y : array-like of shape (n_samples,) or (n_samples, n_columns)
            Labels or targets. Several heads share all of y, or take its columns in turn.

        Returns
        -------
        self
        """
        check_counts(self, "n_snapshots", "n_epochs", "batch_size", "predict_batch_size")
        check_option(self, "schedule", *SCHEDULES)
        check_scalar(self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither")
        if self.n_snapshots > self.n_epochs:
            raise ValueError(
                f"n_snapshots={self.n_snapshots} needs as many epochs, not n_epochs={self.n_epochs}."
            )
        count_threads(self.n_jobs)
        with reported(self, X, y) as (draft, progress), torch.inference_mode(False):
            draft._fit(draft._read(X, reset=True), y, progress)
        return self

    def _fit(self, X: Any, y: Any, progress: Progress) -> None:
        n_rows, (building, training) = X.shape[0], member_seeds(self.random_state, range(2)).tolist()
        columns, n_outputs = self._read_targets(y, n_rows)
        with seeded(building, torch.get_default_device()):
            module = self._new_module(X, n_outputs)
        dtype = Feed(module).dtype  # in 16 bits, small steps are lost and Adam divides by zero
        feed, n_batches = (
            Feed(module.float() if dtype.itemsize < 4 else module),
            -(-n_rows // self.batch_size),
        )
        plan = plan_run(self.schedule, self.learning_rate, self.n_epochs, self.n_snapshots, n_batches)

        def forward(rows: Any) -> tuple[Tensor, ...]:
            batch = feed(self._scaled(X[rows]))
            return heads_of(module(batch if self.augment is None else self.augment(batch)))

        def loss_of(rows: np.ndarray) -> Any:
            heads = forward(rows)  # auxiliary ones may appear in training
            return sum(map(self._loss, heads, for_each_head([one[rows] for one in targets], len(heads))))

        def snapshot() -> nn.Module:
            kept = copied(module).eval()
            return kept.to(dtype) if dtype != feed.dtype else kept

        def keep(ensemble: _SnapshotEnsemble, n_epochs: int) -> None:
            """A run that ends between two snapshots ends with one more."""
            ensemble.snapshots_ = snapshots + ([] if n_epochs in plan.kept else [snapshot()])
            ensemble.loss_curve_, ensemble.learning_rates_ = curve.copy(), plan.rates[:n_epochs]

        snapshots: list[nn.Module] = []
        curve: list[float] = []
        with seeded(training, feed.device):
            module.eval()
            targets = self._targets_of(forward(slice(2)), columns)
            optimizer = (self.optimizer or torch.optim.Adam)(module.parameters(), lr=self.learning_rate)
            epochs = train(module, optimizer, loss_of, n_rows, plan)
            progress.expect(self.n_epochs, "epoch", keep)
            for _ in _undisturbing(progress.tasks(self.n_epochs), feed.device):
                curve.append(next(epochs))
                if len(curve) in plan.kept:
                    snapshots.append(snapshot())
        keep(self, len(curve))

    def _new_module(self, X: Any, n_outputs: int) -> nn.Module:
        self._input_scaler = StandardScaler() if self.module is None else None
        if self._input_scaler:
            for rows in gen_batches(X.shape[0], _ROWS_SCALED_AT_ONCE):
                self._input_scaler.partial_fit(_table(X[rows]))
            return tabular_network(math.prod(X.shape[1:]), n_outputs)
        if callable(self.module) and not isinstance(self.module, nn.Module):
            return check_module(self.module())
        return copied(check_module(self.module))

    def _loss(self, head: Tensor, target: np.ndarray) -> Tensor:
        is_numbers = target.dtype.kind == "i"
        of_floats = (
            functional.binary_cross_entropy_with_logits if self._has_classes() else functional.mse_loss
        )
        loss: Any = self.loss or (functional.cross_entropy if is_numbers else of_floats)
        return loss(head, torch.from_numpy(target).to(head.device, None if is_numbers else head.dtype))

    def _scaled(self, rows: Any) -> Any:
        if (scaler := self._input_scaler) is None:
            return rows
        return ((_table(rows) - scaler.mean_) / scaler.scale_).reshape(rows.shape)

    def _member_answers(self, X: Any) -> list[np.ndarray]:
        heads = self._summarised(X, lambda stack: np.stack([self._pool(one[None]) for one in stack], axis=1))
        if len(heads) > 1:
            raise ValueError(f"Snapshots are compared on one head, but the module has {len(heads)}.")
        return list(heads[0].swapaxes(0, 1))

    def _rows_at_once(self) -> int:
        return self.predict_batch_size

    @contextlib.contextmanager
    def _passing(self) -> Iterator[Run]:
        if "snapshots_" not in vars(self):
            check_is_fitted(self)
        check_counts(self, "predict_batch_size")
        feed, kind = Feed(self.snapshots_[0]), "logits" if self._has_classes() else "values"

        def run(rows: Any) -> list[np.ndarray]:
            batches = copies(feed(self._scaled(rows)), len(self.snapshots_))
            return stacked(map(operator.call, self.snapshots_, batches), kind)

        with seeded(0, feed.device, self.n_jobs):  # a module may draw random numbers in any mode
            yield run

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Any, int]:
        """y's columns, and the width of the default network's output."""
        raise NotImplementedError

    def _targets_of(self, heads: tuple[Tensor, ...], columns: Any) -> list[np.ndarray]:
        """For each head, class numbers, or floats in its own shape."""
        raise NotImplementedError


def _undisturbing(tasks: Iterable[int], device: torch.device) -> Iterator[int]:
    """The random numbers that a callback draws between tasks are not taken from the training's."""
    tasks = iter(tasks)
    while True:
        with seeded(0, device):
            number = next(tasks, None)
        if number is None:
            return
        yield number


def _table(rows: Any) -> np.ndarray:
    """In float64: a large offset would leave float32 nothing of the spread."""
    dense = rows.toarray() if hasattr(rows, "toarray") else host(rows)
    return np.asarray(dense, np.float64).reshape(len(dense), -1)


class SnapshotEnsembleClassifier(ClassifierMixin, _SnapshotEnsemble):
    """The mean probabilities of one run's snapshots. The module returns logits."""

    __doc__ = str(__doc__) + _SECTIONS.format(
        loss="cross-entropy. A target holds class\n        numbers; for a lone logit, floats in its shape"
    )

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Any, int]:
        columns = label_columns(y, n_rows)
        if self.module is None and len(columns[0][0]) == 1:
            raise ValueError("y holds only one class.")
        return columns, len(columns[0][0])

    def _targets_of(self, heads: tuple[Tensor, ...], columns: Any) -> list[np.ndarray]:
        classes, targets = [], []
        for head, (labels, numbers) in zip(heads, for_each_head(columns, len(heads)), strict=True):
            classes.append(name_columns(labels, stacked([head], "logits")[0].shape[-1]))
            numbers = (np.arange(len(labels)) if classes[-1] is labels else labels.astype(np.int64))[numbers]
            targets.append(numbers if head[0].numel() > 1 else 1.0 * numbers.reshape(-1, *head.shape[1:]))
        self.classes_ = classes if len(classes) > 1 else classes[0]
        return targets


class SnapshotEnsembleRegressor(RegressorMixin, _SnapshotEnsemble):
    """The mean predictions of one run's snapshots."""

    __doc__ = str(__doc__) + _SECTIONS.format(loss="squared error. A target has its head's\n        shape")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_targets(self, y: Any, n_rows: int) -> tuple[Any, int]:
        table = read_targets(host(y), n_rows, CPU, "y").T
        self._target_scaler = StandardScaler().fit(table) if self.module is None else None
        if scaler := self._target_scaler:
            table = (table - scaler.mean_) / scaler.scale_
        return table, table.shape[1]

    def _targets_of(self, heads: tuple[Tensor, ...], columns: Any) -> list[np.ndarray]:
        widths = [head[0].numel() for head in heads]
        if set(widths) == {columns.shape[1]}:
            parts = [columns] * len(heads)
        elif sum(widths) == columns.shape[1]:
            parts = np.split(columns, np.cumsum(widths[:-1]), axis=1)
        else:
            raise ValueError(f"y has {columns.shape[1]} columns, but the module's heads have {widths}.")
        return [part.reshape(-1, *head.shape[1:]) for head, part in zip(heads, parts, strict=True)]

    def _pool(self, stack: np.ndarray) -> np.ndarray:
        mean, scaler = super()._pool(stack), self._target_scaler
        return mean * scaler.scale_ + scaler.mean_ if scaler else mean
