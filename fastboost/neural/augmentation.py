"""Test-time augmentation: one model's predictions for several views of each row."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..combining.members import answer, is_frozen
from ..fitting import draw_seed, forget
from ..progress.tasks import Reporting, linked, reported
from ..threads import share_of, sharing
from .passes import OUTPUTS, Passes, Run, TrainedPasses, name_columns, stacked
from .running import Feed, as_tensor, check_counts, check_option, host, in_mode, reseed, seeded
from .views import Transform, flips, is_view

_CPU = torch.device("cpu")


@dataclass(eq=False, repr=False)
class AugmentedPredictor(Reporting, TrainedPasses):
    """The mean or vote of a model over transformed inputs. A model that is trained needs no `fit`.

    Parameters
    ----------
    model : torch.nn.Module or estimator
        A module runs in evaluation mode, and is left as it was found.
    transforms : callable, list of callables or None, default=None
        Each takes a batch and returns one, or a tuple of them. None is the left-right mirror image. For a
        module the batch is a tensor on its device. For an estimator it is rows of X, which become a tensor
        for the transforms of PyTorch, torchvision and fastboost. Outputs are not transformed back.
    original : bool, default=True
        Whether the untransformed input is a view too.
    voting : "soft" or "hard", default="soft"
        A classifier's mean probabilities, or a vote for each view.
    output : "logits", "probabilities" or "values", default="logits"
        What a module returns. "values" makes this a regressor.
    image_shape : tuple or None, default=None
        For flat rows: transforms see them in this shape, and the model sees them flat again.
    batch_size : int, default=256
    n_jobs : int or None, default=None
        PyTorch's threads while predicting, or the cores of a fastboost estimator. None leaves each its own.
    random_state : int, RandomState or None, default=0
        Seeds PyTorch for each transform. Every batch gets the same draws.

    Attributes
    ----------
    model_ : estimator
        After `fit`, the fitted clone of an estimator.
    classes_ : ndarray, or a list with one for each head
        After `fit`, the label of each column of probabilities.
    """

    model: Any
    transforms: Transform | Sequence[Transform] | None = None
    _: KW_ONLY
    original: bool = True
    voting: str = "soft"
    output: str = "logits"
    image_shape: Sequence[int] | None = None
    batch_size: int = 256
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Fit a clone of an estimator to X as it is. For a module, only learn y's sorted labels."""
        with (
            reported(self, X, y, fit_params.get("sample_weight")) as (draft, progress),
            sharing(share_of(self.n_jobs)),
        ):
            forget(draft, "model_", "classes_")
            if not isinstance(self.model, nn.Module):
                rows = X if self.image_shape is None else host(draft._read(X, reset=True))
                progress.expect(1, "fit")
                model, (link,) = clone(self.model), progress.links([self.model])
                with progress.task(), linked(link, model):
                    draft.model_ = model.fit(rows, host(y), **fit_params)
            if isinstance(self.model, nn.Module) or is_frozen(self.model):
                draft._learn_labels(X, y, self._name_columns)
            else:
                names = "classes_", "n_features_in_", "feature_names_in_"
                vars(draft).update(
                    {name: getattr(draft.model_, name) for name in names if hasattr(draft.model_, name)}
                )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if not isinstance(self.model, nn.Module):
            theirs = get_tags(self.model)
            tags.input_tags = theirs.input_tags
            tags.target_tags.multi_output = theirs.target_tags.multi_output and not self._has_classes()
        return tags

    def _has_classes(self) -> bool:
        return super()._has_classes() if isinstance(self.model, nn.Module) else is_classifier(self.model)

    def _known_classes(self) -> Any:
        return getattr(self, "classes_", getattr(self.model, "classes_", None))

    def _name_columns(self, labels: np.ndarray, width: int) -> np.ndarray:
        own = getattr(self.model, "classes_", None)
        is_known = isinstance(own, np.ndarray) and set(labels.tolist()) <= set(own.tolist())
        return np.asarray(own) if is_known else name_columns(labels, width)

    def _read(self, X: Any, reset: bool = False) -> Any:
        takes_numbers = isinstance(self.model, nn.Module) or self.image_shape is not None
        return super()._read(X, reset) if takes_numbers else indexable(X)[0]

    @contextlib.contextmanager
    def _passing(self) -> Iterator[Run]:
        check_counts(self, "batch_size")
        check_option(self, "voting", "soft", "hard")
        check_option(self, "output", *OUTPUTS)
        transforms = flips() if self.transforms is None else self.transforms
        transforms = [transforms] if callable(transforms) else list(transforms)
        if not all(map(callable, transforms)) or not (transforms or self.original):
            raise ValueError(f"transforms must be one or more functions, not {self.transforms!r}.")
        seed = draw_seed(self.random_state)

        def views(batch: Any) -> Iterator[Any]:
            for number, transform in enumerate(transforms):
                yield from self._transformed(batch, transform, hash((seed, number)))
            if self.original:  # last, since the model may write to it
                yield batch

        if isinstance(self.model, nn.Module):
            feed = Feed(self.model)
            with seeded(seed, feed.device, self.n_jobs), in_mode(False, self.model.modules()):
                yield lambda rows: stacked(map(self.model, views(feed(rows))), self.output)
        else:
            with sharing(share_of(self.n_jobs)):
                yield lambda rows: [np.stack(head) for head in zip(*map(self._ask, views(rows)), strict=True)]

    def _transformed(self, batch: Any, transform: Transform, seed: int) -> Iterator[Any]:
        is_tensor = isinstance(batch, Tensor)
        if is_tensor:
            given = batch if is_view(transform) else batch.clone()
        else:
            given = as_tensor(batch) if _needs_tensors(transform) else copy.deepcopy(batch)
        if self.image_shape is not None:
            given = given.reshape(batch.shape[0], *self.image_shape)
        if isinstance(self.model, nn.Module):
            reseed(seed, batch.device)
            result = transform(given)
        else:  # the estimator runs outside the turn: it may have networks on threads of its own
            with seeded(seed, batch.device if is_tensor else _CPU):
                result = transform(given)
        is_several = isinstance(result, tuple | list if isinstance(given, Tensor) else tuple)
        for view in result if is_several else (result,):
            view = view if self.image_shape is None else view.reshape(len(view), -1)
            if is_tensor:
                yield view if isinstance(view, Tensor) else as_tensor(view).to(batch.device, batch.dtype)
            else:
                yield host(view)

    def _ask(self, rows: Any) -> Sequence[np.ndarray]:
        """An estimator's probabilities, votes or values, for each head."""
        model = getattr(self, "model_", self.model)
        if not self._has_classes():
            said = model.predict(rows)
        elif hasattr(model, "predict_proba") and (self.voting == "soft" or isinstance(model, Passes)):
            said = model.predict_proba(rows)
        else:
            check_is_fitted(model)
            said = answer(FrozenEstimator(model), rows, "votes", model.classes_)
        return said if isinstance(said, tuple | list) else (said,)


def _needs_tensors(transform: Any) -> bool:
    """Given an array, torchvision's transforms would return it unchanged."""
    home = getattr(getattr(transform, "func", transform), "__module__", None) or ""
    return is_view(transform) or isinstance(transform, nn.Module) or home.startswith("torch")
