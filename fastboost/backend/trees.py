"""From a matrix to bins, histograms, splits and trees, and from trees to predictions."""

import functools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastboost_kernels.boosting import MAX_BINS, MAX_ROWS, Binning, Growth, Job, Loss, LossKind, Rows, Steps
from fastboost_kernels.forest import Forest, concatenate
from fastboost_kernels.prediction import Link
from fastboost_kernels.tables import KIND_OF_DTYPE, Table, matrix_table

from ..boosting.model import NO_TREES
from ..devices import Backend, to_host
from ..model_files.tree_checks import check_forest
from ..threads import count_threads, recent_thread_count
from .checks import finite, numbers, real, require_codes, where_lies, whole


class Binned:
    """What `bin_features` makes of a matrix. Threads may share it, and take turns.

    Attributes
    ----------
    shape : tuple of int
        That of X.
    edges : list of ndarray
        For each column, the highest value of each bin. The last is infinity.
    missing_bin : int
        The bin of NaN in every column, after all the others.
    """

    def __init__(self, steps: Steps, shape: tuple[int, int], backend: Backend) -> None:
        self._steps, self._backend, self._lock = steps, backend, threading.RLock()
        self.shape, self.missing_bin = shape, int(steps.bins.n_bins.max())
        self.edges = np.split(steps.bins.edges.copy(), steps.bins.edge_start[1:-1])

    def __reduce__(self) -> NoReturn:
        raise TypeError("Binned cannot be pickled or copied. Send X, and call bin_features in each process.")

    def codes(self) -> Any:
        """Each cell's bin: a new uint16 array in the shape of X."""
        with self._backend.active():
            columns = self._backend.xp.empty(self.shape[::-1], np.uint16)
            for number, (column, edges) in enumerate(zip(columns, self.edges, strict=True)):
                column[:] = self._steps.codes(number)
                column[column == len(edges)] = self.missing_bin
            return columns.T


class Histograms(NamedTuple):
    """Sums over the rows in each bin, all of shape (n_features, missing_bin + 1)."""

    gradient: Any
    hessian: Any
    count: Any  # type: ignore[assignment]


class Split(NamedTuple):
    """`x <= threshold` goes left or, in a categorical feature, `x in left_levels` (else None).

    `gain` is twice the fall in the loss's quadratic model. `goes_left` is a mask of all the rows.
    """

    feature: int
    threshold: float
    left_levels: np.ndarray | None
    missing_left: bool
    gain: float
    left_value: float
    right_value: float
    goes_left: Any


def bin_features(
    X: Any, *, max_bins: int = 255, categorical: Sequence[int] = (), n_jobs: int | None = None
) -> Binned:
    """Replace each value by the number of its bin, as `HistGradientBoosting*` does.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        Real numbers of any dtype and layout. NaN is missing. Later changes to it have no effect.
    max_bins : int, default=255
        The most bins of a feature, up to 65,535, besides the one for NaN.
    categorical : sequence of int, default=()
        The columns that hold levels: NaN, or whole numbers below `max_bins`.
    n_jobs : int or None, default=None
        Threads, here and in every function that is given the result.
    """
    max_bins = whole(max_bins, "max_bins", 2, MAX_BINS)
    with where_lies(X) as backend:
        table = _table(X, backend)
        n_rows, n_columns = table.shape
        n_levels = np.zeros(n_columns, np.int64)
        for column in categorical:
            if isinstance(column, bool | np.bool_):
                raise TypeError("categorical must list column numbers, not be a mask.")
            levels = table.source[:, whole(column, "A categorical column", 0, n_columns - 1)].astype(
                np.float64
            )
            require_codes(levels, max_bins, f"Categorical column {column}")
            n_levels[column] = int(backend.xp.nan_to_num(levels).max()) + 1
        rows = Rows(table, None, backend.xp.zeros((1, n_rows)), None)
        job = Job(rows, None, Binning(max_bins, n_levels), Loss(LossKind.GIVEN), Growth(), np.zeros((1, 1)))
        return Binned(backend.kernels("steps").Steps(job, count_threads(n_jobs)), table.shape, backend)


