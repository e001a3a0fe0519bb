"""What the AdaBoost classifier and regressor share."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastboost_kernels.boosting import Rows
from fastboost_kernels.packed import PackedForest
from fastboost_kernels.stagewise import Miss, Reweighting, Verdicts

from .. import exact
from ..answering import Ask, Scored, answer, answer_in_stages
from ..devices import CPU, returned_like, running
from ..fitting import member_seeds, raise_not_fitted
from ..inputs.for_members import as_given
from ..inputs.sampling import weighted_rows, with_float_targets
from ..inputs.targets import read_labels, read_targets, read_weights, require_one_output
from ..member_devices import inherit_device, placed_member
from ..progress.growth import Growth, Stopped
from ..progress.tasks import Progress, Reporting, reported
from ..sklearn_adapter import check_parameters, refuse_routed, take_rows
from ..threads import recent_thread_count
from ..trees.members import Recipe
from ..trees.model import Trees
from ..trees.templates import as_our_tree, hand_down_categorical
from ..trees.training import Training, learn_rows, read_examples
from .learners import Learners
from .rounds import boost_any, boost_trees
from .votes import shares_of

_LARGEST_EXPONENT = np.log(np.finfo(np.float64).max)  # a say multiplies a missed row's weight by its `exp`


class UselessLearnerError(ValueError):
    """A classifier's first learner does no better than guessing."""


