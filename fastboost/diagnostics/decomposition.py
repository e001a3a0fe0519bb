"""A model's expected loss, split into bias and variance."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import check_scalar, indexable

from ..combining.classes import weighing_numbers
from ..combining.engine import Job, Member, fit_jobs
from ..combining.members import answer, blamed
from ..combining.pooling import mean_of, one_hot
from ..devices import CPU
from ..fitting import member_seeds
from ..inputs.targets import read_labels, read_targets
from ..sklearn_adapter import seed_everything
from ..threads import share_of, sharing

_FITS_AT_ONCE = 16  # bounds the models in memory


class BiasVariance(NamedTuple):
    """Means over the test rows. `loss` is `bias + net_variance`.

    The main prediction is the fits' mean or commonest label. `bias` is its loss, the noise of y included.
    `variance` is the fits' loss against it. For squared error `net_variance` is the same; for 0-1 loss it
    is less, because where the main prediction is wrong, a fit that departs from it loses nothing or gains.
    """

    loss: float
    bias: float
    variance: float
    net_variance: float


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    n_rounds: int = 50,
    train_size: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> BiasVariance:
    """Refit a model on resampled rows, and split its test loss: 0-1 for a classifier, else squared error.

    Parameters
    ----------
    estimator : estimator
        Cloned and seeded anew for each round.
    X, y : the rows to draw from
    X_test, y_test : the rows to judge on
        Several targets' squared errors are averaged.
    n_rounds : int, default=50
    train_size : int, float or None, default=None
        The number or share of rows that a round draws without replacement. None is a bootstrap sample,
        whose repeated rows mislead a model that counts neighbours or holds rows out.
    n_jobs : int or None, default=None
        None is every core for fastboost's models, and one job for others.
    random_state : int, RandomState or None, default=None

    Returns
    -------
    BiasVariance
    """
    check_scalar(n_rounds, "n_rounds", Integral, min_val=2)
    (X, y), (X_test, y_test), classes = indexable(X, y), indexable(X_test, y_test), None
    if is_classifier(estimator):
        classes, y = read_labels(y, len(y), CPU, "y")
        y, truth = y.astype(np.intp), _numbers_among(classes, y_test)
    else:
        y, truth = read_targets(y, len(y), CPU, "y").T, read_targets(y_test, len(y_test), CPU, "y_test").T
        if y.shape[1] != truth.shape[1]:
            raise ValueError(f"y has {y.shape[1]} columns, but y_test has {truth.shape[1]}.")
        y = y[:, 0] if y.shape[1] == 1 else y
    n_drawn, estimator = _count_rows(train_size, len(y)), weighing_numbers(estimator, classes)

    def job(number: int, seed: int) -> Job:
        member = Member(f"round {number}", clone(estimator), classes=classes)
        seed_everything(member.estimator, seed)
        return Job(member, np.sort(np.random.default_rng(seed).choice(len(y), n_drawn, train_size is None)))

    def ask(number: int, model: Any) -> np.ndarray:
        with blamed(f"round {number}", "in predict"), sharing(share_of(n_jobs)):
            if classes is not None:
                return answer(model, X_test, "votes", classes).argmax(axis=1)
            if not np.isfinite(values := answer(model, X_test, "predict")).all():
                raise ValueError("It predicts NaN or infinity.")
            return values

    rounds, predictions = list(enumerate(member_seeds(random_state, range(n_rounds)).tolist())), []
    for start in range(0, n_rounds, _FITS_AT_ONCE):
        (outcomes,) = fit_jobs([[job(*one) for one in rounds[start : start + _FITS_AT_ONCE]]], X, y, n_jobs)
        predictions += [ask(number, outcome.model) for number, outcome in enumerate(outcomes, start)]
    if classes is None:
        return _of_squared_error(np.reshape(predictions, (n_rounds, *truth.shape)), truth)
    return _of_zero_one(np.array(predictions, np.intp), truth, len(classes))


def _count_rows(train_size: Any, n_rows: int) -> int:
    if train_size is None:
        return n_rows
    check_scalar(train_size, "train_size", Real)
    n_drawn = int(train_size if isinstance(train_size, Integral) else round(train_size * n_rows))
    if not 0 < n_drawn <= n_rows:
        raise ValueError(f"train_size={train_size} asks for {n_drawn} of {n_rows} rows.")
    return n_drawn


def _numbers_among(classes: np.ndarray, y_test: Any) -> np.ndarray:
    """A label that training lacks is -1, which every fit gets wrong."""
    labels, numbers = read_labels(y_test, len(y_test), CPU, "y_test")
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    if number_of.keys().isdisjoint(labels.tolist()):
        raise ValueError(f"y and y_test share no label: {classes[:5].tolist()} and {labels[:5].tolist()}.")
    return np.array([number_of.get(label, -1) for label in labels.tolist()])[numbers]


def _of_squared_error(predictions: np.ndarray, truth: np.ndarray) -> BiasVariance:
    main = mean_of(predictions)
    bias, variance = float(np.square(main - truth).mean()), float(np.square(predictions - main).mean())
    return BiasVariance(bias + variance, bias, variance, variance)


def _of_zero_one(predictions: np.ndarray, truth: np.ndarray, n_classes: int) -> BiasVariance:
    main = mean_of(one_hot(numbers, n_classes) for numbers in predictions).argmax(axis=1)
    loss, bias = float((predictions != truth).mean()), float((main != truth).mean())
    return BiasVariance(loss, bias, float((predictions != main).mean()), loss - bias)
