"""A shallow classifier on the pooled activations of trained networks."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..boosting.hist_classifier import HistGradientBoostingClassifier
from ..fitting import draw_seed
from ..progress.tasks import Progress, Reporting, linked, reported
from ..sklearn_adapter import seed_everything
from ..threads import share_of, sharing
from .running import (
    Feed,
    check_counts,
    check_module,
    check_option,
    copied,
    heads_of,
    host,
    in_batches,
    read_rows,
    seeded,
)

_BATCHES_IN_A_BLOCK = 16  # the classifier is quickest on many rows, but all their features may not fit
_SEQUENCE_LAYERS = nn.RNNBase, nn.MultiheadAttention  # they also return states or weights
_FEATURES_LAST = *_SEQUENCE_LAYERS, nn.Linear, nn.Embedding, nn.TransformerEncoder, nn.TransformerEncoderLayer


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda fusion: hasattr(
        fusion.estimator_ if hasattr(fusion, "estimator_") else fusion._template(), method
    )


@dataclass(eq=False, repr=False)
class FeatureFusionClassifier(Reporting, ClassifierMixin, BaseEstimator):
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
        Of the axes after (rows, channels); of the steps, for PyTorch's linear, embedding, recurrent,
        attention and encoder layers. A callable gets a layer's output, and its result is flattened.
    batch_size : int, default=256
    n_jobs : int or None, default=None
        The cores of a fastboost classifier, and PyTorch's threads while predicting. None leaves each its own.
    random_state : int, RandomState or None, default=None
        If given, seeds the classifier.
    verbose : int, default=0
        Above 0, show a bar with the time left.

    Attributes
    ----------
    modules_ : list of torch.nn.Module
        Copies, so that training the originals further does not change the features.
    estimator_ : classifier
    classes_ : ndarray
    """

    modules: nn.Module | Sequence[nn.Module]
    layers: str | Sequence[Any]
    estimator: Any = None
    _: KW_ONLY
    pooling: str | Callable[[Any], Any] = "mean"
    batch_size: int = 256
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    _takes_turns = True  # threads would gain nothing: see `running.seeded`

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the classifier, which also gets `fit_params`. If this fails, nothing changes."""
        check_counts(self, "batch_size")
        if not callable(self.pooling):
            check_option(self, "pooling", "mean", "max", "flatten")
        given = self.modules if isinstance(self.modules, list | tuple | nn.ModuleList) else [self.modules]
        modules = list(map(check_module, given))
        names, classifier = _layer_names(modules, self.layers), clone(self._template())
        if self.random_state is not None:
            seed_everything(classifier, draw_seed(self.random_state) % 2**32)
        with (
            reported(self, X, y, fit_params.get("sample_weight")) as (draft, progress),
            sharing(share_of(self.n_jobs)),
        ):
            draft.modules_ = [copied(module).eval() for module in modules]
            draft._taps = [_Tap(*pair, self.pooling) for pair in zip(draft.modules_, names, strict=True)]
            progress.expect(len(modules) + 1, "step", stops=False)
            features = draft._fused(read_rows(draft, X, reset=True), None, progress)
            (link,) = progress.links([classifier])
            with progress.task(), linked(link, classifier):
                classifier.fit(features, host(y), **fit_params)
            draft.estimator_, draft.classes_ = classifier, classifier.classes_
        return self

    def features(self, X: Any) -> np.ndarray:
        """What the classifier sees, (n_samples, n_features): by network, then by name in `layers`."""
        return self._fused(self._read(X), self.n_jobs)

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

    def _read(self, X: Any) -> Any:
        if "estimator_" not in vars(self):
            check_is_fitted(self)
        return read_rows(self, X)

    def _ask(self: Any, method: str, X: Any) -> np.ndarray:
        X, ask, size = self._read(X), getattr(self.estimator_, method), _BATCHES_IN_A_BLOCK * self.batch_size
        with sharing(share_of(self.n_jobs)):
            return in_batches(lambda rows: [ask(self._fused(rows, self.n_jobs))], X, size)[0]

    def _fused(self: Any, rows: Any, n_jobs: int | None, progress: Progress | None = None) -> np.ndarray:
        numbers = (progress or Progress()).tasks(len(self._taps))
        parts = [self._taps[number].activations(rows, self.batch_size, n_jobs) for number in numbers]
        return np.hstack(parts) if len(parts) > 1 else parts[0]


def _layer_names(modules: list[nn.Module], layers: Any) -> list[list[str]]:
    layers = _listed(layers)
    chosen = [layers] * len(modules) if all(map(np.isscalar, layers)) else list(map(_listed, layers))
    if not modules or len(chosen) != len(modules) or not all(chosen):
        raise ValueError(f"layers must name one or more layers of each of the {len(modules)} networks.")
    for number, (module, names) in enumerate(zip(modules, chosen, strict=True)):
        existing = [name for name, _ in module.named_modules(remove_duplicate=False)]
        if unknown := [name for name in names if name not in existing]:
            raise ValueError(f"Network {number} has no layer {unknown[0]!r}. Its layers are {existing}.")
    return chosen


def _listed(names: Any) -> list[Any]:
    return list(names) if np.iterable(names) and not isinstance(names, str) else [names]


class _Enough(Exception):
    """Ends a forward pass, of which the rest is not needed."""


class _Tap:
    """The pooled outputs of some layers of a network."""

    def __init__(self, module: nn.Module, names: list[str], pooling: Any) -> None:
        self.module, self.names, self.pooling = module, names, pooling
        self.n_parts = 0  # the first pass runs to its end, and counts the outputs

    def activations(self, X: Any, batch_size: int, n_jobs: int | None) -> np.ndarray:
        feed, found = Feed(self.module), [list[Tensor]() for _ in self.names]

        def run(rows: Any) -> list[np.ndarray]:
            with contextlib.suppress(_Enough):
                self.module(batch := feed(rows))
            for name, parts in zip(self.names, found, strict=True):
                if {part.shape[0] for part in parts} != {batch.shape[0]}:
                    raise ValueError(f"Layer {name!r} must run, and put the rows on its first axis.")
            columns = [parts.pop(0) for parts in found for _ in range(len(parts))]
            self.n_parts = len(columns)
            return [host(torch.cat(columns, dim=1) if len(columns) > 1 else columns[0])]

        def record(into: list[Tensor], layer: nn.Module, inputs: Any, output: Any) -> None:
            into += self._pooled(layer, output)
            if sum(map(len, found)) == self.n_parts:
                raise _Enough

        with seeded(0, feed.device, n_jobs), contextlib.ExitStack() as hooks:
            for name, parts in zip(self.names, found, strict=True):
                layer = self.module.get_submodule(name)
                hooks.enter_context(layer.register_forward_hook(functools.partial(record, parts)))
            return in_batches(run, X, batch_size)[0]

    def _pooled(self, layer: nn.Module, output: Any) -> Iterator[Tensor]:
        if callable(self.pooling):
            output = self.pooling(output)
        elif isinstance(layer, _SEQUENCE_LAYERS):
            output = output[0] if layer.batch_first else output[0].transpose(0, 1)
        for head in heads_of(output):
            if head.ndim > 2 and self.pooling in ("mean", "max"):
                axes = range(1, head.ndim - 1) if isinstance(layer, _FEATURES_LAST) else range(2, head.ndim)
                yield (torch.mean if self.pooling == "mean" else torch.amax)(head, tuple(axes))
            else:
                yield head.reshape(head.shape[0], -1).clone()  # a later layer may work in place
