"""GASEN (Zhou, Wu and Tang, 2002): a bag that keeps the members whose evolved weight is above average."""

import contextlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import differential_evolution
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_scalar, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from ..devices import CPU
from ..fitting import draw_seed, member_seeds, store_parameters
from ..inputs.targets import read_labels, read_targets, read_weights, require_one_output
from ..process_state import one_blas_thread, own_warning_filters
from ..progress.tasks import Progress, Reporting, reported
from ..sklearn_adapter import count_rows, seed_everything
from ..threads import share_of, sharing
from .classes import weighing_numbers
from .engine import Job, Member, fit_jobs
from .members import answer, blamed
from .pooling import mean_of, winners
from .scoring import as_targets

_NETWORK = {"hidden_layer_sizes": (20,), "solver": "lbfgs", "max_iter": 100, "alpha": 0.1}
_MOST_JUDGING_ROWS = 20_000  # ample for one weight a member
_POPULATION = 100
_LEAST_GENE = 1e-9  # so that every judging row has some weight
_SECTIONS = """

    Parameters
    ----------
    estimator : estimator or None, default=None
        What is fitted to each bootstrap sample. None is a network of 20 hidden units on standardised data.
    n_estimators : int, default=20
        The members fitted, before any is dropped.
    n_generations : int, default=100
        The most generations of the evolution.
    n_jobs : int or None, default=None
        None is every core for fastboost's members, and one job for others.
    random_state : int, RandomState or None, default=None
        Seeds the samples, the members and the evolution.
    verbose : int, default=0
        Above 0, show a bar with the time left.

    Attributes
    ----------
    weights_ : ndarray of shape (n_estimators,)
        The evolved weights, which sum to 1. They only select: the members kept count equally.
    support_ : ndarray of shape (n_estimators,)
        True for the members kept, whose weight is over `1 / n_estimators`.
    estimators_ : list
        The members kept. A classifier's predict positions in `classes_`.
    """


def out_of_bag_error(weights: np.ndarray, residuals: np.ndarray, is_absent: np.ndarray) -> np.ndarray:
    """For each row of `weights`, the squared error when a row is predicted by the members that lack it.

    `residuals` is (n_outputs, n_members, n_rows), and zero where `is_absent`, (n_members, n_rows), is.
    """
    squares = np.zeros((len(weights), is_absent.shape[1]))
    for output in residuals:
        squares += np.square(weights @ output)
    return (squares / np.square(weights @ is_absent)).mean(axis=1)


def evolve_weights(
    residuals: np.ndarray, is_absent: np.ndarray, n_generations: int, rng: np.random.Generator
) -> np.ndarray:
    n_members = len(is_absent)
    population = rng.uniform(_LEAST_GENE, 1, (_POPULATION, n_members))
    population[0] = 0.5  # plain bagging is the one to beat
    genes = differential_evolution(
        lambda genes: out_of_bag_error(genes.T, residuals, is_absent),
        [(_LEAST_GENE, 1)] * n_members,
        maxiter=n_generations,
        init=population,
        tol=1e-4,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=rng,
    ).x
    return genes / genes.sum()


@contextlib.contextmanager
def _small_networks() -> Iterator[None]:
    """They stop early on purpose, and take turns at two BLAS libraries, whose idle threads would spin."""
    with own_warning_filters(action="ignore", category=ConvergenceWarning), one_blas_thread():
        yield