class AdaBoost(Scored, Reporting):
    """Subclasses supply `_default_learner()` and `_miss()`."""

    _learners: Learners

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    estimator_params = ()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the learners in turn. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Anything that the learner takes. Trees take NaN and categories.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The first round's weights, not negative. Rows of weight zero are left out.

        Returns
        -------
        self
        """
        check_parameters(self)
        refuse_routed(self, sample_weight=sample_weight)
        with reported(self, X, y, sample_weight) as (draft, progress):
            draft._fit(X, y, sample_weight, progress)
        return self

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy or R^2 after each round."""
        for predicted in self.staged_predict(X):
            yield self._score_of(predicted, y, sample_weight)

    @property
    def estimators_(self) -> list[Any]:
        """The fitted learners. Predictions follow any change to this list."""
        return self._fitted_learners().listed()

    @estimators_.setter
    def estimators_(self, estimators: Any) -> None:
        self._learners = Learners(estimators if isinstance(estimators, list) else list(estimators))

    @property
    def feature_importances_(self) -> np.ndarray:
        """The learners' own, weighted by their say."""
        if trees := self._fitted_learners().trees():
            gains = CPU.kernels("packed.unpack").column_gains(trees.packed, trees.schema.n_columns)
            each = (gain / (gain.sum() or 1.0) for gain in gains)
        else:
            each = (learner.feature_importances_ for learner in self.estimators_)
        shares = shares_of(np.asarray(self.estimator_weights_, np.float64))
        total: Any = sum(share * own for share, own in zip(shares, each, strict=False))
        return total / (total.sum() or 1.0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learners")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        else:
            tags.input_tags.allow_nan = self.estimator is None
        return tags

    def _fitted_learners(self) -> Learners:
        return vars(self).get("_learners") or raise_not_fitted(self)

    def _together(self) -> Any:
        return self._fitted_learners().together(self.estimator_weights_, vars(self).get("classes_"))

    def _answer(self, X: Any, ask: Ask) -> Any:
        """`ask` is given X as `_together` takes it."""
        if trees := self._fitted_learners().trees():
            return answer(trees.schema, self, X, ask)
        return returned_like(ask(CPU, as_given(self, X), recent_thread_count(self.n_jobs)), X)

    def _answer_in_stages(self, X: Any, ask: Ask) -> Iterator[Any]:
        if trees := self._fitted_learners().trees():
            yield from answer_in_stages(trees.schema, self, X, ask)
        else:
            for stage in ask(CPU, as_given(self, X), recent_thread_count(self.n_jobs)):
                yield returned_like(stage, X)

    def _choose_learner(self) -> Any:
        """Sets `estimator_`, and returns it as a new tree of ours if it can be one."""
        self.estimator_ = self._default_learner() if self.estimator is None else self.estimator
        tree = as_our_tree(self.estimator_)
        if isinstance(tree, ClassifierMixin) != isinstance(self, ClassifierMixin):
            tree = None
        hand_down_categorical(self, tree, "boosted")
        if tree is not None:
            inherit_device(tree, self.device)
        return tree

    def _fit(self, X: Any, y: Any, weight: Any, progress: Progress) -> None:
        tree = self._choose_learner()
        if tree is None:
            self._fit_any(placed_member(self, self.estimator_, X), X, y, weight, progress)
            return
        with running(tree, X) as backend:
            examples = read_examples(self, X, y, weight, backend)
            require_one_output(examples.y)
            training = learn_rows(examples, tree.categorical_features)
            self._fit_trees(tree, training, recent_thread_count(self.n_jobs), progress)

    def _fit_trees(
        self, tree: Any, training: Training, n_threads: int, progress: Progress, stop: Any = None
    ) -> None:
        """Setting `stop[0]` from another thread cuts the fit short."""
        recipe, self.n_features_in_ = Recipe(type(tree), dict(vars(tree)), None), training.schema.n_columns
        if training.classes:
            self.classes_, self.n_classes_ = training.classes[0], len(training.classes[0])
        reweighting, seeds = self._plan(training.rows)
        growth, heard = Growth(progress), []

        def watch(number: int, grown: PackedForest, error: float, say: float) -> None:
            heard.append((error, say))
            growth(number, grown)

        def adopt(estimator: AdaBoost, trees: Trees, verdicts: Verdicts) -> None:
            n_kept = estimator._judge(verdicts)
            estimator._learners = Learners(None, trees.part(0, n_kept), recipe, seeds[:n_kept].copy())

        def keep(estimator: AdaBoost, n_rounds: int) -> None:
            trees = Trees(training.schema, training.classes, growth.reported_trees())
            adopt(estimator, trees, Verdicts(*np.array(heard[:n_rounds]).T))

        progress.expect(len(seeds), "round", keep)
        reweighting, wanted = reweighting._replace(stop=stop), watch if progress.is_followed else None
        try:
            adopt(self, *boost_trees(tree, training, reweighting, seeds, n_threads, wanted))
        except Stopped:
            keep(self, progress.n_done)

    def _fit_any(self, learner: Any, X: Any, y: Any, weight: Any, progress: Progress) -> None:
        X, classes = as_given(self, X, reset=True), None
        if isinstance(self, ClassifierMixin):
            if not has_fit_parameter(learner, "sample_weight"):
                raise ValueError(f"{type(learner).__name__} doesn't support sample_weight.")
            classes, numbers = read_labels(y, X.shape[0], CPU, "y")
            self.classes_, self.n_classes_, y = classes, len(classes), numbers[None]
        else:
            require_one_output(y := read_targets(y, X.shape[0], CPU, "y"))
        weight = read_weights(weight, X.shape[0], CPU, "sample_weight")
        rows = with_float_targets(weighted_rows(None, y, weight, CPU))
        X = X if rows.index is None else take_rows(X, rows.index)
        rounds = boost_any(learner, X, rows.y[0], rows.weight, classes, *self._plan(rows))
        listed: list[Any] = []
        verdicts: list[tuple[float, float]] = []

        def keep(estimator: AdaBoost, *_: int) -> None:
            estimator._learners = Learners(listed[: estimator._judge(Verdicts(*np.array(verdicts).T))])

        progress.expect(self.n_estimators, "round", keep)
        for _ in range(self.n_estimators):
            with progress.task():
                fitted, verdict = next(rounds)
                listed.append(fitted)
                verdicts.append(verdict)
            if 0 in verdict or progress.has_stopped:
                break
        keep(self)

    def _plan(self, rows: Rows) -> tuple[Reweighting, np.ndarray]:
        """The rule and the rounds' seeds. A class without weight does not count towards chance."""
        miss, n_classes = self._miss(), 2
        if miss == Miss.WRONG_CLASS and self.n_classes_ > 2:
            n_classes = max(sum(map(bool, exact.group_totals(rows.y[0], self.n_classes_))), 2)
        seeds = member_seeds(self.random_state, range(self.n_estimators))
        return Reweighting(miss, float(self.learning_rate), n_classes), seeds

    def _judge(self, verdicts: Verdicts) -> int:
        """Records the verdicts, and returns how many learners stay."""
        if np.isinf(verdicts.says).any():
            raise ValueError(f"learning_rate={self.learning_rate} makes a learner's say overflow. Lower it.")
        if isinstance(self, ClassifierMixin) and verdicts.says.max() > _LARGEST_EXPONENT:
            message = "Sample weights have reached infinite values, and were capped. Lower the learning rate."
            warnings.warn(message, UserWarning, stacklevel=2)
        n_useful = len(verdicts.says) - int(verdicts.says[-1] == 0)
        if not n_useful and isinstance(self, ClassifierMixin):
            raise UselessLearnerError(
                f"The first learner's error of {verdicts.errors[0]:.3g} is as bad as or worse than random, "
                "so the ensemble cannot be fitted."
            )
        self.estimator_weights_, self.estimator_errors_ = (
            np.zeros(self.n_estimators),
            np.ones(self.n_estimators),
        )
        self.estimator_weights_[:n_useful] = verdicts.says[:n_useful]
        self.estimator_errors_[:n_useful] = verdicts.errors[:n_useful]
        return max(n_useful, 1)
