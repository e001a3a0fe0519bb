"""What the classic boosting classifier and regressor share: a fit from raw input to a stored model."""

import warnings
from typing import Any, Self

import numpy as np

from fastboost_kernels.boosting import Rows
from fastboost_kernels.stagewise import Stages

from ..devices import Backend, in_kind, running
from ..fitting import draw_seed, forget
from ..inputs.sampling import hold_out, subset, weighted_rows, with_float_targets
from ..inputs.schema import Schema
from ..inputs.targets import require_one_output
from ..progress.tasks import Progress, reported
from ..sklearn_adapter import check_parameters
from ..threads import recent_thread_count
from ..trees.decision_trees import DecisionTreeRegressor
from ..trees.model import Trees
from ..trees.rules import count_features
from ..trees.training import Training, learn_rows, read_examples
from . import loop, objectives
from .additive import Additive
from .initial import InitialModel, constant_estimator
from .monitor import Locals
from .progress import Bookkeeper, History
from .stages import BoostedTrees, open_booster, stage_rules

_TREE_PARAMETERS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "categorical_features",
    "n_jobs",
    "device",
)


class ClassicBoosting(Additive):
    """Subclasses supply `_new_objective`, and the parameters."""

    _sum: BoostedTrees
    _history: History
    _seed: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Read in place and never modified. NaN and null are missing values; infinity is refused.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. Rows of weight zero are left out.
        monitor : callable, default=None
            Called after each round as `monitor(i, estimator, locals)`, with the model so far. If it
            returns True, the fit ends.

        Returns
        -------
        self
        """
        check_parameters(self)
        if self.criterion != "deprecated":
            message = "The parameter `criterion` is deprecated and will be removed. It has no effect."
            warnings.warn(message, FutureWarning, stacklevel=2)
        with running(self, X) as backend, reported(self, X, y, sample_weight) as (draft, progress):
            if not self.warm_start:
                forget(draft, "_sum")
            draft._fit(X, y, sample_weight, monitor, backend, progress)
        return self

    def apply(self, X: Any) -> np.ndarray:
        """The node that each row ends in, (n_samples, n_estimators, n_trees_per_iteration), as floats."""
        leaves = self._fitted_sum().trees.leaves(self, X)
        shape = len(leaves), self.n_estimators_, -1
        return in_kind(lambda nodes: nodes.astype(np.float64, order="C").reshape(shape), leaves)

    @property
    def estimators_(self) -> np.ndarray:
        """The trees, (n_estimators, n_trees_per_iteration). Set it to some of its rows to keep only those."""
        return self._fitted_sum().members()

    @estimators_.setter
    def estimators_(self, estimators: Any) -> None:
        self._sum = self._fitted_sum().of_members(estimators)

    @property
    def init_(self) -> Any:
        """The fitted estimator whose predictions the trees are added to, or "zero"."""
        fitted = self._fitted_sum()
        if fitted.initial:
            return fitted.initial.estimator
        if self._first_loss is None:
            return "zero"
        return constant_estimator(self._first_loss, fitted.baseline, self.n_features_in_)

    def __len__(self) -> int:
        return self.n_estimators_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any, y: Any, weight: Any, monitor: Any, backend: Backend, progress: Progress) -> None:
        n_threads = recent_thread_count(self.n_jobs)
        if not hasattr(self, "_sum"):
            self._seed, self._history = draw_seed(self.random_state), History()
        schema, training, rows = self._read(X, y, weight, backend)
        earlier = self._earlier_model(X, schema, training)
        loss, rate, rounds = self._objective.loss, float(self.learning_rate), self._new_rounds(earlier)
        if not rounds:
            return
        tree = DecisionTreeRegressor(**{name: getattr(self, name) for name in _TREE_PARAMETERS})
        self.n_trees_per_iteration_ = loss.n_outputs
        self.max_features_ = count_features(self.max_features, schema.n_columns)
        has_bags = bool(self.subsample < 1)
        stages = Stages(
            rows,
            training.n_rows,
            schema.n_levels,
            loss,
            stage_rules(tree, Training(schema, [], training)),
            earlier.scores_of(rows, X, n_threads),
            rate,
            objectives.longest_step(loss, rate),
            n_in_bag=max(int(float(self.subsample) * training.n_rows), 1) if has_bags else None,
            seed=self._seed,
            first_round=rounds.start,
        )
        patience = self.n_iter_no_change and int(self.n_iter_no_change)
        tol = float(self.tol)
        books = Bookkeeper(self._history, loss, rounds, has_bags, patience, tol, self.verbose, progress.say)
        self._sum = earlier
        so_far, n_taken = earlier, 0

        def keep(estimator: ClassicBoosting, *_: int) -> None:
            nonlocal so_far, n_taken
            if n_taken < len(booster.grown):
                so_far = so_far.extended(booster.grown[n_taken:], books.n_rounds, rate, tree)
                n_taken = len(booster.grown)
            estimator._sum = so_far
            estimator._take_history(
                books.history if estimator is self else books.history.first(books.n_rounds)
            )

        def ask_monitor(number: int) -> bool:
            keep(self)
            return monitor(number, self, local_values)

        if monitor is not None:
            books.monitor, local_values = ask_monitor, Locals(self, X, stages)
        progress.expect(rounds.stop - rounds.start, "round", keep)
        with open_booster(stages, schema, n_threads) as booster:
            loop.boost(booster, rounds, [], books, None, progress)
            if monitor is None:
                keep(self)

    def _read(self, X: Any, y: Any, weight: Any, backend: Backend) -> tuple[Schema, Rows, Rows]:
        """The training rows, and the same followed by any validation rows."""
        known: Any = None
        if hasattr(self, "_sum"):
            classes = [self.classes_] if hasattr(self, "classes_") else []
            known = Trees(self._sum.schema, classes, self._sum.trees.packed)
        examples = read_examples(self, X, y, weight, backend, known)
        require_one_output(examples.y)
        rows = weighted_rows(None, examples.y, examples.weight, backend)
        if examples.classes:
            self._take_classes(examples.classes[0], rows.y[0])
        if self.n_iter_no_change is None:
            schema, _, training = learn_rows(examples, self.categorical_features, known)
            return schema, training, training
        held = self._hold_out(rows, bool(examples.classes), backend)
        training, validation = subset(rows, ~held, backend), subset(rows, held, backend)
        teaching = backend.xp.zeros(examples.y.shape[1])
        teaching[training.index] = 1.0 if training.weight is None else training.weight
        schema, _, taught = learn_rows(examples._replace(weight=teaching), self.categorical_features, known)
        fields = zip(training[1:4], validation[1:4], strict=True)
        index, y, weight = (None if a is None else backend.xp.concatenate([a, b], axis=-1) for a, b in fields)
        rows = Rows(taught.table, index, y, weight)
        return schema, taught._replace(weight=training.weight), with_float_targets(rows)

    def _hold_out(self, rows: Rows, has_classes: bool, backend: Backend) -> Any:
        share = self.validation_fraction
        try:
            return hold_out(rows.n_rows, share, rows.y[0] if has_classes else None, self._seed, backend)
        except ValueError:
            raise ValueError(
                f"validation_fraction={share} of n_samples={rows.n_rows} leaves no rows to train or to "
                "validate on. Change it, or pass n_iter_no_change=None."
            ) from None

    def _earlier_model(self, X: Any, schema: Schema, training: Rows) -> BoostedTrees:
        """What the new rounds are added to. Sets the objective."""
        objective = self._new_objective()
        if hasattr(self, "_sum"):
            if objective.link != self._objective.link:
                raise ValueError(
                    "loss cannot change between log_loss and exponential when warm_start is True."
                )
            self._objective = objective
            return self._sum
        self._objective, self._first_loss = objective, objective.loss if self.init is None else None
        if self.init is None:
            return BoostedTrees(schema, objectives.baseline(objective, training))
        zeros = np.zeros(objective.loss.n_outputs)
        if isinstance(self.init, str):
            return BoostedTrees(schema, zeros)
        initial = InitialModel(self.init, X, training, objective.loss, getattr(self, "n_classes_", 0))
        return BoostedTrees(schema, zeros, initial)

    def _new_rounds(self, earlier: BoostedTrees) -> range:
        if self.n_estimators < earlier.n_rounds:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"estimators_.shape[0]={earlier.n_rounds} when warm_start==True"
            )
        return range(earlier.n_rounds, self.n_estimators)

    def _take_history(self, history: History) -> None:
        self._history, self.train_score_ = history, np.array(history.training)
        forget(self, "oob_scores_", "oob_improvement_", "oob_score_")
        if history.has_bags:
            self.oob_scores_, self.oob_improvement_ = (
                np.array(history.out_of_bag),
                np.array(history.improvement),
            )
            self.oob_score_ = self.oob_scores_[-1]
