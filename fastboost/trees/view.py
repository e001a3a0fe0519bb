"""One of our trees as scikit-learn's `Tree`, for the code that reads `tree_`."""

from typing import Any, NoReturn, Self

import numpy as np

from fastboost_kernels.forest import LEAF, Forest
from fastboost_kernels.packed import Unpacked

from ..inputs.categories import Levels
from ..inputs.schema import Schema
from ..sklearn_adapter import Tree, fill_tree, plain_copy

_MOST_SHOWN = 8


class LeftCategories(frozenset[Any]):
    """Stands where a categorical split's threshold would: `value <= this` if the value goes left.

    scikit-learn's exporters round or format a threshold, and so show the categories.
    """

    def __ge__(self, value: Any) -> bool:
        return value in self

    def __lt__(self, value: Any) -> bool:
        return value not in self

    def __repr__(self) -> str:
        names = sorted(str(value).replace('"', "'") for value in self)
        more = [f"and {len(names) - _MOST_SHOWN} more"] * (len(names) > _MOST_SHOWN)
        return "{" + ", ".join(names[:_MOST_SHOWN] + more) + "}"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __round__(self, n_digits: int | None = None) -> Self:
        return self

    def __float__(self) -> NoReturn:
        raise TypeError(
            f"A categorical split has no numeric threshold: {self} go left. "
            "For SHAP values, call the model's own shap_values(X)."
        )


def _read_only(name: str) -> property:
    def read(tree: Any) -> np.ndarray:
        array = getattr(Tree, name).__get__(tree)
        array.flags.writeable = False
        return array

    return property(read)


class TreeView(Tree):
    """A copy, so its arrays are read-only: an edit would not reach the model."""

    children_left = _read_only("children_left")
    children_right = _read_only("children_right")
    feature = _read_only("feature")
    threshold = _read_only("threshold")
    missing_go_to_left = _read_only("missing_go_to_left")
    value = _read_only("value")

    def compute_node_depths(self) -> np.ndarray:
        """The inherited method cannot take read-only arrays."""
        return plain_copy(self).compute_node_depths()


class CategoricalTreeView(TreeView):
    """`threshold` is an array of objects, with `LeftCategories` in the categorical splits."""

    threshold: Any = None

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise TypeError("A Tree with categorical splits cannot run or be saved alone. Use its estimator.")

    predict = apply = decision_path = compute_partial_dependence = __reduce__ = _refuse


def tree_view(
    unpacked: Unpacked, preorder: np.ndarray, schema: Schema, n_classes: tuple[int, ...]
) -> TreeView:
    """`preorder` is each node's new number."""
    forest, order = unpacked.forest, preorder.argsort()
    categorical = np.flatnonzero(np.diff(forest.category_start))
    widths = np.array(n_classes or [1] * forest.value.shape[1], np.intp)
    values = np.zeros((len(order), len(widths), widths.max()))
    values[:, np.arange(widths.max()) < widths[:, None]] = forest.value[order]
    splits, left = forest.feature[order] != LEAF, forest.left[order]
    tree = (CategoricalTreeView if len(categorical) else TreeView)(schema.n_columns, widths, len(widths))
    fill_tree(
        tree,
        values,
        left_child=np.where(splits, preorder[left * splits], -1),
        right_child=np.where(splits, preorder[(left + 1) * splits], -1),
        feature=np.where(splits, forest.feature[order], -2),
        threshold=np.where(splits, forest.threshold[order], -2),
        impurity=unpacked.impurity[order],
        n_node_samples=unpacked.n_rows[order],
        weighted_n_node_samples=forest.cover[order],
        missing_go_to_left=forest.missing_left[order] & splits,
    )
    if isinstance(tree, CategoricalTreeView):
        tree.threshold = Tree.threshold.__get__(tree).astype(object)
        listed = {column: _listed(levels) for column, levels in enumerate(schema.levels) if levels}
        for node in categorical.tolist():
            tree.threshold[preorder[node]] = _left_categories(forest, node, *listed[forest.feature[node]])
        tree.threshold.flags.writeable = False
    return tree


def _listed(levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    return np.fromiter(levels.level_of, object), np.fromiter(levels.level_of.values(), np.intp)


def _left_categories(forest: Forest, node: int, values: np.ndarray, levels: np.ndarray) -> LeftCategories:
    words = forest.category_words[forest.category_start[node] : forest.category_start[node + 1]]
    return LeftCategories(values[np.unpackbits(words.view(np.uint8), bitorder="little")[levels] > 0])
