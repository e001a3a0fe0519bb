"""An ensemble's trees as a list of estimators, which is built on demand and may be edited."""

import operator
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .bags import Sampling
from .model import Trees, join_trees
from .outputs import describe_outputs
from .rules import count_features


class Recipe(NamedTuple):
    """What the members of one fit share."""

    kind: type
    parameters: dict[str, Any]
    sampling: Sampling | None  # None if the rows are not known
    y_checksum: int | None = None  # of y, if each tree learned nothing from its left-out rows


class Origin(NamedTuple):
    recipe: Recipe
    seed: Any
    columns: np.ndarray | None = None  # ascending, with any repeats; None for all


def adopt(tree: Any, trees: Trees, classes: list[np.ndarray]) -> None:
    """Make a tree estimator the fitted owner of one packed tree."""
    tree._trees, tree._origin = trees, None
    tree.n_features_in_ = trees.schema.n_columns
    tree.max_features_ = count_features(tree.max_features, tree.n_features_in_)
    describe_outputs(tree, classes, trees.n_outputs, np.array)


def member_trees(trees: Trees, origins: Sequence[Origin], label_dtype: type) -> list[Any]:
    """An estimator for each tree. As in scikit-learn, its classes are positions in the ensemble's."""
    numbers: list[np.ndarray] = [np.arange(len(labels), dtype=label_dtype) for labels in trees.classes]
    members = []
    for number, origin in enumerate(origins):
        member = origin.recipe.kind(**origin.recipe.parameters | {"random_state": origin.seed})
        tree = trees.part(number, number + 1)
        if origin.columns is not None:
            tree = tree.on_columns(origin.columns)
            if member.monotonic_cst is not None:
                member.monotonic_cst = np.take(member.monotonic_cst, origin.columns)
            if not isinstance(member.categorical_features, str):
                member.categorical_features = [levels is not None for levels in tree.schema.levels]
        adopt(member, tree, numbers)
        member._origin = origin
        members.append(member)
    return members


def identities(members: list[Any], *others: Any) -> list[Any]:
    """What changes if a list of members is edited. They come first; a refitted tree gets new `_trees`."""
    return [*members, *others, *(getattr(member, "_trees", None) for member in members)]


def are_same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def drawn_rows(origins: Sequence[Origin | None]) -> list[np.ndarray]:
    bags = []
    for origin in origins:
        if origin is None or origin.recipe.sampling is None:
            raise AttributeError("estimators_ has members that were fitted elsewhere, on unknown rows.")
        bags.append(origin.recipe.sampling.rows(origin.seed))
    return bags


def members_to_add(n_fitted: int, n_estimators: int) -> range:
    if n_estimators < n_fitted:
        raise ValueError(
            f"n_estimators={n_estimators} must be larger or equal to len(estimators_)={n_fitted} "
            "when warm_start==True"
        )
    if n_estimators == n_fitted:
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, UserWarning, stacklevel=2)
    return range(n_fitted, n_estimators)


class Members:
    """A forest's trees. Once they have been listed, the list decides what they are."""

    def __init__(self, trees: Any, origins: list[Origin], listed: list[Any] | None = None) -> None:
        self._trees, self._origins, self._listed = trees, origins, listed
        self._joined: list[Any] | None = None  # the members' own trees, as of the latest look at the list

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Members, (self.trees(), self.origins()) if len(self) else (None, [], [])

    def __len__(self) -> int:
        return len(self._origins if self._listed is None else self._listed)

    def listed(self) -> list[Any]:
        if self._listed is None:
            listed = member_trees(self._trees, self._origins, np.float64)
            self._joined, self._listed = [member._trees for member in listed], listed
        return self._listed

    def trees(self) -> Trees:
        if self._listed is not None:
            self._follow_edits(self._listed)
        return self._trees

    def origins(self) -> list[Origin]:
        self.trees()
        return self._origins

    def _follow_edits(self, listed: list[Any]) -> None:
        parts: list[Any] = [getattr(member, "_trees", None) for member in listed]
        if parts == self._joined:
            return
        if not parts or not all(isinstance(part, Trees) for part in parts):
            raise ValueError("estimators_ must hold one or more fitted fastboost trees, and nothing else.")
        # A part without trees stands for the forest itself, whose columns and classes cannot change.
        self._trees = join_trees([self._trees.part(0, 0), *parts] if self._trees else parts)
        self._origins = [
            member._origin or Origin(Recipe(type(member), member.get_params(), None), member.random_state)
            for member in listed
        ]
        self._joined = parts

    def replaced(self, listed: Any) -> "Members":
        return Members(self._trees, [], listed if isinstance(listed, list) else list(listed))
