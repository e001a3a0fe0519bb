"""The only module that knows scikit-learn's private names: those we use and those others read from us."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn import neighbors
from sklearn._loss import link as links
from sklearn._loss import loss as losses
from sklearn.callback._callback_support import callback_management_context
from sklearn.ensemble._base import _BaseHeterogeneousEnsemble, _set_random_states
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.metrics._scorer import _BaseScorer
from sklearn.neighbors._base import NeighborsBase, _check_precomputed
from sklearn.tree._tree import NODE_DTYPE, Tree
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import HasMethods as HasMethods
from sklearn.utils._param_validation import Hidden, validate_parameter_constraints
from sklearn.utils._param_validation import Interval as Interval
from sklearn.utils._param_validation import RealNotInt as RealNotInt
from sklearn.utils._param_validation import StrOptions as StrOptions
from sklearn.utils._sparse import _align_api_if_sparse
from sklearn.utils._user_interface import _message_with_time
from sklearn.utils.metadata_routing import MetadataRequest, _raise_for_params, _raise_for_unsupported_routing
from sklearn.utils.validation import (
    _check_categorical_features,
    _check_method_params,
    _check_monotonic_cst,
    _num_samples,
    check_is_fitted,
)

from fastboost_kernels.forest import LEAF, Forest
from fastboost_kernels.prediction import Link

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
# An estimator's callbacks, and what it holds for them while it or its holder is being fitted.
CALLBACK_ATTRIBUTES = (
    "_skl_callbacks",
    "_parent_callback_ctx",
    "_callback_fit_ctx",
    "_skl_callbacks_to_teardown",
)
_PLAIN_TYPES = {type(None), bool, int, float, str}


def constraints_of(kind: Any) -> dict[str, Any]:
    """The values that each of a class's parameters may take."""
    return getattr(kind, "_parameter_constraints", {})


def set_constraints(kind: Any, constraints: dict[str, Any]) -> None:
    """They must cover its parameters. Any others are dropped."""
    kind._parameter_constraints = {name: constraints[name] for name in kind._get_param_names()}


def without_hidden(choices: list[Any]) -> list[Any]:
    """Of one parameter's constraints, those that scikit-learn documents."""
    return [choice for choice in choices if not isinstance(choice, Hidden)]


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


def only_predicts(scorer: Any) -> bool:
    """Whether it does nothing with X but ask the estimator about it."""
    return isinstance(scorer, _BaseScorer)


def monotonic_directions(estimator: Any) -> np.ndarray:
    return _check_monotonic_cst(estimator, estimator.monotonic_cst)


def transformer_columns(transformer: Any, name: str) -> list[int]:
    """The positions of the columns that a fitted `ColumnTransformer` gives to one of its parts."""
    return transformer._transformer_to_input_indices[name]


def take_rows(X: Any, index: np.ndarray) -> Any:
    """Rows of an array, list or DataFrame, in the same kind of container."""
    return _safe_indexing(X, index)


def take_columns(X: Any, index: np.ndarray) -> Any:
    return _safe_indexing(X, index, axis=1)


def take_parameters(X: Any, parameters: dict[str, Any], index: np.ndarray) -> dict[str, Any]:
    """Those that have a value for each row of X are cut down to rows `index`."""
    return _check_method_params(X, parameters, index)


def in_configured_sparse_form(array: Any) -> Any:
    return _align_api_if_sparse(array)


def seed_everything(estimator: Any, seed: int) -> None:
    """Sets each `random_state`, at any depth."""
    _set_random_states(estimator, seed)


def timed_message(source: str, message: str, seconds: float) -> str:
    """A line of scikit-learn's `verbose`."""
    return _message_with_time(source, message, seconds)


def callbacks_of(estimator: Any) -> list[Any]:
    return getattr(estimator, "__dict__", {}).get("_skl_callbacks", [])


@contextlib.contextmanager
def callback_context(estimator: Any) -> Iterator[Any]:
    """The root task of a fit. The callbacks are set up before the block, and torn down after it."""
    with callback_management_context(estimator):
        yield estimator._init_callback_context(max_subtasks=None)


def refuse_unrouted(router: Any, method: str, parameters: dict[str, Any], allow: Any = None) -> None:
    """Without metadata routing, the method takes only the parameters listed in `allow`."""
    _raise_for_params(parameters, router, method, allow=allow)


def refuse_routed(estimator: Any, **parameters: Any) -> None:
    """For a `fit` that, like scikit-learn's, does not support metadata routing."""
    _raise_for_unsupported_routing(estimator, "fit", **parameters)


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


class BoostingPrivates:
    """Replaces the private members of scikit-learn's boosting that reach for its trees."""

    _model: Any
    _predict: Any
    _staged: Any

    def _is_fitted(self) -> bool:
        return self.__sklearn_is_fitted__()  # type: ignore[attr-defined]

    def _raw_predict(self, X: Any, n_threads: int | None = None) -> Any:
        return self._predict(X, Link.RAW, lambda raw: raw)

    def _staged_raw_predict(self, X: Any) -> Iterator[Any]:
        return self._staged(X, Link.RAW, lambda raw: raw)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """As in scikit-learn, raw scores less the baseline."""
        return self._model.partial_dependence(target_features, grid)


