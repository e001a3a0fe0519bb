"""How many rows of each class a bag takes, as in imbalanced-learn, and which."""

from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.base import BaseEstimator


class Undersampling(NamedTuple):
    class_rows: list[np.ndarray]
    sizes: dict[int, int]  # by class number. The other classes are taken whole
    replace: bool

    @property
    def counts(self) -> np.ndarray:
        return np.array(list(map(len, self.class_rows)))

    @property
    def bag_counts(self) -> np.ndarray:
        return np.array([self.sizes.get(number, len(rows)) for number, rows in enumerate(self.class_rows)])

    def draw(self, seed: int) -> np.ndarray:
        """A bag's rows, ascending and with any repeats."""
        rng, parts = np.random.default_rng(seed), list(self.class_rows)
        for number, size in self.sizes.items():
            parts[number] = rng.choice(parts[number], size, self.replace, shuffle=False)
        return np.sort(np.concatenate(parts))


def plan_undersampling(strategy: Any, classes: np.ndarray, y: np.ndarray, replace: bool) -> Undersampling:
    """`y` holds positions in `classes`."""
    counts = np.bincount(y, minlength=len(classes))
    if len(classes) < 2:
        raise ValueError("The target 'y' needs to have more than 1 class. Got 1 class instead.")
    if not counts.all():
        raise ValueError(f"y lacks the classes {classes[counts == 0].tolist()} of the warm start.")
    class_rows = np.split(np.argsort(y, kind="stable").astype(np.int32), np.cumsum(counts[:-1]))
    if callable(strategy):
        strategy = dict(strategy(classes.take(y)))
    sizes = _listed_sizes(strategy, classes) if isinstance(strategy, dict) else _named_sizes(strategy, counts)
    for number, size in sizes.items():
        if not isinstance(size, Integral) or not 1 <= int(size) <= counts[number]:
            raise ValueError(
                f"sampling_strategy asks for {size} rows of class {classes[number]}, which has "
                f"{counts[number]}. Undersampling takes a whole number from 1 to that."
            )
    return Undersampling(class_rows, {number: int(sizes[number]) for number in sorted(sizes)}, replace)


def _listed_sizes(strategy: dict[Any, Any], classes: np.ndarray) -> dict[int, Any]:
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := strategy.keys() - number_of.keys():
        raise ValueError(f"sampling_strategy names classes that are not present in the data: {unknown}.")
    return {number_of[label]: size for label, size in strategy.items()}


def _named_sizes(strategy: Any, counts: np.ndarray) -> dict[int, Any]:
    everyone, minority, majority = set(range(len(counts))), int(counts.argmin()), int(counts.argmax())
    if isinstance(strategy, Real):
        if len(counts) > 2:
            raise ValueError("sampling_strategy can be a float only if y is binary. Use a dict.")
        return {1 - minority: int(min(int(counts[minority]) / float(strategy), 2.0**62))}
    drawn = {"all": everyone, "majority": {majority}, "not majority": everyone - {majority}}
    return dict.fromkeys(drawn.get(strategy, everyone - {minority}), counts[minority])


class DrawnRows(BaseEstimator):
    """The first step of a fitted member, where imbalanced-learn has its sampler. It passes X on."""

    def __init__(self, undersampling: Undersampling, random_state: int) -> None:
        self.undersampling, self.random_state = undersampling, random_state

    @property
    def sample_indices_(self) -> np.ndarray:
        return self.undersampling.draw(self.random_state)

    @property
    def sampling_strategy_(self) -> dict[int, int]:
        return dict(self.undersampling.sizes)

    def transform(self, X: Any) -> Any:
        return X

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        raise TypeError(
            "This step only records which rows were drawn. Fit the EasyEnsembleClassifier itself."
        )

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"DrawnRows(random_state={self.random_state})"
