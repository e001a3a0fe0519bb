"""A fit as a row of tasks, such as rounds, trees or members, which callbacks and the bar follow."""

import contextlib
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.callback import AutoPropagatedCallback, CallbackSupportMixin

from ..fitting import drafted
from ..sklearn_adapter import CALLBACK_ATTRIBUTES, callback_context, callbacks_of

# Gives a copy of the draft the model of the first so many tasks.
Keep = Callable[[Any, int], Any]
_NOTHING = contextlib.nullcontext()


class Reporting(CallbackSupportMixin):
    """An estimator whose `fit` runs within `reported`."""

    verbose: Any = 0  # for one that has no such parameter, or was pickled before it had


class Progress:
    """One fit's tasks. Hooks run on the thread that called `fit`, in the tasks' order.

    `Progress()` reports to nobody, and costs next to nothing.
    """

    def __init__(self, estimator: Any = None, draft: Any = None, context: Any = None, **data: Any) -> None:
        self._estimator, self._draft, self._context, self._data = estimator, draft, context, data
        if not isinstance(verbose := getattr(estimator, "verbose", 0), int | np.integer | np.bool_):
            raise ValueError(f"verbose must be a whole number or a bool. Got {verbose!r} instead.")
        self._has_bar = bool(verbose > 0)
        self.is_followed = self._has_bar or context is not None
        self.n_done, self.has_stopped = 0, False
        self._has_begun = False
        self._bar: Any = None
        self._linked: deque[Any] = deque()

    def expect(
        self,
        n_tasks: int,
        name: str,
        keep: Keep | None = None,
        stops: bool = True,
        seconds: float = math.inf,
        n_steps: int = 0,
    ) -> None:
        """Comes once, before at most `n_tasks` tasks. `stops` says whether the fit heeds `has_stopped`.

        Where tasks differ in size, `n_steps` is their likely sum, which the bar counts.
        """
        self._n_tasks, self._name, self._keep, self._stops = int(n_tasks), name, keep, stops
        self._has_begun = True
        if self._context:
            self._context.max_subtasks = self._n_tasks
            self._context.call_on_fit_task_begin(estimator=self._estimator, **self._data)
        if self._has_bar and n_tasks:
            from .bar import Bar

            self._bar = Bar(type(self._estimator).__name__, name, n_steps or self._n_tasks, seconds)

    def task(self, n_steps: int = 1) -> contextlib.AbstractContextManager[None]:
        """Around one task. A callback's wish to stop then shows in `has_stopped`."""
        return self._followed_task(n_steps) if self.is_followed else _NOTHING

    def tasks(self, n_tasks: int) -> Iterable[int]:
        """`range(n_tasks)`, where each turn of the loop is a task. It ends early if a callback says so."""
        return self._followed_tasks(n_tasks) if self.is_followed else range(n_tasks)

    def reach(self, n_done: int) -> None:
        """For tasks that are heard of only when they are done."""
        deque(self.tasks(n_done - self.n_done), maxlen=0)

    def links(self, members: Sequence[Any]) -> list[Any]:
        """For the next tasks, each of which fits a clone of its member within `linked`, in any process."""
        if not self._context:
            return [None] * len(members)
        spreads = any(isinstance(one, AutoPropagatedCallback) for one in callbacks_of(self._estimator))
        links = []
        for member in members:
            self._linked.append(context := self._context.subcontext(self._name))
            is_linked = hasattr(type(member), "set_callbacks") and (spreads or callbacks_of(member))
            links.append(context if is_linked else None)
            with linked(links[-1], clone(member) if is_linked else None):
                pass  # tells this process's context which hooks the member will call in its place
        return links

    def say(self, line: str) -> None:
        """Print a line without tearing the bar."""
        with _NOTHING if self._bar is None else self._bar.external_write_mode():
            print(line)

    @contextlib.contextmanager
    def _followed_task(self, n_steps: int = 1) -> Iterator[None]:
        if self._context:
            context = self._linked.popleft() if self._linked else self._context.subcontext(self._name)
            context.call_on_fit_task_begin(**self._offer())
        yield
        self.n_done += 1
        if self._bar is not None:
            self._bar.count(n_steps)
        if self._context and context.call_on_fit_task_end(**self._offer()):
            self.has_stopped = self._stops
            if not self._stops and self.n_done < self._n_tasks:
                message = (
                    f"{type(self._estimator).__name__} needs all its fits, so a callback cannot stop it."
                )
                warnings.warn(f"{message} Raise an error to abandon it.", UserWarning, stacklevel=1)

    def _followed_tasks(self, n_tasks: int) -> Iterator[int]:
        for number in range(n_tasks):
            if self.has_stopped:
                return
            with self._followed_task():
                yield number

    def _offer(self) -> dict[str, Any]:
        return {"estimator": self._estimator, "reconstruction_attributes": self._so_far, **self._data}

    def _so_far(self) -> dict[str, Any] | None:
        if self._keep is None or not self.n_done:
            return None
        self._keep(model := without_callbacks(self._draft), self.n_done)
        return {"__dict__": dict(vars(model))}  # nothing of an earlier fit is left. A copy, as in `drafted`

    def _complete(self) -> None:
        if not self._has_begun:
            self.expect(0, "")
        if self._bar is not None:
            self._bar.complete()
        if self._context:
            self._context.call_on_fit_task_end(**self._offer() | {"reconstruction_attributes": {}})

    def _close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextlib.contextmanager
def reported(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Iterator[tuple[Any, Progress]]:
    """A draft to fit, as from `drafted`, and the fit's progress."""
    metadata = None if sample_weight is None else {"sample_weight": sample_weight}
    with callback_context(estimator) if _has_callbacks(estimator) else _NOTHING as context:
        progress = Progress()
        try:
            with drafted(estimator) as draft:
                yield draft, (progress := Progress(estimator, draft, context, X=X, y=y, metadata=metadata))
            progress._complete()
        finally:
            progress._close()


def linked(link: Any, member: Any) -> contextlib.AbstractContextManager[None]:
    """Within it, the member's fit is one of the ensemble's tasks, and has the callbacks that propagate."""
    return _NOTHING if link is None else link.propagate_callback_context(member)


def without_callbacks(estimator: Any) -> Any:
    """A shallow copy, with no trace of callbacks or of a fit that they follow."""
    bare = object.__new__(type(estimator))
    vars(bare).update(
        {name: held for name, held in vars(estimator).items() if name not in CALLBACK_ATTRIBUTES}
    )
    return bare


def _has_callbacks(estimator: Any) -> bool:
    """A member's own count too: its fits are then parts of one run."""
    own = vars(estimator)
    pairs = own["estimators"] if isinstance(own.get("estimators"), list) else ()
    named = [pair[-1] for pair in pairs if isinstance(pair, tuple) and pair]
    return any(map(callbacks_of, (estimator, own.get("estimator"), *named)))
