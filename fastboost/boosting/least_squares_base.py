"""What LogitBoost and L2Boost share: a fit of trees, of lines, or of any regressor."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.utils import get_tags

from fastboost_kernels.boosting import Rows
from fastboost_kernels.cpu.team import heed_alarms
from fastboost_kernels.stagewise import Stages

from ..devices import CPU, Backend, running, to_host
from ..fitting import draw_seed
from ..inputs.for_members import is_frame, read_for_members
from ..inputs.sampling import weighted_rows, with_float_targets
from ..inputs.targets import at_usable_scale, read_labels, read_targets, read_weights, require_one_output
from ..member_devices import inherit_device, placed_member
from ..progress.tasks import Progress, reported
from ..sklearn_adapter import check_parameters
from ..threads import recent_thread_count
from ..trees.decision_trees import DecisionTreeRegressor
from ..trees.templates import as_our_tree, hand_down_categorical
from ..trees.training import Training, learn_rows, read_examples
from . import loop, objectives
from .additive import Additive
from .linear import LinearPath, require_cpu
from .of_any import Learners
from .stages import BoostedTrees, open_booster, stage_rules


def _least_share(rows: Rows) -> float:
    """Of a default leaf. A limit on rows would tell a whole weight from repeats."""
    n_rows, weight = float(rows.n_rows), to_host(rows.weight)
    if weight is not None:
        n_rows = float(weight.sum()) / (
            1.0 if (weight == np.rint(weight)).all() else float(np.median(weight))
        )
    return min(9.5 / n_rows, 0.25)  # 10 rows pass, however the share is rounded


class LeastSquaresBoosting(Additive):
    """Subclasses supply `_default_leaves`, `_max_response`, `_new_objective`, and the parameters."""

    _sum: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Anything that the learner takes. Trees take NaN and categories.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. Rows of weight zero are left out.

        Returns
        -------
        self
        """
        check_parameters(self)
        with reported(self, X, y, sample_weight) as (draft, progress):
            draft._fit(X, y, sample_weight, progress)
        return self

    def __sklearn_tags__(self) -> Any:
        tags, learner = super().__sklearn_tags__(), self._learner()  # type: ignore[misc]
        tags.input_tags.sparse = True
        if hasattr(learner, "__sklearn_tags__"):
            theirs = get_tags(learner).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = theirs.sparse, theirs.allow_nan
            tags.input_tags.pairwise = theirs.pairwise
        return tags

    def _learner(self) -> Any:
        if self.estimator is None:
            return DecisionTreeRegressor(max_leaf_nodes=self._default_leaves)
        return self.estimator

    def _fit(self, X: Any, y: Any, weight: Any, progress: Progress) -> None:
        self.estimator_ = learner = self._learner()
        if isinstance(learner, ClassifierMixin):
            raise ValueError(f"estimator must be a regressor, but {type(learner).__name__} is a classifier.")
        if isinstance(learner, str):
            require_cpu(self, X)
            schema, rows, baseline = self._read(X, y, weight, self.categorical_features, CPU)
            path = LinearPath(schema, baseline[0], float(self.learning_rate))
            self._add_rounds(path, path.rounds(rows), progress)
            return
        tree = as_our_tree(learner)
        hand_down_categorical(self, tree, "boosted")
        if tree is not None and tree.criterion == "squared_error":
            inherit_device(tree, self.device)
            with running(tree, X) as backend:
                self._fit_trees(tree, X, y, weight, backend, progress)
        else:
            self._fit_each(placed_member(self, learner if tree is None else tree, X), X, y, weight, progress)

    def _fit_trees(
        self, tree: Any, X: Any, y: Any, weight: Any, backend: Backend, progress: Progress
    ) -> None:
        schema, rows, baseline = self._read(X, y, weight, tree.categorical_features, backend)
        if self.estimator is None:
            self.estimator_.min_weight_fraction_leaf = tree.min_weight_fraction_leaf = _least_share(rows)
        rate = float(self.learning_rate)
        stages = Stages(
            rows,
            rows.n_rows,
            schema.n_levels,
            self._objective.loss,
            stage_rules(tree, Training(schema, [], rows)),
            baseline[:, None].copy(),
            rate,
            max_response=self._max_response,
            seed=draw_seed(self.random_state),
            track_loss=False,
        )

        def keep(estimator: LeastSquaresBoosting, *_: int) -> None:
            n_rounds = sum(batch.n_trees for batch in booster.grown) // len(baseline)
            estimator._sum = BoostedTrees(schema, baseline).extended(booster.grown, n_rounds, rate, tree)

        progress.expect(self.n_estimators, "round", keep)
        with open_booster(stages, schema, recent_thread_count(self.n_jobs)) as booster:
            loop.boost(booster, range(self.n_estimators), [], None, None, progress)
            keep(self)

    def _fit_each(self, learner: Any, X: Any, y: Any, weight: Any, progress: Progress) -> None:
        keeps_frames, X = is_frame(X), read_for_members(self, X, True, reset=True)
        n_rows, classes = X.shape[0], []
        if is_classifier(self):
            labels, numbers = read_labels(y, n_rows, CPU, "y")
            classes, y = [labels], numbers[None]
        else:
            y = read_targets(y, n_rows, CPU, "y")
        weight = at_usable_scale(read_weights(weight, n_rows, CPU, "sample_weight"))
        rows = with_float_targets(weighted_rows(None, y, weight, CPU))
        learners = Learners(self._start(classes, rows), float(self.learning_rate), keeps_frames)
        seed = draw_seed(self.random_state)
        rounds = learners.rounds(learner, X, rows, int(self.n_estimators), self._max_response, seed)
        self._add_rounds(learners, rounds, progress)

    def _add_rounds(self, empty: Any, rounds: Iterator[Any], progress: Progress) -> None:
        """`empty` is a `LinearPath` or `Learners`, and `rounds` come from it."""
        done: list[Any] = []

        def keep(estimator: LeastSquaresBoosting, *_: int) -> None:
            estimator._sum = empty.with_rounds(done)

        progress.expect(self.n_estimators, "round", keep)
        for _ in progress.tasks(self.n_estimators):
            heed_alarms()
            done.append(next(rounds))
        keep(self)

    def _read(
        self, X: Any, y: Any, weight: Any, categorical_features: Any, backend: Backend
    ) -> tuple[Any, Rows, np.ndarray]:
        schema, classes, rows = learn_rows(read_examples(self, X, y, weight, backend), categorical_features)
        return schema, rows, self._start(classes, rows)

    def _start(self, classes: list[np.ndarray], rows: Rows) -> np.ndarray:
        """Sets the classes and the objective, and gives the baseline."""
        require_one_output(rows.y)
        if classes:
            self._take_classes(classes[0], rows.y[0])
        self._objective = self._new_objective()
        return objectives.baseline(self._objective, rows)
