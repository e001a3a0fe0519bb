"""What the automatic classifier and regressor share: a fit from a raw table to two layers of models."""

import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning
from sklearn.utils.validation import check_is_fitted

from ..combining.folds import Fold
from ..combining.meta_features import side_by_side
from ..devices import CPU, backend_of, device_for
from ..fitting import draw_seed, store_parameters
from ..inputs.schema import Schema, record_columns
from ..inputs.targets import at_usable_scale, read_weights
from ..process_state import one_blas_thread, own_warning_filters
from ..progress.tasks import Progress, Reporting, reported
from ..sklearn_adapter import take_rows
from ..threads import share_of, sharing
from . import leaderboard
from .caveats import caveats
from .checks import check_settings, read_y, try_scoring
from .clock import Clock
from .features import Features, Layout, indexable_table
from .layers import Layer, predict_layers  # pickles of 0.3.0 find Layer here
from .learners import Task, sampling_order
from .portfolio import MOST_STACKS, first_layer, second_layer
from .rows import draw_lots, folds_of, plan, read_groups, stack_folds
from .search import TASKS_A_MEMBER, Problem, Search
from .stack import stack_layout, stack_matrix

_FIRST_LAYER_END, _SECOND_LAYER_END = 0.86, 0.96  # shares of the time limit
_FEWEST_STACKED_ROWS = 300
_PASSES_IN_A_STACK, _SCORINGS_IN_A_STACK = 15, 3  # over the out-of-fold predictions, at the least


def _silence_members() -> None:
    """A member is judged by its score, and the user is not to blame for the folds and samples."""
    for category in ConvergenceWarning, UndefinedMetricWarning:
        warnings.simplefilter("ignore", category)
    warnings.filterwarnings("ignore", "The (least populated class|number of unique classes)")