def build_histograms(binned: Binned, gradient: Any, hessian: Any = None, *, rows: Any = None) -> Histograms:
    """Sum gradients, hessians and rows in each bin of each feature. The arguments are those of `grow_tree`.

    The sums are made in fixed point, so they are the same on any device and any number of threads.
    """
    with _checked(binned)._lock, binned._backend.active():
        grow_tree(binned, gradient, hessian, rows=rows, max_leaf_nodes=1, min_samples_leaf=1)
        cells, scales = binned._steps.root_cells()
        return Histograms(*map(binned._backend.put, [cells[0] / scales[0], cells[1] / scales[1], cells[2]]))


def find_split(binned: Binned, gradient: Any, hessian: Any = None, **options: Any) -> Split | None:
    """The best split of some rows, or None if none gains anything. It takes `grow_tree`'s options."""
    options["max_leaf_nodes"] = 2
    tree, values = grow_tree(binned, gradient, hessian, **options)
    if len(tree.left) == 1 or tree.value[1, 0] == tree.value[2, 0]:
        return None
    feature, (left_value, right_value) = int(tree.feature[0]), tree.value[1:, 0].tolist()
    levels = np.flatnonzero(np.unpackbits(tree.category_words.view(np.uint8), bitorder="little"))
    with binned._backend.active():
        goes_left = values == left_value
    is_categorical = len(tree.category_words) > 0
    return Split(
        feature,
        np.nan if is_categorical else float(tree.threshold[0]),
        levels[levels < len(binned.edges[feature])] if is_categorical else None,
        bool(tree.missing_left[0]),
        float(tree.gain[0]),
        left_value,
        right_value,
        goes_left,
    )


def grow_tree(
    binned: Binned,
    gradient: Any,
    hessian: Any = None,
    *,
    rows: Any = None,
    learning_rate: float = 1.0,
    max_leaf_nodes: int | None = 31,
    max_depth: int | None = None,
    min_samples_leaf: int = 20,
    min_hessian: float = 1e-3,
    l2_regularization: float = 0.0,
    max_features: float = 1.0,
    monotonic_cst: Sequence[int] | None = None,
    seed: int = 0,
) -> tuple[Forest, Any]:
    """Grow one tree, best split first. A leaf is `-learning_rate * gradient sum / (hessian sum + l2)`.

    The options that are not listed here mean what they do in `HistGradientBoostingRegressor`.

    Parameters
    ----------
    binned : Binned
        From `bin_features`.
    gradient : array of shape (n_samples,)
        Multiply this and the hessian by the rows' weights, if they have any.
    hessian : array of shape (n_samples,), default=None
        None is all ones. A negative one counts as zero.
    rows : array, default=None
        The rows to learn from, as a mask or as distinct row numbers. None is all.
    min_hessian : float, default=1e-3
        The least sum of hessians in a leaf.
    seed : int, default=0
        Keys the draws of `max_features`. Give each tree its own.

    Returns
    -------
    tree : Forest
        Of one tree.
    values : array of shape (n_samples,)
        What the tree predicts for every binned row, whether it learned from it or not.
    """
    backend, (n_rows, n_columns) = _checked(binned)._backend, binned.shape
    if monotonic_cst is not None:
        monotonic_cst = tuple(np.asarray(monotonic_cst).ravel().tolist())
        if len(monotonic_cst) != n_columns or not set(monotonic_cst) <= {-1, 0, 1}:
            raise ValueError(f"monotonic_cst must have -1, 0 or 1 for each of the {n_columns} features.")
        if np.any(binned._steps.bins.is_categorical * monotonic_cst):
            raise ValueError("Categorical features cannot have monotonic constraints.")
    growth = _growth(
        monotonic_cst,
        learning_rate=real(learning_rate, "learning_rate"),
        max_leaves=_limit(max_leaf_nodes, "max_leaf_nodes"),
        max_depth=_limit(max_depth, "max_depth"),
        min_samples_leaf=whole(min_samples_leaf, "min_samples_leaf", 1),
        min_hessian=real(min_hessian, "min_hessian", allows_zero=True),
        l2=real(l2_regularization, "l2_regularization", allows_zero=True),
        max_features=real(max_features, "max_features", 1.0),
    )
    with binned._lock, backend.active():
        gradient = numbers(gradient, "gradient", backend, (n_rows,))
        hessian = np.ones(1) if hessian is None else numbers(hessian, "hessian", backend, (n_rows,))
        is_used = None if rows is None else _mask(rows, n_rows, backend)
        try:
            return binned._steps.grow(
                gradient, backend.put(hessian), is_used, growth, whole(seed, "seed", 0, 2**62)
            )
        except FloatingPointError as error:
            raise ValueError(f"No tree can be grown: {error}.") from error