class HistPrivates(BoostingPrivates):
    @property
    def _baseline_prediction(self) -> np.ndarray:
        check_is_fitted(self)
        return self._model.baseline[None].copy()

    @property
    def _predictors(self) -> list[list[TreePredictor]]:
        """The trees of each round, as `shap` and model converters read them."""
        check_is_fitted(self)
        forest, n_outputs = self._model.forest, len(self._model.baseline)
        if len(forest.category_words) or (n_outputs > 1 and not hasattr(self, "classes_")):
            raise AttributeError(
                "Trees with categorical splits or several targets cannot be given in scikit-learn's form. "
                "For SHAP values, call the model's own shap_values(X)."
            )
        trees = [_tree_predictor(forest.trees(tree, tree + 1)) for tree in range(forest.n_trees)]
        return [trees[first : first + n_outputs] for first in range(0, len(trees), n_outputs)]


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


class ClassicPrivates(BoostingPrivates):
    init: Any
    _get_loss: Any
    _fitted_sum: Any

    @property
    def _model(self) -> Any:
        return self._fitted_sum().model

    @property
    def _loss(self) -> Any:
        return self._get_loss(None)

    def _raw_predict_init(self, X: Any) -> np.ndarray:
        start = self._fitted_sum().start(self, X)
        return np.broadcast_to(start, (_num_samples(X), start.shape[-1])).copy()

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        if self.init is not None:
            message = (
                "Using recursion method with a non-constant init predictor will lead to incorrect partial "
                f"dependence values. Got init={self.init}."
            )
            warnings.warn(message, UserWarning, stacklevel=2)
        return super()._compute_partial_dependence_recursion(grid, target_features)


def log_loss_derivatives(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the hessian's diagonal at raw scores (n_rows, n_outputs), each in that shape."""
    n_outputs = raw.shape[1]
    loss = losses.HalfBinomialLoss() if n_outputs == 1 else losses.HalfMultinomialLoss(n_classes=n_outputs)
    gradient, hessian = loss.gradient_hessian(y, raw)
    return gradient.reshape(raw.shape), hessian.reshape(raw.shape)


class RecursionPrivates:
    """`partial_dependence`'s quick method, for the regressors on deep trees."""

    _fitted_trees: Any

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        means = self._fitted_trees().partial_dependence(target_features, grid)
        return means[0] if len(means) == 1 else means


def fill_tree(tree: Tree, values: np.ndarray, **fields: np.ndarray) -> None:
    nodes = np.zeros(len(values), NODE_DTYPE)
    for name, column in fields.items():
        nodes[name] = column
    tree.__setstate__({"max_depth": 0, "node_count": len(nodes), "nodes": nodes, "values": values})
    tree.max_depth = int(tree.compute_node_depths().max()) - 1


def plain_copy(tree: Tree) -> Tree:
    kind, arguments, state = Tree.__reduce__(tree)
    copy = kind(*arguments)
    copy.__setstate__(state)
    return copy


def checked_distances(X: Any) -> Any:
    """A precomputed matrix or graph."""
    return _check_precomputed(X)


def searched_rows(X: Any) -> Any:
    """The rows of a fitted search or tree, which scikit-learn takes in place of X. Else X itself."""
    if isinstance(X, neighbors.KDTree | neighbors.BallTree):
        return np.asarray(X.data)
    return X._fit_X if isinstance(X, NeighborsBase) else X


def check_algorithm_and_metric(estimator: Any) -> None:
    estimator._check_algorithm_metric()


class NeighborPrivates:
    """What scikit-learn's other estimators and model converters read from a fitted search."""

    _search: Any
    _electorate: Any
    _tree: ClassVar = None
    fit: Any

    def _fit(self, X: Any, y: Any = None) -> Any:
        return self.fit(X, y)

    @property
    def _fit_X(self) -> Any:
        return self._search.rows

    @property
    def _fit_method(self) -> str:
        return self._search and "brute"

    @property
    def _y(self) -> np.ndarray:
        return self._electorate.y


NamedMembers: Any = _BaseHeterogeneousEnsemble  # their parameters are the ensemble's, by name


class StackingPrivates:
    _widths: list[int]

    @property
    def _n_feature_outs(self) -> list[int]:
        return self._widths


def request_fields(request: Any) -> dict[str, Any]:
    """What `set_fit_request` and its like recorded. The owner is only ever named, in messages."""
    owner = request.owner if isinstance(request.owner, str) else type(request.owner).__name__
    return {"owner": owner, "requests": request._serialize()}


def request_of(owner: str, requests: dict[str, dict[str, Any]]) -> Any:
    request = MetadataRequest(owner)
    for method, aliases in requests.items():
        vars(request)[method]._requests = dict(aliases)
    return request


def stacked_widths(stack: Any) -> list[int]:
    """How many of the final estimator's columns each member gives, in our stacks and scikit-learn's."""
    return stack._n_feature_outs


def count_rows(X: Any) -> int:
    return _num_samples(X)


def checked_members(combiner: Any) -> list[tuple[str, Any]]:
    """The named members, but for those that are "drop"."""
    return [pair for pair in zip(*combiner._validate_estimators(), strict=True) if pair[1] != "drop"]
