"""A bag's members, with their rows and columns."""

from typing import Any, NamedTuple

import numpy as np

from fastboost_kernels.once import cached

from ..trees.members import Origin, are_same, identities, member_trees
from ..trees.model import Trees


class Lists(NamedTuple):
    estimators: list[Any]
    features: list[np.ndarray]


class Members:
    """Packed trees predict together for as long as nobody has changed the lists that stand for them."""

    def __init__(
        self, n_columns: int, origins: list[Any], trees: Trees | None, lists: Lists | None = None
    ) -> None:
        self._n_columns, self._origins, self._trees = n_columns, origins, trees
        self._lists: Lists | None = None
        if lists:
            self._hand_out(lists)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        trees = self.trees()
        return Members, (self._n_columns, self.origins(), trees, None if trees else self.lists())

    def lists(self) -> Lists:
        if self._lists is not None:
            return self._lists
        assert self._trees
        estimators = member_trees(self._trees, self._origins, np.intp)
        return self._hand_out(Lists(estimators, features_of(self._origins, self._n_columns)))

    def trees(self) -> Trees | None:
        """None if the members are to be asked one by one."""
        if self._trees is None or self._lists is None:
            return self._trees
        is_same = are_same(identities(self._lists.estimators, *self._lists.features), self._at_first)
        return self._trees if is_same else None

    def origins(self) -> list[Any]:
        """None for a member that this bag did not fit."""
        if self._lists is None:
            return self._origins
        origin_of = {
            id(member): origin for member, origin in zip(self._at_first, self._origins, strict=False)
        }
        return [origin_of.get(id(member)) for member in self._lists.estimators]

    def pairs(self) -> list[tuple[Any, np.ndarray | None]]:
        """Each member and its columns, or None if it takes X whole."""
        estimators, features = self.lists()
        columns = [None if self._is_everything(one) else one for one in features]
        if all(one is None for one in columns):
            columns = [None] * len(estimators)
        if not estimators or len(estimators) != len(columns):
            raise ValueError(
                f"estimators_ has {len(estimators)} members and estimators_features_ {len(features)}. "
                "They must match, and not be empty."
            )
        return list(zip(estimators, columns, strict=True))

    def replaced(self, **lists: Any) -> "Members":
        changed = self.lists()._replace(
            **{name: items if isinstance(items, list) else list(items) for name, items in lists.items()}
        )
        members = object.__new__(Members)
        vars(members).update(vars(self), _lists=changed)
        return members

    def _hand_out(self, lists: Lists) -> Lists:
        self._at_first, self._lists = identities(lists.estimators, *lists.features), lists
        return lists

    def _is_everything(self, columns: np.ndarray) -> bool:
        return len(columns) == self._n_columns and np.array_equal(columns, self._all_columns)

    @cached
    def _all_columns(self) -> np.ndarray:
        return np.arange(self._n_columns)


def features_of(origins: list[Origin], n_columns: int) -> list[np.ndarray]:
    """Read-only, since members may share one."""
    everything = np.arange(n_columns)
    features = [
        everything if origin.columns is None else origin.columns.astype(np.intp) for origin in origins
    ]
    for columns in features:
        columns.flags.writeable = False
    return features
