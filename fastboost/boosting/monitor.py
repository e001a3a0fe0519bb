"""What classic boosting shows a `monitor` of the fit in progress."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fastboost_kernels.stagewise import Stages

from ..devices import to_host
from ..inputs.for_members import indexable
from ..sklearn_adapter import take_rows
from ..threads import recent_thread_count


class Locals(Mapping[str, Any]):
    """The variables of scikit-learn's loop that a monitor reads, each worked out only if it does.

    They are host arrays on any device.
    """

    def __init__(self, estimator: Any, X: Any, stages: Stages) -> None:
        rows, n_training = stages.rows, stages.n_training
        index = np.arange(rows.n_rows) if rows.index is None else to_host(rows.index)
        weight = np.ones(rows.n_rows) if rows.weight is None else to_host(rows.weight)

        def raw_predictions() -> np.ndarray:
            scores = estimator._sum.scores_of(rows, X, recent_thread_count(estimator.n_jobs))
            return to_host(scores).T[:n_training]

        def part(suffix: str, chosen: slice) -> dict[str, Callable[[], Any]]:
            makers: dict[str, Callable[[], Any]] = {
                f"X{suffix}": functools.cache(lambda: take_rows(indexable(to_host(X), True), index[chosen])),
                f"y{suffix}": lambda: to_host(rows.y[0, chosen]).copy(),
                f"sample_weight{suffix}": lambda: weight[chosen].copy(),
            }
            return makers if len(index[chosen]) else dict.fromkeys(makers, lambda: None)

        self._makers = {
            **part("", slice(n_training)),
            **part("_val", slice(n_training, None)),
            "self": lambda: estimator,
            "i": lambda: estimator.n_estimators_ - 1,
            "raw_predictions": raw_predictions,
            "begin_at_stage": lambda: stages.first_round,
            "n_samples": lambda: n_training,
            "n_inbag": lambda: stages.n_in_bag or n_training,
            "do_oob": lambda: stages.n_in_bag is not None,
        }

    def __getitem__(self, name: str) -> Any:
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
