"""What the histogram boosting classifier and regressor share: a fit from raw input to a stored model."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastboost_kernels.boosting import Binning, Job, Rows
from fastboost_kernels.forest import concatenate
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table

from ..answering import Scored
from ..devices import Backend, running
from ..explaining import Explained, TreeSum
from ..fitting import draw_seed, forget
from ..inputs.sampling import subset, weighted_rows, with_float_targets
from ..inputs.schema import Schema
from ..inputs.sparse import stored_like
from ..inputs.targets import at_usable_scale, read_weights
from ..progress.tasks import Progress, Reporting, reported
from ..sklearn_adapter import check_parameters
from ..threads import recent_thread_count
from . import loop, objectives
from .model import NO_TREES, Finish, Model, gain_importances
from .objectives import Objective
from .reader import WHOLE, Reader
from .rules import growth_rules
from .supervision import supervise

_AUTO_STOPPING_ROWS = 10_000


class HistBoosting(Explained, Scored, Reporting):
    """Subclasses supply `_read_y`, `_weigh`, `_objective` and `_restore_y`, and the parameters."""

    _model: Model
    _seed: int
    _link: Link
    train_score_: np.ndarray
    validation_score_: np.ndarray

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Read in place and never modified. NaN and null are missing values.
        y : array-like of shape (n_samples,)
            Labels or targets. A regressor also takes shape (n_samples, n_targets).
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. Rows of weight zero are left out.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows for early stopping to watch, in place of a share of X.

        Returns
        -------
        self
        """
        self._check_arguments(X_val, y_val, sample_weight_val)
        started = time.perf_counter()
        with running(self, X) as backend, reported(self, X, y, sample_weight) as (draft, progress):
            if not self.warm_start:
                forget(draft, "_model")
            draft._fit((X, y, sample_weight), (X_val, y_val, sample_weight_val), backend, progress)
        if self.verbose:
            print(f"Fit {loop.describe(self._model.forest)}, in {time.perf_counter() - started:.3f} s")
        return self

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        check_is_fitted(self)
        return self._model.n_rounds

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total gain. It sums to 1, or is all zeros if no tree has a split."""
        check_is_fitted(self)
        return gain_importances(self._model.forest, self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = not tags.classifier_tags
        return tags

    def _tree_sum(self) -> TreeSum:
        check_is_fitted(self)
        return self._model.tree_sum

    def _check_arguments(self, X_val: Any, y_val: Any, sample_weight_val: Any) -> None:
        check_parameters(self)
        if (X_val is None) != (y_val is None):
            given, lacking = ("y_val", "X_val") if X_val is None else ("X_val", "y_val")
            raise ValueError(f"{given} is provided, but {lacking} was not provided.")
        if X_val is None and sample_weight_val is not None:
            raise ValueError("sample_weight_val is provided, but X_val was not provided.")
        if X_val is not None and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False."
            )

    def _predict(self, X: Any, link: Link | None, finish: Finish) -> Any:
        """`link` is None for the loss's own."""
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model.predict(self, X, self._link if link is None else link, finish)

    def _staged(self, X: Any, link: Link | None, finish: Finish) -> Iterator[Any]:
        check_is_fitted(self)
        yield from self._model.staged(self, X, self._link if link is None else link, finish)

    def _fit(
        self,
        data: tuple[Any, Any, Any],
        validation_data: tuple[Any, Any, Any],
        backend: Backend,
        progress: Progress,
        reader: Reader = WHOLE,
    ) -> None:
        n_threads, warm = recent_thread_count(self.n_jobs), hasattr(self, "_model")
        if not warm:
            self._seed = draw_seed(self.random_state)
            self.train_score_, self.validation_score_ = np.zeros(0), np.zeros(0)
        schema, objective, training, validation = self._read(data, validation_data, backend, reader)
        if warm:
            self._check_warm_start(objective)
        else:
            self._model = Model(schema, objectives.baseline(objective, training), NO_TREES)
        self._link, self.n_trees_per_iteration_ = objective.link, objective.loss.n_outputs
        model = self._model
        parts = [(data[0], training)]
        if validation:
            parts.append((data[0] if validation_data[0] is None else validation_data[0], validation))
        stopping, give_gradients = supervise(self, objective, parts, backend, reader.judge)
        job = Job(
            training,
            validation,
            Binning(int(self.max_bins), schema.n_levels),
            objectives.with_reported_deltas(objective.loss, training, model.baseline),
            growth_rules(self, schema, objective.loss, training, self._seed),
            reader.scores(model, [rows for _, rows in parts], backend, n_threads)
            if warm
            else backend.put(model.baseline[:, None].copy()),
            first_round=model.n_rounds,
            track_loss=stopping is not None and stopping.judge is None,
        )
        forests, rounds = [model.forest], range(model.n_rounds, self.max_iter)

        def keep(estimator: HistBoosting, *_: int) -> None:
            estimator._model = Model(schema, model.baseline, concatenate(forests))
            if stopping:
                estimator.train_score_ = np.array(stopping.training_scores)
                estimator.validation_score_ = np.array(stopping.validation_scores)

        progress.expect(rounds.stop - rounds.start, "round", keep)
        try:
            with contextlib.closing(reader.booster(job, schema, backend, n_threads)) as booster:
                loop.boost(booster, rounds, forests, stopping, give_gradients, progress, self.verbose >= 2)
        except FloatingPointError as error:
            raise ValueError(
                f"Boosting overflowed ({error}). Scale y or sample_weight down, lower learning_rate, "
                "or raise l2_regularization."
            ) from error
        keep(self)

    def _read(
        self,
        data: tuple[Any, Any, Any],
        validation_data: tuple[Any, Any, Any],
        backend: Backend,
        reader: Reader,
    ) -> tuple[Schema, Objective, Rows, Rows | None]:
        """Its temporaries are gone before the booster takes its own memory."""
        X, y, weight = data
        schema = self._model.schema if hasattr(self, "_model") else None
        source = reader.open(X, self, schema, backend)
        n_rows = source.shape[0]
        y = self._read_y(y, n_rows, backend, "y", reset=not hasattr(self, "_model"))
        weight = at_usable_scale(read_weights(weight, n_rows, backend, "sample_weight"), backend.pool)
        weight = self._weigh(y, weight, backend)
        objective = self._objective(len(y))
        objectives.check_targets(objective.loss, y)
        training, validation = weighted_rows(None, y, weight, backend), None
        auto = isinstance(self.early_stopping, str)
        self.do_early_stopping_ = (
            training.count_pooled() > _AUTO_STOPPING_ROWS if auto else bool(self.early_stopping)
        )
        if self.do_early_stopping_ and self.validation_fraction is not None and validation_data[0] is None:
            classes = training.y[0] if is_classifier(self) else None
            held = reader.hold_out(source, training, self.validation_fraction, classes, self._seed, backend)
            training, validation = subset(training, ~held, backend), subset(training, held, backend)
        if schema:
            table = reader.encode_warm(source, schema, self.categorical_features)
        else:
            schema, table = reader.learn(source, self.categorical_features, training, self.max_bins)
            self.is_categorical_ = None if schema.all_numeric else schema.n_levels > 0
        training = with_float_targets(training._replace(table=table))
        if validation:
            validation = with_float_targets(validation._replace(table=table))
        elif validation_data[0] is not None:
            table = stored_like(reader.table(validation_data[0], self, schema, backend), table)
            validation = self._read_validation(table, *validation_data[1:], backend)
            if len(validation.y) != len(y):
                raise ValueError(f"y_val has {len(validation.y)} target(s), but y has {len(y)}.")
            objectives.check_targets(objective.loss, validation.y)
        return schema, objective, training, validation if self.do_early_stopping_ else None

    def _read_validation(self, table: Table, y: Any, weight: Any, backend: Backend) -> Rows:
        y = self._read_y(y, table.shape[0], backend, "y_val", reset=False)
        weight = at_usable_scale(
            read_weights(weight, table.shape[0], backend, "sample_weight_val"), backend.pool
        )
        return with_float_targets(weighted_rows(table, y, weight, backend))

    def _check_warm_start(self, objective: Objective) -> None:
        if self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={self.n_iter_} "
                "when warm_start==True"
            )
        if (objective.link, objective.loss.n_outputs) != (self._link, self.n_trees_per_iteration_):
            raise ValueError(
                "The loss's link and the number of outputs cannot change when warm_start is True."
            )
        if (n_levels := self._model.schema.n_levels.max()) > self.max_bins:
            raise ValueError(
                f"max_bins cannot fall below the model's {n_levels} categories when warm_start is True."
            )
