"""Each library's gradient boosting, set up to do the same work, behind its quickest public calls."""

import functools
from collections.abc import Callable
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from joblib import cpu_count
from scipy import sparse
from sklearn import ensemble

import fastboost

from .datasets import REGRESSION

ROUNDS, RATE, LEAVES, BINS, MIN_ROWS, MIN_HESSIAN, L2 = 100, 0.1, 31, 255, 20, 1e-3, 1.0


def _categorical_columns(X: Any) -> list[str]:
    return list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []


class Fastboost:
    """The other libraries override what differs."""

    module: Any = fastboost

    def __init__(self, n_classes: int) -> None:
        self.is_regression = n_classes == REGRESSION
        self.model = self._make()

    def _make(self) -> Any:
        kind = "HistGradientBoostingRegressor" if self.is_regression else "HistGradientBoostingClassifier"
        return getattr(self.module, kind)(
            max_iter=ROUNDS,
            learning_rate=RATE,
            max_leaf_nodes=LEAVES,
            max_bins=BINS,
            min_samples_leaf=MIN_ROWS,
            l2_regularization=L2,
            early_stopping=False,
            random_state=0,
        )

    def accepts(self, X: Any) -> bool:
        return True

    def adapter(self, X: Any) -> Callable[[Any], Any]:
        """What makes tables like `X` acceptable. Its time is not counted."""
        return lambda table: table

    def predictor(self) -> Callable[[Any], np.ndarray]:
        return self.model.predict if self.is_regression else self.model.predict_proba

    def leaf_counts(self) -> list[int]:
        return ((np.diff(self.model._model.forest.tree_start) + 1) // 2).tolist()


class ScikitLearn(Fastboost):
    module = ensemble

    def accepts(self, X: Any) -> bool:
        return not sparse.issparse(X)

    def adapter(self, X: Any) -> Callable[[Any], Any]:
        """It refuses more levels than bins, so the rarest become missing."""
        counts = {name: X[name].value_counts() for name in _categorical_columns(X)}
        kept = {name: list(count.index[: BINS - 1]) for name, count in counts.items() if len(count) >= BINS}
        if not kept:
            return super().adapter(X)
        return lambda table: table.assign(
            **{name: table[name].cat.set_categories(kept[name]) for name in kept}
        )

    def leaf_counts(self) -> list[int]:
        return [tree.get_n_leaf_nodes() for trees in self.model._predictors for tree in trees]


class LightGBM(Fastboost):
    def _make(self) -> Any:
        return (lightgbm.LGBMRegressor if self.is_regression else lightgbm.LGBMClassifier)(
            n_estimators=ROUNDS,
            learning_rate=RATE,
            num_leaves=LEAVES,
            max_bin=BINS,
            min_child_samples=MIN_ROWS,
            min_child_weight=MIN_HESSIAN,
            reg_lambda=L2,
            n_jobs=cpu_count(),
            random_state=0,
            verbose=-1,
        )

    def predictor(self) -> Callable[[Any], np.ndarray]:
        return self.model.booster_.predict

    def leaf_counts(self) -> list[int]:
        return [tree["num_leaves"] for tree in self.model.booster_.dump_model()["tree_info"]]


class XGBoost(Fastboost):
    def _make(self) -> Any:
        return (xgboost.XGBRegressor if self.is_regression else xgboost.XGBClassifier)(
            n_estimators=ROUNDS,
            learning_rate=RATE,
            tree_method="hist",
            grow_policy="lossguide",
            max_depth=0,
            max_leaves=LEAVES,
            max_bin=BINS,
            # It has no least row count, but under squared error the hessians count the rows.
            min_child_weight=MIN_ROWS if self.is_regression else MIN_HESSIAN,
            reg_lambda=L2,
            enable_categorical=True,
            n_jobs=cpu_count(),
            random_state=0,
        )

    def predictor(self) -> Callable[[Any], np.ndarray]:
        return self.model.get_booster().inplace_predict

    def leaf_counts(self) -> list[int]:
        return [tree.count("leaf=") for tree in self.model.get_booster().get_dump()]


class CatBoost(Fastboost):
    def _make(self) -> Any:
        return (catboost.CatBoostRegressor if self.is_regression else catboost.CatBoostClassifier)(
            iterations=ROUNDS,
            learning_rate=RATE,
            depth=LEAVES.bit_length(),
            border_count=BINS - 1,
            l2_leaf_reg=L2,
            random_seed=0,
            verbose=False,
            allow_writing_files=False,
        )

    def adapter(self, X: Any) -> Callable[[Any], Any]:
        """It predicts far sooner from codes than from its own categorical features."""
        if not (names := _categorical_columns(X)):
            return super().adapter(X)
        return lambda table: table.assign(**{name: table[name].cat.codes for name in names})

    def predictor(self) -> Callable[[Any], np.ndarray]:
        kind = "RawFormulaVal" if self.is_regression else "Probability"
        return functools.partial(self.model.predict, prediction_type=kind)

    def leaf_counts(self) -> list[int]:
        return self.model.get_tree_leaf_counts().tolist()


FITTERS = {"fastboost": Fastboost, "lightgbm": LightGBM, "xgboost": XGBoost, "sklearn": ScikitLearn}
PREDICTORS = FITTERS | {"catboost": CatBoost}