class _GASEN(Reporting, MetaEstimatorMixin, BaseEstimator):
    estimator: Any
    n_estimators: int
    n_generations: int
    n_jobs: int | None
    random_state: Any
    _method: str
    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 20,
        n_generations: int = 100,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the members and select among them. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            Anything that the members take. The default network takes dense, finite numbers.
        y : array-like of shape (n_samples,)
            Labels or targets.
        **fit_params : dict
            Each bag is resampled by `sample_weight`, which also weighs the rows' errors. Any other
            parameter goes to each member's `fit`.

        Returns
        -------
        self
        """
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        check_scalar(self.n_generations, "n_generations", Integral, min_val=1)
        kind = get_tags(self).estimator_type
        if get_tags(self._template()).estimator_type not in (kind, None):
            raise ValueError(f"estimator must be a {kind}, but it is {self.estimator!r}.")
        with (
            reported(self, X, y, fit_params.get("sample_weight")) as (draft, progress),
            _small_networks() if self.estimator is None else contextlib.nullcontext(),
        ):
            draft._fit(X, y, progress, **fit_params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is not None:
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        if isinstance(self, ClassifierMixin):
            return make_pipeline(StandardScaler(), MLPClassifier(**_NETWORK))
        network = make_pipeline(StandardScaler(), MLPRegressor(**_NETWORK))
        return TransformedTargetRegressor(network, transformer=StandardScaler())

    def _read(self, X: Any, reset: bool) -> Any:
        if self.estimator is None:
            return validate_data(self, X, reset=reset, dtype=np.float64, order="C")
        (X,) = indexable(X)
        if reset or len(getattr(X, "shape", ())) > 1:  # anything else is for the members to judge
            validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _fit(
        self, X: Any, y: Any, progress: Progress, /, sample_weight: Any = None, **parameters: Any
    ) -> None:
        X = self._read(X, reset=True)
        n_rows, classes = count_rows(X), None
        if isinstance(self, ClassifierMixin):
            classes, y = read_labels(y, n_rows, CPU, "y")
            self.classes_, y = classes, y.astype(np.intp)
        else:
            require_one_output(targets := read_targets(y, n_rows, CPU, "y"))
            y = targets[0]
        weight = read_weights(1.0 if sample_weight is None else sample_weight, n_rows, CPU, "sample_weight")
        present, weight = np.flatnonzero(weight).astype(np.int32), weight / weight.max()
        are_unequal = np.ptp(weight[present]) > 0
        seed, template = draw_seed(self.random_state), weighing_numbers(self._template(), classes)
        rng = np.random.default_rng(seed)
        judges, jobs, masks = np.sort(rng.permutation(present)[:_MOST_JUDGING_ROWS]), [], []
        for number, member_seed in enumerate(member_seeds(seed, range(self.n_estimators)).tolist()):
            member = Member(f"bag {number}", clone(template), self._method, classes, parameters)
            seed_everything(member.estimator, member_seed)
            rows = np.sort(rng.choice(present, len(present)))
            masks.append(np.bincount(rows, minlength=n_rows)[judges] == 0)
            if are_unequal:  # within the bag, or a heavy row would be in every one and never judge
                rows = np.sort(rng.choice(rows, len(rows), p=weight[rows] / weight[rows].sum()))
            jobs.append(Job(member, rows, judges[masks[-1]] if masks[-1].any() else None))
        progress.expect(len(jobs), "member")
        (outcomes,) = fit_jobs([jobs], X, y, self.n_jobs, progress=progress)
        outcomes = [outcome for outcome in outcomes if outcome is not None]  # a stop leaves the first
        targets = as_targets(y[judges], classes).reshape(len(judges), -1)
        predictions = [one.predictions for one in outcomes]
        self.weights_ = self._weigh(
            predictions, targets, weight[judges], np.array(masks[: len(outcomes)]), rng
        )
        self.support_ = (self.weights_ > 1 / len(outcomes)) | (self.weights_ == self.weights_.max())
        self.estimators_ = [outcomes[number].model for number in np.flatnonzero(self.support_)]

    def _weigh(
        self, predictions: list[Any], targets: np.ndarray, weight: np.ndarray, is_absent: np.ndarray, rng: Any
    ) -> np.ndarray:
        is_judged = is_absent.any(axis=0)
        if not is_judged.any():
            return np.full(len(is_absent), 1 / len(is_absent))
        targets, is_absent = targets[is_judged], is_absent[:, is_judged]
        residuals = np.zeros((targets.shape[1], *is_absent.shape))
        for number in np.flatnonzero(is_absent.any(axis=1)):
            rows, predicted = is_absent[number], predictions[number]
            if not np.isfinite(predicted).all():
                raise ValueError(f"Member 'bag {number}' predicts NaN or infinity.")
            residuals[:, number, rows] = (predicted.reshape(len(predicted), -1) - targets[rows]).T
        residuals *= np.sqrt(weight[is_judged])
        return evolve_weights(residuals, is_absent.astype(np.float64), self.n_generations, rng)

    def _mean(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._read(X, reset=False)

        def ask(number: int, member: Any) -> np.ndarray:
            with blamed(f"bag {number}", "in predict"):
                return answer(member, X, self._method, getattr(self, "classes_", None))

        numbers = [number for number, is_kept in enumerate(self.support_) if is_kept]
        with sharing(share_of(self.n_jobs)):
            return mean_of(map(ask, numbers, self.estimators_))


class GASENClassifier(ClassifierMixin, _GASEN):
    """Bagged classifiers, thinned by evolving weights against their out-of-bag Brier score."""

    __doc__ = f"{__doc__}{_SECTIONS}"
    __init__ = _GASEN.__init__
    _method = "shares"

    def predict_proba(self, X: Any) -> np.ndarray:
        """The kept members' mean probabilities or, if they have none, votes: (n_samples, n_classes)."""
        return self._mean(X)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row, (n_samples,)."""
        return winners(self._mean(X), self.classes_)


class GASENRegressor(RegressorMixin, _GASEN):
    """Bagged regressors, thinned by evolving weights against their out-of-bag squared error."""

    __doc__ = f"{__doc__}{_SECTIONS}"
    __init__ = _GASEN.__init__
    _method = "predict"

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the kept members, (n_samples,)."""
        return self._mean(X)
