"""Monte Carlo dropout: the thinned networks within a trained one, as an ensemble."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from torch import nn

from ..fitting import drafted, draw_seed
from .passes import OUTPUTS, Run, TrainedPasses, stacked, unwrapped
from .running import Feed, check_counts, check_module, check_option, copies, in_mode, seeded


@dataclass(eq=False, repr=False)
class DropoutEnsemble(TrainedPasses):
    """The mean and the spread of a trained network's passes with dropout on. It needs no `fit`.

    Parameters
    ----------
    module : torch.nn.Module
        Trained, with dropout. Batch normalisation stays in evaluation mode. It is left as it was found.
    n_passes : int, default=30
    output : "logits", "probabilities" or "values", default="logits"
        What the module returns. "values" makes this a regressor.
    batch_size : int, default=256
    n_jobs : int or None, default=None
        PyTorch's threads while predicting. None leaves its own setting.
    random_state : int, RandomState or None, default=0
        Seeds each prediction. A row's masks also depend on its place in X and on `batch_size`.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each head
        After `fit`, the label of each of the module's columns. Without it, classes are numbered.
    """

    module: nn.Module
    n_passes: int = 30
    _: KW_ONLY
    output: str = "logits"
    batch_size: int = 256
    n_jobs: int | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the labels of the module's columns: y's, sorted. Nothing is trained, or weighted."""
        with drafted(self) as draft:
            draft._learn_labels(X, y)
        return self

    def predict_spread(self, X: Any) -> tuple[Any, Any]:
        """The mean and the standard deviation of the passes' probabilities or values; tuples for heads."""

        def both(stack: np.ndarray) -> np.ndarray:
            return np.stack([self._pool(stack), stack.std(axis=0, dtype=np.float64)], axis=1)

        heads = self._summarised(X, both)
        return unwrapped(head[:, 0] for head in heads), unwrapped(head[:, 1] for head in heads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True  # reordering the rows changes their masks
        return tags

    @contextlib.contextmanager
    def _passing(self) -> Iterator[Run]:
        check_counts(self, "n_passes", "batch_size")
        check_option(self, "output", *OUTPUTS)
        feed, has_varied = Feed(check_module(self.module)), self.n_passes == 1
        # Dropout is often a function that reads its caller's mode, so all but normalisation is in training.
        layers = list(self.module.modules())
        norms = [layer for layer in layers if "running_mean" in layer._buffers]
        others = [layer for layer in layers if "running_mean" not in layer._buffers]
        untried = [layer for layer in others if len(layer._buffers)]

        def run(rows: Any) -> list[np.ndarray]:
            nonlocal has_varied
            batch = feed(rows)
            if untried:  # other layers that keep statistics show it by changing their buffers
                with _buffers_kept(untried) as learners:
                    self.module(batch[:2].clone())
                contexts.enter_context(in_mode(False, learners))
                untried.clear()
            stacks = stacked(map(self.module, copies(batch, self.n_passes)), self.output)
            has_varied = has_varied or any((stack != stack[0]).any() for stack in stacks)
            return stacks

        with (
            seeded(draw_seed(self.random_state), feed.device, self.n_jobs),
            in_mode(False, norms),
            in_mode(True, others),
            _buffers_kept(untried),
            contextlib.ExitStack() as contexts,
        ):
            yield run
        if not has_varied:
            warnings.warn("Every pass gave the same output. Has the module any dropout?", stacklevel=2)


@contextlib.contextmanager
def _buffers_kept(layers: list[nn.Module]) -> Iterator[list[nn.Module]]:
    """Puts back the buffers that change, and then lists their layers. One that is resized is a cache."""
    buffers = ((layer, *pair) for layer in layers for pair in layer.named_buffers(recurse=False))
    saved, changed = [(layer, name, old, old.clone()) for layer, name, old in buffers], list[nn.Module]()
    try:
        yield changed
    finally:
        for layer, name, old, values in saved:
            if (new := getattr(layer, name)).shape == values.shape and not new.equal(values):
                setattr(layer, name, old.copy_(values))
                changed.append(layer)
