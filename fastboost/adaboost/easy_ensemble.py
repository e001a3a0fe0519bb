"""EasyEnsemble: AdaBoost on each of several balanced undersamples."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import ensemble
from sklearn.base import ClassifierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import Table

from ..answering import Scored, answer
from ..bagging.of_any import answers, class_shares
from ..devices import CPU, Backend, returned_like, running, to_host
from ..fitting import draw_seed, member_seeds, store_parameters
from ..inputs.for_members import as_given
from ..inputs.targets import read_labels, require_one_output
from ..member_devices import inherit_device, placed_member
from ..parameters import easy_ensemble_parameters
from ..progress.tasks import Progress, Reporting, reported
from ..sklearn_adapter import check_parameters
from ..threads import recent_thread_count
from ..trees.docstrings import LABELS, documented
from ..trees.members import members_to_add
from ..trees.outputs import as_labels, as_logarithms
from ..trees.templates import as_our_tree
from ..trees.training import learn_rows, read_examples
from .bags import Bag, Outcomes, fit_any, fit_trees, member_scores, needs_scale
from .calibration import N_FOLDS, calibrate, folds, prior_shift
from .estimators import AdaBoostClassifier
from .undersampling import DrawnRows, plan_undersampling

_PARAMETERS = {
    "estimator": ("estimator or None", "What is fitted to each bag. None is `AdaBoostClassifier()`."),
    "sampling_strategy": (
        'float, dict, callable, "auto", "majority", "not minority", "not majority" or "all"',
        "The minority's size over the majority's; sizes by label; a function of y that gives them; "
        "or which classes are cut to the minority's size.",
    ),
    "replacement": ("bool", "Whether those classes' rows are drawn with replacement."),
    "correct_prior": ("bool", "Whether `predict_proba` speaks of the real class balance, or of the bags'."),
    "n_jobs": (
        "int or None",
        "Threads for boosted trees, where None is every core; joblib's jobs for other members.",
    ),
}
_ATTRIBUTES = """\
estimator_ : Pipeline
    A member whose classifier is not fitted.
estimators_ : list of Pipeline
    The steps "sampler", which records a bag, and "classifier", whose classes are positions in `classes_`.
estimators_samples_, estimators_features_ : list of ndarray
    The rows and the columns that each member saw.
