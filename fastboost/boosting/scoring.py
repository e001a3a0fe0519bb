"""Early stopping on a scikit-learn scorer, answered from the booster's own raw scores where possible."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import check_scoring

from fastboost_kernels.boosting import Booster, Rows
from fastboost_kernels.forest import Forest, concatenate
from fastboost_kernels.once import cached
from fastboost_kernels.prediction import Link

from ..devices import Backend, as_cupy, is_on_gpu, to_host
from ..inputs.sampling import choose_rows
from ..sklearn_adapter import take_rows
from ..threads import recent_thread_count
from .model import Finish, Model, apply_link

SCORED_TRAINING_ROWS = 10_000


class _Sample(NamedTuple):
    X: Any
    y: np.ndarray
    keywords: dict[str, np.ndarray]
    columns: Any  # of the booster's scores


class _ModelSoFar(Model):
    """Knows the raw scores of one X. Only for any other does it put its trees together."""

    def __init__(self, model: Model, forests: list[Forest], X: Any, raw: Any, backend: Backend) -> None:
        self.schema, self.baseline = model.schema, model.baseline
        self._forests, self._X, self._raw, self._backend = list(forests), X, raw, backend

    @cached
    def forest(self) -> Forest:  # type: ignore[override]
        return concatenate(self._forests)

    def predict(self, estimator: Any, X: Any, link: Link, finish: Finish, start: Any = None) -> Any:
        if X is not self._X or start is not None:
            return super().predict(estimator, X, link, finish, start)
        return to_host(
            finish(apply_link(self._raw, link, self._backend, recent_thread_count(estimator.n_jobs)))
        )


class ScorerJudge:
    """Scores the validation rows and, as scikit-learn does, at most 10,000 training rows."""

    def __init__(self, estimator: Any, parts: list[tuple[Any, Rows]], backend: Backend) -> None:
        self._estimator, self._backend = estimator, backend
        self._scorer = check_scoring(estimator, estimator.scoring)
        self._samples: list[_Sample] = []
        first = 0
        for X, rows in parts:
            chosen = backend.xp.arange(rows.n_rows)
            if not first and rows.n_rows > SCORED_TRAINING_ROWS:
                classes = rows.y[0] if hasattr(estimator, "classes_") else None
                chosen = chosen[
                    choose_rows(rows.n_rows, SCORED_TRAINING_ROWS, classes, estimator._seed, backend)
                ]
            index = to_host(chosen if rows.index is None else rows.index[chosen])
            # A named scorer only passes X on, so any object of its own will do.
            sample = _rows_of(X, index) if callable(estimator.scoring) else index
            keywords = {} if rows.weight is None else {"sample_weight": to_host(rows.weight[chosen])}
            y = estimator._restore_y(to_host(rows.y[:, chosen]))
            self._samples.append(_Sample(sample, y, keywords, first + chosen))
            first += rows.n_rows

    def __call__(self, booster: Booster, forests: list[Forest]) -> list[float]:
        scores, raw = [], booster.scores()
        for X, y, keywords, columns in self._samples:
            so_far = copy.copy(self._estimator)
            so_far._model = _ModelSoFar(self._estimator._model, forests, X, raw[:, columns].T, self._backend)
            scores.append(float(self._scorer(so_far, X, y, **keywords)))
        return scores


def _rows_of(X: Any, index: np.ndarray) -> Any:
    if is_on_gpu(X):
        return as_cupy(X)[index]
    return take_rows(X.tocsr() if sparse.issparse(X) else X, index)
