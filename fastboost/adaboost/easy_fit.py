"""EasyEnsemble's fit: it chooses the member, plans the bags, and calibrates what they give."""

import functools
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import validate_data

from ..combining.classes import weighing_numbers
from ..devices import CPU, Backend, running, to_host
from ..fitting import draw_seed, member_seeds
from ..inputs.for_members import as_given
from ..inputs.targets import read_labels, require_one_output
from ..member_devices import inherit_device, placed_member
from ..progress.tasks import Progress
from ..sklearn_adapter import check_parameters
from ..threads import recent_thread_count
from ..trees.members import members_to_add
from ..trees.templates import as_our_tree
from ..trees.training import learn_rows, read_examples
from .bags import Bag, Outcomes, fit_any, fit_trees, needs_scale
from .calibration import N_FOLDS, calibrate, folds, prior_shift
from .estimators import AdaBoostClassifier
from .undersampling import DrawnRows, plan_undersampling


def fit_easy(easy: Any, X: Any, y: Any, progress: Progress) -> None:
    earlier = vars(easy).get("estimators_", []) if easy.warm_start else []
    template, tree = _choose_member(easy, X, bool(earlier))
    if tree is None:
        _fit_bags(easy, template, None, as_given(easy, X, reset=not earlier), y, earlier, CPU, progress)
        return
    if earlier:
        validate_data(easy, X, reset=False, skip_check_array=True)
    with running(tree, X) as backend:
        _fit_bags(easy, template, tree, X, y, earlier, backend, progress)


def _fit_bags(
    easy: Any,
    template: Any,
    tree: Any,
    X: Any,
    y: Any,
    earlier: list[Any],
    backend: Backend,
    progress: Progress,
) -> None:
    numbers = members_to_add(len(earlier), easy.n_estimators)
    if tree is not None:
        examples = read_examples(easy, X, y, None, backend)
        require_one_output(examples.y)
        classes, positions = examples.classes[0], to_host(examples.y[0])
    if earlier or tree is None:
        n_rows = X.shape[0] if tree is None else len(positions)
        classes, positions = read_labels(y, n_rows, CPU, "y", easy.classes_ if earlier else None)
    easy.classes_, easy.n_classes_ = classes, len(classes)
    plan = plan_undersampling(easy.sampling_strategy, classes, positions, bool(easy.replacement))
    if not numbers:
        return
    seed = draw_seed(easy.random_state)
    if (rekeyed := weighing_numbers(template, classes, prefers_numbers=True)) is not template:
        template, tree = rekeyed, None if tree is None else rekeyed._choose_learner()
    bags = [Bag(plan, one) for one in member_seeds(seed, numbers).tolist()]
    if easy.correct_prior and needs_scale(template):
        seeds = member_seeds(seed ^ 1, range(N_FOLDS)).tolist()
        bags[:0] = [Bag(rest, one, held) for (rest, held), one in zip(folds(plan, seed), seeds, strict=False)]
    easy.estimator_, outcomes = _pipeline(Bag(plan, seed), clone(template)), Outcomes(bags, progress)

    @functools.cache
    def calibration() -> Any:
        if held := [bag.held for bag in bags if bag.held is not None]:
            return calibrate(np.concatenate(outcomes.scores()), positions[np.concatenate(held)], plan)
        return prior_shift(plan) if easy.correct_prior else None

    def keep(owner: Any, n_new: int) -> None:
        owner.estimators_ = earlier + [_pipeline(*pair) for pair in outcomes.members(n_new)]
        owner._calibration = calibration()

    progress.expect(len(numbers), "member", keep)
    if tree is None:
        fit_any(template, X, positions, outcomes, easy.n_jobs)
    else:
        training = learn_rows(examples._replace(classes=[np.arange(len(classes))]), tree.categorical_features)
        fit_trees(template, tree, training, outcomes, recent_thread_count(easy.n_jobs))
    keep(easy, progress.n_done if progress.has_stopped else len(numbers))


def _choose_member(easy: Any, X: Any, is_warm: bool) -> tuple[Any, Any]:
    """What each member is a copy of, and its learner if it boosts trees."""
    member = AdaBoostClassifier() if easy.estimator is None else as_ours(easy.estimator)
    boosts = isinstance(member, AdaBoostClassifier)
    if is_warm and boosts != easy._boosts:
        raise ValueError("A warm start cannot mix AdaBoost with other members.")
    if not isinstance(easy.categorical_features, str):
        if not hasattr(member, "categorical_features"):
            raise ValueError(f"categorical_features was given, but {type(member).__name__} takes none.")
        member.categorical_features = easy.categorical_features
    easy._boosts, template = boosts, clone(member)
    if type(member) is AdaBoostClassifier:
        check_parameters(template)
        inherit_device(template, easy.device)
        if (tree := template._choose_learner()) is not None:
            return template, tree
    return placed_member(easy, template, X), None


def _pipeline(bag: Bag, member: Any) -> Pipeline:
    return Pipeline([("sampler", DrawnRows(bag.undersampling, bag.seed)), ("classifier", member)])


def as_ours(estimator: Any) -> Any:
    """A copy. scikit-learn's AdaBoost and trees become ours."""
    if type(estimator) is ensemble.AdaBoostClassifier:
        return AdaBoostClassifier(**estimator.get_params(deep=False))
    return as_our_tree(estimator) or clone(estimator)
