"""Classic boosting's `init`: the estimator whose predictions the trees start from."""

import copy
from typing import Any

import numpy as np
from scipy import special
from sklearn.dummy import DummyClassifier, DummyRegressor

from fastboost_kernels.boosting import Loss, LossKind, Rows

from ..devices import to_host
from ..inputs.for_members import indexable, is_frame
from ..sklearn_adapter import take_rows

_LEAST_PROBABILITY = np.finfo(np.float64).eps


class InitialModel:
    """A copy of `init`, fitted to class numbers or targets in host arrays. `n_classes` is 0 in regression."""

    def __init__(self, init: Any, X: Any, training: Rows, loss: Loss, n_classes: int) -> None:
        # A clone would lose what an `init` that wraps a fitted model knows.
        self.estimator, self._keeps_frames = copy.deepcopy(init), is_frame(X)
        self._kind, self._n_classes = loss.kind, n_classes
        index, y, weight = map(to_host, training[1:4])
        weights = {} if weight is None else {"sample_weight": weight}
        try:
            self.estimator.fit(self._rows(X, index), y[0], **weights)
        except (TypeError, ValueError) as error:
            signs = "unexpected keyword argument 'sample_weight'", "does not accept the sample_weight"
            if not any(sign in str(error) for sign in signs):
                raise
            message = f"The initial estimator {type(init).__name__} does not support sample weights."
            raise ValueError(message) from error

    def scores(self, X: Any, index: np.ndarray | None = None) -> np.ndarray:
        """(n_rows, n_outputs), of rows `index` or all."""
        X = self._rows(X, index)
        if self._n_classes:
            scores = self._class_scores(np.asarray(self.estimator.predict_proba(X), np.float64))
        else:
            scores = np.asarray(self.estimator.predict(X), np.float64).reshape(-1, 1)
        if len(scores) != X.shape[0] or not np.isfinite(scores).all():
            raise ValueError("The initial estimator must give one finite prediction for each row.")
        return scores

    def constant(self, n_columns: int) -> np.ndarray:
        """The scores of every row, (n_outputs,)."""
        kind = type(self.estimator)
        if kind not in (DummyClassifier, DummyRegressor) or self.estimator.strategy == "stratified":
            raise ValueError(f"init={kind.__name__} does not give every row the same score.")
        return self.scores(np.zeros((1, n_columns)))[0]

    def _class_scores(self, shares: np.ndarray) -> np.ndarray:
        if shares.shape[1] != self._n_classes:  # a class had no weight
            shares, seen = np.zeros((len(shares), self._n_classes)), shares
            shares[:, np.asarray(self.estimator.classes_, np.intp)] = seen
        shares = shares.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        if self._kind == LossKind.MULTINOMIAL:
            logs = np.log(shares)
            return logs - logs.mean(axis=1, keepdims=True)
        return special.logit(shares[:, 1:]) / (2 if self._kind == LossKind.EXPONENTIAL else 1)

    def _rows(self, X: Any, index: np.ndarray | None) -> Any:
        X = indexable(to_host(X), self._keeps_frames)
        return X if index is None else take_rows(X, index)


def constant_estimator(loss: Loss, baseline: np.ndarray, n_columns: int) -> Any:
    """The fitted dummy that scikit-learn would start from, with this baseline."""
    if loss.kind == LossKind.SQUARED:
        return DummyRegressor().fit(np.zeros((1, n_columns)), baseline)
    if loss.quantiles:
        quantile = 0.5 if loss.kind == LossKind.HUBER else loss.quantiles[0]
        return DummyRegressor(strategy="quantile", quantile=quantile).fit(np.zeros((1, n_columns)), baseline)
    if loss.kind != LossKind.MULTINOMIAL:
        baseline = np.array([-baseline[0] if loss.kind == LossKind.EXPONENTIAL else 0.0, baseline[0]])
    numbers = np.arange(len(baseline), dtype=np.float64)
    return DummyClassifier().fit(np.zeros((len(numbers), n_columns)), numbers, special.softmax(baseline))