class AutoEnsemble(Reporting, BaseEstimator):
    _keeps_groups_whole = True

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(
        self,
        *,
        time_limit: float | None = 60,
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
        device: str = "auto",
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for an ensemble. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_features)
            Numbers, booleans, categories, strings, dates and free text, with any missing values.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Not negative. It weighs both fits and scores. Rows of weight zero are left out.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay together in folds and in early stopping.

        Returns
        -------
        self
        """
        check_settings(self)
        clock = Clock(self.time_limit)
        # BLAS's idle threads would spin on the kernels' cores, and its sums depend on how many there are.
        with reported(self, X, y, sample_weight) as (draft, progress):
            with one_blas_thread(), own_warning_filters(), sharing(share_of(self.n_jobs)):
                messages = draft._fit(X, y, sample_weight, groups, clock, progress)
            for message in messages:
                warnings.warn(message, UserWarning, stacklevel=2)
        return self

    @property
    def leaderboard_(self) -> leaderboard.Leaderboard:
        """A row for each model that was tried."""
        check_is_fitted(self)
        return leaderboard.Leaderboard(self._leaderboard)

    @property
    def named_estimators_(self) -> dict[str, Any]:
        """The first layer's members that were kept, heaviest first."""
        check_is_fitted(self)
        return dict(self._first.models)

    @property
    def weights_(self) -> np.ndarray:
        """Their weights in the first layer's mean."""
        check_is_fitted(self)
        return np.array(self._first.weights)

    @property
    def oof_predictions_(self) -> np.ndarray:
        """Their out-of-fold predictions side by side, with NaN in the rows that no fold tested."""
        check_is_fitted(self)
        n_rows, rows, columns = self._out_of_fold
        predictions = np.full((n_rows, columns.shape[1]), np.nan)
        predictions[rows] = columns
        return predictions

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_first")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: Any, weight: Any, groups: Any, clock: Clock, progress: Progress) -> list[str]:
        """Returns what the user should be warned of."""
        device = device_for(self.device, X)
        backend_of(device)  # refuses a GPU that cannot be used
        table, source = indexable_table(X)
        record_columns(self, source, X)
        n_rows, self._schema = source.shape[0], Schema(source.names, [None] * source.shape[1])
        y = read_y(self, y, n_rows)
        weight = at_usable_scale(read_weights(weight, n_rows, CPU, "sample_weight"))
        groups = None if groups is None else read_groups(groups, n_rows)
        _silence_members()
        classes = getattr(self, "classes_", None)
        task = Task(
            Layout((), 0, False),
            0 if classes is None else len(classes),
            draw_seed(self.random_state) % 2**32,
            device,
        )
        usable = np.arange(n_rows) if weight is None else np.flatnonzero(weight)
        if len(usable) < 2:
            raise ValueError("Cross-validation needs two rows of positive weight, but got n_samples=1.")
        order = usable[sampling_order(y[usable], task)]
        try_scoring(self.scoring, y, order[: task.n_classes + 100], classes, weight)
        n_used, task = plan(table, y, order, task, clock)
        rows = usable if n_used == len(usable) else np.sort(order[:n_used])
        folds = folds_of(self.cv, table, y, groups, rows, task)
        self._features, self.n_samples_used_ = Features(), len(rows)
        matrix = self._features.fit_transform(table if len(rows) == n_rows else take_rows(table, rows))
        task = task._replace(layout=self._features.layout)
        lots = draw_lots(folds, None if groups is None else groups[rows], len(rows), task.seed)
        weight = None if weight is None else weight[rows] / weight.max()
        weight = None if weight is None else weight / weight.mean()
        problem = Problem(matrix, y[rows], classes, weight, lots, folds, self.scoring, self.n_jobs)
        portfolio = first_layer(task, problem.y, not clock.cut_compiling_short)
        n_members = len(portfolio) + MOST_STACKS
        n_fits = n_members * len(folds) + n_members // 4  # about a quarter are chosen, and so refitted
        progress.expect(TASKS_A_MEMBER * n_members, "fit", seconds=max(clock.left, 1e-3), n_steps=n_fits)
        search = Search(problem, portfolio, clock, _FIRST_LAYER_END * clock.limit, progress)
        searched = clock.elapsed
        tested, predictions = search.out_of_fold(search.chosen, search.n_folds)
        self._first, self._leaderboard = Layer.of(search), leaderboard.rows_of(search, 1)
        self._out_of_fold = n_rows, rows[tested], side_by_side(predictions, "shares", task.n_classes)
        self._second: Layer | None = None
        least = (
            _PASSES_IN_A_STACK * (clock.elapsed - searched) + _SCORINGS_IN_A_STACK * search.scoring_seconds
        )
        has_time = clock.elapsed + least < _SECOND_LAYER_END * clock.limit
        may_stack = has_time and not progress.has_stopped and len(tested) >= _FEWEST_STACKED_ROWS
        if may_stack and (folds := stack_folds(self.cv, groups is not None, problem, tested)):
            self._stack(problem, tested, folds, predictions, task, clock, progress)
        return list(caveats(self._features, search, problem, clock))

    def _stack(
        self,
        first: Problem,
        rows: np.ndarray,
        folds: list[Fold],
        predictions: list[Any],
        task: Task,
        clock: Clock,
        progress: Progress,
    ) -> None:
        n_members = len(predictions)
        problem = first._replace(
            X=stack_matrix(predictions, self._first.weights, first.X[rows], task.layout),
            y=first.y[rows],
            weight=None if first.weight is None else first.weight[rows],
            lots=first.lots[rows],
            folds=folds,
        )
        task = task._replace(layout=stack_layout(n_members, task.n_classes, task.layout))
        portfolio = second_layer(task, n_members, len(rows))
        search = Search(problem, portfolio, clock, _SECOND_LAYER_END * clock.limit, progress)
        self._second, self._leaderboard = Layer.of(search), self._leaderboard + leaderboard.rows_of(search, 2)

    def _encoded(self, X: Any) -> Any:
        check_is_fitted(self)
        table, source = indexable_table(X)
        self._schema.check(source, X, self)
        return self._features.transform(table)

    def _member_answers(self, X: Any) -> list[np.ndarray]:
        with sharing(share_of(self.n_jobs)):
            return self._first.answers(self._encoded(X), getattr(self, "classes_", None))

    def _predict(self, X: Any) -> np.ndarray:
        matrix, classes = self._encoded(X), getattr(self, "classes_", None)
        with sharing(share_of(self.n_jobs)):
            return predict_layers(self._first, self._second, matrix, self._features.layout, classes)
