"""A shallow classifier on the pooled activations of trained networks."""

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..boosting.hist_classifier import HistGradientBoostingClassifier
from ..fitting import drafted, draw_seed, store_parameters
from ..sklearn_adapter import seed_everything
from .passes import host
from .running import (
    Batches,
    Feed,
    as_numpy,
    check_counts,
    check_module,
    check_option,
    heads_of,
    predicting,
    read_rows,
)

_BATCHES_IN_A_BLOCK = 16  # the classifier is quickest on many rows, but all their features may not fit


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda fusion: hasattr(getattr(fusion, "estimator_", fusion._template()), method)


class FeatureFusionClassifier(ClassifierMixin, BaseEstimator):
    """Fits a classifier to named layers' activations, pooled and side by side. No network is trained.

    Parameters
    ----------
    modules : torch.nn.Module, or a list of them
        Trained networks that all take X.
    layers : str, list of str, or a list of those for each network
        Names from `named_modules()`; "" is the network's own output. Plain names apply to every network.
        A layer that runs twice, or returns a tuple, gives features for each.
    estimator : classifier or None, default=None
        None is `HistGradientBoostingClassifier`.
    pooling : "mean", "max", "flatten" or callable, default="mean"
        Of the axes after (rows, channels). A callable gets a layer's output, and its result is flattened.
    batch_size : int, default=256
    random_state : int, RandomState or None, default=None
        If given, seeds the classifier.

    Attributes
    ----------
    modules_ : list of torch.nn.Module
        Copies, so that training the originals further does not change the features.
    estimator_ : classifier
    classes_ : ndarray
    """

    modules: Any
    layers: Any
    estimator: Any
    pooling: Any
    batch_size: int
    random_state: Any
    modules_: list[nn.Module]
    estimator_: Any
    _names: list[list[str]]
    _pooling: Any

    def __init__(
        self,
        modules: nn.Module | Sequence[nn.Module],
        layers: str | Sequence[Any],
        estimator: Any = None,
        *,
        pooling: str | Callable[[Any], Any] = "mean",
        batch_size: int = 256,
        random_state: Any = None,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the classifier, which also gets `fit_params`. If this fails, nothing changes."""
        check_counts(self, "batch_size")
        if not callable(self.pooling):
            check_option(self, "pooling", "mean", "max", "flatten")
        given = self.modules if isinstance(self.modules, list | tuple | nn.ModuleList) else [self.modules]
        modules = list(map(check_module, given))
        with drafted(self) as draft:
            draft._names, draft._pooling = _layer_names(modules, self.layers), self.pooling
            draft.modules_, draft.estimator_ = copy.deepcopy(modules), clone(self._template())
            if self.random_state is not None:
                seed_everything(draft.estimator_, draw_seed(self.random_state) % 2**32)
            draft.estimator_.fit(draft._fused(read_rows(draft, X, reset=True)), host(y), **fit_params)
            draft.classes_ = draft.estimator_.classes_
        return self

    def features(self, X: Any) -> np.ndarray:
        """What the classifier sees, (n_samples, n_features): by network, then by name in `layers`."""
        check_is_fitted(self)
        return self._fused(read_rows(self, X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """The classifier's labels, (n_samples,)."""
        return self._ask("predict", X)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The classifier's probabilities, (n_samples, n_classes)."""
        return self._ask("predict_proba", X)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The classifier's scores."""
        return self._ask("decision_function", X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _template(self) -> Any:
        return HistGradientBoostingClassifier() if self.estimator is None else self.estimator

    def _ask(self, method: str, X: Any) -> np.ndarray:
        check_is_fitted(self)
        ask = getattr(self.estimator_, method)
        blocks = Batches(read_rows(self, X, reset=False), _BATCHES_IN_A_BLOCK * self.batch_size)
        return blocks.map(lambda rows: [ask(self._fused(rows))])[0]

    def _fused(self, rows: Any) -> np.ndarray:
        batches = Batches(rows, self.batch_size)
        pairs = zip(self.modules_, self._names, strict=True)
        parts = [_activations(*pair, self._pooling, batches) for pair in pairs]
        return np.hstack(parts) if len(parts) > 1 else parts[0]


def _layer_names(modules: list[nn.Module], layers: Any) -> list[list[str]]:
    layers = [layers] if isinstance(layers, str) else list(layers)
    if all(isinstance(name, str) for name in layers):
        layers = [layers] * len(modules)
    chosen = [[names] if isinstance(names, str) else list(names) for names in layers]
    if not modules or len(chosen) != len(modules) or not all(chosen):
        raise ValueError(f"layers must name one or more layers of each of the {len(modules)} networks.")
    for number, (module, names) in enumerate(zip(modules, chosen, strict=True)):
        existing = [name for name, _ in module.named_modules(remove_duplicate=False)]
        if unknown := [name for name in names if name not in existing]:
            raise ValueError(f"Network {number} has no layer {unknown[0]!r}. Its layers are {existing}.")
    return chosen


def _activations(module: nn.Module, names: list[str], pooling: Any, batches: Batches) -> np.ndarray:
    feed, found = Feed(module), [list[Tensor]() for _ in names]

    def record(into: list[Tensor], layer: nn.Module, inputs: Any, output: Any) -> None:
        into += (
            _pooled(head, pooling) for head in heads_of(pooling(output) if callable(pooling) else output)
        )

    def run(rows: Any) -> list[np.ndarray]:
        module(batch := feed(rows))
        for name, parts in zip(names, found, strict=True):
            if {len(part) for part in parts} != {len(batch)}:
                raise ValueError(
                    f"Layer {name!r} must run, and give an output with the rows on its first axis."
                )
        columns = [parts.pop(0) for parts in found for _ in range(len(parts))]
        return [as_numpy(torch.cat(columns, dim=1) if len(columns) > 1 else columns[0])]

    with predicting(module), contextlib.ExitStack() as hooks:
        for name, parts in zip(names, found, strict=True):
            hooks.enter_context(
                module.get_submodule(name).register_forward_hook(functools.partial(record, parts))
            )
        return batches.map(run)[0]


def _pooled(output: Tensor, pooling: Any) -> Tensor:
    """Never a view: a later layer may work in place."""
    if output.ndim > 2 and pooling in ("mean", "max"):
        return (torch.mean if pooling == "mean" else torch.amax)(output, tuple(range(2, output.ndim)))
    return output.reshape(len(output), -1).clone()
