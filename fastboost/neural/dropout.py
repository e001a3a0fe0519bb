"""Monte Carlo dropout: the thinned networks within a trained one, as an ensemble."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from torch import nn

from ..fitting import drafted, draw_seed, store_parameters
from .passes import OUTPUTS, TrainedPasses, stacked, unwrapped
from .running import Feed, check_counts, check_module, check_option, predicting, seeded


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
    random_state : int, RandomState or None, default=0
        Seeds each prediction. A row's masks also depend on its place in X and on `batch_size`.

    Attributes
    ----------
    classes_ : ndarray, or a list with one for each head
        After `fit`, the label of each of the module's columns. Without it, classes are numbered.
    """

    module: nn.Module
    n_passes: int
    random_state: Any

    def __init__(
        self,
        module: nn.Module,
        n_passes: int = 30,
        *,
        output: str = "logits",
        batch_size: int = 256,
        random_state: Any = 0,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the labels that the module's columns stand for: y's, sorted. The module is not trained."""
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
    def _passing(self) -> Iterator[Callable[[Any], list[np.ndarray]]]:
        check_counts(self, "n_passes", "batch_size")
        check_option(self, "output", *OUTPUTS)
        feed, has_varied = Feed(check_module(self.module)), self.n_passes == 1

        def passes(rows: Any) -> list[np.ndarray]:
            nonlocal has_varied
            batch = feed(rows)
            stacks = stacked((self.module(batch.clone()) for _ in range(self.n_passes)), self.output)
            has_varied = has_varied or any((stack != stack[0]).any() for stack in stacks)
            return stacks

        with seeded(draw_seed(self.random_state), feed.device), predicting(self.module, with_dropout=True):
            yield passes
        if not has_varied:
            warnings.warn("Every pass gave the same output. Has the module any dropout?", stacklevel=2)
