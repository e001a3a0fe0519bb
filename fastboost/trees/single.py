"""What the four single trees share."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from fastboost_kernels.growing import Bags, Search

from ..devices import CPU, Backend
from ..fitting import draw_seed, raise_not_fitted
from ..progress.tasks import Progress
from ..threads import recent_thread_count
from .base import TreeModel
from .members import adopt
from .model import Trees, join_trees
from .outputs import as_labels, as_logarithms, as_probabilities, squeezed
from .rules import tree_rules
from .training import class_weighted, grow_trees, learn_rows, read_examples
from .view import TreeView


class SingleTree(TreeModel):
    """Input is always checked, which is quick, so `check_input` has no effect."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        return super().fit(X, y, sample_weight)

    fit.__doc__ = TreeModel.fit.__doc__

    @property
    def tree_(self) -> TreeView:
        """The tree as scikit-learn's `Tree`, read-only and built when first asked for."""
        return self._fitted_trees().view

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self._fitted_trees().packed.nodes) + 1) // 2

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node of `tree_` that each row ends in, (n_samples,)."""
        return self._fitted_trees().leaves(self, X).ravel()

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """CSR, (n_samples, n_nodes): 1 for each node of `tree_` that a row passes through."""
        return self._fitted_trees().decision_paths(self, X)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which a tree of these rows shrinks, and its leaves' `impurities` at each."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = CPU.kernels("packed.paths").pruning_path(whole._trees.unpacked())
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def _fitted_trees(self) -> Trees:
        return vars(self).get("_trees") or raise_not_fitted(self)

    def _fit(self, X: Any, y: Any, sample_weight: Any, backend: Backend, _: Progress) -> None:
        examples = read_examples(self, X, y, sample_weight, backend, warns_of_column=False)
        training = learn_rows(class_weighted(examples, self.class_weight), self.categorical_features)
        rules = tree_rules(self, training, Search.RANDOM if self.splitter == "random" else Search.EXACT)
        bags = Bags(np.array([draw_seed(self.random_state)], np.int64))
        adopt(self, grow_trees(training, rules, bags, recent_thread_count(self.n_jobs)), training.classes)


class SingleClassifier(SingleTree):
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The likeliest label of each row, (n_samples,) or (n_samples, n_outputs)."""
        return as_labels(self.predict_proba(X), self.classes_)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The class shares of each row's leaf, (n_samples, n_classes); a list for several outputs."""
        return as_probabilities(self._fitted_trees().predict(self, X), self.classes_)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithms of `predict_proba`."""
        return as_logarithms(self.predict_proba(X))


class SingleRegressor(SingleTree):
    class_weight = None

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value of each row's leaf, (n_samples,) or (n_samples, n_outputs)."""
        return squeezed(self._fitted_trees().predict(self, X))


def joined_learners(learners: Iterable[Any]) -> Trees:
    """A booster's learners as one forest."""
    learners = list(learners)
    for learner in learners:
        if not isinstance(learner, SingleTree):
            raise ValueError(f"Boosting of {type(learner).__name__} is not of fastboost's single trees.")
    return join_trees([learner._fitted_trees() for learner in learners])
