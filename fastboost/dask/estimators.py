"""The estimators. Each is the ordinary class, with a fit and predictions that also take Dask collections."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import dask

import fastboost

from ..devices import device_for
from ..fitting import draw_seed, forget
from ..progress.tasks import reported, without_callbacks
from ..sklearn_adapter import as_loss_object, check_parameters, only_predicts
from .boosting import fit_booster
from .cluster import Cluster
from .forests import fit_forest
from .partitions import Data, computed_together, load
from .prediction import predict_lazily

_LAZY_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "predict_quantiles",
    "apply",
)


def _recast(estimator: Any, kind: type) -> Any:
    recast: Any = object.__new__(kind)
    vars(recast).update(vars(estimator))
    return recast


def _lazy(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def answer(self: "OnDask", X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not dask.is_dask_collection(X):
            return method(self, X, *arguments, **keywords)
        return predict_lazily(self.to_local(), method.__name__, X, *arguments, **keywords)

    return answer


class OnDask:
    _local: ClassVar[Any]

    def __init_subclass__(cls, **keywords: Any) -> None:
        if cls.__module__ == __name__ and len(cls.__bases__) == 2:
            cls._local = local = cls.__bases__[1]
            for name in filter(functools.partial(hasattr, local), _LAZY_METHODS):
                setattr(cls, name, _lazy(getattr(local, name)))
        super().__init_subclass__(**keywords)

    def to_local(self) -> Any:
        """The same estimator as the ordinary class, which needs no Dask. A fitted one is pickled as that."""
        return _recast(self, self._local)

    @classmethod
    def from_local(cls, estimator: Any) -> Self:
        """The same estimator as this class, for lazy predictions or a warm start on a cluster.

        Parameters
        ----------
        estimator : the ordinary class of this name
            Fitted or not.
        """
        if not isinstance(estimator, cls._local):
            raise TypeError(f"Expected a fastboost.{cls._local.__name__}, got {type(estimator)}.")
        return _recast(estimator, cls)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As in the ordinary class. The predictions and `y` are brought to the client, and X is not."""
        local = self.to_local()
        if not dask.is_dask_collection(X):
            return local.score(X, y, sample_weight)
        arrays = self.predict(X), y, sample_weight  # type: ignore[attr-defined]
        predicted, y, weight = computed_together(arrays)
        local.predict = lambda _: predicted
        return local.score(None, y, weight)

    def __reduce_ex__(self, protocol: Any) -> Any:
        is_fitted = self.__sklearn_is_fitted__()  # type: ignore[attr-defined]
        return (copy.copy, (self.to_local(),)) if is_fitted else super().__reduce_ex__(protocol)

    def __copy__(self) -> Self:
        return _recast(self, type(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return _recast(copy.deepcopy(self.to_local(), memo), type(self))

    def _fit_on_cluster(self, sets: dict[str, Data], fit: Callable[..., dict[str, Any]]) -> Self:
        local = without_callbacks(self.to_local())
        if device_for(local.device, None) != "cpu":
            raise ValueError("A fit on Dask runs on the workers' CPUs. Pass device='cpu'.")
        parameters = local.get_params(deep=False)
        local.random_state = draw_seed(local.random_state)  # the same for all members
        with contextlib.closing(Cluster()) as cluster, reported(self, *sets[""]) as (draft, progress):
            loaded = load(cluster, sets, local.categorical_features)
            del cluster.hosts[min(X.starts[-1] for X, *_ in loaded) :]  # a member has at least one row
            attributes = fit(cluster, loaded, copy.copy(local), progress)
            forget(draft, *vars(local))
            vars(draft).update(attributes | parameters)
        return self


class BoostingOnDask(OnDask):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit on the current client's workers, or here if X is no Dask collection.

        Parameters
        ----------
        X : Dask array or DataFrame of shape (n_samples, n_features)
            Lazy or persisted, with partitions of any or unknown sizes.
        y, sample_weight : Dask collection or array-like
            Matched to X's rows by position. They may be partitioned differently.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            Rows for early stopping to watch, in place of a share of X.

        Returns
        -------
        self
        """
        model: Any = self
        if not dask.is_dask_collection(X):
            validation = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
            return self._local.fit(self, X, y, sample_weight, **validation)
        model._check_arguments(X_val, y_val, sample_weight_val)
        if (loss := as_loss_object(model.loss)) and not loss.name:
            raise ValueError("A fit on Dask takes a loss by name or as a function, not as an object.")
        if model.early_stopping and callable(model.scoring) and not only_predicts(model.scoring):
            raise ValueError(
                "A fit on Dask cannot give a scoring function the rows of X. Pass a scorer's name, or one "
                "from sklearn.metrics.make_scorer."
            )
        sets = {"": (X, y, sample_weight), "_val": (X_val, y_val, sample_weight_val)}
        return self._fit_on_cluster(
            {key: data for key, data in sets.items() if data[0] is not None}, fit_booster
        )


class ForestOnDask(OnDask):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the current client's workers, or here if X is no Dask collection.

        Parameters
        ----------
        X : Dask array or DataFrame of shape (n_samples, n_features)
            Lazy or persisted, with partitions of any or unknown sizes.
        y, sample_weight : Dask collection or array-like
            Matched to X's rows by position. They may be partitioned differently.

        Returns
        -------
        self
        """
        if not dask.is_dask_collection(X):
            return self._local.fit(self, X, y, sample_weight)
        check_parameters(self)
        return self._fit_on_cluster({"": (X, y, sample_weight)}, fit_forest)


class HistGradientBoostingClassifier(BoostingOnDask, fastboost.HistGradientBoostingClassifier):
    """`fastboost.HistGradientBoostingClassifier` on Dask collections, with the same parameters."""


class HistGradientBoostingRegressor(BoostingOnDask, fastboost.HistGradientBoostingRegressor):
    """`fastboost.HistGradientBoostingRegressor` on Dask collections, with the same parameters."""


class RandomForestClassifier(ForestOnDask, fastboost.RandomForestClassifier):
    """`fastboost.RandomForestClassifier` on Dask collections, with the same parameters."""


class RandomForestRegressor(ForestOnDask, fastboost.RandomForestRegressor):
    """`fastboost.RandomForestRegressor` on Dask collections, with the same parameters."""


class ExtraTreesClassifier(ForestOnDask, fastboost.ExtraTreesClassifier):
    """`fastboost.ExtraTreesClassifier` on Dask collections, with the same parameters."""


class ExtraTreesRegressor(ForestOnDask, fastboost.ExtraTreesRegressor):
    """`fastboost.ExtraTreesRegressor` on Dask collections, with the same parameters."""
