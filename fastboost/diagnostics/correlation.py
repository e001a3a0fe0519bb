"""How alike the errors of an ensemble's members are, and so how much of them averaging removes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from ..combining.members import answer, blamed, spread
from ..combining.scoring import as_targets
from ..devices import CPU
from ..inputs.for_members import is_frame
from ..inputs.targets import read_labels, read_targets
from ..sklearn_adapter import take_columns


class MemberCorrelation(NamedTuple):
    """Of the errors of n members. `variance_reduction` is `(1 - mean) * (1 - 1 / n)`."""

    matrix: np.ndarray  # (n, n); NaN for a member whose error is constant
    mean: float  # the mean covariance of two members, over the mean variance
    variance_reduction: float  # the share of a member's error variance that their plain mean is rid of
    most_reduction: float  # the same for endlessly many such members: 1 - mean


def member_correlation(members: Any, X: Any, y: Any) -> MemberCorrelation:
    """The correlation of members' errors, on rows that they were not fitted on.

    A classifier's error is its probabilities, or its vote, less the true class as a one-hot row.

    Parameters
    ----------
    members : fitted ensemble, or sequence of fitted estimators or of their predictions
        An ensemble stands for its members. Predictions are values shaped as y is, or probabilities or
        one-hot votes with a column for each of y's sorted labels.
    X : array, sparse matrix, DataFrame or None
        None if `members` are predictions.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)

    Returns
    -------
    MemberCorrelation
    """
    if X is None:
        try:
            predictions = np.array(np.asarray(members).T if is_frame(members) else members, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Without X, members must be arrays of values or probabilities: {error}"
            ) from None
        errors = _errors_of_predictions(predictions, y)
    elif hasattr(members, "fit"):
        errors = _errors_within(members, X, y)
    else:
        errors = _errors_of_models([(member, X) for member in members], y, None)
    if (n := len(errors)) < 2:
        raise ValueError(f"A correlation needs two or more members, not {n}.")
    if len(broken := np.flatnonzero(~np.isfinite(errors.reshape(n, -1)).all(axis=1))):
        raise ValueError(f"Member {broken[0]} predicts NaN or infinity.")
    errors -= errors.mean(axis=1, keepdims=True)
    flat = errors.reshape(n, -1)
    products = flat @ flat.T
    if not (total := products.trace()):
        raise ValueError("No member's error varies between rows, so there is no correlation.")
    sizes, mean = np.sqrt(products.diagonal()), float((products.sum() / total - 1) / (n - 1))
    with np.errstate(invalid="ignore"):
        matrix = (products / np.outer(sizes, sizes)).clip(-1, 1)
    return MemberCorrelation(matrix, mean, (1 - mean) * (1 - 1 / n), 1 - mean)


def _errors_of_predictions(predictions: np.ndarray, y: Any) -> np.ndarray:
    if predictions.ndim == 3 and np.ndim(y) == 1 and predictions.shape[2] > 1:
        classes, numbers = read_labels(y, len(y), CPU, "y")
        targets = as_targets(numbers, classes)
    else:
        targets = read_targets(y, len(y), CPU, "y").T
        predictions = predictions[..., None] if predictions.ndim == 2 else predictions
    if predictions.shape[1:] != targets.shape:
        raise ValueError(f"y asks for predictions of shape {targets.shape}, not {predictions.shape[1:]}.")
    return predictions - targets


def _errors_within(ensemble: Any, X: Any, y: Any) -> np.ndarray:
    check_is_fitted(ensemble)
    if hasattr(ensemble, "_member_answers"):  # its members do not take X as it is
        answers, classes = ensemble._member_answers(X), getattr(ensemble, "classes_", None)
        return _errors_of_answers(answers, [] if classes is None else [classes.tolist()] * len(answers), y)
    divides_y = type(ensemble).__module__ in ("sklearn.multiclass", "sklearn.multioutput")
    if divides_y or hasattr(ensemble, "staged_predict") or not hasattr(ensemble, "estimators_"):
        raise ValueError(f"{type(ensemble).__name__} does not average estimators_. Pass a list of models.")
    validate_data(ensemble, X, reset=False, skip_check_array=True)
    members = [
        one for entry in ensemble.estimators_ for one in (entry if isinstance(entry, list) else [entry])
    ]
    has_names = [hasattr(model, "feature_names_in_") for model in (ensemble, *members)]
    if has_names[0] and not any(has_names[1:]):
        X = np.asarray(X)  # as they were fitted
    features = getattr(ensemble, "estimators_features_", [None] * len(members))
    parts = (X if columns is None else take_columns(X, np.array(columns)) for columns in features)
    return _errors_of_models(zip(members, parts, strict=True), y, getattr(ensemble, "classes_", None))


def _errors_of_models(pairs: Any, y: Any, classes: np.ndarray | None) -> np.ndarray:
    """`pairs` are of a model and its X. Given `classes`, the models are the members of an ensemble."""
    answers, labels = [], []
    for number, (model, X) in enumerate(pairs):
        with blamed(str(number), "in predict"):
            if not is_classifier(model):
                answers.append(answer(model, X, "predict"))
            elif classes is not None:
                answers.append(answer(model, X, "shares", classes))
                labels.append(classes.tolist())
            else:
                answers.append(answer(FrozenEstimator(model), X, "shares", model.classes_))
                labels.append(model.classes_.tolist())
    return _errors_of_answers(answers, labels, y)


def _errors_of_answers(answers: list[np.ndarray], labels: list[list[Any]], y: Any) -> np.ndarray:
    """`labels` are those of the columns of each answer that has any."""
    if not labels:
        return _errors_of_predictions(np.array(answers), y) if answers else np.empty(0)
    if len(labels) < len(answers):
        raise ValueError("The members must all be classifiers, or all be regressors.")
    true_labels, numbers = read_labels(y, len(answers[0]), CPU, "y")
    known = list(dict.fromkeys(label for own in labels for label in own))
    if set(known).isdisjoint(true_labels.tolist()):
        raise ValueError(f"The members know {known[:5]}, but y holds {true_labels[:5].tolist()}.")
    column = {label: number for number, label in enumerate(dict.fromkeys(known + true_labels.tolist()))}

    def lined_up(shares: np.ndarray, own: list[Any]) -> np.ndarray:
        return spread(shares, [column[label] for label in own], len(column), 0.0)

    targets = lined_up(as_targets(numbers, true_labels), true_labels.tolist())
    return np.array(list(map(lined_up, answers, labels))) - targets