def predict(trees: Forest | Sequence[Forest], X: Any, *, start: Any = 0.0, n_jobs: int | None = None) -> Any:
    """`start` plus the trees' values, added in order: float64 (n_samples,).

    Parameters
    ----------
    trees : Forest or sequence of Forest
        From `grow_tree`.
    X : array of shape (n_samples, n_features)
        Raw values, not bins. A level that a tree has not seen goes where NaN does.
    start : float or array of shape (n_samples,), default=0.0
    n_jobs : int or None, default=None
    """
    forests = [trees] if isinstance(trees, Forest) else list(trees)
    if not all(isinstance(forest, Forest) for forest in forests):
        raise TypeError("trees must be a Forest or a sequence of them: the first of what grow_tree returns.")
    forest = concatenate([NO_TREES, *forests])
    with where_lies(X) as backend:
        table = _table(X, backend)
        n_rows, n_columns = table.shape
        if (last := forest.feature.max(initial=0)) >= n_columns:
            raise ValueError(f"The trees split on column {last}, but X has only {n_columns}.")
        check_forest(forest, n_columns, 1)
        for column in np.unique(forest.feature[np.diff(forest.category_start) > 0]).tolist():
            require_codes(
                table.source[:, column].astype(np.float64), MAX_BINS, f"Categorical column {column}"
            )
        start = finite(start, "start", backend, (), (1,), (n_rows,))
        start = to_host(start) if len(start) == 1 else start[:, None]
        predictor = backend.kernels("predict").Predictor(forest, n_columns, 1)
        return predictor.predict(table, start, Link.RAW, recent_thread_count(n_jobs)).ravel()


@functools.lru_cache(maxsize=16)
def _growth(monotonic: tuple[int, ...] | None, **fields: Any) -> Growth:
    """The same object for the same options, so that the grower keeps its memory."""
    return Growth(monotonic=None if monotonic is None else np.array(monotonic, np.int8), **fields)


def _limit(value: int | None, name: str) -> int | None:
    return None if value is None else min(whole(value, name, 1), MAX_ROWS)


def _checked(binned: Any) -> Binned:
    if not isinstance(binned, Binned):
        raise TypeError(f"binned must come from bin_features. Got {type(binned).__name__} instead.")
    return binned


def _table(X: Any, backend: Backend) -> Table:
    X = numbers(X, "X", backend, (None, None))
    return matrix_table(X if X.dtype in KIND_OF_DTYPE else X.astype(np.float64))


def _mask(rows: Any, n_rows: int, backend: Backend) -> Any:
    mask = rows = numbers(rows, "rows", backend, (None,))
    if rows.dtype != bool:
        if rows.dtype.kind == "f" or int(rows.min()) < 0 or int(rows.max()) >= n_rows:
            raise ValueError(f"rows must be a mask, or integers from 0 to {n_rows - 1}.")
        mask = backend.xp.zeros(n_rows, bool)
        mask[rows] = True
        if int(mask.sum()) != len(rows):
            raise ValueError("rows has repeats. Multiply those rows' gradients and hessians instead.")
    if len(mask) != n_rows or not mask.any():
        raise ValueError(f"rows, as a mask, must have {n_rows} entries, and at least one that is true.")
    return mask
