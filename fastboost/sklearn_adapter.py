"""The only module that knows scikit-learn's private names: those we use and those others read from us."""

import functools
from collections.abc import Iterator
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn._loss import link as links
from sklearn._loss import loss as losses
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import Interval, validate_parameter_constraints
from sklearn.utils.validation import _check_categorical_features, _check_monotonic_cst, check_is_fitted

from fastboost_kernels.boosting import MAX_BINS
from fastboost_kernels.forest import LEAF, Forest
from fastboost_kernels.prediction import Link

from .inspection import partial_dependence

_LOSS_NAMES = {
    losses.HalfSquaredError: "squared_error",
    losses.AbsoluteError: "absolute_error",
    losses.PinballLoss: "quantile",
    losses.HalfPoissonLoss: "poisson",
    losses.HalfGammaLoss: "gamma",
    losses.HalfBinomialLoss: "log_loss",
    losses.HalfMultinomialLoss: "log_loss",
}
_LINKS = {
    links.IdentityLink: Link.RAW,
    links.LogLink: Link.EXP,
    links.LogitLink: Link.LOGISTIC,
    links.MultinomialLogit: Link.SOFTMAX,
}
_PLAIN_TYPES = {type(None), bool, int, float, str}


def check_parameters(estimator: Any) -> None:
    kind: Any = type(estimator)
    for name, value in vars(estimator).items():
        if name in kind._parameter_constraints:
            (_check_plain_parameter if type(value) in _PLAIN_TYPES else _check_parameter)(kind, name, value)


def _check_parameter(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


# Checking every parameter afresh takes as long as growing a small tree.
_check_plain_parameter = functools.lru_cache(maxsize=1024, typed=True)(_check_parameter)


def listed_categorical(features: Any, shape: tuple[int, int], names: list[Any] | None) -> list[bool]:
    """The mask that a list of names, numbers or booleans stands for."""
    mask = _check_categorical_features(SimpleNamespace(shape=shape, columns=names), features)
    if mask is not None and mask.ndim != 1:
        raise ValueError(f"categorical_features must be one-dimensional. Its shape is {mask.shape}.")
    return [False] * shape[1] if mask is None else mask.tolist()


def monotonic_directions(estimator: Any) -> np.ndarray:
    return _check_monotonic_cst(estimator, estimator.monotonic_cst)


def take_rows(X: Any, index: np.ndarray) -> Any:
    """Rows of an array, list or DataFrame, in the same kind of container."""
    return _safe_indexing(X, index)


class LossObject(NamedTuple):
    """One of scikit-learn's loss objects. `name` is that of the built-in loss that it equals, if any."""

    loss: Any
    name: str | None
    quantile: float | None
    link: Link | None

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.loss.gradient_hessian(y, raw)

    def row_losses(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return self.loss.loss(y, raw)

    def baseline(self, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        if not self.loss.in_y_true_range(y):
            raise ValueError(f"y has values outside the range of {type(self.loss).__name__}.")
        return np.atleast_1d(self.loss.fit_intercept_only(y, weight)).astype(np.float64)


def as_loss_object(loss: Any) -> LossObject | None:
    if not isinstance(loss, losses.BaseLoss):
        return None
    name = _LOSS_NAMES.get(type(loss))
    if name is None and not loss.differentiable:
        raise ValueError(f"loss={type(loss).__name__} is not supported, because it is not differentiable.")
    return LossObject(loss, name, getattr(loss.closs, "quantile", None), _LINKS.get(type(loss.link)))


def _constraints(replaced: Any, *more_losses: Any) -> dict[str, Any]:
    constraints = replaced._parameter_constraints
    names, *other_losses = constraints["loss"]
    return constraints | {
        "loss": [type(names)(names.options | set(more_losses)), *other_losses, callable],
        "max_bins": [Interval(Integral, 2, MAX_BINS, closed="both")],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "n_jobs": [Integral, None],
        "device": [str],
    }


class HistPrivates:
    """Replaces the private members of scikit-learn's histogram boosting that reach for its trees."""

    _model: Any
    _predict: Any
    _staged: Any

    def _is_fitted(self) -> bool:
        return hasattr(self, "_model")

    def _raw_predict(self, X: Any, n_threads: int | None = None) -> Any:
        return self._predict(X, Link.RAW, lambda raw: raw)

    def _staged_raw_predict(self, X: Any) -> Iterator[Any]:
        return self._staged(X, Link.RAW, lambda raw: raw)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """As in scikit-learn, raw scores less the baseline."""
        model, columns = self._model, zip(map(int, target_features), np.asarray(grid).T, strict=True)
        points = {number: model.schema.values(number, column) for number, column in columns}
        return partial_dependence(model.forest, len(model.baseline), points)

    @property
    def _baseline_prediction(self) -> np.ndarray:
        check_is_fitted(self)
        return self._model.baseline[None].copy()

    @property
    def _predictors(self) -> list[list[TreePredictor]]:
        """The trees of each round, as `shap` and model converters read them."""
        check_is_fitted(self)
        forest, n_outputs = self._model.forest, len(self._model.baseline)
        if len(forest.category_words):
            raise AttributeError("Trees with categorical splits cannot be given in scikit-learn's form.")
        trees = [_tree_predictor(forest.trees(tree, tree + 1)) for tree in range(forest.n_trees)]
        return [trees[first : first + n_outputs] for first in range(0, len(trees), n_outputs)]


class HistClassifierPrivates(HistPrivates):
    _parameter_constraints: ClassVar = _constraints(ensemble.HistGradientBoostingClassifier)


class HistRegressorPrivates(HistPrivates):
    _parameter_constraints: ClassVar = _constraints(ensemble.HistGradientBoostingRegressor, "huber") | {
        "quantile": [Interval(Real, 0, 1, closed="both"), "array-like", None]
    }


def _tree_predictor(tree: Forest) -> TreePredictor:
    nodes, splits = np.zeros(len(tree.feature), PREDICTOR_RECORD_DTYPE), tree.feature != LEAF
    nodes["value"], nodes["count"], nodes["is_leaf"] = tree.value[:, 0], tree.cover, ~splits
    nodes["num_threshold"], nodes["missing_go_to_left"] = tree.threshold, tree.missing_left
    nodes["feature_idx"], nodes["gain"] = tree.feature * splits, np.where(splits, tree.gain, -1)
    nodes["left"], nodes["right"] = tree.left * splits, (tree.left + 1) * splits
    for node in np.flatnonzero(splits):
        nodes["depth"][tree.left[node] : tree.left[node] + 2] = nodes["depth"][node] + 1
    no_categories = np.zeros((0, 8), np.uint32)
    return TreePredictor(nodes, no_categories, no_categories)
