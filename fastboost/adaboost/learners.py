"""AdaBoost's learners: packed trees, or a list of estimators."""

from typing import Any

import numpy as np

from ..trees.members import Origin, Recipe, are_same, identities, member_trees
from ..trees.model import Trees
from ..trees.outputs import describe_outputs
from .votes import Median, TreeMedian, TreeVote, Vote


class Learners:
    """Trees are listed on demand, and answer together for as long as nobody changes that list."""

    def __init__(
        self, listed: list[Any] | None, trees: Trees | None = None, recipe: Any = None, seeds: Any = None
    ) -> None:
        self._listed, self._trees, self._seeds = listed, trees, seeds
        self._recipe: Recipe = recipe
        self._at_first: list[Any] = []
        self._answer: tuple[bytes, Any] = b"", None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        trees = self.trees()
        return Learners, (None, trees, self._recipe, self._seeds) if trees else (self._listed,)

    def listed(self) -> list[Any]:
        if self._listed is None:
            assert self._trees
            origins = [Origin(self._recipe, seed) for seed in self._seeds.tolist()]
            listed = member_trees(self._trees, origins, np.intp)
            for tree in listed:  # unlike a bag's members, these answer with the labels
                describe_outputs(tree, self._trees.classes, 1, np.array)
            self._at_first, self._listed = identities(listed), listed
        return self._listed

    def trees(self) -> Trees | None:
        """None if the learners are to be asked one by one."""
        if self._trees is None or self._listed is None:
            return self._trees
        is_same = are_same(identities(self._listed), self._at_first)
        return self._trees if is_same else None

    def together(self, says: Any, classes: np.ndarray | None) -> Any:
        """Their `Vote` or, without classes, their `Median`. Says past the last learner are ignored."""
        says, trees = np.asarray(says, np.float64), self.trees()
        if trees and (answer := self._answer)[0] == says.tobytes() and answer[1]:
            return answer[1]
        n_learners = trees.packed.n_trees if trees else len(self.listed())
        if not 0 < n_learners <= len(says):
            raise ValueError(
                f"estimators_ has {n_learners} learners and estimator_weights_ {len(says)} weights. "
                "There must be a learner, and a weight for each."
            )
        own = says[:n_learners].copy()
        if not trees:
            return Median(self.listed(), own) if classes is None else Vote(self.listed(), own, classes)
        together = TreeMedian(trees, own) if classes is None else TreeVote(trees, own, classes)
        self._answer = says.tobytes(), together
        return together
