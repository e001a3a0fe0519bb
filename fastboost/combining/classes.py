"""What a member learns in place of labels: class numbers, of which a fold may lack some."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

_PASSED_ON = {
    "predict_proba",
    "decision_function",
    "n_features_in_",
    "feature_names_in_",
    "feature_importances_",
}
_FOR_TWO_CLASSES = {  # XGBoost's and LightGBM's objectives that refuse two
    "multi:softprob": "binary:logistic",
    "multi:softmax": "binary:logistic",
    "multiclass": "binary",
    "multiclassova": "binary",
}


class Renumbered(ClassifierMixin, BaseEstimator):
    """Holds a classifier that refuses a gap among its class numbers. It is fitted in place."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: np.ndarray, **parameters: Any) -> Self:
        self.classes_, numbers = np.unique(y, return_inverse=True)
        self.estimator.fit(X, numbers, **parameters)
        return self

    def predict(self, X: Any, **parameters: Any) -> np.ndarray:
        return self.classes_[self.estimator.predict(X, **parameters)]

    def __getattr__(self, name: str) -> Any:
        if name not in _PASSED_ON:
            raise AttributeError(name)
        return getattr(self.estimator, name)


def speaks_labels(member: Any) -> bool:
    """Whether it rests on a model that was fitted elsewhere, and so never learned class numbers."""
    return any(isinstance(part, FrozenEstimator) for part in _deciding_parts(member))


def reads_as_numbers(class_weight: dict[Any, float], classes: np.ndarray) -> bool:
    """In a bag, keys are class numbers if they can be, as in scikit-learn's. They may be meant as labels."""
    label_of = dict(enumerate(classes.tolist()))
    if not class_weight.keys() <= label_of.keys():
        return False
    weighed = {label_of[key]: weight for key, weight in class_weight.items()}
    if class_weight.keys() <= set(label_of.values()) and weighed != class_weight:
        message = (
            f"The member's class_weight={class_weight} is read by position in classes_, so it weighs the "
            f"labels {weighed}. To weigh by label, give every label a weight."
        )
        warnings.warn(message, UserWarning, stacklevel=2)
    return True


def weighing_numbers(estimator: Any, classes: np.ndarray | None, prefers_numbers: bool = False) -> Any:
    """A `class_weight` keyed by label is keyed anew, in a copy."""
    if classes is None or speaks_labels(estimator):
        return estimator
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    changes = {
        name: _rekeyed(given, number_of)
        for name, given in _class_weights(estimator)
        if (given.keys() <= number_of.keys() or given.keys() >= number_of.keys())
        and not (prefers_numbers and reads_as_numbers(given, classes))
    }
    return clone(estimator).set_params(**changes) if changes else estimator


def fit_classes(model: Any, X: Any, y: np.ndarray, classes: np.ndarray | None, parameters: Any) -> Any:
    """The fitted model, or what holds it. If there are `classes`, y has their numbers."""
    if classes is not None and speaks_labels(model):
        y = classes[y] if is_classifier(model) else y
    elif classes is not None and len(seen := np.flatnonzero(np.bincount(y)).tolist()) < len(classes):
        model = _limited_to(seen, model, len(classes))
    model.fit(X, y, **parameters)
    return model


def class_numbers(member: Any, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From what a fitted member calls the classes to their places in `classes`."""
    known = np.asarray(getattr(member, "classes_", labels))
    could_be_numbers = known.dtype.kind in "biuf" and 0 <= known.min() <= known.max() < len(classes)
    if could_be_numbers and not speaks_labels(member):
        return labels
    numbers = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if len(unknown := labels[classes[numbers] != labels]):
        raise ValueError(f"It knows labels that y does not hold: {np.unique(unknown).tolist()}.")
    return numbers


def _limited_to(seen: list[int], model: Any, n_classes: int) -> Any:
    packages = {
        kind.__module__.partition(".")[0] for part in _deciding_parts(model) for kind in type(part).mro()
    }
    closes_gaps = "xgboost" in packages and seen[-1] >= len(seen)
    key_of = {number: place if closes_gaps else number for place, number in enumerate(seen)}
    changes: dict[str, Any] = {
        name: _rekeyed(given, key_of)
        for name, given in _class_weights(model)
        if given.keys() <= set(range(n_classes))
    }
    if len(seen) == 2:
        for name, given in model.get_params(deep=True).items():
            if name.endswith("objective") and isinstance(given, str) and given in _FOR_TWO_CLASSES:
                changes[name] = _FOR_TWO_CLASSES[given]
            elif name.endswith("num_class") and packages & {"xgboost", "lightgbm"}:
                changes[name] = None
    if changes:
        model.set_params(**changes)
    return Renumbered(model) if closes_gaps else model


def _deciding_parts(member: Any) -> Iterator[Any]:
    """It and the estimators within that predict for it. Quicker than `get_params`, for single rows."""
    if isinstance(member, Pipeline):
        yield from _deciding_parts(member[-1])
    elif member is not None:
        yield member
        own = getattr(member, "__dict__", {})
        pairs = own["estimators"] if isinstance(own.get("estimators"), list) else []
        named = [pair[1] for pair in pairs if isinstance(pair, tuple)]
        for inner in (own.get("estimator"), *named):
            yield from _deciding_parts(inner)


def _class_weights(estimator: Any) -> Iterator[tuple[str, dict[Any, float]]]:
    for name, given in estimator.get_params(deep=True).items():
        if name.rpartition("__")[2] == "class_weight" and isinstance(given, dict):
            yield name, given


def _rekeyed(weights: dict[Any, float], key_of: dict[Any, int]) -> dict[int, float]:
    return {new: weights[old] for old, new in key_of.items() if old in weights}
