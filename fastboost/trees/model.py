"""Fitted deep trees: host arrays, and caches of what is worked out from them, which are never saved."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastboost_kernels.forest import Forest
from fastboost_kernels.once import cached
from fastboost_kernels.packed import COLUMN_SHIFT, PackedForest, Unpacked, join_packed
from fastboost_kernels.tables import Table

from ..answering import answer
from ..devices import CPU, Backend, Twins, to_host
from ..explaining import TreeSum
from ..inputs.schema import Schema
from ..sklearn_adapter import in_configured_sparse_form
from .view import TreeView, tree_view

_VALUES_AT_ONCE = 2**20  # unpacked trees are several times the size of packed ones


class Trees:
    """`classes` has the labels of each output, and is empty in regression."""

    def __init__(self, schema: Schema, classes: list[np.ndarray], packed: PackedForest) -> None:
        self.schema, self.classes, self.packed = schema, classes, packed

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return _loaded, (self.schema, self.classes, self.packed)

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or self.packed.n_values

    @property
    def has_points(self) -> bool:
        packed = self.packed
        return not self.classes and packed.n_values == 1 and len(packed.n_points) == len(packed.details)

    @cached
    def predictors(self) -> Twins:
        return Twins("packed.predict.PackedPredictor", self.packed, self.schema.n_columns)

    def predict(self, estimator: Any, X: Any) -> Any:
        return answer(self.schema, estimator, X, self._means)

    def quantiles(self, estimator: Any, X: Any, levels: np.ndarray) -> Any:
        def ask(backend: Backend, table: Table, n_threads: int) -> Any:
            return self.predictors[backend].quantiles(table, levels, n_threads)

        return answer(self.schema, estimator, X, ask)

    def leaves(self, estimator: Any, X: Any) -> Any:
        """(n_rows, n_trees), numbered as in `view`."""

        def ask(backend: Backend, table: Table, n_threads: int) -> Any:
            nodes = self._leaves(backend, table, n_threads) + backend.put(self.packed.tree_start[:-1])
            return backend.put(self._preorder).take(nodes).astype(np.intp)

        return answer(self.schema, estimator, X, ask)

    def decision_paths(self, estimator: Any, X: Any) -> Any:
        """SciPy's, and so on the host."""
        leaves = to_host(answer(self.schema, estimator, X, self._leaves))
        starts, nodes = self._paths.to(np.asfortranarray(leaves))
        shape = len(leaves), len(self.packed.nodes)
        return in_configured_sparse_form(
            sparse.csr_array((np.ones(len(nodes), np.intp), nodes, starts), shape)
        )

    def partial_dependence(self, columns: Sequence[int], grid: Any) -> np.ndarray:
        """The mean of the trees, (n_values, n_points), at the grid's rows."""
        dependence, points = CPU.kernels("dependence").partial_dependence, self.schema.points(columns, grid)
        sums = sum(dependence(forest, self.packed.n_values, points) for forest in self._batches())
        return np.divide(sums, self.packed.n_trees)

    @cached
    def importances(self) -> np.ndarray:
        """As in scikit-learn, every tree that has any gain has an equal say."""
        shares = np.zeros(self.schema.n_columns)
        for gains in CPU.kernels("packed.unpack").column_gains(self.packed, len(shares)):
            shares += gains / (gains.sum() or 1.0)
        return shares / (shares.sum() or 1.0)

    @cached
    def tree_sum(self) -> TreeSum:
        is_binary = self.packed.n_classes == (2,)
        start = np.zeros(self.packed.n_values - is_binary)
        return TreeSum(self.schema, start, self._batches, self.packed.n_trees, is_binary)

    @cached
    def view(self) -> TreeView:
        """Of a single tree."""
        return tree_view(self.unpacked(), self._preorder, self.schema, self.packed.n_classes)

    def unpacked(self) -> Unpacked:
        return CPU.kernels("packed.unpack").unpack(self.packed, self.schema.n_levels)

    def part(self, first: int, stop: int) -> "Trees":
        return Trees(
            self.schema, self.classes, CPU.kernels("packed.unpack").trees_of(self.packed, first, stop)
        )

    def on_columns(self, columns: np.ndarray) -> "Trees":
        """The same trees for `X[:, columns]`, which ascend and include all that are split on."""
        nodes = self.packed.nodes.copy()
        splits = nodes["column"] >= 0
        before = nodes["column"][splits] >> COLUMN_SHIFT
        nodes["column"][splits] += (columns.searchsorted(before) - before) << COLUMN_SHIFT
        return Trees(
            self.schema.of_columns(columns.tolist()), self.classes, self.packed._replace(nodes=nodes)
        )

    def _means(self, backend: Backend, table: Table, n_threads: int) -> Any:
        return self.predictors[backend].predict(table, n_threads)

    def _leaves(self, backend: Backend, table: Table, n_threads: int) -> Any:
        return self.predictors[backend].leaves(table, n_threads)

    @cached
    def _preorder(self) -> np.ndarray:
        return CPU.kernels("packed.paths").preorder(self.packed)

    @cached
    def _paths(self) -> Any:
        return CPU.kernels("packed.paths").DecisionPaths(self.packed, self._preorder)

    @property
    def _batches(self) -> Callable[[], Iterator[Forest]]:
        return functools.partial(_unpacked_batches, self.packed, self.schema.n_levels)


def _unpacked_batches(packed: PackedForest, n_levels: np.ndarray) -> Iterator[Forest]:
    unpack, batch = CPU.kernels("packed.unpack"), packed.tree_start[:-1] * packed.n_values // _VALUES_AT_ONCE
    for first, stop in pairwise([*np.unique(batch, return_index=True)[1].tolist(), len(batch)]):
        yield unpack.unpack(unpack.trees_of(packed, first, stop), n_levels).forest


def _loaded(schema: Schema, classes: list[np.ndarray], packed: PackedForest) -> Trees:
    """Kernels read arrays by address, and a file's may have another byte order or be out of line."""
    fields: list[Any] = [
        np.require(field, field.dtype.newbyteorder("="), ["C", "A"])
        if isinstance(field, np.ndarray)
        else field
        for field in packed
    ]
    return Trees(schema, classes, PackedForest(*fields))


def join_trees(parts: Sequence[Trees]) -> Trees:
    """Trees that can be averaged, as one forest. It keeps points for quantiles only if all have them."""
    first, forests = parts[0], [part.packed for part in parts if part.packed.n_trees]
    n_inner = sum(len(forest.inner) for forest in forests)
    n_splits = sum(len(forest.nodes) - forest.n_trees for forest in forests) // 2
    labels = [classes.tolist() for classes in first.classes]
    agreements = {
        "columns or categories": all(part.schema.reads_like(first.schema) for part in parts),
        "classes": all([classes.tolist() for classes in part.classes] == labels for part in parts),
        "outputs": all(part.n_outputs == first.n_outputs for part in parts),
        "criterion": all(forest.criterion == forests[0].criterion for forest in forests),
        "use of monotonic_cst": n_inner in (0, n_splits),
    }
    for subject, agrees in agreements.items():
        if not agrees:
            raise ValueError(f"Trees that differ in their {subject} cannot be in one ensemble.")
    if not all(part.has_points for part in parts):
        forests = [
            forest._replace(
                n_points=forest.n_points[:0], points=forest.points[:0], targets=forest.targets[:0]
            )
            for forest in forests
        ]
    return Trees(first.schema, first.classes, join_packed(forests))