"""
_NO_PARAMETERS: dict[str, dict[str, Any]] = {"predict": {}, "predict_proba": {}}


def _members_decide(easy: Any) -> bool:
    return easy.estimator is None or hasattr(easy.estimator, "decision_function")


@documented(_PARAMETERS, LABELS + _ATTRIBUTES)
@easy_ensemble_parameters
class EasyEnsembleClassifier(Scored, Reporting, ClassifierMixin, ensemble.BaseEnsemble):
    """EasyEnsemble (Liu, Wu and Zhou, 2009): a swap-in for imbalanced-learn's class of this name."""

    classes_: np.ndarray
    estimators_: list[Any]
    _boosts: bool
    _calibration: Any

    def __init__(
        self,
        n_estimators: int = 10,
        estimator: Any = None,
        *,
        warm_start: bool = False,
        sampling_strategy: Any = "auto",
        replacement: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        correct_prior: bool = True,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the members. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Anything that the members take. The default takes NaN and categories.
        y : array-like of shape (n_samples,)
            Labels.

        Returns
        -------
        self
        """
        check_parameters(self)
        with reported(self, X, y) as (draft, progress):
            draft._fit(X, y, progress)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row at the bags' class balance, (n_samples,)."""
        return as_labels(self._balanced_shares(X), self.classes_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n_samples, n_classes): at the real class balance if `correct_prior`, else the members' mean."""
        check_is_fitted(self)
        if self._calibration is None:
            return self._balanced_shares(X)
        return returned_like(np.exp(self._calibrated(X)), X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`."""
        check_is_fitted(self)
        if self._calibration is None:
            return as_logarithms(self._balanced_shares(X))
        return returned_like(self._calibrated(X), X)

    @available_if(_members_decide)
    def decision_function(self, X: Any) -> np.ndarray:
        """The members' mean scores, at the bags' class balance."""
        check_is_fitted(self)
        if self._boosts:
            return self._classifiers()[0]._decisions(self._mean_vote(X, Link.RAW))
        return self._mean(X, lambda member, X: member.decision_function(X))

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew, ascending and with their repeats."""
        return [member[0].sample_indices_ for member in self.estimators_]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """Each member takes all the columns."""
        return [np.arange(self.n_features_in_) for _ in self.estimators_]

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the members' own, if they have them."""
        check_is_fitted(self)
        total: Any = sum(member.feature_importances_ for member in self._classifiers())
        return total / (total.sum() or 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        member = AdaBoostClassifier() if self.estimator is None else self.estimator
        if hasattr(member, "__sklearn_tags__"):
            own = get_tags(_as_ours(member)).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = own.allow_nan, own.sparse
        return tags

    def _classifiers(self) -> list[Any]:
        return [member.steps[-1][1] for member in self.estimators_]

    def _balanced_shares(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self._boosts:
            return self._mean_vote(X, self._classifiers()[0]._link())
        return self._mean(X, lambda member, X: class_shares(member, X, self.n_classes_, _NO_PARAMETERS))

    def _calibrated(self, X: Any) -> np.ndarray:
        """The log probabilities, on the host."""
        if self._boosts:
            scores = self._mean_vote(X, Link.RAW)
        elif needs_scale(self.estimator_[-1]):
            scores = self._mean(X, member_scores)
        else:
            scores = as_logarithms(self._balanced_shares(X))
        return self._calibration.log_shares(to_host(scores))

    def _mean(self, X: Any, ask: Callable[[Any, Any], Any]) -> Any:
        pairs: list[Any] = [(member, None) for member in self._classifiers()]
        total = sum(answers(ask, pairs, as_given(self, X), self.n_jobs))
        return returned_like(np.divide(total, len(pairs)), X)

    def _mean_vote(self, X: Any, link: Link) -> Any:
        """Of trees, X is read once for all the members of one fit."""
        members = self._classifiers()
        each = [member._fitted_learners().trees() for member in members]
        if not all(each):
            return self._mean(X, lambda member, rows: member._vote(rows, link))

        def ask(backend: Backend, table: Table, n_threads: int) -> Any:
            tables, total = {each[0].schema: backend.put_table(table)}, 0
            for member, trees in zip(members, each, strict=True):
                if trees.schema not in tables:
                    tables[trees.schema] = backend.put_table(trees.schema.table(X, self, backend))
                total += member._together().scores(backend, tables[trees.schema], n_threads, link)
            return total / len(members)

        return answer(each[0].schema, self, X, ask)

    def _fit(self, X: Any, y: Any, progress: Progress) -> None:
        earlier = vars(self).get("estimators_", []) if self.warm_start else []
        template, tree = self._choose_member(X, bool(earlier))
        if tree is None:
            self._fit_bags(template, None, as_given(self, X, reset=not earlier), y, earlier, CPU, progress)
            return
        if earlier:
            validate_data(self, X, reset=False, skip_check_array=True)
        with running(tree, X) as backend:
            self._fit_bags(template, tree, X, y, earlier, backend, progress)

    def _fit_bags(
        self,
        template: Any,
        tree: Any,
        X: Any,
        y: Any,
        earlier: list[Any],
        backend: Backend,
        progress: Progress,
    ) -> None:
        numbers = members_to_add(len(earlier), self.n_estimators)
        if tree is not None:
            examples = read_examples(self, X, y, None, backend)
            require_one_output(examples.y)
            classes, positions = examples.classes[0], to_host(examples.y[0])
        if earlier or tree is None:
            n_rows = X.shape[0] if tree is None else len(positions)
            classes, positions = read_labels(y, n_rows, CPU, "y", self.classes_ if earlier else None)
        self.classes_, self.n_classes_ = classes, len(classes)
        plan = plan_undersampling(self.sampling_strategy, classes, positions, bool(self.replacement))
        if not numbers:
            return
        seed = draw_seed(self.random_state)
        bags = [Bag(plan, one) for one in member_seeds(seed, numbers).tolist()]
        if self.correct_prior and needs_scale(template):
            seeds = member_seeds(seed ^ 1, range(N_FOLDS)).tolist()
            bags[:0] = [
                Bag(rest, one, held) for (rest, held), one in zip(folds(plan, seed), seeds, strict=False)
            ]
        self.estimator_, outcomes = _pipeline(Bag(plan, seed), clone(template)), Outcomes(bags, progress)

        @functools.cache
        def calibration() -> Any:
            if held := [bag.held for bag in bags if bag.held is not None]:
                return calibrate(np.concatenate(outcomes.scores()), positions[np.concatenate(held)], plan)
            return prior_shift(plan) if self.correct_prior else None

        def keep(easy: EasyEnsembleClassifier, n_new: int) -> None:
            easy.estimators_ = earlier + [_pipeline(*pair) for pair in outcomes.members(n_new)]
            easy._calibration = calibration()

        progress.expect(len(numbers), "member", keep)
        if tree is None:
            fit_any(template, X, positions, outcomes, self.n_jobs)
        else:
            training = learn_rows(
                examples._replace(classes=[np.arange(len(classes))]), tree.categorical_features
            )
            fit_trees(template, tree, training, outcomes, recent_thread_count(self.n_jobs))
        keep(self, progress.n_done if progress.has_stopped else len(numbers))

    def _choose_member(self, X: Any, is_warm: bool) -> tuple[Any, Any]:
        """What each member is a copy of, and its learner if it boosts trees."""
        member = AdaBoostClassifier() if self.estimator is None else _as_ours(self.estimator)
        boosts = isinstance(member, AdaBoostClassifier)
        if is_warm and boosts != self._boosts:
            raise ValueError("A warm start cannot mix AdaBoost with other members.")
        if not isinstance(self.categorical_features, str):
            if not hasattr(member, "categorical_features"):
                raise ValueError(f"categorical_features was given, but {type(member).__name__} takes none.")
            member.categorical_features = self.categorical_features
        self._boosts, template = boosts, clone(member)
        if type(member) is AdaBoostClassifier:
            check_parameters(template)
            inherit_device(template, self.device)
            if (tree := template._choose_learner()) is not None:
                return template, tree
        return placed_member(self, template, X), None


def _pipeline(bag: Bag, member: Any) -> Pipeline:
    return Pipeline([("sampler", DrawnRows(bag.undersampling, bag.seed)), ("classifier", member)])


def _as_ours(estimator: Any) -> Any:
    """A copy. scikit-learn's AdaBoost and trees become ours."""
    if type(estimator) is ensemble.AdaBoostClassifier:
        return AdaBoostClassifier(**estimator.get_params(deep=False))
    return as_our_tree(estimator) or clone(estimator)
