"""How a fitted tree model answers: it picks a back end, reads X there, and returns X's kind of array."""

from collections.abc import Callable, Iterator
from typing import Any

from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score, r2_score

from fastboost_kernels.tables import Table

from .devices import CPU, Backend, is_on_gpu, returned_like, to_host
from .inputs.schema import Schema
from .threads import recent_thread_count

Ask = Callable[[Backend, Table, int], Any]  # the last is the thread count


def answer(schema: Schema, estimator: Any, X: Any, ask: Ask) -> Any:
    backend, n_threads = schema.placement.backend(estimator, X), recent_thread_count(estimator.n_jobs)
    if backend is CPU and not is_on_gpu(X):
        return ask(CPU, schema.table(X, estimator, CPU), n_threads)
    with backend.active():
        return returned_like(ask(backend, schema.table(X, estimator, backend), n_threads), X)


def answer_in_stages(schema: Schema, estimator: Any, X: Any, ask: Ask) -> Iterator[Any]:
    """`ask` gives an iterator. The caller's own GPU is the current one between its stages."""
    backend, n_threads = schema.placement.backend(estimator, X), recent_thread_count(estimator.n_jobs)
    with backend.active():
        stages = ask(backend, backend.put_table(schema.table(X, estimator, backend)), n_threads)
    if backend is CPU and not is_on_gpu(X):
        yield from stages
        return
    while True:
        with backend.active():
            if (stage := next(stages, None)) is None:
                return
            stage = returned_like(stage, X)
        yield stage


class Scored:
    """scikit-learn's `score`, for GPU arrays too."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or R^2 of `predict(X)`."""
        return self._score_of(self.predict(X), y, sample_weight)  # type: ignore[attr-defined]

    def _score_of(self, predicted: Any, y: Any, weight: Any) -> float:
        metric = accuracy_score if isinstance(self, ClassifierMixin) else r2_score
        return metric(to_host(y), to_host(predicted), sample_weight=to_host(weight))
